"""Where a hospital stands on the way to a task's first suggestion."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from appliance.clinic import lost_commissionings
from appliance.clinic.database import Store
from appliance.clinic.last_good_tasks import tasks_of
from appliance.clinic.records.outcomes import confirmed_cases
from appliance.commissioning import archive, versions
from appliance.config.files import file_stamp
from appliance.decision.binomial_bound import cases_needed
from appliance.decision.calibration import Calibration
from appliance.domain import Label, Task, patient_key
from appliance.library.catalogue import DataSet
from appliance.library.installed import installed, offered_for

FIRST_TASK = "skin-cancer"


class Learnt(NamedTuple):
    """The cases of a commissioning, in brief."""

    tables: set[str]  # the imported ones
    patients: set[tuple[str, str | None]]  # each label and patient with the main picture


@dataclass(frozen=True)
class Need:
    """How many patients with one diagnosis its error limit needs, and how many there are."""

    label: Label
    needed: int
    learnt: int  # in the commissioning in force
    waiting: int  # pathology results that count, and are not in it yet

    @property
    def missing(self) -> int:
        return max(self.needed - self.learnt - self.waiting, 0)


@dataclass(frozen=True)
class Standing:
    """What a task that cannot suggest yet has, and what it lacks."""

    task: Task
    commissioned: bool
    checked: bool  # whether some camera has thresholds at all
    has_draft: bool  # one that is newer than the version in force
    learnt_from: list[DataSet]
    unused: list[DataSet]  # installed libraries that suit it, and that it has not learnt from
    offered: list[DataSet]  # all that suit it
    needs: list[Need]

    @property
    def ready(self) -> bool:
        """Whether the new pathology results make up every serious diagnosis and a routine one."""
        serious = [need.missing for need in self.needs if need.label.serious]
        routine = [need.missing for need in self.needs if not need.label.serious]
        arrived = any(need.waiting for need in self.needs)
        return arrived and not any(serious) and not min(routine, default=0)


def standings(store: Store) -> list[Standing]:
    """One for each commissioned task that cannot suggest yet; for a new hospital, the usual task's."""
    names = versions.commissioned_tasks(store.home) or [FIRST_TASK]
    lost = lost_commissionings.describe(store)  # these have an alarm, and need no first steps
    tasks = tasks_of(store.home, [name for name in names if name not in lost])
    found = (_standing(store, task) for task in tasks)
    return [standing for standing in found if standing]


def _standing(store: Store, task: Task) -> Standing | None:
    home = store.home
    record = versions.in_force(home, task.name)
    if record and _has_enough(record):
        return None
    tables, patients = learnt_by(home, task.name) if record else Learnt(set(), set())
    arrived = {
        (case.label, patient_key(case.context.group) or case.visit)
        for case in confirmed_cases(store, task.name)
        if case.role == "own"
    }
    learnt = Counter(label for label, _ in patients)
    waiting = Counter(label for label, _ in arrived - patients)
    limits = task.limits
    offered = offered_for(home, task)
    present = [library.source for library in installed(home)]
    return Standing(
        task,
        commissioned=bool(record),
        checked=bool(record and record.rules),
        has_draft=any(
            each.state == "draft" and (not record or each.record.version > record.version)
            for each in versions.listing(home, task.name)
        ),
        learnt_from=[each for each in offered if each.title in tables],
        unused=[each for each in offered if each in present and each.title not in tables],
        offered=offered,
        needs=[
            Need(
                label,
                cases_needed(limits.of(label), limits.confidence),
                learnt[label.name],
                waiting[label.name],
            )
            for label in sorted(task.labels, key=lambda label: not label.serious)
        ],
    )


def _has_enough(calibration: Calibration) -> bool:
    """Whether some camera has the cases to rule out every diagnosis that can block another."""
    return any(
        all(
            not bound.more_needed or name in rule.unsupported for name, bound in rule.bounds.items()
        )
        for rule in calibration.rules.values()
    )


def learnt_by(home: Path, task: str) -> Learnt:
    """What the commissioning in force has learnt from; nothing if there is none."""
    path = archive.location(home, task)
    return _learnt(path, *file_stamp(path)) if path.exists() else Learnt(set(), set())


@lru_cache(maxsize=8)
def _learnt(path: Path, *_stamp: int) -> Learnt:
    entries = archive.read_entries(path)
    return Learnt(
        {entry.table for entry in entries if entry.role == "imported"},
        {
            (entry.label, entry.group)
            for entry in entries
            if entry.role == "own" and not entry.reader
        },
    )
