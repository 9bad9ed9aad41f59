"""`decide`: the only code that can suggest from an image. `workup` goes on from its result."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TypeVar

from appliance.config.tasks import shows_skin
from appliance.decision import shift
from appliance.decision.calibration import Calibration, why_invalid
from appliance.decision.panel_weight import panel_note
from appliance.decision.rule import OPEN_DIAGNOSIS, leans_routine, outside_score, triage_of
from appliance.decision.screening import Screen
from appliance.domain import SKIN_TYPES, Assessment, CaseReading, Doubt, Reason, ranked
from appliance.metrics.fairness import ENOUGH
from appliance.vision.classifier.novelty import UNFAMILIAR

Key = TypeVar("Key")
STRAY = (Reason.POOR_IMAGE, Reason.WRONG_MODALITY)
BY_SCORE = (Reason.AMBIGUOUS, Reason.TOO_FEW_CASES, Reason.OUTSIDE_TASK)
UNFAMILIAR_IMAGE = Doubt(
    code=Reason.UNFAMILIAR_IMAGE,
    text=f"The image is more unusual than {1 - UNFAMILIAR:.0%} of the hospital's confirmed cases.",
)
NOT_CLEARED = Doubt(
    code=Reason.AMBIGUOUS, text="The images alone do not rule out a serious diagnosis."
)
ROUTINE_BY_DETAILS = NOT_CLEARED.replace(
    text="It looks routine only once the patient's age, sex and body site are counted. "
    + NOT_CLEARED.text
)


def decide(
    reading: CaseReading, calibration: Calibration | None, source: Doubt | None
) -> Assessment:
    """Turn a reading into a result: suggested, deferred with its reasons, or failed.

    `source` is the verdict on the folder or stream that the case came in.
    """
    if reading.faults and reading.faults[0].code in (Reason.UNREADABLE_FILE, Reason.NOT_JUDGED):
        failed = Assessment.failed(reading.file, reading.faults[0], reading.provenance)
        return failed.replace(visit=reading.visit)
    measured = calibration and calibration.for_readers(reading.joined)
    lapsed = _why_invalid(reading, measured, reading.panel) or _why_source_not_covered(
        reading, measured
    )
    proof = None if lapsed else measured
    task = reading.task
    rules = [proof.rules[name] for name in reading.sources] if proof else []
    weight = proof.panels.get(reading.panel) if proof and reading.panel else None
    doubts = []
    if lapsed and reading.scores:
        text = f"{lapsed}, so the result is unvalidated."  # a signed report shows no leaning
        doubts.append(Doubt(code=Reason.NOT_COMMISSIONED, text=text))
    doubts += _image_doubts(reading, calibration)
    not_cleared = _why_images_do_not_clear(reading, calibration) if calibration and proof else []
    if proof and reading.scores:
        doubts += _case_doubts(reading, proof)
    # What is "still possible" would read as if the rest had been ruled out on a useless image.
    if proof and reading.scores and not any(doubt.code in STRAY for doubt in doubts):
        # Where it may come from several cameras, it must pass the rule of each.
        found = [
            d for rule in rules for d in rule.doubts(task, reading.class_scores, reading.changed)
        ]
        doubts += {doubt.code: doubt for doubt in found + not_cleared}.values()
    doubts += reading.faults
    if weight and reading.panel_scores:
        doubts += weight.doubts(task, task.within(reading.class_scores), reading.panel_scores)
    doubts += [source] if source else []
    leaning = ranked(reading.scores)[0] if reading.scores else None
    sides = {rule.side(task, reading.class_scores, reading.changed) for rule in rules}
    open_only = all(doubt.code in OPEN_DIAGNOSIS for doubt in doubts)
    triage = sides.pop() if len(sides) == 1 and open_only and not not_cleared else None
    if leaning and not doubts:
        triage = triage_of(task, leaning)
    return Assessment(
        neither=outside_score(task, reading.class_scores) or None,
        triage=triage,
        cannot_rule_out=tuple(
            label.name
            for label in task.labels
            if label.serious
            and (not rules or any(rule.bounds[label.name].more_needed for rule in rules))
        ),
        track_record=proof.track_record(reading.class_scores, not doubts, bool(triage))
        if proof and leaning and all(d.code in BY_SCORE for d in doubts)
        else None,
        status="deferred" if doubts else "suggested",
        label=None if doubts else leaning,
        leaning=leaning,
        reasons=tuple(doubt.code for doubt in doubts),
        explanations=tuple(doubt.text for doubt in doubts),
        validated=bool(proof and leaning) and all(d.code != Reason.WRONG_MODALITY for d in doubts),
        panel_note=panel_note(weight, bool(reading.panel_scores)) if reading.turns else None,
        **reading.reported,
    )


def decide_together(
    readings: Iterable[tuple[Key, CaseReading]],
    recall: Callable[[Key], CaseReading],
    calibration: Calibration | None,
    window: shift.Window,
) -> Iterator[tuple[Key, Assessment]]:
    """Decides cases that arrived together, each folder as soon as its source has been judged.

    The readings come folder by folder. Only their keys are held, so a folder may be of any size.
    """

    def release(
        folders: list[tuple[list[Key], shift.FolderEvidence]],
    ) -> Iterator[tuple[Key, Assessment]]:
        verdicts = shift.shift_doubts([bets for _, bets in folders], window)
        for (keys, bets), verdict in zip(folders, verdicts, strict=True):
            shifted = {name for name, further in bets.further.items() if shift.is_shifted(further)}
            for key in keys:
                reading = recall(key)
                source = shift.IN_FOLDER if shifted & set(reading.joined) else verdict
                yield key, decide(reading, calibration, source)

    small = []
    for _, members in groupby(readings, key=lambda pair: pair[1].folder):
        keys, bets = folder = list[Key](), shift.FolderEvidence()
        for key, reading in members:
            if not reading.provenance.commissioning:  # nothing to compare its source with
                yield key, decide(reading, calibration, None)
                continue
            keys.append(key)
            # A blank frame or a stray chest film is deferred anyway, and says nothing of the camera.
            stray = any(doubt.code in STRAY for doubt in _image_doubts(reading, calibration))
            if reading.familiarity is not None and not stray:
                bets.add(reading)
        if len(bets.evidence) >= shift.FOLDER:
            yield from release([folder])
        else:
            small.append(folder)
    yield from release(small)


def decide_all(
    readings: dict[Key, CaseReading], calibration: Calibration | None, window: shift.Window
) -> dict[Key, Assessment]:
    """`decide_together` for readings that are at hand, in any order."""
    by_folder = sorted(readings.items(), key=lambda pair: pair[1].folder)
    decided = dict(decide_together(by_folder, readings.__getitem__, calibration, window))
    return {key: decided[key] for key in readings}


def _why_invalid(
    reading: CaseReading, calibration: Calibration | None, panel: str | None
) -> str | None:
    lapsed = why_invalid(calibration, reading.binding, panel)
    if calibration and not lapsed and reading.provenance.commissioning != calibration.id:
        return "The task was commissioned again while this visit was being judged"
    return lapsed


def _why_source_not_covered(reading: CaseReading, calibration: Calibration | None) -> str | None:
    if not calibration or (calibration.rules and (reading.sources or not reading.scores)):
        return None
    if calibration.rules:
        return "The task has not been commissioned on this image's source"
    return "The task was learnt elsewhere, and has too few of the hospital's own cases to check it"


def _why_images_do_not_clear(reading: CaseReading, calibration: Calibration) -> list[Doubt]:
    """Why a visit that leans routine would not be called so without the patient's details."""
    task = reading.task
    scores = reading.image_scores
    if not (scores and leans_routine(task, reading.class_scores)):
        return []
    if not leans_routine(task, scores):
        return [ROUTINE_BY_DETAILS]
    rules = calibration.image_rules(reading.joined)
    return [
        doubt
        for rule in (rules[name] for name in reading.sources)
        if rule.triage(task, scores, reading.changed) != "routine"
        for doubt in rule.doubts(task, scores, reading.changed)
    ]


