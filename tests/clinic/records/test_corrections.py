"""Doubt about identity, corrections, moves and merges."""

import json
from dataclasses import replace
from datetime import date, timedelta

import pytest

from appliance.clinic import audit
from appliance.clinic.database.migrations import MIGRATIONS
from appliance.clinic.privacy.erasure import erase
from appliance.clinic.records import corrections, merging, patients, reports, reviews, visits
from appliance.domain import Context, Evidence, Filing, Refused
from appliance.domain.filing import names_match, sites_match
from tests.clinic.database.test_store import TASK, sign, user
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
    move,
    report,
    seen,
    submit,
)
from tests.support import run, suggested

BORN = date(1961, 1, 1)
ZOE = {"name": "Zoë Adams", "born": BORN, "sex": "female"}


def versions(store, number):
    with store.read() as db:
        return reports.of_visit(db, number)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Paul Smith", "Paula Smith", False),
        ("Ed", "Reed", False),
        ("Ann Lee", "Joanna Leeson", False),
        ("王明", "王小明", False),
        ("A", "Ann", False),
        ("Smith, John", "John A. Smith", True),
        ("J. Smith", "John Smith", True),
        ("Anne-Marie O'Brien", "OBRIEN^ANNE MARIE", True),
        ("Jörg Müller", "MUELLER^JOERG", True),
        ("王小明", "小明 王", True),
    ],
)
def test_names_match_by_whole_words(one, other, same):
    assert names_match(one, other) == names_match(other, one) == same


def test_body_sites_match_by_whole_words():
    assert not sites_match("ear", "forearm") and not sites_match("left ear", "right ear")
    assert sites_match("forearm", "Left forearm") and sites_match("L forearm", "forearm, left")


def test_another_person_under_a_known_id_is_doubtful_and_gets_nothing_of_the_record(store):
    own = add(store, site="back", **ZOE)
    first, second, third = (add(store, name=x) for x in ("Zoe Adam", "ADAM^ZOE", "Eve Jones"))
    stranger = visits.find(store, second)
    assert listed(store, "doubtful") == [first, third] and stranger.number == first
    assert (stranger.filing.born, stranger.context.sex, stranger.context.site) == (None,) * 3
    assert [(x["identity"], x["lesion"], x["patient"]["name"]) for x in exported(store)] == [
        ("confirmed", "L1", "Zoë Adams"),
        ("doubtful", "L1", "Zoe Adam"),
        ("doubtful", "L1", "Eve Jones"),
    ]
    with pytest.raises(Refused, match=r"on record as Zoë Adams.* another name"):
        sign(store, first)
    sign(store, third, "reject", note="Not ours")
    corrections.confirm(store, user(), first, seen(store, first))
    judge(store, first)
    confirmed = visits.find(store, first)
    assert confirmed.lesion == visits.find(store, own).lesion and confirmed.filing.born == BORN
    assert sign(store, first).label == "nevus" and not listed(store, "doubtful")


def test_a_doubtful_visit_can_show_that_the_record_is_wrong(store):
    signed = add(store, days_ago=9, **ZOE)
    sign(store, signed)
    married = add(store, name="Zoë Brown")
    corrections.confirm(store, user(), married, seen(store, married), as_record=True)
    assert [each.filing.name for each in versions(store, signed)] == ["Zoë Adams", "Zoë Brown"]


def test_another_person_with_the_same_id_is_split_off_by_their_issuer(store):
    add(store, **ZOE)
    other = add(store, name="Tom Brook", order=replace(ORDER, source="pacs:A"))
    with pytest.raises(Refused, match="Correct it in the PACS"):
        move(store, other, group="P2", name="Tom Brook")
    move(store, other, group="P1", issuer="SOUTH", name="Tom Brook")
    assert not listed(store, "doubtful")
    assert visits.find(store, add(store, name="Brook, Tom")).filing.issuer == "SOUTH"
    assert visits.find(store, add(store)).doubt == "issuer"
    with pytest.raises(Refused, match="Several patients have the ID"):
        erase(store, "a", "P1")


@pytest.mark.parametrize("told", [{"age": 75}, {"sex": "male"}, {"age": 35}])
def test_an_issuer_parts_a_visit_from_a_record_that_has_no_name(store, told):
    own = add(store, age=30, sex="female", days_ago=9)
    other = add(store, **told)
    move(store, other, group="P1", issuer="SOUTH", lesion="L1")
    first, second = (visits.find(store, number) for number in (own, other))
    assert (first.filing.issuer, first.context.age) == (None, 30)
    assert second.filing.issuer == "SOUTH" and not second.doubt
    assert first.patient != second.patient and first.lesion != second.lesion


