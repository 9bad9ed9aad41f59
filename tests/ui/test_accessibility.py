"""axe-core on every page, light and dark."""

import shutil
from datetime import date
from pathlib import Path

import pytest
from playwright.sync_api import expect

from appliance.clinic.accounts import users
from appliance.clinic.workups import workup_job
from appliance.domain import Context
from appliance.evaluation.synthetic import draw
from tests.browser import click, log_in
from tests.ui.pages import judged

AXE = Path(__file__).parents[1] / "provider" / "node_modules" / "axe-core" / "axe.min.js"
pytestmark = pytest.mark.skipif(
    not (shutil.which("chromium") and AXE.exists()),
    reason="needs chromium, and `npm ci` in tests/provider",
)
# Colours fade from light to dark, and axe must not measure them on the way.
STILL = "* { transition: none !important; }"
RUN = """async dark => {
    if (window.gradio_config) document.body.classList.toggle('dark', dark);
    const { violations } = await axe.run({ resultTypes: ['violations'] });
    return violations.filter(each => ['serious', 'critical'].includes(each.impact))
        .flatMap(each => each.nodes.slice(0, 3).map(node => `${each.id}: ${node.html.slice(0, 200)}`));
}"""


def serious_faults(page):
    page.evaluate(AXE.read_text())
    page.add_style_tag(content=STILL)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    faults = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        faults += [f"{page.url} {scheme} {fault}" for fault in page.evaluate(RUN, scheme == "dark")]
    return faults


def test_no_page_has_a_serious_fault(page, server):
    earlier, number = (
        judged(
            server, image=draw("ragged", day), patient="P1", lesion="A", taken=date(2020, 1, day)
        )[0]
        for day in (1, 2)
    )
    lead, urgent = users.list_users(server.store)[0], Context(history="Suspected meningitis")
    workup = workup_job.begin_without_image(server.store, lead, urgent, None)
    page.goto("/login")
    faults = serious_faults(page)
    log_in(page, "lead")
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    drawn = {
        "/": ".tray",
        f"/case?id={number}": ".exhibit",
        "/worklist": "tr[data-open]",
        f"/patient?id={number}&with={earlier}": ".pair",
        "/workup": "tr[data-open]",
        f"/workup?id={workup}": "[aria-label='Proposed next']",
        "/batch": ".notice",
        "/quality": ".sr .icons",
        "/quality?tab=commission": ".tray",
        "/quality?tab=versions": ".chip",
        "/quality?tab=use": "meter",
        "/quality?tab=trial": "p.spaced",
        "/atlas": ".pattern",
        "/system": ".whole",
        "/manual/workstation.md": "main h1",
        "/manual/search?words=sign": "main a",
        "/password": "form",
    }
    for address, last_part in drawn.items():
        page.goto(address)
        page.locator(last_part).locator("visible=true").first.wait_for()
        if address.startswith("/case"):
            for opener, saving in (("Correct details", "Save the details"), ("Move", "Move it")):
                click(page, opener)
                expect(page.get_by_role("button", name=saving)).to_be_visible()
        for fold in page.locator("button.label-wrap:not(.open):visible").element_handles():
            fold.click()
        faults += serious_faults(page)
    assert not faults, "\n".join(faults)
