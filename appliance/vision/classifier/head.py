"""The classifier's head: a weighted sum of an image's similarity to confirmed cases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import exprel, softmax

from appliance.domain import Array, Scores, Vector

SHARPNESS = 0.7  # of the kernel; chosen by cross-validation
RARE = 10  # a class with fewer cases is not weighted up any further
FLOOR = 1e-9  # no score is exactly zero
BLOCK = 256  # rows at a time, so that a large library is never in memory in full precision


@dataclass(frozen=True)
class Head:
    """A kernel classifier: a weighted sum of an image's similarity to the landmark cases."""

    classes: tuple[str, ...]
    rows: Array  # the library's cases that are the first landmarks; retaken copies follow them
    mean: Vector
    spread: Vector
    basis: Vector  # the landmarks' directions, after any `projection`
    weights: NDArray[np.float64]  # (landmarks, classes)
    bias: NDArray[np.float64]
    change: Array  # weights and then a bias, which tell a retaken copy from an original
    # A head of the earlier releases has neither of these. See `fitting.compressed`.
    projection: Vector | None = None  # (features, dimensions)
    cases: Vector | None = None  # every library case after the projection, at unit length

    def place(self, vectors: Array) -> Vector:
        """Turn feature vectors into the form that the landmarks have."""
        found = direction(vectors, self.mean, self.spread)
        return found if self.projection is None else found @ self.projection

    def similarity(self, vectors: Array) -> Vector:
        """The cosine to each landmark."""
        return self.place(vectors) @ self.basis.T

    def neighbours(self, vector: Array) -> tuple[Array, Vector]:
        """The library's rows, the most similar first, with their cosines."""
        place = self.place(vector)
        if self.cases is None:
            rows = self.rows
            cosines = self.basis[: len(self.rows)] @ place
        else:
            rows = np.arange(len(self.cases))
            cosines = self.cases @ place / np.linalg.norm(place)
        order = np.argsort(-cosines, kind="stable")
        return rows[order], cosines[order]

    def logits(self, similarity: Vector) -> Array:
        return kernel(similarity) @ self.weights + self.bias

    def scores(self, similarity: Vector) -> Scores:
        return as_scores(self.classes, self.logits(similarity))

    def looks_changed(self, similarity: Vector) -> bool:
        """Whether the image is more like the retaken copies than like the originals."""
        return bool(
            self.change.size and kernel(similarity) @ self.change[:-1] + self.change[-1] > 0
        )

    def linear_form(
        self, vector: Array, similarity: Vector, labels: Sequence[str]
    ) -> tuple[Vector, Array]:
        """Slopes and offsets with `slopes @ (vector - mean) + offsets` equal to this image's
        log-odds of each later label against the first.

        They are the integrated gradients from the library's mean, which have a closed form here.
        """
        first, *later = (self.classes.index(name) for name in labels)
        weights = self.weights[:, later].T - self.weights[:, first]
        origin = self.logits(0 * similarity)
        pull = weights * (SHARPNESS * np.exp(-SHARPNESS) * exprel(SHARPNESS * similarity))
        length = np.linalg.norm((vector - self.mean) / self.spread) + 1e-12
        slopes = pull.astype(np.float32) @ self.basis
        slopes = slopes if self.projection is None else slopes @ self.projection.T
        return slopes / (self.spread * length), origin[later] - origin[first]


def direction(vectors: Array, mean: Vector, spread: Vector) -> Vector:
    """Standardise feature vectors, and scale them to unit length."""
    standard: Vector = vectors - mean
    standard /= spread
    standard /= np.sqrt(np.einsum("...i,...i", standard, standard))[..., None] + 1e-12
    return standard


def directions(vectors: Array, rows: Array, mean: Vector, spread: Vector, out: Vector) -> None:
    """Write the `direction` of the chosen rows into `out`, a block at a time."""
    for start in range(0, len(rows), BLOCK):
        out[start : start + BLOCK] = direction(vectors[rows[start : start + BLOCK]], mean, spread)


def leading_components(rows: Vector, count: int) -> Vector:
    """The first principal components, as columns.

    A few power iterations find them in a tenth of a full decomposition's time.
    """
    span = rows[: count + 20].T
    for _ in range(3):
        span = np.linalg.qr(rows.T @ (rows @ span))[0]
    within = rows @ span
    return np.asarray(span @ np.linalg.eigh(within.T @ within)[1][:, -count:])


def kernel(similarity: Array) -> Array:
    return np.exp(SHARPNESS * (similarity.astype(np.float64) - 1))


def as_scores(classes: tuple[str, ...], logits: Array) -> Scores:
    return dict(zip(classes, np.maximum(softmax(logits), FLOOR).tolist(), strict=True))
