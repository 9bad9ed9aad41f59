"""A clinic's days in Chromium: lesions over visits, two people at once, and a network that fails."""

import io
import re
import shutil
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from appliance.clinic.accounts import users
from appliance.clinic.intake import uploads
from appliance.clinic.jobs import batches
from appliance.clinic.records import cases, judging, visits
from appliance.domain import Context, Filing
from appliance.evaluation.synthetic import draw
from tests.browser import choose, click, click_sign, log_in, upload
from tests.clinic.database.test_store import sign
from tests.clinic.records.clinic import move
from tests.server import Server
from tests.support import DEMO, dicom, dicom_bytes, png, wait_for
from tests.ui.pages import judged, open_case, refusal, shoot
from tests.ui.test_browser import under_way

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
TODAY = date.today()
EARLIER = TODAY - timedelta(91)


@pytest.fixture(scope="module")
def server(real_site, tmp_path_factory):
    home = tmp_path_factory.mktemp("clinic") / "home"
    shutil.copytree(real_site, home)
    (folder := home.parent / "camera").mkdir()
    (home / "config.toml").write_text(
        f'[[watch]]\nfolder = "{folder}"\ntask = "{DEMO}"\nprotocol = "tools"\nquiet_seconds = 0.2\n'
        'pattern = "{patient}/{lesion}/{date}_*"\ntable = "patients.csv"\n'
    )
    with Server(home) as running:
        running.folder = folder
        running.add_user("reader", full_name="Test Reader")
        running.add_user("colleague", full_name="Test Colleague")
        running.add_user("lead", "administrator", "Test Lead")
        yield running


@pytest.fixture
def second(browser, server):
    """Another person's page."""
    with browser.new_context(base_url=server.url) as context:
        context.set_default_timeout(90_000)
        yield context.new_page()


def said(page, text):
    return page.get_by_role("status").filter(has_text=text)


def rows(page):
    return page.locator("tr[data-open]")


def show(page, name):
    expect(page.get_by_text(re.compile(r"page \d+ of"))).to_be_visible()  # with the kept filter
    page.get_by_label(name, exact=True).check()


def link(page, name):
    return page.request.get(page.get_by_role("link", name=name).get_attribute("href"))


def freeze(page):
    """Its timer learns nothing, as if each click came just before the next look."""
    events = page.evaluate("gradio_config.dependencies")
    ticks = {each["id"] for each in events if any(name == "tick" for _, name in each["targets"])}

    def answer(route):
        if route.request.post_data_json["fn_index"] in ticks:
            return route.fulfill(json={"data": []})
        return route.continue_()

    page.route("**/run/predict*", answer)


