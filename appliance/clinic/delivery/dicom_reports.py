"""A report as DICOM objects in an image's own study: a TID 1500 report and a PDF.

An object that was sent can never change. So each version is a series of its own, whose description
says which it replaces: viewers list a study by series, and open a series at its first object. Each
object also names its predecessor, and a rejection note (IHE's Imaging Object Change Management)
asks the archive to hide the earlier PDF.
"""

import copy
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import highdicom as hd
import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import (
    EncapsulatedPDFStorage,
    ExplicitVRLittleEndian,
    SecondaryCaptureImageStorage,
    generate_uid,
)

from appliance import __version__
from appliance.clinic.delivery.pdf import as_pdf
from appliance.clinic.delivery.regions import regions
from appliance.clinic.delivery.signed_report import DISCLAIMER, SignedReport, Withdrawal
from appliance.clinic.records.cases import StoredCase
from appliance.config.server import Pacs
from appliance.domain import Assessment, Review, Task
from appliance.domain.argument import Points
from appliance.imaging.attributes import day, sex

PRODUCT = "Second Reader"
PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
REPORT = Code("18748-4", "LN", "Diagnostic imaging report")
REJECTED = codes.DCM.RejectedForPatientSafetyReasons
REPLACED = "A later version of this report replaces it."
SERIES_NUMBERS = {"SR": 9001, "PDF": 9002, "KO": 9003}


def replies(
    pacs: Pacs,
    report: SignedReport | Withdrawal,
    image: StoredCase,
    header: dict[str, Any],
    number: int,
    earlier_series: int = 1,
) -> list[Dataset]:
    """Build the objects for one image. `number` counts the reports that it has had, with this one.

    `earlier_series` is the number of the report that began the series of the one before.
    """

    def uid(*parts: object) -> str:
        return generate_uid(entropy_srcs=[image.uid, *map(str, parts)])

    def series_uid(kind: str, begun_by: int) -> str:
        return uid(kind) if begun_by == 1 else uid(kind, "series", begun_by)

    def common(kind: str) -> dict[str, Any]:
        return {
            "series_instance_uid": series_uid(kind, number),
            "sop_instance_uid": uid(kind, number),
            "series_number": SERIES_NUMBERS[kind],
            "series_description": _description(kind, report, number),
            "instance_number": number,
            "manufacturer": PRODUCT,
            "software_versions": __version__,
            "specific_character_set": "ISO_IR 192",
            "transfer_syntax_uid": ExplicitVRLittleEndian,
        }

    def replaced_by(current: Dataset, kind: str) -> Dataset:
        earlier = copy.deepcopy(source)
        for name in ("Rows", "Columns"):
            earlier.pop(name, None)
        earlier.SOPClassUID = current.SOPClassUID
        earlier.SeriesInstanceUID = series_uid(kind, earlier_series)
        earlier.SOPInstanceUID = uid(kind, number - 1)
        return earlier

    with warnings.catch_warnings(action="ignore"):  # they quote the patient's name
        source = tidy(header)
        # highdicom fails on retired and private classes, so the true one is put back afterwards.
        true_class = source.get("SOPClassUID") or SecondaryCaptureImageStorage
        source.SOPClassUID = SecondaryCaptureImageStorage
        structured = _structured(pacs, report, image, source, uid, common("SR"))
        for element in structured.iterall():
            if element.keyword == "ReferencedSOPClassUID":
                element.value = true_class
        document = _document(report, source, common("PDF"))
        made = [structured, document]
        if number > 1:
            structured.PredecessorDocumentsSequence = [_reference(replaced_by(structured, "SR"))]
            rejected = replaced_by(document, "PDF")
            document.PredecessorDocumentsSequence = [_reference(rejected)]
            selection = hd.ko.KeyObjectSelection(REJECTED, [rejected], description=REPLACED)
            made.append(hd.ko.KeyObjectSelectionDocument([rejected], selection, **common("KO")))
            made[-1].copy_patient_and_study_information(source)
    issued = datetime.fromisoformat(report.issued).astimezone()
    for each in made:  # so that a viewer's order by time is that of the versions
        each.SeriesDate = each.ContentDate = issued.strftime("%Y%m%d")
        each.SeriesTime = each.ContentTime = issued.strftime("%H%M%S")
    return made


def _description(kind: str, report: SignedReport | Withdrawal, number: int) -> str:
    """What a list of the study's series shows. DICOM allows 64 characters."""
    if kind == "KO":
        return f"{PRODUCT}: report {number - 1} is replaced by {number}"
    form = " (PDF)" if kind == "PDF" else ""
    if number == 1:
        return f"{PRODUCT} report{form}"
    earlier = "1" if number == 2 else f"1 to {number - 1}"
    act = "REPLACES" if isinstance(report, SignedReport) else "WITHDRAWS"
    return f"{PRODUCT} report {number}{form}, {act} {earlier}"


