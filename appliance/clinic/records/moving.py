"""Moves a visit, or one of its images, to the patient and lesion that it belongs to."""

from datetime import date

from appliance.clinic import audit
from appliance.clinic.accounts.users import User
from appliance.clinic.database.connection import Db, Store
from appliance.clinic.records import (
    cases,
    corrections,
    filing,
    identity,
    judging,
    patients,
    pictures,
    removal,
    summary,
    visits,
)
from appliance.clinic.records.cases import StoredCase
from appliance.clinic.records.filing import Place
from appliance.clinic.records.visits import Visit
from appliance.clinic.workups import charts
from appliance.domain import Context, Filing, Refused

# Those of the patient: name, ID, issuer, birth date and sex.
PATIENT_TAGS = ("00100010", "00100020", "00100021", "00100030", "00100040")
REJECT_APART = (
    "To take this copy out, move only that image, and leave the lesion empty. "
    "Then reject the new visit that it is in."
)


def move(
    store: Store,
    user: User,
    number: int,
    seen: str,
    context: Context,
    filed: Filing,
    alone: bool = False,
    has_lesion: bool = False,
) -> int:
    """File a visit under these details, and return the number of the visit that it is then in.

    With `alone`, only the image of this number moves. Another patient gets what was typed and
    what their own record has, and nothing of the first patient's.
    """
    with store.write() as db:
        visit = corrections.unchanged(db, number, seen)
        image = next((each for each in visit.images if each.id == number), None)
        if alone and (not image or image.state == "workup"):
            raise Refused("Choose the image that is to move.")
        leaving = image if alone and len(visit.images) > 1 else None
        images = [leaving] if leaving else list(visit.images)
        filed = filed.completed(Filing(taken=visit.filing.taken))
        where, same_person = _destination(db, visit, images, context, filed, has_lesion)
        is_there = where == filing.place_of(filing.row_of(db, visit.number))
        if is_there and (where.lesion or not leaving):
            raise Refused("It is filed there already. Give another patient, lesion or date.")
        _check_not_there(db, visit, images, where)
        if leaving:
            kept = visit.context if same_person else Context()
        else:
            # The history describes the lesion. The rest may have come from the first patient.
            theirs = same_person or visit.came_with_its_details
            kept = visit.context if theirs else Context(history=visit.context.history)
        if where.patient:
            kept = patients.with_age(db, where.patient, kept, date.fromisoformat(where.taken))
        if leaving:
            moved = _move_image(db, user, visit, leaving, where, kept)
        else:
            moved = _move_visit(db, user, visit, where, kept)
        if not same_person:
            _forget_patient(db, moved, images)
        summary.update_followed(db, visit.lesion)
        patients.remove_if_unused(db, visit.patient)
    return moved


def _destination(
    db: Db,
    visit: Visit,
    images: list[StoredCase],
    context: Context,
    filed: Filing,
    has_lesion: bool,
) -> tuple[Place, bool]:
    """The place that the typed details name, and whether it is with the visit's present patient."""
    if _names_a_stranger(db, visit, context, filed):
        patients.add(db, context.group or "", filed.issuer)
    corrections.check_details(db, context, filed)
    found = identity.match(db, context, filed)
    same_person = found.patient is not None and found.patient.person == visit.patient
    if found.patient and (visit.doubt or not same_person):
        _check_named(patients.load(db, found.patient.person), filed)
    _check_pacs(images, context, same_person)
    if has_lesion and context.group and not filed.lesion:
        filed = filed.replace(lesion=patients.new_lesion_name(db, context.group))
    if same_person and not (visit.lesion or found.lesion or context.site):
        context = context.replace(site=visit.context.site)  # its first lesion is where it was
    return filing.place(db, context, filed), same_person


def _names_a_stranger(db: Db, visit: Visit, context: Context, filed: Filing) -> bool:
    """Whether an issuer was typed to part this visit from a record that has nothing but its ID.

    An arriving visit would give such a record its issuer, and so stay with the wrong person.
    """
    owner = identity.match(db, context, filed).patient
    if not (owner and filed.issuer and owner.person == visit.patient):
        return False
    return not (owner.issuer or owner.name or owner.born)


