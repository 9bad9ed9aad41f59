"""Groups of cases whose results are released together."""

import sqlite3
from collections.abc import Iterator

from appliance.domain import Assessment
from appliance.store import audit, jobs
from appliance.store.cases import FAILED
from appliance.store.database import Db, Store, now


def add(db: Db, user: str, task: str, source: str) -> int:
    query = "INSERT INTO batches (created, user, task, source) VALUES (?, ?, ?, ?)"
    return db.execute(query, (now(), user, task, source)).lastrowid or 0


def complete(db: Db) -> list[sqlite3.Row]:
    """Batches that are still held, though no case of theirs is waiting."""
    return db.execute(
        f"""SELECT * FROM batches WHERE NOT released AND NOT EXISTS (SELECT 1 FROM cases
        JOIN jobs ON case_id = cases.id WHERE batch = batches.id AND kind = 'case' AND {jobs.OPEN})"""
    ).fetchall()


def is_held(db: Db, batch: int | None) -> bool:
    query = "SELECT 1 FROM batches WHERE id = ? AND NOT released"
    return bool(db.execute(query, (batch,)).fetchone())


def take_held(db: Db, batch: int) -> list[tuple[int, Assessment]]:
    db.execute("UPDATE batches SET released = 1 WHERE id = ?", (batch,))
    query = """DELETE FROM results WHERE held AND case_id IN (SELECT id FROM cases WHERE batch = ?)
        RETURNING case_id, assessment"""
    rows = db.execute(query, (batch,)).fetchall()
    return [(number, Assessment.model_validate_json(text)) for number, text in rows]


def cancel_own(store: Store, user: str) -> None:
    own = "SELECT cases.id FROM cases JOIN batches ON batches.id = batch WHERE batches.user = ? AND NOT released"
    with store.write() as db:
        stopped = db.execute(
            f"""UPDATE jobs SET state = 'cancelled', progress = ''
            WHERE kind = 'case' AND {jobs.OPEN} AND case_id IN ({own}) RETURNING case_id""",
            (user,),
        ).fetchall()
        db.executemany(
            f"UPDATE cases SET status = 'cancelled', rank = {FAILED} WHERE id = ?", stopped
        )
        audit.record(db, user, "batches cancelled", cases=len(stopped))


def recent(store: Store) -> list[sqlite3.Row]:
    with store.read() as db:
        return db.execute(
            f"""SELECT b.*, count(*) AS total, sum(status = 'suggested') AS suggested,
            sum(status = 'deferred') AS deferred, sum(status IN ('failed', 'cancelled')) AS failed,
            sum(NOT EXISTS (SELECT 1 FROM jobs WHERE case_id = cases.id AND {jobs.OPEN})) AS judged
            FROM (SELECT * FROM batches WHERE source = 'batch' ORDER BY id DESC LIMIT 15) AS b
            JOIN cases ON batch = b.id GROUP BY b.id ORDER BY b.id DESC"""
        ).fetchall()


def results(db: Db, batch: int) -> Iterator[Assessment]:
    query = """SELECT assessment FROM cases JOIN results ON results.id = result
        WHERE batch = ? ORDER BY cases.id"""
    return (Assessment.model_validate_json(text) for (text,) in db.execute(query, (batch,)))
