"""What the frozen encoders see in an image, as one vector."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from appliance.domain import Array, Vector
from appliance.domain.exhibit import Box
from appliance.runtime.services import Services
from appliance.runtime.vision import unit
from appliance.vision.camera import TURN, resized, turned
from appliance.vision.closer import closer_box, cropped, cropped_plane
from appliance.vision.recipe import Pool, Recipe, Zone
from appliance.vision.regions import Regions, find_regions

EVERYWHERE = np.ones((1, 1), bool)


@dataclass(frozen=True)
class Term:
    """One stretch of the feature vector: a layer's patches, pooled in one way."""

    grid: Vector  # (rows, columns, width)
    shares: Vector  # how much each patch counts; they add up to one
    how: str
    box: Box | None = None  # where a closer view's patches lie in the picture

    @property
    def patches(self) -> Vector:
        return self.grid.reshape(-1, self.grid.shape[2])

    def pooled(self) -> Vector:
        mean = self.shares @ self.patches
        if self.how == "spread":
            return np.asarray(np.sqrt(self.shares @ np.square(self.patches - mean)))
        return mean - self.patches.mean(axis=0) if self.how == "contrast" else mean


@dataclass(frozen=True)
class Features:
    """An image's feature vector, with the patches and regions that it was pooled from."""

    vector: NDArray[np.float16]  # each pool over all layers, the hidden units, the closer view
    terms: list[Term]  # of the unmirrored view, in the vector's order
    width: int  # of one pool
    layers: list[Vector]  # the main encoder's
    mask: Array  # where the lesion is; all of the frame if there is none
    counted: Array  # false on artefacts
    has_regions: bool  # false under a recipe of version 1
    caption: Vector | None  # the image-text encoder's unit vector, if the recipe has one

    @cached_property
    def regions(self) -> Regions | None:
        return find_regions(self.layers, self.mask) if self.has_regions else None


def shares(zone: Zone, mask: Array, counted: Array, shape: tuple[int, ...]) -> Vector:
    """The weight of each patch when a zone is pooled. They add up to one."""
    if zone == "lesion":
        weights = resized(mask, shape) + np.float32(1e-4)
    else:
        weights = np.zeros(shape[:2], np.float32)
        rows, columns = (side // 4 if zone == "centre" else 0 for side in shape[:2])
        weights[rows : shape[0] - rows, columns : shape[1] - columns] = 1
    if not counted.all():
        weights = weights * (resized(counted, shape) + np.float32(1e-6))
    return np.asarray(weights.ravel() / weights.sum())


@dataclass(frozen=True)
class _Encoded:
    """The encoders' outputs for one image. Each layer is kept as its one or two mirrored views."""

    layers: list[list[Vector]]
    hidden: list[list[Vector]]
    summaries: list[Vector]  # each encoder's own, under a recipe of version 1
    caption: Vector | None

    def terms(self, pools: tuple[Pool, ...], mask: Array, counted: Array) -> list[list[Term]]:
        term = _terms([(mask, counted), (turned(mask), turned(counted))])
        terms = [term(views, pool) for pool in pools for views in self.layers]
        return terms + [term(views, ("lesion", "mean")) for views in self.hidden]


def extract(
    services: Services, recipe: Recipe, image: Image.Image, mask: Array | None = None
) -> Features:
    """Run a recipe's encoders on an image and on its closer view, and pool them into one vector."""
    mask = mask if mask is not None and mask.any() else EVERYWHERE
    whole = _encode(services, recipe, image)
    main = [views[0] for views in whole.layers[: len(recipe.parts[0].layers) or 1]]
    counted = EVERYWHERE
    if recipe.artefacts:
        counted = _without_artefacts(recipe, find_regions(main, mask))
    terms = whole.terms(recipe.pools, mask, counted)
    if recipe.closer:
        box = closer_box(mask, image.size)
        closer = _encode(services, recipe, cropped(image, box))
        inside = closer.terms(recipe.closer, cropped_plane(mask, box), cropped_plane(counted, box))
        terms += [[replace(term, box=box) for term in views] for views in inside]
    pooled = [np.mean([each.pooled() for each in views], axis=0) for views in terms]
    # Half precision from the start, so that a stored case scores exactly as a fresh one.
    vector = np.concatenate([*pooled, *whole.summaries]).astype(np.float16)
    width = sum(views[0].shape[2] for views in whole.layers)
    unmirrored = [views[0] for views in terms]
    return Features(
        vector, unmirrored, width, main, mask, counted, recipe.has_regions, whole.caption
    )


def _encode(services: Services, recipe: Recipe, image: Image.Image) -> _Encoded:
    layers = list[list[Vector]]()
    hidden = list[list[Vector]]()
    summaries = []
    caption = None
    for part in recipe.parts:
        encoder = services.models.image_model(part.encoder)
        views = [image, image.transpose(TURN)] if part.mirrored else [image]
        names = [f"layer_{n}" for n in part.layers] + [f"hidden_{n}" for n in part.hidden]
        names += ["pooled"] if not recipe.has_regions else []
        threads = services.settings.threads
        seen = [encoder.encode(view, names, threads, part.fp32, services.batched) for view in views]
        if not recipe.has_regions:
            of_views = [outputs.pop("pooled").ravel() for outputs in seen]
            summaries.append(np.mean(of_views, axis=0))
            caption = unit(of_views[0]) if caption is None and encoder.reads_text else caption
        hidden += [[outputs.pop(f"hidden_{n}") for outputs in seen] for n in part.hidden]
        layers += [[outputs[name] for outputs in seen] for name in seen[0]]
    return _Encoded(layers, hidden, summaries, caption)


def _terms(planes: list[tuple[Array, Array]]) -> Callable[[list[Vector], Pool], list[Term]]:
    """`planes` has each view's mask and what counts in it."""

    @cache
    def zone_shares(view: int, zone: Zone, shape: tuple[int, ...]) -> Vector:
        return shares(zone, *planes[view], shape)

    return lambda views, pool: [
        Term(grid, zone_shares(view, pool[0], grid.shape[:2]), pool[1])
        for view, grid in enumerate(views)
    ]


def _without_artefacts(recipe: Recipe, regions: Regions) -> Array:
    like = [artefact.similarity(regions.looks) >= artefact.least for artefact in recipe.artefacts]
    if not np.any(like) or np.any(like, axis=0).all():  # something must be left to judge
        return EVERYWHERE
    return ~np.isin(regions.cells, np.flatnonzero(np.any(like, axis=0)))
