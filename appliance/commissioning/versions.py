"""A task's latest commissionings are kept as numbered versions. The one in force is a copy of one."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import Timeout

from appliance.commissioning import archive, damage
from appliance.commissioning.record import Approval, CalibrationRecord, Commissioning
from appliance.config.files import matching, private_folder, read_stored, replacing, write_text
from appliance.config.tasks import shows_skin
from appliance.domain import Frozen, Refused, SetupError, Task
from appliance.domain.base import counted, now
from appliance.domain.interfaces import SYSTEM, AuditTrail
from appliance.vision.classifier.library import LibraryCase

KEPT = 5  # versions of a task. Each takes room, and each erasure must fit it again.
BUSY = "A commissioning is under way. Try again when it has ended."


@dataclass(frozen=True)
class Version:
    """One kept version of a task's commissioning."""

    path: Path
    record: CalibrationRecord
    in_force: bool

    @property
    def state(self) -> str:
        return "in force" if self.in_force else "earlier" if self.record.approval else "draft"


class _Change(Frozen):
    """On disk before a task's versions change, so that what a kill cuts short can be finished."""

    version: int
    id: str
    enforce: bool
    report: str | None
    entry: tuple[str, str, dict[str, Any]] | None  # for the audit log: user, action and detail
    after: int  # the log's length before


def version_location(home: Path, task: str, number: int) -> Path:
    return home / "commissioned" / task / f"{number}.zip"


def report_location(home: Path, task: str, number: int | None = None) -> Path:
    """The path of a version's HTML report; by default that of the one in force."""
    path = version_location(home, task, number) if number else archive.location(home, task)
    return path.with_suffix(".html")


def read_report(
    home: Path, task: str, number: int | None = None, mix: Mapping[str, float] | None = None
) -> str:
    """A version's HTML report; by default that of the one in force.

    It is made afresh for a typed mix, or if its file was lost.
    """
    paths(home, task)  # the first release kept no numbered version
    if (path := report_location(home, task, number)).exists() and not mix:
        return path.read_text(encoding="utf-8")
    if not (version := path.with_suffix(".zip")).exists():
        raise Refused("There is no such report.")
    from appliance.commissioning.report import commissioning_report  # slow to import

    return commissioning_report(archive.read(version, whole=True), mix)


def commissioned_tasks(home: Path) -> list[str]:
    """Name the tasks that have any version, in force or not."""
    folder = home / "commissioned"
    return sorted(
        {p.stem for p in folder.glob("[!.]*.zip")}
        | {p.parent.name for p in matching(folder, "*/*.zip")}
    )


def paths(home: Path, task: str) -> list[Path]:
    """List a task's version files, oldest first.

    If there are none, it first copies the commissioning in force to version 1.
    """
    current = archive.location(home, task)
    first = version_location(home, task, 1)
    if current.exists() and not any(first.parent.glob("[0-9]*.zip")):
        _copy(current, first)
    return sorted(first.parent.glob("[0-9]*.zip"), key=lambda path: int(path.stem))


def listing(home: Path, task: str) -> list[Version]:
    """Read every version of a task, oldest first.

    A damaged version is left out, so that it cannot stand in the way of a rollback.
    """
    found = []
    current = in_force(home, task)
    for path in paths(home, task):
        with suppress(SetupError):
            record = archive.with_stop(home, archive.read_record(path))
            found.append(Version(path, record, bool(current and current.version == record.version)))
    return found


def in_force(home: Path, task: str) -> CalibrationRecord | None:
    """Read the calibration in force. None if there is none, or if its file is damaged."""
    try:
        return archive.load_calibration(home, task)
    except SetupError:
        return None  # another version is the cure for a damaged file


def for_other_skin_images(home: Path, task: Task) -> list[Task]:
    """The tasks in force for another kind of skin image. Those with most diagnoses come first."""
    names = commissioned_tasks(home) if shows_skin(task) else []
    records = filter(None, (in_force(home, name) for name in names if name != task.name))
    others = [r.task for r in records if shows_skin(r.task) and r.task.modality != task.modality]
    return sorted(others, key=lambda other: -len(other.labels))


def next_number(home: Path, task: str) -> int:
    """The number of a task's next version. That of a removed one is never given again."""
    removed = version_location(home, task, 1).parent.glob("[0-9]*.removed")
    return 1 + max((int(path.stem) for path in (*paths(home, task), *removed)), default=0)


