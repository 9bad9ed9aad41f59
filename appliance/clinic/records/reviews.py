"""What clinicians say about a visit. Reviews are added, and never changed."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

from appliance.clinic import audit
from appliance.clinic.accounts.users import User
from appliance.clinic.database.connection import Db, Store
from appliance.clinic.records import diagnoses, filing, judging, patients, reports, summary, visits
from appliance.clinic.records.reports import Cause
from appliance.clinic.records.visits import Visit
from appliance.clinic.records.withdrawn import WITHDRAWN, is_withdrawn
from appliance.config.tasks import has_lesion
from appliance.domain import OTHER, Label, Refused, Review, Task, plain
from appliance.domain.base import now
from appliance.domain.review import MAX_NOTE, Plan, ReviewKind, standing_results
from appliance.tables.meaning import LabelReader

MAX_NAME = 200  # characters of a diagnosis that no task lists
WHOSE = "Confirm or move the visit before a diagnosis is signed. You can still reject it."
FURTHEST = timedelta(days=3653)


def add(
    store: Store,
    user: User,
    tasks: Sequence[Task],
    number: int,
    seen: str | None,
    kind: ReviewKind,
    label: str | None = None,
    note: str = "",
    *,
    other: str = "",
    serious: bool | None = None,
    plan: Plan | None = None,
    due: date | None = None,
) -> Review:
    """Record a first read, a signature or a pathology result on a visit.

    A signature is of the kind accept, amend or reject. A double click returns the review that the
    first click made. Raises Refused with the reason.

    `seen` is the version of the visit that was on the screen. `other` names an unlisted diagnosis,
    and `serious` says whether it is, for a pathology result that the appliance does not know.
    """
    labels = labels_of(tasks)
    note = note.strip()
    other = other.strip()
    if kind == "pathology" and other and label in (None, OTHER) and tasks:
        label, other, note, serious = _interpreted(tasks[0], other, note, serious)
    with store.write() as db:
        visit = visits.load(db, number)
        said = _review(user.name, user.full_name, kind, note, visit)
        if kind != "reject":
            said = _diagnosis(said, labels, visit.label if kind == "accept" else label, other)
        said = said.replace(
            plan=plan,
            due=due,
            serious=serious if said.label == OTHER else None,
            suggested=next((each.title for each in labels if each.name == visit.label), None),
            red_flags=visit.red_flags if said.signs else (),
        )
        if visit.reviews and visit.reviews[-1].replace(at=said.at) == said:
            return visit.reviews[-1]  # a double click
        _check_seen(db, visit, said, seen)
        if said.label and not visit.can_be_diagnosed:
            raise Refused("This visit has no picture to diagnose. It can only be rejected.")
        if said.signs:
            _check_signature(db, store.home, visit, said)
        if said.signs and visit.can_be_diagnosed and needs_plan(visit, tasks):
            _check_follow_up(said, labels, visit.is_urgent and not visit.hidden_from(user))
            _check_workup(said, visit, labels)
        _check_date(said, visit)
        if said.plan == "discharge" and not said.note and _is_known_serious(visit, labels):
            raise Refused(
                "Pathology found a serious diagnosis in this lesion. To discharge it, say why in "
                "the note."
            )
        _save(db, visit, said, labels)
    return said


def withdraw_pathology(
    store: Store, user: User, tasks: Sequence[Task], number: int, seen: str, why: str
) -> None:
    """Take back a visit's latest pathology result, as when it was another patient's.

    It stays in the visit's history, and any result that it had replaced counts again.
    """
    with store.write() as db:
        visit = visits.load(db, number)
        said = _review(user.name, user.full_name, "pathology_withdrawn", why.strip(), visit)
        _check_seen(db, visit, said, seen)
        if not visit.pathology:
            raise Refused("This visit has no pathology result.")
        if not said.note:
            raise Refused("Say why the result is withdrawn.")
        _save(db, visit, said, labels_of(tasks))


def labels_of(tasks: Sequence[Task]) -> list[Label]:
    """List the labels of several tasks. Where two have one name, the first task's is kept."""
    found: dict[str, Label] = {}
    for label in (label for task in tasks for label in task.labels):
        found.setdefault(label.name, label)
    return list(found.values())


def needs_plan(visit: Visit, tasks: Sequence[Task]) -> bool:
    """Whether a signature needs a plan, so that a known patient's lesion is not forgotten."""
    return bool(visit.patient) and any(map(has_lesion, tasks))


def note_change(db: Db, user: str, full_name: str, number: int, reason: Cause, what: str) -> None:
    """If a visit is signed, say in its record what has changed, and issue its report again."""
    visit = visits.load(db, number)
    if visit.signature:
        key = _insert(db, visit, _review(user, full_name, "correction", what, visit))
        reports.issue(db, user, visits.load(db, number), key, reason)


