"""Putting details right. A signed visit that this touches gets a new version of its report."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from appliance.clinic import audit
from appliance.clinic.accounts.users import User
from appliance.clinic.database.connection import Db, Store
from appliance.clinic.jobs import job_queue
from appliance.clinic.records import filing, identity, judging, patients, reviews, summary, visits
from appliance.clinic.records.cases import StoredCase
from appliance.clinic.records.reports import Cause
from appliance.clinic.records.visits import Visit
from appliance.domain import Context, Filing, Refused
from appliance.domain.filing import is_placeholder

NAMES = {
    "group": "patient", "issuer": "issuer", "name": "name", "born": "birth date", "age": "age",
    "sex": "sex", "lesion": "lesion", "site": "body site", "fitzpatrick": "skin type",
    "history": "history", "taken": "date", "width_mm": "image width", "image_type": "image type",
}  # fmt: skip
JUDGED_WITH = {"age", "sex", "site", "fitzpatrick", "history", "image_type"}
CHANGED = "The visit has changed since this form was opened. Open the form again."
ADVICE = {
    "details": (
        "Check the ID, or correct the record on one of their visits. "
        'For another person with the same ID, fill in "ID issued by".'
    ),
    "site": "For a new lesion, leave its name empty.",
    "garbled": "Type it again.",
    "issuer": (
        "Give the name, the birth date or the issuer too. If the right record has none of these, "
        'first add its name with "Correct details" on one of their visits.'
    ),
}


def check_possible(context: Context, filed: Filing) -> None:
    """Refuse typed details that cannot be true of anyone."""
    if filed.taken and filed.taken > date.today():
        raise Refused("The visit's date is in the future.")
    if (age := filed.age) is not None and not 0 <= age <= patients.OLDEST:
        raise Refused("The birth date cannot be right.")
    if age is not None and context.age is not None and abs(context.age - age) > 1:
        raise Refused(
            f"The birth date gives an age of {age}, but the Age field or the DICOM header gives "
            f"{context.age:g}."
        )


def check_details(db: Db, context: Context, filed: Filing) -> None:
    """Refuse typed details that cannot be true, or that contradict the record."""
    check_possible(context, filed)
    if context.group and is_placeholder(context.group):
        raise Refused(f'"{context.group}" is no patient\'s ID. Leave it empty if it is not known.')
    if (filed.lesion or filed.issuer) and not context.group:
        raise Refused("Give the Patient ID too. A lesion and an issuer belong to one.")
    if (found := identity.match(db, context, filed)).doubt:
        raise Refused(f"{found.why} {ADVICE.get(found.doubt, '')}".strip())


def correct(
    store: Store, user: User, number: int, seen: str, context: Context, filed: Filing
) -> list[str]:
    """Correct the details of an image and its visit, and return which have changed.

    A name, birth date, age or sex is the patient's and a body site the lesion's, in all their visits.
    The ID and the lesion stay: to change those is a move.
    """
    with store.write() as db:
        visit = unchanged(db, number, seen)
        image = next((each for each in visit.images if each.id == number), visit.lead)
        was = image.filing
        filed = filed.replace(lesion=was.lesion, issuer=was.issuer, taken=filed.taken or was.taken)
        context = context.replace(group=image.context.group)
        if was.born and context.age == image.context.age:  # it came from the birth date
            context = context.replace(age=None)
        check_possible(context, filed)
        with changing(db, user, touched(db, visit), "correction") as changed:
            _write(db, visit, image, context, filed)
        if not changed:
            raise Refused("Nothing is changed.")
    return changed.get(visit.number, [])


def _write(db: Db, visit: Visit, image: StoredCase, context: Context, filed: Filing) -> None:
    own = filing.row_of(db, visit.number)["patient"]
    if visit.patient and not visit.doubt:
        patients.set_details(db, visit.patient, filed.name, filed.born, context.sex)
        if not filed.born and context.age is not None and context.age != visit.context.age:
            day = filed.taken or date.today()
            patients.set_age_on(db, visit.patient, context.age, day, identity.AGE_SLACK)
        if visit.lesion and context.site != visit.context.site:
            patients.set_site(db, visit.lesion, context.site)
        site = filing.row_of(db, visit.number)["site"] if visit.lesion else context.site
        where = filing.Place(own, visit.lesion, None, str(filed.taken), site=site)
    else:
        where = filing.as_told(own, visit.doubt, context, filed)
    filing.save_place(db, visit.number, where)
    filing.save_context(db, visit.number, context)
    query = "UPDATE cases SET width_mm = ?, image_type = ? WHERE id = ?"
    db.execute(query, (filed.width_mm, context.image_type, image.id))


def confirm(store: Store, user: User, number: int, seen: str, as_record: bool = False) -> None:
    """Settle that a doubtful visit is the patient's whose ID it came with.

    It takes the record's details. With `as_record` the record was wrong, and takes the visit's.
    """
    with store.write() as db:
        visit = unchanged(db, number, seen)
        if not (visit.doubt and visit.patient):
            raise Refused("This visit's identity is not in doubt, or it came with no ID.")
        if visit.doubt == "issuer":
            raise Refused("Several patients have this ID. Move the visit to the right one.")
        context = visit.context
        filed = visit.filing
        own = patients.load(db, filing.row_of(db, visit.number)["patient"])
        person = patients.load(db, visit.patient)
        is_legible = as_record or visit.doubt != "garbled"
        is_other_age = identity.other_age(db, person, context, filed) is not None
        born = filed.born if as_record or not is_other_age else None
        told = filed.name if is_legible else None, born, context.sex
        recorded = person.name, person.born, person.sex
        preferred, other = (told, recorded) if as_record else (recorded, told)
        details: list[Any] = [a or b for a, b in zip(preferred, other, strict=True)]
        with changing(db, user, touched(db, visit), "correction"):
            patients.set_details(db, person.id, *details)
            if is_other_age:
                _settle_age(db, visit, person.id, as_record)
            where = filing.under(db, own, context.site, filed)
            if as_record and where.lesion and context.site:
                patients.set_site(db, where.lesion, context.site)
            filing.save_place(db, visit.number, where)
        if not visit.signature and visit.doubt == "header":  # it was not judged
            judging.queue_as_before(db, visit.number, user.name)
        audit.record(db, user.name, "identity confirmed", visit.number, as_record=as_record)


def _settle_age(db: Db, visit: Visit, person: int, as_record: bool) -> None:
    """A record without a birth date has its age in its visits, so the wrong side's are corrected."""
    day = visit.filing.taken or date.today()
    if not as_record:
        aged = patients.with_age(db, person, visit.context.replace(age=None), day)
        filing.save_context(db, visit.number, aged)
    elif visit.context.age is not None:
        patients.set_age_on(db, person, visit.context.age, day, identity.AGE_SLACK)


