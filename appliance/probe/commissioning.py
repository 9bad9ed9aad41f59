"""A task's proof at this site, and the doubts that it raises about a case."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

from appliance.config.tasks import shows_skin
from appliance.domain import SKIN_TYPES, Context, Doubt, Frozen, Reason, Scores, Task
from appliance.probe.metrics import Performance
from appliance.probe.novelty import UNFAMILIAR, Novelty
from appliance.probe.panel_weight import PanelRecord
from appliance.probe.rule import Rule
from appliance.probe.screening import Screen
from appliance.probe.subgroups import ENOUGH, Fairness, attest
from appliance.tools.head import Head
from appliance.tools.library import Library
from appliance.tools.site import Site


class Record(Frozen):
    format: Literal[1] = 1
    id: str
    created: str
    task: Task  # as it was then
    binding: dict[str, str]
    classes: tuple[str, ...]
    rule: Rule
    screen: Screen
    performance: Performance  # on held-out scores
    fairness: dict[str, Fairness]
    held_out: tuple[Scores, ...]  # one for each library entry
    left_out: dict[str, int] = {}  # why -> how many rows
    panels: dict[str, PanelRecord] = {}


@dataclass(frozen=True)
class Commissioning:
    record: Record
    library: Library
    head: Head
    novelty: Novelty

    @cached_property
    def site(self) -> Site:
        record = self.record
        return Site(
            self.library, self.head, record.rule.thresholds, partial(attest, record.fairness)
        )

    def doubts(self, all_scores: Scores, familiarity: float, context: Context) -> list[Doubt]:
        record = self.record
        return [
            *unfamiliar(familiarity),
            *self._uncovered_skin(context),
            *record.rule.doubts(record.task, all_scores),
        ]

    def _uncovered_skin(self, context: Context) -> list[Doubt]:
        if not context.fitzpatrick or not shows_skin(self.record.task):
            return []
        name = SKIN_TYPES[context.fitzpatrick]
        cases = self.record.fairness["skin type"].groups[name].cases
        if cases >= ENOUGH:
            return []
        text = f"Commissioning had {cases} cases recorded as skin type {name}, and needs {ENOUGH}."
        return [Doubt(code=Reason.SKIN_TYPE_NOT_COVERED, text=text)]


def unfamiliar(familiarity: float) -> list[Doubt]:
    text = f"The image is more unusual than {1 - UNFAMILIAR:.0%} of the site's confirmed cases."
    return [Doubt(code=Reason.UNFAMILIAR_IMAGE, text=text)] if familiarity <= UNFAMILIAR else []
