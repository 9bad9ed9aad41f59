"""Which parts of a commissioning still apply to the models, prompts and settings in use."""

from dataclasses import dataclass

from appliance.config.panel import DebateRules
from appliance.config.prompts import Prompts
from appliance.domain import Doubt, Reason, Scores, Task
from appliance.probe.binding import changes, panel_binding, tools_binding
from appliance.probe.commissioning import Commissioning, Record
from appliance.probe.panel_weight import PanelRecord
from appliance.runtime.models import Models

UNMEASURED = (
    "The panel has not been shown to beat chance at this site. Its argument is unvalidated."
)


@dataclass(frozen=True)
class Standing:
    binding: dict[str, str]
    tools: Commissioning | None
    panel: PanelRecord | None
    doubt: Doubt | None  # why no case can get a suggestion

    @property
    def panel_note(self) -> str:
        return self.panel.note if self.panel else UNMEASURED

    def combine(
        self, task: Task, tools: Scores, panel: Scores | None, for_study: bool
    ) -> tuple[Scores, list[Doubt]]:
        """An unmeasured panel's own scores stand only for study, or where there are no better."""
        if panel and self.panel:
            return self.panel.blend(tools, panel), self.panel.doubts(task, tools, panel)
        return panel if panel and (for_study or not self.tools) else tools, []


def find_standing(
    models: Models,
    prompts: Prompts,
    task: Task,
    commissioning: Commissioning | None,
    panel: str | None,
    rules: DebateRules,
) -> Standing:
    binding = tools_binding(models, task) | (
        panel_binding(models, prompts, panel, rules) if panel else {}
    )
    record = commissioning.record if commissioning else None
    tools = None if lapse(models, prompts, task, record, None, rules) else commissioning
    if why := lapse(models, prompts, task, record, panel, rules):
        doubt = Doubt(code=Reason.NOT_COMMISSIONED, text=f"{why}, so the leaning is unvalidated.")
        return Standing(binding, tools, None, doubt)
    return Standing(binding, tools, record.panels[panel] if record and panel else None, None)


def lapse(
    models: Models,
    prompts: Prompts,
    task: Task,
    record: Record | None,
    panel: str | None,
    rules: DebateRules,
) -> str | None:
    """Why the commissioning does not cover this protocol; None if it does."""
    if record is None:
        return "This task has not been commissioned on the site's own cases"
    changed = changes(record.binding, tools_binding(models, task))
    if panel and not changed:
        if panel not in record.panels:
            return f"The protocol '{panel}' has not been commissioned for this task"
        changed = changes(
            record.panels[panel].binding, panel_binding(models, prompts, panel, rules)
        )
    return (
        f"The task was commissioned before a change to its {' and '.join(changed)}"
        if changed
        else None
    )