def _check_not_there(db: Db, visit: Visit, images: list[StoredCase], where: Place) -> None:
    query = """SELECT other.visit FROM cases AS own JOIN cases AS other USING (content)
        JOIN visits ON visits.id = other.visit
        WHERE own.id = ? AND other.visit != ? AND lesion = ? AND taken = ?"""
    for image in images:
        if found := db.execute(
            query, (image.id, visit.number, where.lesion, where.taken)
        ).fetchone():
            cure = REJECT_APART if visit.images[1:] else "Reject this copy instead."
            raise Refused(f"Visit {found[0]} has this very file already. {cure}")


def _check_named(owner: patients.Patient, filed: Filing) -> None:
    """The name shows that the ID is no slip of the finger."""
    if owner.name and not filed.name:
        raise Refused(
            f"Patient {owner.identifier} is on record as {owner.described}. "
            "If the visit is theirs, type their name too."
        )


def _check_pacs(images: list[StoredCase], context: Context, same_person: bool) -> None:
    same_id = patients.identifier_key(context.group) == patients.identifier_key(
        images[0].context.group
    )
    if not (same_person or same_id) and any(x.source.startswith("pacs:") for x in images):
        raise Refused(
            "This image came from the PACS, and its report goes back under the patient named "
            "there. Correct it in the PACS, send it again, and reject this visit."
        )


def _move_visit(db: Db, user: User, visit: Visit, where: Place, context: Context) -> int:
    # A visit that a person has read, signed or worked up stays one of its own.
    untouched = not (visit.reviews or visit.chart)
    joined = untouched and filing.open_visit(db, where, context, len(visit.images))
    if joined:
        db.execute("UPDATE cases SET visit = ? WHERE visit = ?", (joined, visit.number))
        db.execute("DELETE FROM visits WHERE id = ?", (visit.number,))
        filing.add_context(db, joined, context)
        judging.queue_as_before(db, joined, user.name)
        audit.record(db, user.name, "moved", visit.number, joined=joined)
        return joined
    with corrections.changing(db, user, [visit.number], "move") as changed:
        filing.save_place(db, visit.number, where)
        filing.save_context(db, visit.number, context)
    if not changed:
        audit.record(db, user.name, "identity confirmed", visit.number)
    if not visit.signature and visit.doubt == "header":  # it was not judged
        judging.queue_as_before(db, visit.number, user.name)
    return visit.number


def _move_image(
    db: Db, user: User, visit: Visit, image: StoredCase, where: Place, context: Context
) -> int:
    others = [each for each in visit.images if each is not image]
    if (visit.signature or visit.pathology) and image.digest and not any(x.digest for x in others):
        raise Refused(
            "This is the only picture that the visit's signature or pathology result is about. "
            "Move the whole visit."
        )
    return set_apart(db, user, visit, image, where, context, filing.open_visit(db, where, context))


def set_apart(
    db: Db,
    user: User,
    visit: Visit,
    image: StoredCase,
    where: Place,
    context: Context,
    joining: int | None = None,
) -> int:
    """Take an image out of its visit, into another or into one of its own. Returns that visit."""
    with removal.leaving(db, user.name, user.full_name, visit, image):
        number = _renumbered(db, image) if image.id == visit.number else image.id
        target = joining or cases.begin_visit(db, number, image.task, where)
        db.execute("UPDATE cases SET visit = ?, follows = NULL WHERE id = ?", (target, number))
    filing.add_context(db, target, context)
    judging.queue_as_before(db, target, user.name, task=image.task)
    audit.record(db, user.name, "image moved", visit.number, image=number, visit=target)
    return target


def _renumbered(db: Db, image: StoredCase) -> int:
    """The visit keeps its number, and so the image that shares it needs another."""
    number = cases.next_number(db)
    db.execute("PRAGMA defer_foreign_keys = ON")
    for table, column in (("cases", "id"), ("images", "case_id"), ("jobs", "case_id")):
        db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (number, image.id))
    return number


def _forget_patient(db: Db, visit: int, images: list[StoredCase]) -> None:
    """Remove the first patient from the moved images' DICOM tags, and from their work-up."""
    moved = {image.uid for image in images}
    for image in visits.load(db, visit).images:
        if image.uid in moved and not image.source.startswith("pacs:"):
            pictures.remove_tags(db, image.id, PATIENT_TAGS)
        if image.uid in moved and image.chart:
            charts.save(db, image.id, image.chart.replace(vignette=image.context.history or ""))
