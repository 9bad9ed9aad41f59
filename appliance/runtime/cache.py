"""A private on-disk map from keys to bytes, for results that are slow to compute."""

import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from appliance.config.files import private_folder
from appliance.domain import fingerprint


@contextmanager
def transaction(
    path: Path, schema: str, begin: str = "BEGIN IMMEDIATE"
) -> Iterator[sqlite3.Connection]:
    """One transaction on a small SQLite file that only its owner can read."""
    private_folder(path.parent)
    if not path.exists():  # opening it here again would drop this process's SQLite locks
        path.touch(mode=0o600)
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = ON")
        db.execute(schema)
        db.execute(begin)
        yield db
        db.execute("COMMIT")


def owner_mark(patient: str) -> str:
    """The cache key that ties an image's entries to its patient, so that erasure finds them."""
    return fingerprint("patient", patient)


def site_cache(home: Path) -> "Cache":
    """The cache of a data folder."""
    return Cache(home / "cache.sqlite")


class Cache:
    """A value is filed under its subject (an image's digest, say) and the recipe that made it."""

    # A page of padding pushes the rest of a row into overflow pages. SQLite leaves no stray copies
    # of those, so an erasure need not rewrite the file (https://sqlite.org/fileformat2.html).
    SCHEMA = """CREATE TABLE IF NOT EXISTS entries (padding BLOB AS (zeroblob(4096)) STORED,
        subject TEXT, recipe TEXT, value BLOB, PRIMARY KEY (subject, recipe))"""

    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, subject: str, recipe: str) -> bytes | None:
        rows = self._run(
            "SELECT value FROM entries WHERE subject = ? AND recipe = ?", subject, recipe
        )
        return bytes(rows[0][0]) if rows else None

    def put(self, subject: str, recipe: str, value: bytes) -> None:
        self._run("REPLACE INTO entries VALUES (?, ?, ?)", subject, recipe, value)

    def subjects(self, recipe: str) -> list[str]:
        return [row[0] for row in self._run("SELECT subject FROM entries WHERE recipe = ?", recipe)]

    def forget(self, subjects: list[str]) -> None:
        """Delete all that is filed under these subjects. `compact` removes what that leaves."""
        query = "DELETE FROM entries WHERE subject IN (SELECT value FROM json_each(?))"
        with self._dropped_if_damaged(), transaction(self.path, self.SCHEMA) as db:
            if db.execute(query, (json.dumps(subjects),)).rowcount:
                db.execute("PRAGMA user_version = 1")  # it marks the file as not yet compacted

    def compact(self) -> None:
        """Leave no byte of a forgotten entry. Only an earlier release's file is rewritten whole."""
        if not self.path.exists():
            return
        with self._dropped_if_damaged(), closing(sqlite3.connect(self.path, timeout=60)) as db:
            if db.execute("PRAGMA user_version").fetchone()[0]:
                db.execute("PRAGMA temp_store = MEMORY")  # and not outside the data folder
                columns = [name for _, name, *_ in db.execute("PRAGMA table_xinfo(entries)")]
                db.execute("PRAGMA secure_delete = ON")
                db.execute("REINDEX" if "padding" in columns else "VACUUM")
                db.execute("PRAGMA user_version = 0")

    def _run(self, query: str, *values: object) -> list[Any]:
        def attempt() -> list[Any]:
            begin = "BEGIN" if query.startswith("SELECT") else "BEGIN IMMEDIATE"
            with transaction(self.path, self.SCHEMA, begin) as db:
                return db.execute(query, values).fetchall()

        with self._dropped_if_damaged():
            return attempt()
        return attempt()

    @contextmanager
    def _dropped_if_damaged(self) -> Iterator[None]:
        """All of it can be computed again, so a damaged file is deleted."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            logging.getLogger("appliance").warning("%s was damaged, and is made anew.", self.path)
            self.path.with_name(f"{self.path.name}-journal").unlink(missing_ok=True)
            self.path.unlink(missing_ok=True)
