"""What was measured and argued about one case. It has no status: only `decide` gives one."""

from pathlib import PurePath
from typing import Any

from pydantic import Field

from appliance.domain.argument import Evidence, Move, Points, Scores, Stance, Synthesis, Turn
from appliance.domain.base import Frozen
from appliance.domain.case import Context, ImageType
from appliance.domain.doubt import Doubt
from appliance.domain.exhibit import Balance, Exhibit, Measurement
from appliance.domain.findings import FindingReading
from appliance.domain.task import Task


class Appearance(Frozen):
    """The image itself, whatever its diagnosis."""

    quality: dict[str, float]
    looks_like: str | None  # a key of configs/modalities.toml, if anything stands out
    lesions: int | None = None  # where the scores rest on there being one
    modality: str | None = None  # these three are from a DICOM header
    body_part: str | None = None
    side_view: bool = False
    unread_type: ImageType | None = None  # its stated type, if the task has no reader for that
    type_unclear: bool = False  # it could be dermoscopy or a photograph


class PictureReading(Frozen):
    """What the test for a shifted source needs of one picture of a visit."""

    digest: str = ""
    reader: str = ""  # "dermoscopy", "photograph", "film" or "image"
    familiarity: float | None = None
    peers: int = 0  # the cases that its familiarity is ranked among
    signature: tuple[float, ...] = ()  # near that of another photograph of the same lesion


class Provenance(Frozen):
    """What a result was made with: release, task, protocol, models and commissioning."""

    version: str
    task: str
    protocol: str
    task_hash: str = ""
    prompts_hash: str = ""
    models: dict[str, str] = {}  # name -> hash of its files
    commissioning: str | None = None  # id of the calibration that applied
    # The public data that the commissioning learnt from. A result file leaves it out if none.
    credits: tuple[str, ...] = Field(default=(), exclude_if=lambda lines: not lines)
    image_hash: str | None = None
    seconds: float = 0
    tokens: int = 0


class ReportedReading(Frozen):
    """The part of a reading that its result reports."""

    file: str
    visit: str | None = None  # equal for the files of one visit, which share its scores
    scores: Scores = {}  # over the task's labels, with the panel weighed in
    readers: dict[str, Scores] = {}  # the scores of each reader that had something to read
    reader: str | None = None  # the one that this file's picture went to
    set_aside: tuple[Doubt, ...] = ()  # why the visit was judged without this picture
    # The serious label that this picture alone favours, although its visit leans routine.
    dissent: str | None = Field(default=None, exclude_if=lambda label: not label)
    findings: tuple[FindingReading, ...] = ()
    panel_scores: Scores | None = None  # the language model's own, before any weighting
    familiarity: float | None = None  # share of the hospital's own images that are more unusual
    outline: Points | None = None
    lesions: int | None = None  # how many were found; None for a task that has none
    exhibits: tuple[Exhibit, ...] = ()
    balance: Balance | None = None
    argument_scores: Scores | None = None  # from the exhibits alone
    measurements: tuple[Measurement, ...] = ()
    heat_map: tuple[tuple[float, ...], ...] | None = None  # rows of -1 to 1; 1 favours the leaning
    stances: tuple[Stance, ...] = ()  # what each member of the panel holds, from its readers
    moves: tuple[Move, ...] = ()  # each reader's part in the lead of the likeliest label
    turns: tuple[Turn, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    synthesis: Synthesis | None = None
    context: Context = Context()
    provenance: Provenance

    @property
    def reported(self) -> dict[str, Any]:
        """These fields by name, for making a result."""
        return {name: getattr(self, name) for name in ReportedReading.model_fields}


class CaseReading(ReportedReading):
    """All that was measured and argued about a visit, which `decide` turns into a result.

    Each picture of a visit has one. All that `decide` reads is the same in each of them.
    """

    task: Task
    binding: dict[str, str] = {}  # what it was made with, for comparing with a calibration
    panel: str | None = None  # the protocol that its panel follows
    patient: str | None = None
    faults: tuple[Doubt, ...] = ()  # of the files or of a model
    appearance: Appearance | None = None  # of the leading picture
    class_scores: Scores = {}  # the joined ones, with the classes outside the task
    sources: tuple[str, ...] = ()  # the hospital's cameras that it may come from
    peers: int = 0  # the cases that its familiarity is ranked among
    changed: bool = False  # it looks as if focus, light, colour, zoom or compression had changed
    signature: tuple[float, ...] = ()  # near that of another photograph of the same lesion
    joined: tuple[str, ...] = ()  # the readers that `class_scores` rests on
    image_scores: Scores = {}  # the class scores without the details, where those have a part
    visit_pictures: tuple[PictureReading, ...] = ()  # the leading one first
    visit_folder: str | None = None  # where the visit's first file lies

    @property
    def folder(self) -> PurePath:
        return PurePath(self.visit_folder) if self.visit_folder else PurePath(self.file).parent

    @property
    def pictures(self) -> tuple[PictureReading, ...]:
        """The visit's pictures, the leading one first. An earlier release's reading is of one."""
        alone = PictureReading(
            digest=self.provenance.image_hash or "",
            familiarity=self.familiarity,
            peers=self.peers,
            signature=self.signature,
        )
        return self.visit_pictures or (alone,)
