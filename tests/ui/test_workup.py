"""The Work-up page in Chromium."""

import io
import shutil

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from appliance.clinic.accounts import users
from appliance.clinic.accounts.users import User
from appliance.clinic.audit import AuditLog
from appliance.clinic.records import cases, visits
from appliance.clinic.records.cases import Order
from appliance.clinic.workups import workup_job
from appliance.commissioning.run import commission
from appliance.config.tasks import load_task
from appliance.domain import Context
from appliance.evaluation.synthetic import draw
from appliance.tables.labels import read_labels
from tests.browser import choose, click, click_sign, log_in, upload
from tests.support import png, quiet, wait_for
from tests.ui.pages import open_case, refusal, shoot
from tests.workup.asking import ASKING, commission_asking

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
READER = User("reader", "Test Reader", "clinician", False, False, False)
NOTE = 'Since "Easter" <b>& more</b>, says Zoë'


@pytest.fixture(scope="module")
def asking(server, real_services, shapes):
    commission_asking(real_services.changed(home=server.home), shapes)


def deferred(server, task, data, **context):
    with server.store.write() as db:
        order = Order("reader", "workstation", task, "tools")
        number = cases.add(db, order, "lesion.png", data, Context(**context))
    assert wait_for(lambda: cases.find(server.store, number).assessment).status == "deferred"
    return number


def doubtful_shape(server):
    return deferred(server, ASKING, png(draw("ragged", 1000)))


def open_workup(page, server, number, user="reader"):
    workup_job.begin(server.store, READER, number)
    log_in(page, user)
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    page.goto(f"/workup?id={number}")
    expect(page.get_by_role("heading", name="Proposed next")).to_be_visible()


def table(page, name):
    return page.get_by_role("table", name=name, exact=True)


def answer(page, choice, note=""):
    """Returns the question."""
    question = table(page, "Proposed next").locator("b").inner_text()
    page.get_by_role("radio", name=choice, exact=True).check()
    page.get_by_label("Note (optional)").fill(note)
    click(page, "Save")
    expect(table(page, "The record")).to_contain_text(question)
    return question


def fill_result(page, test, result):
    page.get_by_label("Test", exact=True).fill(test)
    page.get_by_label("Its result").fill(result)


def sign(page, diagnosis):
    """Returns the report's text and its JSON."""
    choose(page, "Your diagnosis", diagnosis)
    click_sign(page)
    expect(page.get_by_text(f"Signed: {diagnosis}")).to_be_visible()
    pdf, data = (
        page.request.get(page.get_by_role("link", name=form).get_attribute("href"))
        for form in ("PDF", "JSON")
    )
    pages = PdfReader(io.BytesIO(pdf.body())).pages
    return " ".join(" ".join(each.extract_text() for each in pages).split()), data.json()


def test_a_deferred_photograph_goes_through_two_questions_to_a_signed_report(
    page, server, real_services, data
):
    folder, services = data / "pad-ufes-20", real_services.changed(home=server.home)
    if not folder.exists():
        pytest.skip("needs pad-ufes-20")
    *known, new = read_labels(folder / "labels.csv", load_task(server.home, "skin-photo"))
    known = [case for case in known[::4] if case.context.group != new.context.group]
    commission(services, AuditLog(server.store), "test", "skin-photo", known, quiet, "tools")
    details = {"age": new.context.age, "site": new.context.site}
    number = deferred(server, "skin-photo", png(new.load().image), **details)

    open_case(page, number)
    click(page, "What would settle this?")
    expect(table(page, "Counts")).to_contain_text("Basal cell carcinoma")
    shoot(page, "workup-photograph")
    before = table(page, "Differential").inner_text()
    first = answer(page, "yes", NOTE)
    assert table(page, "Differential").inner_text() != before
    second = table(page, "Proposed next").locator("b").inner_text()
    page.get_by_role("radio", name="no", exact=True).check()
    page.get_by_role("button", name="Add another result").click()
    fill_result(page, "skin biopsy", "Sent; 3 mm\u00b2")
    click(page, "Go to sign-off")  # with an answer and a result that are not saved yet

    text, report = sign(page, "basal cell carcinoma")
    for entry in (f"{first} yes", NOTE, f"{second} no", "skin biopsy: Sent; 3 mm\u00b2"):
        assert entry in text
    assert "$2.00" not in text and "$220.00" in text  # a test has a price, and a question none
    entries = [r for step in report["workup"]["steps"] for r in step["requests"] if r["answer"]]
    assert [(r["text"], r["answer"]) for r in entries] == [
        (first, "yes"), (second, "no"), ("skin biopsy", "Sent; 3 mm\u00b2"),
    ]  # fmt: skip


