"""The workstation in Chromium, on the real models."""

import io
import math
import re
import shutil
import time
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from appliance.clinic import audit
from appliance.clinic.accounts import users
from appliance.clinic.records import cases
from appliance.config.settings import load_settings
from appliance.domain import Check, Claim, Context, Evidence, Ruling, Turn
from appliance.evaluation.synthetic import draw
from appliance.runtime.weights import Weights
from tests.browser import choose, click, click_sign, log_in, upload
from tests.server import PASSWORD
from tests.support import dicom, dicom_bytes, png, write_shapes
from tests.ui.pages import card, judged, open_case, refusal, rewrite, shoot

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
HOSTILE = '<img src="http://127.0.0.1:9/x.png"> ![](http://127.0.0.1:9/y.png) ${alert(1)} {{7*7}}'


@contextmanager
def under_way(server, number):
    """The case's job as a slow worker would hold it. Yields a way to report its progress."""

    def change(state, *parts):
        with server.store.write() as db:
            db.execute(
                "UPDATE jobs SET state = ?, worker = 99, progress = ? WHERE case_id = ?",
                (state, "\n".join(part.model_dump_json() for part in parts), number),
            )

    change("running")
    yield partial(change, "running")
    with server.store.write() as db:
        db.execute(
            "UPDATE jobs SET state = 'done' WHERE case_id = ? AND state = 'running'", (number,)
        )


def test_the_first_administrator_must_replace_the_one_time_password(page, server):
    log_in(page, "admin", re.search(r"one-time password (\S+)", server.first_log)[1])
    page.goto("/worklist")
    for label in ("New password", "New password again"):
        page.get_by_label(label, exact=True).fill(PASSWORD)
    click(page, "Save password")
    expect(page.get_by_label("Search")).to_be_visible()