def test_two_lesions_go_through_two_visits_from_a_folder_to_pathology(page, server):
    def photograph(lesion, day, *shapes):
        (folder := server.folder / "P-77" / lesion).mkdir(parents=True, exist_ok=True)
        for label, seed in shapes:
            draw(label, seed).save(folder / f"{day}_{seed}.png")

    def signed(text):
        expect(page.get_by_text(f"Signed: {text}")).to_be_visible()

    (server.folder / "patients.csv").write_text(
        "file;patient_id;name;dob;lesion;site;date;width_mm\n"
        f"P-77/A/{EARLIER}_1002.png;P-77;José García;31.12.1970;A;back;{EARLIER};20\n"
        f"P-77/A/{TODAY}_1000.png;P-77;;;A;;{TODAY};20\n"
    )
    photograph("A", EARLIER, ("smooth", 1002))
    photograph("B", EARLIER, ("smooth", 1004), ("smooth", 1010))
    log_in(page, "reader")
    page.get_by_role("link", name="Worklist").click()
    # At once, since "g" alone finds these rows, and the test would leave before the rest is saved.
    page.get_by_label("Search").fill("garcia, jose")
    expect(rows(page).filter(has_text="Suggests smooth shape")).to_have_count(2)
    expect(rows(page).first).to_contain_text(
        re.compile("José García.*P-77 · born 1970-12-31", re.S)
    )
    expect(rows(page).last).to_contain_text("2 images")
    shoot(page, "worklist")

    page.keyboard.press("Escape")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("#sign")).to_have_text("Sign: smooth shape")
    page.keyboard.press("Control+Enter")
    expect(refusal(page)).to_contain_text("Choose a plan")
    page.keyboard.press("r")
    page.keyboard.type("soon")
    page.keyboard.press("Control+Enter")
    expect(refusal(page)).to_contain_text("the date 'soon' is not understood")
    page.get_by_label("Review date").fill("4 months")
    shoot(page, "signing")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("button", name="Image 2 of 2")).to_be_visible()
    expect(said(page, "You have signed visit 1: smooth shape; review on")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("button", name="Image 2 of 2")).to_have_attribute(
        "aria-pressed", "true"
    )
    page.get_by_label("Review", exact=True).check()
    page.get_by_label("Review date").fill(str(TODAY))
    page.keyboard.press("Control+Enter")
    expect(said(page, "No other visit of your list is free")).to_be_visible()
    expect(page.get_by_label("Search")).to_have_value("garcia, jose")
    expect(page.get_by_role("button", name="2 matches lie outside this filter")).to_be_visible()

    with server.store.write() as db:  # three months go by
        db.execute("UPDATE visits SET due = date(due, '-1 year')")
    page.reload()
    click(page, "2 overdue for review")
    expect(rows(page)).to_have_count(2)
    photograph("A", TODAY, ("ragged", 1000))
    photograph("B", TODAY, ("ragged", 1008), ("ragged", 1004))
    wait_for(
        lambda: (
            visits.find(server.store, 1).followed
            and not any(visit.waiting for visit in all_visits(server))
            and len(all_visits(server)) == 4
        )
    )
    page.reload()
    expect(page.get_by_text("No visits here")).to_be_visible()

    page.goto("/case?id=5")
    expect(page.locator("#sign")).to_have_text("Sign: ragged shape")
    page.get_by_label("Your diagnosis").click()
    page.keyboard.type("shape")
    page.get_by_label("Note").click()
    expect(said(page, '"shape" is not one diagnosis of the list')).to_be_visible()
    expect(page.get_by_label("Your diagnosis")).to_have_value("")
    page.get_by_label("Your diagnosis").click()
    page.keyboard.type("smoo")
    expect(page.locator("#sign")).to_have_text("Choose a diagnosis to sign")
    page.keyboard.press("Tab")
    expect(page.get_by_role("option")).to_have_count(0)
    expect(page.locator("#sign")).to_have_text("Sign: smooth shape")
    choose(page, "Your diagnosis", "another diagnosis")
    page.get_by_label("Discharge").check()
    click_sign(page)
    expect(refusal(page)).to_contain_text("Name the other diagnosis")
    page.get_by_label("Its name").first.fill("Collision tumour")
    click_sign(page)
    expect(refusal(page)).to_contain_text("marked urgent")
    page.get_by_label("Note").fill("Both parts are benign")
    click_sign(page)
    signed("Collision tumour")
    assert link(page, "FHIR").json()["conclusionCode"] == [{"text": "Collision tumour"}]
    assert [view["number"] for view in link(page, "JSON").json()["views"]] == [6]

    page.get_by_role("link", name="José García").click()
    lesion = page.get_by_role("region", name="Lesion A")
    expect(page.get_by_role("article")).to_have_count(4)
    expect(lesion).to_contain_text("back")
    lesion.get_by_role("link", name="Compare with the visit before").click()
    expect(page.get_by_role("row", name="Longest diameter")).to_contain_text(re.compile(r"\d mm"))
    expect(page.get_by_text("Change is not a diagnosis")).to_be_visible()
    expect(page.locator("polygon.outline")).to_have_count(2)
    shoot(page, "patient")
    page.get_by_label("Zoom in").click()
    for stage in page.locator(".stage").all():
        expect(stage).to_have_attribute("style", re.compile(r"scale\(1\.5\)"))
    page.get_by_role("region", name="Lesion B").get_by_role("link", name="Compare").click()
    expect(page.get_by_text("the scale of an image is not known")).to_be_visible()
    expect(page.get_by_text(re.compile(r"\d mm"))).to_have_count(0)

    lesion.get_by_role("link", name="visit 4", exact=True).click()
    page.get_by_label("Note").fill("Grown since autumn")
    page.get_by_label("Excise").check()
    click_sign(page)
    signed("ragged shape")
    page.get_by_role("link", name="Worklist").click()
    click(page, "1 awaiting pathology")
    rows(page).get_by_role("link", name="#4").click()
    page.get_by_role("button", name="Pathology result").click()
    click(page, "Record the pathology result")
    expect(refusal(page)).to_contain_text("Choose a diagnosis")
    choose(page, "Pathology's diagnosis", "smooth shape")
    click(page, "Record the pathology result")
    expect(
        page.get_by_text("This contradicts the signed diagnosis, ragged shape")
    ).to_be_in_viewport()
    shoot(page, "contradicted")
    assert visits.find(server.store, 4).pathology.note == ""
    assert link(page, "FHIR").json()["conclusion"].startswith("Pathology: smooth shape")
    text = PdfReader(io.BytesIO(link(page, "PDF").body())).pages[0].extract_text()
    assert all(part in text for part in ("José García", "Lesion: A", "Plan: excise", "contradicts"))
    page.get_by_role("link", name="Worklist").click()
    expect(page.get_by_role("button", name="1 contradicted by pathology")).to_be_visible()
    assert not re.search("P-77|Garc", server.log.read_text())


