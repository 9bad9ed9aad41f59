"""A commissioned task's rates over many random splits of its own cases, and not over one.

Each split sets the thresholds on three quarters of the patients and judges the rest. The scores are
the commissioning's held-out ones, so no image is read and the classifier is not fitted again.

Usage: python -m benchmarks.repeated_splits TASK [SPLITS] [TABLE]

TABLE names one of the commissioning's tables, whose cases are then also judged as one split.
"""

import sys
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from appliance.commissioning import archive
from appliance.commissioning.camera_cases import CameraCases
from appliance.commissioning.held_out import HeldOutVisits
from appliance.commissioning.record import CalibrationRecord
from appliance.config.settings import load_settings
from appliance.decision.calibration import ReaderSet
from appliance.decision.decide import decide
from appliance.decision.rule import triage_of
from appliance.domain import DETAILS

TESTED = 0.25


def rates(
    record: CalibrationRecord, held_out: Collection[HeldOutVisits], tested: set[str]
) -> dict[str, float]:
    """Judge the tested patients by the fullest set of readers, with the others' thresholds."""
    task = record.task
    fullest = next(iter(held_out))
    cameras = dict[str, CameraCases]()
    leading_to_it = [v for v in held_out if v.readers == fullest.readers[: len(v.readers)]]
    for visits in sorted(leading_to_it, key=lambda each: len(each.readers)):
        rest = visits.only([n for n, e in enumerate(visits.entries) if e.group not in tested])
        images = cameras if DETAILS in visits.readers else {}
        cameras = {name: CameraCases(task, rest, name, images.get(name)) for name in rest.sources}
        rules = {name: camera.rule() for name, camera in cameras.items()}
        record = record.with_readers(ReaderSet(readers=visits.readers, rules=rules))
    events = defaultdict(list)
    for row, entry in enumerate(fullest.entries):
        if entry.group in tested and entry.label in task.names:
            result = decide(fullest.reading(row, record), record, None)
            side = triage_of(task, entry.label)
            events["given a diagnosis"].append(bool(result.label))
            events["given a diagnosis or a triage"].append(bool(result.triage))
            events[f"all {side} cases called routine"].append(result.triage == "routine")
            events[f"{entry.label} suggested wrongly"].append(
                result.label not in (None, entry.label)
            )
            events[f"{entry.label} put on the wrong side"].append(result.triage not in (None, side))
    return {name: float(np.mean(each)) for name, each in sorted(events.items())}


def main(task: str, splits: str = "200", table: str = "") -> None:
    path = archive.location(load_settings().home, task)
    record = archive.read_record(path)
    held_out = archive.read_held_out(path)
    entries = held_out[0].entries
    patients = sorted({entry.group for entry in entries})
    random = np.random.default_rng(0)
    found = [
        rates(record, held_out, set(random.permutation(patients)[: round(TESTED * len(patients))]))
        for _ in range(int(splits))
    ]
    named = rates(record, held_out, {e.group for e in entries if e.table == table}) if table else {}
    for name in found[0]:
        values = np.array([each[name] for each in found if name in each])
        low, high = np.quantile(values, (0.05, 0.95))
        line = f"{name}: mean {values.mean():.1%}; nine splits in ten from {low:.1%} to {high:.1%}"
        if name in named:
            line += f"; {table} {named[name]:.1%}, and {np.mean(values >= named[name]):.0%} as high"
        print(line)


if __name__ == "__main__":
    main(*sys.argv[1:])
