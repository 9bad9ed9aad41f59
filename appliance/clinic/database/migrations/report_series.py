"""Version 8: each version of a report goes to the PACS as a series of its own."""

from pathlib import Path
from sqlite3 import Connection


def note_series(db: Connection, home: Path) -> None:
    """Note which report began the series of an image's latest. Until now it was always the first."""
    db.execute("ALTER TABLE pacs_reports ADD series INTEGER NOT NULL DEFAULT 1")
