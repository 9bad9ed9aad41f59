"""Each kind of stored file is damaged in turn. It is named, and nothing claims an untrue success."""

import io
import json
import os
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import httpx
import pytest
from pypdf import PdfReader

from appliance.clinic.audit import AuditLog
from appliance.clinic.database import Store, files
from appliance.clinic.delivery import signed_report
from appliance.clinic.delivery.pdf import as_pdf
from appliance.clinic.intake import uploads
from appliance.clinic.jobs import job_queue
from appliance.clinic.jobs.worker import Worker
from appliance.clinic.last_good_tasks import last_good
from appliance.clinic.operations import doctor, integrity
from appliance.clinic.operations.backup import back_up, last_backup
from appliance.clinic.operations.restore import restore, verify
from appliance.clinic.privacy import refits
from appliance.clinic.privacy.erasure import erase
from appliance.clinic.records import cases, pictures, visits
from appliance.clinic.records.cases import Order
from appliance.commissioning import archive, curation, versions
from appliance.config.files import write_text
from appliance.domain import Context, Refused, SetupError
from appliance.evaluation.synthetic import draw
from appliance.runtime.cache import Cache
from appliance.tools.guideline_shelf import Document, shelf
from tests.clinic.database.test_store import sign
from tests.server import Server
from tests.support import DEMO, png, run, wait_for


def zero(path, start=None, length=4096):
    """Zero a block, by default the one in the middle."""
    data = bytearray(path.read_bytes())
    start = len(data) // 2 if start is None else start
    data[start : start + length] = bytes(len(data[start : start + length]))
    path.write_bytes(data)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def add(store, patient, seed=1000):
    with store.write() as db:
        order = Order("a", "workstation", DEMO, "tools")
        return cases.add(db, order, "f.png", png(draw("ragged", seed)), Context(group=patient))


def second_version(store):
    first = archive.read(versions.version_location(store.home, DEMO, 1), whole=True)
    second = replace(first, calibration=first.calibration.replace(version=2))
    versions.save_version(AuditLog(store), second, enforce=True)


@pytest.fixture
def stored(services, site, store):
    """One file of each kind, by the kind's name."""
    add(store, "kept")
    Worker(services, store).step()
    uploads.add(store, "a", "case", "new.png", upload := png(draw("smooth", 1)))
    second_version(store)
    curation.annotate(AuditLog(store), "a", DEMO, "P1", "an edge")
    write_text(archive.stops_location(site, DEMO), json.dumps({"another": "It was stopped."}))
    guideline = Document(name="lamp.md", passages=())
    write_text(site / "guidelines" / "lamp.json", guideline.model_dump_json())
    with store.read() as db:
        (image,) = db.execute("SELECT file FROM images").fetchone()
    return {
        "image": files.location(site, image),
        "upload": files.location(site, files.name_of(upload)),
        "version in force": archive.location(site, DEMO),
        "earlier version": versions.version_location(site, DEMO, 1),
        "report": versions.report_location(site, DEMO),
        "stops": archive.stops_location(site, DEMO),
        "atlas": site / "atlas" / f"{DEMO}.json",
        "guideline": site / "guidelines" / "lamp.json",
    }


def alarms(store):
    patrol, raised = integrity.Patrol(store), []
    for check in (patrol.check_site_files, patrol.check_database, patrol.check_images):
        try:
            check()
        except SetupError as error:
            raised.append(str(error))
    return " ".join(raised)


def test_each_damaged_file_is_named_and_blocks_no_erasure(stored, store, tmp_path, monkeypatch):
    integrity.check_all(store)
    assert not alarms(store)
    for number, (kind, path) in enumerate(stored.items()):
        whole = path.read_bytes()
        for damage in (zero, cut):
            damage(path)
            with pytest.raises(SetupError, match=re.escape(f"{path} is damaged")):
                integrity.check_all(store)
            with pytest.raises(SetupError, match=re.escape(f"{path} is damaged")):
                back_up(store, copy := tmp_path / f"{kind} {damage.__name__}.zip")
            with pytest.raises(SetupError, match=r"is not whole\. The data folder was already"):
                verify(copy, store.home)
            with monkeypatch.context() as patch:
                if files.NAME.fullmatch(path.name):  # the moment of the week at which it is read
                    turn = (int(path.name[:2], 16) + 0.5) / 256 * integrity.ROUND
                    patch.setattr(integrity.time, "time", lambda turn=turn: turn)
                assert str(path) in alarms(store), kind
        add(store, "gone", number)
        assert erase(store, "a", "gone").startswith("Erased 1 "), kind
        path.write_bytes(whole)


def test_who_needs_a_damaged_file_is_told_which(stored, store, site):
    for path in stored.values():
        cut(path)
    for kind, use in {
        "image": lambda: pictures.picture(store, 1),
        "version in force": lambda: archive.load(site, DEMO),
        "guideline": lambda: shelf(site),
    }.items():
        with pytest.raises(SetupError, match=re.escape(str(stored[kind]))):
            use()
    with pytest.raises(Refused, match=r"new\.png is damaged"):
        uploads.content(store, 1)


