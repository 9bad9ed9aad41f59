"""The site's models, each loaded on first use and then kept."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from appliance.config.settings import Settings
from appliance.domain import BudgetSpent, SetupError
from appliance.runtime.cache import Cache
from appliance.runtime.embedder import Embedder
from appliance.runtime.language import LanguageModel
from appliance.runtime.onnx import Vector
from appliance.runtime.vision import ImageModel
from appliance.runtime.weights import Receipt, Weights


class Models:
    """For one thread at a time."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.weights = settings, Weights(settings)
        self.cache = Cache(settings.home / "cache.sqlite")
        self._receipts: dict[str, Receipt] = {}
        self._languages: dict[str, LanguageModel] = {}
        self._captions: dict[str, Vector] = {}
        self._last_token = math.inf
        self.on_step: Callable[[], None] = lambda: None  # may raise to stop a language model

    def hash(self, name: str) -> str:
        return self._receipt(name).hash

    @cached_property
    def encoders(self) -> list[ImageModel]:
        return [self._image_model(name, "encoder") for name in self.settings.encoders]

    @cached_property
    def classifiers(self) -> list[ImageModel]:
        return [self._image_model(name, "classifier") for name in self.settings.classifiers]

    @cached_property
    def captioner(self) -> ImageModel:
        """The encoder that compares images with text."""
        for encoder in self.encoders:
            if encoder.reads_text:
                return encoder
        raise SetupError("`encoders` must include an image-text encoder, such as siglip2.")

    def captions(self, texts: Sequence[str]) -> Vector:
        """Unit vectors of a task's fixed phrases. They are kept on disk, so no case text here."""
        recipe = self.hash(self.captioner.name)
        for text in set(texts) - set(self._captions):
            if stored := self.cache.get(text, recipe):
                self._captions[text] = np.frombuffer(stored, np.float32)
        if missing := sorted(set(texts) - set(self._captions)):
            for text, vector in zip(missing, self.captioner.embed_texts(missing), strict=True):
                self._captions[text] = vector
                self.cache.put(text, recipe, vector.tobytes())
        return np.array([self._captions[text] for text in texts])

    @cached_property
    def embedder(self) -> Embedder:
        name = self.settings.embedder
        self.settings.spec(name, "embedder")
        return Embedder(partial(self._file, name), self.settings)

    @cached_property
    def default_language(self) -> str:
        return self.weights.language_model()

    def model_of(self, role: str) -> str:
        return self.settings.roles[role].model or self.default_language

    def language(self, name: str) -> LanguageModel:
        if name not in self._languages:
            from appliance.runtime.llama.model import LlamaModel  # loads native code

            side, sees = self.settings.spec(name, "language").size, self.sees(name)
            projector = self._file(name, "mmproj.gguf") if sees else None
            model = LlamaModel(self._file(name, "model.gguf"), projector, side, self.settings)
            model.on_step = self.check_budget
            self._languages[name] = model
        return self._languages[name]

    @property
    def tokens_used(self) -> int:
        return sum(model.tokens_used for model in self._languages.values())

    @contextmanager
    def one_case(self) -> Iterator[None]:
        """Holds the token budget. Not even rounding may carry over to the next case."""
        self._last_token = self.tokens_used + self.settings.case_tokens
        try:
            yield
        finally:
            self._last_token = math.inf
            for model in self._languages.values():
                model.forget()

    def check_budget(self) -> None:
        self.on_step()
        if self.tokens_used > self._last_token:
            raise BudgetSpent(f"the case used its {self.settings.case_tokens} tokens")

    def device_of(self, name: str) -> str:
        """Loads the model, since only a loaded one tells the truth."""
        if self.settings.spec(name).kind == "language":
            return self.language(name).device
        if name == self.settings.embedder:
            return self.embedder.graph.device
        return next(m for m in (*self.encoders, *self.classifiers) if m.name == name).graph.device

    def sees(self, name: str) -> bool:
        return "mmproj.gguf" in self._receipt(name).files

    def close(self) -> None:
        while self._languages:
            self._languages.popitem()[1].close()

    def _image_model(self, name: str, kind: str) -> ImageModel:
        self.settings.spec(name, kind)
        return ImageModel(name, partial(self._file, name), self.settings)

    def _receipt(self, name: str) -> Receipt:
        # Held, so that a pull in the meantime cannot put other weights under the same hash.
        if name not in self._receipts:
            self._receipts[name] = self.weights.receipt(name)
        return self._receipts[name]

    def _file(self, name: str, file: str) -> Path:
        return self.weights.verified(name, file, self._receipt(name))
