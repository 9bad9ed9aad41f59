"""In Chromium: honest numbers, versions, cameras and pathology."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from appliance.clinic.accounts import users
from appliance.clinic.records import cases
from appliance.commissioning import archive, versions
from appliance.domain import Frequency, Reason, Turn
from appliance.evaluation import synthetic
from tests.browser import choose, click, click_sign, log_in, open_quality, upload
from tests.support import DEMO, png, wait_for
from tests.ui.pages import judged, open_case, refusal, rewrite, shoot

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
DEFERRED = {
    "status": "deferred",
    "label": None,
    "reasons": (Reason.AMBIGUOUS,),
    "explanations": ("No one diagnosis stands out.",),
}


def smooth(server):
    return judged(server, image=synthetic.draw("smooth", 1002))


def version_row(page, number):
    return page.get_by_role("row", name=re.compile(rf"^{number} (draft|in force|earlier)"))


def import_table(page, text):
    page.locator("[data-tray=pathology] input").set_input_files(
        {"name": "results.csv", "mimeType": "text/csv", "buffer": text.encode()}
    )
    expect(page.get_by_text("Ready: results.csv")).to_be_visible()
    expect(page.locator("body.uploading")).to_have_count(0)
    click(page, "Show the matches")


def test_the_bars_count_neither_and_the_site_says_how_often_it_was_right(page, server):
    number, result = judged(server)
    track = Frequency(count=57, of=103, low=0.45, high=0.65)
    scores = {"ragged": 0.9, "smooth": 0.1}
    rewrite(server, number, result, scores=scores, neither=0.4, track_record=track)
    open_case(page, number)
    expect(page.locator(".opinion .scores")).to_contain_text(
        re.compile(r"Ragged shape\s*54%\s*Neither\s*40%\s*Smooth shape\s*6%")
    )
    expect(
        page.get_by_text("57 of 103 confirmed cases with such a result were ragged shape")
    ).to_be_visible()
    page.get_by_text("Details", exact=True).click()
    expect(page.get_by_text("thresholds that it did not help to choose")).to_be_visible()
    assert not re.search(r"(?i)\bproven\b", page.locator("body").inner_text())


def test_scores_are_explained_if_neither_leads_and_hidden_for_the_wrong_kind_of_image(page, server):
    number, result = smooth(server)
    rewrite(server, number, result, neither=0.7)
    open_case(page, number)
    expect(page.get_by_text("chooses only among this task's own")).to_be_visible()
    rewrite(server, number, result, **DEFERRED | {"reasons": (Reason.WRONG_MODALITY,)})
    expect(page.get_by_text("No scores are shown for an image that cannot be used")).to_be_visible()
    expect(page.locator(".scores")).to_have_count(0)


def test_a_poor_image_shows_no_routine_leaning_but_keeps_a_serious_one(page, server):
    poor = DEFERRED | {"reasons": (Reason.POOR_IMAGE,), "triage": None}
    number, result = smooth(server)
    rewrite(server, number, result, **poor)
    open_case(page, number)
    expect(page.get_by_text("No scores are shown for an image that cannot be used")).to_be_visible()
    expect(page.locator(".scores, .marks, .turn")).to_have_count(0)
    number, result = judged(server)
    rewrite(server, number, result, **poor)
    page.goto(f"/case?id={number}")
    expect(page.get_by_text("Possible ragged shape")).to_be_visible()
    expect(page.locator(".opinion .scores")).to_be_visible()


def test_a_triage_shows_unless_it_would_reassure_where_the_site_cannot(page, server):
    number, result = smooth(server)
    said = Turn(role="judge", phase=2, text="I lean to smooth shape (99%).", trusted=True)
    result = result.model_copy(update=DEFERRED | {"triage": "routine", "turns": (said,)})
    rewrite(server, number, result)
    open_case(page, number)
    expect(
        page.get_by_text("The serious diagnoses score low enough to be ruled out")
    ).to_be_visible()
    page.goto("/worklist")
    row = page.get_by_role("row", name=f"#{number} ")
    expect(row).to_contain_text("Routine, most like smooth shape")

    rewrite(server, number, result, cannot_rule_out=("ragged",))
    page.reload()
    expect(row).to_contain_text("Not certain enough")
    row.click()
    expect(page.get_by_text("cannot yet rule out ragged shape, whatever")).to_be_visible()
    expect(page.locator(".exhibit")).to_have_count(len(result.exhibits))
    expect(page.locator(".scores, .balance, .evidence, .similar, .bar")).to_have_count(0)
    shown = " ".join(page.locator(".part").all_text_contents())
    assert not re.search(r"(?i)routine|I lean|smooth(?: shape)? \(?>?\d+%(?! \()", shown)


def test_pathology_is_entered_on_an_unsigned_case_but_not_before_a_first_reading(page, server):
    number, _ = judged(server)
    open_case(page, number)
    reference = page.get_by_label("Subtype, depth, margins")
    page.get_by_role("button", name="Pathology result").click()
    reference.fill("H-27")
    click(page, "Record the pathology result")
    expect(refusal(page)).to_contain_text("Choose a diagnosis")
    expect(reference).to_have_value("H-27")
    choose(page, "Pathology's diagnosis", "ragged shape")
    click(page, "Record the pathology result")
    expect(page.get_by_text("Pathology recorded: ragged shape.")).to_be_in_viewport()
    expect(reference).to_have_value("")

    users.set_read_first(server.store, "reader", True)
    page.goto("/worklist")
    expect(page.get_by_role("row", name=f"#{number} ")).not_to_contain_text("Pathology")
    page.goto(f"/case?id={number}")
    expect(page.get_by_text("Your reading first")).to_be_visible()
    expect(page.get_by_role("button", name="pathology")).to_have_count(0)
    users.set_read_first(server.store, "reader", False)

    page.reload()
    page.get_by_label("Note").fill("Agreed")
    click_sign(page)
    expect(page.get_by_text("Signed: ragged shape")).to_be_visible()
    page.get_by_role("button", name="Change the signature").click()
    expect(page.get_by_label("Note")).to_have_value("Agreed")


def test_imported_misses_stop_the_task_and_a_correction_lifts_the_stop(page, server):
    missed = [smooth(server)[0] for _ in range(5)]
    log_in(page, "lead")
    open_quality(page, "In use")
    click(page, "Show the matches")
    expect(refusal(page)).to_contain_text("Choose a file first")
    import_table(page, f"case,label\n{missed[0]},\n99999,ragged\n")
    expect(refusal(page)).to_contain_text("results.csv, line 3: no visit")
    assert "\nresults.csv, line 2: the result is missing" in refusal(page).inner_text()
    import_table(page, "a,b\n1,2\n")
    expect(refusal(page)).to_contain_text("results.csv has no header row")

    import_table(page, "case,label\n" + "".join(f"{number},ragged\n" for number in missed))
    expect(page.get_by_text(f"Line 2: ragged shape for visit {missed[0]}")).to_be_visible()
    click(page, "Record these results")
    expect(page.get_by_text("Recorded 5 pathology results")).to_be_in_viewport()
    expect(page.get_by_text("Ready: results.csv")).to_have_count(0)
    expect(page.get_by_text("Stopped: every visit is handed back")).to_be_visible()
    expect(page.locator("td.alert")).to_contain_text(["5/", "5/"])
    shoot(page, "stopped")

    page.goto(f"/case?id={missed[0]}")
    expect(page.get_by_text("Do not rely on this suggestion")).to_be_visible()
    page.get_by_role("button", name="Pathology result").click()
    choose(page, "Pathology's diagnosis", "smooth shape")
    click(page, "Record the pathology result")
    expect(page.get_by_text("smooth shape. Suggestions are stopped")).to_be_in_viewport()

    page.goto("/quality?tab=use")
    import_table(page, "case,label\n" + "".join(f"{number},smooth\n" for number in missed))
    click(page, "Record these results")
    expect(page.get_by_text("Recorded 4 pathology results")).to_be_visible()
    expect(page.get_by_text("Stopped: every visit is handed back")).to_have_count(0)


def test_a_second_camera_is_drafted_approved_offered_and_rolled_back(page, server, tmp_path):
    table = synthetic.write_set(tmp_path / "clinic", 15, 3000, other_camera=True)
    log_in(page, "lead")
    expect(page.get_by_role("button", name="Judge this visit")).to_be_visible()
    expect(page.get_by_label("Camera")).to_be_hidden()
    open_quality(page, "Commission")
    files = [table, *table.parent.glob("images/*")]
    page.locator("[data-tray=commission] input").set_input_files(files)
    expect(page.get_by_text("and 28 more")).to_be_visible()
    page.get_by_label("Add visits that have a pathology result").uncheck()
    click(page, "Run the commissioning")
    expect(page.get_by_text("differ from those of the present library")).to_be_in_viewport()
    expect(page.get_by_role("textbox")).to_have_count(1)  # the hidden ones stay hidden
    shoot(page, "failed")
    page.get_by_label("Camera").fill("Room-2")
    click(page, "Run the commissioning")
    expect(page.get_by_text("Version 2 is a draft")).to_be_visible()
    expect(page.get_by_text("Ready: labels.csv")).to_have_count(0)
    expect(page.get_by_text("Changes: 30 images added")).to_be_visible()
    expect(page.get_by_text("Not supported for room 2").first).to_be_visible()
    expect(page.get_by_role("columnheader", name="Version 1, in force")).to_be_visible()
    report = page.get_by_role("link", name="Committee's report").get_attribute("href")
    assert "A draft" in page.request.get(report).text()
    assert page.request.get(report + "0").text() == "There is no such report."
    shoot(page, "draft")

    with archive.library_lock(server.home, DEMO):
        click(page, "Approve version 2 in my name")
        expect(refusal(page)).to_contain_text(versions.BUSY)
    click(page, "Approve version 2 in my name")
    expect(page.get_by_text("Version 2 is in force, approved by Test Lead")).to_be_in_viewport()
    expect(page.get_by_text("Version 2 is a draft")).to_have_count(0)
    page.get_by_role("tab", name="Versions").click()
    expect(version_row(page, 2)).to_contain_text(re.compile("in force.*Test Lead", re.S))

    page.goto("/")
    upload(page, "new.png", png(synthetic.draw("smooth", 1000, True)))
    page.get_by_label("Camera").fill("ROOM 2")
    page.get_by_label("Image tools only").check()
    click(page, "Judge this visit")
    expect(page.get_by_text("cannot yet rule out ragged shape")).to_be_visible()
    number = int(page.url.rpartition("=")[2])
    assert wait_for(lambda: cases.find(server.store, number).assessment).context.source == "room 2"

    page.goto("/quality?tab=versions")
    click(page, "Roll back to version 1")
    expect(version_row(page, 1)).to_contain_text("in force")
    assert versions.in_force(server.home, DEMO).version == 1

    click(page, "Log out")
    log_in(page, "reader")
    open_quality(page, "Versions")
    expect(version_row(page, 2)).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Approve|Import|Roll back"))).to_have_count(0)


def test_an_alarm_is_on_every_page_until_it_ends(page, server):
    (broken := server.home / "tasks" / "typo.toml").write_text("[<b>typo")
    log_in(page, "reader")
    expect(page.locator("#alarms")).to_contain_text("Please tell your IT", timeout=30_000)
    expect(page.locator("#alarms")).not_to_contain_text("typo.toml")
    click(page, "Log out")
    log_in(page, "lead")
    for path in ("/", "/worklist"):
        page.goto(path)
        expect(page.locator("#alarms")).to_contain_text("typo.toml cannot be read", timeout=30_000)
    shoot(page, "alarm")
    broken.unlink()
    expect(page.get_by_text("typo.toml cannot be read")).to_have_count(0, timeout=30_000)
