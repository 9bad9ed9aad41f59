"""Deletes visits and patients, and takes single images out of a visit."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from appliance.clinic import audit
from appliance.clinic.database.connection import Db, Store
from appliance.clinic.records import judging, patients, reviews, summary, visits
from appliance.clinic.records.cases import StoredCase
from appliance.clinic.records.visits import Visit
from appliance.clinic.workups import charts

TAKEN_OUT = "An image was taken out. The appliance's result was made with it."


def erase(
    store: Store, user: str, images: Collection[int], people: Collection[int] = (), **why: str
) -> None:
    """Delete these images, and then these patients. A visit goes with its last image.

    One visit a transaction, so that new cases need not wait and the log needs little room.
    """
    gone = set(images)
    for number in sorted(gone):
        with store.write() as db:
            query = (
                "SELECT id, visit FROM cases WHERE visit = (SELECT visit FROM cases WHERE id = ?)"
            )
            if not (rows := db.execute(query, (number,)).fetchall()):
                continue
            if all(row["id"] in gone for row in rows):
                _erase_visit(db, user, rows[0]["visit"], [row["id"] for row in rows], why)
            else:
                _erase_image(db, user, number, why)
    for person in people:
        with store.write() as db:
            _erase_patient(db, user, person, why)


def _erase_visit(db: Db, user: str, visit: int, images: list[int], why: dict[str, str]) -> None:
    query = """SELECT lesion, coalesce(merged_into, patients.id) FROM visits
        LEFT JOIN patients ON patients.id = patient WHERE visits.id = ?"""
    lesion, person = db.execute(query, (visit,)).fetchone()
    sealed = {
        table: [key for (key,) in db.execute(f"SELECT id FROM {table} WHERE visit = ?", (visit,))]
        for table in ("reviews", "reports")
    }
    query = "SELECT DISTINCT patient FROM reports WHERE visit = ?"
    named = {key for (key,) in db.execute(query, (visit,))}
    db.execute("DELETE FROM visits WHERE id = ?", (visit,))
    summary.update_followed(db, lesion)
    for each in {person, *named}:
        patients.remove_if_unused(db, each)
    for number in sorted({visit, *images}):
        audit.record(db, user, "erased", number, visit=visit, **sealed, **why)


def _erase_image(db: Db, user: str, number: int, why: dict[str, str]) -> None:
    visit = visits.load(db, number)
    image = next(each for each in visit.images if each.id == number)
    with leaving(db, user, user, visit, image):
        db.execute("DELETE FROM cases WHERE id = ?", (number,))
    place = {"visit": visit.number, "image": number}
    audit.record(db, user, "erased", number, reviews=[], reports=[], **place, **why)


def _erase_patient(db: Db, user: str, person: int, why: dict[str, str]) -> None:
    """Their details may still be in the earlier reports of a visit that has moved to another."""
    for visit in patients.visits_of(db, person):  # one that has come meanwhile
        images = db.execute("SELECT id FROM cases WHERE visit = ?", (visit,)).fetchall()
        _erase_visit(db, user, visit, [number for (number,) in images], why)
    query = f"DELETE FROM reports WHERE patient IN {patients.FAMILY} RETURNING id"
    if gone := [key for (key,) in db.execute(query, {"person": person}).fetchall()]:
        audit.record(db, user, "erased", None, reviews=[], reports=gone, **why)
    db.execute("DELETE FROM patients WHERE id = ?", (person,))


@contextmanager
def leaving(db: Db, user: str, full_name: str, visit: Visit, image: StoredCase) -> Iterator[None]:
    """Keep a visit whole while the block takes this image out of it.

    The signature, the pathology result and the work-up stay. The image's results go, since they
    were made with the visit's details. A signed report is issued again, and anything else is
    judged again.
    """
    query = "SELECT id FROM reviews WHERE visit = ?"
    seals = {key: audit.seal_of(db, key) for (key,) in db.execute(query, (visit.number,))}
    heir = next(each for each in (visit.lead, *visit.images) if each.id != image.id)
    charts.hand_over(db, image.id, heir.id)
    db.execute("UPDATE reviews SET case_id = NULL WHERE case_id = ?", (image.id,))
    db.execute("UPDATE cases SET result = NULL WHERE id = ?", (image.id,))
    for table in ("results", "readings"):
        db.execute(f"DELETE FROM {table} WHERE case_id = ?", (image.id,))
    yield
    for key, old in seals.items():
        if (seal := audit.seal_of(db, key)) != old:
            audit.record(db, user, "sealed again", visit.number, review=key, seal=seal)
    summary.update(db, visit.number)
    if visit.signature:
        reviews.note_change(db, user, full_name, visit.number, "image", TAKEN_OUT)
    elif image.digest or image.state == "waiting":
        judging.queue_as_before(db, visit.number, user, task=image.task)
