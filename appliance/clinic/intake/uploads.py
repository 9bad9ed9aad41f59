"""Files that a user has dropped on a page but not yet submitted. Each page has its own tray."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from appliance.clinic.database import files
from appliance.clinic.database.connection import Db, Store
from appliance.clinic.privacy import reserve
from appliance.domain import MAX_PICTURES, Refused
from appliance.tables.read import UploadedTable

MAX_BYTES = 200 * 10**6
# How many files each holds.
TRAYS = {"case": MAX_PICTURES, "workup": 1, "batch": 5000, "commission": 20_000, "pathology": 1}
KEPT_SECONDS = 24 * 3600
AT_A_TIME = 200  # rows that one transaction deletes
_OWN = "FROM uploads WHERE user = ? AND tray = ?"


@dataclass(frozen=True)
class Upload:
    """One file in a user's tray."""

    key: int
    user: str
    tray: str
    name: str
    path: Path  # of its content


def add(store: Store, user: str, tray: str, name: str, data: bytes) -> None:
    """Put a file into a user's tray. Raises Refused if the tray is full."""
    files.write(store.home, data)
    with store.write() as db:
        if TRAYS[tray] == 1:
            db.execute(f"DELETE {_OWN}", (user, tray))
        if db.execute(f"SELECT count(*) {_OWN}", (user, tray)).fetchone()[0] >= TRAYS[tray]:
            more = "the Batch page" if tray == "case" else "the command line"
            raise Refused(f"This page takes {TRAYS[tray]} files. For more, use {more}.")
        query = "INSERT INTO uploads (user, tray, name, created, file) VALUES (?, ?, ?, ?, ?)"
        db.execute(query, (user, tray, name[-300:], time.time(), files.put(db, data)))


def listing(store: Store, user: str, tray: str, up_to: int | None = None) -> list[tuple[int, str]]:
    """List a tray's files as keys and names, oldest first."""
    query = f"SELECT id, name {_OWN} AND id <= coalesce(?, id) ORDER BY id"
    with store.read() as db:
        return [(key, name) for key, name in db.execute(query, (user, tray, up_to))]


def every(db: Db) -> list[Upload]:
    """List the files of all trays."""
    home = files.home_of(db)
    rows = db.execute("SELECT id, user, tray, name, file FROM uploads ORDER BY id")
    return [
        Upload(key, user, tray, name, files.location(home, file))
        for key, user, tray, name, file in rows
    ]


def latest(db: Db, user: str, tray: str) -> int:
    """The key of the tray's newest file, or 0."""
    return int(db.execute(f"SELECT coalesce(max(id), 0) {_OWN}", (user, tray)).fetchone()[0])


def version(keys: list[int]) -> str:
    """A stamp of a tray's contents, which a page sends back with its action."""
    return f"{len(keys)}:{max(keys, default=0)}"


def content(store: Store, key: int) -> bytes:
    return _load(store, key)[1]


def chosen(store: Store, user: str, tray: str, shown: str) -> list[int]:
    """The keys of a tray's files. Raises Refused if it is empty or has changed.

    `shown` is the tray's version on the page. Another tab may have put another patient's file in.
    """
    keys = [key for key, _ in listing(store, user, tray)]
    if not keys:
        raise Refused("Choose a file first.")
    if shown != version(keys):
        raise Refused("The chosen files have changed. Reload the page and check them.")
    return keys


def take(db: Db, key: int) -> tuple[str, bytes]:
    """Remove a file from its tray in the caller's transaction, and return its name and bytes."""
    rows = db.execute("DELETE FROM uploads WHERE id = ? RETURNING name, file", (key,)).fetchall()
    if not rows:
        raise Refused("These files have been submitted already.")
    return rows[0]["name"], _read(files.home_of(db), rows[0]["name"], rows[0]["file"])


def clear(store: Store, user: str, tray: str) -> None:
    """Empty a user's tray, also on a full disk."""
    reserve.free_if_needed(store.home)
    remove(store, [key for key, _ in listing(store, user, tray)])


def expire(store: Store) -> None:
    """Delete the uploads that were never submitted and are over a day old."""
    with store.read() as db:  # mostly there is none, and the write lock is not needed
        query = "SELECT id FROM uploads WHERE created < ?"
        old = [key for (key,) in db.execute(query, (time.time() - KEPT_SECONDS,))]
    remove(store, old)


def remove(store: Store, keys: Iterable[int]) -> None:
    """Delete uploads and their files, a few at a time, so that nobody waits for the store."""
    remaining = list(keys)
    query = "DELETE FROM uploads WHERE id IN (SELECT value FROM json_each(?)) RETURNING file"
    for start in range(0, len(remaining), AT_A_TIME):
        with store.write() as db:
            rows = db.execute(query, (json.dumps(remaining[start : start + AT_A_TIME]),)).fetchall()
        files.discard(store, [file for (file,) in rows])


def as_table(store: Store, key: int) -> UploadedTable:
    """An uploaded table, under the name that it was uploaded with."""
    name, data = _load(store, key)
    return UploadedTable(Path(name), data)


def _load(store: Store, key: int) -> tuple[str, bytes]:
    with store.read() as db:
        row = db.execute("SELECT name, file FROM uploads WHERE id = ?", (key,)).fetchone()
    if row is None:
        raise Refused("The uploaded files were removed.")
    return row["name"], _read(store.home, row["name"], row["file"])


def _read(home: Path, name: str, file: str) -> bytes:
    try:
        return files.read(home, file)
    except files.DamagedFile:
        raise Refused(
            f"The uploaded copy of {name} is damaged. Clear the files, and upload them again."
        ) from None
