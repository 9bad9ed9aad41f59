"""What a real archive holds after a report has changed."""

import io
import shutil
import subprocess

import pydicom
import pytest

from appliance.clinic.delivery import deliveries
from appliance.clinic.delivery.pacs_sender import PacsSender
from appliance.clinic.records import visits
from appliance.config.server import Pacs
from tests.clinic.database.test_store import TASK, sign
from tests.clinic.delivery.reading import pages_of
from tests.clinic.delivery.test_pacs_sender import received, signed
from tests.clinic.records.clinic import correct, judge, move
from tests.hospital import ORTHANC, orthanc
from tests.support import free_port

pytestmark = pytest.mark.skipif(
    not (ORTHANC and shutil.which("dciodvfy")), reason="needs Orthanc and dicom3tools"
)


@pytest.fixture
def delivered(store, tmp_path):
    """A function that sends what is owed, and returns all that Orthanc then holds."""
    port = free_port()
    pacs = Pacs(
        callers=[{"title": "A", "address": "127.0.0.1"}],
        routes=[{"modality": "OT", "task": TASK.name}],
        archive={"title": "ORTHANC", "host": "127.0.0.1", "port": port},
    )

    def deliver():
        archive.get("/system").raise_for_status()  # waits until it has started
        PacsSender(store, pacs, pacs.archive).deliver()
        assert deliveries.backlog(store, "pacs") == deliveries.Backlog(0, 0, None)
        keys = archive.get("/instances").json()
        files = [archive.get(f"/instances/{key}/file").content for key in keys]
        for file in files:
            (tmp_path / "object.dcm").write_bytes(file)
            checked = subprocess.run(["dciodvfy", tmp_path / "object.dcm"], capture_output=True)
            assert [x for x in checked.stderr.splitlines() if x.startswith(b"Error")] == []
        return [pydicom.dcmread(io.BytesIO(file)) for file in files]

    with orthanc(tmp_path, port, free_port()) as archive:
        deliver.series = lambda: [
            each["MainDicomTags"] for each in archive.get("/series?expand").json()
        ]
        yield deliver


def named_in(objects, sequence):
    return {
        element.value
        for each in objects
        for item in each.get(sequence, ())
        for element in item.iterall()
        if element.keyword == "ReferencedSOPInstanceUID"
    }


def current(objects, modality):
    replaced = named_in(objects, "PredecessorDocumentsSequence")
    return [x for x in objects if x.Modality == modality and x.SOPInstanceUID not in replaced]


def test_orthanc_ends_with_one_current_report_which_has_the_pathology(store, delivered):
    number = signed(store, PatientID="P1")
    sign(store, number, "amend", "nevus")
    correct(store, number, history="It bleeds.")
    sign(store, number, "pathology", "melanoma")
    held = delivered()
    (structured,), (document,) = current(held, "SR"), current(held, "DOC")
    assert structured.InstanceNumber == document.InstanceNumber == 4
    codes = {each.value for each in structured.iterall() if each.keyword == "CodeValue"}
    assert "372244006" in codes and not {"D22.9", "400096001"} & codes
    text = pages_of(document.EncapsulatedDocument)[0]
    assert "contradicts the signed diagnosis" in text and "It bleeds." in text
    assert (document.DocumentTitle, document.VerificationFlag) == (
        "Second Reader report, amended",
        "VERIFIED",
    )
    notes = [each for each in held if each.Modality == "KO"]
    assert {each.ConceptNameCodeSequence[0].CodeValue for each in notes} == {"113037"}
    others = {x.SOPInstanceUID for x in held if x.Modality == "DOC"} - {document.SOPInstanceUID}
    assert named_in(notes, "ContentSequence") == others and len(others) == 3
    assert len(delivered()) == len(held) == 11
    listed = [each for each in delivered.series() if each["Modality"] == "DOC"]
    listed.sort(key=lambda each: each["SeriesDate"] + each["SeriesTime"])
    assert [each["SeriesDescription"] for each in listed] == [
        "Second Reader report (PDF)",
        "Second Reader report 2 (PDF), REPLACES 1",
        "Second Reader report 3 (PDF), REPLACES 1 to 2",
        "Second Reader report 4 (PDF), REPLACES 1 to 3",
    ]
    replaced = document.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert replaced.SeriesInstanceUID == listed[2]["SeriesInstanceUID"]


def test_an_image_that_leaves_its_visit_has_its_report_withdrawn(store, delivered):
    first, second = (received(store, seed, PatientID="P1") for seed in (1, 2))
    name = visits.find(store, first).filing.name
    move(store, first, group="P1", lesion="L1", name=name)
    assert move(store, second, group="P1", lesion="L1", name=name) == first
    judge(store, first)
    sign(store, first, "amend", "nevus")
    assert len(delivered()) == 4
    move(store, second, group="P1", lesion="L2", name=name, alone=True)
    assert len(visits.find(store, first).images) == 1
    titles = sorted(each.DocumentTitle for each in current(delivered(), "DOC"))
    assert titles == ["Second Reader report, corrected", "Second Reader report, withdrawn"]
    assert "Second Reader report 2 (PDF), WITHDRAWS 1" in str(delivered.series())
