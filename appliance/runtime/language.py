"""The two things that a language model does here: fill in a form, and score closed answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from pydantic import BaseModel

from appliance.domain import Picture, Scores

F = TypeVar("F", bound=BaseModel)


@dataclass(frozen=True)
class Prose:
    """Marks a `str` field: one sentence that starts with `stem`, in at most `tokens` tokens."""

    tokens: int = 24
    stem: str = ""  # may name earlier fields, as in "The {finding} is"


class Distinct:
    """Marks a `Literal` field whose value may appear only once in a form."""


@dataclass(frozen=True)
class Request(Generic[F]):
    prompt: str
    form: type[F]
    temperature: float = 0
    seed: int = 0
    max_tokens: int = 1024  # a form that runs past this raises BudgetSpent


@dataclass(frozen=True)
class Filled(Generic[F]):
    value: F
    tokens: int


@dataclass(frozen=True)
class Question:
    prompt: str
    options: tuple[str, ...]


class LanguageModel(Protocol):
    """Prompts are plain text throughout: nothing in them can act as a control token."""

    sees: bool
    device: str
    on_step: Callable[[], None]  # called between steps; may raise to stop the work

    @property
    def tokens_used(self) -> int:
        """Read and written, since loading."""

    def generate(self, picture: Picture | None, requests: Sequence[Request[F]]) -> list[Filled[F]]:
        """Requests are answered side by side, and none sees another."""

    def score(self, picture: Picture | None, questions: Sequence[Question]) -> list[Scores]:
        """Probabilities from the logits, averaged over every rotation of the options."""

    def forget(self) -> None:
        """Drop the text of earlier calls, which is otherwise kept to save reading it again."""

    def close(self) -> None: ...