def _structured(
    pacs: Pacs,
    report: SignedReport | Withdrawal,
    image: StoredCase,
    source: Dataset,
    uid: Callable[..., str],
    common: dict[str, Any],
) -> Dataset:
    """The finding is a person's diagnosis, and they verify it. The appliance's is not coded."""
    found = report.finding if isinstance(report, SignedReport) else None
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            uid=uid("finding"), identifier=f"Case {image.id}"
        ),
        finding_type=_code(found) if found else None,
        source_images=[sr.SourceImageForMeasurementGroup.from_source_image(_as_image(source))],
    )
    said = [report.conclusion]
    marked = []
    if isinstance(report, SignedReport):
        agreeing = "" if report.opening else report.pathology_line
        said = [report.opening, report.conclusion, report.signature.note, agreeing, report.warning]
        task = report.tasks.get(image.task)
        marked = _regions(image.assessment, task, source, uid) if image.assessment else []
    _comment(group, " ".join([*said, DISCLAIMER]))
    context = sr.ObservationContext()
    if found:
        person = sr.PersonObserverIdentifyingAttributes(_person(found))
        context = sr.ObservationContext(sr.ObserverContext(codes.DCM.Person, person))
    structured: Dataset = sr.EnhancedSR(
        evidence=[source],
        content=sr.MeasurementReport(
            context,
            PROCEDURE,
            imaging_measurements=[group, *marked],
            title=codes.DCM.ImagingMeasurementReport,
        ),
        is_complete=True,
        is_final=True,
        is_verified=bool(found),
        verifying_observer_name=_person(found) if found else None,
        verifying_organization=pacs.institution,
        **common,
    )
    if found:
        verified = datetime.fromisoformat(found.at).strftime("%Y%m%d%H%M%S%z")
        structured.VerifyingObserverSequence[0].VerificationDateTime = verified
    return structured


def _regions(
    result: Assessment, task: Task | None, source: Dataset, uid: Callable[..., str]
) -> list[Any]:
    """One planar group each. A header that was stored without the image's size gives none."""
    if not (source.get("Rows") and source.get("Columns")):
        return []
    found: list[tuple[str, Points, str]] = [
        ("Lesion outline", result.outline or (), ""),
        *((f"Exhibit {region.id}", region.edge, region.text) for region in regions(result, task)),
    ]
    groups = []
    for name, edge, text in found:
        if len(edge) < 3:
            continue
        # The judged picture is the whole image, at most reduced. A closed line ends where it began.
        points = np.array([*edge, edge[0]]).clip(0, 1) * (source.Columns, source.Rows)
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            # Judging again gives the same names to other regions.
            tracking_identifier=sr.TrackingIdentifier(uid=uid(name, edge), identifier=name),
            referenced_region=sr.ImageRegion(
                sr.GraphicTypeValues.POLYLINE,
                points,
                sr.SourceImageForRegion.from_source_image(source),
            ),
        )
        _comment(group, f"Marked by {PRODUCT}, not by the signer. {text}")
        groups.append(group)
    return groups


def _comment(group: Any, text: str) -> None:
    group[0].ContentSequence.append(
        sr.TextContentItem(codes.DCM.Comment, " ".join(text.split()), "CONTAINS")
    )


def _as_image(source: Dataset) -> Dataset:
    image = copy.deepcopy(source)
    for name in ("Rows", "Columns"):  # highdicom asks only whether it has them
        image.setdefault(name, 1)
    return image


def _code(review: Review) -> sr.CodedConcept | None:
    """The diagnosis in ICD-10-CM and in SNOMED CT, as far as it has a single code in each."""
    given = {"I10C": review.single_code, "SCT": review.snomed}
    title = (review.title or "")[:64]
    concepts = [sr.CodedConcept(code, scheme, title) for scheme, code in given.items() if code]
    if not (title and concepts):
        return None
    if concepts[1:]:
        concepts[0].EquivalentCodeSequence = concepts[1:]
    return concepts[0]


def _person(review: Review) -> str:
    return (
        "".join(
            " " if char in "^=\\" or not char.isprintable() else char for char in review.full_name
        )[:63]
        + "^"
    )


def _reference(instance: Dataset) -> Dataset:
    study = Dataset()
    series = Dataset()
    item = Dataset()
    item.ReferencedSOPClassUID = instance.SOPClassUID
    item.ReferencedSOPInstanceUID = instance.SOPInstanceUID
    series.SeriesInstanceUID = instance.SeriesInstanceUID
    series.ReferencedSOPSequence = [item]
    study.StudyInstanceUID = instance.StudyInstanceUID
    study.ReferencedSeriesSequence = [series]
    return study


def _document(
    report: SignedReport | Withdrawal, source: Dataset, common: dict[str, Any]
) -> Dataset:
    document = hd.SOPClass(
        study_instance_uid=source.StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        **common,
    )
    document.copy_patient_and_study_information(source)
    is_signed = isinstance(report, SignedReport)
    change = "" if report.status == "final" else f", {report.status if is_signed else 'withdrawn'}"
    document.ConversionType = "WSD"
    document.BurnedInAnnotation = "YES"
    document.AcquisitionDateTime = ""
    document.DocumentTitle = f"{PRODUCT} report{change}"
    document.ConceptNameCodeSequence = [sr.CodedConcept.from_code(REPORT)]
    document.VerificationFlag = "VERIFIED" if is_signed else "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = pdf = as_pdf(report)
    document.EncapsulatedDocumentLength = len(pdf)
    return document


NAMES = ("PatientName", "ReferringPhysicianName")
DATES = ("PatientBirthDate", "StudyDate")
TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?")


def tidy(header: dict[str, Any]) -> Dataset:
    """Rebuild a stored header with only values that DICOM allows.

    What has one meaning is respelt, and the rest is left empty. Identifiers stay as they are.
    """
    source = Dataset()
    for tag, element in header.items():
        with suppress(ValueError, TypeError):
            source.update(Dataset.from_json({tag: element}))
    for name in (*NAMES, "PatientID", "StudyID", "AccessionNumber"):
        source.setdefault(name, "")
    for name in DATES:
        found = day(source, name)
        setattr(source, name, found.isoformat().replace("-", "") if found else "")
    time = str(source.get("StudyTime") or "").replace(":", "").strip()
    source.StudyTime = time if TIME.fullmatch(time) else ""
    source.PatientSex = sex(source)
    return source
