"""Exhibits in words. Every sentence restates a number that was measured."""

import math
from collections import Counter
from collections.abc import Sequence

from appliance.domain import Exhibit, FindingReading, Task
from appliance.domain.base import counted, with_notes
from appliance.domain.exhibit import Weakness

WEAKNESSES: dict[Weakness, str] = {
    "no lesion": "of a picture in which no lesion was found",
    "ink": "on pen ink",
    "artefact": "on an artefact, such as hair, ink or gel",
    "plain skin": "with no colour but the skin's",
    "pattern": "whose pattern is not typical of the diagnosis that it weighs for",
    "failed a check": "that failed a check",
}


def finding(exhibit: Exhibit) -> str:
    """What an exhibit shows in the field's words, or else its pattern's number."""
    return named(exhibit) or f"pattern {exhibit.pattern}"


def named(exhibit: Exhibit) -> str:
    """Its pattern's clinical name, and the findings that detectors place in it."""
    return listed([name for name in dict.fromkeys([exhibit.name, *exhibit.findings]) if name])


def findings_in_words(findings: Sequence[FindingReading]) -> str:
    """A sentence on the findings that are probably present, other than artefacts."""
    probable = {each.name: each for each in findings if each.probable and not each.artefact}
    parts = [
        f"{name} ({min(each.present, 0.99):.0%}{', model-labelled' if each.model_labelled else ''})"
        for name, each in probable.items()
    ]
    return f"Probably present: {listed(parts)}." if parts else ""


def appearance(exhibit: Exhibit, on_lesion: bool) -> str:
    """A sentence on an exhibit's colours, or else on how it differs from its surroundings."""
    if exhibit.colours:
        shares = [f"{_colour(name)} ({share:.0%})" for name, share in exhibit.colours.items()]
        if sum(exhibit.colours.values()) < 0.5:
            return f"Mostly faint or mixed in colour, with {listed(shares)}."
        return f"{listed(shares).capitalize()}."
    whole = "lesion" if on_lesion else "image"
    return f"{exhibit.look.capitalize()} than the rest of the {whole}." if exhibit.look else ""


def mention(exhibit: Exhibit) -> str:
    """An exhibit's id with what to look for and where: "X2 (vessels; pink-red; top)"."""
    place = f"{exhibit.place} of the {exhibit.picture}" if exhibit.picture else exhibit.place
    return with_notes(exhibit.id, [named(exhibit), colours(exhibit) or exhibit.look, place], "; ")


def colours(exhibit: Exhibit) -> str:
    """An exhibit's colours, largest first: "black and blue-grey"."""
    return listed([_colour(name) for name in exhibit.colours])


def _colour(name: str) -> str:
    return "pink-red" if name == "red" else name  # one class holds erythema and blood


def listed(words: Sequence[str]) -> str:
    """Join words as a sentence does: "a, b and c"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def weak_evidence(regions: Sequence[Exhibit]) -> str:
    """A sentence on how many regions are not argued, and why."""
    reasons = Counter(region.weakness for region in regions if region.weakness)
    parts = [f"{counted(count, 'region')} {WEAKNESSES[why]}" for why, count in reasons.items()]
    return f"Not argued: {'; '.join(parts)}." if parts else ""


def why_weak(region: Exhibit) -> str:
    """A sentence on why one region is not argued."""
    return f"A region {WEAKNESSES[region.weakness]}." if region.weakness else ""


def frequency(task: Task, exhibit: Exhibit) -> str:
    """A sentence on how many confirmed cases of each side show the exhibit's pattern."""
    shares = [
        f"{share.count} of {share.of} confirmed cases of {task.label(name).title} ({share.count / share.of:.0%})"
        for name in (exhibit.favours, exhibit.against)
        if (share := exhibit.frequencies[name]).of
    ]
    return f"The pattern is in {' and '.join(shares)}." if shares else ""


def commonness(task: Task, exhibit: Exhibit) -> str:
    """A shorter sentence than `frequency`, which names the exhibit and gives only the shares."""
    favoured, other = (exhibit.frequencies[name] for name in (exhibit.favours, exhibit.against))
    if not (favoured.of and other.of):
        return ""
    return (
        f"The pattern of {exhibit.id} is in {favoured.count / favoured.of:.0%} of confirmed cases "
        f"of {task.label(exhibit.favours).title} and {other.count / other.of:.0%} of "
        f"{task.label(exhibit.against).title}."
    )


def total(exhibits: Sequence[Exhibit], label: str) -> float:
    """The summed weight of the exhibits that favour a label."""
    return sum(exhibit.weight for exhibit in exhibits if exhibit.favours == label)


def fold(log_odds: float) -> str:
    """The factor by which odds change, whichever way: "2.3-fold"."""
    factor = math.exp(abs(log_odds))
    if factor > 100:  # no count of cases could bear out a larger figure
        return "over 100-fold"
    return f"{factor:.1f}-fold" if factor < 9.95 else f"{factor:.0f}-fold"


def description(task: Task, exhibit: Exhibit, on_lesion: bool) -> str:
    """An exhibit's appearance and frequency, as a claim states them."""
    return " ".join(filter(None, (appearance(exhibit, on_lesion), frequency(task, exhibit))))
