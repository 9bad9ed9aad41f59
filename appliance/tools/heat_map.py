"""Where the classifier's evidence lies: each patch's part in the score, to first order."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from appliance.domain import ranked
from appliance.tools.features import centre_of
from appliance.tools.look import Look

SIDE = 14


def heat_map(look: Look) -> tuple[tuple[float, ...], ...] | None:
    """Positive where a patch favours the leading label over the next, scaled to -1..1."""
    features = look.features
    if not look.site or not features.grids:
        return None
    head, shape, size = look.site.head, features.layered.shape, features.layered.size
    gradient = head.gradient(features.vector, *ranked(look.scores)[:2])[:size].reshape(shape)
    usual = head.mean[:size].reshape(shape)
    total, start = np.zeros((SIDE, SIDE), np.float32), 0
    for grid in features.grids:
        columns = slice(start, start := start + grid.shape[2])
        (of_mean, of_spread, of_centre), (mean, spread, centre) = (
            gradient[:, columns],
            usual[:, columns],
        )
        own_mean, own_spread = grid.mean(axis=(0, 1)), grid.std(axis=(0, 1))
        # Each statistic's distance from the library's, split into one term a patch.
        parts = (grid - mean) @ (of_mean - of_centre)
        parts += ((grid - own_mean) ** 2 - spread**2) @ (of_spread / (own_spread + spread + 1e-6))
        middle = centre_of(len(grid))
        parts[middle] += (
            (grid[middle] - mean - centre) @ of_centre * parts.size / parts[middle].size
        )
        resized = Image.fromarray(parts.astype(np.float32)).resize(
            (SIDE, SIDE), Image.Resampling.BILINEAR
        )
        total += np.asarray(resized)
    smooth = gaussian_filter(total, 0.7).astype(np.float64)
    return tuple(map(tuple, np.round(smooth / (np.abs(smooth).max() + 1e-12), 2).tolist()))