def test_a_visit_with_an_issuer_and_another_age_is_another_patients(store):
    own = add(store, age=30)
    other = submit(store, [IMAGE], group="P1", issuer="SOUTH", age=75)
    assert [visits.find(store, each).filing.issuer for each in (own, other)] == [None, "SOUTH"]


def test_a_corrected_age_corrects_the_visits_that_contradict_it(store):
    numbers = [add(store, age=28, days_ago=731), add(store, age=30)]
    for age, expected in ((31, [28, 31]), (75, [73, 75])):
        correct(store, numbers[1], age=age)
        assert [visits.find(store, each).context.age for each in numbers] == expected


def test_a_visit_a_year_to_the_day_earlier_is_a_year_younger(store):
    numbers = [add(store, age=30, taken=date(year, 3, 1)) for year in (2022, 2023)]
    correct(store, numbers[1], age=75)
    assert [visits.find(store, each).context.age for each in numbers] == [74, 75]


def test_a_stray_copy_of_another_patients_image_is_taken_out_as_the_refusal_says(store):
    right = add(store, data=IMAGE)
    wrong = add(store, patient="P2")
    stray = add(store, patient="P2", data=IMAGE)
    with pytest.raises(Refused, match="move only that image, and leave the lesion empty"):
        move(store, stray, alone=True, group="P1", lesion="L1")
    apart = move(store, stray, alone=True, group="P1")
    for number in (apart, wrong):
        judge(store, number)
    sign(store, apart, "reject", note="A copy")
    assert sign(store, right).label == sign(store, wrong).label == "nevus"


def test_a_correction_issues_each_signed_report_again_and_stops_an_open_page(store):
    earlier, unsigned, number = (add(store, days_ago=n, **ZOE) for n in (2, 1, 0))
    sign(store, earlier)
    page = visits.find(store, unsigned).version
    stale = seen(store, number)
    assert correct(store, number, name="Zoë Adam") == ["name"]
    with pytest.raises(Refused, match="newer result, signature or detail"):
        reviews.add(store, user(), [TASK], unsigned, page, "accept", plan="excise")
    with pytest.raises(Refused, match="has changed"):
        corrections.correct(store, user(), number, stale, Context(), Filing())
    with pytest.raises(Refused, match="Nothing is changed"):
        correct(store, number)
    assert correct(store, number, born=date(1971, 1, 1)) == ["birth date", "age"]
    assert visits.find(store, unsigned).waiting  # its age has changed
    issued = versions(store, earlier)
    assert [(x.reason, x.filing.name, x.filing.born.year) for x in issued] == [
        ("signature", "Zoë Adams", 1961),
        ("correction", "Zoë Adam", 1961),
        ("correction", "Zoë Adam", 1971),
    ]
    assert issued[0].context.age - report(store, earlier).context.age == 10
    assert audit.verify(store).problem is None


def test_a_detail_that_arrives_later_changes_no_signed_report(store):
    sign(store, number := add(store, days_ago=5))
    add(store, **ZOE)
    assert report(store, number).patient_name is None and len(versions(store, number)) == 1


def test_a_moved_visit_takes_nothing_of_the_first_patient(store):
    fairness = Evidence(id="E1", tool="fairness", status="ok", summary="Recorded skin type II.")
    result = suggested("nevus").replace(evidence=(fairness,))
    data = film(PatientID="WRONG-77", PatientName="Wrong^Person")
    number = add(store, result, "WRONG-77", data=data, site="scalp", fitzpatrick=2)
    sign(store, number)
    sign(store, number, "pathology", "melanoma")
    assert move(store, number, group="NEW") == number
    text = report(store, number).model_dump_json()
    assert not any(x in text for x in ("Wrong", "WRONG", "1970", "male", "scalp", "skin type II"))
    assert report(store, number).assessment.context == Context(group="NEW")
    assert visits.find(store, number).pathology.label == "melanoma"
    assert "made with the earlier details" in visits.find(store, number).changes_since_signed[0]
    first, *_, last = versions(store, number)
    assert (first.context.group, last.reason) == ("WRONG-77", "move")
    assert first.patient != last.patient
    erase(store, "a", "WRONG-77")
    assert versions(store, number) == [last] and audit.verify(store).problem is None
    with store.read() as db:
        assert "wrong" not in "".join(db.iterdump()).casefold()


def test_a_moved_visits_report_has_no_correction_of_the_first_patient(store):
    sign(store, number := add(store, **ZOE))
    correct(store, number, born=date(1971, 1, 1))
    move(store, number, group="NEW", name="Eve Jones")
    correct(store, number, name="Eva Jones")
    assert "Erased 2 versions of a report" in (said := erase(store, "a", "P1"))
    assert "0 visits" not in said
    signature, moved, corrected = report(store, number).reviews
    assert signature.signs and "was moved" in moved.note and corrected.note == "Corrected: name."
    assert report(store, number).sequence == 4  # or its files could replace an earlier version's


