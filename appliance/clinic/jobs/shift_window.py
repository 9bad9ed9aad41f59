"""The rolling window: how unusual the latest single cases of each source were."""

from appliance.clinic.database.connection import Db
from appliance.decision.shift import WINDOW
from appliance.domain import Assessment, Reason


def stream_of(commissioning: str | None, source: str) -> str:
    """Name a source's window. Each has its own, so that one bad feed does not stop the others."""
    return f"{commissioning}:{source}"


def observe(db: Db, stream: str, digest: str, evidence: float) -> list[float]:
    """Add an image's martingale step, and return the window up to it.

    An image judged twice counts once.
    """
    known = "SELECT seq FROM recent WHERE stream = ? AND digest = ?"
    if not db.execute(known, (stream, digest)).fetchone():
        query = "INSERT INTO recent (stream, digest, evidence) VALUES (?, ?, ?)"
        db.execute(query, (stream, digest, evidence))
    rows = db.execute(
        f"""SELECT seq, evidence FROM recent WHERE stream = ? AND seq <= ({known})
        ORDER BY seq DESC LIMIT {WINDOW}""",
        (stream, stream, digest),
    ).fetchall()
    old = "SELECT seq FROM recent WHERE stream = ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
    db.execute(
        f"DELETE FROM recent WHERE stream = ? AND seq <= ({old})", (stream, stream, 2 * WINDOW)
    )
    return [row["evidence"] for row in reversed(rows)]


def shifted_sources(db: Db, task: str, commissioning: str) -> list[str]:
    """The sources whose latest case was deferred for a shift, among the last day's cases."""
    rows = db.execute(
        """SELECT source, reasons, assessment, max(results.id)
        FROM (SELECT id, created, case_id, assessment FROM results ORDER BY id DESC LIMIT 2000) AS results
        JOIN cases ON cases.id = case_id
        WHERE task = ? AND status != 'failed' AND julianday(results.created) > julianday() - 1
        GROUP BY source""",
        (task,),
    )
    return [
        row["source"]
        for row in rows
        if Reason.SOURCE_SHIFT in row["reasons"]
        and Assessment.model_validate_json(row["assessment"]).provenance.commissioning
        == commissioning
    ]
