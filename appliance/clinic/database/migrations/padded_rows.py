"""Version 8: bulky rows begin with a page of zeros, so that an erasure need not rewrite their tables.

SQLite keeps less than one page of a row in the table's own pages, where it may leave stray copies.
The rest lies in overflow pages, which belong to that row alone, are never copied, and are zeroed
when it is deleted (https://sqlite.org/fileformat2.html#cell_payload_overflow_pages).
"""

from pathlib import Path
from sqlite3 import Connection

# Each table's columns before and after the padding, and its index.
TABLES = {
    "results": (
        """id INTEGER PRIMARY KEY AUTOINCREMENT, created TEXT NOT NULL,
        case_id INTEGER NOT NULL REFERENCES cases ON DELETE CASCADE""",
        "assessment TEXT NOT NULL",
        "INDEX results_case ON results (case_id)",
    ),
    "readings": (
        """id INTEGER PRIMARY KEY AUTOINCREMENT,
        case_id INTEGER NOT NULL UNIQUE REFERENCES cases ON DELETE CASCADE,
        batch INTEGER NOT NULL, decided INTEGER NOT NULL DEFAULT 0""",
        "reading TEXT NOT NULL",
        "INDEX readings_batch ON readings (batch)",
    ),
    "dicom_objects": (
        """id INTEGER PRIMARY KEY AUTOINCREMENT,
        delivery INTEGER NOT NULL REFERENCES deliveries ON DELETE CASCADE,
        taken INTEGER NOT NULL DEFAULT 0""",
        "data BLOB NOT NULL",
        "INDEX dicom_objects_delivery ON dicom_objects (delivery)",
    ),
    "run_rows": (
        "run TEXT NOT NULL",
        "file TEXT NOT NULL, stamp TEXT NOT NULL, patient TEXT, digest TEXT, reading TEXT NOT NULL",
        "UNIQUE INDEX run_rows_file ON run_rows (run, file)",
    ),
}


def pad_bulky_rows(db: Connection, home: Path) -> None:
    """Copy each bulky table into one whose patient data lies behind a column `padding`."""
    for table, (before, after, index) in TABLES.items():
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        db.execute(f"CREATE TABLE {table} ({before}, {_padding(db)}, {after})")
        # The number of an erased row is never given again, since the audit log may name it.
        db.execute("UPDATE sqlite_sequence SET name = ? WHERE name = ?", (table, f"old_{table}"))
        db.execute(f"INSERT INTO {table} SELECT * FROM old_{table} ORDER BY rowid")
        db.execute(f"DROP TABLE old_{table}")
        db.execute(f"CREATE {index}")


def separate_headers(db: Connection, home: Path) -> None:
    """Move the images' DICOM tags to a padded table of their own, since many images have none."""
    db.execute(
        f"""CREATE TABLE headers (case_id INTEGER PRIMARY KEY REFERENCES cases ON DELETE CASCADE,
        {_padding(db)}, header TEXT NOT NULL)"""
    )
    db.execute("INSERT INTO headers SELECT case_id, header FROM images WHERE header NOT NULL")
    db.execute("ALTER TABLE images DROP COLUMN header")


def _padding(db: Connection) -> str:
    page = db.execute("PRAGMA page_size").fetchone()[0]
    return f"padding BLOB AS (zeroblob({page})) STORED"