def all_visits(server):
    with server.store.read() as db:
        return visits.of_patient(db, visits.load(db, 1))


def test_a_second_signer_sees_the_first_signature_and_cannot_replace_it_unseen(
    page, second, server
):
    number, _ = judged(server)
    open_case(page, number)
    open_case(second, number, "colleague")
    expect(said(page, "Test Colleague has this visit open")).to_be_visible()
    second.get_by_label("Note").fill("Mine")
    freeze(second)
    choose(page, "Your diagnosis", "smooth shape")
    click_sign(page)
    expect(page.get_by_text("Signed: smooth shape")).to_be_visible()
    click_sign(second)
    expect(refusal(second)).to_contain_text("The latest entry is by Test Reader")
    second.unroute("**/run/predict*")
    expect(second.get_by_text("Signed: smooth shape")).to_be_visible()
    expect(second.get_by_role("button", name="Replace the signature")).to_be_hidden()
    assert len(visits.find(server.store, number).reviews) == 1

    second.get_by_role("button", name="Change the signature").click()
    expect(second.get_by_label("Note")).to_have_value("Mine")
    choose(second, "Your diagnosis", "ragged shape")
    click_sign(second)
    expect(said(second, "You have replaced the signature")).to_be_visible()
    expect(page.get_by_text("It replaces the signature of Test Reader: smooth")).to_be_visible()
    page.get_by_role("link", name="Worklist").click()
    show(page, "Signed")
    expect(rows(page).filter(has_text=f"#{number}")).to_contain_text("Open by Test Colleague")


def test_each_button_of_a_page_that_is_out_of_date_says_why_not(page, server):
    number, _ = judged(server, task="melanoma-vs-nevus")
    open_case(page, number)
    expect(page.get_by_role("button", name="What would settle this?")).to_be_visible()
    freeze(page)
    sign(server.store, number, "reject")
    for button, why in (
        ("Judge again, in full", "is signed"),
        ("What would settle this?", "unsigned visit"),
    ):
        click(page, button)
        expect(refusal(page).filter(has_text=why)).to_be_in_viewport()
    page.unroute("**/run/predict*")
    page.get_by_role("button", name="Change the signature").click()
    expect(page.locator("#sign")).to_have_text("Replace the signature with: no diagnosis")

    number, _ = judged(server)
    with under_way(server, number):
        page.goto(f"/case?id={number}")
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        freeze(page)
    click(page, "Cancel")
    expect(refusal(page)).to_contain_text("There is nothing to cancel")
    page.goto("/")
    files = [{"name": f"{n}.png", "mimeType": "image/png", "buffer": b"x"} for n in range(21)]
    expect(page.get_by_role("button", name="Judge this visit")).to_be_visible()
    page.locator("input[type=file]").set_input_files(files)
    expect(page.get_by_text("1 not uploaded. 20.png: This page takes 20 files")).to_be_visible()
    click(page, "Clear")
    expect(page.get_by_text("Ready:")).to_have_count(0)


