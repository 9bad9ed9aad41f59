"""Visits: one signature, plans, pathology and search."""

import io
from dataclasses import replace
from datetime import date, timedelta
from unittest.mock import Mock, patch

import pytest
from fhir.resources.diagnosticreport import DiagnosticReport
from PIL import ExifTags, Image
from pypdf import PdfReader

from appliance.clinic import audit
from appliance.clinic.database import files
from appliance.clinic.delivery.pdf import as_pdf
from appliance.clinic.intake import submission
from appliance.clinic.privacy.erasure import erase
from appliance.clinic.records import (
    cases,
    judging,
    outcomes,
    pathology,
    pictures,
    results,
    reviews,
    visits,
    worklist,
)
from appliance.clinic.records.worklist import Filter
from appliance.clinic.workups import charts
from appliance.domain import Context, Filing, Refused
from appliance.domain.chart import Chart, ChartEntry, Step
from appliance.evaluation.synthetic import draw
from appliance.imaging.raster import read_raster
from appliance.ui.pages.sign_form import review_date
from tests.clinic.database.test_store import DEFERRED, TASK, sign, user
from tests.clinic.delivery.reading import fhir_of
from tests.clinic.records.clinic import (
    IMAGE,
    ORDER,
    TODAY,
    add,
    correct,
    exported,
    film,
    judge,
    listed,
    picture,
    report,
    submit,
)


def test_a_lesions_images_of_one_day_are_one_visit_with_one_signature(store):
    first, second, other = add(store), add(store, lesion="l 1"), add(store, lesion="L2")
    earlier, unnamed = add(store, days_ago=90), [add(store, lesion=None) for _ in range(2)]
    assert sorted(listed(store)) == [first, other, earlier, *unnamed]
    sign(store, second)
    assert [image.id for image in visits.find(store, first).images] == [first, second]
    assert listed(store, "signed") == [first] and audit.verify(store).problem is None
    assert cases.find(store, add(store)).visit != first  # nothing joins what is signed
    pdf = PdfReader(io.BytesIO(as_pdf(report(store, second))))
    text = "".join(page.extract_text() for page in pdf.pages)
    assert all(part in text for part in ("Lesion: L1", "Plan: excise", "Image 2"))


def test_pathology_stays_when_another_image_joins_or_the_first_is_erased(store):
    close_up = add(store, order=replace(ORDER, task="skin-photo"))
    sign(store, close_up, "pathology", "melanoma")
    dermoscopy = add(store, "melanoma")
    assert exported(store)[0]["pathology"]["label"] == "melanoma"
    sign(store, dermoscopy, "amend", "melanoma")
    erase(store, "a", case=close_up)
    assert listed(store) == [close_up] and report(store, dermoscopy).pathology.label == "melanoma"
    assert audit.verify(store).problem is None


def test_a_visit_that_is_cancelled_after_its_first_image_offers_nothing(store):
    number = add(store)
    submit(store, [picture()], group="P1", lesion="L1")
    visits.cancel(store, "a", number)
    assert listed(store, "failed") == [number] and exported(store)[0]["status"] is None
    with pytest.raises(Refused, match="no suggestion"):
        sign(store, number)
    visits.judge_again(store, "a", number)
    assert [image.state for image in visits.find(store, number).images] == ["waiting"] * 2


def test_the_most_serious_result_of_any_image_leads_and_a_milder_one_cannot_be_accepted(store):
    number = add(store)
    added = add(store, "melanoma", order=replace(ORDER, task="other", follows=number))
    visit = visits.find(store, number)
    assert (visit.lead.id, visit.most_serious.id, visit.status) == (number, added, "deferred")
    with pytest.raises(Refused, match="no suggestion"):
        sign(store, number)


def test_a_review_counts_from_the_visit():
    assert review_date("3 months", date(2025, 11, 30)) == date(2026, 2, 28)


def test_a_known_patients_lesion_needs_a_sound_plan(store):
    number = add(store, days_ago=100)
    for plan, due, why in [
        (None, None, "Choose a plan"),
        ("review", None, "Give the date"),
        ("excise", TODAY, "only for the plan"),
        ("review", TODAY - timedelta(1), "has passed"),
        ("review", TODAY + timedelta(4000), "over ten years"),
    ]:
        with pytest.raises(Refused, match=why):
            sign(store, number, plan=plan, due=due)
    with pytest.raises(Refused, match="To discharge melanoma"):
        sign(store, number, "amend", "melanoma", plan="discharge")
    with pytest.raises(Refused, match="marked urgent"):
        sign(store, add(store, "melanoma", lesion="L2"), "amend", "nevus", plan="discharge")
    assert sign(store, add(store, patient=None, lesion=None)).plan is None


def test_a_red_flag_is_not_discharged_without_a_note(store):
    number = add(store, history="Lips and tongue swelling, and wheezing")
    with pytest.raises(Refused, match="has a red flag"):
        sign(store, number, plan="discharge")
    assert sign(store, number, plan="discharge", note="Seen in the emergency department").red_flags


