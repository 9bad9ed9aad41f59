"""A marked patient comes in by every way, and afterwards is nowhere in the data folder."""

import io
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from itertools import product
from unittest.mock import patch

import openpyxl
import pytest

from appliance.batch.run import Batch
from appliance.clinic import audit
from appliance.clinic.accounts.users import User
from appliance.clinic.audit import AuditLog
from appliance.clinic.database import Store, StoreError, connection, files
from appliance.clinic.intake import uploads
from appliance.clinic.intake.submission import take_in
from appliance.clinic.intake.uploaded_batch import submit_batch
from appliance.clinic.intake.watched_folder import FolderWatch
from appliance.clinic.jobs import job_queue
from appliance.clinic.jobs.saved_runs import SavedRuns
from appliance.clinic.jobs.worker import Worker
from appliance.clinic.operations import supervisor
from appliance.clinic.operations.backup import back_up
from appliance.clinic.privacy import erasure, owners, refits, reserve
from appliance.clinic.privacy.erasure import erase
from appliance.clinic.records import cases, merging, moving, pictures, reviews, visits, worklist
from appliance.clinic.records.cases import Order
from appliance.commissioning import archive, curation, versions
from appliance.commissioning.run import commission
from appliance.config.files import scratch_folder
from appliance.config.server import Watch
from appliance.config.tasks import load_task
from appliance.domain import Cancelled, Context, Filing, Refused
from appliance.evaluation.synthetic import draw
from appliance.pipeline import Pipeline
from appliance.runtime.cache import Cache, transaction
from tests.kills import run_or_kill
from tests.support import COMMAND, DEMO, dicom, dicom_bytes, png, run, small_disk

MARK = "MARKER-7731"


def film(patient=MARK, seed=1):
    tags = {"PatientID": patient, "PatientName": f"N{patient}", "PatientAddress": f"{patient} Road"}
    return dicom_bytes(dicom(draw("ragged", seed), "RGB", **tags))


def marked(home, mark=MARK):
    """By another process, since closing the store's file here would drop its locks."""
    command = ["grep", "-rlaiF", mark, home]
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def add(store, data, name="IM1", source="pacs:A", patient=None, queue=True):
    with store.write() as db:
        order = Order("a", source, DEMO, "tools")
        return take_in(db, order, name, data, Context(group=patient), queue=queue).image


