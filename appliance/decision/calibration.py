"""What a hospital's own cases support, and for exactly which models and settings."""

from collections.abc import Collection, Sequence
from typing import Self

from appliance.config.tasks import picture_readers
from appliance.decision.answer_likelihoods import AnswerModel
from appliance.decision.details import DetailsModel
from appliance.decision.join import Join
from appliance.decision.panel_weight import PanelWeight
from appliance.decision.rule import Rule
from appliance.decision.screening import Screen
from appliance.domain import DETAILS, Frequency, Frozen, Scores, Task, ranked
from appliance.metrics.fairness import Fairness

ARITHMETIC = "arithmetic"  # a part of the binding that the reference images check
PROMPTS = "prompts"  # a part that the binding has only where a panel can move a score


class ReaderSet(Frozen):
    """How a visit with these readers is judged. The fields are explained in `Calibration`."""

    readers: tuple[str, ...]  # the leading picture's first
    join: Join | None = None  # a picture alone needs none
    rules: dict[str, Rule] = {}
    track: dict[str, Frequency] = {}
    learnt: AnswerModel | None = None


class Calibration(Frozen):
    """The thresholds that a hospital's cases support, and the hashes of what they were measured with.

    Its `rules`, `track` and `learnt` are for the main picture alone. See `for_readers`.
    """

    id: str
    task: Task  # as it was then
    binding: dict[str, str]
    rules: dict[str, Rule]  # by source; none while the hospital has no cases of its own
    track: dict[str, Frequency] = {}  # by `track_key`: how many such results were right
    stopped: str | None = None  # why confirmed misses have ended its suggestions
    screen: Screen
    fairness: dict[str, Fairness]
    panels: dict[str, PanelWeight] = {}
    learnt: AnswerModel | None = None  # of the task's questions, if their answers help
    reader_sets: tuple[ReaderSet, ...] = ()  # all but the main picture alone, the fullest first
    details: DetailsModel | None = None
    other_screens: dict[str, Screen] = {}  # by reader, for all pictures but the main one

    @property
    def has_learnt_answers(self) -> bool:
        """Whether the task's questions help beside any set of readers."""
        return bool(self.learnt) or any(each.learnt for each in self.reader_sets)

    def choose_readers(
        self, leading: str, present: Collection[str], sources: Collection[str]
    ) -> ReaderSet:
        """The fullest set of a visit's readers that has thresholds for the leading picture's cameras."""
        usable = (
            each
            for each in self.reader_sets
            if each.readers[0] == leading and set(each.readers) <= set(present)
            if sources and set(sources) <= set(each.rules)
        )
        return next(usable, ReaderSet(readers=(leading,)))

    def for_readers(self, readers: Sequence[str]) -> Self:
        """This calibration with the thresholds that were measured for these readers.

        It has no rules if none were. A released reading names no readers, and is of the main picture.
        """
        if not readers or self._is_main_picture(readers):
            return self
        measured = (each for each in self.reader_sets if each.readers == tuple(readers))
        screen = self.other_screens.get(readers[0], self.screen)
        return self._as(next(measured, ReaderSet(readers=readers))).model_copy(
            update={"screen": screen}
        )

    def track_record(
        self, class_scores: Scores, suggested: bool, triaged: bool
    ) -> Frequency | None:
        """How often such a result was right. Earlier releases did not count a triage apart."""
        triaged = triaged and any(" triaged " in key for key in self.track)
        return self.track.get(track_key(self.task, class_scores, suggested, triaged))

    def image_rules(self, readers: Sequence[str]) -> dict[str, Rule]:
        """The thresholds for these readers without the details, which a routine result must pass."""
        return self.for_readers([name for name in readers if name != DETAILS]).rules

    def with_readers(self, changed: ReaderSet) -> Self:
        """This calibration with new thresholds for one set of readers."""
        if self._is_main_picture(changed.readers):
            return self._as(changed)
        sets = (changed if each.readers == changed.readers else each for each in self.reader_sets)
        return self.model_copy(update={"reader_sets": tuple(sets)})

    def _is_main_picture(self, readers: Sequence[str]) -> bool:
        return tuple(readers) == picture_readers(self.task)[:1]

    def _as(self, chosen: ReaderSet) -> Self:
        fields = {"rules": chosen.rules, "track": chosen.track, "learnt": chosen.learnt}
        return self.model_copy(update=fields)


def why_invalid(
    calibration: Calibration | None, binding: dict[str, str], panel: str | None = None
) -> str | None:
    """Why a calibration does not cover what is judged with this binding; None if it does."""
    if calibration is None:
        return "This task has not been commissioned on the hospital's own cases"
    changed = changed_parts(calibration.binding, binding)
    if panel and PROMPTS in binding and not changed:
        if panel not in calibration.panels:
            return f"The protocol '{panel}' has not been commissioned for this task"
        changed = changed_parts(calibration.panels[panel].binding, binding)
    if ARITHMETIC in changed:
        return "This machine does not give the numbers that the task was commissioned with"
    if changed:
        return f"The task was commissioned before a change to its {' and '.join(changed)}"
    return None


def changed_parts(measured: dict[str, str], present: dict[str, str]) -> list[str]:
    """Name the parts of a binding whose hashes differ."""
    return [part for part in measured if measured[part] != present.get(part)]


def track_key(task: Task, class_scores: Scores, suggested: bool, triaged: bool) -> str:
    """Group results that are alike: one leaning, one kind of answer and about one score."""
    leaning = ranked(task.within(class_scores))[0]
    band = sum(class_scores[leaning] >= edge for edge in (0.2, 0.5, 0.8))
    answer = "suggested" if suggested else "triaged" if triaged else "deferred"
    return f"{leaning} {answer} {band}"
