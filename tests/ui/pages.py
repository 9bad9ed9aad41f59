"""What the browser tests share. APPLIANCE_TEST_SHOTS names a folder for screenshots."""

import os
from pathlib import Path

from playwright.sync_api import expect

from appliance.clinic.records import cases, results
from appliance.clinic.records.cases import Order
from appliance.config.tasks import load_task
from appliance.domain import Context, Filing
from appliance.evaluation.synthetic import draw
from tests.browser import log_in
from tests.support import DEMO, png, wait_for


def shoot(page, name):
    if folder := os.getenv("APPLIANCE_TEST_SHOTS"):
        for width, height, dark in (
            (820, 1180, True),
            (820, 1180, False),
            (1366, 768, True),
            (1366, 768, False),
        ):
            page.set_viewport_size({"width": width, "height": height})
            page.evaluate("dark => document.body.classList.toggle('dark', dark)", dark)
            page.wait_for_timeout(250)
            page.screenshot(path=Path(folder, f"{name}-{width}-{'dark' if dark else 'light'}.png"))
        page.screenshot(path=Path(folder, f"{name}-whole.png"), full_page=True)


def card(page, exhibit):
    return page.get_by_role("region", name=f"Exhibit {exhibit}", exact=True)


def refusal(page):
    return page.get_by_role("alert").filter(has_text="Not done")


def judged(server, protocol="tools", task=DEMO, image=None, patient=None, age=None, **filed):
    """A new case's number and result."""
    with server.store.write() as db:
        order, image = Order("reader", "workstation", task, protocol), image or draw("ragged", 1000)
        number = cases.add(
            db, order, "drawn.png", png(image), Context(group=patient, age=age), Filing(**filed)
        )
    return number, wait_for(lambda: cases.find(server.store, number).assessment)


def open_case(page, number, user="reader"):
    log_in(page, user)
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    page.goto(f"/case?id={number}")


def rewrite(server, number, result, **changes):
    with server.store.write() as db:
        task = load_task(server.home, result.provenance.task)
        results.save(db, number, result.model_copy(update=changes), task)
