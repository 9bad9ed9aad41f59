"""One version of a visit's report: what every form of it says. This is also its JSON form."""

from contextlib import suppress
from typing import Literal

from pydantic import Field

from appliance.clinic.database import Store
from appliance.clinic.database.connection import Db
from appliance.clinic.database.files import DamagedFile
from appliance.clinic.last_good_tasks import tasks_of
from appliance.clinic.records import pictures, reports, visits
from appliance.clinic.records.cases import StoredCase
from appliance.clinic.records.reports import Report
from appliance.clinic.records.visits import Visit
from appliance.clinic.workups.report_section import WorkupSection, workup_fields
from appliance.domain import Assessment, Context, Filing, Frozen, Refused, Review, Task
from appliance.domain.review import standing_results

DISCLAIMER = (
    "Made with Second Reader, which is decision support and not a certified medical device."
)
ACTS = {
    "accept": "accepted the suggestion",
    "amend": "gave their own diagnosis",
    "reject": "rejected the result and gave no diagnosis",
    "first_read": "read it first",
    "pathology": "entered the pathology result",
    "pathology_withdrawn": "withdrew the pathology result",
    "correction": "changed the record",  # its note says how: a correction, a move or a merge
}
PATIENT_ID, ACCESSION_NUMBER = "00100020", "00080050"  # DICOM tags

# These are FHIR's codes for a DiagnosticReport.
Status = Literal["final", "amended", "corrected", "appended", "entered-in-error"]


class Heading(Frozen):
    """Which report this is, and whose."""

    number: int  # of the visit
    uid: str
    task: str
    patient_name: str | None
    context: Context
    filing: Filing = Filing()
    accession: str | None = None
    version: int = 1
    issued: str
    status: Status = "final"


class Withdrawal(Heading):
    """The notice that a report was filed in the wrong place. It has none of its findings."""

    status: Status = "entered-in-error"
    conclusion: str


class View(Frozen):
    """Another image of the same visit."""

    number: int
    file: str
    task: str
    assessment: Assessment | None
    image: bytes | None = Field(default=None, exclude=True, repr=False)


class SignedReport(Heading, WorkupSection):
    """All that a signed report says. `file`, `assessment` and `image` are of its first image."""

    format: Literal[1] = 1
    file: str
    signature: Review
    reviews: tuple[Review, ...]
    assessment: Assessment | None
    views: tuple[View, ...] = ()
    image: bytes | None = Field(default=None, exclude=True, repr=False)
    # The visit's joined result, whichever of its images carries it.
    result: Assessment | None = Field(default=None, exclude=True, repr=False)
    tasks: dict[str, Task] = Field(default={}, exclude=True, repr=False)  # for titles and colours
    has_moved: bool = Field(
        default=False, exclude=True
    )  # from another patient, since it was signed
    sequence: int = Field(default=1, exclude=True)  # rises with each version, whoever's it is

    @property
    def conclusion(self) -> str:
        signature = self.signature
        code = f" (ICD-10 {signature.icd10})" if signature.icd10 else ""
        said = f"Diagnosis: {signature.diagnosis}{code}." if signature.label else "No diagnosis."
        plan = f" Plan: {signature.planned}." if signature.plan else ""
        return f"{said} {signature.full_name} {ACTS[signature.kind]}.{plan}"

    @property
    def pathology(self) -> Review | None:
        return next(reversed(standing_results(self.reviews)), None)

    @property
    def contradicted(self) -> bool:
        return bool(self.pathology and self.pathology.contradicts(self.signature))

    @property
    def finding(self) -> Review:
        """The review whose diagnosis the report stands for: pathology's, where the signer's differs."""
        found = self.pathology
        return found if found and _overrules(found, self.signature) else self.signature

    @property
    def opening(self) -> str:
        """What comes before the conclusion, for whoever reads only the first sentence."""
        return self.pathology_line if self.finding is not self.signature else ""

    @property
    def pathology_line(self) -> str:
        if not (found := self.pathology):
            return ""
        code = f" (ICD-10 {found.icd10})" if found.icd10 else ""
        against = " This contradicts the signed diagnosis." if self.contradicted else ""
        note = found.note if found.note != found.diagnosis else ""
        if note:  # other sentences may follow it
            note = f" Pathology's note: {note.removesuffix('.')}."
        return f"Pathology: {found.diagnosis}{code}.{against}{note}"

    @property
    def second_reading(self) -> str:
        """Say what the appliance made of the visit.

        A deferred visit's leaning is left out, so that nobody can take it for a finding.
        """
        if (result := self.result or self.assessment) is None:
            return "The appliance did not judge this visit."
        if result.label:
            return f"The appliance suggested {self.signature.suggested or result.label}."
        said = "The appliance made no suggestion."
        if result.triage and result.readers:  # a result without readers was signed without it
            said = f"The appliance called it {result.triage}, and suggested no diagnosis."
        return " ".join([said, *result.explanations])