@pytest.mark.parametrize("seed", range(int(os.getenv("ERASURE_SEEDS", "4"))))
def test_no_byte_outlives_an_erasure(seed, services, site, tmp_path, capfd):
    """The day stops after a random deed, and any deed may be killed at a random step."""
    chance, whole = random.Random(seed), film()
    services = replace(services, cache=Cache(site / "cache.sqlite"))
    (share := tmp_path / "share").mkdir()
    for name, data in (("whole.dcm", whole), ("cut.dcm", whole[:-900])):
        (share / name).write_bytes(data)

    def work(store):
        job_queue.requeue(store)
        Worker(services, store).step()

    def submit(store):
        uploads.add(store, "a", "batch", "IM2", whole)
        keys = [key for key, _ in uploads.listing(store, "a", "batch")]
        submit_batch(store, "a", DEMO, "tools", uploads.version(keys))

    def watch(store):
        folder = FolderWatch(
            store, Watch(folder=share, task=DEMO, protocol="tools", quiet_seconds=1e-6)
        )
        folder.scan(), folder.scan()

    def score(store):
        pipeline = Pipeline(services, DEMO, "tools")
        list(Batch(pipeline, SavedRuns(store), [share], out=tmp_path / "out.csv").results())

    def sign(store):
        with store.read() as db:
            query = """SELECT visits.id FROM visits JOIN patients ON patients.id = patient
                WHERE key = ? AND status IN ('suggested', 'deferred')"""
            rows = db.execute(query, (MARK.lower(),)).fetchall()
        for (number,) in rows[:1]:
            user, seen = User("a", "A", "clinician", 0, 0, 0), visits.find(store, number).version
            reviews.add(store, user, [load_task(site, DEMO)], number, seen, "reject", None, MARK)

    def back_up_here(store):
        back_up(store, site / "copy.zip")
        (site / "copy.zip").unlink()

    deeds = [  # each with about as many steps as it takes
        (lambda store: add(store, whole), 10),
        (lambda store: add(store, whole[132:]), 10),  # no preamble
        (lambda store: add(store, whole, source="workstation", patient="mistyped"), 10),
        (lambda store: visits.cancel(store, "a", add(store, film(seed=5))), 14),
        (lambda store: add(store, png(draw("smooth", 2)), "f", "workstation", MARK.lower()), 10),
        (lambda store: uploads.add(store, "a", "case", "IM3", whole), 4),
        (submit, 20), (watch, 40), (score, 12), (sign, 8), (back_up_here, 12), *[(work, 25)] * 5,
    ]  # fmt: skip
    chance.shuffle(deeds)
    with closing(Store(site)) as store:
        other = add(store, film("OTHER-1", 3), queue=False)
        add(store, whole)
    for deed, steps in deeds[: chance.randint(len(deeds) // 2, len(deeds))]:
        run_or_kill(lambda deed=deed: deed(Store(site)), chance.randint(1, 2 * steps))
    (site / "copy.zip").unlink(missing_ok=True)
    assert marked(site)
    if not run_or_kill(lambda: erase(Store(site), "a", MARK), chance.randint(1, 80)):
        with closing(Store(site)) as store, suppress(Refused):
            erase(store, "a", MARK)
    assert marked(site) == [] and MARK not in "".join(capfd.readouterr())
    with closing(Store(site)) as store:
        assert [
            visit.number for visit in worklist.search(store, worklist.Filter("all")).visits
        ] == [other]
        assert audit.verify(store).problem is None
        assert files.on_disk(site) == {files.name_of(pictures.image(store, other).data)}


def test_a_failed_row_of_score_is_erased(site, store, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "Surname.dcm").write_bytes(film()[:-900])
    command = ["score", tmp_path / "in", "--task", DEMO, "--protocol", "tools"]
    subprocess.run([sys.executable, "-m", "appliance", *command, "--out", tmp_path / "out.csv"])
    assert marked(site, "Surname")
    erase(store, "a", MARK)
    assert not marked(site, "Surname")


@pytest.mark.parametrize(
    ("table", "column", "padded"),
    [
        ("workups", "chart", False),
        ("patients", "key", False),  # which is also in an index
        ("run_rows", "file", False),  # which is padded, but also in an index
        ("results", "assessment", True),
        ("headers", "header", True),
    ],
)
def test_rows_that_the_store_moved_leave_no_copy(table, column, padded, store, home):
    chance = random.Random(0)
    marks = {n: f"MK{chance.getrandbits(40):x}Z" for n in range(1, 801)}
    with store.write() as db:
        db.executemany(
            """INSERT INTO cases (id, uid, created, user, source, file, task)
            VALUES (?, '', '', '', '', '', '')""",
            [(number,) for number in marks],
        )
        db.execute(
            "INSERT INTO patients (identifier, key, issuer_key) SELECT '', id, '' FROM cases"
        )
        for simple in ("headers", "workups"):
            db.execute(f"INSERT INTO {simple} SELECT id, '' FROM cases")
        db.execute("INSERT INTO run_rows SELECT 'r', id, '', NULL, NULL, '{}' FROM cases")
        db.execute(
            "INSERT INTO results (created, case_id, assessment) SELECT '', id, '' FROM cases"
        )
        for most in (10, 30, 50):  # rows that grow push their neighbours to other pages
            for number, mark in marks.items():
                grown = json.dumps(mark * chance.randrange(1, most))
                db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (grown, number))
        gone = chance.sample(sorted(marks), 400)
        db.executemany(f"DELETE FROM {table} WHERE rowid = ?", [(number,) for number in gone])
    erased = "\n".join(marks[number] for number in gone)

    def contents():
        with store.read() as db:
            assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
            tables = (table, "cases", "results", "sqlite_sequence WHERE seq")
            return [list(map(tuple, db.execute(f"SELECT * FROM {each}"))) for each in tables]

    kept = contents()
    assert store.scrub() and bool(marked(home, erased)) != padded
    assert store.wipe(0) and not marked(home, erased) and contents() == kept


def test_what_an_upgrade_freed_goes_at_the_next_erasure_if_it_could_not_go_then(store, home):
    def free_without_zeroing(db, _):
        db.execute("CREATE TABLE old AS SELECT printf('%.9000c', ' ') || ? AS text", (MARK,))
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("DROP TABLE old")

    number = add(store, b"x")
    with patch.object(connection, "MIGRATIONS", (*connection.MIGRATIONS, [free_without_zeroing])):
        with store.read() as db:  # a reader keeps the upgrade from tidying up
            db.execute("SELECT * FROM cases").fetchone()
            Store(home).close()
        assert store.scrub() and marked(home)
        erase(store, "a", case=number)
    assert not marked(home)


def test_wiping_harms_nothing_that_is_written_meanwhile(store):
    stop, chance, written = threading.Event(), random.Random(0), {}

    def write():
        while not stop.is_set():
            with store.write() as db:
                for model in map(str, chance.sample(range(500), 20)):
                    written[model] = model * chance.randrange(1, 500)
                    job_queue.note_devices(db, {model: written[model]})
            store.scrub()
            time.sleep(0.005)

    (writer := threading.Thread(target=write)).start()
    wiped = [store.wipe(60) for _ in range(3)]
    stop.set()
    writer.join()
    with store.read() as db:
        assert all(wiped) and db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
    assert job_queue.devices(store) == written


def test_a_case_that_was_moved_to_another_patient_stays_without_the_id(services, site, store):
    user, number = User("a", "A", "clinician", 0, 0, 0), add(store, film(), source="workstation")
    Worker(services, store).step()
    seen = visits.find(store, number).details_version
    moving.move(store, user, number, seen, Context(group="OTHER-1"), Filing())
    with pytest.raises(Refused, match=r"Nothing is stored under that patient ID\..* not a name\.$"):
        erase(store, "a", MARK)
    assert not marked(site) and cases.find(store, number)
    with store.write() as db:  # as release 0.1.0 wrote a result
        db.execute("UPDATE results SET assessment = json_set(assessment, '$.context.group', '12')")
    with pytest.raises(Refused, match=f"a result: image {number}"):
        erase(store, "a", "12")


def test_a_work_ups_image_goes_with_it_unless_it_is_another_patients(store):
    first, own, moved = (add(store, b"x", patient=each) for each in (MARK, None, "OTHER-1"))
    with store.write() as db:
        db.execute("UPDATE cases SET follows = ? WHERE id IN (?, ?)", (first, own, moved))
    assert "Erased 2 visits and 2 images" in erase(store, "a", MARK) and cases.find(store, moved)


def test_a_wipe_that_fails_is_named_and_stays_owed(store, home):
    add(store, film())
    with patch.object(store, "wipe", side_effect=StoreError("disk I/O error")):
        assert "faulty disk" in erase(store, "a", MARK)
    assert marked(home)
    supervisor.tidy(store)
    assert not marked(home)


def test_what_is_not_erased_is_named(store, tmp_path):
    own, twin = add(store, b"x", patient=MARK), add(store, b"x")
    with store.write() as db:
        db.execute("UPDATE cases SET digest = 'same'")
    back_up(store, store.home / "monday.zip")
    said = erase(store, "a", case=own)
    assert "The backup monday.zip" in said and f"an erased one: image {twin}." in said


def test_other_cases_that_hold_the_id_are_pointed_out(store):
    named, _ = (add(store, b"x", name) for name in ("clinic/4711/a.jpg", "147110.jpg"))
    with pytest.raises(Refused, match=rf"Nothing is stored.*: image {named}\. "):
        erase(store, "a", "4711")


def in_trays(store, tray):
    return {user: [name for _, name in uploads.listing(store, user, tray)] for user in "ab"}


@pytest.mark.parametrize("tray", ["batch", "commission"])
def test_an_uploaded_table_with_the_patients_row_goes_with_that_rows_image(tray, store):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["Image", "Patient ID"], ["theirs", 45], ["other.png", 46]):
        book.active.append(row)
    book.save(file)
    uploads.add(store, "a", tray, "t.xlsx", file.getvalue())
    for user, name in product("ab", ("day/theirs.png", "day/other.png")):
        uploads.add(store, user, tray, name, b"x")
    assert "Removed 2 uploaded files" in erase(store, "a", "45")
    assert in_trays(store, tray) == {
        "a": ["day/other.png"],
        "b": ["day/theirs.png", "day/other.png"],
    }


