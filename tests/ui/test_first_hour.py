"""From an empty data folder to a first leaning, by what the first page says."""

import pytest
from playwright.sync_api import expect

from tests.browser import click, log_in, upload
from tests.library.publishers import picture, serving
from tests.server import Server
from tests.support import run
from tests.ui.pages import shoot


@pytest.fixture
def server(home):
    with Server(home) as running:
        running.add_user("lead", "administrator")
        yield running


def test_the_first_page_leads_from_nothing_to_a_leaning_with_credits(page, server):
    steps = page.locator(".first-steps")
    log_in(page, "lead")
    expect(steps).to_contain_text("appliance library pull milk10k")
    with serving() as mirror:
        pulled = run("library", "pull", "milk10k", "--accept-licence", "--mirror", mirror.address)
    assert "holds 24 images" in pulled.stdout
    page.reload()
    expect(steps).to_contain_text("let it learn from MILK10k")
    steps.get_by_role("link", name="Quality page").click()
    click(page, "Run the commissioning")
    expect(page.get_by_text("Version 1 is a draft, on 24 images")).to_be_visible()
    page.goto("/")
    expect(steps).to_contain_text("approve the draft")
    assert run("commissionings", "approve", "--task", "skin-cancer").returncode == 0
    page.reload()
    expect(steps).to_contain_text("learnt from MILK10k, but is not yet checked here")
    expect(steps).to_contain_text("melanoma 45")
    steps.locator("summary").click()
    expect(steps.get_by_text("New pathology results")).to_be_visible()
    shoot(page, "first-steps")
    upload(page, "lesion.jpg", picture(301))
    page.get_by_label("Image tools only").check()
    click(page, "Judge this visit")
    expect(page.get_by_text("It leans to melanocytic nevus")).to_be_visible()
    expect(page.get_by_text("nothing on this page is an all-clear")).to_be_visible()
    expect(page.get_by_text("Not yet checked here.")).to_be_visible()
    expect(page.get_by_role("group", name="The highest scores")).to_contain_text("Leaning only")
    expect(page.locator(".similar figcaption").first).to_contain_text("648456, CC-BY-NC")
    shoot(page, "first-visit")
