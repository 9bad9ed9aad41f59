"""The argument about a case: what the tools found and what each role said."""

from typing import Literal

from appliance.domain.base import Frozen

Scores = dict[str, float]
Points = tuple[tuple[float, float], ...]  # (x, y), in fractions of the picture
Verdict = Literal["supported", "not supported", "indeterminate"]


def ranked(scores: Scores) -> list[str]:
    """Labels from most to least probable. Ties go by name, never by position."""
    return sorted(scores, key=lambda name: (-scores[name], name))


class Claim(Frozen):
    """One finding that a role offers in support of a diagnosis."""

    id: str
    label: str  # the label it was offered for
    finding: str
    region: str
    note: str
    reliability: Literal["clear", "faint"]  # no score uses it
    exhibit: str | None = None  # the exhibit or measurement that it rests on
    seen: str | None = None  # what a qualified model saw in the crop; None in earlier releases
    concept_score: float | None = None  # only in results of release 0.1.0


class Check(Frozen):
    """One test of a claim against the image."""

    name: Literal["on the lesion", "another view", "hiding it", "a closer view", "the model's look"]
    passed: bool | None  # None where it shows nothing either way
    text: str


class Ruling(Frozen):
    """The judge's verdict on one claim, with the checks behind it."""

    claim: str
    verdict: Verdict
    support: float  # the share of checks passed, or an unaided judge's probability
    favours: str | None = None  # where the judge weighs a supported finding
    checks: tuple[Check, ...] = ()


class ExhibitCheck(Frozen):
    """One check, with the exhibit that it was run on."""

    exhibit: str
    check: Check


class Stance(Frozen):
    """What one member of the panel holds, and on what grounds."""

    role: str
    readers: tuple[str, ...] = ()  # those that it speaks for
    label: str | None = None  # None if it has no view
    none_of_these: bool = False  # diagnoses outside the task lead its scores; `label` comes next
    scores: Scores = {}  # over the task's labels: its first reader's own, or the joined ones
    neither: float | None = None  # the share of diagnoses outside the task, beside those scores
    zero_shot: bool = False  # no confirmed case stands behind those scores
    concern: str | None = None  # the skeptic's: the serious diagnosis that is hardest to rule out
    by_images: float | None = None  # the concern's share without the details, where that decides
    still_possible: tuple[str, ...] | None = None  # the skeptic's; None without thresholds
    image_faults: dict[str, str] = {}  # the skeptic's, by picture: "blurred"

    @property
    def position(self) -> str | None:
        """What it holds, for comparing with another: a label, "" for none of them, or None."""
        return "" if self.none_of_these else self.label


class Move(Frozen):
    """What one reader adds to the log-odds of the likeliest diagnosis against the next."""

    reader: str
    label: str
    against: str
    log_odds: float
    counts: bool = True  # false for a reader that has no weight at this hospital


class Turn(Frozen):
    """What one role said at one point of the argument."""

    role: str
    phase: int
    text: str
    round: int = 0
    label: str | None = None  # whom an advocate speaks for
    claims: tuple[Claim, ...] = ()
    against: str | None = None
    rulings: tuple[Ruling, ...] = ()
    scores: Scores | None = None
    cites: tuple[str, ...] = ()
    struck: tuple[str, ...] = ()  # citations of evidence that does not exist
    challenge: ExhibitCheck | None = None  # the deeper check that this role called for
    set_aside: tuple[ExhibitCheck, ...] = ()  # exhibits that failed, and are no longer argued
    mentions: tuple[str, ...] = ()  # the exhibits that its text names
    tokens: int = 0
    saw_image: bool = True
    trusted: bool = (
        False  # measured, or said by a model that passed the exam; only then is it shown
    )


class Item(Frozen):
    """One line of a tool's result."""

    name: str
    score: float | None = None
    text: str | None = None  # a passage, or a public picture's credit
    source: str | None = None  # a document and page, or a library image's digest


class Evidence(Frozen):
    """One tool's result, numbered so that roles can cite it."""

    id: str
    tool: str
    status: Literal["ok", "failed"]
    summary: str
    items: tuple[Item, ...] = ()
    picture: str | None = None  # the reader of its picture, if that is not the leading one


class RankedDiagnosis(Frozen):
    """One line of the differential."""

    label: str
    title: str
    icd10: str
    urgency: str
    probability: float


class Synthesis(Frozen):
    """The moderator's summing-up of a debate."""

    differential: tuple[RankedDiagnosis, ...]
    consensus: float  # of the roles that have a view, the share that hold the result's
    dissent: tuple[str, ...]
    fairness: str
    neither: float | None = None  # the share outside the task; the differential divides the rest


class Opinion(Frozen):
    """What a protocol concludes, before the probe has its say."""

    scores: Scores | None  # None if its language model has no say
    synthesis: Synthesis | None = None
