"""Version 9: what the worklist needs to list shared files, and to put routine visits last."""

from pathlib import Path
from sqlite3 import Connection

DEFERRED, ROUTINE = 2, 4  # ranks


def mark_repeated_files(db: Connection, home: Path) -> None:
    """Mark the few images whose file has come more than once, so that no list searches them all."""
    db.execute("ALTER TABLE cases ADD repeated INTEGER NOT NULL DEFAULT 0")
    db.execute(
        """UPDATE cases SET repeated = 1 WHERE content IN (
        SELECT content FROM cases WHERE content IS NOT NULL GROUP BY content HAVING count(*) > 1)"""
    )
    db.execute("CREATE INDEX cases_repeated ON cases (content) WHERE repeated")


def rank_routine_last(db: Connection, home: Path) -> None:
    """An unsigned visit that was called routine without a diagnosis ranked as one handed back."""
    changed = db.execute(
        f"""UPDATE cases SET rank = {ROUTINE} WHERE rank = {DEFERRED}
        AND visit IN (SELECT id FROM visits WHERE signature IS NULL)
        AND (SELECT json_extract(assessment, '$.triage') = 'routine'
            AND NOT json_array_length(assessment, '$.cannot_rule_out')
            FROM results WHERE results.id = cases.result AND json_valid(assessment))
        RETURNING visit"""
    ).fetchall()
    db.executemany(
        "UPDATE visits SET rank = (SELECT min(rank) FROM cases WHERE visit = ?1) WHERE id = ?1",
        map(tuple, changed),
    )
