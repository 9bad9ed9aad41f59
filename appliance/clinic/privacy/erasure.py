"""Removes a patient from the store, the commissionings and the cache."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from appliance.clinic import audit, lost_commissionings
from appliance.clinic.database import Store, StoreError, files
from appliance.clinic.database.connection import UNWIPED, Db
from appliance.clinic.intake import uploads
from appliance.clinic.operations.backup_format import is_backup
from appliance.clinic.privacy import refits, reserve, traces
from appliance.clinic.privacy.traces import Traces
from appliance.clinic.records import patients, removal
from appliance.config.files import private_folder, sweep_home
from appliance.domain import Refused, patient_key
from appliance.domain.base import counted
from appliance.runtime.cache import site_cache

PATIENCE = 5  # seconds that a copy in use is waited for
AMONG = "IN (SELECT value FROM json_each(?))"


def erase(
    store: Store,
    user: str,
    patient: str | None = None,
    case: int | None = None,
    *,
    issuer: str | None = None,
    progress: refits.Progress = lambda _: None,
    refit: bool = True,
) -> str:
    """Erase a patient or one case everywhere in the data folder, and return what was done.

    The records go first. Without `refit`, the commissionings are left to the server's background task.
    """
    home = store.home
    with deleting(store):
        with store.read() as db:
            found = traces.find(db, patient_key(patient), case, issuer)
            found.digests |= refits.images_of(home, found.ids)
            done = _summary(db, found)
        refits.owe(home, found.ids, found.digests)  # before the rows that lead to them are gone
        if any_found := any(
            (found.cases, found.patients, found.digests, found.run_rows, found.uploaded.keys)
        ):
            remove(store, user, found)
            with store.write() as db:
                counts = {"cases": len(found.cases), "images": len(found.digests)}
                audit.record(db, user, "erasure done", None, **counts)
    notes = _what_remains(store, found)
    refitted = refits.run(store, progress) if refit else _left_to_the_server(home)
    notes = list(
        dict.fromkeys([*refitted, *refits.unreadable(home), *_in_lost_files(store), *notes])
    )
    if not (any_found or (refit and refitted)):
        nothing = (
            "Nothing is stored under that patient ID. Check that it is the ID, and not a name."
            if case is None
            else f"Nothing is stored under the image number {case}."
        )
        raise Refused(" ".join([nothing, *notes]))
    return " ".join([done, *notes])


@contextmanager
def deleting(store: Store, seconds: float = -1) -> Iterator[None]:
    """Hold the erasure lock while rows are deleted.

    Notes that `finish` is owed, so that the server does it if this process cannot.
    """
    reserve.free_if_needed(store.home)
    with _turn(store.home, seconds):
        (store.home / UNWIPED).touch(mode=0o600)
        yield


def finish(store: Store, seconds: float = 0) -> bool:
    """Delete the images of deleted rows, and wipe what else they left. False if that must wait."""
    if not (owed := store.home / UNWIPED).exists():
        return True
    with suppress(Timeout), _turn(store.home, 12 * seconds):
        if not owed.exists():
            return True
        reserve.free_if_needed(store.home)
        if files.sweep(store) and store.wipe(seconds):
            site_cache(store.home).compact()
            owed.unlink()
            return True
    return False


def finish_or_say(store: Store) -> list[str]:
    """Wipe what deleted rows have left. Returns a note for the user if that must wait."""
    try:
        if finish(store, PATIENCE):
            return []
        why = "A backup or another long reader keeps"
    except (StoreError, sqlite3.OperationalError):  # "nothing was saved" would not be true here
        why = "A full or faulty disk keeps"
    return [
        f"{why} erased rows and images in the store's files. They go when that ends if the server runs; "
        "otherwise erase again then."
    ]


def remove(store: Store, user: str, found: Traces, **why: str) -> None:
    """Delete the found cases, uploads and saved results.

    In small steps, so that new cases need not wait and the log needs little room.
    """
    listed = json.dumps(sorted(found.digests))
    with store.read() as db:
        saved = db.execute(f"SELECT run, file FROM run_rows WHERE digest {AMONG}", (listed,))
        saved_rows = {*found.run_rows, *map(tuple, saved)}
    for row in saved_rows:
        with store.write() as db:
            db.execute("DELETE FROM run_rows WHERE run = ? AND file = ?", row)
    with store.write() as db:
        db.execute(f"DELETE FROM recent WHERE digest {AMONG}", (listed,))
        db.execute(f"UPDATE jobs SET progress = '' WHERE id {AMONG}", (json.dumps(found.notes),))
    uploads.remove(store, found.uploaded.keys)
    removal.erase(store, user, found.cases, found.patients, **why)


def erased_since(store: Store, seen: int | None) -> tuple[int, list[int | None]]:
    """The audit log's last entry, and the cases that were erased after the entry `seen`.

    The end of each erasure is listed as None, since it may have found no case.
    """
    query = "SELECT case_id FROM audit WHERE seq > ? AND action IN ('erased', 'erasure done')"
    with store.read() as db:
        last = db.execute("SELECT coalesce(max(seq), 0) FROM audit").fetchone()[0]
        return last, [number for (number,) in db.execute(query, (last if seen is None else seen,))]


def _summary(db: Db, found: Traces) -> str:
    """Say what is about to go, as the message will when it has gone."""
    listed = (json.dumps(found.cases),)
    query = f"""SELECT 1 FROM cases WHERE visit IN (SELECT visit FROM cases WHERE id {AMONG})
        GROUP BY visit HAVING min(id {AMONG})"""
    visits = len(db.execute(query, listed * 2).fetchall())
    query = f"SELECT count(*) FROM cases WHERE digest IS NULL AND state != 'workup' AND id {AMONG}"
    images = len(found.digests) + db.execute(query, listed).fetchone()[0]
    query = f"""SELECT count(*) FROM reports JOIN visits ON visits.id = visit
        WHERE reports.patient IN {patients.FAMILY}
        AND coalesce(visits.patient, 0) NOT IN {patients.FAMILY}"""
    versions = sum(db.execute(query, {"person": each}).fetchone()[0] for each in found.patients)
    said = []
    if versions:
        said.append(
            f"Erased {counted(versions, 'version')} of a report whose visit was moved away."
        )
    if found.run_rows:
        said.append(f"Removed {counted(len(found.run_rows), 'result')} that `score` had saved.")
    if keys := found.uploaded.keys:
        said.append(f"Removed {counted(len(keys), 'uploaded file')}, not yet submitted.")
    if visits or images or not said:
        said.insert(0, f"Erased {counted(visits, 'visit')} and {counted(images, 'image')}.")
    return " ".join(said)


def _turn(home: Path, seconds: float) -> FileLock:
    return FileLock(private_folder(home / "locks") / "erasure", timeout=seconds)


def _what_remains(store: Store, found: Traces) -> list[str]:
    """Clears the copies first, also those of an upload that was dropped or of a killed erasure."""
    end = time.monotonic() + PATIENCE
    notes = finish_or_say(store)
    while (held := sweep_home(store.home)) and time.monotonic() < end:
        time.sleep(0.1)
    if held:
        names = ", ".join(str(path.relative_to(store.home)) for path in held)
        notes.append(f"Work under way may have a copy in {names}, which goes when that work ends.")
    if copies := [path.name for path in sorted(store.home.iterdir()) if is_backup(path)]:
        notes.append(f"The backup {', '.join(copies)} in the data folder was not changed.")
    with store.read() as db:
        twins = traces.with_images(db, found.digests)
    for numbers, what in (
        (found.mentions, "mention the ID in a file, its path, a note or a result"),
        (twins, "are the same picture as an erased one"),
    ):
        if numbers:
            notes.append(
                f"Some images were kept that {what}: image {', '.join(map(str, numbers))}. "
                "If one is this patient's, erase it with `appliance erase --case NUMBER`."
            )
    notes += [
        f"The same text as the ID is in {counted(count, 'file')} that {user} has uploaded and not "
        f"submitted. Such files go when {user} clears them, or after a day."
        for user, count in sorted(found.uploaded.mentions.items())
    ]
    if found.shared:
        notes.append(
            "Someone else has the same ID from another issuer. Confirmed cases from a table, uploads "
            "and saved results have no issuer, so those that hold only that ID were left."
        )
    if found.run_mentions:
        notes.append(
            f"The same text as the ID is in the path of {counted(found.run_mentions, 'result')} that "
            "`score` has saved. If those are this patient's, repeat that command with the ID in a "
            "`--cases` table, and erase again."
        )
    return notes


def _in_lost_files(store: Store) -> list[str]:
    return [
        f"The commissioning of {task} is missing. If you put it back, erase this patient again."
        for task in lost_commissionings.describe(store)
    ]


def _left_to_the_server(home: Path) -> list[str]:
    if not refits.remaining(home):
        return []
    return ["The server now fits the commissionings that held them again."]