def test_answers_settle_a_case_and_each_entry_is_kept_once_or_removed(page, server, asking):
    open_workup(page, server, doubtful_shape(server))
    vetoes = page.get_by_text("Vetoed, as telling too little")
    expect(vetoes).to_be_hidden()
    page.get_by_text("Details of how it chose").click()
    expect(vetoes).to_be_visible()
    expect(vetoes).to_contain_text("Shape scan")
    page.get_by_text("Other questions and tests").click()
    expect(table(page, "Also on the list")).to_contain_text("Punch biopsy")
    click(page, "Save")
    expect(refusal(page)).to_contain_text("Enter an answer first")
    first = answer(page, "unknown")
    expect(refusal(page)).to_have_count(0)

    page.get_by_role("button", name="Add another result").click()
    fill_result(page, "blood hCG", "")
    click(page, "Add result")
    expect(refusal(page)).to_contain_text("name and its result")
    expect(page.get_by_label("Test", exact=True)).to_have_value("blood hCG")
    page.get_by_label("Note (optional)").fill(NOTE)
    for said in ("The result is added", "on the record already"):
        fill_result(page, "blood hCG", "negative")
        click(page, "Add result")
        expect(page.get_by_text(said)).to_be_visible()
    expect(page.get_by_role("cell", name="blood hCG", exact=True)).to_have_count(1)
    expect(page.get_by_label("Note (optional)")).to_have_value(NOTE)

    page.get_by_role("button", name="Remove an entry").click()
    choose(page, "Entry to remove", first)
    click(page, "Remove")
    expect(table(page, "Proposed next")).to_contain_text(first)
    answer(page, "yes", NOTE)
    if table(page, "Proposed next").count():
        answer(page, "yes")
    expect(page.get_by_text("Suggests ragged shape")).to_be_visible()
    expect(table(page, "The record")).to_contain_text(NOTE)

    page.get_by_role("button", name="Add an image").click()
    upload(page, "again.png", png(draw("ragged", 1002)))
    click(page, "Go to sign-off")
    expect(refusal(page)).to_contain_text("chosen but not added")
    choose(page, "Judge it as", "Demonstration: synthetic shapes")
    click(page, "Add image")
    expect(table(page, "The record")).to_contain_text("the appliance suggests ragged")
    shoot(page, "workup-settled")
    click(page, "Go to sign-off")
    text, report = sign(page, "ragged shape")
    assert "again.png: the appliance suggests ragged" in text
    _, added = visits.find(server.store, report["number"]).images
    assert added.assessment.provenance.protocol == "tools"
    assert "blood hCG: negative" in text and "the appliance suggested ragged shape" in text


def test_a_colleagues_other_answer_is_shown_and_what_was_typed_stays(page, browser, server, asking):
    open_workup(page, server, number := doubtful_shape(server))
    page.get_by_role("radio", name="no", exact=True).check()
    page.get_by_label("Note (optional)").fill(NOTE)
    with browser.new_context(base_url=server.url) as other:
        open_workup(colleague := other.new_page(), server, number, "lead")
        question = answer(colleague, "yes")
    expect(table(page, "The record")).to_contain_text("Test Lead")
    click(page, "Save")
    expect(refusal(page)).to_contain_text(
        f'Test Lead has meanwhile answered "{question}" with "yes"'
    )
    expect(page.get_by_role("radio", name="no", exact=True)).to_be_checked()
    expect(page.get_by_label("Note (optional)")).to_have_value(NOTE)
    shoot(page, "workup-conflict")

    page.get_by_role("button", name="Remove an entry").click()
    choose(page, "Entry to remove", question)
    click(page, "Remove")
    expect(table(page, "The record")).to_contain_text("Nothing has been entered")
    click(page, "Save")
    expect(table(page, "The record")).to_contain_text(NOTE)


def test_read_first_withholds_the_opinion_and_not_the_entries(page, server, asking):
    server.add_user("blind")
    users.set_read_first(server.store, "blind", True)
    open_workup(page, server, doubtful_shape(server), "blind")
    answer(page, "yes", NOTE)
    expect(page.get_by_text("opinion is withheld until you have saved your own")).to_be_visible()
    expect(table(page, "The record")).to_contain_text(NOTE)
    shown = page.locator("body").inner_text().lower()
    assert not [word for word in ("ragged", "smooth", "%", "bits") if word in shown]


def test_an_emergency_gets_its_red_flag_and_no_unqualified_diagnosis(page, server):
    log_in(page, "reader")
    page.get_by_role("link", name="Work-up").click()
    click(page, "Start")
    expect(refusal(page)).to_contain_text("Describe the presentation")
    page.get_by_label("History").fill("No fever, crushing chest pain for two hours")
    click(page, "Start")
    expect(page.get_by_text("Red flag: acute coronary syndrome")).to_be_visible()
    page.get_by_label("troponin").fill("Raised, at 480")
    click(page, "Save")
    expect(table(page, "The record")).to_contain_text("Raised, at 480")
    page.reload()
    expect(page.get_by_label("troponin")).to_have_value("Raised, at 480")
    expect(page.get_by_text("own test of medical knowledge")).to_be_visible()
    assert "%" not in page.locator("body").inner_text()
    shoot(page, "workup-emergency")
    page.get_by_role("link", name="Work-up").click()
    expect(page.get_by_role("cell", name="Red flag: acute coronary syndrome")).to_be_visible()


def test_two_quick_clicks_skip_one_question(page, server, asking):
    open_workup(page, server, number := doubtful_shape(server))
    page.get_by_role("button", name="Skip").evaluate(
        """async (button) => {
            const clicks = [new MouseEvent("click", { bubbles: true }), new MouseEvent("click", { bubbles: true })];
            button.dispatchEvent(clicks[0]);
            while (!document.body.innerText.includes("not done")) await new Promise(requestAnimationFrame);
            button.dispatchEvent(clicks[1]);
        }"""
    )  # made in one moment, and the second delivered once the next question is up
    answer(page, "yes")
    assert [r.declined for r in cases.find(server.store, number).chart.entries] == [True, False]


def test_when_no_question_is_left_it_names_the_test_that_settles_it(page, server, asking):
    open_workup(page, server, doubtful_shape(server))
    while table(page, "Proposed next").count():
        answer(page, "unknown")
        expect(page.get_by_text("Working out the next step")).to_have_count(0)
    expect(page.get_by_text("A serious diagnosis has not been ruled out")).to_be_visible()
    expect(page.get_by_text("settle it with a test: Punch biopsy")).to_be_visible()
    shoot(page, "workup-unsettled")