def visit_report(store: Store, visit: Visit) -> SignedReport:
    """Build the latest version of a visit's report. Raises Refused if it is not signed."""
    with store.read() as db:
        versions = reports.of_visit(db, visit.number)
    if not versions:
        raise Refused("This visit is not signed.")
    return as_issued(store, versions[-1].id)


def as_issued(store: Store, key: int) -> SignedReport:
    """Build one version of a report, with all its images. Raises Refused if it was erased."""
    with store.read() as db:
        report = reports.load(db, key)
        visit = reports.as_issued(db, report)
        heading = _heading(db, report, visit)
        reviews = _without_withdrawn_content(_own_reviews(db, report, visit))
    if not (signature := visit.signature):
        raise Refused("This visit is not signed.")

    def png(image: StoredCase) -> bytes | None:
        with suppress(DamagedFile):  # it raises an alarm, and must not hold back the diagnosis
            return pictures.image(store, image.id).data if image.digest else None
        return None

    lead = visit.lead
    return SignedReport(
        **dict(heading),
        file=lead.file,
        signature=signature,
        reviews=reviews,
        assessment=lead.assessment,
        image=png(lead),
        views=tuple(
            View(number=x.id, file=x.file, task=x.task, assessment=x.assessment, image=png(x))
            for x in visit.images
            if x is not lead
        ),
        result=visit.judged.assessment if visit.judged else None,
        tasks={task.name: task for task in tasks_of(store.home, visit.tasks)},
        has_moved=report.uid != visit.uid,
        sequence=len(visit.reviews),
        **workup_fields(visit, signature),
    )


def withdrawn_by(store: Store, key: int) -> Withdrawal | None:
    """The notice for the earlier patient, if this version is the first for another."""
    with store.read() as db:
        report = reports.load(db, key)
        earlier = [each for each in reports.of_visit(db, report.visit) if each.id < key]
        if not earlier or earlier[-1].uid == report.uid:
            return None
        heading = _heading(db, earlier[-1], reports.as_issued(db, earlier[-1]))
    why = "The visit is no longer filed under this patient ID."
    return withdrawal(heading.replace(version=heading.version + 1, issued=report.issued), why)


def withdrawal(heading: Heading, why: str) -> Withdrawal:
    """The notice that withdraws the report with this heading."""
    fields = {name: getattr(heading, name) for name in Heading.model_fields if name != "status"}
    return Withdrawal(**fields, conclusion=f"This report is withdrawn. {why} Do not rely on it.")


def _own_reviews(db: Db, report: Report, visit: Visit) -> tuple[Review, ...]:
    """The visit's reviews, without the corrections that were made under an earlier patient."""
    if report.uid == visit.uid:
        return visit.reviews
    first = next(each for each in reports.of_visit(db, report.visit) if each.uid == report.uid)
    *earlier, _ = visits.reviews_of(db, report.visit, first.review)
    return (*(x for x in earlier if x.kind != "correction"), *visit.reviews[len(earlier) :])


def _without_withdrawn_content(reviews: tuple[Review, ...]) -> tuple[Review, ...]:
    """Empty each withdrawn pathology result and its reason, which may be about another patient."""
    standing = standing_results(reviews)
    return tuple(
        review.replace(label=None, title=None, icd10=None, snomed=None, serious=None, note="")
        if review.kind in ("pathology", "pathology_withdrawn") and review not in standing
        else review
        for review in reviews
    )


def _heading(db: Db, report: Report, visit: Visit) -> Heading:
    versions = [
        each
        for each in reports.of_visit(db, report.visit)
        if each.uid == report.uid and each.id <= report.id
    ]
    return Heading(
        number=visit.number,
        uid=report.uid,
        task=visit.lead.task,
        patient_name=report.filing.name,
        context=visit.lead.context,
        filing=visit.lead.filing,
        accession=next(filter(None, (_accession(db, image) for image in visit.images)), None),
        version=len(versions),
        issued=report.issued,
        status=_status(db, versions),
    )


def _status(db: Db, versions: list[Report]) -> Status:
    """The status of the last of a report's versions."""
    *earlier, report = versions
    if not earlier:
        return "final"
    if report.reason != "pathology":
        return "amended" if report.reason == "signature" else "corrected"
    *before, found = visits.reviews_of(db, report.visit, report.review)
    signature = next(each for each in reversed(before) if each.signs)
    if _overrules(found, signature) or any(each.kind == "pathology" for each in before):
        return "amended"
    # Release 0.2.0 delivered an agreeing result under the status that the report had.
    return _status(db, earlier) if report.is_migrated else "appended"


def _overrules(pathology: Review, signature: Review) -> bool:
    return pathology.contradicts(signature) or bool(pathology.label and not signature.label)


def _accession(db: Db, image: StoredCase) -> str | None:
    """An image that has moved to another patient has lost its ID, and is of none of their orders."""
    tags = pictures.header(db, image.id)
    values = tags.get(ACCESSION_NUMBER, {}).get("Value") if PATIENT_ID in tags else None
    return (str(values[0]).strip() or None) if values else None
