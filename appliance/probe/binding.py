"""What a calibration was measured with. If any part changes, the calibration no longer applies."""

from appliance.config.panel import DebateRules
from appliance.config.prompts import Prompts
from appliance.config.tasks import modalities
from appliance.domain import Task, fingerprint
from appliance.runtime.models import Models
from appliance.tools.documents import shelf
from appliance.tools.features import preprocessing

# Raise this with any change to the code of a protocol that can move its scores.
PANEL_VERSION = 1
ROLES = {
    "contrastive": ("advocate", "judge"),
    "blind": ("advocate", "judge"),
    "debate": (
        "specialist", "generalist", "skeptic", "moderator", "advocate", "judge",
        "specialist_vqa", "general_vqa",
    ),
}  # fmt: skip


def roles_of(panel: str) -> tuple[str, ...]:
    return ROLES.get(panel, ("reader",))


def tools_binding(models: Models, task: Task) -> dict[str, str]:
    kinds = {name: kind.model_dump() for name, kind in modalities().items()}
    return {
        "task file": fingerprint(task.model_dump()),
        "encoder weights": fingerprint([models.hash(name) for name in models.settings.encoders]),
        "preprocessing": fingerprint(preprocessing(models), kinds),
    }


def panel_binding(
    models: Models, prompts: Prompts, panel: str, rules: DebateRules
) -> dict[str, str]:
    settings, roles = models.settings, roles_of(panel)
    binding = {
        "prompts": fingerprint(prompts.hash, PANEL_VERSION),
        "language model": fingerprint([models.hash(models.model_of(role)) for role in roles]),
        "role settings": fingerprint([settings.roles[role].model_dump() for role in roles]),
    }
    if panel == "debate":
        tools = [models.hash(name) for name in (settings.embedder, *settings.classifiers)]
        binding["debate settings"] = fingerprint(rules.model_dump(), tools)
        binding["guidelines"] = fingerprint([each.model_dump() for each in shelf(settings.home)])
    return binding


def changes(measured: dict[str, str], present: dict[str, str]) -> list[str]:
    return [part for part in present if measured.get(part) != present[part]]
