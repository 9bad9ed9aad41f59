"""Reports that a released store still owed go out after the upgrade, and no others."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

from pydicom.uid import generate_uid

from appliance.clinic.database import Store
from appliance.evaluation.synthetic import draw
from appliance.imaging.header import header_of
from tests.clinic.delivery.test_outbox import writer
from tests.clinic.delivery.test_pacs_sender import PDF, SR, archive
from tests.support import dicom, dicom_bytes


def released_store(home, release, script, from_pacs=()):
    """Unpack a release's store, and leave it as that release's own SQL would."""
    with zipfile.ZipFile(Path(__file__).with_name(release) / "backup.zip") as backup:
        backup.extract("store.sqlite", home)
    with closing(sqlite3.connect(home / "store.sqlite", isolation_level=None)) as db:
        for number in from_pacs:
            header = json.dumps(header_of(dicom(draw("ragged", number), "RGB")).tags)
            db.execute("UPDATE cases SET source = 'pacs:A' WHERE id = ?", (number,))
            db.execute("UPDATE images SET header = ? WHERE case_id = ?", (header, number))
        db.executescript(script)
        return dict(db.execute("SELECT id, uid FROM cases"))


def test_the_outbox_gets_what_was_staged_queued_or_not_yet_seen(home, tmp_path):
    # Reviews 6 to 8 are of visit 4. The release was killed between the two files of the first.
    script = "INSERT INTO cursors VALUES ('outbox', 7); INSERT INTO filings VALUES (6, 1), (7, 0)"
    released_store(home, "v0_2_0", script)
    (stage := tmp_path / "outbox" / ".second-reader-6").mkdir(parents=True)
    (stage / ".20270102T185729Z-case-4-01.fhir.json.part").write_text("as it was staged")
    with closing(Store(home)) as store:
        for _ in range(2):
            writer(store, stage.parent).deliver()
    files = {path.name.partition("-case-")[2]: path for path in stage.parent.iterdir()}
    pairs = [f"{name}.{form}" for name in ("4-02", "4-03", "9-01") for form in ("fhir.json", "pdf")]
    assert sorted(files) == ["4-01.fhir.json", *pairs]
    assert files["4-01.fhir.json"].read_text() == "as it was staged"


def test_the_pacs_gets_the_very_object_that_it_lacked_and_then_the_later_version(home):
    lacking = dicom(draw("ragged", 1), "RGB", SOPClassUID=PDF, Modality="DOC", InstanceNumber=1)
    # Reviews 2 and 3 are one signature on two images, and pathology followed. Visit 1 is done.
    script = f"""INSERT INTO outbox (review, made, sent) VALUES (1, 1, 'x'), (2, 1, 'x'), (3, 1, NULL);
        INSERT INTO replies (review, taken, data)
        VALUES (3, 1, x'00'), (3, 0, x'{dicom_bytes(lacking).hex()}')"""
    uids = released_store(home, "v0_2_0", script, from_pacs=(1, 2, 3))
    with closing(Store(home)) as store, archive(store) as (seen, attempt):
        assert (attempt(), attempt()) == (0, 0)
    first, *later = seen
    assert first.SOPInstanceUID == lacking.SOPInstanceUID
    assert [(each.SOPClassUID, each.InstanceNumber) for each in later] == [(SR, 2), (PDF, 2)] * 2
    replaced = later[0].PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    as_released = generate_uid(entropy_srcs=[uids[2], "SR", "1"])
    assert replaced.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == as_released
    assert replaced.SeriesInstanceUID == generate_uid(entropy_srcs=[uids[2], "SR"])


def test_the_first_release_owed_one_signature(home):
    script = "INSERT INTO outbox (review, sent) VALUES (1, 'x'), (3, NULL)"
    uids = released_store(home, "v0_1_0", script, from_pacs=(1, 2))
    with closing(Store(home)) as store, archive(store) as (seen, attempt):
        assert attempt() == 0
    expected = [generate_uid(entropy_srcs=[uids[2], kind, "1"]) for kind in ("SR", "PDF")]
    assert [each.SOPInstanceUID for each in seen] == expected
