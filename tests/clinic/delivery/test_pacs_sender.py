"""Signed reports against an archive of our own that misbehaves."""

import time
from contextlib import contextmanager
from itertools import count

import pytest
from pynetdicom import AE, evt

from appliance.clinic import audit
from appliance.clinic.delivery import deliveries
from appliance.clinic.delivery.pacs_sender import PacsSender
from appliance.clinic.intake.submission import open_case, take_in
from appliance.clinic.records import cases, pictures, results
from appliance.clinic.records.cases import Order
from appliance.config.server import Pacs
from appliance.domain import SetupError
from appliance.evaluation.synthetic import draw
from tests.clinic.database.test_store import TASK, sign
from tests.kills import run_or_kill
from tests.support import dicom, dicom_bytes, free_port, suggested

SR, PDF = "1.2.840.10008.5.1.4.1.1.88.22", "1.2.840.10008.5.1.4.1.1.104.1"
NOTE = "1.2.840.10008.5.1.4.1.1.88.59"


def received(store, seed=1, data=None, **tags):
    data = data or dicom_bytes(dicom(draw("ragged", seed), "RGB", **tags))
    with store.write() as db:
        number = take_in(db, Order("a", "pacs:A", TASK.name), "f", data, queue=False).image
    open_case(store, cases.find(store, number))
    with store.write() as db:
        results.save(db, number, suggested(), TASK)
    return number


def signed(store, data=None, **tags):
    sign(store, number := received(store, data=data, **tags))
    return number


@contextmanager
def archive(store, kinds=(SR, PDF), answers=()):
    """Yields what it was sent, and a function that makes one attempt and counts what still waits."""
    entity, port, seen, answers = AE("ARCHIVE"), free_port(), [], list(answers)
    for kind in kinds:
        entity.add_supported_context(kind)
    pacs = Pacs(
        callers=[{"title": "A", "address": "127.0.0.1"}],
        routes=[{"modality": "OT", "task": TASK.name}],
        archive={"title": "ARCHIVE", "host": "127.0.0.1", "port": port},
    )

    def take(event):
        seen.append(event.dataset)
        return answers.pop(0) if answers else 0

    def attempt():
        with store.write() as db:
            db.execute("UPDATE deliveries SET due = 0")
        PacsSender(store, pacs, pacs.archive).deliver()
        return deliveries.backlog(store, "pacs").waiting

    entity.start_server(("127.0.0.1", port), block=False, evt_handlers=[(evt.EVT_C_STORE, take)])
    try:
        yield seen, attempt
    finally:
        entity.shutdown()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "given", "sent"),
    [
        ("PatientSex", "U", ""),
        ("PatientSex", "W", ""),
        ("PatientSex", "m", "M"),
        ("PatientSex", "Other", "O"),
        ("PatientBirthDate", "03.02.1960", ""),
        ("PatientBirthDate", "1960W053", ""),
        ("PatientBirthDate", "00000000", ""),
        ("PatientBirthDate", "1960.02.03", "19600203"),
        ("StudyDate", "20261345", ""),
        ("StudyTime", "12:30:00", "123000"),
        ("StudyTime", "noon", ""),
        ("PatientName", "A^B^C^D^E^F", "A^B^C^D^E^F"),
        ("AccessionNumber", "1" * 30, "1" * 30),
    ],
)
def test_an_untidy_header_stops_no_report(store, name, given, sent):
    signed(store, **{name: given})
    with archive(store) as (seen, attempt):
        assert attempt() == 0
    assert [str(each.get(name) or "") for each in seen] == [sent, sent]


def test_a_real_untidy_file(store, data):
    signed(store, (data / "dicom" / "images" / "color-px.dcm").read_bytes())
    with archive(store) as (seen, attempt):
        assert (attempt(), len(seen)) == (0, 2)
    named = {each.value for each in seen[0].iterall() if each.keyword == "ReferencedSOPClassUID"}
    assert named == {pictures.image(store, 1).header["00080016"]["Value"][0]}


def test_an_archive_gets_the_kind_that_it_takes(store):
    signed(store)
    with archive(store, [PDF]) as (seen, attempt):
        assert (attempt(), [each.Modality for each in seen]) == (0, ["DOC"])


def test_an_archive_that_takes_neither_raises_an_alarm(store):
    signed(store)
    with archive(store, ["1.2.840.10008.1.1"]) as (_, attempt):
        assert [attempt() for _ in range(2)] == [1] * 2
        with pytest.raises(SetupError, match="neither"):
            attempt()


def test_only_what_failed_is_sent_again_unchanged_and_a_duplicate_is_stored(store):
    signed(store)
    with archive(store, answers=[0xA700, 0, 0x0111]) as (seen, attempt):
        assert attempt() == 1
        time.sleep(1.1)  # the objects hold the time at which they were made
        assert attempt() == 0
    assert [each.Modality for each in seen] == ["SR", "DOC", "SR"] and seen[0] == seen[2]


def test_a_later_version_waits_for_the_earlier_and_a_refused_note_stops_nothing(store):
    sign(store, signed(store), "amend", "nevus")
    with archive(store, [SR, PDF, NOTE], answers=[0, 0xA700, 0, 0, 0, 0xC000]) as (seen, attempt):
        assert (attempt(), attempt()) == (2, 0)
    sent = [f"{each.Modality} {each.InstanceNumber}" for each in seen]
    assert sent == ["SR 1", "DOC 1", "DOC 1", "SR 2", "DOC 2", "KO 2"]


def test_wherever_it_is_killed_each_object_arrives_unchanged_and_is_audited_once(store):
    sign(store, signed(store), "amend", "nevus")
    store.close()
    with archive(store, [SR, PDF, NOTE]) as (seen, attempt):
        kills = next(step for step in count(1) if run_or_kill(attempt, step)) - 1
    first = {each.SOPInstanceUID: each for each in reversed(seen)}
    assert kills > 5 and len(seen) > len(first) == 5
    assert all(each == first[each.SOPInstanceUID] for each in seen)
    sent = [row["detail"] for row in audit.latest(store, 99) if row["action"] == "sent to PACS"]
    assert sent == ['{"objects": 3}', '{"objects": 2}']