def test_a_page_outlives_a_network_cut_and_a_restart(page, server):
    number, _ = judged(server)
    open_case(page, number)
    note, lost = page.get_by_label("Note"), page.get_by_text("No connection to the server")
    note.fill("Typed before the cut")
    page.context.set_offline(True)
    click_sign(page)
    expect(lost).to_be_visible()
    shoot(page, "offline")
    page.context.set_offline(False)
    expect(page.get_by_text("may not have been done")).to_be_visible()
    assert not visits.find(server.store, number).signature
    server.crash()
    expect(lost).to_be_visible()
    server.start()
    expect(lost).to_have_count(0)
    click_sign(page)
    expect(page.get_by_text("Signed: ragged shape")).to_be_visible()
    assert visits.find(server.store, number).signature.note == "Typed before the cut"


def test_new_case_refuses_the_wrong_patient_and_a_case_is_corrected(page, server):
    log_in(page, "reader")
    film = dicom(
        draw("ragged", 1000), "RGB", PatientName="王^小明", PatientID="W-1", PatientSex="M"
    )
    upload(page, "IM1", dicom_bytes(film))
    choose(page, "Sex", "female")
    page.get_by_label("Image tools only").check()
    with page.expect_response(lambda answer: "left calf" in (answer.request.post_data or "")):
        page.get_by_label("Body site").fill("left calf")
    page.reload()
    expect(page.get_by_label("Body site")).to_have_value("left calf")
    click(page, "Judge this visit")
    expect(refusal(page)).to_contain_text("IM1: The DICOM file has another sex")
    choose(page, "Sex", "Not recorded")
    click(page, "Judge this visit")
    expect(page.get_by_text("Suggests ragged shape")).to_be_visible()

    click(page, "Correct details")
    expect(page.get_by_label("Body site")).to_have_value("left calf")
    click(page, "Save the details")
    expect(refusal(page)).to_contain_text("Nothing is changed")
    click(page, "Judge it under this task")
    expect(refusal(page)).to_contain_text("has that task already")
    page.get_by_label("Birth date").fill("01/02/1980")
    click(page, "Save the details")
    expect(refusal(page)).to_contain_text("day first or month first")
    shoot(page, "details")
    page.get_by_label("Birth date").fill("1980-02-01")
    click(page, "Save the details")
    expect(said(page, "Corrected: birth date, age")).to_be_visible()
    page.get_by_role("link", name="王 小明 · W-").click()
    page.get_by_role("link", name="Add a visit").click()
    expect(page.get_by_label("Body site")).to_have_value("left calf")
    expect(page.get_by_text("On record: 王 小明, born 1980-02-01")).to_be_visible()
    click(page, "Judge this visit")
    expect(refusal(page)).to_contain_text("Choose a file first")

    upload(page, "letter.png", b"Dear colleague")
    page.get_by_label("Date of the visit").fill(str(EARLIER))
    page.get_by_label("History").fill("No fever, crushing chest pain")
    click(page, "Judge this visit")
    expect(page.get_by_text("Not judged", exact=True)).to_be_visible()
    page.get_by_role("link", name="Worklist").click()
    show(page, "Not judged")
    rows(page).filter(has_text="Red flag").click()
    click(page, "Sign: no diagnosis")
    expect(page.get_by_text("Signed: no diagnosis")).to_be_visible()

    page.goto("/")
    upload(page, "abandoned.png", b"x")
    page.get_by_role("link", name="Worklist").click()
    page.get_by_role("link", name="New visit").click()
    wait_for(
        lambda: page.wait_for_timeout(100) or not uploads.listing(server.store, "reader", "case")
    )
    expect(page.get_by_text("Ready:")).to_have_count(0)


def test_a_case_that_contradicts_the_record_is_signed_only_once_it_is_corrected(page, server):
    order = cases.Order("(appliance)", "folder:camera", DEMO, "tools")
    with server.store.write() as db:
        for name in ("Zoë Adams", "Harold Smith"):
            told = Context(group="P-5"), Filing(name=name)
            number = cases.add(db, order, "a.png", png(draw("ragged", 1000)), *told)
    wait_for(lambda: cases.find(server.store, number).assessment)
    open_case(page, number)
    warning = page.get_by_role("note").filter(has_text="Check whose visit this is")
    expect(warning).to_contain_text("on record as Zoë Adams")
    click_sign(page)
    expect(refusal(page)).to_contain_text("This visit gives another name")
    shoot(page, "stranger")
    page.goto(f"/patient?id={number}")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Zoë Adams")
    expect(page.get_by_text("Came as Harold Smith")).to_be_visible()
    page.goto(f"/case?id={number}")
    click(page, "Move")
    page.get_by_label("Patient ID").fill("P-6")
    click(page, "Move it")
    expect(said(page, "under Harold Smith, P-6").first).to_be_visible()
    expect(warning).to_have_count(0)


