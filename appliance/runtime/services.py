"""What judging uses besides the case. It is passed apart from the data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from appliance.config.prompts import Prompts
from appliance.config.settings import Settings
from appliance.runtime.batches import BATCH
from appliance.runtime.cache import Cache
from appliance.runtime.devices import vision_obstacle
from appliance.runtime.language import Budget, LanguageModel
from appliance.runtime.marks import Skill
from appliance.runtime.models import Models


@dataclass(frozen=True)
class Services:
    """The settings, models, prompts, cache and token budget that reading a case needs."""

    settings: Settings
    models: Models
    prompts: Prompts
    cache: Cache
    interrupt: Callable[[], None] = lambda: None  # raises Cancelled when nobody wants the work
    budget: Budget = field(default_factory=Budget)
    batched: bool = False  # whether the images of several threads share a call of the encoder

    @classmethod
    def open(cls, settings: Settings) -> Self:
        prompts = Prompts(settings.home, *settings.prompts)
        return cls(settings, Models(settings), prompts, Cache(settings.home / "cache.sqlite"))

    def close(self) -> None:
        self.models.close()

    def changed(self, **settings: Any) -> Self:
        """The same loaded models under other settings, with the prompts as they are now."""
        new = self.settings.model_copy(update=settings)
        return replace(self, settings=new, prompts=Prompts(new.home, *new.prompts))

    def for_many_images(self) -> tuple[Self, int]:
        """Services for reading confirmed cases in several threads, and the number of threads.

        On a GPU there are enough to prepare one batch while another runs.
        """
        lane = self.changed(threads=1)
        if vision_obstacle(self.settings):
            return lane, self.settings.threads
        return replace(lane, batched=True), 2 * BATCH

    @contextmanager
    def one_case(self) -> Iterator[Self]:
        """The same services, with one case's token budget."""
        with Budget(self.settings.case_tokens, self.interrupt) as budget:
            yield replace(self, budget=budget)

    def model_name(self, role: str) -> str:
        settings = self.settings
        return settings.roles[role].model or settings.language_model or self.models.profile_model

    def passed(self, role: str, *skills: Skill) -> bool:
        """Whether the role's model passed these parts of the exam."""
        return self.models.marks(self.model_name(role)).passed(*skills)

    def model(self, role: str) -> LanguageModel:
        """The role's language model, counted against the case's token budget."""
        return self.budget.meter(self.models.language(self.model_name(role)))
