"""A row never lacks its file, and a file without a row is swept away."""

import io
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from appliance.clinic.database import Store, StoreError, files
from appliance.clinic.intake import uploads
from appliance.clinic.intake.submission import open_case
from appliance.clinic.operations import integrity, supervisor
from appliance.clinic.privacy import reserve
from appliance.clinic.records import cases, pictures
from appliance.clinic.records.cases import Order
from appliance.config.files import draft_folder, sweep_home
from appliance.domain import Context
from appliance.evaluation.synthetic import draw
from appliance.imaging import read_picture
from tests.kills import run_or_kill
from tests.support import DEMO, png, small_disk

RELEASED = Path(__file__).parents[2] / "released"


def decoded(store, data):
    with store.write() as db:
        number = cases.add(db, Order("a", "workstation", DEMO), "f", data, Context())
    return open_case(store, cases.find(store, number)).picture


def assert_tidy(home):
    with closing(Store(home)) as store:
        integrity.check_all(store)
        supervisor.tidy(store)
        files.sweep(store)
        with store.read() as db:
            named = files.named(db)
    assert {path.name for path in (home / "images").rglob("*") if path.is_file()} == named
    return named


def test_a_kill_at_any_step_leaves_no_row_without_its_file(home):
    def deed(seed):
        store = Store(home)
        uploads.add(store, "a", "batch", "f", b"upload %d" % seed)
        decoded(store, png(draw("ragged", seed).resize((32, 32))))
        uploads.clear(store, "a", "batch")

    Store(home).close()
    orphans = 0
    for step in count(1, 2):
        ended = run_or_kill(lambda step=step: deed(step), step)
        orphans += len(files.on_disk(home) - assert_tidy(home))
        if ended:
            break
    assert orphans > 3


def test_a_file_that_two_rows_name_stays_until_both_are_gone(store, home):
    for user in "ab":
        uploads.add(store, user, "batch", "f", b"the same")
    uploads.clear(store, "a", "batch")
    assert uploads.content(store, 2) == b"the same"
    uploads.clear(store, "b", "batch")
    assert not files.on_disk(home)


def test_clear_works_on_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(reserve, "FOR_THE_LOG", 10**6)
    with small_disk(tmp_path / "disk", 8 * 2**20) as disk, closing(Store(disk / "home")) as store:
        reserve.set_aside(store.home)
        with pytest.raises(StoreError, match="Nothing was saved"):
            for _ in range(100):
                uploads.add(store, "a", "batch", "f", os.urandom(200_000))
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))
        uploads.clear(store, "a", "batch")
        assert shutil.disk_usage(disk).free > 4 * 10**6


@pytest.mark.parametrize("release", ["v0_1_0", "v0_2_0"])
def test_an_upgrade_that_is_killed_keeps_every_image_byte_for_byte(release, home):
    with zipfile.ZipFile(RELEASED / release / "backup.zip") as backup:
        backup.extractall(home)
    with closing(sqlite3.connect(home / "store.sqlite")) as db:
        images = {files.name_of(data) for (data,) in db.execute("SELECT data FROM images")}
        db.execute("UPDATE sqlite_sequence SET seq = 999 WHERE name = 'results'")
        db.commit()
        results = db.execute("SELECT id, case_id, assessment FROM results").fetchall()
    step = 1
    while not run_or_kill(lambda: Store(home), step):
        step += 1 + step // 2
    assert images <= assert_tidy(home)
    with closing(sqlite3.connect(home / "store.sqlite")) as db:
        assert db.execute("PRAGMA freelist_count").fetchone()[0] <= 1  # their room is given back
        assert db.execute("SELECT id, case_id, assessment FROM results").fetchall() == results
        assert ("results", 999) in db.execute("SELECT * FROM sqlite_sequence").fetchall()


def test_a_draft_that_goes_while_the_folder_is_searched_raises_no_alarm(store, home):
    listing = os.scandir

    def after_the_draft_has_gone(path):
        if ".draft-" in str(path):
            raise FileNotFoundError
        return listing(path)

    with (
        draft_folder(home / "images"),
        draft_folder(home / "commissioned"),
        draft_folder(home),
        patch.object(os, "scandir", after_the_draft_has_gone),
    ):
        patrol = integrity.Patrol(store)
        patrol.check_images(), patrol.check_site_files()
        assert len(sweep_home(home)) == 3


def test_an_old_store_that_is_put_back_does_not_cost_the_newer_images(home):
    with closing(Store(home)) as store:
        uploads.add(store, "a", "batch", "f", b"newer")
    with zipfile.ZipFile(RELEASED / "v0_2_0" / "backup.zip") as backup:
        backup.extract("store.sqlite", home)
    with pytest.raises(StoreError, match="another store's images"):
        Store(home)
    assert files.read(home, files.name_of(b"newer")) == b"newer"


def test_a_large_photograph_is_kept_small_and_nearly_as_it_was_under_its_own_digest(store, home):
    noise = np.random.default_rng(0).normal(0, 3, (2100, 2800, 1))
    pixels = (np.asarray(draw("ragged", 1).resize((2800, 2100))) + noise).clip(0, 255)
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=92)
    original, kept = read_picture(file.getvalue()), decoded(store, file.getvalue())
    assert kept.digest == original.digest == cases.find(store, 1).digest
    assert np.abs(np.asarray(kept.image, int) - np.asarray(original.image)).mean() < 2
    assert Image.open(io.BytesIO(pictures.image(store, 1).data)).tobytes() == kept.image.tobytes()
    files.sweep(store)
    size = sum(files.location(home, name).stat().st_size for name in files.on_disk(home))
    assert size < len(file.getvalue()) / 3
