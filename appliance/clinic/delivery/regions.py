"""A result's regions as a signed report gives them. A deferred case's take no side."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from appliance.domain import Assessment, Exhibit, Ruling, Task, Turn
from appliance.domain.argument import Points
from appliance.reports.pages import upfirst
from appliance.vision.exhibits.wording import colours, named

SMALL = 0.12  # a lesion's radius, as a share of the picture
BESIDE = 0.04  # the same, from its edge to an id's centre
VERDICTS = {
    "indeterminate": " The appliance's own checks could not confirm it.",
    "not supported": " It failed the appliance's own checks, so do not rely on it.",
}


def rulings(turns: Iterable[Turn]) -> dict[str, Ruling]:
    """The last ruling on each exhibit. An unqualified model's does not count."""
    trusted = [turn for turn in turns if turn.trusted]
    exhibits = {claim.id: claim.exhibit for turn in trusted for claim in turn.claims}
    return {
        exhibit: ruling
        for turn in trusted
        for ruling in turn.rulings
        if (exhibit := exhibits.get(ruling.claim))
    }


def anchor(edge: Points, outline: Points | None = None) -> tuple[float, float]:
    """Where a region's id is written: inside it, or beside a lesion that the id would hide."""
    inside = _point_inside(edge)
    if not outline:
        return inside
    centre = complex(*map(fmean, zip(*outline, strict=True)))
    radius = max(abs(complex(*point) - centre) for point in outline)
    if radius > SMALL:
        return inside
    offset = complex(*inside) - centre
    outward = offset / abs(offset) if abs(offset) > radius / 5 else -1j  # a central one's is above
    place = centre + outward * (radius + BESIDE)
    return min(max(place.real, BESIDE), 1 - BESIDE), min(max(place.imag, BESIDE), 1 - BESIDE)


def _point_inside(edge: Points) -> tuple[float, float]:
    """The middle of a region's widest stretch at half its height. A crescent's centre is outside it."""
    heights = [y for _, y in edge]
    level = (min(heights) + max(heights)) / 2
    crossings = sorted(
        x0 + (x1 - x0) * (level - y0) / (y1 - y0)
        for (x0, y0), (x1, y1) in zip(edge, (*edge[1:], edge[0]), strict=True)
        if (y0 <= level) != (y1 <= level)
    )
    spans = zip(crossings[::2], crossings[1::2], strict=True)
    left, right = max(spans, key=lambda span: span[1] - span[0], default=(edge[0][0],) * 2)
    return (left + right) / 2, level


@dataclass(frozen=True)
class Region:
    id: str
    edge: Points
    text: str
    favours: str | None  # a label, if the visit has a suggestion


def title_of(task: Task | None, label: str) -> str:
    """A label in words. A report outlives its task's file, and then has only the label's name."""
    return task.label(label).title if task and label in task.names else label


def regions(result: Assessment, task: Task | None) -> list[Region]:
    """Describe a result's exhibits for a report. A deferred case's take no side."""
    verdicts = {key: VERDICTS.get(x.verdict, "") for key, x in rulings(result.turns).items()}
    suggested = result.label is not None
    return [
        Region(
            each.id,
            each.edge,
            _described(each, suggested, task) + verdicts.get(each.id, ""),
            favours=each.favours if suggested else None,
        )
        for each in result.exhibits
    ]


def _described(exhibit: Exhibit, suggested: bool, task: Task | None) -> str:
    look = f", {exhibit.look} than the rest" if exhibit.look else ""
    if exhibit.colours:
        look = f", {colours(exhibit)}"
    side = f" It favours {title_of(task, exhibit.favours)}." if suggested else ""
    name = f"{name}, " if (name := named(exhibit)) else ""
    return f"{upfirst(name + exhibit.place)}{look}.{side}"