def _review(user: str, full_name: str, kind: ReviewKind, note: str, visit: Visit) -> Review:
    if len(note) > MAX_NOTE:
        raise Refused(f"The note has {len(note):,} characters, and may have {MAX_NOTE:,}.")
    by = {"kind": kind, "user": user, "full_name": full_name, "at": now()}
    empty = dict.fromkeys(("label", "title", "icd10"))
    return Review.model_validate(by | empty | {"note": note, "result": visit.result})


def _interpreted(
    task: Task, wording: str, note: str, serious: bool | None
) -> tuple[str, str, str, bool | None]:
    """A pathologist's wording that means a listed diagnosis gets that, and stays in the note."""
    found = diagnoses.interpret(LabelReader(task), wording)
    if found.label == OTHER:
        return OTHER, wording, note, found.serious if serious is None else serious
    return found.label, "", noted(task.label(found.label), wording, note), None


def noted(label: Label, wording: str, note: str) -> str:
    """A note that begins with the pathologist's wording, if that says more than the label."""
    says_more = plain(wording) not in label.spellings
    return ". ".join(filter(None, (wording.rstrip(".") if says_more else "", note)))


def _diagnosis(review: Review, labels: Sequence[Label], name: str | None, other: str) -> Review:
    if review.kind == "accept" and not name:
        raise Refused("There is no suggestion to accept. Give your own diagnosis.")
    if other and name not in (None, OTHER):
        raise Refused("You have chosen one diagnosis and named another. Leave only one of them.")
    if other:
        if len(other) > MAX_NAME:
            raise Refused(f"A diagnosis may have {MAX_NAME} characters. Put the rest in the note.")
        name = next((each.name for each in labels if plain(other) in each.spellings), OTHER)
    if listed := next((each for each in labels if each.name == name), None):
        codes = {"icd10": listed.icd10, "snomed": listed.snomed}
        return review.replace(label=name, title=listed.title, **codes)
    if not other:
        raise Refused("Name the other diagnosis." if name == OTHER else "Choose a diagnosis.")
    return review.replace(label=OTHER, title=other)


def _check_seen(db: Db, visit: Visit, review: Review, seen: str | None) -> None:
    if review.signs and (visit.waiting or judging.is_busy(db, visit.number)):
        raise Refused(visits.BUSY)
    if seen == visit.version or review.kind == "first_read" or (seen is None and not review.signs):
        return
    earlier = [each for each in visit.reviews if each.kind != "first_read"]
    who = f" The latest entry is by {earlier[-1].full_name}." if earlier else ""
    raise Refused(
        f"This visit has a newer result, signature or detail than your page showed.{who} "
        "Read it as it is now, and then decide."
    )


def _check_signature(db: Db, home: Path, visit: Visit, review: Review) -> None:
    if review.label and (why := visits.why_doubtful(db, visit)):
        raise Refused(f"{why} {WHOSE}")
    if review.label and (others := visit.shares_file_with):
        raise Refused(
            f"Visit {others[0]} has one of these very files, under another patient. Move or reject "
            "the wrong visit before a diagnosis is signed."
        )
    result = visit.suggesting and visit.suggesting.assessment
    if review.kind == "accept" and result and is_withdrawn(home, result):
        raise Refused(f"{WITHDRAWN} Wait for that, or give your own diagnosis.")


def _check_follow_up(review: Review, labels: Sequence[Label], urgent: bool) -> None:
    if review.label and not review.plan:
        raise Refused("Choose a plan: discharge, review or excise.")
    if not (review.plan or review.note):
        raise Refused("Choose a plan, or say in the note why this visit needs none.")
    serious = any(each.name == review.label and each.serious for each in labels)
    if serious and review.plan == "discharge" and not review.note:
        raise Refused(f"To discharge {review.title}, say why in the note.")
    if urgent and review.plan == "discharge" and not review.note:
        raise Refused("This visit is marked urgent. To discharge it, say why in the note.")
    if review.red_flags and review.plan == "discharge" and not review.note:
        raise Refused("This visit has a red flag. To discharge it, say why in the note.")


def _check_workup(review: Review, visit: Visit, labels: Sequence[Label]) -> None:
    """A biopsy's result that was typed into the work-up is on no list, so it must not be overlooked."""
    serious = [label for label in labels if label.serious]
    treats_as_serious = review.plan == "excise" or any(x.name == review.label for x in serious)
    if review.note or treats_as_serious or visit.pathology or not visit.chart:
        return
    tests = (x for step in visit.chart.steps if step.action == "test" for x in step.requests)
    for test in (each for each in tests if each.answer and not each.image):
        said = f" {plain(f'{test.answer} {test.note}')} "
        for label in serious:
            # "MM" is melanoma, but here it is likelier to be millimetres.
            if any(len(name) > 2 and f" {name} " in said for name in label.spellings):
                raise Refused(
                    f'In the work-up, the result of "{test.text}" mentions {label.title}. If that '
                    'is a biopsy, record it under "Pathology result". Otherwise say in the note '
                    "why it changes nothing."
                )