def test_what_can_be_made_again_is(stored, store, site, tmp_path):
    thumbnail = pictures.thumbnail(store, 1)
    cache = Cache(site / "cache.sqlite")
    for path in (
        files.location(site, files.name_of(thumbnail)),
        site / "last-good" / f"{DEMO}.json",
        cache.path,
    ):
        path.write_bytes(b"\xff" * 5000)
    assert last_good(site, DEMO).name == DEMO
    integrity.check_all(store)
    back_up(store, tmp_path / "backup.zip")
    verify(tmp_path / "backup.zip", site)
    assert pictures.thumbnail(store, 1) == thumbnail
    assert erase(store, "a", "kept").startswith("Erased 1 ")
    cache.put("subject", "recipe", b"value")
    assert cache.get("subject", "recipe") == b"value"


def test_a_missing_image_raises_an_alarm_at_once(stored, store):
    stored["image"].unlink()
    assert f"An image of visit 1: {stored['image']} is missing" in alarms(store)


def test_a_deleted_commissioning_raises_an_alarm_until_it_is_put_back(stored, store):
    stored["version in force"].unlink()
    assert f"{stored['version in force']} is missing" in alarms(store)
    with pytest.raises(SetupError, match="commissionings rollback"):
        integrity.check_all(store)
    assert "Version 2 is in force" in versions.rollback(AuditLog(store), "a", DEMO)
    assert not alarms(store)


def test_a_deleted_commissioning_fails_the_backup_and_the_doctor(services, site, store, tmp_path):
    (site / "config.toml").touch()
    (folder := tmp_path / "backups").mkdir()
    back_up(store, folder)
    assert not last_backup(store).failed_since
    second_version(store)
    archive.location(site, DEMO).unlink()
    for act in (
        lambda: back_up(store, folder),
        lambda: verify(folder, site),
        lambda: doctor._commissioning(services, DEMO),
    ):
        with pytest.raises(SetupError, match=f"{DEMO}.zip is missing"):
            act()
    assert last_backup(store).failed_since
    said = restore(folder, tmp_path / "new")
    assert all(words in said for words in ("is missing", "Erase them again", "outbox and PACS"))
    versions.rollback(AuditLog(store), "a", DEMO)
    back_up(store, folder)
    assert not last_backup(store).failed_since
    with pytest.raises(SetupError, match="No backup was made"):
        back_up(store, site / "commissioned")
    assert last_backup(store).failed_since


def test_losing_every_commissioning_raises_an_alarm_until_the_task_is_given_up(
    site, store, tmp_path
):
    second_version(store)
    versions.rollback(AuditLog(store), "a", DEMO)
    shutil.rmtree(site / "commissioned")
    assert f"commissionings remove 1 --task {DEMO}" in alarms(store)
    with pytest.raises(SetupError, match=f"{DEMO}.zip is missing"):
        back_up(store, tmp_path / "lacking.zip")
    add(store, "gone")
    assert "If you put it back, erase this patient again" in erase(store, "a", "gone")
    with pytest.raises(Refused, match="no version 2"):
        versions.remove(AuditLog(store), "a", DEMO, 2)
    versions.remove(AuditLog(store), "a", DEMO, 1)
    assert not alarms(store)
    assert back_up(store, tmp_path / "whole.zip").startswith("Saved")


def test_a_visit_that_comes_while_its_commissioning_is_lost_waits_for_it(services, stored, store):
    stored["version in force"].unlink()
    number, worker = add(store, "new", 1002), Worker(services, store)
    worker.step()
    assert "for this task is missing" in cases.find(store, number).assessment.explanations[0]
    versions.rollback(AuditLog(store), "a", DEMO)
    job_queue.retry_unjudged(store)
    worker.step()
    assert cases.find(store, number).assessment.label == "ragged"


def test_a_lost_image_does_not_hold_back_its_signed_report(stored, store):
    stored["image"].unlink()
    sign(store, 1, "amend", "melanoma")
    pdf = as_pdf(signed_report.visit_report(store, visits.find(store, 1)))
    text = " ".join(page.extract_text() for page in PdfReader(io.BytesIO(pdf)).pages)
    assert "Diagnosis: melanoma" in text and "This image is not shown" in text
    assert "An image of visit 1" in alarms(store)


def test_a_damaged_image_that_no_backup_has_is_mended_by_its_original(services, stored, store):
    stored["image"].write_bytes(b"damaged")
    with pytest.raises(SetupError, match="submit the camera's file again"):
        integrity.check_all(store)
    add(store, None)
    Worker(services, store).step()
    assert not alarms(store) and pictures.image(store, 1).data


