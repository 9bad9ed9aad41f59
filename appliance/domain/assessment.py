"""The result for one file."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import model_validator

from appliance.domain.argument import Evidence, Points, Scores, Synthesis, Turn
from appliance.domain.base import Frozen
from appliance.domain.case import Context
from appliance.domain.exhibit import Balance, Exhibit, Frequency, Measurement

Triage = Literal["routine", "serious"]


class Reason(StrEnum):
    NOT_COMMISSIONED = "not_commissioned"
    AMBIGUOUS = "ambiguous"
    TOO_FEW_CASES = "too_few_cases"
    OUTSIDE_TASK = "outside_task"
    WRONG_MODALITY = "wrong_modality"
    LIMIT_BROKEN = "limit_broken"
    NO_LESION = "no_lesion"
    SEVERAL_LESIONS = "several_lesions"
    POOR_IMAGE = "poor_image"
    UNFAMILIAR_IMAGE = "unfamiliar_image"
    SOURCE_SHIFT = "source_shift"
    SKIN_TYPE_NOT_COVERED = "skin_type_not_covered"
    PANEL_DISAGREES = "panel_disagrees"
    VIEWS_DISAGREE = "views_disagree"
    TASK_NOT_CHOSEN = "task_not_chosen"
    MALFORMED_OUTPUT = "malformed_output"
    BUDGET_SPENT = "budget_spent"
    UNREADABLE_FILE = "unreadable_file"
    NOT_JUDGED = "not_judged"  # the appliance, not the file, was at fault


class Doubt(Frozen):
    code: Reason
    text: str


class Provenance(Frozen):
    version: str
    task: str
    protocol: str
    task_hash: str = ""
    prompts_hash: str = ""
    models: dict[str, str] = {}  # name -> hash of its files
    commissioning: str | None = None  # id of the calibration that applied
    image_hash: str | None = None
    seconds: float = 0
    tokens: int = 0


class Assessment(Frozen):
    format: Literal[1] = 1
    file: str
    status: Literal["suggested", "deferred", "failed"]
    label: str | None = None
    leaning: str | None = None
    reasons: tuple[Reason, ...] = ()
    explanations: tuple[str, ...] = ()  # one for each reason, in plain words
    scores: Scores = {}
    neither: float | None = None  # the classifier's share for diagnoses outside the task
    triage: Triage | None = None
    cannot_rule_out: tuple[str, ...] = ()  # serious labels for which the site has no proof
    track_record: Frequency | None = None  # how often such a result was right at this site
    validated: bool = False  # whether a commissioning at this site stands behind the scores
    panel_scores: Scores | None = None  # the language model's own, before any weighting
    panel_note: str | None = None
    familiarity: float | None = None  # share of the site's own images that are more unusual
    outline: Points | None = None
    lesions: int | None = None  # how many were found; None for a task that has none
    exhibits: tuple[Exhibit, ...] = ()
    balance: Balance | None = None
    argument_scores: Scores | None = None  # from the exhibits alone
    measurements: tuple[Measurement, ...] = ()
    heat_map: tuple[tuple[float, ...], ...] | None = None  # rows of -1 to 1; 1 favours the leaning
    turns: tuple[Turn, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    synthesis: Synthesis | None = None
    context: Context = Context()
    provenance: Provenance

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

    @classmethod
    def failed(cls, file: str, fault: Doubt, provenance: Provenance) -> Self:
        return cls(
            file=file,
            status="failed",
            reasons=(fault.code,),
            explanations=(fault.text,),
            provenance=provenance,
        )