def _check_date(review: Review, visit: Visit) -> None:
    if (review.plan == "review") != bool(review.due):
        raise Refused(
            'A date is only for the plan "Review". Choose that, or empty the date.'
            if review.due
            else "Give the date of the review."
        )
    if not review.due or (visit.signature and visit.signature.due == review.due):
        return  # a signature may be amended after its review has fallen due
    if review.due < date.today():
        raise Refused(f"The review's date, {review.due}, has passed. Give today or a later date.")
    if review.due > date.today() + FURTHEST:
        raise Refused(f"The review's date, {review.due}, is over ten years away.")


def _is_serious(result: Review | None, labels: Sequence[Label]) -> bool:
    """A pathology result that nobody knows may be serious, and counts as such."""
    if not result:
        return False
    listed = (label.serious for label in labels if label.name == result.label)
    return next(listed, result.serious is not False)


def _is_known_serious(visit: Visit, labels: Sequence[Label]) -> bool:
    return any(_is_serious(x, labels) for x in (visit.pathology, *visit.lesion_pathology.values()))


def _save(db: Db, visit: Visit, review: Review, labels: Sequence[Label]) -> None:
    key = _insert(db, visit, review)
    if review.kind == "first_read":
        return
    if review.signs:
        db.execute(
            "UPDATE visits SET signature = ?, signed_label = ?, plan = ?, due = ? WHERE id = ?",
            (key, review.label, review.plan, review.due and str(review.due), visit.number),
        )
        judging.stop(db, visit.number)  # its work-up, or a failed image that is tried again
        if review.plan == "review":
            _name_lesion(db, visit)
    else:
        _follow_pathology(db, visit, review, labels)
    # Signing again is how a pathology result that the signature lacks leaves the worklist.
    signed_again = review.signs and bool(visit.signature)
    visit = visits.load(db, visit.number)
    undiagnosed = bool(visit.pathology and visit.signature and not visit.signature.label)
    differs = (visit.contradicted or undiagnosed) and not signed_again
    db.execute("UPDATE visits SET differs = ? WHERE id = ?", (differs, visit.number))
    summary.update_followed(db, visit.lesion)
    if visit.signature:
        reports.issue(db, review.user, visit, key, "signature" if review.signs else "pathology")


def _follow_pathology(db: Db, visit: Visit, review: Review, labels: Sequence[Label]) -> None:
    """Note which result now counts, after one was added or withdrawn.

    A serious one puts on the worklist the lesion's later visits that were signed as something else.
    """
    history = (*visit.reviews, review)
    query = "SELECT id FROM reviews WHERE visit = ? AND copy IS NULL ORDER BY id"
    keys = [key for (key,) in db.execute(query, (visit.number,))]
    result = next(reversed(standing_results(history)), None)
    key = next((key for key, each in zip(keys, history, strict=True) if each is result), None)
    label = result.label if result else None
    query = "UPDATE visits SET pathology = ?, confirmed = ? WHERE id = ?"
    db.execute(query, (key, label, visit.number))
    if (serious := _is_serious(result, labels)) or _is_serious(visit.pathology, labels):
        db.execute(
            """UPDATE visits SET differs = ? AND signed_label IS NOT ?
            WHERE lesion = ? AND id != ? AND taken >= ? AND signature NOT NULL AND pathology IS NULL""",
            (serious, label, visit.lesion, visit.number, str(visit.filing.taken)),
        )


def _insert(db: Db, visit: Visit, review: Review) -> int:
    """Write a review, with its seal in the audit log."""
    query = "INSERT INTO reviews (visit, review) VALUES (?, ?)"
    key = db.execute(query, (visit.number, review.model_dump_json())).lastrowid or 0
    result = visit.judged and visit.judged.assessment
    models = result.provenance.models if result else {}
    action = "signed" if review.signs else review.kind.replace("_", " ")
    seal = audit.seal_of(db, key)
    audit.record(db, review.user, action, visit.number, review=key, seal=seal, models=models)
    return key


def _name_lesion(db: Db, visit: Visit) -> None:
    """A lesion that is to be reviewed needs a name, under which its next visit can be filed."""
    if visit.patient and not (visit.lesion or visit.doubt):
        patient = patients.load(db, filing.row_of(db, visit.number)["patient"])
        named = visit.filing.replace(lesion=patients.new_lesion_name(db, patient.identifier))
        filing.save_place(db, visit.number, filing.under(db, patient, visit.context.site, named))
        summary.update(db, visit.number)
