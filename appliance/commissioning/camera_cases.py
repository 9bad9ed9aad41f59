"""One camera's held-out visits under one set of readers: their thresholds, and how those perform."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from appliance.commissioning.answers import FittedAnswers
from appliance.commissioning.cancers import pooled_cancers, tells_cancers_apart
from appliance.commissioning.held_out import HeldOutVisits, JudgedVisit
from appliance.commissioning.record import OUTLOOK_CASES, Outlook
from appliance.commissioning.thresholds import Sample, Stratum, fit_rule, stricter
from appliance.config.tasks import other_labels
from appliance.decision.answer_likelihoods import AnswerModel
from appliance.decision.calibration import Calibration, ReaderSet
from appliance.decision.decide import decide
from appliance.decision.rule import Rule, leans_routine
from appliance.decision.workup import decide_workup, image_baseline, with_unknowns
from appliance.domain import Scores, Task, Triage
from appliance.vision.classifier.fitting import assign_folds
from appliance.vision.classifier.model import HeldOut


class Replayed(NamedTuple):
    """A held-out visit's result, and where its work-up ends."""

    visit: JudgedVisit
    label: str | None  # suggested from the images, or else by the work-up
    class_scores: Scores  # at the end


class CameraCases:
    """One camera's visits. Only the `fair` ones, which were not picked for a biopsy, set limits."""

    def __init__(
        self,
        task: Task,
        visits: HeldOutVisits,
        name: str,
        images: "CameraCases | None" = None,
        answers: FittedAnswers | None = None,
    ) -> None:
        """`images` has the same camera without the details, if those are among the readers."""
        self.task = task
        self.visits = visits = answers.visits if answers else visits
        self.name = name
        self.images = images
        self.answers = answers
        self.entries = entries = visits.entries
        self.rows = [row for row, entry in enumerate(entries) if entry.source == name]
        self.fair = [row for row in self.rows if entries[row].role == "own"]
        routine = {label.name for label in other_labels(task) if not label.serious}
        self.serious = set(visits.classes) - routine  # what is not known may be serious
        own = [entries[row] for row in self.rows]
        self.pooled = {
            label: cancers
            for label, cancers in pooled_cancers(task, own).items()
            if tells_cancers_apart(label, own)
        }
        groups = [entry.group for entry in own]
        folds = assign_folds([visits.labels[row] for row in self.rows], groups).tolist()
        # With the details, a patient stays in the fold that the images' thresholds leave out.
        self.folds: dict[str, int] = dict(zip(groups, folds, strict=True))
        self.folds |= images.folds if images else {}
        self._row_of = {entries[row].visit_key: row for row in self.rows}
        self._rules: dict[int | None, Rule] = {}

    def sample(self, rows: Iterable[int], image_rule: Rule | None = None) -> Sample:
        """Group held-out scores by stratum, one visit a patient, since a patient's visits are not
        independent.

        `image_rule` has the thresholds without the details, which a routine result must also pass.
        """
        strata: dict[Stratum, dict[str, Sequence[HeldOut]]] = defaultdict(dict)
        strata |= {(label, c): {} for label, cancers in self.pooled.items() for c in cancers}
        for row in rows:
            entry = self.entries[row]
            views = self._views(row, image_rule)
            strata[label := self.visits.labels[row]].setdefault(entry.group, views)
            if entry.cancer and (label, entry.cancer) in strata:
                strata[label, entry.cancer].setdefault(entry.group, views)
        return {stratum: list(patients.values()) for stratum, patients in strata.items()}

    def _views(self, row: int, image_rule: Rule | None) -> list[HeldOut]:
        """A visit as it was taken and retaken, each marked if its images do not clear it."""
        views = [view[row] for view in self.visits.views]
        if not (self.images and image_rule):
            return views
        same = self.images._row_of[self.entries[row].visit_key]
        return [
            replace(view, withheld=True)
            if leans_routine(self.task, view.scores)
            and image_rule.triage(self.task, images[same].scores, view.changed) != "routine"
            else view
            for view, images in zip(views, self.images.visits.views, strict=True)
        ]

    def _image_rule(self, without: int | None, more: Mapping[Stratum, int]) -> Rule | None:
        """The thresholds without the details, if those are among the readers."""
        if not self.images:
            return None
        return self.images._strictest(without, more) if more else self.images.rule(without)

    def rule(self, without: int | None = None) -> Rule:
        """The thresholds from all visits, or from all but one fold's."""
        if without not in self._rules:
            self._rules[without] = self._strictest(without, {})
        return self._rules[without]

    @property
    def heard(self) -> list[int]:
        """The rows that had answers. The limits must hold among these too."""
        return [row for row in self.fair if not self.answers or row in self.answers.held_out]

    def guards_as_well(self, rule: Rule) -> bool:
        return set(rule.guarded) <= set(self._fitted(self.heard, None, {}).guarded)

    def _strictest(self, without: int | None, more: Mapping[Stratum, int]) -> Rule:
        rule = self._fitted(self.fair, without, more)
        for rows in (self.rows, self.heard):
            if rows != self.fair:
                rule = stricter(rule, self._fitted(rows, without, more, rule.hardest))
        return rule

    def _fitted(
        self,
        rows: list[int],
        without: int | None,
        more: Mapping[Stratum, int],
        hardest: Mapping[Triage, str] | None = None,
    ) -> Rule:
        """Fit thresholds on these rows less a fold, as if there were all of them and `more`."""
        cases = Counter({stratum: len(each) for stratum, each in self.sample(rows).items()})
        kept = [row for row in rows if self.folds[self.entries[row].group] != without]
        sample = self.sample(kept, self._image_rule(without, more))
        return fit_rule(self.task, sample, self.serious, cases + Counter(more), hardest)

    def replay(self, calibration: Calibration) -> dict[int, Replayed]:
        """What `decide` makes of each visit, with weights and thresholds that it did not choose."""
        by_fold = defaultdict(list)
        for row in self.fair:
            by_fold[self.folds[self.entries[row].group]].append(row)
        found = dict[int, Replayed]()
        for fold, rows in by_fold.items():
            for cases in filter(None, (self, self.images)):
                rules = {self.name: cases.rule(without=fold)}
                calibration = calibration.with_readers(
                    ReaderSet(readers=cases.visits.readers, rules=rules)
                )
            found |= {row: self._judge(row, calibration) for row in rows}
        return dict(sorted(found.items()))

    def _judge(self, row: int, calibration: Calibration) -> Replayed:
        entry = self.entries[row]
        readers = self.visits.readers
        reading = self.visits.reading(row, calibration)
        result = decide(reading, calibration, None)
        label = self.visits.labels[row]
        visit = JudgedVisit(
            entry, label, readers, reading.class_scores, result.label, result.triage
        )
        if not (self.answers and row in self.answers.held_out):
            return Replayed(visit, result.label, reading.class_scores)
        learnt = AnswerModel(worth=self.answers.held_out[row], checked=(self.name,))
        rules = calibration.for_readers(readers).rules
        course = decide_workup(
            image_baseline(reading, result),
            calibration.with_readers(ReaderSet(readers=readers, rules=rules, learnt=learnt)),
            with_unknowns(self.task, entry.answers),
        )
        return Replayed(visit, course.label, course.points[-1].class_scores)

    def outlook(self) -> Outlook:
        """Estimate what more cases at the present mix would add."""
        sample = self.sample(self.fair)
        task = self.task
        total = sum(len(sample.get(name, ())) for name in self.visits.classes)
        more = {each: round(OUTLOOK_CASES * len(sample[each]) / total) for each in sample}
        now = self.rule()
        then = self._strictest(None, more)

        def coverage(rule: Rule, more: Mapping[Stratum, int]) -> float:
            marked = self.sample(self.fair, self._image_rule(None, more))
            taken = [views[0] for name in task.names for views in marked.get(name, ())]
            made = [rule.suggestion(task, v.scores, v.changed) for v in taken if not v.withheld]
            return sum(map(bool, made)) / max(len(taken), 1)

        return Outlook(
            source=self.name,
            more={name: more.get(name, 0) for name in task.names},
            coverage_now=coverage(now, {}),
            coverage_then=coverage(then, more),
            provable=tuple(
                n
                for n in task.names
                if now.bounds[n].more_needed and not then.bounds[n].more_needed
            ),
        )
