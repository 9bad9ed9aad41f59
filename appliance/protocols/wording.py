"""The panel's facts in words. Every sentence restates a field of a turn, a stance or an exhibit."""

from collections.abc import Sequence

from appliance.domain import (
    DETAILS,
    Context,
    Exhibit,
    ExhibitCheck,
    Move,
    Scores,
    Stance,
    Synthesis,
    Task,
    ranked,
)
from appliance.domain.base import with_notes
from appliance.protocols.stances import JOIN
from appliance.vision.exhibits.checks import SLIGHT
from appliance.vision.exhibits.wording import commonness, fold, listed, mention

OUTSIDE = "a diagnosis outside this task"
OUTLINES = {
    "no lesion": "No lesion could be outlined",
    "several lesions": "More than one lesion was found",
}
WORTH_NAMING = 0.05  # the share from which the diagnoses outside the task are in the differential
ADJUSTMENT = "an adjustment to this hospital's confirmed cases"
UNPROVEN = "since no gain has been shown on this hospital's own cases"
NOTABLE = 0.3  # log-odds, below which that adjustment is not mentioned
OUTCOMES = {
    True: "It stands.",
    None: "That leaves it in doubt.",
    False: "It is set aside as weak evidence.",
}


def percent(share: float) -> str:
    """A share that never rounds to certainty or to nothing."""
    return "under 1%" if share < 0.005 else f"{min(share, 0.99):.0%}"


def sentence(text: str) -> str:
    """The text with a capital and a full stop."""
    return f"{text[:1].upper()}{text[1:]}."


def scored(task: Task, label: str, scores: Scores) -> str:
    """A label with its score."""
    return f"{task.label(label).title} ({percent(scores[label])})"


def first_two(task: Task, scores: Scores, neither: float | None) -> str:
    """The two likeliest with their shares. Either may be the diagnoses outside the task."""
    shares = {task.label(name).title: s * (1 - (neither or 0)) for name, s in scores.items()}
    shares |= {} if neither is None else {OUTSIDE: neither}
    (first, high), (second, low) = ((name, percent(shares[name])) for name in ranked(shares)[:2])
    return f"{first} ({high}) {'only just over' if high == low else 'over'} {second} ({low})"


def held(task: Task, stance: Stance) -> str:
    """The diagnosis that a role with a view puts first."""
    assert stance.label
    return OUTSIDE if stance.none_of_these else task.label(stance.label).title


def holding(task: Task, stance: Stance) -> str:
    """A sentence on what a role with a view holds."""
    objects = stance.concern == stance.label and stance.label != ranked(stance.scores)[0]
    return f"The {stance.role} {'will not rule out' if objects else 'holds'} {held(task, stance)}."


def differential(synthesis: Synthesis) -> str:
    """The likeliest diagnoses with their shares among all, and "none of these" in its place."""
    neither = synthesis.neither or 0
    entries = []
    for each in synthesis.differential:
        share = each.probability * (1 - neither)
        entries.append((share, f"{each.title} {percent(share)} ({each.icd10}, {each.urgency})"))
    if neither > max(entries[-1][0], WORTH_NAMING):
        entries.append((neither, f"none of this task's diagnoses {percent(neither)}"))
    entries.sort(key=lambda entry: -entry[0])
    return f"The differential: {'; '.join(text for _, text in entries)}."


def opening(task: Task, stance: Stance, context: Context, moves: Sequence[Move]) -> str:
    """What a member holds and on what grounds, before it has heard the others."""
    if stance.role == "skeptic":
        faults = (
            f"{OUTLINES[fault]} in the {picture}."
            if fault in OUTLINES
            else f"The {picture} is {fault}."
            for picture, fault in stance.image_faults.items()
        )
        return speech(_concern(task, stance), *faults)
    if not stance.readers:
        if stance.role == "specialist":
            return "No dermoscopy image counts in this result, so I take no side."
        return "Neither a photograph nor the patient's details count in this result, so I take no side."
    said = []
    if stance.scores:
        source = "unvalidated zero-shot score" if stance.zero_shot else stance.readers[0]
        source += " alone" if len(moves) > 1 else ""
        said.append(f"The {source} favours {first_two(task, stance.scores, stance.neither)}.")
    if DETAILS in stance.readers:
        said += [_details(task, context, move) for move in moves if move.reader == DETAILS]
    return speech(*said)


