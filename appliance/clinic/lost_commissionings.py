"""Notices that a task's commissioning in force has been deleted, and says what to do."""

from pathlib import Path

from appliance.clinic.audit import AuditLog
from appliance.clinic.database import Store
from appliance.commissioning.damage import FROM_A_BACKUP
from appliance.config.files import matching


def describe(store: Store) -> dict[str, str]:
    """Describe, by its name, each task whose file in force is lost.

    The audit log remembers a task even if all of its files are gone.
    """
    logged = AuditLog(store).last_in_force()
    kept = {path.parent.name for path in matching(store.home, "commissioned/*/*.zip")}
    found = {}
    for task in sorted({*logged, *kept}):
        path = store.home / "commissioned" / f"{task}.zip"
        if not path.exists() and (cure := _cure(store.home, task, logged.get(task))):
            found[task] = f"{path} is missing, so no version of {task} is in force. {cure}"
    return found


def _cure(home: Path, task: str, last_in_force: int | None) -> str | None:
    """What to do about a task that has no file in force. None if it is not meant to have one."""
    from appliance.commissioning import versions  # too slow to import for every backup

    kept = versions.listing(home, task)
    if task in versions.unfinished(home) or versions.in_force(home, task):
        return None  # a version is being put in force
    if any(each.record.approval for each in kept):
        rollback = f"`appliance commissionings rollback --task {task}`"
        return f"To use the latest approved one, run {rollback}."
    if last_in_force and not versions.is_removed(home, task, last_in_force):
        return (
            f"If its files were moved, put them back. {FROM_A_BACKUP} Failing that, commission it "
            "again, or give it up with "
            f"`appliance commissionings remove {last_in_force} --task {task}`."
        )
    return None
