"""Tool 9: how spread the classifier's scores are, and which labels calibration cannot rule out."""

import math
from collections.abc import Collection

from scipy.special import entr

from appliance.decision.rule import Rule, leans_routine, prediction_set
from appliance.domain import Item, Scores, Task, ranked
from appliance.tools.look import Look, Result


def run(look: Look) -> Result:
    spread = float(entr(list(look.scores.values())).sum()) / math.log(len(look.scores))
    items = [Item(name="entropy", score=spread, text="0 is certain, 1 is no idea")]
    if (remaining := still_possible(look)) is None:
        return Result(f"Entropy {spread:.2f}. No prediction set: not calibrated here.", (*items,))
    titles = [look.task.label(name).title for name in remaining]
    items += [Item(name=title, text="not ruled out") for title in titles]
    return Result(f"Entropy {spread:.2f}. Not ruled out: {', '.join(titles) or 'none'}.", (*items,))


def still_possible(look: Look) -> list[str] | None:
    """The labels that any of the hospital's thresholds leaves open, likeliest first.

    None if the hospital has no thresholds.
    """
    if not (look.calibration and look.calibration.rules):
        return None
    changed = bool(look.classified and look.classified.changed)
    possible = _left_open(look.task, look.calibration.rules.values(), look.class_scores, changed)
    if look.image_scores and leans_routine(look.task, look.class_scores):
        # The patient's details rule out no serious diagnosis that the images leave open.
        by_images = _left_open(look.task, look.image_rules, look.image_scores, changed)
        possible += [name for name in by_images if look.task.label(name).serious]
    possible += look.dissents.values()
    return [name for name in ranked(look.scores) if name in possible]


def _left_open(
    task: Task, rules: Collection[Rule], class_scores: Scores, changed: bool
) -> list[str]:
    lowest = {name: min(rule.thresholds(changed)[name] for rule in rules) for name in task.names}
    possible = prediction_set(task.within(class_scores), lowest)
    if all(rule.side(task, class_scores, changed) == "routine" for rule in rules):
        return [name for name in possible if not task.label(name).serious]  # ruled out as one
    return possible
