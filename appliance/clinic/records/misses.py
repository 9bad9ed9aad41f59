"""Confirmed misses, and the stop that they can put to a task's suggestions.

Only serious diagnoses are watched. Routine lesions are biopsied mostly when they look serious, so
their confirmed errors say nothing about a limit.
"""

import json
import math
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from appliance.clinic import audit
from appliance.clinic.database import Store
from appliance.clinic.database.connection import Db
from appliance.clinic.last_good_tasks import tasks_of
from appliance.clinic.records import diagnoses, visits
from appliance.clinic.records.diagnoses import Diagnosis
from appliance.commissioning import archive, versions
from appliance.config.files import private_folder, read_stored, write_text
from appliance.domain import OTHER, Reason, Review, SetupError, Task
from appliance.domain.review import standing_results
from appliance.tables.meaning import LabelReader

WINDOW = 365  # days before a serious diagnosis in which a visit of that lesion can have missed it
FALSE_STOP = 0.02  # for each diagnosis, however often it is checked
WORSE = (2, 4, 8)  # the multiples of a limit that the test bets on
ANOTHER = "another serious diagnosis"


@dataclass(frozen=True)
class Confirmed:
    """A judged visit of a lesion that pathology showed to be serious, then or soon after."""

    case: int  # the visit
    patient: int  # these two are keys, or the negated number of a visit that has none
    lesion: int
    diagnosis: str  # a label's title, or ANOTHER
    missed: bool
    commissioning: str | None
    month: str
    skin_type: int | None


def confirmed_serious(store: Store, task: Task) -> list[Confirmed]:
    """List the task's visits of serious lesions, in the order in which pathology came."""
    found: dict[int, Confirmed] = {}
    reader = LabelReader(task)
    with store.read() as db:
        for biopsied, review in pathology_results(db).items():
            diagnosis = placed(reader, review)
            if diagnosis.serious is False:
                continue
            title = ANOTHER if diagnosis.label == OTHER else task.label(diagnosis.label).title
            for row in _visits_up_to(db, biopsied, task.name):
                # Another serious diagnosis is wrong too, but only for the visit that was biopsied.
                mistaken = row["id"] == biopsied and diagnosis.label != OTHER
                missed = _called_routine(task, row) or (
                    mistaken and row["label"] not in (None, diagnosis.label)
                )
                confirmed = Confirmed(
                    case=row["id"],
                    patient=row["person"] or -row["id"],
                    lesion=row["lesion"] or -row["id"],
                    diagnosis=title,
                    missed=missed,
                    commissioning=row["commissioning"],
                    month=row["created"][:7],
                    skin_type=row["skin_type"],
                )
                found.setdefault(row["id"], confirmed)
    return list(found.values())


def pathology_results(db: Db) -> dict[int, Review]:
    """Each visit's latest result. "No residual lesion" follows a diagnosis, and corrects none."""
    latest: dict[int, Review] = {}
    query = "SELECT id FROM visits WHERE pathology IS NOT NULL ORDER BY pathology"
    for (visit,) in db.execute(query).fetchall():
        for review in standing_results(visits.reviews_of(db, visit)):
            if not diagnoses.is_nothing_found(review.diagnosis or ""):
                latest[visit] = review
    return latest


def placed(reader: LabelReader, review: Review) -> Diagnosis:
    """A diagnosis that nobody knows may be serious, and counts as such."""
    if review.label and review.label in reader.task.names:
        return Diagnosis(review.label, reader.task.label(review.label).serious)
    if review.serious is not None:
        return Diagnosis(OTHER, review.serious)
    return diagnoses.interpret(reader, review.diagnosis or "")


def _visits_up_to(db: Db, biopsied: int, task: str) -> list[sqlite3.Row]:
    """A visit and its lesion's earlier ones, each with what the task said of it.

    That is the result that stood when pathology first came, so judging again hides no miss. A
    work-up's suggestion shares the image's limits, and counts where the images gave none.
    """
    query = f"""WITH seen AS (
        SELECT seen.*, coalesce(merged_into, patients.id) AS person FROM visits AS biopsied
        JOIN visits AS seen ON seen.id = biopsied.id OR (seen.lesion = biopsied.lesion
            AND seen.taken BETWEEN date(biopsied.taken, '-{WINDOW} days') AND biopsied.taken)
        LEFT JOIN patients ON patients.id = seen.patient WHERE biopsied.id = :biopsied
    ), said AS (
        SELECT seen.id, person, lesion, created, skin_type, coalesce(
            (SELECT assessment FROM reviews JOIN results
                ON results.id = json_extract(review, '$.result')
                WHERE visit = seen.id AND json_extract(review, '$.kind') = 'pathology'
                AND json_extract(assessment, '$.provenance.task') = :task
                AND json_extract(assessment, '$.status') != 'failed' ORDER BY reviews.id),
            (SELECT assessment FROM cases JOIN results ON results.id = cases.result
                WHERE visit = seen.id AND cases.task = :task AND cases.status != 'failed'
                ORDER BY follows IS NOT NULL, cases.status != 'suggested')) AS assessment,
            (SELECT json_extract(chart, '$.result') FROM cases JOIN workups ON case_id = cases.id
                WHERE visit = seen.id AND cases.task = :task
                AND json_extract(chart, '$.result.label') IS NOT NULL) AS workup
        FROM seen
    )
    SELECT id, person, lesion, created, skin_type,
        coalesce(json_extract(assessment, '$.label'), json_extract(workup, '$.label')) AS label,
        json_extract(assessment, '$.triage') AS triage,
        json_array_length(assessment, '$.cannot_rule_out') AS cannot_rule_out,
        coalesce(iif(json_extract(assessment, '$.label') IS NULL,
            json_extract(workup, '$.commissioning'), NULL),
            json_extract(assessment, '$.provenance.commissioning')) AS commissioning
    FROM said WHERE json_extract(assessment, '$.reasons') != '["{Reason.SILENT_TRIAL}"]' ORDER BY id"""
    return db.execute(query, {"biopsied": biopsied, "task": task}).fetchall()


