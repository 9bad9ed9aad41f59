"""A visit: the images of one lesion on one day, which are judged together and signed once."""

import sqlite3
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from appliance import legacy
from appliance.clinic import audit
from appliance.clinic.accounts.users import User
from appliance.clinic.database.connection import Db, Store
from appliance.clinic.jobs import job_queue
from appliance.clinic.records import cases, filing, identity, judging, patients, shared_files
from appliance.clinic.records.cases import State, StoredCase
from appliance.clinic.records.identity import IdentityDoubt
from appliance.decision import priority
from appliance.domain import Context, Filing, Refused, Review, fingerprint
from appliance.domain.chart import Chart
from appliance.domain.review import Flag, standing_results
from appliance.workup.red_flags import in_record

MOST_SHOWN = 200  # visits on a patient's page
BUSY = "This visit is being judged. Wait for its result, or cancel that."


@dataclass(frozen=True)
class Visit:
    number: int
    uid: str
    created: str
    task: str
    patient: int | None  # the row that holds the patient's details
    lesion: int | None
    doubt: IdentityDoubt | None
    shares_file_with: tuple[int, ...]  # visits of other patients
    context: Context
    filing: Filing
    state: State
    status: str | None  # of its result, which it has only once all of its images have one
    label: str | None
    result: int | None
    flagged: bool  # whether its record names an emergency
    followed: bool  # whether a later visit has taken the place of its planned review
    images: tuple[StoredCase, ...]  # in the order of their arrival
    reviews: tuple[Review, ...]
    lesion_pathology: dict[int, Review]  # of the lesion's other visits, by their numbers

    @cached_property
    def lead(self) -> StoredCase:
        """The image that stands for the visit. No result has a part in choosing it."""
        return min(self.images, key=lambda x: (x.is_added, not x.digest, x.task != self.task))

    @property
    def tasks(self) -> list[str]:
        """The visit's task, and then any other that one of its images has."""
        return list(dict.fromkeys([self.task, *(image.task for image in self.images)]))

    @property
    def is_doubtful(self) -> bool:
        """Whether a person has yet to say whose it is."""
        return bool(self.doubt or self.contests_a_file)

    @property
    def contests_a_file(self) -> bool:
        """Whether it claims a file that another patient's visit has too. A rejection ends that."""
        return bool(self.shares_file_with) and not (self.signature and not self.signature.label)

    @property
    def came_with_its_details(self) -> bool:
        """Whether none of its details is from a patient's record."""
        return not self.patient or self.doubt not in (None, "resent")

    @property
    def waiting(self) -> bool:
        return self.state == "waiting"

    @property
    def judged(self) -> StoredCase | None:
        """The image that carries the visit's result, if it has one."""
        return next((x for x in self.images if x.result and x.result == self.result), None)

    @property
    def suggesting(self) -> StoredCase | None:
        """That image, if the result is a suggestion."""
        return self.judged if self.label else None

    @property
    def most_serious(self) -> StoredCase:
        """The image whose result is the most pressing, and so must head the visit's page."""
        others = [image for image in self.images if image.rank < priority.DEFERRED]
        return min([self.judged or self.lead, *others], key=lambda x: (x.rank, not x.status))

    @property
    def is_urgent(self) -> bool:
        return self.most_serious.rank == priority.URGENT

    @property
    def can_be_diagnosed(self) -> bool:
        return any(image.digest or image.state == "workup" for image in self.images)

    @property
    def signature(self) -> Review | None:
        """The latest signature. Earlier ones stay in `reviews`."""
        return next((each for each in reversed(self.reviews) if each.signs), None)

    @property
    def pathology(self) -> Review | None:
        return next(reversed(standing_results(self.reviews)), None)

    @property
    def changes_since_signed(self) -> list[str]:
        """What has been corrected since the latest signature, in words."""
        later = takewhile(lambda review: not review.signs, reversed(self.reviews))
        return [review.note for review in later if review.kind == "correction"][::-1]

    @property
    def contradicted(self) -> bool:
        return bool(
            self.signature and self.pathology and self.pathology.contradicts(self.signature)
        )

    @property
    def chart(self) -> Chart | None:
        """Its work-up, which may have been begun on any of its images."""
        return next((image.chart for image in self.images if image.chart), None)

    @cached_property
    def red_flags(self) -> tuple[Flag, ...]:
        """The red flags in its history or its work-up."""
        found: dict[str, Flag] = {}
        for chart in (None, *(image.chart for image in self.images if image.chart)):
            for each in in_record(self.context.history, chart):
                concern = each.flag.concern
                found.setdefault(concern, Flag(concern=concern, words=each.words))
        return tuple(found.values())

    @cached_property
    def details_version(self) -> str:
        """A hash of whose it is, of its images and of their details."""
        images = [
            (image.id, image.task, image.context.model_dump_json(), image.filing.model_dump_json())
            for image in self.images
        ]
        return fingerprint(self.patient, self.doubt, images)[:16]

    @cached_property
    def version(self) -> str:
        """A hash of all that a signer must have seen.

        A colleague's blind reading is no part of it.
        """
        return fingerprint(
            self.details_version,
            [image.result for image in self.images],
            [review.diagnosis for review in self.lesion_pathology.values()],
            sum(review.kind != "first_read" for review in self.reviews),
            [[x.model_dump() for x in each.chart.entries] for each in self.images if each.chart],
        )[:16]

    def hidden_from(self, user: User) -> bool:
        """Whether every opinion on it, the appliance's or a colleague's, is withheld."""
        # Importing pathology results, or correcting a name, is not reading the image.
        has_read = any(
            review.user == user.name and (review.signs or review.kind == "first_read")
            for review in self.reviews
        )
        has_opinion = any(
            image.state == "waiting"
            or image.status in ("suggested", "deferred")
            or (image.digest and self.reviews)
            for image in self.images
        )
        return user.blind and has_opinion and not has_read


