"""`calibrate`: thresholds for fitted readers, from the held-out scores of the hospital's visits."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from appliance.commissioning.answers import FittedAnswers, fit_answers
from appliance.commissioning.camera_cases import CameraCases, Replayed
from appliance.commissioning.collect import Progress
from appliance.commissioning.dermoscopy import measure_dermoscopy
from appliance.commissioning.held_out import HeldOutVisits, JudgedVisit
from appliance.commissioning.joining import join_readers
from appliance.commissioning.reader_conclusions import measure_readers, measure_visits
from appliance.commissioning.record import CalibrationRecord, Commissioning, WorkupPerformance
from appliance.commissioning.shortcuts import measure_import, measure_shortcuts
from appliance.config.tasks import picture_readers, shows_skin
from appliance.decision.answer_likelihoods import AnswerModel
from appliance.decision.calibration import Calibration, ReaderSet, track_key
from appliance.decision.screening import fit_screen
from appliance.domain import DETAILS, Array, Frequency, Limits, Task, fingerprint, ranked
from appliance.domain.base import now
from appliance.metrics.fairness import measure_fairness
from appliance.metrics.performance import Outcome, Rate, frequency, measure
from appliance.vision.classifier.image_type import fit_image_types
from appliance.vision.classifier.model import Classifier

HELPS = 0.05  # the p-value under which answers may move a score
WORTH_IT = 0.02  # of a camera's cases: the fewest more suggestions for which its thresholds tighten


def calibrate(
    task: Task,
    classifiers: Mapping[str, Classifier],
    binding: dict[str, str],
    references: Array,
    progress: Progress = lambda *_: None,
) -> Commissioning:
    """Join the readers, and set thresholds for each set of them at the task's limits.

    `classifiers` has each picture's reader, the main one first.
    """
    (main_name, main), *others = classifiers.items()
    progress("Joining the readers", 0, 1)
    joined = join_readers(task, classifiers)
    entries = [entry for each in classifiers.values() for entry in each.library.entries]
    screens = {
        name: fit_screen([each.library.entries[n] for s in each.novelties for n in each.rows_of(s)])
        for name, each in classifiers.items()
    }
    weights = [hashlib.sha256(c.head.weights.tobytes()).hexdigest() for c in classifiers.values()]
    content = [
        (e.digest, e.label, e.patient, e.role, e.source, e.visit, e.cancer, e.context.model_dump())
        for e in entries
    ]
    record = CalibrationRecord(
        id="",
        fit_id=fingerprint(binding, content, weights),
        task=task,
        binding=binding,
        rules={},
        screen=screens.pop(main_name),
        other_screens=screens,
        fairness={},
        reader_sets=[
            ReaderSet(readers=visits.readers, join=joined.joins.get(visits.readers))
            for visits in joined.visits
            if visits.readers != (main_name,)
        ],
        details=joined.details,
        trials=joined.trials,
        created=now(),
        recipe=main.library.recipe,
        mean_width=main.library.mean_width,
        classes=main.head.classes,
        other_classes={name: each.head.classes for name, each in others},
        performance=None,
        shortcuts=measure_shortcuts(task, main.library),
        imported=measure_import(task, main),
        detectors={name: c.detectors.tried for name, c in classifiers.items() if c.detectors},
    )
    record, visits = set_thresholds(record, joined.visits, task.limits, progress)
    means = {
        name: each.library.views[0][:, : record.mean_width] for name, each in classifiers.items()
    }
    image_types = fit_image_types(means["dermoscopy"], means["photograph"]) if others else None
    return Commissioning(main, record, references, dict(others), image_types, joined.visits, visits)


def set_thresholds(
    record: CalibrationRecord,
    held_out: Sequence[HeldOutVisits],
    limits: Limits,
    progress: Progress = lambda *_: None,
) -> tuple[CalibrationRecord, tuple[JudgedVisit, ...]]:
    """Set every threshold for these limits, and measure how they perform. It needs no library.

    Also returns each of the hospital's visits, as the fullest set of readers that it has judges it.
    """
    task = record.task.replace(limits=limits)
    own = {e.visit_key: e for visits in held_out[::-1] for e in visits.entries if e.role == "own"}
    undecided = [Outcome(entry.label, {}, None, entry.context) for entry in own.values()]
    # Deciding needs only the groups' counts.
    record = record.replace(task=task, fairness=measure_fairness(task, undecided, shows_skin(task)))
    measured = dict[tuple[str, ...], _Measured]()
    for visits in sorted(held_out, key=lambda each: len(each.readers)):
        progress("Setting thresholds", len(measured), len(held_out))
        cameras = _cameras(task, visits, measured)
        found = measured[visits.readers] = _measure(record, visits, cameras)
        joins = (each.join for each in record.reader_sets if each.readers == visits.readers)
        record = record.with_readers(found.thresholds.replace(join=next(joins, None)))
    fullest_first = [measured[visits.readers] for visits in held_out]
    judged = {v.entry.visit_key: v for each in fullest_first[::-1] for v in each.visits}
    identity = [record.fit_id, limits.hashed()]
    if any(each.thresholds.learnt for each in fullest_first):
        identity += [task.hashed()["questions"], [entry.answers for entry in own.values()]]
    judged_by = Counter(visit.readers for visit in judged.values())
    usual = max(fullest_first, key=lambda each: judged_by[each.readers])
    record = record.replace(
        id=fingerprint(*identity)[:12],
        asking=measured[picture_readers(task)[:1]].asking,  # it goes with `record.learnt`
        dermoscopy=measure_dermoscopy(task, [each.visits for each in fullest_first]),
        outlook=tuple(camera.outlook() for camera in usual.cameras.values() if camera.fair),
        by_readers=tuple(measure_readers(task, e.visits) for e in fullest_first if e.visits),
        **measure_visits(task, list(judged.values())),
    )
    return record, tuple(judged.values())


@dataclass(frozen=True)
class _Measured:
    """One set of readers, with its thresholds and what they make of its visits."""

    task: Task
    readers: tuple[str, ...]
    cameras: dict[str, CameraCases]
    replays: dict[str, dict[int, Replayed]]
    learnt: AnswerModel | None = None
    asking: WorkupPerformance | None = None

    @property
    def visits(self) -> list[JudgedVisit]:
        return [each.visit for replay in self.replays.values() for each in replay.values()]

    @property
    def thresholds(self) -> ReaderSet:
        rules = {name: camera.rule() for name, camera in self.cameras.items()}
        track = _track(self.task, self.visits)
        return ReaderSet(readers=self.readers, rules=rules, track=track, learnt=self.learnt)


def _cameras(
    task: Task, visits: HeldOutVisits, measured: Mapping[tuple[str, ...], _Measured]
) -> dict[str, CameraCases]:
    """The cameras that this set of readers can judge.

    Few visits may have the last reader. It is not joined where it would then be able to rule out
    less than the others can without it.
    """
    if len(visits.readers) == 1:
        return {name: CameraCases(task, visits, name) for name in visits.sources}
    cameras = {}
    for name, without in measured[visits.readers[:-1]].cameras.items():
        camera = CameraCases(task, visits, name, without if DETAILS in visits.readers else None)
        if camera.fair and _supported(without) <= _supported(camera):
            cameras[name] = camera
    return cameras


def _supported(camera: CameraCases) -> set[str]:
    rule = camera.rule()
    return {*rule.guarded, *(name for name, bound in rule.bounds.items() if not bound.more_needed)}


def _measure(
    calibration: Calibration, visits: HeldOutVisits, cameras: dict[str, CameraCases]
) -> _Measured:
    replays = {name: camera.replay(calibration) for name, camera in cameras.items()}
    alone = _Measured(calibration.task, visits.readers, cameras, replays)
    if not (answers := fit_answers(calibration.task, visits)):
        return alone
    alone = replace(alone, asking=answers.asking)
    return _with_workup(calibration, answers, alone) if answers.asking.p_value < HELPS else alone


def _with_workup(calibration: Calibration, answers: FittedAnswers, alone: _Measured) -> _Measured:
    """Set thresholds that also cover the work-up, for the cameras that gain by it.

    The images and the work-up share one allowance of errors, so the images' thresholds tighten.
    A camera takes them only if it gains at least as many suggestions as then need a work-up, which
    a batch cannot have.
    """
    task = calibration.task
    cameras = dict(alone.cameras)
    replays = dict(alone.replays)
    checked = []
    before = list[Replayed]()
    after = list[Replayed]()
    for name, first in alone.replays.items():
        camera = CameraCases(task, answers.visits, name, cameras[name].images, answers)
        if not camera.heard:
            continue
        whole = camera.replay(calibration)
        gain = sum(bool(whole[row].label) - bool(first[row].label) for row in first)
        loss = sum(bool(first[row].label) - bool(whole[row].visit.suggested) for row in first)
        if gain >= max(WORTH_IT * len(first), loss) and camera.guards_as_well(cameras[name].rule()):
            cameras[name] = camera
            replays[name] = whole
            checked.append(name)
            before += [first[row] for row in camera.heard]
            after += [whole[row] for row in camera.heard]

    def suggested(replayed: Iterable[Replayed]) -> Rate:
        return Rate.among(
            [bool(r.visit.suggested) for r in replayed if r.visit.label in task.names]
        )

    asking = answers.asking
    if suggested(before).of:
        outcomes = [
            Outcome(visit.entry.label, task.within(scores), label, visit.entry.context)
            for visit, label, scores in after
        ]
        asking = asking.replace(
            by_image_before=suggested(before),
            by_image=suggested(after),
            whole=measure(task, outcomes),
        )
    learnt = AnswerModel(worth=answers.worth, checked=tuple(checked))
    return _Measured(task, alone.readers, cameras, replays, learnt, asking)


def _track(task: Task, visits: Iterable[JudgedVisit]) -> dict[str, Frequency]:
    """Count how often each kind of result was right."""
    right = defaultdict(list)
    for visit in visits:
        key = track_key(task, visit.class_scores, bool(visit.suggested), bool(visit.triage))
        right[key].append(ranked(task.within(visit.class_scores))[0] == visit.label)
    return {key: frequency(events) for key, events in sorted(right.items())}