def test_a_move_to_a_known_patient_needs_their_name_and_takes_their_record(store):
    add(store, patient="RIGHT", days_ago=9, site="back", **ZOE)
    number = add(store, site="scalp", sex="male")
    for typed, why in [
        ({"name": "Third Person"}, "on record as Zoë Adams"),
        ({}, "type their name too"),
        ({"name": "Zoe Adams", "lesion": "L1", "site": "scalp"}, "on record at: back"),
    ]:
        with pytest.raises(Refused, match=why):
            move(store, number, group="RIGHT", **typed)
    move(store, number, group="RIGHT", name="Zoe Adams")
    moved = visits.find(store, number)
    assert (moved.filing.lesion, moved.filing.born, moved.context.sex) == ("L2", BORN, "female")
    assert moved.waiting and moved.context.site is None


def test_a_move_to_another_lesion_leaves_its_body_site(store):
    back, number = add(store, site="back", days_ago=3), add(store, lesion="L2", site="shin")
    move(store, number, group="P1", lesion="L1")
    assert [visits.find(store, n).context.site for n in (back, number)] == ["back"] * 2


@pytest.mark.parametrize("which", [0, 1])
def test_one_wrong_image_leaves_a_signed_visit(store, which):
    images = add(store, **ZOE), add(store)
    sign(store, images[0])
    sign(store, images[0], "pathology", "melanoma")
    moved = visits.find(store, move(store, images[which], alone=True, group="P2"))
    stays = visits.find(store, images[0])
    assert (stays.number, [x.id for x in stays.images]) == (images[0], [images[1 - which]])
    assert stays.signature and stays.pathology and stays.filing.name == "Zoë Adams"
    assert (
        versions(store, stays.number)[-1].reason == "image" and not report(store, images[0]).views
    )
    assert moved.waiting and not moved.reviews and moved.filing.born is None
    assert moved.number == moved.lead.id != stays.number and audit.verify(store).problem is None
    judge(store, moved.number)


def test_an_untouched_visit_joins_the_one_of_that_day_and_its_number_leads_there(store):
    first, second = add(store), add(store, lesion="L2")
    assert move(store, second, group="P1", lesion="l1") == first
    assert listed(store) == [first] and visits.find(store, second).number == first


def test_typed_details_that_contradict_a_header_or_the_record_are_refused(store):
    for typed, field in [
        ({"group": "P2"}, "Patient ID"),
        ({"age": 30}, "age"),
        ({"sex": "female"}, "sex"),
        ({"name": "Maria Garcia"}, "name"),
        ({"born": date(1970, 1, 2)}, "birth date"),
    ]:
        with pytest.raises(Refused, match=f"another {field} than"):
            submit(store, [film()], **typed)
    submit(store, [IMAGE], group="P1", name="Paula Reed", site="forearm")
    for typed, why in [
        ({"name": "Paul Reed"}, "on record as Paula Reed"),
        ({"lesion": "L1", "site": "ear"}, "is on record at: forearm"),
        ({"group": "unknown"}, "no patient's ID"),
    ]:
        with pytest.raises(Refused, match=why):
            submit(store, [IMAGE], **{"group": "p1"} | typed)
    assert len(listed(store)) == 1


def test_one_file_under_two_patients_cannot_be_signed_until_one_is_rejected(store):
    def twins(number):
        return list(visits.find(store, number).shares_file_with)

    first, second = (add(store, patient=patient, data=IMAGE) for patient in ("P1", "P2"))
    add(store, days_ago=1, data=IMAGE)
    assert (twins(first), twins(second)[0]) == ([second], first)
    with pytest.raises(Refused, match=f"Visit {first} has this very file"):
        move(store, second, group="P1", lesion="L1")
    with pytest.raises(Refused, match=f"Visit {second} has one of these very files"):
        sign(store, first)
    sign(store, second, "reject", note="Not theirs")
    assert not twins(first) and sign(store, first)
    assert not listed(store, "doubtful")
    assert {line["identity"] for line in exported(store)} == {"confirmed"}


@pytest.mark.parametrize("settled_by", ["move", "merge"])
def test_one_file_under_two_patients_is_a_doubtful_identity_until_it_is_settled(store, settled_by):
    first, second = (add(store, patient=patient, data=IMAGE) for patient in ("P1", "P2"))
    add(store, patient="P3")
    assert listed(store, "doubtful") == [first, second]
    assert [line["identity"] for line in exported(store)] == ["doubtful", "doubtful", "confirmed"]
    if settled_by == "move":
        move(store, second, group="P1", lesion="L2")
    else:
        merging.merge(store, user(), *(visits.find(store, x).patient for x in (second, first)))
    assert not listed(store, "doubtful")
    assert {line["identity"] for line in exported(store)} == {"confirmed"}


