"""One task under one protocol: from a visit's pictures to their readings, which `decide` then judges."""

import time
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Self

from appliance import __version__, legacy
from appliance.commissioning import archive, versions
from appliance.commissioning.binding import (
    panel_binding,
    present_binding,
    reproduces_reference_scores,
)
from appliance.commissioning.credits import credit_lines
from appliance.commissioning.record import Commissioning
from appliance.config.tasks import load_task, modalities
from appliance.decision.calibration import ARITHMETIC, why_invalid
from appliance.decision.decide import UNFAMILIAR_IMAGE, decide
from appliance.decision.panel_weight import panel_note
from appliance.domain import (
    Case,
    CaseReading,
    Doubt,
    MalformedOutput,
    PictureReading,
    Provenance,
    Reason,
    Task,
    Turn,
    fingerprint,
    ranked,
)
from appliance.protocols.argue import argue, file_argument
from appliance.protocols.catalogue import choose_protocol, has_a_say, refuse_blind_models
from appliance.protocols.plugins import load_plugins
from appliance.protocols.stances import moves_of, stances_of
from appliance.readers import Readers
from appliance.runtime.hardware import cores_for_the_models
from appliance.runtime.services import Services
from appliance.tools.look import Look
from appliance.tools.toolbox import Toolbox
from appliance.vision.classifier.classify import heat_map
from appliance.vision.exhibits.build import balance
from appliance.vision.exhibits.names import load_notes, pattern_names
from appliance.vision.zero_shot import captions, phrases

Loader = Callable[[Path, str], Commissioning | None]