def _details(task: Task, context: Context, move: Move) -> str:
    """A sentence on what the patient's details do to the two likeliest diagnoses."""
    age = None if context.age is None else f"age {context.age:g}"
    site = context.site and context.site.replace("_", " ")
    subject = with_notes("The details", [age, context.sex, site], ", ")
    if not move.counts:
        return f"{subject} do not count, {UNPROVEN}."
    first, second = (task.label(name).title for name in (move.label, move.against))
    if abs(move.log_odds) < SLIGHT:
        return f"{subject} do not tip the balance between {first} and {second}."
    favoured, other = (first, second) if move.log_odds > 0 else (second, first)
    return f"{subject} favour {favoured} over {other} {fold(move.log_odds)}."


def _concern(task: Task, stance: Stance) -> str:
    """The skeptic's sentence on the serious diagnosis that is hardest to rule out."""
    if stance.still_possible is None:
        return "Nothing can be ruled out until the hospital has set thresholds on its own cases."
    if not stance.concern:
        return "No diagnosis of this task is a serious one."
    share = percent(stance.scores[stance.concern] * (1 - (stance.neither or 0)))
    if stance.by_images is not None and percent(stance.by_images) != share:
        share += f", and {percent(stance.by_images)} on the images alone"
    named = f"{task.label(stance.concern).title} ({share})"
    if stance.concern not in (ranked(stance.scores)[0], *stance.still_possible):
        return f"The likeliest serious diagnosis, {named}, scores low enough to be ruled out."
    more = [
        task.label(name).title
        for name in stance.still_possible
        if task.label(name).serious and name != stance.concern
    ]
    said = sentence(f"{named} is serious and cannot be ruled out")
    return f"{said} Nor can {', nor '.join(more)}." if more else said


def presentation(task: Task, exhibit: Exhibit, view: str | None, now: bool = False) -> str:
    """How a role presents an exhibit for or against its `view`. `now` is after it has lost one."""
    title = task.label(exhibit.favours).title
    verb = "is now" if now else "is"
    if exhibit.favours == view:
        said = f"My strongest evidence for {title} {verb} {mention(exhibit)}."
    else:
        against = task.label(exhibit.against).title
        said = (
            f"The strongest against {against} {verb} {mention(exhibit)}, which speaks for {title}."
        )
    return speech(said, commonness(task, exhibit))


def challenged(task: Task, exhibit: Exhibit, outcome: ExhibitCheck) -> str:
    """A challenge, the deeper check that it ran, and what follows."""
    return (
        f"I challenge {mention(exhibit)}, offered for {task.label(exhibit.favours).title}. "
        f"{outcome.check.text} {OUTCOMES[outcome.check.passed]}"
    )


def without_exhibits(task: Task, label: str, moves: Sequence[Move]) -> str:
    """What an advocate can say when no exhibit speaks for its side."""
    readers = [
        f"the {each.reader}"
        for each in moves
        if (each.log_odds if each.label == label else -each.log_odds) >= SLIGHT
        and each.reader != JOIN
    ]
    said = f"No exhibit speaks for {task.label(label).title}."
    return f"{said} I rest on {listed(readers)} as a whole." if readers else said


def set_aside(failed: Sequence[ExhibitCheck]) -> str:
    """A sentence on the exhibits that failed a routine check."""
    if not failed:
        return ""
    names = listed([each.exhibit for each in failed])
    return f"{names} failed a routine check, and {'are' if failed[1:] else 'is'} not argued."


def moved(task: Task, moves: Sequence[Move]) -> str:
    """A sentence on who moved the result and how far. Empty where one reader made it alone."""
    if len(moves) < 2:
        return ""
    first, second = (task.label(name).title for name in (moves[0].label, moves[0].against))

    def case_for(side: str, sign: int) -> str:
        movers = [
            f"{ADJUSTMENT if each.reader == JOIN else f'the {each.reader}'} ({fold(each.log_odds)})"
            for each in moves
            if sign * each.log_odds >= (NOTABLE if each.reader == JOIN else SLIGHT)
        ]
        return f"For {side}: {listed(movers)}." if movers else ""

    if not (sides := speech(case_for(first, 1), case_for(second, -1))):
        return f"No reader tells {first} from {second}."
    said = f"The two likeliest are {first} and {second}. {sides}"
    for each in moves:
        if not each.counts and each.reader != DETAILS:  # the generalist has said that
            said += f" The {each.reader} does not count, {UNPROVEN}."
    return said


def speech(*sentences: str | None) -> str:
    """Join those sentences that are not empty."""
    return " ".join(filter(None, sentences))
