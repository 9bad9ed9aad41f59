import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from appliance.clinic import audit
from appliance.clinic.accounts import users
from appliance.clinic.database import Store, StoreError, connection
from appliance.clinic.intake import uploads
from appliance.clinic.jobs import job_queue
from appliance.clinic.operations.backup import back_up
from appliance.clinic.operations.restore import restore
from appliance.clinic.privacy.erasure import erase
from appliance.clinic.records import cases, outcomes, pictures, results, reviews, visits, worklist
from appliance.clinic.records.cases import Order
from appliance.clinic.records.misses import confirmed_serious
from appliance.config.tasks import load_task
from appliance.domain import Context, Picture, Reason, Refused, SetupError
from tests.clinic.delivery.reading import fhir_of
from tests.support import png, suggested, wait_for

TASK = load_task(Path("none"), "melanoma-vs-nevus")
BLACK = Picture(Image.new("RGB", (8, 8)))
DEFERRED = suggested("nevus").model_copy(
    update={
        "status": "deferred",
        "label": None,
        "reasons": (Reason.AMBIGUOUS,),
        "explanations": ("Unsure.",),
    }
)


def user(name="a"):
    return users.User(name, name.upper(), "clinician", False, False, False)


def judged(store, result=None, patient=None):
    with store.write() as db:
        number = cases.add(
            db,
            Order("a", "workstation", TASK.name),
            f"{patient}.png",
            png(Image.new("RGB", (8, 8))),
            Context(group=patient),
            queue=False,
        )
        pictures.keep_decoded(db, number, pictures.as_stored(BLACK, b""), str(number))
        results.save(db, number, result or suggested(), TASK)
    return number


def sign(store, number, kind="accept", label=None, name="a", note="", **more):
    visit = visits.find(store, number)
    if kind in ("accept", "amend") and visit.lead.context.group:
        more.setdefault("plan", "excise")
    return reviews.add(store, user(name), [TASK], number, visit.version, kind, label, note, **more)


def test_the_store_is_private(store, home):
    judged(store)
    assert all(path.stat().st_mode & 0o077 == 0 for path in [home, *home.iterdir()])


def test_a_migration_keeps_the_data_and_a_newer_store_is_refused(store, home, monkeypatch):
    number = judged(store)
    with monkeypatch.context() as patch:
        patch.setattr(
            connection,
            "MIGRATIONS",
            (*connection.MIGRATIONS, [lambda db, _: db.execute("ALTER TABLE cases ADD extra")]),
        )
        assert cases.find(Store(home), number).assessment == suggested()
    with pytest.raises(StoreError, match="newer release"):
        Store(home)


def test_urgent_and_deferred_cases_come_first(store):
    routine, deferred, urgent, signed = (
        judged(store, r, f"P{n}%") for n, r in enumerate([suggested("nevus"), DEFERRED, None, None])
    )
    sign(store, signed)
    assert [
        visit.number for visit in worklist.search(store, worklist.Filter("unsigned")).visits
    ] == [
        urgent,
        deferred,
        routine,
    ]
    assert [
        worklist.search(store, worklist.Filter("all", text=text)).total
        for text in ("p1", "%", "_", "' OR 1 --")
    ] == [1, 0, 0, 0]


def test_of_people_signing_at_once_one_signs_and_the_others_are_told(store):
    number = judged(store)
    seen = visits.find(store, number).version

    def attempt(name):
        try:
            return reviews.add(
                store, user(name), [TASK], number, seen, "amend", "nevus", plan="excise"
            ).user
        except Refused as why:
            assert "newer result, signature or detail" in str(why)

    with ThreadPoolExecutor(8) as pool:
        signers = list(filter(None, pool.map(attempt, "abcdefgh")))
    assert [review.user for review in visits.find(store, number).reviews] == signers
    assert len(signers) == 1 and attempt(signers[0]) == signers[0]  # a double click
    assert len(visits.find(store, number).reviews) == 1
    assert audit.verify(store).problem is None
    with pytest.raises(sqlite3.IntegrityError), store.write() as db:
        db.execute("UPDATE reviews SET review = ''")


def test_only_what_was_seen_and_suggested_can_be_accepted(store):
    with pytest.raises(Refused, match="no suggestion"):
        sign(store, judged(store, DEFERRED))
    with pytest.raises(Refused, match="newer result"):
        reviews.add(store, user(), [TASK], judged(store), "earlier", "accept")


def test_the_track_record_counts_overrides_and_confirmed_misses(store):
    number = judged(store, suggested("nevus"))
    judged(store, DEFERRED)
    sign(store, number, "amend", "melanoma")
    sign(store, number, "pathology", "melanoma")
    (month,) = outcomes.track_record(store, TASK.name, by_skin_type=False)
    assert [month[name] for name in ("cases", "deferred", "overridden")] == [2, 1, 1]
    assert [each.missed for each in confirmed_serious(store, TASK)] == [True]


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE audit SET user = 'b' WHERE seq = 1",
        "DELETE FROM audit WHERE seq = 2",
        "DELETE FROM audit WHERE seq = (SELECT max(seq) FROM audit)",
        "DELETE FROM reviews",
        "DELETE FROM reports",
        "INSERT INTO reviews (visit, review) SELECT visit, review FROM reviews",
        "UPDATE results SET assessment = replace(assessment, 'melanoma', 'nevus')",
    ],
)
def test_tampering_is_found(store, tampering):
    sign(store, judged(store))
    head = audit.verify(store).head
    assert audit.verify(store, head).problem is None and audit.verify(store, "other").problem
    with store.write() as db:
        db.execute(tampering)
    assert audit.verify(store).problem


