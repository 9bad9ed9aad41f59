"""From a library of confirmed cases to a commissioning."""

import hashlib
from collections import Counter, defaultdict
from datetime import UTC, datetime

import numpy as np

from appliance.config.tasks import other_labels, shows_skin
from appliance.domain import OTHER, Scores, SetupError, Task, fingerprint, ranked
from appliance.probe.commissioning import Commissioning, Record, unfamiliar
from appliance.probe.fitting import RARE, assign_folds, fit_head
from appliance.probe.metrics import Outcome, measure
from appliance.probe.novelty import Novelty, fit_novelty
from appliance.probe.rule import Rule, fit_rule, within
from appliance.probe.screening import fit_screen
from appliance.probe.subgroups import measure_fairness
from appliance.tools.library import Library

FEWEST = 5  # patients, in each of two labels


def calibrate(task: Task, library: Library, binding: dict[str, str]) -> Commissioning:
    entries = library.entries
    groups = [entry.patient or entry.digest for entry in entries]
    counts = Counter(entry.label for entry in entries)
    labels = [
        e.label if e.label in task.names or counts[e.label] >= RARE else OTHER for e in entries
    ]
    _check_enough(task, labels, groups)
    classes = tuple(sorted({*labels, *task.names}))
    folds = assign_folds(labels, groups)
    head, held_out = fit_head(library.vectors, labels, classes, folds)
    leanings = [ranked(scores)[0] for scores in held_out]
    novelty = fit_novelty(library.vectors[:, : library.mean_width], leanings, folds)

    # A patient's images are not independent, so one of them stands for the patient in each bound.
    by_class: dict[str, dict[str, Scores]] = defaultdict(dict)
    for label, group, scores in zip(labels, groups, held_out, strict=True):
        by_class[label].setdefault(group, scores)
    routine = {label.name for label in other_labels(task) if not label.serious}
    serious = set(classes) - routine  # what the appliance does not know may be serious
    rule = fit_rule(task, {name: list(own.values()) for name, own in by_class.items()}, serious)

    outcomes = held_out_outcomes(task, library, held_out, rule, novelty)
    content = [(entry.digest, entry.label, entry.patient) for entry in entries]
    record = Record(
        id=fingerprint(binding, content, hashlib.sha256(head.weights.tobytes()).hexdigest())[:12],
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        task=task,
        binding=binding,
        classes=classes,
        rule=rule,
        screen=fit_screen(entries),
        performance=measure(task, outcomes),
        fairness=measure_fairness(task, outcomes, shows_skin(task)),
        held_out=tuple(held_out),
    )
    return Commissioning(record, library, head, novelty)


def held_out_outcomes(
    task: Task, library: Library, held_out: list[Scores], rule: Rule, novelty: Novelty
) -> list[Outcome]:
    outcomes = []
    for entry, all_scores, residual in zip(
        library.entries, held_out, novelty.residuals, strict=True
    ):
        scores = within(task, all_scores)
        # The case itself is among its peers, and must not count as one that is as unusual.
        familiarity = novelty.rank(np.nextafter(residual, np.inf), ranked(all_scores)[0])
        doubted = unfamiliar(familiarity) or rule.doubts(task, all_scores)
        outcomes.append(
            Outcome(entry.label, scores, None if doubted else ranked(scores)[0], entry.context)
        )
    return outcomes


def _check_enough(task: Task, labels: list[str], groups: list[str]) -> None:
    patients = Counter(label for label, _ in set(zip(labels, groups, strict=True)))
    if sum(patients[name] >= FEWEST for name in task.names) < 2:
        have = ", ".join(f"{patients[name]} {name}" for name in task.names)
        raise SetupError(
            f"Too few cases to learn from: two labels need {FEWEST} patients each, and there are {have}."
        )
