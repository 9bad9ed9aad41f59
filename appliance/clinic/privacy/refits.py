"""The slow half of an erasure: the commissionings and the cache of features lose the patient.

It is owed from the moment that a note is written, and the note holds only hashes. The command
line does the work at once. The server runs this module as a process of its own.
"""

import json
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from appliance.clinic import audit
from appliance.clinic.audit import AuditLog
from appliance.clinic.database import Store
from appliance.clinic.privacy import reserve
from appliance.commissioning import archive, versions
from appliance.commissioning.record import Approval, CalibrationRecord, Commissioning
from appliance.config.files import private_folder, read_stored, write_text
from appliance.config.tasks import task_files
from appliance.domain import Frozen, SetupError, trace
from appliance.domain.base import counted, now
from appliance.runtime.cache import owner_mark, site_cache

Progress = Callable[[str], None]
DERIVED = "(derived by an erasure)"  # in place of an approver, who never saw these thresholds
IN_FORCE = "in force"
NOT_ERASED = "The patient may still be in a commissioning: {}"


class _Owed(Frozen):
    """The images that the commissionings must lose."""

    marks: frozenset[str]  # the hashes of their patient's IDs
    digests: frozenset[str]


def owe(home: Path, ids: set[str], digests: set[str]) -> None:
    """Note that the commissionings must lose the patient with these IDs, and these images."""
    owed = _Owed(marks=frozenset(map(owner_mark, ids)), digests=frozenset(digests))
    write_text(home / "commissioned" / f"{uuid.uuid4().hex}.erasure", owed.model_dump_json())


def pending(home: Path) -> list[Path]:
    """List the notes of the erasures that have not yet reached the commissionings."""
    return sorted(home.glob("commissioned/*.erasure"))


def images_of(home: Path, ids: set[str]) -> set[str]:
    """The digests of a patient's images in the cache, and in any version that can be read."""
    marks = set(map(owner_mark, ids))
    cached = {digest for mark in marks for digest in site_cache(home).subjects(mark)}
    return cached | {digest for path in _versions(home) for digest in _held(path, marks, set())}


def remaining(home: Path) -> int:
    """Count the versions that still hold an erased patient."""
    _, marks, digests = _owed(home)
    if not (marks or digests):
        return 0
    numbered = sum(bool(_held(path, marks, digests)) for path in _versions(home))
    # The version in force has a second copy, which is replaced last.
    return numbered or sum(bool(_held(path, marks, digests)) for path in _copies_in_force(home))


def removed_lately(store: Store) -> list[str]:
    """Say which versions the last day's erasures have left with too few cases."""
    query = """SELECT detail FROM (SELECT * FROM audit ORDER BY seq DESC LIMIT 5000)
        WHERE action = 'commissioning removed' AND julianday(at) > julianday() - 1 ORDER BY seq"""
    with store.read() as db:
        details = [json.loads(detail) for (detail,) in db.execute(query)]
    return [
        _removal(each["task"], each["version"], each["was"]) for each in details if "was" in each
    ]


def unreadable(home: Path) -> list[str]:
    """Say of each version whose cases cannot be read that the patient may still be in it."""
    notes = []
    for path in [*_versions(home), *_copies_in_force(home)]:
        try:
            archive.read_entries(path)
        except FileNotFoundError:
            continue
        except SetupError as error:
            notes.append(NOT_ERASED.format(error))
    return notes


def run(store: Store, progress: Progress = lambda _: None) -> list[str]:
    """Do all that is owed, and return what was done. It can be killed and run again."""
    home = store.home
    with FileLock(private_folder(home / "locks") / "refits"):
        notes, marks, digests = _owed(home)
        if not notes:
            return []
        said = list[str]()
        tasks = {*task_files(home), *versions.commissioned_tasks(home), *versions.unfinished(home)}
        for task in sorted(tasks):
            if versions.is_busy(home, task):  # it may hold the patient
                progress(f"Waiting for the commissioning of {task} that is under way.")
            with versions.locked(AuditLog(store), task):
                said += _refit_task(store, task, marks, digests, progress)
        cache = site_cache(home)
        digests.update(digest for mark in marks for digest in cache.subjects(mark))
        cache.forget(sorted(digests))
        cache.compact()
        for path in notes:
            path.unlink()
    return said


