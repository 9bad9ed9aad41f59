"""A diagnostic question: its labels, its findings, its error limits and what could settle it."""

import re
from bisect import bisect_right
from collections import Counter
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, field_validator, model_validator

from appliance.domain.base import Hashed, plain

Slug = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=64)]
Phrase = Annotated[str, Field(pattern=r"^\S[^\r\n]*$", max_length=300)]
UNKNOWN = "unknown"  # an answer to any question, which tells nothing
ON_RECORD = ("age", "sex", "site")  # a question of this name is answered by the case's details
DETAILS = "details"  # the reader of the patient's age, sex and body site
Urgency = Literal["routine", "soon", "urgent"]
Rate = Annotated[float, Field(gt=0, le=0.5)]


class Label(Hashed):
    """One diagnosis of a task."""

    HASHED = ("name title icd10 urgency synonyms family",)

    name: Slug
    title: Phrase
    icd10: Phrase
    snomed: str | None = None  # a SNOMED CT concept that is true of all that the label covers
    urgency: Urgency
    synonyms: tuple[Phrase, ...] = ()
    family: tuple[Phrase, ...] = ()  # broadest first

    @field_validator("snomed", mode="before")
    @classmethod
    def _a_concept_id(cls, given: object) -> str | None:
        if given is not None and not re.fullmatch(r"[1-9][0-9]{5,17}", str(given)):
            raise ValueError("give one SNOMED CT concept ID, which has 6 to 18 digits")
        return None if given is None else str(given)

    @property
    def serious(self) -> bool:
        """Whether missing it does harm, so that the stricter limit applies."""
        return self.urgency != "routine"

    @property
    def spellings(self) -> set[str]:
        return {plain(name) for name in (self.name, self.title, *self.synonyms)}


class Finding(Hashed):
    """A visible sign, and the diagnoses that it favours."""

    HASHED = ("name looks favours",)

    name: Phrase
    looks: Phrase  # what it looks like, in everyday words
    favours: tuple[Slug, ...] = Field(min_length=1)

    @property
    def caption(self) -> str:
        return f"{self.name}, {self.looks}"


class Limits(Hashed):
    """The share of a class that may be suggested as something else, and how surely."""

    HASHED = ("urgent other confidence",)

    urgent: Rate = 0.05
    other: Rate = 0.10
    confidence: float = Field(default=0.90, ge=0.5, lt=1)

    def of(self, label: Label) -> float:
        return self.urgent if label.serious else self.other


class Answer(Hashed):
    """One possible answer to a question, with its other spellings."""

    HASHED = ("name synonyms",)

    name: Phrase
    synonyms: tuple[Phrase, ...] = ()

    @property
    def spellings(self) -> set[str]:
        return {plain(text) or text for text in (self.name, *self.synonyms)}


class Question(Hashed):
    """A question or test that could settle a case."""

    HASHED = ("name ask kind usd estimate hours burden answers cuts",)

    name: Slug  # and that of its column in a table
    ask: Phrase
    kind: Literal["question", "test"] = "question"
    usd: float = Field(ge=0, le=1e6)
    estimate: bool = False  # whether the price is one
    hours: float | None = Field(default=None, ge=0)
    burden: Literal["low", "moderate", "high"] = "low"
    answers: tuple[Answer, ...] = Field(default=(), max_length=12)
    cuts: tuple[float, ...] = Field(default=(), max_length=11)  # between the bands of a number

    @field_validator("answers", mode="before")
    @classmethod
    def _by_name_alone(cls, given: Any) -> Any:
        if isinstance(given, list):
            return [{"name": each} if isinstance(each, str) else each for each in given]
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        spellings = Counter(text for answer in self.answers for text in answer.spellings)
        if (self.answers and self.cuts) or len(self.answers) == 1:
            raise ValueError("give two answers or more, or else cuts")
        if any(low >= high for low, high in pairwise(self.cuts)):
            raise ValueError("cuts must rise")
        if UNKNOWN in spellings:
            raise ValueError(f"leave out '{UNKNOWN}', which every question has")
        if shared := [text for text, count in spellings.items() if count > 1]:
            raise ValueError(f"'{min(shared)}' names two answers")
        if self.name in ON_RECORD and not (self.cuts if self.name == "age" else self.answers):
            raise ValueError(f"{self.name} needs {'cuts' if self.name == 'age' else 'answers'}")
        return self

    @property
    def choices(self) -> tuple[str, ...]:
        """The possible answers. By default a question has yes and no, and a test has free text."""
        if self.cuts:
            between = (f"{low:g} to under {high:g}" for low, high in pairwise(self.cuts))
            return f"under {self.cuts[0]:g}", *between, f"{self.cuts[-1]:g} or more"
        if self.answers:
            return tuple(answer.name for answer in self.answers)
        return ("yes", "no") if self.kind == "question" else ()

    def band(self, number: float) -> str:
        """The choice that a number falls in."""
        return self.choices[bisect_right(self.cuts, number)]


