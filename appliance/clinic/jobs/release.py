"""When the worker's readings are decided: a single visit at once, a batch when it is whole."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import PurePath

from pydantic import ValidationError

from appliance.clinic.database import Store, StoreError
from appliance.clinic.database.connection import Db
from appliance.clinic.jobs import batches, job_queue, shift_window
from appliance.clinic.records import results
from appliance.clinic.records.cases import StoredCase
from appliance.commissioning import archive
from appliance.decision.calibration import Calibration
from appliance.decision.decide import decide, decide_all
from appliance.decision.shift import IN_FOLDER
from appliance.domain import Assessment, CaseReading, Doubt, Reason, SetupError, Task, trace

Readings = dict[int, CaseReading]  # by image
UNDECIDED = Doubt(
    code=Reason.NOT_JUDGED, text="An internal error stopped this. The server's log says where."
)
log = logging.getLogger("appliance")


def keep_readings(
    db: Db, images: Sequence[StoredCase], readings: Readings, calibration: Calibration | None
) -> None:
    """Decide a visit and save its results, or hold its readings while a batch of its is open."""
    if batch := batches.holding(db, images):
        batches.hold(db, batch, readings)
    else:
        decided = decide_alone(db, images, readings, calibration)
        save_visit(db, decided, readings[images[0].id].task)


def save_visit(db: Db, decided: dict[int, Assessment], task: Task) -> None:
    """Save the results of the images that were judged as one visit."""
    for number, result in decided.items():
        results.save(db, number, result, task)


def decide_alone(
    db: Db, images: Sequence[StoredCase], readings: Readings, calibration: Calibration | None
) -> dict[int, Assessment]:
    """Decide one visit against its source's rolling window."""
    if any(_came_in_shifted_folder(db, image, readings[image.id]) for image in images):
        return {key: decide(reading, calibration, IN_FOLDER) for key, reading in readings.items()}
    stream = shift_window.stream_of(calibration.id if calibration else None, images[0].source)
    return decide_all(readings, calibration, partial(shift_window.observe, db, stream))


def _came_in_shifted_folder(db: Db, image: StoredCase, reading: CaseReading) -> bool:
    """Asking again must not free an image from the verdict on the folder that it came in."""
    made_by = reading.provenance.commissioning
    earlier = image.assessment
    if (
        earlier
        and Reason.SOURCE_SHIFT in earlier.reasons
        and earlier.provenance.commissioning == made_by
    ):
        return True
    fellows = (
        batches.deferred_for(db, image.batch, Reason.SOURCE_SHIFT, made_by) if image.batch else ()
    )
    return PurePath(image.file).parent in (PurePath(file).parent for file in fellows)


def release_batches(store: Store) -> None:
    """Decide and save the results of every batch whose images have all been read."""
    with store.read() as db:
        complete = batches.complete(db)
    for batch in complete:
        _release(store, batch)


def _release(store: Store, batch: sqlite3.Row) -> None:
    """The batch is decided outside the write lock, and saved one visit a transaction.

    Its readings stay until all are saved, so that after a kill the same verdict is reached again.
    """
    with store.read() as db:
        rows = batches.held(db, batch["id"])
    by_task = defaultdict[str, Readings](dict)
    unusable = set[int]()
    for row in rows:
        try:
            reading = CaseReading.model_validate_json(row["reading"])
            by_task[reading.task.name][row["case_id"]] = reading
        except ValidationError:
            unusable.add(row["case_id"])
    calibrations = {task: _calibration(store, task) for task in by_task}
    for task, readings in by_task.items():
        current = (None, getattr(calibrations[task], "id", None))
        unusable |= {n for n, x in readings.items() if x.provenance.commissioning not in current}
    if unusable:
        _read_again(store, [row for row in rows if row["case_id"] in unusable])
        return
    with store.write() as db:
        if not batches.begin_release(db, batch["id"]):
            return
    for task, readings in by_task.items():
        decided = _decide(store, readings, calibrations[task], batch["source"])
        by_visit = defaultdict[int, dict[int, int]](dict)
        for row in rows:
            if row["case_id"] in readings:
                by_visit[row["visit"]][row["id"]] = row["case_id"]
        for held in by_visit.values():
            with store.write() as db:
                numbers = [held[key] for key in held if batches.mark_decided(db, key)]
                if numbers:
                    save_visit(db, {n: decided[n] for n in numbers}, readings[numbers[0]].task)
    batches.end_release(store, batch["id"])


def _read_again(store: Store, rows: list[sqlite3.Row]) -> None:
    for row in rows:
        with store.write() as db:
            if batches.drop_held(db, row["id"]) and not row["decided"]:
                job_queue.repeat(db, row["case_id"], row["batch"])


def _calibration(store: Store, task: str) -> Calibration | None:
    try:
        return archive.load_calibration(store.home, task)
    except SetupError:  # its images are read again, and then fail with this cause
        return None


def _decide(
    store: Store, readings: Readings, calibration: Calibration | None, source: str
) -> dict[int, Assessment]:
    stream = shift_window.stream_of(calibration.id if calibration else None, source)

    def observe(digest: str, evidence: float) -> list[float]:
        with store.write() as db:
            return shift_window.observe(db, stream, digest, evidence)

    try:
        return decide_all(readings, calibration, observe)
    except StoreError:
        raise
    except Exception as error:  # it would be the same at every try, and hold up all other work
        log.error("A batch could not be decided.\n%s", trace(error))
        return {n: Assessment.failed(x.file, UNDECIDED, x.provenance) for n, x in readings.items()}
