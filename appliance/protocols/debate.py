"""The five-phase debate: plan, read alone, reveal, argue, sum up."""

from typing import get_args

from appliance.config.panel import Debater
from appliance.domain import Opinion, Turn, ranked
from appliance.protocols import speeches
from appliance.protocols.contrastive import contrastive
from appliance.protocols.panel import Panel, average
from appliance.protocols.speeches import Views
from appliance.protocols.synthesis import sum_up

SETTLED = 0.02  # a round that moves no score by this much ends the debate


def debate(panel: Panel) -> Opinion:
    roles = [role for role in get_args(Debater) if role not in panel.rules.without]
    chosen = speeches.plan(panel, roles)
    views, heard = speeches.read_alone(panel, chosen)
    sure = all(max(scores.values()) >= panel.rules.confident for scores in views.values())
    pair = None if sure and len(_firsts(views)) == 1 else _leading_pair(views)
    _reveal(panel, views, pair)
    for number in range(1, panel.rules.rounds + 1):
        if not pair:
            break
        before = views
        views, heard = speeches.argue(panel, views, heard, pair, number)
        pair = _leading_pair(views) if len(_firsts(views)) > 1 else None
        if _settled(before, views):
            break
    ruling = None
    if pair and panel.rules.rounds:
        labels = [panel.task.label(name) for name in pair]
        ruling = contrastive(panel, labels, phases=(4, 4)).scores
    return sum_up(panel, views, heard, ruling)


def _firsts(views: Views) -> set[str]:
    return {ranked(scores)[0] for scores in views.values()}


def _leading_pair(views: Views) -> tuple[str, str]:
    """A diagnosis that somebody puts first comes before one that nobody does."""
    order = sorted(ranked(average(list(views.values()))), key=lambda n: n not in _firsts(views))
    return order[0], order[1]


def _settled(before: Views, after: Views) -> bool:
    moves = (abs(after[role][name] - old) for role in after for name, old in before[role].items())
    return max(moves) < SETTLED


def _reveal(panel: Panel, views: Views, pair: tuple[str, str] | None) -> None:
    text = " ".join(
        f"The {role} leans to {speeches.leaning(panel, scores)}." for role, scores in views.items()
    )
    if pair:
        first, second = (panel.task.label(name).title for name in pair)
        agreed = len(_firsts(views)) == 1
        text += " They agree, but not firmly." if agreed else " They disagree."
        text += f" In dispute: {first} against {second}."
    else:
        text += " They agree firmly, so there is nothing to debate."
    panel.record(Turn(role="moderator", phase=3, text=text))
