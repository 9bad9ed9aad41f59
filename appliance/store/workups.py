"""The chart of a case's work-up."""

from appliance.domain.chart import Chart
from appliance.store.database import Db


def load(db: Db, number: int) -> Chart | None:
    row = db.execute("SELECT chart FROM workups WHERE case_id = ?", (number,)).fetchone()
    return Chart.model_validate_json(row[0]) if row else None


def save(db: Db, number: int, chart: Chart) -> None:
    db.execute("REPLACE INTO workups VALUES (?, ?)", (number, chart.model_dump_json()))


def unsigned(db: Db) -> list[tuple[int, str, Chart]]:
    rows = db.execute(
        """SELECT id, coalesce(patient_name, patient, file), chart FROM workups
        JOIN cases ON id = case_id WHERE signed IS NULL ORDER BY id DESC LIMIT 50"""
    )
    return [(number, name, Chart.model_validate_json(chart)) for number, name, chart in rows]


def images(db: Db, number: int) -> list[int]:
    """The cases that were made of images entered as results."""
    return [
        key
        for (key,) in db.execute("SELECT id FROM cases WHERE follows = ? ORDER BY id", (number,))
    ]
