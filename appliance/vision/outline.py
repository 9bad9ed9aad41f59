"""Finds the lesion in a picture of skin from colour alone. Nothing here is learnt."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

Mask = NDArray[np.bool_]
Values = NDArray[np.floating]
_Scalar = TypeVar("_Scalar", bound=np.generic)

SIDE = 112
POINTS = 64
NOISE = 0.01  # Colours closer than this, in log units, are the same skin.
SHADE = 0.05  # Shade moves all three channels together, and by more.
FAINTEST = 5.0  # How far from the skin a lesion must get, in the skin's own spreads.

_Y, _X = (np.mgrid[:SIDE, :SIDE].astype(np.float32) + 0.5) * 2 / SIDE - 1
_RADIUS = np.hypot(_X, _Y)
_BORDER = np.maximum(abs(_X), abs(_Y)) > 1 - 2 / SIDE
_CENTRAL = np.exp(-2 * _RADIUS**2)  # Whoever took the picture aimed at the lesion.
_LIGHTING = np.stack([np.ones_like(_X), _X, _Y, _RADIUS**2])  # Level, slope and vignette.


@dataclass(frozen=True)
class Lesion:
    """The lesion that was found. Both masks cover the whole picture, squeezed to SIDE by SIDE."""

    mask: Mask  # The main lesion; all False if there is none.
    field: Mask  # Skin or lesion: not rim, ruler or ink.
    count: int  # Separate lesions of comparable weight.

    @cached_property
    def outline(self) -> tuple[tuple[float, float], ...] | None:
        """The main lesion's edge, as (x, y) in fractions of the picture."""
        return trace(self.mask) if self.count else None


def find_lesion(image: Image.Image) -> Lesion:
    """Segment the main lesion from the surrounding skin, and count any others like it."""
    small = image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BOX)
    rgb = np.ascontiguousarray(np.asarray(small).transpose(2, 0, 1), np.float32)
    view = _inside_rim(rgb.max(axis=0))
    if view.mean() < 0.05:
        return Lesion(np.zeros_like(view), view, 0)
    # In log units, exposure and white balance are offsets, which the skin model absorbs.
    raw = -np.log(rgb + 20)
    density = _spread(-_spread(-raw, 1), 1)  # Closes over hairs and ruler ticks.
    surround = _surround(density[2], view)
    usable = view & ~_ink(raw, surround)
    if (surround & usable).mean() < 0.01:
        usable = view
    distance = _distance_from_skin(_blur(density, 1), surround & usable)
    mask, count = _main_region(_stand_out(distance, usable), distance)
    # Pigment fades out gradually, so clinicians draw a little outside the visible edge.
    mask = (_blur(mask, 1.5) > 0.15) & view
    marks = _spread((raw - density).min(axis=0) > 0.1, 1)
    return Lesion(mask, (usable & ~marks) | mask, count)


@cache
def _gaussian(sigma: float) -> Values:
    matrix: Values = ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, axis=0)
    return matrix


def _blur(values: Values | Mask, sigma: float) -> Values:
    return _gaussian(sigma) @ values.astype(np.float32) @ _gaussian(sigma).T


def _spread(values: NDArray[_Scalar], pixels: int) -> NDArray[_Scalar]:
    """The maximum over a square; several times faster than ndimage at this size."""
    for _ in range(2 * pixels):
        wider = values.copy(order="K")
        np.maximum(wider[..., 1:], values[..., :-1], out=wider[..., 1:])
        np.maximum(wider[..., :-1], values[..., 1:], out=wider[..., :-1])
        values = wider.swapaxes(-1, -2)
    return values


def _connected(mask: Mask, seeds: Mask) -> Mask:
    labels, _ = ndimage.label(mask)
    kept: Mask = np.bincount(labels[seeds & mask], minlength=labels.max() + 1)[labels] > 0
    return kept


def _inside_rim(brightness: Values) -> Mask:
    """A rim is dark and reaches a corner. Dark with light on both sides of it is lesion."""
    lit = _blur(brightness > max(0.4 * float(np.quantile(brightness, 0.9)), 10), 1) > 0.5
    between = np.zeros_like(lit)
    for axis in (0, 1):
        seen = lit.cumsum(axis)
        between |= (seen > 0) & (seen < lit.sum(axis, keepdims=True))
    rim = _connected(~lit & (~between | (_RADIUS > 1)), _RADIUS > 1.35)
    return ~_spread(rim, 4)  # Its edge is soft.


def _surround(pigment: Values, view: Mask) -> Mask:
    """The outer part of the view, less what is far darker than its very corners."""
    radii = np.sort(_RADIUS[view])
    outer, corners = (view & (radii[int(share * len(radii))] <= _RADIUS) for share in (0.6, 0.95))
    surround: Mask = outer & (pigment < np.median(pigment[corners]) + 0.3)
    return surround


