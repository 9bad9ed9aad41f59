"""Chooses a rule's thresholds from held-out scores, so that each of the task's limits holds.

A case that was worked up counts by the worst point on its way, since it may be decided at any.
One that its images do not clear is never called routine, so it uses up none of the allowed errors.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np

from appliance.decision.binomial_bound import Bound, bound, lowest_allowed
from appliance.decision.rule import Rule, outside_score, triage_of, triage_score
from appliance.domain import Label, Task, Triage
from appliance.vision.classifier.model import HeldOut

OWN_CASES_CALLED_OUTSIDE = 0.05

# A set of cases for which a limit must hold: a true class, or one cancer inside a pooled label.
Stratum = str | tuple[str, str]
# One case a patient: its image as it was taken, and then any retaken copy.
Sample = Mapping[Stratum, Sequence[Sequence[HeldOut]]]


def fit_rule(
    task: Task,
    sample: Sample,
    serious: Collection[str],
    cases: Mapping[Stratum, int] | None = None,
    hardest: Mapping[Triage, str] | None = None,
) -> Rule:
    """Choose the thresholds at which each of the task's error limits holds for this sample.

    `serious` names the outside classes that must not be called routine. With `cases`, the rule
    is the one to expect from so many cases of each stratum. A rule that is to make
    another `stricter` must be given that one's `hardest` classes.
    """
    limits = task.limits
    sample = {**dict.fromkeys(task.names, ()), **sample}
    taken = {stratum: [views[0] for views in patients] for stratum, patients in sample.items()}
    count = {stratum: len(patients) for stratum, patients in sample.items()} | dict(cases or {})

    def strata(name: str) -> list[Stratum]:
        return [name, *(each for each in sample if isinstance(each, tuple) and each[0] == name)]

    def label_bound(label: Label) -> Bound:
        found = {
            each: _bound(task, label, sample[each], count[each]) for each in strata(label.name)
        }
        cancers = {each[1]: found[each] for each in found if isinstance(each, tuple)}
        return reduce(_stricter_bound, cancers.values(), found[label.name]).replace(
            cancers=cancers, more_needed=max(each.more_needed for each in found.values())
        )

    bounds = {label.name: label_bound(label) for label in task.labels}
    routine = [label.name for label in task.labels if not label.serious]
    # Unless some routine label has enough cases, nothing would bound the false alarms.
    enough = any(not bounds[name].more_needed for name in routine)
    unsupported = [name for name in routine if bounds[name].more_needed and enough]
    outside = [outside_score(task, case.scores) for name in task.names for case in taken[name]]
    ceiling = max(float(np.quantile(outside or [1], 1 - OWN_CASES_CALLED_OUTSIDE)), 0.5)
    rule = Rule(bounds=bounds, outside_ceiling=ceiling, unsupported=unsupported)

    def highest(name: str, strength: Callable[[HeldOut], float]) -> float:
        """The strength that no more of this class's cases pass than its limit allows."""
        limit = limits.of(task.label(name)) if name in task.names else limits.urgent
        return -min(
            lowest_allowed(
                [-strength(c) for c in taken[each]], limit, limits.confidence, count[each]
            )
            for each in strata(name)
        )

    strays = sorted(name for name in serious if name in sample and name not in task.names)
    floors = {name: highest(name, partial(_routine_strength, task, rule)) for name in strays}
    floors = {name: floor for name, floor in floors.items() if floor < math.inf}
    rule = rule.replace(routine_floor=max(floors.values(), default=0.0), guarded=tuple(floors))

    above: dict[Triage, float] = {}
    hardest = dict(hardest or {})
    for side in sorted({triage_of(task, name) for name in task.names}):
        others = [name for name in task.names if triage_of(task, name) != side]
        if others and len(task.names) - len(others) > 1:  # a side of one label is a suggestion
            others = [name for name in others if name not in unsupported]
            others += rule.guarded if side == "routine" else ()
            summed = partial(_summed_score, task, side)
            rival = hardest.setdefault(side, max(others, key=partial(highest, strength=summed)))
            strength = partial(_side_strength, task, rule, side, rival)
            tops = (highest(name, strength) for name in others)
            above[side] = min(max(*tops, 0.5), 1.0)
    return rule.replace(triage_above=above, hardest=hardest)


def stricter(rule: Rule, other: Rule) -> Rule:
    """The first rule, tightened wherever the other is tighter."""
    bounds = {name: _stricter_bound(each, other.bounds[name]) for name, each in rule.bounds.items()}
    return rule.replace(
        bounds=bounds,
        outside_ceiling=min(rule.outside_ceiling, other.outside_ceiling),
        routine_floor=max(rule.routine_floor, other.routine_floor),
        triage_above={
            side: max(top, other.triage_above[side]) for side, top in rule.triage_above.items()
        },
    )


def _stricter_bound(first: Bound, other: Bound) -> Bound:
    threshold = min(first.threshold, other.threshold)
    lower = [each.if_changed for each in (first, other) if each.if_changed is not None]
    return first.replace(threshold=threshold, if_changed=min([threshold, *lower]))


def _bound(task: Task, label: Label, patients: Sequence[Sequence[HeldOut]], cases: int) -> Bound:
    """Find the score below which a label may be ruled out.

    A serious label's limit must also hold for the retaken copies. The lower threshold that this
    needs applies only to images that look retaken, so the others lose nothing.
    """

    def score(view: HeldOut) -> float:
        return min((task.within(scores)[label.name] for scores in view.points), default=1)

    terms = task.limits.of(label), task.limits.confidence, cases
    found = bound([score(views[0]) for views in patients], *terms)
    if not (label.serious and patients and len(patients[0]) > 1):
        return found
    # A copy that does not look retaken is missed or not by the usual threshold, whatever this one is.
    again = [score(v) if v.changed else float(score(v) >= found.threshold) for _, v in patients]
    return found.replace(if_changed=min(bound(again, *terms).threshold, found.threshold))


def _routine_strength(task: Task, rule: Rule, case: HeldOut) -> float:
    """How strongly a case would be suggested as something routine; 0 if it would not be."""
    made = _suggestions(task, rule, case)
    return max((score for said, score in made if not task.label(said).serious), default=0)


def _summed_score(task: Task, side: Triage, case: HeldOut) -> float:
    return triage_score(task, case.scores, side)


def _side_strength(task: Task, rule: Rule, side: Triage, hardest: str, case: HeldOut) -> float:
    """A suggestion on that side is a triage too, so it uses up the same allowance."""
    suggested = any(triage_of(task, said) == side for said, _ in _suggestions(task, rule, case))
    if suggested or case.withheld:
        return float(suggested)
    return triage_score(task, case.scores, side, hardest)


def _suggestions(task: Task, rule: Rule, case: HeldOut) -> Iterator[tuple[str, float]]:
    for scores in case.points:
        if said := rule.suggestion(task, scores):
            yield said, scores[said]