def test_filing_mistakes_are_put_right_on_the_pages(page, server):
    def filed(label, seed, patient, name, task=DEMO, **order):
        with server.store.write() as db:
            told = Context(group=patient), Filing(name=name, lesion="L1", taken=EARLIER)
            source = cases.Order("(appliance)", "folder:camera", task, "tools", **order)
            number = cases.add(db, source, "a.png", png(draw(label, seed)), *told)
        wait_for(lambda: not visits.find(server.store, number).waiting)
        return number

    number = filed("smooth", 1002, "F-1", "Paula Reed", "melanoma-vs-nevus")
    filed("ragged", 1000, "F-1", "Paula Reed", follows=number)
    stranger = filed("smooth", 1004, "F-1", "Paula Ried")
    open_case(page, number, "lead")
    expect(page.get_by_role("alert").filter(has_text="Suggests ragged shape")).to_be_in_viewport()
    page.get_by_label("Review", exact=True).check()
    page.get_by_label("Review date").fill("120 days")
    click_sign(page, "melanocytic nevus")
    expect(said(page, f"review on {EARLIER + timedelta(120)}")).to_be_visible()

    click(page, "Correct details")
    expect(page.get_by_label("Name", exact=True)).to_have_value("Paula Reed")
    page.get_by_label("History").fill("Itchy. " * 595)
    click(page, "Save the details")
    expect(refusal(page)).to_contain_text('"History" has 4,164 characters')
    click(page, "Close")

    page.get_by_role("button", name="Pathology result").click()
    choose(page, "Pathology's diagnosis", "another diagnosis")
    page.get_by_label("Its name").last.fill("Zebroma")
    click(page, "Record the pathology result")
    page.get_by_label("Not serious").check()
    click(page, "Record the pathology result")
    expect(said(page, "Pathology recorded: Zebroma")).to_be_visible()
    assert visits.find(server.store, number).pathology.serious is False
    page.get_by_label("Why it is withdrawn").fill("Another patient's")
    click(page, "Withdraw the recorded result")
    expect(said(page, "The result is withdrawn")).to_be_visible()
    expect(page.get_by_text("Pathology: Zebroma")).to_have_count(0)

    click(page, "another image of this visit")
    expect(page.get_by_label("Image 2 of 2")).to_have_attribute("aria-pressed", "true")
    click(page, "Move")
    page.get_by_label("Move only the image").check()
    page.get_by_label("Patient ID").fill("F-2")
    click(page, "Move it")
    expect(page.get_by_role("heading", level=1)).to_contain_text("F-2")
    page.get_by_label("Note").fill("Meant for the first")
    moved = int(page.url.rpartition("=")[2])
    for patient in ("F-3", "F-2"):  # by a colleague
        wait_for(lambda: not visits.find(server.store, moved).waiting)
        move(server.store, moved, group=patient)
        expect(page.get_by_role("heading", level=1)).to_contain_text(patient)
    expect(said(page, "now filed under another patient")).to_be_visible()
    expect(page.get_by_label("Note")).to_have_value("")
    page.goto(f"/case?id={number}")
    expect(page.get_by_text("An image was taken out").first).to_be_visible()

    page.goto(f"/case?id={stranger}")
    click(page, "It is this patient")
    page.get_by_role("link", name="Paula Reed · F-1").click()
    page.get_by_role("button", name="Merge two records").click()
    page.get_by_label("Patient ID of the other record").fill("f-2")
    click(page, "Look it up")
    click(page, "Merge it into this patient")
    expect(page.get_by_role("region", name="Lesion L1 of F-2")).to_be_visible()
    page.get_by_role("button", name="Merge two records").click()
    click(page, "Undo this merge")
    expect(said(page, "The merge is undone").first).to_be_visible()
    expect(page.get_by_role("article")).to_have_count(2)