def put_in_doubt(db: Db, number: int, doubt: identity.IdentityDoubt) -> None:
    """Take a visit out of its lesion, until a person has said whose it is."""
    visit = visits.load(db, number)
    own = filing.row_of(db, visit.number)["patient"]
    filing.save_place(db, visit.number, filing.as_told(own, doubt, visit.context, visit.filing))
    summary.update_followed(db, visit.lesion)
    audit.record(db, audit.SYSTEM, "identity doubted", visit.number, why=doubt)


def unchanged(db: Db, number: int, seen: str) -> Visit:
    """Load a visit. Raises Refused if a colleague has changed what the form showed."""
    visit = visits.load(db, number)
    if seen != visit.details_version:
        raise Refused(CHANGED)
    return visit


def touched(db: Db, visit: Visit) -> list[int]:
    """The visits whose details can change with this one's."""
    return patients.visits_of(db, visit.patient) if visit.patient else [visit.number]


@contextmanager
def changing(
    db: Db, user: User, numbers: list[int], reason: Cause
) -> Iterator[dict[int, list[str]]]:
    """Follow up whatever the block changes in these visits' details.

    A signed visit's report is issued again, and an unsigned one is judged again if that could
    matter. Afterwards, the yielded mapping names each visit's changed details.
    """
    before = [visits.load(db, number) for number in numbers]
    changed: dict[int, list[str]] = {}
    yield changed
    for old in before:
        new = visits.load(db, old.number)
        summary.update(db, new.number)
        if not (fields := _changed_fields(old, new)):
            continue
        said = changed[new.number] = [NAMES[field] for field in fields]
        note = _note(reason, fields)
        reviews.note_change(db, user.name, user.full_name, new.number, reason, note)
        if not new.signature and JUDGED_WITH & set(fields):
            judging.queue_as_before(db, new.number, user.name, job_queue.INTERACTIVE)
        action = "moved" if reason == "move" else "corrected"
        audit.record(db, user.name, action, new.number, changed=said)


def _note(reason: Cause, fields: list[str]) -> str:
    """Say what has happened to a signed visit. It quotes no value, which may be another patient's."""
    if reason == "move":
        whither = "patient" if {"group", "issuer"} & set(fields) else "lesion or date"
        note = f"The visit was moved to another {whither}."
    elif reason == "merge":
        note = "Its patient's record was merged with another, or that was undone."
    else:
        note = f"Corrected: {', '.join(NAMES[field] for field in fields)}."
    if JUDGED_WITH & set(fields):
        note += " The appliance's result was made with the earlier details."
    return note


def _changed_fields(old: Visit, new: Visit) -> list[str]:
    pairs = [
        (dict(then.context) | dict(then.filing), dict(now.context) | dict(now.filing))
        for then, now in zip(old.images, new.images, strict=True)
    ]
    return [field for field in NAMES if any(then[field] != now[field] for then, now in pairs)]