def test_an_image_that_anyone_finds_damaged_raises_an_alarm_at_once(stored, store, monkeypatch):
    another_turn = (int(stored["image"].name[:2], 16) + 100.5) / 256 * integrity.ROUND
    monkeypatch.setattr(integrity.time, "time", lambda: another_turn)
    cut(stored["image"])
    assert not alarms(store)
    with pytest.raises(SetupError):
        pictures.picture(store, 1)
    assert f"{stored['image']} is damaged" in alarms(store)


def test_a_damaged_version_is_named_by_an_erasure_and_cannot_be_put_in_force(stored, store, site):
    zero(stored["earlier version"])
    with pytest.raises(SetupError, match="commissionings remove 1"):
        versions.rollback(AuditLog(store), "a", DEMO)
    cut(stored["earlier version"])
    said = erase(store, "a", "kept")
    assert "may still be in" in said and str(stored["earlier version"]) in said
    assert not refits.pending(site)
    assert run("commissionings", "remove", "1", "--task", DEMO).returncode == 0
    integrity.check_all(store)


@pytest.mark.parametrize("damage", [zero, cut])
def test_a_rollback_mends_the_version_in_force(damage, stored, store):
    damage(stored["version in force"])
    assert "Version 2 is in force" in versions.rollback(AuditLog(store), "a", DEMO)
    integrity.check_all(store)


def test_whichever_page_of_the_store_is_zeroed_it_is_not_called_intact_or_saved(home, tmp_path):
    with closing(Store(home)) as store:
        number = add(store, "kept")
        with store.write() as db:
            db.execute("INSERT INTO headers VALUES (?, '{}')", (number,))
            job_queue.note_devices(db, {"a long text": "x" * 10_000})
    with closing(sqlite3.connect(store.path)) as db:
        db.execute("VACUUM")  # so that every page is in use
    for start in range(0, store.path.stat().st_size, 4096):
        shutil.copytree(home, copy := tmp_path / f"from {start}")
        zero(copy / store.path.name, start)
        for act in (integrity.check_all, lambda damaged: back_up(damaged, tmp_path / "copy.zip")):
            with (
                pytest.raises(SetupError, match=r"store\.sqlite is damaged"),
                closing(Store(copy)) as damaged,
            ):
                act(damaged)
    assert not (tmp_path / "copy.zip").exists()


def test_a_lost_store_does_not_take_its_images_with_it(home):
    with closing(Store(home)) as store:
        add(store, "kept")
    store.path.write_bytes(b"")
    with pytest.raises(SetupError, match="missing or empty"):
        Store(home)


def test_each_damaged_file_of_a_backup_fails_its_check(stored, store, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    back_up(store, folder)
    back_up(store, file := tmp_path / "copy.zip")
    for path in [file, *folder.glob("*/records"), *folder.glob("*/files/*")]:
        whole = path.read_bytes()
        cut(path) if len(whole) < 10**5 else zero(path)
        with pytest.raises(SetupError, match="damaged"):
            verify(file if path == file else folder, store.home)
        path.write_bytes(whole)
    assert "is whole" in run("backup", "--verify", folder).stdout


def test_a_decayed_image_costs_only_itself_and_the_next_backup_is_whole(store, tmp_path):
    for seed in (1, 2):
        add(store, "kept", seed)
    (folder := tmp_path / "backups").mkdir()
    back_up(store, folder)
    decayed, whole = folder.glob("*/files/*")
    before = decayed.stat()
    zero(decayed, length=10)
    os.utime(decayed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"lacks 1 image: {decayed} is damaged" in restore(folder, tmp_path / "new")
    assert files.on_disk(tmp_path / "new") == {whole.name}
    back_up(store, folder)
    assert "is whole" in verify(folder, store.home)


def test_a_missing_folder_is_not_taken_for_a_new_file(store, tmp_path):
    done = run("backup", f"{tmp_path}/not-mounted/")
    assert "There is no folder" in done.stderr and not (tmp_path / "not-mounted").exists()


def test_each_nightly_backup_names_a_commissioning_that_was_damaged_since(site, store, tmp_path):
    (folder := tmp_path / "backups").mkdir()
    for _ in range(2):
        back_up(store, folder)
    assert "is whole" in verify(folder, site)
    zero(archive.location(site, DEMO))
    for _ in range(2):
        with pytest.raises(SetupError, match=f"{DEMO}.zip is damaged"):
            back_up(store, folder)


@pytest.mark.usefixtures("other_programs")
def test_health_fails_while_the_version_in_force_is_damaged(site):
    with Server(site) as server:
        zero(archive.location(site, DEMO))
        wait_for(lambda: "damage" in httpx.get(f"{server.url}/health").text)
        assert httpx.get(f"{server.url}/health").status_code == 503
        versions.rollback(AuditLog(server.store), "a", DEMO)
        wait_for(lambda: httpx.get(f"{server.url}/health").status_code == 200)
