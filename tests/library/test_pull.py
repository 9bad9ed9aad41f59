"""Pulling a public library, from a local server that answers as its publisher does."""

import io
import zipfile
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from appliance.config.tasks import load_task
from appliance.domain import SetupError
from appliance.library import bundle, features
from appliance.library.catalogue import catalogue
from appliance.library.installed import CONTENTS, installed
from appliance.runtime.install.signing import own_signer
from tests.library.publishers import COUNT, ham10000, picture, target
from tests.support import png, run

LABELS, FIRST, SECOND = (f"/api/access/datafile/{n}" for n in ("1?format=original", 2, 3))


@pytest.fixture(autouse=True)
def no_encoder(monkeypatch):
    """These tests are about getting the images. test_first_hour.py reads them too."""
    monkeypatch.setattr(features, "packed_features", lambda *_: b"features")


def cases(library):
    table = library.read(load_task(library.home, library.source.task), {})
    assert not table.summary.problems() and not table.not_found
    return table.cases


@pytest.mark.parametrize("name", catalogue())
def test_each_publishers_set_becomes_a_library(pull, name):
    library = pull(name)
    found = cases(library)
    each = COUNT if name == "milk10k" else COUNT // 2
    labels = ("edema", "pneumonia") if name == "nih-cxr" else ("melanoma", "nevus")
    assert Counter(case.label for case in found) == dict.fromkeys(labels, each)
    assert all(case.credit and case.role == "imported" and case.load() for case in found)
    assert {case.table for case in found} == {library.source.title}
    assert {path.name for path in library.folder.iterdir()} == {
        "library.json", "cases.csv", CONTENTS,
    }  # fmt: skip


def test_pairs_findings_and_credits_survive_and_no_id_can_be_a_patients(pull):
    milk = cases(pull("milk10k"))
    assert len({case.visit for case in milk}) == COUNT
    assert {case.context.image_type for case in milk} == {"dermoscopy", "photograph"}
    assert list(milk[0].findings.values()) == [0.25]
    assert milk[0].credit == f"{catalogue()['milk10k'].credit}, CC-BY-NC"
    assert cases(pull("pad-ufes-20", limit=1))[0].context.image_type == "photograph"
    assert cases(pull("nih-cxr", limit=1))[0].context.group == "nih-cxr-1"


def test_only_open_images_are_even_downloaded(pull, mirror):
    library = pull("isic", only_open=True)
    assert library.record().licences == {"CC-0": 4, "CC-BY": 4}
    assert sum(path.endswith(".jpg") for path, _ in mirror.requests) == 8
    with pytest.raises(SetupError, match="no images under CC0 or CC BY"):
        pull("ham10000", only_open=True)
    pull("isic")
    assert (
        len(cases(pull("isic", only_open=True))) == len(library.contents.subjects("picture")) == 8
    )


def test_a_limit_saves_downloads_and_can_be_lifted(pull, mirror):
    assert len(cases(pull("ham10000", limit=4))) == 4 and (SECOND, 0) not in mirror.requests
    assert len(cases(pull("ham10000"))) == COUNT
    mirror.requests.clear()
    assert len(cases(pull("isic", limit=3))) == 3 and len(mirror.requests) == 1 + 3


def test_cut_connections_and_busy_servers_are_outlasted(pull, mirror):
    mirror.faults = {
        LABELS: ["redirect"],
        FIRST: ["cut", "cut", 503, "cut", "cut", 429],
        SECOND: ["cut", "no ranges"],
    }
    assert len(cases(pull("ham10000"))) == COUNT
    starts = [start for path, start in mirror.requests if path == FIRST]
    assert starts == [0, 1000, 2000, 2000, 3000, 4000, 4000]


def test_a_pull_that_failed_goes_on_where_it_stopped(pull, mirror, home):
    mirror.faults = {SECOND: ["cut", 500, 500, 500]}
    with pytest.raises(SetupError, match=r"part_2.zip failed \(HTTP 500\)"):
        pull("ham10000")
    assert not installed(home)
    mirror.requests.clear()
    assert len(cases(pull("ham10000"))) == COUNT
    assert mirror.requests[2:] == [(SECOND, 1000)]


