"""The two things that a language model does here: fill in a form, and score closed answers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

from pydantic import BaseModel

from appliance.domain import BudgetSpent, Picture, Scores

F = TypeVar("F", bound=BaseModel)


@dataclass(frozen=True)
class Prose:
    """Marks a `str` field: one sentence that starts with `stem`, in at most `tokens` tokens."""

    tokens: int = 24
    stem: str = ""  # may name earlier fields, as in "The {finding} is"


class Distinct:
    """Marks a `Literal` field whose value may appear only once in a form."""


@dataclass(frozen=True)
class FormRequest(Generic[F]):
    """A prompt, and the form that the model is to fill in."""

    prompt: str
    form: type[F]
    temperature: float = 0
    seed: int = 0
    max_tokens: int = 1024  # a form that runs past this raises BudgetSpent


@dataclass(frozen=True)
class Filled(Generic[F]):
    """A filled-in form, and the tokens that it took."""

    value: F
    tokens: int


@dataclass(frozen=True)
class MultipleChoice:
    """A prompt, and the closed set of answers that the model is to score."""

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

    def generate(
        self, picture: Picture | None, requests: Sequence[FormRequest[F]]
    ) -> list[Filled[F]]:
        """Requests are answered side by side, and none sees another."""

    def score(self, picture: Picture | None, questions: Sequence[MultipleChoice]) -> list[Scores]:
        """Probabilities from the logits, averaged over every rotation of the options."""

    def forget(self) -> None:
        """Drop the text of earlier calls, which is otherwise kept to save reading it again."""

    def close(self) -> None: ...


class Budget:
    def __init__(self, limit: float = math.inf, interrupt: Callable[[], None] = lambda: None):
        self._limit = limit
        self._interrupt = interrupt
        self._before: dict[LanguageModel, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for model in self._before:  # not even rounding may carry over to the next case
            model.forget()

    @property
    def spent(self) -> int:
        return sum(model.tokens_used - before for model, before in self._before.items())

    def meter(self, model: LanguageModel) -> LanguageModel:
        self._before.setdefault(model, model.tokens_used)
        model.on_step = self._check
        return model

    def _check(self) -> None:
        self._interrupt()
        if self.spent > self._limit:
            raise BudgetSpent(f"the visit used its {self._limit} tokens")
