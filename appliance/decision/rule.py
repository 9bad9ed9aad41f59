"""When the classifier's scores amount to a suggestion, or at least to a triage."""

from appliance.config.diagnoses import CANCER_TITLES
from appliance.decision.binomial_bound import Bound
from appliance.domain import Doubt, Frozen, Label, Reason, Scores, Task, Triage, ranked

# The doubts that leave only the diagnosis open, so that a triage can stand beside them.
OPEN_DIAGNOSIS = (Reason.AMBIGUOUS, Reason.TOO_FEW_CASES)
EASIER = 0.5  # the weight of the other classes beside the hardest; chosen by cross-validation


class Rule(Frozen):
    """One camera's thresholds for suggesting a diagnosis, and for a triage."""

    bounds: dict[str, Bound]
    outside_ceiling: float = 1  # of the summed scores of classes outside the task
    routine_floor: float = 0  # a routine suggestion needs more than this among all classes
    guarded: tuple[str, ...] = ()  # the serious outside classes that the floor holds for
    triage_above: dict[Triage, float] = {}  # of `triage_score`
    hardest: dict[Triage, str] = {}  # the class that is most often taken for each side
    # Routine labels with too few cases. They are never suggested, and stand in no other's way.
    unsupported: tuple[str, ...] = ()

    def thresholds(self, changed: bool = False) -> Scores:
        """The score below which each label is ruled out.

        `changed` is for an image that looks retaken.
        """
        return {
            name: each.if_changed if changed and each.if_changed is not None else each.threshold
            for name, each in self.bounds.items()
        }

    def doubts(self, task: Task, class_scores: Scores, changed: bool = False) -> list[Doubt]:
        """List the reasons why these scores allow no suggestion.

        With none, the likeliest label stands.
        """
        scores = task.within(class_scores)
        thresholds = self.thresholds(changed)
        best = ranked(scores)[0]
        found = []
        rivals = self._rivals(scores, changed)
        unproven = [name for name in rivals if self.bounds[name].more_needed]
        open_ = [task.label(name) for name in rivals if name not in unproven]
        if open_ or scores[best] < thresholds[best]:
            if side := self.side(task, class_scores, changed):  # the other side is ruled out as one
                open_ = [label for label in open_ if label.serious == (side == "serious")]
            text = _still_possible([label.title for label in (task.label(best), *open_)])
            found.append(Doubt(code=Reason.AMBIGUOUS, text=text))
        if unproven:
            needs = ", ".join(self._needs(task, name) for name in unproven)
            text = (
                f"The hospital has too few confirmed cases to rule out the rest: it needs {needs}."
            )
            found.append(Doubt(code=Reason.TOO_FEW_CASES, text=text))
        elif best in self.unsupported:
            needs = self._needs(task, best)
            text = f"The hospital has too few confirmed cases to suggest this: it needs {needs}."
            found.append(Doubt(code=Reason.TOO_FEW_CASES, text=text))
        too_weak = (
            not (found or task.label(best).serious) and class_scores[best] <= self.routine_floor
        )
        if too_weak or outside_score(task, class_scores) > self.outside_ceiling:
            text = (
                "It may be none of this task's diagnoses: it resembles the hospital's other cases."
            )
            found.append(Doubt(code=Reason.OUTSIDE_TASK, text=text))
        return found

    def suggestion(self, task: Task, class_scores: Scores, changed: bool = False) -> str | None:
        """The label that these scores allow to be suggested, if any."""
        scores = task.within(class_scores)
        doubted = self._rivals(scores, changed) or self.doubts(task, class_scores, changed)
        return None if doubted else ranked(scores)[0]

    def triage(self, task: Task, class_scores: Scores, changed: bool = False) -> Triage | None:
        """The side of the suggestion, or else the side that these scores allow."""
        if not (doubts := self.doubts(task, class_scores, changed)):
            return triage_of(task, ranked(task.within(class_scores))[0])
        open_only = all(doubt.code in OPEN_DIAGNOSIS for doubt in doubts)
        return self.side(task, class_scores, changed) if open_only else None

    def side(self, task: Task, class_scores: Scores, changed: bool = False) -> Triage | None:
        """The triage (routine or serious) that these scores allow, even if the diagnosis is open."""
        side = triage_of(task, ranked(task.within(class_scores))[0])
        score = triage_score(task, class_scores, side, self.hardest.get(side))
        sure = score > self.triage_above.get(side, 1)
        return side if sure and not (changed and side == "routine") else None

    def bounds_by_title(self, label: Label) -> dict[str, Bound]:
        """A label's bound by its title, or for a pooled label each cancer's."""
        bound = self.bounds[label.name]
        cancers = {CANCER_TITLES[name]: each for name, each in bound.cancers.items()}
        return cancers or {label.title: bound}

    def _rivals(self, scores: Scores, changed: bool) -> list[str]:
        """The labels, other than the likeliest, that stand in the way of a suggestion."""
        passed_over = (ranked(scores)[0], *self.unsupported)
        return [n for n in prediction_set(scores, self.thresholds(changed)) if n not in passed_over]

    def _needs(self, task: Task, name: str) -> str:
        """Say which cases a label lacks. For a pooled label, those are of single cancers."""
        lacking = self.bounds_by_title(task.label(name)).items()
        return ", ".join(
            f"{b.more_needed} more of {title}" for title, b in lacking if b.more_needed
        )


def _still_possible(titles: list[str]) -> str:
    if len(titles) == 1:
        return f"The likeliest diagnosis, {titles[0]}, is not certain enough to suggest."
    if len(titles) == 2:
        return f"Both {titles[0]} and {titles[1]} are still possible."
    return f"Still possible: {'; '.join(titles)}."


def triage_of(task: Task, name: str) -> Triage:
    return "serious" if task.label(name).serious else "routine"


def leans_routine(task: Task, class_scores: Scores) -> bool:
    return not task.label(ranked(task.within(class_scores))[0]).serious


def triage_score(
    task: Task, class_scores: Scores, side: Triage, hardest: str | None = None
) -> float:
    """The share of the scores that the routine labels have, or that the serious ones have.

    One class, such as melanoma, usually sets the threshold, and the others are then far inside
    their limits. With that `hardest` class named, the others count less against the side.
    """
    serious = side == "serious"
    ours = sum(class_scores[label.name] for label in task.labels if label.serious == serious)
    if not hardest or ours <= 0.5:
        return ours
    rival = class_scores.get(hardest, 0)
    return ours / (ours + rival + EASIER * max(1 - ours - rival, 0))


def prediction_set(scores: Scores, thresholds: Scores) -> list[str]:
    """The labels that cannot be ruled out, likeliest first."""
    return [name for name in ranked(scores) if scores[name] >= thresholds[name]]


def outside_score(task: Task, class_scores: Scores) -> float:
    """The summed score of the classes outside the task."""
    names = task.names
    return sum(score for name, score in class_scores.items() if name not in names)