def test_reading_first_is_blind_on_every_page(page, second, server):
    number, _ = judged(server)
    open_case(second, number, "colleague")
    click_sign(second)
    expect(second.get_by_text("Signed: ragged shape")).to_be_visible()
    server.add_user("blind")
    users.set_read_first(server.store, "blind", True)
    open_case(page, number, "blind")
    expect(page.get_by_text("A colleague has signed this visit")).to_be_visible()
    assert not page.request.get(f"/own/case/{number}/report.json").ok
    click(page, "Save my reading and show the opinion")
    expect(refusal(page)).to_contain_text("Choose a diagnosis")
    page.goto(f"/patient?id={number}")
    expect(page.get_by_role("article")).to_contain_text("Signed by a colleague")
    page.goto("/worklist")
    show(page, "All")
    expect(rows(page).first).to_contain_text("Signed by a colleague")
    assert not re.search(
        "Suggests|agged|mooth|Urgent|athology", page.locator("table.rows").inner_text()
    )
    with server.store.write() as db:
        stopped = cases.add(db, cases.Order("a", "workstation", DEMO), "a.png", b"x", Context())
        judging.stop(db, stopped)
    page.goto(f"/case?id={stopped}")
    expect(page.get_by_text("Cancelled", exact=True)).to_be_visible()


def test_a_batch_gets_its_patients_and_lists_every_file(page, server):
    with server.store.write() as db:
        for _ in range(batches.PAGE):
            batches.add(db, "lead", DEMO, "batch")
    log_in(page, "lead")
    page.get_by_role("link", name="Batch").click()
    upload(page, "B9_L1.png", png(draw("ragged", 1000)))
    page.get_by_label("Pattern").fill("{patient}-{lesion}")
    page.get_by_label("Image tools only").check()
    click(page, "Judge these files")
    expect(refusal(page).first).to_contain_text("B9_L1.png: it does not fit the pattern")
    page.get_by_label("Pattern").fill("{patient}_{lesion}")
    click(page, "Judge these files")
    expect(said(page, "1 file accepted, of 1 patient")).to_be_visible()
    expect(page.get_by_text("Ready:")).to_have_count(0)
    expect(page.get_by_text("1 suggested")).to_be_visible()
    address = page.get_by_role("link", name="CSV").first.get_attribute("href")
    assert re.search(rf",\d+,B9,,L1,{TODAY}", page.request.get(address).text())
    click(page, "Earlier batches")
    expect(page.get_by_text("Page 2 of 2")).to_be_visible()
    click(page, "Later batches")
    users.set_read_first(server.store, "lead", True)
    expect(page.get_by_text("1 judged")).to_be_visible()
    assert not page.request.get(address).ok
    users.set_read_first(server.store, "lead", False)


def test_erasing_and_disabling_answer_truly(page, second, server):
    with server.store.write() as db:
        order = cases.Order("a", "workstation", DEMO, "tools")
        number = cases.add(db, order, "a.png", png(draw("smooth", 1020)), Context(group="GONE-1"))
    open_case(second, number, "colleague")
    expect(second.get_by_role("button", name="Correct details")).to_be_visible()
    log_in(page, "lead")
    page.get_by_role("link", name="System").click()
    page.get_by_label("Patient ID to erase").fill("GONE-1")
    page.get_by_label("The same ID again").fill("GONE-2")
    expect(page.get_by_label("a patient without a name, 1 visit")).to_be_checked()
    click(page, "Erase")
    expect(refusal(page)).to_contain_text("The two IDs differ")
    page.get_by_label("The same ID again").fill("GONE-1")
    click(page, "Erase")
    expect(said(page, "Erased 1 visit and 1 image")).to_be_visible()
    assert "`" not in page.inner_text("body")
    for label in ("Patient ID to erase", "The same ID again"):
        page.get_by_label(label).fill("GONE-1")
    click(page, "Erase")
    expect(refusal(page).filter(has_text="Nothing is stored")).to_be_visible()
    expect(page.get_by_text("Erased 1 visit")).to_have_count(0)
    expect(refusal(second)).to_contain_text("may have been erased")
    server.add_user("leaver")
    page.reload()
    click(page, "Disable")
    expect(refusal(page)).to_contain_text("Choose an account first")
    choose(page, "Account", "leaver")
    click(page, "Disable")
    expect(said(page, "leaver is disabled")).to_be_visible()
    for name, text in (("leaver", "One-time password for leaver"), ("lead", "your own password")):
        choose(page, "Account", name)
        click(page, "Reset the password")
        expect(page.get_by_text(text)).to_be_visible()
