"""What each member of the panel holds, and how far each reader moves the result.

These follow from the readers' scores alone, so a result has them under every protocol.
"""

import math
from dataclasses import replace
from typing import get_args

from appliance.config.panel import Debater
from appliance.decision.rule import outside_score
from appliance.decision.screening import FLOORS, Screen
from appliance.domain import DETAILS, Move, Scores, Stance, ranked
from appliance.tools.look import Look
from appliance.tools.uncertainty import still_possible

MODEL = "language model"
JOIN = "calibration"  # stands for what the join adds to its readers' parts
TELLING = 0.4  # log-odds that the details alone must add, for the generalist to take a side


def pictures_of(look: Look) -> tuple[Look, ...]:
    """The look at each picture of a visit, with that picture's own scores."""
    return look.pictures or (look,)


def picture_for(look: Look, role: str) -> Look | None:
    """The picture that a role speaks for: the generalist has the photograph, the specialist any other."""
    for picture in pictures_of(look):
        if role == ("generalist" if picture.reader == "photograph" else "specialist"):
            return picture
    return None


def stances_of(look: Look) -> tuple[Stance, ...]:
    """What the specialist, the generalist and the skeptic each hold."""
    return tuple(
        _skeptic(look) if role == "skeptic" else _of_readers(look, role)
        for role in get_args(Debater)
    )


def _of_readers(look: Look, role: str) -> Stance:
    details = next((each for each in moves_of(look) if each.reader == DETAILS), None)
    details = details if role == "generalist" else None
    readers = (DETAILS,) if details else ()
    if picture := picture_for(look, role):
        # A reader with several pictures has one opinion of them all.
        opinions = {each.name: each.class_scores for each in look.readers}
        picture = replace(picture, class_scores=opinions.get(picture.reader, picture.class_scores))
        neither = neither_of(picture)
        return Stance(
            role=role,
            readers=(picture.reader or "image", *readers),
            label=ranked(picture.scores)[0],
            none_of_these=neither_leads(picture.scores, neither),
            scores=picture.scores,
            neither=neither,
            zero_shot=not picture.classified,
        )
    # Age and body site cannot name a diagnosis. They can tip the balance between two.
    if details and abs(details.log_odds) >= TELLING:
        label = details.label if details.log_odds > 0 else details.against
        return Stance(role=role, readers=readers, label=label)
    return Stance(role=role, readers=readers)


def _skeptic(look: Look) -> Stance:
    """It reads the joined scores, so it takes a side only against a routine first diagnosis."""
    order = ranked(look.scores)
    possible = still_possible(look)
    serious = [name for name in order if look.task.label(name).serious]
    still_open = [name for name in serious if name in (order[0], *(possible or ()))]
    objects = still_open and order[0] not in serious
    faults = {each.reader or "image": _fault(look, each) for each in pictures_of(look)}
    concern = next(iter([*still_open, *serious]), None)
    return Stance(
        role="skeptic",
        label=still_open[0] if objects else None,
        scores=look.scores,
        neither=neither_of(look),
        concern=concern,
        by_images=look.image_scores.get(concern) if concern and concern != order[0] else None,
        still_possible=None if possible is None else tuple(possible),
        image_faults={picture: fault for picture, fault in faults.items() if fault},
    )


def _fault(look: Look, picture: Look) -> str | None:
    """What makes one of a visit's pictures hard to judge, if anything does."""
    screen = look.calibration.for_readers([picture.reader]).screen if look.calibration else Screen()
    for measure, (_, word) in FLOORS.items():
        if picture.appearance and picture.appearance.quality[measure] < screen.floors[measure]:
            return word
    if picture.lesion and picture.lesion.count != 1:
        return "several lesions" if picture.lesion.count else "no lesion"
    return None


def neither_of(look: Look) -> float | None:
    """The share of the diagnoses outside the task, or None if the classifier knows of none."""
    return outside_score(look.task, look.class_scores) or None


def neither_leads(scores: Scores, neither: float | None) -> bool:
    """Whether the diagnoses outside the task together outscore each one within it."""
    return neither is not None and neither > max(scores.values()) * (1 - neither)


def moves_of(look: Look, result: Scores | None = None) -> tuple[Move, ...]:
    """Each reader's part in the log-odds between the two likeliest labels.

    `result` has the scores once a language model has been weighed in.
    """
    joined = look.scores
    result = result or joined
    label, against = ranked(result)[:2]

    def odds(scores: Scores) -> float:
        return math.log(scores[label] / scores[against])

    parts = {each.name: each.weight * odds(each.class_scores) for each in look.readers}
    if len(look.joined) > 1:  # the join has a bias, and weighs each diagnosis a little differently
        parts[JOIN] = odds(joined) - sum(parts.values())
    if result != joined:
        parts[MODEL] = odds(result) - odds(joined)
    unweighted = {each.name for each in look.readers if not each.weight}
    return tuple(
        Move(
            reader=name,
            label=label,
            against=against,
            log_odds=round(part, 3),
            counts=name not in unweighted,
        )
        for name, part in parts.items()
    )