@pytest.mark.parametrize("patient", ["45", "1962"])
def test_the_same_number_in_another_cell_or_a_file_name_is_only_reported(patient, store):
    table = b"file,patient_id,age,born,lesion_no\n45.png,7,45,1962-03-01,45\n1962.png,8,,,\n"
    for name, data in {"t.csv": table, "45.png": b"x", "1962.png": b"y"}.items():
        uploads.add(store, "b", "batch", name, data)
    with store.write() as db:
        db.execute("INSERT INTO run_rows VALUES ('r', '45/1962.png', '', NULL, NULL, '{}')")
    add(store, b"z", patient=patient)
    said = erase(store, "a", patient)
    assert "in 2 files that b has uploaded" in said and "path of 1 result" in said
    assert "Removed" not in said and len(in_trays(store, "batch")["b"]) == 3


def with_marker(labelled):
    return [replace(labelled[0], context=Context(group=MARK)), *labelled[1:]]


def test_a_first_commissioning_is_waited_for(services, site, store, labelled):
    shutil.rmtree(site / "commissioned")
    eraser = threading.Thread(target=erase, args=(store, "a", MARK))

    def progress(*_):
        if not eraser.ident:
            eraser.start()

    commission(services, AuditLog(store), "t", DEMO, with_marker(labelled), progress, "tools")
    eraser.join()
    (path,) = versions.paths(site, DEMO)
    assert len(archive.read_entries(path)) == len(labelled) - 1


