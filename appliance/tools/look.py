"""What is known about one case before anyone argues, and what a tool hands back."""

from dataclasses import dataclass, field

from appliance.decision.calibration import Calibration
from appliance.decision.rule import Rule, leans_routine
from appliance.domain import (
    Appearance,
    Array,
    Case,
    Doubt,
    Exhibit,
    FindingReading,
    Item,
    Measurement,
    Scores,
    Task,
    Vector,
    ranked,
)
from appliance.vision.classifier.classify import Classified
from appliance.vision.classifier.familiarity import Familiarity
from appliance.vision.findings import with_exhibits
from appliance.vision.outline import Lesion


@dataclass(frozen=True)
class Result:
    """What a tool found."""

    summary: str  # the one line that roles read
    items: tuple[Item, ...] = ()
    found_nothing: bool = False  # the summary then only says why, and no role cites it


@dataclass(frozen=True)
class ReaderOpinion:
    """What one reader makes of a visit, and its part in the joined scores."""

    name: str  # "dermoscopy", "photograph", "film", "image" or "details"
    class_scores: Scores  # its own, with the classes outside the task
    weight: float  # in the log-odds between the visit's two likeliest labels; 0 if it has none


@dataclass(frozen=True)
class Look:
    """All that the readers found for one visit. Tools and protocols start from it.

    The scores are the joined ones. The case, the lesion and the exhibits are the leading picture's.
    """

    case: Case
    task: Task
    lesion: Lesion | None  # None for a task that has none
    measurements: tuple[Measurement, ...]
    caption: Vector | None  # from the image-text encoder, where that has run
    class_scores: Scores  # over the task's labels and, once commissioned, the classes outside it
    # The rest is empty until the task is commissioned.
    classified: Classified | None = None
    calibration: Calibration | None = None  # with the thresholds for the visit's readers
    related: Array | None = None  # the library's entries that are this picture or this patient
    exhibits: tuple[Exhibit, ...] = ()
    argument_scores: Scores | None = None
    weak: tuple[Exhibit, ...] = ()  # regions that carry weight and are no evidence
    reader: str = ""  # the one that this picture went to
    appearance: Appearance | None = None
    familiarity: Familiarity = field(default_factory=Familiarity)
    set_aside: tuple[Doubt, ...] = ()  # why the visit is judged without this picture
    joined: tuple[str, ...] = ()  # the readers that have a weight
    image_scores: Scores = field(default_factory=dict)  # without the details, if they have a weight
    image_rules: tuple[Rule, ...] = ()  # each camera's thresholds for those scores
    readers: tuple[ReaderOpinion, ...] = ()  # each that had something to read
    # A look at each picture that counts, with that picture's own scores. The leading one is first.
    pictures: tuple["Look", ...] = ()

    @property
    def scores(self) -> Scores:
        return self.task.within(self.class_scores)

    @property
    def dissents(self) -> dict[str, str]:
        """The serious label that a picture of the leading kind favours, if the visit leans routine.

        The keys are the pictures' digests. An average could hide a melanoma that was filed with
        another lesion's pictures.
        """
        alike = [look for look in self.pictures if look.reader == self.reader]
        if not (self.classified and alike[1:] and leans_routine(self.task, self.class_scores)):
            return {}
        leanings = {look.case.picture.digest: ranked(look.scores)[0] for look in alike}
        return {key: name for key, name in leanings.items() if self.task.label(name).serious}

    @property
    def findings(self) -> tuple[FindingReading, ...]:
        """What the detectors of findings make of this picture."""
        found = self.classified
        if not (found and (detectors := found.classifier.detectors)):
            return ()
        readings = detectors.readings(found.features, ranked(found.scores)[0])
        return with_exhibits(readings, self.exhibits)