def _refit_task(
    store: Store, task: str, marks: set[str], digests: set[str], progress: Progress
) -> Iterator[str]:
    current = versions.in_force(store.home, task)
    # The one in force goes first, since its images are shown beside new cases.
    paths = versions.paths(store.home, task)
    for path in sorted(paths, key=lambda path: not current or int(path.stem) != current.version):
        enforce = bool(current and current.version == int(path.stem))
        copies = [path, archive.location(store.home, task)] if enforce else [path]
        if gone := {digest for copy in copies for digest in _held(copy, marks, digests)}:
            progress(f"Fitting version {path.stem} of {task} again.")
            reserve.free_if_needed(store.home)
            yield _derive(store, task, copies, gone)


def _derive(store: Store, task: str, copies: list[Path], gone: set[str]) -> str:
    """Replace a version by one without these images. It has two copies if it is in force."""
    from appliance.commissioning.refit import without  # slow to import

    number = int(copies[0].stem)
    try:
        old = _read_either(copies)
    except SetupError as error:
        return NOT_ERASED.format(error)
    try:
        made = without(old, gone)
    except SetupError:
        was = IN_FORCE if len(copies) > 1 else "not in force"
        versions.delete(AuditLog(store), audit.SYSTEM, task, number, was == IN_FORCE, was=was)
        return _removal(task, number, was)
    before = old.calibration
    record = made.calibration.replace(
        version=number,
        approval=Approval(by=DERIVED, at=now()) if before.approval else None,
        earlier_ids=(*before.earlier_ids, before.id),
        changes=(*before.changes, _descent(before, len(gone))),
    )
    versions.save_version(
        AuditLog(store),
        replace(made, calibration=record),
        len(copies) > 1,
        audit.SYSTEM,
        "commissioning derived",
        parent=before.id,
    )
    return f"Version {number} of {task} was calibrated again without {len(gone)} of its cases."


def _removal(task: str, number: int, was: str) -> str:
    said = f"Version {number} of {task} had too few cases left after an erasure, and is removed."
    if was == IN_FORCE:
        said += " It was in force. The task suggests nothing until another version is."
    return said


def _read_either(copies: list[Path]) -> Commissioning:
    with suppress(SetupError):
        return archive.read(copies[-1], whole=True)
    return archive.read(copies[0], whole=True)


def _descent(before: CalibrationRecord, images: int) -> str:
    said = f"{counted(images, 'image')} erased from {before.id}"
    if before.approval and before.approval.by != DERIVED:
        said += f", which {before.approval.by} approved on {before.approval.at[:10]}"
    return said


def _versions(home: Path) -> list[Path]:
    return [
        path for task in versions.commissioned_tasks(home) for path in versions.paths(home, task)
    ]


def _copies_in_force(home: Path) -> list[Path]:
    return [archive.location(home, task) for task in versions.commissioned_tasks(home)]


def _held(path: Path, marks: set[str], digests: set[str]) -> set[str]:
    """The images in a version that are of these patients or among these digests."""
    try:
        entries = archive.read_entries(path)
    except (SetupError, FileNotFoundError):  # `unreadable` names it
        return set()
    return {
        entry.digest
        for entry in entries
        if entry.digest in digests or (marks and owner_mark(entry.patient or "") in marks)
    }


def _owed(home: Path) -> tuple[list[Path], set[str], set[str]]:
    """The notes that can be read, with all their patients' marks and all their digests."""
    notes = {}
    for path in pending(home):
        with suppress(SetupError, FileNotFoundError):  # the server's alarm names a damaged one
            notes[path] = read_stored(_Owed, path)
    marks = {mark for owed in notes.values() for mark in owed.marks}
    return list(notes), marks, {digest for owed in notes.values() for digest in owed.digests}


if __name__ == "__main__":
    os.nice(10)
    try:
        run(Store(Path(sys.argv[1])))
    except (SetupError, OSError) as error:
        sys.exit(str(error))
    except Exception as error:
        sys.exit(trace(error))  # its message could quote a patient