def test_the_records_go_at_once_and_the_library_later_as_a_derived_version(
    services, site, store, labelled
):
    trail = AuditLog(store)
    commission(
        services,
        trail,
        "t",
        DEMO,
        with_marker(labelled),
        lambda *_: None,
        "tools",
        approver="Dr Lead",
    )
    for pattern in curation.browse(site, DEMO)[1]:
        curation.annotate(trail, "t", DEMO, pattern.id, f"name of {pattern.id}")

    def names():
        return {each.id: each.note and each.note.name for each in curation.browse(site, DEMO)[1]}

    before, named = versions.in_force(site, DEMO), names()
    add(store, film())
    with archive.library_lock(site, DEMO):  # a commissioning holds up no record
        assert "Erased 1 " in erase(store, "a", MARK, refit=False)
    assert not marked(store.path) and refits.remaining(site) == 2
    refits.run(store)  # as the server does
    after = versions.in_force(site, DEMO)
    assert not marked(site) and not refits.pending(site)
    assert after.id != before.id and after.approval.by == refits.DERIVED
    assert f"from {before.id}, which Dr Lead approved" in after.changes[-1]
    assert names() == named and audit.latest(store, 1)[0]["action"] == "commissioning derived"


def test_a_patient_remains_until_the_copy_in_force_has_lost_them_too(store, site):
    in_force = archive.location(site, DEMO)
    before, digests = in_force.read_bytes(), {archive.read_entries(in_force)[0].digest}
    refits.owe(site, set(), digests)
    refits.run(store)
    refits.owe(site, set(), digests)
    assert refits.remaining(site) == 0
    in_force.unlink()
    in_force.write_bytes(before)  # as it is between the two writes
    assert refits.remaining(site) == 1


def test_a_version_that_is_left_too_small_is_removed_and_the_page_can_say_so(store, site):
    digests = {entry.digest for entry in archive.read_entries(archive.location(site, DEMO))[3:]}
    refits.owe(site, set(), digests)
    (said,) = refits.run(store)
    assert "is removed. It was in force." in said and refits.removed_lately(store) == [said]
    assert not versions.in_force(site, DEMO)


def filed(store, patient, **details):
    with store.write() as db:
        order, data = Order("a", "workstation", DEMO), repr((patient, details)).encode()
        return cases.add(db, order, "f", data, Context(group=patient), Filing(**details))


