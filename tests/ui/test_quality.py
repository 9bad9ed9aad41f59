"""In Chromium: a clinical lead answers the committee, and picks a miss limit."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from appliance.clinic.accounts.users import User
from appliance.clinic.records import reviews
from appliance.commissioning import versions
from appliance.config.tasks import load_task
from tests.browser import click, click_sign, log_in, open_quality
from tests.support import DEMO
from tests.ui.pages import judged, refusal, shoot

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


def test_a_mix_is_typed_and_a_miss_limit_is_picked_compared_and_approved(page, server):
    log_in(page, "lead")
    page.get_by_role("link", name="Quality").click()
    expect(page.get_by_text("Of the 500 serious cases in 1,000 visits")).to_be_visible()
    pdf = page.request.get(page.get_by_role("link", name="PDF").get_attribute("href"))
    assert pdf.body().startswith(b"%PDF")
    page.get_by_label("Your clinic's mix").fill("ragged=2")
    click(page, "Show the figures at this mix")
    expect(refusal(page)).to_contain_text("must be from 0 to 1")
    page.get_by_label("Your clinic's mix").fill("ragged = 2,5%, smooth=97.5%")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Of the 25 serious cases in 1,000 visits")).to_be_visible()
    expect(page.get_by_text(re.compile("so [23]% of the visits are serious"))).to_be_visible()
    expect(refusal(page)).to_have_count(0)
    page.reload()
    expect(page.get_by_text("Of the 25 serious cases in 1,000 visits")).to_be_visible()
    expect(page.get_by_label("Your clinic's mix")).to_have_value("ragged = 2,5%, smooth=97.5%")
    report = page.get_by_role("link", name="Committee's report").get_attribute("href")
    assert "Of the 25 serious cases" in page.request.get(report).text()
    shoot(page, "impact")

    page.get_by_label("1%", exact=True).check()
    click(page, "Make a draft with this miss limit")
    expect(refusal(page)).to_contain_text("needs more confirmed cases: 313 of ragged shape")
    page.get_by_label("10%").check()
    click(page, "Make a draft with this miss limit")
    expect(page.get_by_text("Version 2 is a draft with a miss limit of 10%")).to_be_visible()
    page.get_by_role("tab", name="Commission").click()
    expect(page.get_by_role("row", name="Miss limit 5% 10%")).to_be_visible()
    expect(page.get_by_text("Both are weighed to this mix: ragged = 2,5%")).to_be_visible()
    click(page, "Approve version 2 in my name")
    expect(page.get_by_text("Version 2 is in force")).to_be_visible()
    assert versions.in_force(server.home, DEMO).task.limits.urgent == 0.1

    # A message stays with its task, and a reload keeps the task and the tab.
    page.get_by_label("Skin cancer").check()
    expect(page.get_by_text("Version 2 is in force")).to_have_count(0)
    expect(page.get_by_text("has not been commissioned")).to_be_visible()
    assert "task=skin-cancer" in page.url
    page.reload()
    expect(page.get_by_text("1. Upload confirmed cases")).to_be_visible()
    expect(page.get_by_label("Skin cancer")).to_be_checked()


def test_a_silent_trial_hides_the_opinion_and_then_compares_it(page, server):
    log_in(page, "lead")
    open_quality(page, "Silent trial")
    click(page, "Start a silent trial")
    expect(page.get_by_text("In a silent trial since")).to_be_visible()
    number, _ = judged(server)
    page.goto(f"/case?id={number}")
    expect(page.get_by_text("opinion of this visit is not shown")).to_be_visible()
    expect(page.get_by_text("Suggests")).to_have_count(0)
    shoot(page, "silent")
    click_sign(page, "smooth shape")
    expect(page.get_by_text("Signed: smooth shape")).to_be_visible()
    lead = User("lead", "Test Lead", "administrator", False, False, False)
    reviews.add(
        server.store, lead, [load_task(server.home, DEMO)], number, None, "pathology", "ragged"
    )

    page.goto("/quality?tab=trial")
    expect(page.get_by_role("row", name="The clinician alone")).to_contain_text("0 of 1")
    expect(page.get_by_role("row", name="The appliance alone")).to_contain_text("+100 points")
    shoot(page, "trial")
    click(page, "End the trial, and go live")
    expect(page.get_by_text("Not in a silent trial")).to_be_visible()
