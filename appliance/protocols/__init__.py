"""The ways of arguing about a case. Each is a plain function of a panel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from appliance.config.panel import DebateRules
from appliance.domain import Opinion, SetupError, Task, explain
from appliance.protocols.baselines import majority, self_check, single
from appliance.protocols.contrastive import contrastive
from appliance.protocols.debate import debate
from appliance.protocols.panel import Panel

PANELS: dict[str, Callable[[Panel], Opinion]] = {
    "contrastive": contrastive,
    "debate": debate,
    "single": single,
    "self-check-2": partial(self_check, readings=2),
    "self-check-3": partial(self_check, readings=3),
    "majority-3": partial(majority, samples=3),
    "blind": partial(contrastive, judge_sees=False),
}
NAMES = ("tools", "auto", *PANELS)


@dataclass(frozen=True)
class Protocol:
    name: str  # as it was asked for
    panel: str | None  # the key in PANELS; None for the tools alone
    rules: DebateRules

    @property
    def for_study(self) -> bool:
        """Baselines and ablations exist to measure the panel itself."""
        return self.name not in ("contrastive", "debate", "auto", "tools")

    @property
    def only_if_open(self) -> bool:
        """Whether the panel is spared the cases that the tools settle."""
        return self.name == "auto"


def choose_protocol(task: Task, name: str | None, rules: DebateRules) -> Protocol:
    """Also reads ablations: `debate:without=skeptic`, `debate:rounds=0`."""
    name = name or task.default_protocol
    base, _, change = name.partition(":")
    if base not in NAMES or (change and base != "debate"):
        raise SetupError(f"No protocol is called '{name}'. There are: {', '.join(NAMES)}.")
    if base in ("contrastive", "blind") and len(task.labels) != 2:
        raise SetupError(f"'{base}' needs two labels, and {task.name} has {len(task.labels)}.")
    if change:
        key, _, value = change.partition("=")
        changed = {key: (*rules.without, value) if key == "without" else value}
        try:
            rules = DebateRules.model_validate(rules.model_dump() | changed)
        except ValidationError as error:
            raise SetupError(f"Protocol '{name}': {explain(error)}") from None
    if {"specialist", "generalist", "skeptic"} <= set(rules.without):
        raise SetupError("A debate needs a specialist, a generalist or a skeptic.")
    panel = {"tools": None, "auto": task.default_protocol}.get(base, base)
    return Protocol(name, panel, rules)
