"""An erased patient leaves the open pages, in Chromium, and the server's memory."""

import re

import gradio as gr
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from appliance.clinic import audit
from appliance.clinic.accounts.users import User
from appliance.clinic.operations.alarms import Alarms
from appliance.clinic.privacy import refits
from appliance.clinic.privacy.erasure import erase
from appliance.clinic.records import cases
from appliance.commissioning import archive, versions
from appliance.config.settings import load_settings
from appliance.domain import Context, Filing
from appliance.evaluation.synthetic import draw
from appliance.ui import erasures
from appliance.ui.station import Station
from tests.browser import log_in
from tests.support import DEMO, png, run, wait_for
from tests.ui.pages import open_case, refusal, shoot


def add(store, patient, name, issuer=None):
    with store.write() as db:
        order, image = cases.Order("a", "workstation", DEMO, "tools"), png(draw("smooth", 1020))
        return cases.add(
            db, order, "a.png", image, Context(group=patient), Filing(name=name, issuer=issuer)
        )


def test_a_command_clears_a_page_that_shows_the_patient_and_no_other(page, server):
    gone, kept = add(server.store, "P-1", "Ada Gone"), add(server.store, "P-2", "Bea Kept")
    log_in(page, "reader")
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    other = page.context.new_page()
    for tab, number, name in ((page, gone, "Ada Gone"), (other, kept, "Bea Kept")):
        tab.goto(f"/patient?id={number}")
        expect(tab.get_by_text(name).first).to_be_visible()
    other.evaluate("window.untouched = true")
    assert run("erase", "P-1", "--yes", APPLIANCE_HOME=str(server.home)).returncode == 0
    expect(page.get_by_text("There is no such")).to_be_visible()
    assert "Ada Gone" not in page.content()
    with other.expect_response("**/own/erased*"):
        pass
    assert other.evaluate("window.untouched")


@pytest.mark.parametrize("silenced", ["**/own/erased*", "**/gradio_api/run/**"])
def test_an_erased_visits_page_ends_the_same_whichever_look_finds_out(page, server, silenced):
    number = add(server.store, "P-3", "Cy Gone")
    open_case(page, number, "reader")
    expect(page.get_by_text("Cy Gone").first).to_be_visible()
    reloads = []
    page.on("framenavigated", lambda frame: reloads.append(frame))
    page.route(silenced, lambda route: reloads and route.continue_())  # unanswered until then
    with page.expect_request(silenced):
        pass
    erase(server.store, "a", "P-3")
    expect(refusal(page)).to_contain_text("may have been erased")
    assert page.url.endswith(f"/case?id={number}") and "Cy Gone" not in page.content()


def test_the_page_shows_whose_id_it_is_and_the_server_fits_the_commissioning_again(page, server):
    confirmed = archive.read_entries(archive.location(server.home, DEMO))[0]
    north = add(server.store, "45", "Nora North", "NORTH")
    south = add(server.store, "45", "Sam South", "SOUTH")
    wait_for(lambda: cases.find(server.store, north).assessment)
    with server.store.write() as db:  # as if her image had been used for commissioning
        db.execute("UPDATE cases SET digest = ? WHERE id = ?", (confirmed.digest, north))
    log_in(page, "lead")
    page.get_by_role("link", name="System").click()
    expect(backup := page.get_by_role("row", name="Last backup")).to_contain_text("None yet")
    with server.store.write() as db:
        audit.record(db, "a", "backed up")
        audit.record(db, "a", "backup failed", damaged=1)
    expect(backup).to_contain_text(re.compile(r"\d:\d\d.*the one after it failed", re.DOTALL))
    for label in ("Patient ID to erase", "The same ID again"):
        page.get_by_label(label).fill("45" if "again" in label else "45 ")
    expect(page.get_by_label("Sam South, ID issued by SOUTH, 1 visit")).to_be_visible()
    page.get_by_role("button", name="Erase").click()
    expect(refusal(page)).to_contain_text("choose the patient")
    page.get_by_label("Nora North").check()
    shoot(page, "erasure")
    progress = page.get_by_text("still in 1 version")
    with archive.library_lock(server.home, DEMO):  # so that the refit waits
        page.get_by_role("button", name="Erase").click()
        expect(page.get_by_text("Erased 1 visit and 1 image")).to_be_visible()
        expect(progress).to_be_visible()
        assert "Nora" not in page.content() and cases.find(server.store, south)
        page.get_by_label("Patient ID to erase").fill("45")
        expect(page.get_by_label("Sam South")).to_be_visible()
        assert progress.is_visible()  # at once, since the next tick would bring it back
    expect(progress).to_have_count(0)
    assert versions.in_force(server.home, DEMO).approval.by == refits.DERIVED


def test_the_servers_memory_is_bounded_and_loses_the_patient(store, home):
    station, app, blocks = Station(load_settings(), store, Alarms()), FastAPI(), gr.Blocks()
    app.include_router(erasures.routes(station, blocks))
    desk = station.desks.of(User("a", "A", "clinician", False, False, False))
    desk.typed = ("/", ["Ada Gone"])
    add(store, "P-1", "Ada Gone")
    with TestClient(gr.mount_gradio_app(app, blocks, "/", ssr_mode=False)):
        sessions = blocks.state_holder
        for number in range(2 * erasures.SESSIONS):
            sessions[str(number)]
        assert len(sessions.session_data) == erasures.SESSIONS
        erase(store, "a", "P-1")
        wait_for(lambda: not desk.typed)
        assert not sessions.session_data