def _called_routine(task: Task, row: sqlite3.Row) -> bool:
    if row["label"]:
        return row["label"] in task.names and not task.label(row["label"]).serious
    return row["triage"] == "routine" and not row["cannot_rule_out"]


def limit_broken(missed: Sequence[bool], limit: float) -> bool:
    """Test sequentially whether the rate of misses is above the limit.

    A mixture of likelihood ratios. By Ville's inequality it may be checked after every case.
    """
    rates = np.minimum(limit * np.array(WORSE), (1 + limit) / 2)[:, None]
    misses = np.array(missed, bool)
    steps = np.where(misses, np.log(rates / limit), np.log((1 - rates) / (1 - limit)))
    wealth = np.logaddexp.reduce(steps.cumsum(axis=1), axis=0) - math.log(len(WORSE))
    return bool((wealth >= -math.log(FALSE_STOP)).any())


def review_misses(store: Store, task: Task) -> str | None:
    """Stops each version whose limit is shown to be broken. Returns why, for the one in force.

    It is worked out afresh, so correcting a wrong pathology entry lifts a stop that it caused.
    """
    with FileLock(private_folder(store.home / "locks") / "stops"):  # or an older verdict could win
        _note(store, task.name, _stops(store, task))
    current = versions.in_force(store.home, task.name)
    return current.stopped if current else None


def _stops(store: Store, task: Task) -> dict[str, str]:
    """Why each version is stopped, by its id. One damaged copy of a version does not free it."""
    records = []
    for path in (archive.location(store.home, task.name), *versions.paths(store.home, task.name)):
        with suppress(SetupError, FileNotFoundError):
            records.append(archive.read_record(path))
    confirmed = confirmed_serious(store, task)
    stops = {}
    for record in records:
        its_own = [x for x in confirmed if x.commissioning in (record.id, *record.earlier_ids)]
        for diagnosis, by_patient in _one_a_patient(its_own).items():
            limit = record.task.limits.urgent
            if limit_broken(list(by_patient.values()), limit):
                stops[record.id] = (
                    f"Suggestions are stopped: {sum(by_patient.values())} of {len(by_patient)} confirmed cases of "
                    f"{diagnosis} were missed, which breaks the limit of {limit:.0%}. Find the cause, "
                    "and commission the task again."
                )
    return stops


def restore_stops(store: Store) -> None:
    """Work out again the stops of each task that has none on file, or a damaged file.

    The pathology results in the store are what stops a task. The file only tells the engine.
    """
    for name in versions.commissioned_tasks(store.home):
        if not _noted(archive.stops_location(store.home, name)):
            for task in tasks_of(store.home, [name]):
                review_misses(store, task)


def _noted(path: Path) -> dict[str, str] | None:
    """The stops in a task's file. None if it is damaged."""
    try:
        return read_stored(dict[str, str], path) if path.exists() else {}
    except SetupError:
        return None


def _one_a_patient(confirmed: list[Confirmed]) -> dict[str, dict[int, bool]]:
    """By diagnosis and patient: whether any visit of their first such lesion missed it."""
    first: dict[tuple[str, int], int] = {}
    missed: dict[str, dict[int, bool]] = defaultdict(dict)
    for each in confirmed:
        if first.setdefault((each.diagnosis, each.patient), each.lesion) == each.lesion:
            by_patient = missed[each.diagnosis]
            by_patient[each.patient] = by_patient.get(each.patient, False) or each.missed
    return missed


def _note(store: Store, task: str, stops: dict[str, str]) -> None:
    path = archive.stops_location(store.home, task)
    if stops != _noted(path):
        write_text(path, json.dumps(stops))
        with store.write() as db:
            audit.record(db, audit.SYSTEM, "stops changed", task=task, stopped=sorted(stops))