@pytest.mark.parametrize(
    ("action", "answer", "is_refused"),
    [
        ("test", "Melanoma, Breslow 1.2 mm", True),
        ("test", "A nevus of 4 mm", False),
        ("ask", "Her mother had a melanoma", False),
    ],
)
def test_a_serious_result_in_the_workup_is_not_signed_over(store, action, answer, is_refused):
    number = add(store)
    entry = ChartEntry(text="Punch biopsy", reason="", answer=answer)
    step = Step(action=action, requests=[entry], entered=True, author="rule")
    with store.write() as db:
        charts.save(db, number, Chart(vignette="", steps=[step]))
    if is_refused:
        with pytest.raises(Refused, match='"Punch biopsy" mentions melanoma'):
            sign(store, number, plan="discharge")
    assert sign(store, number, plan="excise" if is_refused else "discharge").label == "nevus"


def test_a_signature_is_amended_without_moving_a_review_that_has_fallen_due(store):
    sign(store, number := add(store), plan="review", due=TODAY)
    with patch.object(reviews, "date", Mock(today=lambda: TODAY + timedelta(9))):
        assert sign(store, number, "amend", "melanoma", plan="review", due=TODAY).due == TODAY
        with pytest.raises(Refused, match="has passed"):
            sign(store, number, "amend", "nevus", plan="review", due=TODAY + timedelta(1))


def test_a_review_is_overdue_until_the_lesion_is_seen_again(store):
    number = add(store, lesion=None, days_ago=100)
    sign(store, number, plan="review", due=TODAY)
    assert not listed(store, "overdue")
    with store.write() as db:
        db.execute("UPDATE visits SET due = date(due, '-1 day')")
        order = replace(ORDER, task="other")
        told = Context(group="P1"), Filing(lesion="L1", taken=TODAY - timedelta(1))
        unreadable = submission.take_in(db, order, "a.jpg", b"text", *told).image
        results.save(db, unreadable, DEFERRED, None)
    add(store, lesion="another")
    assert listed(store, "overdue") == [number]
    later = add(store, lesion=cases.find(store, number).filing.lesion)
    assert not listed(store, "overdue")
    with pytest.raises(Refused, match="why this visit needs none"):
        sign(store, later, "reject")
    sign(store, later, "reject", note="A duplicate")
    assert listed(store, "overdue") == [number]


def test_pathology_is_awaited_and_a_contradiction_stays_listed_until_it_is_signed_again(
    store, tmp_path
):
    sign(store, add(store, days_ago=90), plan="review", due=TODAY)
    number, _ = add(store), add(store)
    sign(store, number, plan="excise", note="Even network")
    assert listed(store, "awaited") == [number]
    (table := tmp_path / "lab.csv").write_text("patient_id,lesion,result\nP1,l1,melanoma\n")
    matches, _ = pathology.match_results(store, TASK, table)
    said = pathology.record_results(store, user(), TASK, matches)
    assert f"contradicts the signature of visit {number}" in said
    assert (listed(store, "awaited"), listed(store, "differs")) == ([], [number])
    resource = fhir_of(store, number)
    DiagnosticReport.model_validate(resource)
    assert (resource["status"], resource["conclusionCode"][0]["text"]) == ("amended", "melanoma")
    assert (
        resource["conclusion"].startswith("Pathology: melanoma")
        and "contradicts" in resource["conclusion"]
    )
    sign(store, number, "amend", "melanoma", plan="excise")
    resource = fhir_of(store, number)
    assert resource["status"] == "amended" and "contradicts" not in resource["conclusion"]
    assert resource["contained"][0]["valueCodeableConcept"]["text"] == "melanoma"
    assert not listed(store, "differs") + listed(store, "awaited")


def test_a_signature_that_pathology_came_before_or_a_rejection_is_listed_too(store):
    first, rejected, _ = add(store), add(store, lesion="L2"), add(store)
    sign(store, first, "pathology", "melanoma")
    sign(store, first)
    sign(store, rejected, "reject", note="Unsure")
    sign(store, rejected, "pathology", "melanoma")
    assert listed(store, "differs") == [first, rejected]
    assert len({x.visit for x in outcomes.confirmed_cases(store, TASK.name)}) == 2
    assert outcomes.track_record(store, TASK.name, False)[0]["cases"] == 2


def test_a_red_flag_leads_the_worklist_and_is_reported_as_the_signer_saw_it(store):
    urgent, number = add(store, "melanoma"), add(store, lesion="L2")
    assert listed(store, "unsigned") == [urgent, number]

    def tell(history):
        correct(store, number, history=history)
        judge(store, number)
        return listed(store, "unsigned"), listed(store, "unsigned", blind="b")

    assert tell("Chest pain") == ([number, urgent],) * 2
    assert tell("No chest pain") == ([urgent, number],) * 2
    tell("Short of breath")
    sign(store, number)
    correct(store, number, history="Itchy")  # as a later rule might also read it
    flags = report(store, number).red_flags
    assert [flag.words for flag in flags] == ["short of breath"]


def test_the_history_of_each_image_is_its_visits(store):
    number = add(store, history="Itchy.")
    add(store, history="Crushing chest pain.")
    add(store, history="Itchy.")
    assert visits.find(store, number).context.history == "Itchy.\nCrushing chest pain."
    assert add(store, history="x" * 4000) in listed(store)  # a visit of its own, and nothing is cut


