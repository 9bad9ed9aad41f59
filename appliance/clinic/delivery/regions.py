"""A result's regions as a signed report gives them. A deferred case's take no side."""

from collections.abc import Iterable
from dataclasses import dataclass

from appliance.domain import Assessment, Exhibit, Ruling, Task, Turn
from appliance.domain.argument import Points
from appliance.reports.pages import upfirst
from appliance.vision.exhibits.wording import colours, named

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


def anchor(edge: Points) -> tuple[float, float]:
    """Where a region's id is written: inside it, which the centre of a crescent is not."""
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