class Pipeline:
    """Reads visits under one task and one protocol, with the commissioning that is in force."""

    def __init__(
        self,
        services: Services,
        task: str | Task,
        protocol: str | None = None,
        load: Loader = archive.load,
    ) -> None:
        settings = services.settings
        load_plugins(settings)
        self.task = load_task(settings.home, task) if isinstance(task, str) else task
        self.protocol = choose_protocol(self.task, protocol, settings)
        self.services = services = services.changed(**self.protocol.settings)
        refuse_blind_models(services, self.protocol)
        self.commissioning = made = load(settings.home, self.task.name)
        self.calibration = made.calibration if made else None
        self.binding = present_binding(services, self.task, made.calibration) if made else {}
        if (
            made
            and not why_invalid(made.calibration, self.binding)
            and not reproduces_reference_scores(services, made)
        ):
            self.binding[ARITHMETIC] = "other"
        self.binding |= panel_binding(services, self.protocol)
        # The classifier still gives the scores when only the panel has changed.
        self.in_force = None if why_invalid(self.calibration, self.binding) else made
        self.why_invalid = why_invalid(self.calibration, self.binding, self.protocol.panel)
        panels = self.calibration.panels if self.calibration and not self.why_invalid else {}
        self.weight = panels.get(self.protocol.panel or "")
        self.recipe = self.in_force.calibration.recipe if self.in_force else None
        self._dermoscopy = self._dermoscopy_library(load)
        names = (
            [p.encoder for p in self.recipe.parts]
            if self.recipe
            else [services.models.captioner.name]
        )
        names += map(services.model_name, self.protocol.roles)
        if self.protocol.panel == "debate":
            names += [settings.embedder, *settings.classifiers]
        notes = load_notes(settings.home, self.task.name)
        # The clinical lead's notes are about the main picture's atlas.
        self.names = {
            reader: pattern_names(classifier, () if place else notes)
            for place, (reader, classifier) in enumerate(
                self.in_force.classifiers.items() if self.in_force else ()
            )
        }
        self.provenance = Provenance(
            version=__version__,
            task=self.task.name,
            protocol=self.protocol.name,
            task_hash=fingerprint(self.task.hashed()),
            prompts_hash=services.prompts.hash,
            models={name: services.models.hash(name) for name in names},
            commissioning=self.in_force.calibration.id if self.in_force else None,
            credits=credit_lines(self.in_force.entries) if self.in_force else (),
        )

    def _dermoscopy_library(self, load: Loader) -> Commissioning | None:
        """Load the hospital's dermoscopy commissioning, for a task on other skin images.

        Photographs vary so much that dermoscopy is familiar among them, and needs its own check.
        """
        home = self.services.settings.home
        if self.in_force and self.task.modality != "dermoscopy":
            for other in versions.for_other_skin_images(home, self.task):
                if other.modality == "dermoscopy":
                    return load(home, other.name)
        return None

    @property
    def identity(self) -> str:
        """A hash that is equal for two pipelines that give the same readings."""
        budget = self.services.settings.case_tokens, self.services.settings.context_tokens
        weight = self.weight and self.weight.model_dump()
        made_by = self.provenance.model_dump(), self._dermoscopy and self._dermoscopy.calibration.id
        return fingerprint(
            sorted(CaseReading.model_fields), made_by, self.binding, weight, budget, self.names
        )

    @property
    def counts(self) -> bool:
        """Whether the panel can move the scores, or withhold a suggestion."""
        if self.weight:
            return self.weight.beats_chance
        return has_a_say(self.services, self.protocol) and (
            self.protocol.for_study or not self.in_force
        )

    @property
    def panel_note(self) -> str:
        return panel_note(self.weight, has_a_say(self.services, self.protocol))

    def warm_up(self) -> dict[str, str]:
        """Loads the models now, so that a damaged one stops a run at once. Returns their devices."""
        if not self.recipe or not self.recipe.has_regions:
            # The text tower is the largest model. It comes and goes before the others are loaded.
            titles = phrases(self.services, self.task, [label.title for label in self.task.labels])
            kinds = [text for kind in modalities().values() for text in kind.captions]
            captions(self.services, [*kinds, *titles])
        models = self.services.models
        threads = self.services.settings.threads
        fp32 = [part.encoder for part in self.recipe.parts if part.fp32] if self.recipe else []
        return {
            name: models.device_of(name, threads, name in fp32) for name in self.provenance.models
        }

    def unread(self, name: str, fault: Doubt) -> CaseReading:
        """The reading of a file that could not be read."""
        return CaseReading(file=name, task=self.task, provenance=self.provenance, faults=(fault,))

    def look_at(self, *cases: Case) -> Look:
        """Run the readers on the pictures of one visit, without the panel."""
        return self._readers.look_at(cases)[0]

    @property
    def _readers(self) -> Readers:
        dermoscopy = self._dermoscopy.classifier if self._dermoscopy else None
        return Readers(self.services, self.task, self.in_force, self.names, dermoscopy)

    def in_lanes(self, cases: int) -> tuple[Self, int]:
        """Choose how many cases to read at once.

        Returns a pipeline set up for that, and the number.
        """
        lanes = self.services.settings.threads
        if self.protocol.panel or cases < 2 * lanes:  # a language model takes all cores itself
            return self, 1
        lane = copy(self)
        lane.services = self.services.changed(threads=1)
        return lane, lanes

    def read(
        self,
        case: Case,
        on_turn: Callable[[Turn], None] = lambda _: None,
        on_look: Callable[[CaseReading], None] = lambda _: None,
    ) -> CaseReading:
        """Read a visit of one picture."""
        return self.read_visit([case], on_turn, lambda readings: on_look(readings[0]))[0]

    @cores_for_the_models()
    def read_visit(
        self,
        cases: Sequence[Case],
        on_turn: Callable[[Turn], None] = lambda _: None,
        on_look: Callable[[list[CaseReading]], None] = lambda _: None,
    ) -> list[CaseReading]:
        """Run the readers and then the panel on the pictures of one visit.

        Returns one reading for each picture, in their order. `on_look` gets what the readers found,
        before a panel that can change none of it begins.
        """
        started = time.perf_counter()
        key = visit_key(case.file for case in cases)
        try:
            visit, looks = self._readers.look_at(cases)
        except MalformedOutput as error:
            fault = Doubt(code=Reason.MALFORMED_OUTPUT, text=f"A model failed: {error}.")
            return [
                self.unread(c.file, fault).replace(visit=key, context=c.context, patient=c.patient)
                for c in cases
            ]
        reading = self._by_the_readers(visit, looks).replace(visit=key)
        for look in visit.pictures:
            if self.recipe and (doubt := legacy.misread(look.case.picture, self.recipe)):
                binding = reading.binding | {"preprocessing": "mended"}  # so it is unvalidated
                reading = reading.replace(binding=binding, faults=(doubt,))
        dissents = visit.dissents
        readings = [
            _for_picture(reading, look).replace(dissent=dissents.get(look.case.picture.digest))
            for look in looks
        ]
        # What a panel says cannot lift a doubt, so `auto` knows beforehand what is left open.
        settled = self.protocol.name == "auto" and decide(reading, self.calibration, None).label
        if self.protocol.panel and not settled:
            if not self.counts:
                on_look(readings)
            leading = _for_picture(reading, visit)
            argued = argue(leading, visit, self.services, self.protocol, self.weight, on_turn)
            faults = (*reading.faults, *argued.faults)
            readings = [file_argument(each, argued).replace(faults=faults) for each in readings]
            reading = argued
        spent = {
            "seconds": round(time.perf_counter() - started, 2),
            "tokens": reading.provenance.tokens,
        }
        return [each.replace(provenance=each.provenance.replace(**spent)) for each in readings]

    def _by_the_readers(self, visit: Look, looks: Sequence[Look]) -> CaseReading:
        """The visit's reading, before any panel, and without what belongs to one picture."""
        case = visit.case
        usual = visit.familiarity
        counted = [look for look in visit.pictures if look.reader in visit.joined]
        # These are the best evidence that their camera has changed.
        unfamiliar = [look for look in looks if look.set_aside == (UNFAMILIAR_IMAGE,)]
        tools = ["classifier", "similar_cases"] if visit.classified else ["classifier"]
        return CaseReading(
            file=case.file,
            task=self.task,
            provenance=self.provenance.replace(image_hash=case.picture.digest),
            binding=self.binding,
            panel=self.protocol.panel,
            context=case.context,
            patient=case.patient,
            faults=self._readers.disagreement(visit),
            appearance=visit.appearance,
            class_scores=visit.class_scores,
            scores=visit.scores,
            readers={each.name: self.task.within(each.class_scores) for each in visit.readers},
            joined=visit.joined,
            image_scores=visit.image_scores,
            familiarity=usual.rank,
            sources=usual.sources,
            changed=any(look.classified and look.classified.changed for look in counted),
            visit_pictures=tuple(
                PictureReading(
                    digest=look.case.picture.digest,
                    reader=look.reader,
                    familiarity=look.familiarity.rank,
                    peers=look.familiarity.peers,
                    signature=look.classified.signature if look.classified else (),
                )
                for look in (*counted, *unfamiliar)
            ),
            stances=stances_of(visit),
            moves=moves_of(visit),
            evidence=tuple(Toolbox(visit, self.services).use_all(tools)),
        )


def visit_key(files: Iterable[str]) -> str:
    """What the results of one visit's files share."""
    return fingerprint(sorted(files))[:16]


def _for_picture(visit: CaseReading, look: Look) -> CaseReading:
    """The visit's reading, with one picture's own name, marks and measurements."""
    case = look.case
    lesion = look.lesion
    found = None if look.set_aside else look.classified
    pair = ranked(visit.scores)[:2]
    return visit.replace(
        file=case.file,
        visit_folder=str(visit.folder),
        provenance=visit.provenance.replace(image_hash=case.picture.digest),
        context=case.context.replace(fitzpatrick=visit.context.fitzpatrick),
        reader=look.reader,
        set_aside=look.set_aside,
        outline=lesion.outline if lesion else None,
        lesions=lesion.count if lesion else None,
        measurements=look.measurements,
        exhibits=look.exhibits,
        balance=balance(look.exhibits, visit.scores, look.weak),
        argument_scores=look.argument_scores,
        findings=look.findings if found else (),
        heat_map=heat_map(found.contrast(*pair)) if found else None,
    )