def test_an_id_that_two_issuers_gave_out_erases_one_patient(store):
    north, south = (filed(store, "45", issuer=each, name=f"Of {each}") for each in ("N", "S"))
    uploads.add(store, "a", "batch", "theirs or not.dcm", film("45"))
    asked = run("erase", "45", "--yes")
    assert asked.returncode and "Of N" in asked.stderr and "Of S" in asked.stderr
    command = [*COMMAND, "erase", "45", "--issuer", "N"]
    done = subprocess.run(command, input="y\n", capture_output=True, text=True)
    assert "This is Of N, ID issued by N, 1 visit." in done.stderr
    assert "Erased 1 visit" in done.stdout and "another issuer" in done.stdout
    assert cases.find(store, south) and uploads.listing(store, "a", "batch")
    with pytest.raises(Refused):
        cases.find(store, north)


def test_a_merged_patient_goes_under_each_of_their_ids(store, home):
    filed(store, MARK), filed(store, "KEPT-ID")
    merging.merge(store, User("a", "A", "administrator", 0, 0, 0), duplicate=1, kept=2)
    uploads.add(store, "a", "batch", "IM1", film())
    assert f"also ID {MARK}, 2 visits" in owners.whose(store, "KEPT-ID", None, None)
    assert "Erased 2 visits" in erase(store, "a", "KEPT-ID") and not marked(home)


def test_a_commissioning_that_never_ended_leaves_no_features(services, store, labelled, home):
    def stop(_, done, total):
        if done:
            raise Cancelled

    (home / "cache.sqlite").unlink()
    services = replace(services, cache=Cache(home / "cache.sqlite"))
    with pytest.raises(Cancelled):
        commission(services, AuditLog(store), "t", DEMO, with_marker(labelled)[:3], stop, "tools")
    digest = labelled[0].load().digest
    assert marked(home / "cache.sqlite", digest)
    erase(store, "a", MARK)
    assert not marked(home / "cache.sqlite", digest)


@pytest.mark.parametrize("is_old", [False, True])
def test_the_cache_keeps_no_copy_of_a_forgotten_entry(is_old, tmp_path):
    chance, cache = random.Random(0), Cache(tmp_path / "cache.sqlite")
    marks = [f"MK{chance.getrandbits(40):x}Z" for _ in range(800)]
    old = "CREATE TABLE entries (subject TEXT, recipe TEXT, value BLOB, PRIMARY KEY (subject, recipe))"
    with transaction(cache.path, old if is_old else cache.SCHEMA) as db:
        rows = [(mark, mark * chance.randrange(1, 50)) for mark in marks * 3]
        db.executemany("REPLACE INTO entries VALUES (?1, ?2, CAST(?2 AS BLOB))", rows)
    cache.forget(marks[:400])
    assert marked(cache.path, erased := "\n".join(marks[:400]))
    cache.compact()
    assert not marked(cache.path, erased) and cache.get(*rows[-1]) is not None


def test_a_slow_reader_blocks_no_new_case_and_is_named(store, home, monkeypatch):
    monkeypatch.setattr("appliance.clinic.privacy.erasure.PATIENCE", 1.5)
    add(store, film())
    said = []
    eraser = threading.Thread(target=lambda: said.append(erase(store, "a", MARK)))
    with store.read() as db, scratch_folder(home) as folder:
        db.execute("SELECT * FROM cases").fetchone()
        eraser.start()
        while worklist.search(store, worklist.Filter("all")).total:
            time.sleep(0.02)
        time.sleep(0.3)
        add(store, b"x")
        assert not said  # the case came in while the erasure still waited
        eraser.join()
    assert "long reader" in said[0] and folder.name in said[0]
    assert erasure.finish(store) and not marked(home)  # as the server does


def test_it_works_on_a_full_disk(tmp_path, monkeypatch):
    with small_disk(tmp_path / "disk", 16 * 2**20) as disk:
        monkeypatch.setattr(reserve, "FOR_THE_LOG", 3 * 10**6)
        store = Store(disk / "home")
        add(store, film())
        store.scrub()
        reserve.set_aside(store.home)
        (disk / "filler").write_bytes(os.urandom(shutil.disk_usage(disk).free))
        with pytest.raises(StoreError):
            add(store, film("OTHER-1"))
        erase(store, "a", MARK)
        assert not marked(disk / "home")
        store.close()
