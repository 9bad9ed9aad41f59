"""`Pipeline.assess`: the only way a case is judged."""

import time
from collections.abc import Callable
from pathlib import Path

from appliance import __version__
from appliance.config.prompts import Prompts
from appliance.config.tasks import load_task, modalities
from appliance.domain import (
    Assessment,
    BudgetSpent,
    Case,
    Context,
    Doubt,
    MalformedOutput,
    Opinion,
    Provenance,
    Reason,
    Scores,
    Turn,
    UnreadableFile,
    fingerprint,
    ranked,
)
from appliance.imaging import display_name, read_picture
from appliance.probe import archive
from appliance.probe.binding import roles_of
from appliance.probe.commissioning import Commissioning
from appliance.probe.screening import Screen, measure_quality, seen_as
from appliance.probe.standing import Standing, find_standing
from appliance.protocols import PANELS, choose_protocol
from appliance.protocols.panel import Panel
from appliance.protocols.synthesis import synthesise
from appliance.runtime.hardware import cores_for_the_models
from appliance.runtime.models import Models
from appliance.tools.heat_map import heat_map
from appliance.tools.look import Look, captions


class Pipeline:
    """One task under one protocol. Its results are not yet checked for a shifted source."""

    def __init__(
        self,
        models: Models,
        task: str,
        protocol: str | None = None,
        commissioning: Commissioning | None = None,
    ) -> None:
        settings = models.settings
        self.models, self.prompts = models, Prompts(settings.home)
        self.task = load_task(settings.home, task)
        self.protocol = choose_protocol(self.task, protocol, settings.debate)
        self.commissioning = commissioning or archive.load(settings.home, task)
        panel, rules = self.protocol.panel, self.protocol.rules
        self.standing: Standing = find_standing(
            models, self.prompts, self.task, self.commissioning, panel, rules
        )
        names = [*settings.encoders, *map(models.model_of, roles_of(panel) if panel else ())]
        names += [settings.embedder, *settings.classifiers] if panel == "debate" else []
        tools = self.standing.tools
        self.provenance = Provenance(
            version=__version__,
            task=task,
            protocol=self.protocol.name,
            task_hash=fingerprint(self.task.model_dump()),
            prompts_hash=self.prompts.hash,
            models={name: models.hash(name) for name in names},
            commissioning=tools.record.id if tools else None,
        )

    @property
    def identity(self) -> str:
        """Equal for two pipelines that give the same results."""
        weight = self.standing.panel and self.standing.panel.model_dump()
        budget = self.models.settings.case_tokens, self.models.settings.context_tokens
        return fingerprint(self.provenance.model_dump(), self.standing.binding, weight, budget)

    def warm_up(self) -> dict[str, str]:
        """Loads the models now, so that a damaged one stops a run at once. Returns their devices."""
        # The text tower is the largest model. It comes and goes before the others are loaded.
        subjects = [label.title for label in self.task.labels]
        subjects += (
            [finding.caption for finding in self.task.findings] if self.protocol.panel else []
        )
        kinds = [text for kind in modalities().values() for text in kind.captions]
        self.models.captions([*kinds, *captions(self.prompts, self.task, subjects)])
        return {name: self.models.device_of(name) for name in self.provenance.models}

    def assess_file(
        self, path: Path, context: Context | None = None
    ) -> tuple[Assessment, str | None]:
        """Also returns the patient's key, by which the result can be erased."""
        try:
            case = Case(display_name(path), read_picture(path), context or Context())
        except UnreadableFile as error:
            return Assessment.failed(display_name(path), str(error), self.provenance), None
        return self.assess(case), case.patient

    def look_at(self, case: Case, cached: bool = False, held_out: Scores | None = None) -> Look:
        site = self.standing.tools.site if self.standing.tools else None
        return Look(case, self.task, self.models, self.prompts, site, cached, held_out)

    @cores_for_the_models()
    def assess(
        self, case: Case, on_turn: Callable[[Turn], None] = lambda _: None, cached: bool = False
    ) -> Assessment:
        started, spent = time.perf_counter(), self.models.tokens_used
        look = self.look_at(case, cached)
        try:
            doubts, familiarity = self._probe(look)
        except MalformedOutput as error:
            doubt = Doubt(code=Reason.MALFORMED_OUTPUT, text=f"A model failed: {error}.")
            return Assessment.judged(case, [doubt], {}, provenance=self.provenance)

        panel, opinion = Panel(look, self.protocol.rules, on_turn), None
        if self.protocol.panel and (doubts or not self.protocol.only_if_open):
            opinion, problems = self.hear(panel)
            doubts += problems
        panel_scores = opinion.scores if opinion else None
        scores, objections = self.standing.combine(
            self.task, look.scores, panel_scores, self.protocol.for_study
        )
        synthesis = synthesise(panel, scores) if opinion and opinion.synthesis else None
        panel.tools.use_all(["classifier", "similar_cases"] if look.site else ["classifier"])
        cost = {
            "seconds": round(time.perf_counter() - started, 2),
            "tokens": self.models.tokens_used - spent,
        }
        return Assessment.judged(
            case,
            doubts + objections,
            scores,
            validated=self.standing.doubt is None,
            panel_scores=panel_scores,
            panel_note=self.standing.panel_note if panel.turns else None,
            familiarity=familiarity,
            heat_map=heat_map(look) if ranked(scores)[0] == ranked(look.scores)[0] else None,
            turns=tuple(panel.turns),
            evidence=tuple(panel.tools.evidence),
            synthesis=synthesis,
            provenance=self.provenance.model_copy(
                update=cost | {"image_hash": case.picture.digest}
            ),
        )

    def hear(self, panel: Panel) -> tuple[Opinion | None, list[Doubt]]:
        try:
            with self.models.one_case():
                return PANELS[self.protocol.panel or ""](panel), []
        except MalformedOutput as error:
            return None, [Doubt(code=Reason.MALFORMED_OUTPUT, text=f"The panel failed: {error}.")]
        except BudgetSpent as error:
            return None, [Doubt(code=Reason.BUDGET_SPENT, text=f"The panel stopped: {error}.")]

    def _probe(self, look: Look) -> tuple[list[Doubt], float | None]:
        """What the panel says cannot lift any of these doubts, so they can be raised first."""
        picture, tools = look.case.picture, self.standing.tools
        seen = seen_as(self.models, self.task, picture.image, look.features.caption)
        screen = tools.record.screen if tools else Screen()
        doubts = [self.standing.doubt] if self.standing.doubt else []
        doubts += screen.doubts(self.task, picture, measure_quality(picture.image), seen)
        if not tools:
            return doubts, None
        familiarity = tools.novelty.familiarity(look.features.vector, ranked(look.all_scores)[0])
        if not self.standing.doubt:
            doubts += tools.doubts(look.all_scores, familiarity, look.case.context)
        return doubts, familiarity