def _image_doubts(reading: CaseReading, calibration: Calibration | None) -> list[Doubt]:
    applies = calibration and not _why_invalid(reading, calibration, None)
    screen = calibration.for_readers(reading.joined).screen if calibration and applies else Screen()
    return screen.doubts(reading.task, reading.appearance) if reading.appearance else []


def _case_doubts(reading: CaseReading, proof: Calibration) -> list[Doubt]:
    doubts = [Doubt(code=Reason.LIMIT_BROKEN, text=proof.stopped)] if proof.stopped else []
    if (reading.familiarity or 0) <= UNFAMILIAR:
        doubts.append(UNFAMILIAR_IMAGE)
    if reading.context.fitzpatrick and shows_skin(proof.task):
        name = SKIN_TYPES[reading.context.fitzpatrick]
        groups = proof.fairness["skin type"].groups
        cases = groups[name].cases
        typed = sum(groups[each].cases for each in SKIN_TYPES.values())
        # Where types were not recorded, stating a light one must not cost more than a blank does.
        if cases < ENOUGH and (typed >= ENOUGH or reading.context.fitzpatrick >= 5):
            text = (
                f"Commissioning had {cases} cases recorded as skin type {name}, and needs {ENOUGH}."
            )
            doubts.append(Doubt(code=Reason.SKIN_TYPE_NOT_COVERED, text=text))
    return doubts
