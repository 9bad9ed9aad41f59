"""The result for one file."""

from typing import Any, Literal, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from appliance.domain.base import with_notes
from appliance.domain.doubt import Doubt, Reason
from appliance.domain.exhibit import Frequency
from appliance.domain.reading import Provenance, ReportedReading
from appliance.domain.task import Task

Triage = Literal["routine", "serious"]
LEADING = (
    "format", "file", "status", "label", "leaning", "reasons", "explanations", "scores", "neither",
    "triage", "cannot_rule_out", "track_record", "validated", "panel_scores", "panel_note",
)  # fmt: skip


class Assessment(ReportedReading):
    """The result for one file: its reading, and what the uncertainty probe decided."""

    format: Literal[1] = 1
    status: Literal["suggested", "deferred", "failed"]
    label: str | None = None
    leaning: str | None = None
    reasons: tuple[Reason, ...] = ()
    explanations: tuple[str, ...] = ()  # one for each reason, in plain words
    neither: float | None = None  # the classifier's share for diagnoses outside the task
    triage: Triage | None = None
    cannot_rule_out: tuple[str, ...] = ()  # serious labels for which the hospital has no proof
    track_record: Frequency | None = None  # how often such a result was right at this hospital
    validated: bool = False  # whether a commissioning at this hospital stands behind the scores
    panel_note: str | None = None

    @model_validator(mode="after")
    def _only_proof_suggests(self) -> Self:
        suggested = self.status == "suggested"
        if suggested != (self.label is not None) or suggested == bool(self.reasons):
            raise ValueError("a result has either a label or reasons")
        if suggested and not self.validated:
            raise ValueError("only a validated result can be suggested")
        if len(self.reasons) != len(self.explanations):
            raise ValueError("each reason needs its explanation")
        return self

    @model_serializer(mode="wrap")
    def _decision_first(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """A line of a result file opens with its format, its file and the decision."""
        fields = serialize(self)
        return {name: fields[name] for name in LEADING if name in fields} | fields

    @property
    def known_kind(self) -> str | None:
        """Its reader, if the kind of picture was stated or recognised, and not merely assumed."""
        doubts = (*self.reasons, *(doubt.code for doubt in self.set_aside))
        if Reason.WRONG_MODALITY in doubts:  # it looks like another kind than it was taken for
            return None
        recognised = self.provenance.commissioning and Reason.IMAGE_TYPE_UNCLEAR not in doubts
        return self.context.image_type or (self.reader if recognised else None)

    @property
    def is_cleared(self) -> bool:
        """Whether it is called routine, at a hospital that can rule out every serious diagnosis."""
        return self.triage == "routine" and not self.cannot_rule_out

    def must_not_reassure(self, task: Task | None) -> bool:
        """Whether its scores could be taken for an all-clear that the hospital cannot give.

        `task` may have been edited or removed since it was judged.
        """
        if Reason.WRONG_MODALITY in self.reasons:
            return True
        serious = [label.name for label in task.labels if label.serious] if task else []
        leans_to_serious = self.leaning in (*serious, *self.cannot_rule_out)
        return bool(self.scores and self.cannot_rule_out) and not leans_to_serious

    def for_a_table(self, task: Task | None) -> Self:
        """This result without the figures that its page withholds."""
        withheld = self.must_not_reassure(task)
        return self.replace(scores={}, neither=None, triage=None) if withheld else self

    def __str__(self) -> str:
        """The decision in one line, and the reasons for it in a second."""
        said = f"suggested {self.label}" if self.label else self.status
        leaning = f"leans to {self.leaning}" if self.leaning and not self.label else None
        unproven = " or ".join(self.cannot_rule_out)
        caution = f"cannot rule out {unproven}" if leaning and unproven else None
        decision = with_notes(f"{self.file}: {said}", (self.triage, leaning, caution))
        return f"{decision}\n  {' '.join(self.explanations)}" if self.explanations else decision

    def __repr__(self) -> str:
        return f"<{str(self).splitlines()[0]}>"

    @classmethod
    def failed(cls, file: str, fault: Doubt, provenance: Provenance) -> Self:
        """The result for a file that could not be judged at all."""
        return cls(
            file=file,
            status="failed",
            reasons=(fault.code,),
            explanations=(fault.text,),
            provenance=provenance,
        )