def find(store: Store, number: int) -> Visit:
    with store.read() as db:
        return load(db, number)


def load(db: Db, number: int) -> Visit:
    """Load a visit by its own number, or by that of any of its images."""
    query = "SELECT id FROM visits WHERE id = ?1 UNION ALL SELECT visit FROM cases WHERE id = ?1"
    if not (found := db.execute(query, (number if 0 < number < 2**63 else 0,)).fetchone()):
        raise Refused("There is no such visit. It may have been erased.")
    return from_row(db, filing.row_of(db, found[0]))


def from_row(db: Db, row: sqlite3.Row) -> Visit:
    """Load the rest of a visit, whose row `filing.DETAILS` has given."""
    context, filed = filing.details_of(row)
    plain = ("uid", "created", "task", "lesion", "doubt", "state", "status", "label", "result")
    return Visit(
        number=row["id"],
        patient=row["person"],
        shares_file_with=shared_files.other_visits(db, row["id"], row["person"]),
        context=context,
        filing=filed,
        flagged=bool(row["flagged"]),
        followed=bool(row["followed"]),
        images=cases.of_visit(db, row["id"], context, filed),
        reviews=reviews_of(db, row["id"]),
        lesion_pathology=_lesion_pathology(db, row["lesion"], row["id"]),
        **{name: row[name] for name in plain},
    )


def _lesion_pathology(db: Db, lesion: int | None, visit: int) -> dict[int, Review]:
    query = """SELECT visits.id, review FROM visits JOIN reviews ON reviews.id = pathology
        WHERE lesion = ? AND visits.id != ? ORDER BY taken"""
    return {key: legacy.read_review(text) for key, text in db.execute(query, (lesion, visit))}


def reviews_of(db: Db, visit: int, up_to: int | None = None) -> tuple[Review, ...]:
    """Load a visit's reviews in order: all of them, or those up to the one with this key."""
    query = """SELECT review FROM reviews
        WHERE visit = ? AND copy IS NULL AND id <= coalesce(?, id) ORDER BY id"""
    return tuple(legacy.read_review(text) for (text,) in db.execute(query, (visit, up_to)))


def of_patient(db: Db, visit: Visit) -> list[Visit]:
    """Load the latest visits of this one's patient, oldest first. With no patient, it is alone."""
    numbers = patients.visits_of(db, visit.patient)[-MOST_SHOWN:] if visit.patient else []
    earlier = [] if visit.number in numbers else [visit]
    return earlier + [load(db, number) for number in numbers]


def before(db: Db, visit: Visit) -> tuple[int, str] | None:
    """The number and date of the lesion's previous visit with a picture, if it has one."""
    query = """SELECT id, taken FROM visits WHERE lesion = ?1 AND (taken, id) < (?2, ?3)
        AND EXISTS (SELECT 1 FROM cases WHERE visit = visits.id AND digest IS NOT NULL)
        ORDER BY taken DESC, id DESC LIMIT 1"""
    row = db.execute(query, (visit.lesion, str(visit.filing.taken), visit.number)).fetchone()
    return (row["id"], row["taken"]) if row else None


def why_doubtful(db: Db, visit: Visit) -> str | None:
    """Say why a visit's identity waits for a person. None if it does not."""
    return visit.doubt and identity.explain(db, visit.doubt, visit.context, visit.filing)


def cancel(store: Store, user: str, number: int) -> None:
    """Stop the work on a visit. Raises Refused if none is under way."""
    with store.write() as db:
        visit = load(db, number)
        if not judging.stop(db, visit.number):
            raise Refused("There is nothing to cancel: the appliance has finished with this visit.")
        audit.record(db, user, "cancelled", visit.number)


def judge_again(
    store: Store, user: str, number: int, protocol: str | None = None, task: str | None = None
) -> None:
    """Queue a visit again, perhaps under another task."""
    with store.write() as db:
        visit = load(db, number)
        if visit.signature or visit.waiting or judging.is_busy(db, visit.number):
            raise Refused("This visit is signed, or is being judged already.")
        if task:
            _change_task(db, visit, task)
        if task or visit.state == "cancelled":
            judging.queue(db, visit.number, user, job_queue.INTERACTIVE, protocol)
        else:  # its result stands until there is another
            for image in {x.task: x for x in visit.images if x.state != "workup"}.values():
                job_queue.add(db, "case", user, image.id, job_queue.INTERACTIVE, protocol=protocol)
        audit.record(db, user, "asked again", visit.number, task=task or visit.task)


def _change_task(db: Db, visit: Visit, task: str) -> None:
    """An image that was added in the work-up under another task keeps that."""
    images = [x for x in visit.images if not x.is_added or x.task == visit.task]
    if all(image.task == task for image in images) and visit.task == task:
        raise Refused("It has that task already. Choose another.")
    if visit.lead.state == "workup":
        raise Refused("A work-up that began without an image has no task.")
    db.execute("UPDATE visits SET task = ? WHERE id = ?", (task, visit.number))
    db.executemany("UPDATE cases SET task = ? WHERE id = ?", [(task, x.id) for x in images])