def test_another_diagnosis_goes_by_its_name(store):
    number = add(store)
    with pytest.raises(Refused, match="Name the other"):
        sign(store, number, "amend", "other", note="a note")
    sign(store, number, "amend", "other", other="Merkel cell carcinoma")
    resource = fhir_of(store, number)
    assert resource["conclusionCode"] == [{"text": "Merkel cell carcinoma"}]
    assert sign(store, number, "amend", "other", other="Melanoma").label == "melanoma"


def test_a_file_that_gave_no_picture_gets_no_diagnosis(store):
    with store.write() as db:
        broken = cases.add(db, ORDER, "b.txt", b"text", Context(group="P1"), Filing(lesion="L1"))
        judging.stop(db, broken)
    for kind in ("amend", "pathology", "first_read"):
        with pytest.raises(Refused, match="no picture"):
            sign(store, broken, kind, "nevus")
    sign(store, broken, "reject")


def test_a_visit_is_one_patients_and_is_known_on_arrival(store):
    with pytest.raises(Refused, match="another Patient ID"):
        submit(store, [film(), film(PatientID="P2")])
    number = submit(store, [IMAGE, film(PixelSpacing=[0.25, 0.25])], age=55, name="jose garcia")
    photo, other = visits.find(store, number).images
    assert (photo.context.group, photo.filing.lesion) == ("P1", "L1")
    assert photo.filing.taken == date(2026, 1, 1)
    assert (photo.filing.width_mm, other.filing.width_mm) == (None, 16)
    later = cases.find(store, submit(store, [IMAGE], group="p1"))
    assert (later.filing.lesion, later.patient_name) == ("L2", "jose garcia")
    assert later.context.age == TODAY.year - 1970


def test_an_image_width_is_one_images(store):
    with pytest.raises(Refused, match="its own width"):
        submit(store, [picture(), picture()], width_mm=20)
    first, _ = add(store), add(store)
    correct(store, first, width_mm=20)
    assert [x.filing.width_mm for x in visits.find(store, first).images] == [20, None]


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("Smith John", ["John Smith", "Smith, John", " SMITH^john\u00a0", "smi"]),
        ("José O'Brien-Sørensen", ["jose", "Jose\u0301", "obrien", "O\u2019Brien sorensen"]),
        ("Jörg Müller", ["Mueller", "joerg muller", "MÜLLER"]),
        ("MUELLER^JOERG", ["Müller", "Jo\u0308rg"]),
        ("王 小明", ["王小明", "王\u3000小明", "小明\u200b"]),
    ],
)
def test_search_finds_a_name_however_it_is_typed(store, name, texts):
    add(store, patient="X", name="Joan Smyth")
    number = add(store, patient="AB-123", name=name, born=date(1970, 12, 31))
    for text in [*texts, "ab123", "1970-12-31", "31.12.1970", f"#{number}"]:
        assert listed(store, text=text) == [number], text
    found = worklist.search(store, Filter("signed", text=texts[0]))
    assert (found.total, found.elsewhere) == (0, 1)


def test_a_blind_readers_lists_are_the_same_whatever_the_opinions(store):
    blind = replace(user("b"), read_first=True)
    numbers = [
        add(store, said, patient=f"P{n}")
        for n, said in enumerate(["nevus", DEFERRED, "melanoma", "nevus"])
    ]
    sign(store, numbers[3], plan="excise")
    assert listed(store, "unsigned", blind="b") == numbers[:3]
    for view in ("deferred", "suggested", "awaited"):
        assert listed(store, view) and not listed(store, view, blind="b")
    assert not any(worklist.search(store, Filter(blind="b")).follow_up.values())
    assert visits.find(store, numbers[3]).hidden_from(blind)
    sign(store, numbers[3], "first_read", "nevus", "b")
    assert listed(store, "awaited", blind="b") == [numbers[3]]
    assert not visits.find(store, numbers[3]).hidden_from(blind)


def test_a_jpeg_is_stored_no_larger_than_it_came_and_without_its_metadata(store):
    tags, file = Image.Exif(), io.BytesIO()
    tags[ExifTags.Base.Orientation], tags[ExifTags.Base.Artist] = 6, "MARKER"
    draw("ragged", 1).resize((1500, 1000)).save(
        file, "JPEG", exif=tags, comment="MARKER", xmp=b"MARKER"
    )
    number, judged = (
        add(store, data=file.getvalue() + b"MARKER"),
        read_raster(io.BytesIO(file.getvalue())),
    )
    with store.read() as db:
        kept = files.read(store.home, db.execute("SELECT file FROM images").fetchone()[0])
    assert len(kept) < len(file.getvalue()) and b"MARKER" not in kept + pictures.thumbnail(
        store, number
    )
    assert pictures.picture(store, number).digest == judged.digest
    shown = Image.open(io.BytesIO(pictures.image(store, number).data), formats=["PNG"])
    assert shown.size == (1000, 1500) and shown.tobytes() == judged.image.tobytes()