def _ink(density: Values, surround: Mask) -> Mask:
    """Ink is darker and bluer than skin. So are parts of lesions, but those are broad."""
    red = density[0]
    blueness = density[0] - density[2]
    dark = red > np.median(red[surround]) + 0.15
    blue = dark & (blueness > max(np.median(blueness[surround]) + 0.15, -0.1))
    broad = ~_spread(~dark, 4) | (~_spread(~dark, 2) & (_RADIUS < 0.15))
    return _spread(blue & ~_spread(_connected(broad, _RADIUS < 0.5), 6), 1)


def _distance_from_skin(density: Values, surround: Mask) -> Values:
    """Mahalanobis distance from a smooth model of the skin, fitted robustly to the surround."""
    terms = _LIGHTING.reshape(4, -1).compress(surround.ravel(), axis=1)
    colours = density.reshape(3, -1).compress(surround.ravel(), axis=1)
    # Start from the paler part, since a large lesion reaches into the surround.
    errors = colours - np.quantile(colours, 0.25, axis=1, keepdims=True)
    for _ in range(3):
        squares = (errors**2).sum(axis=0)
        weights = 1 / (1 + squares / (2 * np.median(squares) + 1e-5)) ** 2
        weights /= weights.sum()
        # The ridge keeps a thin surround from extrapolating wildly to the centre.
        normal = (terms * weights) @ terms.T + np.diag([0, 0.005, 0.005, 0.02])
        model = np.linalg.solve(normal, (terms * weights) @ colours.T).T
        errors = colours - model @ terms
    excess = density - np.tensordot(model, _LIGHTING, 1)
    excess -= 0.75 * np.minimum(excess.mean(axis=0), 0)  # Mere brightness is mostly glare.
    spread = np.linalg.cholesky((errors * weights) @ errors.T + NOISE**2 * np.eye(3) + SHADE**2)
    distance: Values = np.linalg.norm(np.tensordot(np.linalg.inv(spread), excess, 1), axis=0)
    return distance


def _threshold(values: Values, usable: Mask) -> float:
    """Otsu's criterion, times how steep the edge is that each level would draw."""
    slope = np.hypot(*np.gradient(values))[usable]
    step = values[usable].max() / 32 + 1e-6
    bins = (values[usable] / step).astype(int)
    share = np.bincount(bins, _CENTRAL[usable]) / _CENTRAL[usable].sum()
    levels = (np.arange(len(share)) + 0.5) * step
    below = share.cumsum() - share / 2
    moment = (share * levels).cumsum() - share * levels / 2
    parting = (below * (share @ levels) - moment) ** 2 / (below * (1 - below) + 1e-6)
    steepness = np.bincount(bins, slope**2) / (np.bincount(bins, slope) + 1e-6)
    # A soft maximum, so that a near tie cannot make the outline jump.
    return float(np.average(levels, weights=(parting * steepness) ** 4 + 1e-60))


def _stand_out(distance: Values, usable: Mask) -> Mask:
    # The logarithm keeps a black core from outvoting the tan lesion around it.
    values = _blur(np.log1p(distance * usable * _CENTRAL**0.25), 1)
    level = max(_threshold(values, usable), 1.0)
    if (values > level).any():  # On very even skin, blur alone would pass a low level.
        level = max(level, np.log1p(np.median(np.expm1(values[values > level])) / 4))
    found = _blur(values > level, 1) > 0.5
    # Join the parts of a patchy lesion, but leave bays of clear skin to a ragged edge.
    closed = _blur(_blur(found, 4) > 0.15, 4) > 0.85
    return found | (closed & (values > level * 0.75))


def _main_region(found: Mask, distance: Values) -> tuple[Mask, int]:
    labels, regions = ndimage.label(~_connected(~found, _BORDER))
    if not regions:
        return found, 0
    area, weight, central, cut = (
        np.bincount(labels.ravel(), plane.ravel())[1:]
        for plane in (np.ones_like(distance), distance, distance * _CENTRAL**2, _BORDER)
    )
    main = central.argmax()
    contrast = weight / area
    if _blur(distance, 3)[labels == main + 1].max() < FAINTEST:
        return np.zeros_like(found), 0
    # A rival must be whole and plain to see: what the frame cuts off is mostly shadow.
    rivals = (weight > weight[main] / 2) & (contrast > max(0.75 * contrast[main], FAINTEST))
    return labels == main + 1, 1 + int(np.delete(rivals & (cut == 0), main).sum())


def trace(mask: Mask, points: int = POINTS) -> tuple[tuple[float, float], ...]:
    """Trace a mask's outer edge as points, in fractions of the picture."""
    soft = _blur(mask, 0.7)
    ((rows, columns),) = ndimage.find_objects((soft > 0.05).astype(np.int8))
    # The padding closes the line where the lesion leaves the frame.
    lines = contour_generator(z=np.pad(soft[rows, columns], 1)).lines(0.5)
    line = max((np.asarray(line) for line in lines), key=len)[:-1]
    line += (columns.start, rows.start)
    chosen = line[np.linspace(0, len(line), min(points, len(line)), endpoint=False, dtype=int)]
    return tuple((x, y) for x, y in ((chosen - 0.5) / SIDE).clip(0, 1).round(4).tolist())
