"""Groups of cases whose results are released together."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from appliance.clinic import audit
from appliance.clinic.database.connection import Db, Store
from appliance.clinic.jobs import job_queue
from appliance.clinic.records import judging
from appliance.clinic.records.cases import StoredCase
from appliance.domain import Assessment, CaseReading, Refused
from appliance.domain.base import now

PAGE = 15
AT_A_TIME = 100  # held readings that one transaction deletes
_OPEN_UNTIL = "UPDATE batches SET filling_until = ? WHERE id = ?"
_COMPLETE = f"""NOT released AND filling_until < ? AND NOT EXISTS (
    SELECT 1 FROM jobs INDEXED BY jobs_batch WHERE batch = batches.id AND {job_queue.OPEN})"""


def add(db: Db, user: str, task: str, source: str) -> int:
    query = "INSERT INTO batches (created, user, task, source) VALUES (?, ?, ?, ?)"
    return db.execute(query, (now(), user, task, source)).lastrowid or 0


@contextmanager
def filling(store: Store, user: str, task: str, source: str) -> Iterator[Callable[[Db], int]]:
    """Keep a batch open while files are added to it.

    For a batch that is filled one file a transaction, so that nobody waits for the store.

    Yields a function that gives its number and keeps it open a while longer. After a crash that
    time runs out, and the batch is released with what it has.
    """
    number = 0

    def keep_open(db: Db) -> int:
        nonlocal number
        number = number or add(db, user, task, source)
        db.execute(_OPEN_UNTIL, (time.time() + 120, number))
        return number

    yield keep_open
    with store.write() as db:
        db.execute(_OPEN_UNTIL, (0, number))


def complete(db: Db) -> list[sqlite3.Row]:
    """Batches that are still held, though no case of theirs is waiting."""
    return db.execute(f"SELECT * FROM batches WHERE {_COMPLETE}", (time.time(),)).fetchall()


def is_held(db: Db, batch: int | None) -> bool:
    """Whether a batch's results are still withheld."""
    query = "SELECT 1 FROM batches WHERE id = ? AND NOT released"
    return bool(db.execute(query, (batch,)).fetchone())


def holding(db: Db, images: Sequence[StoredCase]) -> int | None:
    """The latest batch of these images whose verdict on its source is still to come."""
    query = "SELECT 1 FROM batches WHERE id = ? AND NOT (released OR deciding)"
    numbers = {image.batch for image in images if image.batch}
    return max((n for n in numbers if db.execute(query, (n,)).fetchone()), default=None)


def hold(db: Db, batch: int, readings: dict[int, CaseReading]) -> None:
    """Keep the readings of a visit's images until this batch is released."""
    db.executemany(
        "REPLACE INTO readings (case_id, batch, reading) VALUES (?, ?, ?)",
        [(number, batch, reading.model_dump_json()) for number, reading in readings.items()],
    )


def held(db: Db, batch: int) -> list[sqlite3.Row]:
    """Load the rows of a batch's withheld readings, each with its image's visit."""
    query = """SELECT readings.id, readings.batch, case_id, decided, reading, visit
        FROM readings JOIN cases ON cases.id = case_id WHERE readings.batch = ? ORDER BY case_id"""
    return db.execute(query, (batch,)).fetchall()


def drop_held(db: Db, key: int) -> bool:
    """Delete a held reading. False if it had gone already."""
    return bool(db.execute("DELETE FROM readings WHERE id = ?", (key,)).rowcount)


def begin_release(db: Db, batch: int) -> bool:
    """Note that a batch takes no more readings. False if some of it has been queued again."""
    query = f"UPDATE batches SET deciding = 1 WHERE id = ? AND {_COMPLETE}"
    return bool(db.execute(query, (batch, time.time())).rowcount)


def mark_decided(db: Db, key: int) -> bool:
    """Claim a held reading. False if another worker has, or if its visit has changed since."""
    query = "UPDATE readings SET decided = 1 WHERE id = ? AND NOT decided"
    return bool(db.execute(query, (key,)).rowcount)


