"""Image encoders and classifiers, and the text side of an image-text encoder."""

import json
import math
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from appliance.config.settings import Settings
from appliance.domain import SetupError, Vector
from appliance.runtime.batches import BatchedGraph
from appliance.runtime.devices import on_cpu, vision_obstacle
from appliance.runtime.onnx import Graph


def unit(vectors: Vector) -> Vector:
    """Scale vectors to unit length."""
    result: Vector = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return result


class ImageModel:
    """An image encoder or classifier in ONNX."""

    def __init__(self, name: str, file: Callable[[str], Path], settings: Settings) -> None:
        self.name = name
        self._file = file
        self._settings = settings
        self._graphs: dict[tuple[int, str, type], Graph] = {}
        self._loading = threading.Lock()
        self.known_texts: dict[str, Vector] = {}
        self.facts = json.loads(file("model.json").read_text())

    def graph(self, threads: int = 0, fp32: bool = False, batched: bool = False) -> Graph:
        """Load the ONNX graph for this number of threads.

        Many images run one on each core, and a single image runs on all of them.

        Eight-bit products do not run on CUDA, so a trimmed encoder has its blocks in fp32 too.
        Only those can be `batched`: eight-bit scales are set for a whole call, so there one image
        would move another's features.
        """
        settings = self._settings
        trimmed = settings.spec(self.name).trimmed
        file = "image-cuda.onnx" if trimmed and fp32 else "image.onnx"
        kind = BatchedGraph if trimmed and fp32 and batched else Graph
        key = threads or settings.threads, file, kind
        with self._loading:
            if key not in self._graphs:
                # With no GPU at all, `device = "cuda"` must still be an error.
                if trimmed and not fp32 and not vision_obstacle(settings):
                    settings = on_cpu(settings)
                self._graphs[key] = kind(self._file(file), settings, key[0])
        return self._graphs[key]

    @property
    def reads_text(self) -> bool:
        return "logit_scale" in self.facts

    def encode(
        self,
        image: Image.Image,
        outputs: Sequence[str],
        threads: int = 0,
        fp32: bool = False,
        batched: bool = False,
    ) -> dict[str, Vector]:
        """Run the encoder.

        Each output is (rows, columns, width), one vector a patch. With none named, all are
        given.
        """
        graph = self.graph(threads, fp32, batched)
        if missing := [name for name in outputs if name not in graph.outputs]:
            raise SetupError(f"The encoder '{self.name}' has no {missing[0].replace('_', ' ')}.")
        names = outputs or graph.outputs
        results = graph.run(names, **{graph.inputs[0]: self.pixels(image)})
        return dict(zip(names, map(_as_grid, results), strict=True))

    def classify(self, image: Image.Image) -> dict[str, float]:
        """A classifier's logits, by its own class names."""
        (logits,) = self.graph().run(["logits"], pixel_values=self.pixels(image))
        return dict(zip(self.facts["classes"], logits.tolist(), strict=True))

    def embed_texts(self, texts: Sequence[str]) -> Vector:
        """Embed texts as unit vectors.

        The text tower is large and seldom needed, so it is loaded for this call alone.
        """
        tokenizer = Tokenizer.from_file(str(self._file("tokenizer.json"))).compile()
        # Loading takes most of its time, so a GPU would gain nothing for the 2 GB that it would lose.
        graph = Graph(self._file("text.onnx"), on_cpu(self._settings))
        length = self.facts["text_length"]
        vectors = []
        for text in texts:
            ids = list(
                tokenizer.encode(text.lower()).ids[:length]
            )  # SigLIP2 learnt from lower case
            ids += [self.facts["pad_id"]] * (length - len(ids))
            vectors += graph.run(["pooled"], input_ids=np.array(ids, np.int64))
        return unit(np.array(vectors))

    def pixels(self, image: Image.Image) -> Vector:
        """Resize and normalise an image as the model expects it."""
        # The whole frame is squeezed in. A centre crop could cut off the lesion.
        square = image.resize((self.facts["size"],) * 2, Image.Resampling.BICUBIC)
        channels = np.ascontiguousarray(np.asarray(square).transpose(2, 0, 1), np.float32)
        mean, std = (np.array(self.facts[key], np.float32) for key in ("mean", "std"))
        return np.asarray((channels / 255 - mean.reshape(-1, 1, 1)) / std.reshape(-1, 1, 1))


def _as_grid(tokens: Vector) -> Vector:
    """Class and register tokens come first and are dropped."""
    if tokens.ndim == 3:  # a convolutional stage, with its channels first
        return np.ascontiguousarray(tokens.transpose(1, 2, 0))
    tokens = np.atleast_2d(tokens)
    side = math.isqrt(len(tokens))
    return tokens[-side * side :].reshape(side, side, -1)