class Task(Hashed):
    """A diagnostic question, as its task file gives it."""

    HASHED = (
        "name title image modality labels findings regions limits",
        "lesion questions",
        "recipe",
        "readers",
    )

    name: Slug
    title: Phrase
    image: Phrase  # "dermoscopy image of a skin lesion"
    modality: Slug | None = None  # a key of configs/modalities.toml
    lesion: bool | None = None  # whether there is one to outline; by default, on skin
    labels: tuple[Label, ...] = Field(min_length=2, max_length=24)
    findings: tuple[Finding, ...] = Field(max_length=200)
    regions: tuple[Phrase, ...] = Field(
        default=("centre", "upper left", "upper right", "lower left", "lower right", "throughout"),
        min_length=1,
    )
    # Which encoders read its images: the `main_encoder` setting, or SigLIP2 and the whole DINOv2.
    recipe: Literal["fast", "large"] = "fast"
    # What is read of a visit, the main picture first. By default, all that its modality has.
    readers: tuple[Slug, ...] = ()
    limits: Limits = Limits()
    questions: Annotated[tuple[Question, ...], Field(max_length=40)] = ()

    @field_validator("labels", "findings")
    @classmethod
    def _in_name_order(cls, items: tuple[Label | Finding, ...]) -> tuple[Label | Finding, ...]:
        """The order in the file must never reach a score."""
        if len({item.name for item in items}) < len(items):
            raise ValueError("a name is listed twice")
        return tuple(sorted(items, key=lambda item: item.name))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        spellings = Counter(name for label in self.labels for name in label.spellings)
        if shared := sorted(name for name, count in spellings.items() if count > 1):
            raise ValueError(f"'{shared[0]}' names two labels")
        favoured = {name for finding in self.findings for name in finding.favours}
        if unknown := sorted(favoured - set(self.names)):
            raise ValueError(f"a finding favours '{unknown[0]}', which is not a label")
        if bare := sorted(set(self.names) - favoured):
            raise ValueError(f"no finding favours '{bare[0]}'")
        for field in ("name", "ask"):
            asked = Counter(plain(getattr(question, field)) for question in self.questions)
            if twice := [text for text, count in asked.items() if count > 1]:
                raise ValueError(f"the question '{twice[0]}' is listed twice")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _checked_once(cls, given: Any, check: ModelWrapValidatorHandler[Self]) -> Self:
        """Every reading holds its task, which would otherwise be checked again with each of them."""
        return given if isinstance(given, cls) else check(given)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(label.name for label in self.labels)

    @property
    def default_protocol(self) -> str:
        return "contrastive" if len(self.labels) == 2 else "debate"

    @property
    def definitive_tests(self) -> tuple[Question, ...]:
        """The tests that are worth a burden to the patient, such as a biopsy."""
        return tuple(x for x in self.questions if x.kind == "test" and x.burden != "low")

    def for_images(self) -> dict[str, Any]:
        """The hashed fields that bear on an image's scores. Questions do not."""
        return self.hashed(without=("questions",))

    def differs_only_in_codes(self, other: "Task") -> bool:
        """Whether the tasks are equal but for codes and questions, which move no image's score."""
        codes: dict[str, Any] = {"labels": {"__all__": {"icd10", "snomed"}}, "questions": True}
        return self.model_dump(exclude=codes) == other.model_dump(exclude=codes)

    def label(self, name: str) -> Label:
        return self.labels[self.names.index(name)]

    def find_label(self, spelling: str) -> Label | None:
        wanted = plain(spelling)
        return next((label for label in self.labels if wanted in label.spellings), None)

    def findings_for(self, label: str) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if label in finding.favours)

    def within(self, class_scores: dict[str, float]) -> dict[str, float]:
        """Renormalise class scores over this task's labels alone."""
        own = {label.name: class_scores[label.name] for label in self.labels}
        total = sum(own.values())
        return {name: score / total for name, score in own.items()}
