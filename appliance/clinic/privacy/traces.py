"""Everywhere in the store that a patient can be, decoded or not."""

import io
import json
import re
from dataclasses import dataclass, field

from appliance.clinic.database.connection import Db
from appliance.clinic.privacy import uploaded
from appliance.clinic.privacy.uploaded import Uploaded
from appliance.clinic.records import patients, pictures
from appliance.domain import patient_key

DISTINCT = 6  # characters; a shorter ID is found by chance among numbers


@dataclass
class Traces:
    """Everything in the store that belongs to one patient or mentions them."""

    cases: list[int] = field(default_factory=list)
    visits: int = 0  # how many go whole, which only retention counts
    patients: list[int] = field(default_factory=list)  # the keys of their rows
    ids: set[str] = field(default_factory=set)  # those of their IDs that nobody else has
    digests: set[str] = field(default_factory=set)
    run_rows: list[tuple[str, str]] = field(default_factory=list)  # saved by `score`
    uploaded: Uploaded = field(default_factory=Uploaded)
    notes: list[int] = field(default_factory=list)  # jobs whose closing words hold the ID
    mentions: list[int] = field(default_factory=list)  # other cases that hold the ID
    shared: bool = False  # whether another issuer gave one of their IDs to someone else
    run_mentions: int = 0  # results of `score` under another ID or none, whose path holds it


def find(db: Db, patient: str | None, case: int | None, issuer: str | None = None) -> Traces:
    """Find all that is stored of a patient, or of one image.

    Raises Refused if several patients have the ID, and `issuer` does not tell them apart.
    """
    found = Traces()
    theirs_by_id = {case}
    ids = {patient} if patient else set()
    if owner := patients.only_one(db, patient, issuer):
        found.patients = [owner.person]
        family = [patients.load(db, owner.person), *patients.merged_into(db, owner.person)]
        ids |= {each.identifier for each in family}
        query = f"""SELECT cases.id FROM visits JOIN cases ON visit = visits.id
            WHERE patient IN {patients.FAMILY}"""
        theirs_by_id |= {number for (number,) in db.execute(query, {"person": owner.person})}
    for key in sorted(set(filter(None, map(patient_key, ids)))):
        # Outside the records an ID has no issuer, so one that is shared says nothing there.
        if all(each.person in found.patients for each in patients.with_identifier(db, key)):
            found.ids.add(key)
            theirs_by_id |= _outside_the_records(db, key, found)
        else:
            found.shared = True
    # The images that were added to a work-up go with it, unless they are another patient's now.
    query = """SELECT own.id, own.digest FROM cases AS own JOIN visits ON visits.id = own.visit
        LEFT JOIN cases AS first ON first.id = own.follows
        LEFT JOIN visits AS first_visit ON first_visit.id = first.visit
        WHERE own.id IN (SELECT value FROM json_each(?1))
        OR (first.id IN (SELECT value FROM json_each(?1))
            AND coalesce(visits.patient, first_visit.patient) IS first_visit.patient)
        ORDER BY own.id"""
    for number, digest in db.execute(query, (json.dumps(list(theirs_by_id)),)):
        found.cases.append(number)
        found.digests |= {digest} - {None}
    found.mentions = sorted(set(found.mentions) - set(found.cases))
    return found


def _outside_the_records(db: Db, patient: str, found: Traces) -> set[int]:
    """Add the uploads, saved results and mentions. Returns the unread files that have this ID."""
    from appliance.imaging.header import patient_in  # slow to import

    # A whole word, so that patient 12 is not found in 3120.
    word = re.compile(rf"(?<![^\W_]){re.escape(patient)}(?![^\W_])", re.IGNORECASE)
    unread = set()
    for number, data in pictures.undecoded(db):
        named = patient_in(io.BytesIO(data))
        if named == patient:
            unread.add(number)
        elif (
            not named and len(patient) >= DISTINCT and word.search(data[: 10**5].decode("latin-1"))
        ):
            found.mentions.append(number)
    _in_other_cases(db, patient, word, found)
    query = "SELECT id, progress FROM jobs WHERE case_id IS NULL"
    found.notes += [number for number, text in db.execute(query) if word.search(text)]
    in_trays = uploaded.find(db, patient, word)
    found.uploaded.keys |= in_trays.keys
    found.uploaded.mentions |= in_trays.mentions
    query = """SELECT run, file, digest, patient,
        iif(patient IS NULL, json_extract(reading, '$.context.group'), NULL) FROM run_rows"""
    for run, file, digest, key, group in db.execute(query):
        if patient in (key, patient_key(group)):
            found.digests |= {digest} - {None}
            found.run_rows.append((run, file))
        elif word.search(file):
            found.run_mentions += 1
    return unread


def _in_other_cases(db: Db, patient: str, word: re.Pattern[str], found: Traces) -> None:
    typed = """SELECT id, file FROM cases
        UNION ALL SELECT cases.id, printf('%s %s %s', history, lesion_name, lesions.name) FROM cases
            JOIN visits ON visits.id = visit LEFT JOIN lesions ON lesions.id = lesion
        UNION ALL SELECT cases.id, json_extract(review, '$.note') FROM reviews
            JOIN cases USING (visit)"""
    found.mentions += [number for number, text in db.execute(typed) if word.search(text or "")]
    # A case may have been moved to another patient since these were written.
    made = """SELECT case_id, assessment FROM results UNION ALL SELECT case_id, reading FROM readings
        UNION ALL SELECT case_id, chart FROM workups UNION ALL SELECT case_id, header FROM headers"""
    as_group = f'"group":{json.dumps(patient, ensure_ascii=False)}'
    for number, text in db.execute(made):
        if patient in (folded := text.casefold()) and (
            as_group in folded or (len(patient) >= DISTINCT and word.search(text))
        ):
            found.mentions.append(number)


def with_images(db: Db, digests: set[str]) -> list[int]:
    """List the cases that have any of these pictures."""
    query = "SELECT id FROM cases WHERE digest IN (SELECT value FROM json_each(?)) ORDER BY id"
    return [number for (number,) in db.execute(query, (json.dumps(sorted(digests)),))]


def older_than(db: Db, moment: str) -> Traces:
    """Find the cases of patients about whom nothing has happened since this moment.

    A patient's cases go together, since an old visit is what a new one is compared with.

    The date of a planned review counts too, so that nobody is erased while they are expected.
    """
    rows = db.execute(
        """SELECT cases.id, digest, coalesce(merged_into, patients.id, -visit),
            max(cases.created, coalesce(due, ''), coalesce((SELECT max(json_extract(review, '$.at'))
                FROM reviews WHERE reviews.visit = visits.id), '')), visit
        FROM cases JOIN visits ON visits.id = visit LEFT JOIN patients ON patients.id = patient
        ORDER BY cases.id"""
    ).fetchall()
    active = {whose for _, _, whose, latest, _ in rows if latest >= moment}
    old = [row for row in rows if row[2] not in active]
    return Traces(
        cases=[row[0] for row in old],
        visits=len({row["visit"] for row in old}),
        digests={row[1] for row in old} - {None},
    )