def test_erasure_leaves_no_trace_and_the_chain_intact(store, home):
    gone, kept = judged(store, patient="MARKER"), judged(store, patient="OTHER")
    sign(store, gone, note="MARKER has been told")
    erase(store, "a", " marker")
    assert not any(
        b"marker" in path.read_bytes().lower() for path in home.iterdir() if path.is_file()
    )
    assert [visit.number for visit in worklist.search(store, worklist.Filter("all")).visits] == [
        kept
    ]
    assert audit.verify(store).problem is None


def test_backup_and_restore(store, site, tmp_path):
    number = judged(store)
    sign(store, number)
    back_up(store, tmp_path / "copy.zip")
    with pytest.raises(SetupError, match="not empty"):
        restore(tmp_path / "copy.zip", site)
    (tmp_path / "cut.zip").write_bytes((tmp_path / "copy.zip").read_bytes()[:-50])
    with pytest.raises(SetupError, match="damaged"):
        restore(tmp_path / "cut.zip", tmp_path / "new")
    restore(tmp_path / "copy.zip", tmp_path / "new")
    with closing(Store(tmp_path / "new")) as restored:
        assert (
            cases.find(restored, number) == cases.find(store, number)
            and not audit.verify(restored).problem
        )
    assert (tmp_path / "new/commissioned/demo-shapes.zip").exists()


def test_a_batch_that_writes_again_at_once_goes_behind_whoever_waits(store, home):
    def write(who):
        with store.write() as db:
            audit.record(db, who, "wrote")

    def somebody_waits():
        handle = os.open(home / connection.LOCKS, os.O_RDONLY)
        is_free = connection.try_lock(handle)
        os.close(handle)
        return not is_free

    with ThreadPoolExecutor(1) as pool:
        with store._turn():
            pool.submit(write, "clinician")
            wait_for(somebody_waits)
        with store._turn():
            assert [entry["user"] for entry in audit.latest(store, 1)] == ["clinician"]


def test_interactive_jobs_go_first(store):
    with store.write() as db:
        late, soon = (
            cases.add(db, Order("a", source, TASK.name), "f", b"x", Context())
            for source in ("batch", "workstation")
        )
    assert [job_queue.take(store, 0).case_id for _ in range(2)] == [soon, late]


def test_another_tabs_upload_is_not_submitted(store):
    uploads.add(store, "a", "case", "first.png", b"1")
    shown = uploads.version([key for key, _ in uploads.listing(store, "a", "case")])
    uploads.add(store, "a", "case", "second.png", b"2")
    with pytest.raises(Refused, match="changed"):
        uploads.chosen(store, "a", "case", shown)


def test_guesses_are_throttled_and_sessions_end(store, monkeypatch):
    password = users.first_password(store)
    token = users.log_in(store, "ADMIN", password)
    assert users.session_user(store, token, 60).must_change
    for name in ("admin", "nobody"):
        for _ in range(users.FREE_GUESSES):
            with pytest.raises(Refused, match="is wrong"):
                users.log_in(store, name, "guess")
        with pytest.raises(Refused, match="Too many"):
            users.log_in(store, name, password)
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert users.session_user(store, token, 60) is None
    token = users.log_in(store, "admin", password)
    users.change_password(store, "admin", None, "a better password")
    assert users.session_user(store, token, 60) is None and users.first_password(store) is None
    with pytest.raises(Refused, match="last administrator"):
        users.disable(store, "admin", "admin")


def test_the_fhir_report_is_valid_and_a_leaning_is_no_finding(store):
    from fhir.resources.diagnosticreport import DiagnosticReport
    from fhir.resources.R4B.diagnosticreport import DiagnosticReport as R4B

    number = judged(store, DEFERRED, "患者")
    for kind, label in (("reject", None), ("amend", "melanoma")):
        sign(store, number, kind, label, note="Seen")
        resource = fhir_of(store, number)
        assert DiagnosticReport.model_validate(resource).subject.identifier.value == "患者"
        assert bool(R4B.model_validate(resource).conclusionCode) == bool(label)
        assert "nevus" not in resource["conclusion"]
    assert (resource["status"], resource["conclusionCode"][0]["text"]) == ("amended", "melanoma")
    sign(store, number, "amend", "nevus")
    coded = fhir_of(store, number)["conclusionCode"][0]
    assert coded["coding"][0]["code"] == "D22.9"


def test_waiting_for_a_write_ends_with_the_next_commit(store):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(store.wait_for_a_write, 60)
        for version in range(1, 200):
            with store.write() as db:
                db.execute(f"PRAGMA application_id = {version}")
            if wait([waiting], timeout=0.1).done:
                break
        assert waiting.done()