def is_removed(home: Path, task: str, number: int) -> bool:
    """Whether a version was deleted on purpose."""
    return version_location(home, task, number).with_suffix(".removed").exists()


def is_busy(home: Path, task: str) -> bool:
    """Whether someone holds the task's lock, as a commissioning does while it runs."""
    with suppress(Timeout), archive.library_lock(home, task).acquire(timeout=0):
        return False
    return True


@contextmanager
def locked(trail: AuditTrail, task: str, seconds: float = -1) -> Iterator[None]:
    """Hold a task's lock, after finishing any change that a kill cut short."""
    with archive.library_lock(trail.home, task).acquire(timeout=seconds):
        _finish(trail, task)
        yield


@contextmanager
def locked_or_refused(trail: AuditTrail, task: str) -> Iterator[None]:
    """Hold a task's lock for a person who waits for an answer. A commissioning can take an hour."""
    try:
        with locked(trail, task, seconds=2):
            yield
    except Timeout:
        raise Refused(BUSY) from None


def unfinished(home: Path) -> list[str]:
    """Name the tasks with a change that a kill cut short."""
    return [path.stem for path in home.glob("commissioned/*.change")]


def finish_changes(trail: AuditTrail) -> None:
    """Finish every change that a kill cut short, except where the task is locked."""
    for task in unfinished(trail.home):
        with suppress(Timeout), locked(trail, task, seconds=0):
            pass


def save_version(
    trail: AuditTrail, made: Commissioning, enforce: bool, *entry: str, **detail: Any
) -> None:
    """Save a version, and with `enforce` put it in force.

    `entry` is the audit log's user and action.
    """
    from appliance.commissioning.report import commissioning_report  # slow to import

    record = made.calibration
    is_new = not version_location(trail.home, record.task.name, record.version).exists()
    _begin(trail, record, enforce, commissioning_report(made), *entry, **detail)
    try:
        archive.save(version_location(trail.home, record.task.name, record.version), made)
    finally:
        _finish(trail, record.task.name)
    if is_new:
        _remove_oldest(trail, record.task.name)


def remove(trail: AuditTrail, user: str, task: str, number: int) -> str:
    """Delete a version that is not in force. It may be damaged, or lost."""
    with locked_or_refused(trail, task):
        is_kept = version_location(trail.home, task, number) in paths(trail.home, task)
        if not is_kept and trail.last_in_force().get(task) != number:
            raise Refused(f"There is no version {number} of {task}.")
        if (current := in_force(trail.home, task)) and current.version == number:
            raise Refused(f"Version {number} is in force. Approve or roll back to another first.")
        delete(trail, user, task, number)
    return f"Version {number} is removed."


def delete(
    trail: AuditTrail, user: str, task: str, number: int, in_force: bool = False, **detail: Any
) -> None:
    """Delete a version's files, and with `in_force` their copies. The caller holds the lock."""
    path = version_location(trail.home, task, number)
    (private_folder(path.parent) / f"{number}.removed").touch(mode=0o600)
    # The version goes last, so that what a kill cuts short is found again.
    for file in (archive.location(trail.home, task), path) if in_force else (path,):
        file.with_suffix(".html").unlink(missing_ok=True)
        file.unlink(missing_ok=True)
    trail.record(user, "commissioning removed", task=task, version=number, **detail)


def _remove_oldest(trail: AuditTrail, task: str) -> None:
    """Keep `KEPT` versions: the one in force, the one that a rollback would choose, and the latest."""
    newest_first = listing(trail.home, task)[::-1]
    current = [each for each in newest_first if each.in_force]
    older = newest_first[newest_first.index(current[0]) + 1 :] if current else newest_first
    fallback = [each for each in older if each.state == "earlier"][:1]
    numbers = dict.fromkeys(each.record.version for each in (*current, *fallback, *newest_first))
    for number in list(numbers)[KEPT:]:
        delete(trail, SYSTEM, task, number)


def _begin(
    trail: AuditTrail,
    record: CalibrationRecord,
    enforce: bool,
    report: str | None,
    *entry: str,
    **detail: Any,
) -> None:
    detail |= {"task": record.task.name, "id": record.id, "version": record.version}

    change = _Change(
        version=record.version,
        id=record.id,
        enforce=enforce,
        report=report,
        entry=(entry[0], entry[1], detail) if entry else None,
        after=trail.length(),
    )
    write_text(_change_location(trail.home, record.task.name), change.model_dump_json())