def test_a_dicom_is_adjudicated_signed_and_reported(page, server):
    log_in(page, "reader")
    film = dicom(draw("ragged", 1000), "RGB", PatientName="Синтетик^测试", PatientID="SYNTH-1")
    upload(page, "IM0001", dicom_bytes(film))
    expect(page.get_by_alt_text("Preview of IM0001")).to_have_js_property("naturalWidth", 224)
    page.get_by_label("History").fill(HOSTILE)
    shoot(page, "new-case")
    click(page, "Judge this visit")
    expect(page.get_by_text("I uphold")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Suggests ragged shape")).to_be_visible()
    expect(page.get_by_text(HOSTILE)).to_be_visible()
    expect(page.locator(".brief")).to_have_count(2)
    expect(card(page, "X1")).to_contain_text(re.compile("Upheld|Struck|Left open"))
    expect(page.get_by_text("The exhibits weigh")).to_have_count(0)  # the balance says it
    for part in (
        page.locator(".stage"),
        page.locator(".banner"),
        page.locator(".both-sides"),
        page.locator("#sign"),
    ):
        expect(part).to_be_in_viewport(ratio=0.99)
    shoot(page, "case")
    page.get_by_label("Zoom in").click()
    expect(page.locator(".stage")).to_have_attribute("style", re.compile(r"scale\(1\.5\)"))

    page.get_by_label("Excise").check()
    expect(page.locator("#sign")).to_have_text("Sign: ragged shape, excise")
    click_sign(page)
    expect(page.get_by_text("Signed: ragged shape")).to_be_visible()
    shoot(page, "signed")
    pdf = page.request.get(page.get_by_role("link", name="PDF").get_attribute("href")).body()
    text = PdfReader(io.BytesIO(pdf)).pages[0].extract_text()
    assert all(part in text for part in ("Синтетик", "测试", "ragged shape", "Test Reader", "X1: "))

    kept = page.evaluate(
        "async () => JSON.stringify([{...localStorage}, {...sessionStorage}, await indexedDB.databases(), await caches.keys()])"
    )
    assert kept == "[{},{},[],[]]"
    assert {"viewed", "signed", "downloaded pdf"} <= {
        entry["action"] for entry in audit.latest(server.store, 50)
    }
    assert not re.search("SYNTH|IM0001|Синтетик", server.log.read_text())
    click(page, "Log out")
    page.goto("/case?id=1")
    expect(page.get_by_role("button", name="Log in")).to_be_visible()


def test_a_call_that_is_refused_during_a_logout_does_not_cut_it_short(page, server):
    log_in(page, "reader")
    page.goto("/worklist")
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    page.evaluate("""() => addEventListener("submit", () => setInterval(
        () => fetch("/gradio_api/run/predict", { method: "POST", body: "{}" }), 100))""")

    def answer_late(route):
        answer = route.fetch(max_redirects=0)
        time.sleep(2)  # the page's calls are refused meanwhile
        route.fulfill(response=answer)

    page.route("**/logout", answer_late)
    click(page, "Log out")
    expect(page.get_by_role("button", name="Log in")).to_be_visible()
    assert page.url == f"{server.url}/login"  # the next person is not led to this one's page


def test_regions_and_cards_are_linked_both_ways_and_the_marks_follow_the_image(page, server):
    number, result = judged(server)
    open_case(page, number)
    first, last, lit = result.exhibits[0].id, result.exhibits[-1].id, re.compile(r"\blit\b")
    expect(page.locator(".exhibit")).to_have_count(len(result.exhibits))
    expect(page.get_by_role("heading", name="The whole argument")).to_have_count(0)
    card(page, first).hover()
    expect(page.get_by_label(f"Region {first}", exact=True)).to_have_class(lit)
    region = page.get_by_label(f"Region {last}", exact=True)
    region.focus()
    expect(card(page, last)).to_have_class(lit)
    region.click()
    page.mouse.move(0, 0)
    expect(card(page, last)).to_have_class(lit)
    expect(page.locator(".evidence.lit, .exhibit.lit").first).to_be_in_viewport()
    expect(region).to_be_in_viewport()

    page.get_by_label("Zoom in").click()
    picture = page.get_by_alt_text("The visit's image").bounding_box()
    assert page.locator(".marks svg").bounding_box() == pytest.approx(picture, abs=1)
    page.get_by_label("Marks").uncheck()
    expect(region).to_be_hidden()

    expect(page.get_by_text("log-odds")).to_be_hidden()
    page.get_by_text("Details", exact=True).click()
    own, other, rest, total = map(float, page.locator(".balance b").all_inner_texts())
    assert own - other + math.copysign(rest, result.balance.rest) == pytest.approx(total)
    assert total == pytest.approx(
        math.log(result.scores["ragged"] / result.scores["smooth"]), abs=0.02
    )


def test_the_decision_comes_first_and_is_signed_only_after_the_argument(page, server):
    number, result = judged(server)
    claim = Claim(
        id="A1", label="ragged", finding="f", region="r", note="", reliability="clear", exhibit="X1"
    )
    checks = [
        Check(name="on the lesion", passed=True, text="It lies on the lesion."),
        Check(name="another view", passed=False, text="The mirror does not show it."),
    ]
    ruling = Ruling(claim="A1", verdict="not supported", support=0.5, checks=checks)
    brief = Turn(role="advocate", phase=1, text=f"X1 {HOSTILE}", claims=[claim], trusted=True)
    verdict = Turn(role="judge", phase=2, text="I strike X1.", rulings=[ruling], trusted=True)
    with under_way(server, number) as tell:
        open_case(page, number)
        expect(page.get_by_text("Being judged")).to_be_visible()
        tell(result)
        expect(page.get_by_text("Suggests ragged shape")).to_be_visible()
        expect(page.get_by_text("The argument is still being heard")).to_be_visible()
        expect(page.get_by_role("button", name="sign")).to_have_count(0)
        page.get_by_label("Zoom in").click()
        tell(result, brief, verdict)
        expect(page.get_by_text(HOSTILE)).to_be_visible()
        expect(page.get_by_text("Struck. The mirror does not show it.")).to_be_visible()
        expect(page.get_by_text("It lies on the lesion.")).to_be_hidden()
        page.get_by_text("Struck.").click()
        expect(page.get_by_text("It lies on the lesion.")).to_be_visible()
        unclear = Check(name="hiding it", passed=None, text="Hiding it does nothing.")
        unsure = Ruling(claim="A1", verdict="indeterminate", support=0, checks=[unclear])
        tell(result, brief, verdict, verdict.model_copy(update={"rulings": (unsure,)}))
        expect(page.get_by_text("Left open. Hiding it does nothing.")).to_be_visible()
    expect(page.get_by_role("button", name="Sign: ragged shape")).to_be_visible()
    expect(page.get_by_text("still being heard")).to_have_count(0)
    expect(page.locator(".stage")).to_have_attribute("style", re.compile(r"scale\(1\.5\)"))


def test_an_early_result_is_not_sent_to_whoever_reads_first(page, server):
    number, result = judged(server)
    server.add_user("blinded")
    users.set_read_first(server.store, "blinded", True)
    with under_way(server, number) as tell:
        tell(result, Turn(role="advocate", phase=1, text="For the ragged one.", trusted=True))
        open_case(page, number, "blinded")
        expect(page.get_by_text("Your reading first")).to_be_visible()
        assert not re.search('Suggests|ragged one|data-exhibit="X|<polygon', page.content())
        choose(page, "Your diagnosis", "smooth shape")
        click(page, "Save my reading and show the opinion")
        expect(page.get_by_text("For the ragged one.")).to_be_visible()


def test_an_unqualified_models_words_stay_in_the_record(page, server):
    number, result = judged(server)
    claim = Claim(
        id="A1",
        label="ragged",
        finding="INVENTED",
        region="r",
        note="INVENTED",
        reliability="clear",
    )
    turn = Turn(role="advocate", phase=1, text="INVENTED", label="ragged", claims=[claim])
    said = [
        Evidence(id="E9", tool=tool, status="ok", summary="INVENTED")
        for tool in ("general_vqa", "specialist_vqa", "concepts")
    ]
    rewrite(server, number, result, turns=(turn,), evidence=(*result.evidence, *said))
    open_case(page, number)
    expect(page.get_by_text("has not passed the exam")).to_be_visible()
    assert "INVENTED" not in page.content()
    click_sign(page)
    pdf, record = (
        page.request.get(page.get_by_role("link", name=form).get_attribute("href")).body()
        for form in ("PDF", "JSON")
    )
    assert "INVENTED" not in PdfReader(io.BytesIO(pdf)).pages[0].extract_text()
    assert b"INVENTED" in record


def test_an_erased_example_shows_as_gone(page, server):
    number, result = judged(server)
    first = result.exhibits[0]
    erased = first.examples[0].model_copy(update={"source": "0" * 64})
    exhibit = first.model_copy(update={"examples": (erased, first.examples[0])})
    rewrite(server, number, result, exhibits=(exhibit,))
    open_case(page, number)
    expect(card(page, first.id).get_by_text("No longer in the library")).to_have_count(1)
    expect(card(page, first.id).get_by_alt_text("The pattern in a confirmed case")).to_be_visible()


def test_without_a_commissioning_there_are_an_outline_and_measurements(page, server):
    open_case(page, judged(server, task="melanoma-vs-nevus")[0])
    page.get_by_text("Details", exact=True).click()
    expect(page.get_by_text("No score uses them")).to_be_visible()
    expect(page.locator("polygon.outline")).to_be_visible()
    expect(page.locator(".exhibit")).to_have_count(0)
    number, result = judged(server, task="melanoma-vs-nevus")
    rewrite(server, number, result, lesions=0)
    page.goto(f"/case?id={number}")
    expect(page.get_by_text("none is outlined or measured")).to_be_visible()


def test_a_refusal_is_shown_and_what_was_typed_is_kept(page, server):
    number, _ = judged(server)
    log_in(page, "lead")
    page.get_by_label("Age", exact=True).fill("old")
    click(page, "Judge this visit")
    expect(refusal(page)).to_contain_text("Check the details")
    expect(page.get_by_label("Age", exact=True)).to_have_value("old")

    page.goto(f"/case?id={number}")
    page.get_by_label("Note").fill("Typed with care")
    draft = '"other","","Typed with care"'  # it is saved in the background
    with page.expect_response(lambda answer: draft in (answer.request.post_data or "")):
        choose(page, "Your diagnosis", "another diagnosis")
    expect(page.locator("#sign")).to_have_text("Type its name to sign")
    page.goto(f"/patient?id={number}")
    page.go_back()
    expect(page.get_by_label("Its name").first).to_be_visible()
    click_sign(page)
    expect(refusal(page)).to_contain_text("Name the other diagnosis")
    expect(refusal(page)).to_be_in_viewport()
    expect(page.get_by_label("Note")).to_have_value("Typed with care")
    click_sign(page, "no diagnosis")
    expect(page.get_by_text("Signed: no diagnosis")).to_be_visible()
    expect(refusal(page)).to_have_count(0)

    page.goto("/system")
    page.get_by_label("User name").fill("twice")
    page.get_by_label("Full name").fill("Test Twice")
    click(page, "Add user")
    expect(page.get_by_text("One-time password for twice")).to_be_visible()
    click(page, "Add user")
    expect(refusal(page)).to_be_visible()
    expect(page.get_by_text("One-time password for twice")).to_be_visible()
    choose(page, "Account", "twice")
    click(page, "Change the role")
    expect(page.get_by_text("Choose the new role")).to_be_visible()
    choose(page, "New role", "auditor")
    click(page, "Change the role")
    expect(page.get_by_role("cell", name="account twice, role auditor")).to_be_visible()

    page.goto("/workup")
    page.get_by_label("Budget in USD").fill("plenty")
    click(page, "Start")
    expect(refusal(page)).to_contain_text("whole dollars")

    for address, button in (
        ("/batch", "Judge these files"),
        ("/quality?tab=commission", "Check the table"),
    ):
        page.goto(address)
        click(page, button)
        expect(refusal(page)).to_be_in_viewport()
    page.wait_for_timeout(2500)  # the page's timer does not take it away
    expect(refusal(page)).to_be_visible()
    for address in ("/case?id=99999", "/workup?id=99999", "/atlas?task=none"):
        page.goto(address)
        expect(refusal(page)).to_be_visible()


def test_an_administrator_names_marks_and_clears_a_pattern(page, server):
    key = judged(server)[1].exhibits[0].pattern
    log_in(page, "lead")
    page.get_by_role("link", name="Quality").click()
    page.get_by_role("link", name="Its atlas of patterns").click()
    pattern = page.get_by_role("region", name=f"Pattern {key}", exact=True)
    pattern.click()
    expect(pattern).to_have_attribute("aria-current", "true")
    expect(pattern.get_by_role("img").first).to_be_visible()
    click(page, "Name it")
    expect(refusal(page)).to_contain_text("Type the pattern's name")
    page.get_by_label("Name", exact=True).fill(HOSTILE)
    click(page, "Name it")
    expect(page.get_by_role("status").filter(has_text=f"{key} is called")).to_be_visible()
    expect(pattern).to_contain_text(HOSTILE)
    shoot(page, "atlas")
    choose(page, "Sort by", "Those without a name first")
    expect(page.locator(".pattern").last).to_contain_text(HOSTILE)
    named, _ = judged(server)
    page.get_by_label("Name", exact=True).fill("hair")
    click(page, "Mark as an artefact")
    expect(pattern).to_contain_text("Artefact: hair")
    click(page, "Clear its name or mark")
    expect(pattern).to_contain_text("no name")
    click(page, "Clear its name or mark")
    expect(refusal(page)).to_contain_text("no name or mark to remove")
    expect(page.get_by_text("has no name or mark now")).to_have_count(0)
    page.get_by_label("Edema or pneumonia").check()
    expect(page.get_by_text("This task has no atlas yet")).to_be_visible()
    expect(pattern).to_have_count(0)
    page.goto(f"/case?id={named}")
    expect(card(page, "X1")).to_contain_text(HOSTILE)

    click(page, "Log out")
    log_in(page, "reader")
    page.get_by_role("link", name="Atlas").click()
    expect(pattern).to_be_visible()
    expect(page.get_by_role("button", name="Name it")).to_have_count(0)


def test_cancel_stops_the_model(page, server):
    log_in(page, "reader")
    # The slowest protocol, since a debate can end before the click.
    order = cases.Order("reader", "workstation", "skin-lesion", "self-check-3")
    with server.store.write() as db:
        number = cases.add(db, order, "lesion.png", png(draw("ragged", 1001)), Context())
    page.goto(f"/case?id={number}")
    expect(page.get_by_text("Being judged")).to_be_visible()
    click(page, "Cancel")
    expect(page.get_by_text("The appliance has not judged this visit")).to_be_visible()
    assert cases.find(server.store, number).assessment is None


def test_read_first_withholds_the_opinion(page, server):
    server.add_user("cautious")
    log_in(page, "cautious")
    upload(page, "first.png", png(draw("smooth", 1002)))
    with page.expect_response("**/run/predict*"):
        page.get_by_label("Read first").check()
    page.get_by_label("Image tools only").check()
    click(page, "Judge this visit")
    expect(page.get_by_alt_text("The visit's image")).to_be_visible()
    expect(page.get_by_text("Your reading first")).to_be_visible()
    assert "Suggests" not in page.content()
    choose(page, "Your diagnosis", "ragged shape")
    click(page, "Save my reading and show the opinion")
    expect(page.get_by_text("Suggests smooth shape")).to_be_visible()


def test_batch_worklist_quality_and_system(page, server, tmp_path):
    log_in(page, "lead")
    page.get_by_role("link", name="Batch").click()
    files = sorted(write_shapes(tmp_path / "batch", 4, 1004).iterdir())
    files[3].write_bytes(b"not an image")
    expect(page.get_by_text("Drop images or DICOM files here")).to_be_visible()
    page.locator("input[type=file]").set_input_files(files)
    expect(page.get_by_text("and 1 more")).to_be_visible()
    page.get_by_label("Image tools only").check()
    for name, rows in (("wrong.csv", files[:3]), ("corrected.csv", files)):
        text = "file,patient_id\n" + "".join(f"{path.name},B-{path.stem}\n" for path in rows)
        table = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        page.locator("input[type=file]").set_input_files(table)
        expect(page.get_by_text(f"and 2 more. Table: {name}.")).to_be_visible()
        click(page, "Judge these files")
        expect(page.get_by_text("has no row" if rows != files else "of 4 patients")).to_be_visible()
    expect(page.get_by_role("listitem").filter(has_text="03.png")).to_be_visible()
    table = page.request.get(page.get_by_role("link", name="CSV").get_attribute("href")).text()
    assert len(table.splitlines()) == 5 and "03.png,failed" in table
    shoot(page, "batch")
    page.get_by_role("link", name="Visits").click()
    expect(page.locator("tr[data-open]")).to_have_count(4)

    page.get_by_role("link", name="Worklist").click()
    expect(page.locator("tr[data-open]").first).to_contain_text("Urgent")
    shoot(page, "worklist")
    page.get_by_label("Search").fill("03.PNG")
    expect(page.locator("tr[data-open]")).to_have_count(1)

    page.get_by_role("link", name="Quality").click()
    expect(page.get_by_text("What is saved?")).to_be_visible()
    shoot(page, "quality")

    page.get_by_role("link", name="System").click()
    expect(page.get_by_text("Blocked", exact=True)).to_be_visible()
    page.get_by_text("The language models' exam").click()
    expect(page.get_by_role("columnheader", name="Medicine")).to_be_visible()
    click(page, "Verify the audit log")
    expect(page.get_by_text("Intact:")).to_be_visible()
    shoot(page, "system")


def test_the_system_page_says_that_a_better_model_fits(page):
    if not (advice := Weights(load_settings()).advice()):
        pytest.skip("only the starter model fits this machine")
    log_in(page, "lead")
    page.goto("/system")
    expect(page.get_by_text(advice.replace("`", ""))).to_be_visible()


def test_a_visit_says_that_another_id_has_the_same_name_and_birth_date(page, server):
    person = {"name": "Ada Twice", "born": date(1950, 2, 3)}
    judged(server, image=draw("smooth", 71), patient="T1", **person)
    open_case(page, judged(server, image=draw("smooth", 72), patient="T2", **person)[0])
    expect(page.get_by_text("Patient T1 has the same name and birth date")).to_be_visible()


def test_a_lesions_next_visit_has_the_age_now_and_leads_to_the_one_before(page, server):
    lesion = {"patient": "T3", "lesion": "A"}
    taken = date.today() - timedelta(800)
    first, _ = judged(server, image=draw("smooth", 73), age=30, taken=taken, **lesion)
    open_case(page, judged(server, image=draw("smooth", 74), taken=date.today(), **lesion)[0])
    page.get_by_role("link", name=f"Compare with {taken}").click()
    expect(page.get_by_role("heading", name="What changed")).to_be_visible()
    page.goto(f"/?again={first}")
    expect(page.get_by_label("Age", exact=True)).to_have_value("32")
