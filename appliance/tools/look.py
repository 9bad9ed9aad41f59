"""What a tool may use for one case, and what it hands back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from appliance.config.prompts import Prompts
from appliance.domain import Case, Item, Scores, Task
from appliance.runtime.models import Models
from appliance.runtime.onnx import Vector
from appliance.tools.features import Features, cached_features, extract
from appliance.tools.site import Site


@dataclass(frozen=True)
class Result:
    summary: str  # the one line that roles read
    items: tuple[Item, ...] = ()


@dataclass
class Look:
    case: Case
    task: Task
    models: Models
    prompts: Prompts
    site: Site | None  # None until the task is commissioned
    cached: bool = False  # keep features on disk; for labelled tables, which are read many times
    held_out: Scores | None = None  # for a library case: scores fitted without it

    @cached_property
    def features(self) -> Features:
        return (cached_features if self.cached else extract)(self.models, self.case.picture)

    @cached_property
    def likeness(self) -> Vector:
        """To each case of the site's library."""
        return self.site.head.likeness(self.features.vector) if self.site else np.empty(0, "f")

    @cached_property
    def all_scores(self) -> Scores:
        """Over the task's labels and, once commissioned, the classes outside the task."""
        if self.site:
            return self.held_out or self.site.head.scores(self.likeness)
        fits = self.caption_fits([label.title for label in self.task.labels])
        return dict(zip(self.task.names, softmax(fits.astype(np.float64)).tolist(), strict=True))

    @cached_property
    def scores(self) -> Scores:
        total = sum(self.all_scores[name] for name in self.task.names)
        return {name: self.all_scores[name] / total for name in self.task.names}

    def caption_fits(self, subjects: list[str]) -> Vector:
        """The image-text encoder's logit for each subject."""
        texts = captions(self.prompts, self.task, subjects)
        scale = self.models.captioner.facts["logit_scale"]
        fits: Vector = scale * self.models.captions(texts) @ self.features.caption
        return fits


def captions(prompts: Prompts, task: Task, subjects: list[str]) -> list[str]:
    return [prompts.render("caption", task=task, subject=subject) for subject in subjects]