def end_release(store: Store, batch: int) -> None:
    """Delete a batch's decided readings, and mark it as released if none is left."""
    some = f"SELECT id FROM readings WHERE batch = ? AND decided LIMIT {AT_A_TIME}"
    while True:
        with store.write() as db:
            if not db.execute(f"DELETE FROM readings WHERE id IN ({some})", (batch,)).rowcount:
                db.execute(
                    """UPDATE batches SET released = 1, deciding = 0
                    WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM readings WHERE batch = ?1)""",
                    (batch,),
                )
                return


def cancel_own(store: Store, user: str) -> int:
    """Cancel a user's running batches, and return how many files were stopped."""
    query = f"""SELECT DISTINCT visit FROM batches JOIN jobs ON jobs.batch = batches.id
        JOIN cases ON cases.id = case_id WHERE batches.user = ? AND NOT released AND {job_queue.OPEN}
        ORDER BY visit DESC"""
    with store.read() as db:
        running = db.execute(query, (user,)).fetchall()
    stopped = 0
    for (visit,) in running:
        with store.write() as db:
            stopped += judging.stop(db, visit)
    if not stopped:
        raise Refused("None of your batches is running.")
    with store.write() as db:
        audit.record(db, user, "batches cancelled", cases=stopped)
    return stopped


def recent(store: Store, page: int = 1) -> tuple[list[sqlite3.Row], int, int]:
    """One page of the uploaded batches, latest first; its number; and the number of pages.

    `suggested` and `deferred` count visits. The other figures count files.
    """
    with store.read() as db:
        total = db.execute("SELECT count(*) FROM batches WHERE source = 'batch'").fetchone()[0]
        pages = max(1, -(-total // PAGE))
        page = min(max(page, 1), pages)
        rows = db.execute(
            f"""SELECT b.*, count(cases.id) AS total,
            count(DISTINCT visit) FILTER (WHERE visits.status = 'suggested') AS suggested,
            count(DISTINCT visit) FILTER (WHERE visits.status = 'deferred') AS deferred,
            total(cases.status IS 'failed') AS failed, total(cases.state = 'cancelled') AS stopped,
            total(NOT EXISTS (SELECT 1 FROM jobs WHERE case_id = cases.id AND {job_queue.OPEN})) AS judged
            FROM (SELECT * FROM batches WHERE source = 'batch' ORDER BY id DESC LIMIT {PAGE} OFFSET ?) AS b
            LEFT JOIN cases ON batch = b.id LEFT JOIN visits ON visits.id = visit
            GROUP BY b.id ORDER BY b.id DESC""",
            ((page - 1) * PAGE,),
        )
        return rows.fetchall(), page, pages


def not_judged(store: Store, batch: int, most: int) -> list[Assessment]:
    """Load the results of the first files of a batch that could not be judged."""
    query = """SELECT assessment FROM cases JOIN results ON results.id = cases.result
        WHERE batch = ? AND cases.status = 'failed' ORDER BY cases.id LIMIT ?"""
    with store.read() as db:
        return [
            Assessment.model_validate_json(text) for (text,) in db.execute(query, (batch, most))
        ]


def members(db: Db, batch: int) -> list[int]:
    query = "SELECT id FROM cases WHERE batch = ? ORDER BY id"
    return [key for (key,) in db.execute(query, (batch if batch < 2**63 else 0,))]


def deferred_for(db: Db, batch: int, reason: str, commissioning: str | None) -> list[str]:
    """Name a batch's files that this commissioning deferred for this reason.

    It is asked under the write lock, so it parses no result.
    """
    query = """SELECT file FROM cases JOIN results ON results.id = result
        WHERE batch = ? AND instr(reasons, ?) AND instr(assessment, ?)"""
    made_by = f'"commissioning":{json.dumps(commissioning)}'
    return [file for (file,) in db.execute(query, (batch, reason, made_by))]
