"""What each reader adds to `skin-cancer`: held out in its commissioning, and on a table of others.

Usage: python -m benchmarks.readers [TABLE FOLDER]
The table is evaluated into the folder, so a second run reads no image again.
"""

import sys
from collections.abc import Sequence

import numpy as np

import appliance
from appliance.commissioning import archive
from appliance.commissioning.calibrate import set_thresholds
from appliance.config.settings import load_settings
from appliance.domain import Context, Scores, Task
from appliance.metrics.performance import Outcome, Rate, as_arrays, auroc
from appliance.metrics.significance import compare, gain_p_value

TASK = "skin-cancer"


def outcomes(truth: Sequence[str], scores: Sequence[Scores]) -> list[Outcome]:
    return [Outcome(name, own, None, Context()) for name, own in zip(truth, scores, strict=True)]


def leanings(task: Task, judged: Sequence[Outcome]) -> str:
    truth, leaning, scores = as_arrays(task, judged)
    balanced = np.mean([(leaning[truth == label] == label).mean() for label in set(truth)])
    pair = [task.names.index(name) for name in ("nevus", "melanoma")]
    either = np.isin(truth, pair)
    two = scores[either][:, pair]
    melanoma = auroc((truth[either] == pair[1]).astype(int), two / two.sum(axis=1, keepdims=True))
    serious = np.array([label.serious for label in task.labels])
    sides = auroc(serious[truth].astype(int), scores @ np.c_[~serious, serious])
    return f"balanced {balanced:.3f}; AUROC melanoma or nevus {melanoma:.3f}, serious {sides:.3f}"


def triages(task: Task, truth: Sequence[str], sides: Sequence[str | None]) -> str:
    pairs = [(task.label(n), side) for n, side in zip(truth, sides, strict=True) if n in task.names]
    missed = (
        f"{label.name} {Rate.among([side == 'routine' for own, side in pairs if own == label])}"
        for label in task.labels
        if label.serious
    )
    return (
        f"triaged {Rate.among([bool(side) for _, side in pairs])}; called routine: benign "
        f"{Rate.among([side == 'routine' for label, side in pairs if not label.serious])}, "
        f"{', '.join(missed)}"
    )


def against(task: Task, joined: Sequence[Outcome], alone: Sequence[Outcome]) -> str:
    """Paired tests of the joined scores against one reader's."""
    pairs = [(a, b) for a, b in zip(joined, alone, strict=True) if a.truth in task.names]
    gains = np.array([np.log(a.scores[a.truth] / b.scores[b.truth]) for a, b in pairs])
    p_accuracy = compare(task, joined, alone)["p_accuracy"]
    return f"p = {gain_p_value(gains):.1g} for the log loss, {p_accuracy:.1g} for accuracy"


def held_out() -> Task:
    path = archive.location(load_settings().home, TASK)
    record, sets = archive.read_record(path), archive.read_held_out(path)
    task = record.task
    for visits in sets:
        needed = [each for each in sets if visits.readers[: len(each.readers)] == each.readers]
        if visits.readers[0] != "dermoscopy":  # a record always has the main picture's thresholds
            needed += [each for each in sets if each.readers == ("dermoscopy",)]
        everyone = set_thresholds(record, needed, task.limits)[1]
        judged = [visit for visit in everyone if visit.readers[0] == visits.readers[0]]
        truth = [visit.label for visit in judged]
        scores = [task.within(visit.class_scores) for visit in judged]
        print(f"Held out, {' + '.join(visits.readers)}: {leanings(task, outcomes(truth, scores))}")
        print(f"    {triages(task, truth, [visit.triage for visit in judged])}", flush=True)
    return task


def on_table(task: Task, table: str, folder: str) -> None:
    found = appliance.evaluate(table, TASK, "tools", out=folder)
    results = found.results["tools"]
    joined = outcomes(found.truth, [result.scores for result in results])
    print(f"On the table: {leanings(task, joined)}")
    print(f"    {triages(task, found.truth, [result.triage for result in results])}")
    for reader in dict.fromkeys(name for result in results for name in result.readers):
        rows = [row for row, result in enumerate(results) if reader in result.readers]
        truth = [found.truth[row] for row in rows]
        alone = outcomes(truth, [results[row].readers[reader] for row in rows])
        print(f"    {reader} alone, on {len(rows)} visits: {leanings(task, alone)}")
        print(f"        joined against it: {against(task, [joined[row] for row in rows], alone)}")


if __name__ == "__main__":
    commissioned = held_out()
    if sys.argv[1:]:
        on_table(commissioned, *sys.argv[1:])