def _finish(trail: AuditTrail, task: str) -> None:
    """Carry out the rest of a recorded change.

    A change counts from the moment that its version is saved. Each step can be done again.
    """
    if not (note := _change_location(trail.home, task)).exists():
        return
    change = read_stored(_Change, note)
    path = version_location(trail.home, task, change.version)
    saved = archive.read_record(path) if path.exists() else None
    if saved and saved.id == change.id and (saved.approval or not change.enforce):
        if change.report:
            write_text(path.with_suffix(".html"), change.report)
        if change.enforce:
            _copy(path, archive.location(trail.home, task))
        if change.entry:
            user, action, detail = change.entry
            if not trail.has_entry(change.after, action, task):
                trail.record(user, action, **detail)
    note.unlink()


def _change_location(home: Path, task: str) -> Path:
    return archive.location(home, task).with_suffix(".change")


def approve(
    trail: AuditTrail, user: str, full_name: str, task: str, number: int | None = None
) -> str:
    """Puts a draft in force; by default the latest."""
    if not 0 < len(full_name.strip()) <= 200:
        raise Refused("Give the name of the person who approves it.")
    with locked(trail, task):
        drafts = [each for each in listing(trail.home, task) if each.state == "draft"]
        chosen = _chosen(
            drafts, number, "There is no such draft." if number else "There is no draft to approve."
        )
        made = archive.read(chosen.path, whole=True)
        record = made.calibration.replace(approval=Approval(by=full_name.strip(), at=now()))
        save_version(trail, replace(made, calibration=record), True, user, "commissioning approved")
    return f"Version {record.version} is in force, approved by {full_name.strip()}."


def rollback(trail: AuditTrail, user: str, task: str, number: int | None = None) -> str:
    """Puts an approved version back in force; by default the one before the present one.

    If the file in force is damaged, the default is the version that it was a copy of.
    """
    with locked(trail, task):
        current = in_force(trail.home, task)
        earlier = [each for each in listing(trail.home, task) if each.record.approval]
        if current and _is_whole(archive.location(trail.home, task)):
            earlier = [each for each in earlier if not each.in_force]
        if current and not number:
            earlier = [each for each in earlier if each.record.version <= current.version]
        chosen = _chosen(earlier, number, "There is no such approved version to go back to.")
        damage.check(chosen.path)
        _begin(trail, chosen.record, True, None, user, "commissioning rolled back")
        _finish(trail, task)
    return f"Version {chosen.record.version} is in force again."


def load_thumbnail(home: Path, task: str, digest: str) -> bytes | None:
    """Find a library case's thumbnail in any version, since a stored result may show an old one's."""
    current = [path for path in [archive.location(home, task)] if path.exists()]
    others = sorted(version_location(home, task, 1).parent.glob("[0-9]*.zip"), reverse=True)
    for path in current + others:
        with suppress(SetupError, FileNotFoundError):  # damaged, or removed meanwhile
            if thumbnail := archive.read_thumbnail(path, digest):
                return thumbnail
    return None


def describe_changes(before: Sequence[LibraryCase], after: Sequence[LibraryCase]) -> list[str]:
    """Say in words how one library's cases differ from another's."""
    old, new = ({entry.digest: entry for entry in entries} for entries in (before, after))
    both = [(old[digest], new[digest]) for digest in old.keys() & new.keys()]
    counts = {
        "added": len(new.keys() - old.keys()),
        "removed": len(old.keys() - new.keys()),
        "with another label": sum(a.label != b.label for a, b in both),
        "with other details": sum(
            (a.patient, a.context, a.source, a.role, a.answers)
            != (b.patient, b.context, b.source, b.role, b.answers)
            for a, b in both
        ),
    }
    return [f"{counted(count, 'image')} {what}" for what, count in counts.items() if count]


def _is_whole(path: Path) -> bool:
    with suppress(SetupError):
        damage.check(path)
        return True
    return False


def _chosen(versions: list[Version], number: int | None, why: str) -> Version:
    if not (fitting := [each for each in versions if number in (None, each.record.version)]):
        raise Refused(why)
    return fitting[-1]


def _copy(source: Path, target: Path) -> None:
    """With its report, which goes first: a version is there once its zip is."""
    for suffix in (".html", ".zip"):
        if source.with_suffix(suffix).exists():
            with replacing(target.with_suffix(suffix)) as draft:
                shutil.copyfile(source.with_suffix(suffix), draft)