def test_an_age_without_a_birth_date_goes_on_to_the_next_visit_and_to_a_moved_one(store):
    add(store, age=30, days_ago=800)
    moved = add(store, patient="P2", age=70, days_ago=400)
    move(store, moved, group="P1", lesion="L2")
    later = submit(store, [IMAGE], group="P1", lesion="L1")
    assert [visits.find(store, number).context.age for number in (moved, later)] == [31, 32]


def test_another_id_with_the_same_name_and_birth_date_is_found(store):
    add(store, **ZOE)
    add(store, patient="P2", name="ADAMS^ZOE", born=BORN)
    add(store, patient="TWIN", name="Eva Adams", born=BORN)
    with store.read() as db:
        found = patients.namesakes(db, patients.only_one(db, "P1"))
    assert [each.identifier for each in found] == ["P2"]


def test_a_merge_and_its_undoing(store):
    kept = add(store, site="back", **ZOE)
    signed = add(store, patient="OLD", site="shin", name="Zoë Brown")
    sign(store, signed)
    add(store, patient="MAN", sex="male")
    before = exported(store)
    assert "another sex" in run("records", "merge", "MAN", "P1", "--yes").stderr
    assert run("records", "merge", "old", "P1", "--yes").returncode == 0
    later = add(store, patient="OLD", name="Zoë Brown")
    lines = [json.loads(line) for line in run("records", "export").stdout.splitlines()]
    assert [(x["patient"]["name"], x["lesion"], x["site"]) for x in lines if x["site"]] == [
        ("Zoë Adams", "L1", "back"),
        *[("Zoë Adams", "L1 of OLD", "shin")] * 2,
    ]
    assert listed(store, text="adams") == [later, signed, kept]
    assert report(store, signed).context.group == "P1"
    with store.read() as db:
        old = patients.only_one(db, "OLD")
    merging.undo(store, user(), old.id)
    assert exported(store)[:3] == before and visits.find(store, later).context.group == "OLD"
    assert [x.context.group for x in versions(store, signed)] == ["OLD", "P1", "OLD"]
    assert report(store, signed).filing.taken == TODAY and audit.verify(store).problem is None


def test_an_age_far_from_every_earlier_visit_is_doubted_unless_the_name_agrees(store):
    add(store, age=10, name="Ida Arden", days_ago=3653)
    with pytest.raises(Refused, match=r"Ida Arden, aged about 20\. This visit gives another age"):
        submit(store, [IMAGE], group="P1", age=78)
    assert visits.find(store, add(store, age=78, lesion="L2")).doubt == "details"
    assert visits.find(store, add(store, born=date(1940, 1, 1), lesion="L2")).doubt == "details"
    assert not visits.find(store, add(store, age=35, lesion="L3")).doubt
    assert not visits.find(store, add(store, age=78, name="Ida Arden", lesion="L4")).doubt


@pytest.mark.parametrize(
    ("told", "as_record", "ages"),
    [
        ({"age": 70}, False, [28, 30]),
        ({"born": TODAY - timedelta(70 * 366)}, False, [28, 30]),
        ({"age": 70}, True, [68, 70]),
        ({"born": TODAY - timedelta(70 * 366)}, True, [68, 70]),
    ],
)
def test_settling_a_doubted_age_leaves_the_patient_with_one_age(store, told, as_record, ages):
    earlier = add(store, age=28, days_ago=731)
    doubted = add(store, **told)
    corrections.confirm(store, user(), doubted, seen(store, doubted), as_record)
    found = [visits.find(store, number) for number in (earlier, doubted)]
    assert [visit.context.age for visit in found] == ages
    assert [visit.waiting for visit in found] == [as_record, not as_record]  # judged again


def test_an_upgrade_finds_shared_files_and_puts_routine_visits_last(store, home):
    unsure = suggested("nevus").replace(
        status="deferred", label=None, reasons=["ambiguous"], explanations=[""]
    )
    routine = add(store, unsure.replace(triage="routine"), data=IMAGE)
    handed_back = add(store, unsure, patient="P2", data=IMAGE)
    with store.write() as db:  # as version 8 had it
        for table in ("cases", "visits"):
            db.execute(f"UPDATE {table} SET rank = 2")
        db.execute("DROP INDEX cases_repeated")
        db.execute("DROP INDEX audit_by_action")
        db.execute("ALTER TABLE cases DROP COLUMN repeated")
        for step in MIGRATIONS[8]:
            step(db, home)
    assert listed(store, "unsigned") == [handed_back, routine]
    assert listed(store, "doubtful") == [routine, handed_back]