@pytest.mark.parametrize(
    ("name", "path", "faults", "message"),
    [
        ("ham10000", FIRST, ["damage"] * 3, "does not match its checksum"),
        ("pad-ufes-20", "/imgs_part_1.zip", ["damage"] * 3, "does not match its checksum"),
        ("milk10k", target(catalogue()["milk10k"].files[3].url), ["damage"] * 2, "is damaged"),
        ("nih-cxr", target(catalogue()["nih-cxr"].files[1].url), ["damage"] * 2, "is damaged"),
        ("nih-cxr", target(catalogue()["nih-cxr"].files[0].url), ["error page"] * 2, "no header"),
        ("ham10000", FIRST, [403], r"refused HAM10000_images_part_1.zip \(HTTP 403\)"),
        ("isic", target(catalogue()["isic"].address), ["error page"] * 3, "publisher's format"),
        ("isic", target(catalogue()["isic"].address) + "&cursor=5", ["first page"], "in a circle"),
    ],
)
def test_a_fault_is_named_and_leaves_nothing_in_the_way(
    pull, mirror, home, name, path, faults, message
):
    mirror.faults = {path: list(faults)}
    with pytest.raises(SetupError, match=message):
        pull(name)
    assert not installed(home)
    assert len(cases(pull(name))) >= COUNT


def test_a_withdrawn_or_broken_image_is_only_missing(pull, mirror):
    mirror.faults = {"/3.jpg": [404], "/5.jpg": ["cut", 503]}
    mirror.files["/4.jpg"] = bytes(len(picture(4)))
    assert len(cases(pull("isic"))) == COUNT - 2


def test_a_folder_of_your_own_may_be_unpacked_or_not(pull, mirror, tmp_path):
    files, folder = ham10000(), tmp_path / "mine"
    zipfile.ZipFile(io.BytesIO(files[FIRST])).extractall(folder / "part 1")
    (folder / "part_2.zip").write_bytes(files[SECOND])
    with pytest.raises(SetupError, match=r"holds no HAM10000_metadata\.csv"):
        pull("ham10000", folder=folder)
    (folder / "HAM10000_metadata").write_bytes(files[LABELS])
    noise = np.random.default_rng(0).integers(0, 255, (900, 1200, 3), np.uint8)
    (folder / "part 1" / "ISIC_0000000.jpg").write_bytes(png(Image.fromarray(noise)))
    found = cases(pull("ham10000", folder=folder))
    assert len(found) == COUNT and found[0].load().image.size == (896, 672)
    assert not mirror.requests


def test_a_limit_takes_every_diagnosis_from_a_table_that_is_sorted_by_it(pull, tmp_path):
    files = ham10000()
    header, *rows = files[LABELS].decode().split("\n")
    rows.sort(key=lambda row: row.split(",")[2])
    (tmp_path / "HAM10000_metadata.csv").write_text("\n".join([header, *rows]))
    zipfile.ZipFile(io.BytesIO(files[FIRST])).extractall(tmp_path / "images")
    found = cases(pull("ham10000", folder=tmp_path, limit=2))
    assert {case.label for case in found} == {"melanoma", "nevus"}


def test_nihs_archives_may_keep_the_names_in_their_addresses(pull, mirror, tmp_path):
    labels, first, *_ = catalogue()["nih-cxr"].files
    (tmp_path / labels.name).write_bytes(mirror.files[target(labels.url)])
    (tmp_path / first.url.rpartition("/")[2]).write_bytes(mirror.files[target(first.url)])
    assert len(cases(pull("nih-cxr", folder=tmp_path))) == 1


def test_the_command_shows_size_and_licence_and_takes_nothing_unaccepted(mirror, home):
    done = run("library", "pull", "ham10000", APPLIANCE_LIBRARY_MIRROR=mirror.address)
    assert done.returncode == 2 and "--accept-licence" in done.stderr
    assert "CC BY-NC 4.0" in done.stdout and "kB to download" in done.stdout
    assert len(mirror.requests) == 1 and not installed(home)


def test_a_library_crosses_the_air_gap_whole_and_signed(pull, services, tmp_path):
    here = services.settings.model_copy(update={"signing_key": tmp_path / "key.pem"})
    there = here.model_copy(update={"home": tmp_path / "there", "signing_key": tmp_path / "none"})
    library = pull("isic")
    bundle.pack(here, [library], file := tmp_path / "b.tar")
    signer = own_signer(here.signing_key)
    with pytest.raises(SetupError, match="--signer"):
        bundle.unpack(there, file)
    (bad := tmp_path / "bad.tar").write_bytes(file.read_bytes().replace(b"Nevus", b"Nevis"))
    with pytest.raises(SetupError, match="does not match its hash"):
        bundle.unpack(there, bad, signer)
    assert not installed(there.home)
    bundle.unpack(there, file, signer)
    (carried,) = bundle.unpack(there, file)
    assert [case.credit for case in cases(carried)] == [case.credit for case in cases(library)]
    (carried.folder / CONTENTS).write_bytes(b"not a database" * 100)
    with pytest.raises(SetupError, match="is damaged"):
        cases(carried)
