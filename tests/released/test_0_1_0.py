"""A site that release 0.1.0 (c3dcd74) made opens whole in this one, and goes on suggesting.

These tests use only what a site uses: the command, the server and `appliance.score`. If one fails,
mend the release or give it a migration. The files in v0_1_0 stay as make_site.py wrote them.
"""

import hashlib
import io
import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

import appliance
from tests.released.sites import (
    TASK,
    assert_judged_alike,
    assert_kept,
    assert_shows,
    command,
    fingerprint,
    receipt,
    restore,
    stored_bytes,
)

pytestmark = pytest.mark.usefixtures("real_models")
HERE = Path(__file__).with_name("v0_1_0")
IMAGES = HERE / "images"
EXPECTED = json.loads((HERE / "expected.json").read_text())
CASES = EXPECTED["cases"]
LIBRARY_PATIENT = "SYNTH-LIBRARY-0"


def test_the_weights_have_the_same_recipes_so_old_bundles_import(home):
    assert {name: receipt(name)["recipe"] for name in EXPECTED["recipes"]} == EXPECTED["recipes"]
    # A receipt that an earlier release left behind proves nothing unless this one accepts it.
    listed = command(home, "models", "list")
    for name in EXPECTED["recipes"]:
        assert fingerprint(receipt(name)["files"])[:12] in listed, name


def test_the_audit_log_is_intact(server):
    assert "Intact" in command(server.home, "audit", "verify", "--expect", EXPECTED["audit head"])


def test_signed_reports_keep_every_value(get):
    for number, report in EXPECTED["reports"].items():
        assert_kept(report, get(f"case/{number}/report.json").json())
        assert_kept(EXPECTED["fhir"][number], get(f"case/{number}/report.fhir").json())
        pages = PdfReader(io.BytesIO(get(f"case/{number}/report.pdf").content)).pages
        text = " ".join(" ".join(page.extract_text() for page in pages).split())
        assert report["signature"]["title"] in text and "Synthetic Reader" in text


def test_the_batch_keeps_every_value(get):
    lines = get("batch/1/results.jsonl").text.splitlines()
    assert_kept(EXPECTED["batch"], list(map(json.loads, lines)))


def test_the_images_and_the_commissioning_report_are_there(get):
    for path, digest in EXPECTED["pictures"].items():
        if not path.startswith(f"case/{CASES['waiting']}/"):  # it has none until it is judged
            assert hashlib.sha256(get(path).content).hexdigest() == digest, path
    assert (
        EXPECTED["batch"][0]["provenance"]["commissioning"] in get(f"task/{TASK}/report.html").text
    )


def test_the_guideline_is_listed_and_found(old_site):
    assert "lamp.md" in command(old_site, "guidelines", "list")
    assert "violet test card" in command(old_site, "guidelines", "search", "warming up the lamp")


PAGES = {
    "contrastive": (
        "Suggests ragged shape",
        "Signed: ragged shape",
        "Synthetic Reader",
        "SYNTH-1",
        "Zoë",
        "Drawn last week.",
        "Confirmed by the seed.",
    ),
    "debate": ("No suggestion", "Signed: smooth shape", "Round all the way.", "SYNTH-2"),
    "signed work-up": ("only a leaning", "Signed: ragged shape", "Settled by the work-up."),
    "suggested": ("Suggests smooth shape", "Sign: smooth shape"),
    "deferred": ("only a leaning", "cases recorded as skin type V"),
    "failed": ("Not judged",),
    "cancelled": ("Cancelled",),
}
ANSWERS = {
    "signed work-up": ("It has grown since the summer", "Nine millimetres"),
    "open work-up": ("A drawn spot that itches.", "Only in the evening", "One shade of brown"),
}


@pytest.mark.parametrize("name", PAGES)
def test_an_old_case_shows_on_its_page(page, name):
    assert_shows(page, f"/case?id={CASES[name]}", *PAGES[name])


@pytest.mark.parametrize("name", ANSWERS)
def test_an_old_work_up_shows_its_answers(page, name):
    assert_shows(page, f"/workup?id={CASES[name]}", *ANSWERS[name])


def test_the_waiting_case_is_judged_and_can_be_signed(page, get):
    assert_shows(page, f"/case?id={CASES['waiting']}", "Suggests ragged shape")
    page.get_by_role("button", name="Sign: ").click()
    expect(page.get_by_text("Signed: ragged shape")).to_be_visible()
    report = get(f"case/{CASES['waiting']}/report.json").json()
    assert_judged_alike(EXPECTED["waiting"], report["assessment"])


def test_the_tools_judge_new_images_alike_and_spare_the_old_results(old_site, tmp_path):
    old, out = (HERE / "results.jsonl").read_bytes(), tmp_path / "results.jsonl"
    out.write_bytes(old)
    command(old_site, "score", IMAGES, "--task", TASK, "--protocol", "tools", "--out", out)
    found = {Path(r["file"]).name: r for r in map(json.loads, out.read_text().splitlines())}
    assert found.keys() == EXPECTED["tools"].keys()
    for name, result in found.items():
        assert_judged_alike(EXPECTED["tools"][name], result)
    assert (tmp_path / "results.jsonl.1").read_bytes() == old


def test_the_default_protocol_judges_a_new_image_alike(old_site, monkeypatch):
    monkeypatch.setenv("APPLIANCE_HOME", str(old_site))
    (result,) = appliance.score([IMAGES / "smooth.png"], task=TASK)  # one, since the panel is slow
    assert_judged_alike(EXPECTED["default"]["smooth.png"], result.model_dump(mode="json"))


def test_a_library_patient_is_erased_and_the_task_still_suggests(home, old_site):
    def traces():
        return any(LIBRARY_PATIENT.lower().encode() in data.lower() for data in stored_bytes(home))

    restore(HERE, home)
    for cache in old_site.glob("cache.sqlite"):  # spares loading the text encoder again
        shutil.copy(cache, home)
    assert traces()
    command(home, "erase", LIBRARY_PATIENT, "--yes")
    assert not traces()
    assert "Intact" in command(home, "audit", "verify", "--expect", EXPECTED["audit head"])
    # `auto` needs the panel's commissioning too, but does not run the panel on a clear case.
    results = appliance.score([IMAGES / "ragged.png", IMAGES / "smooth.png"], TASK, "auto")
    assert [result.label for result in results] == ["ragged", "smooth"]
