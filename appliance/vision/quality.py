"""Measures how well an image was taken. The limits are in `decision/screening.py`."""

import numpy as np
from PIL import Image
from scipy import ndimage

SIDE = 224
LEAST_DETAIL = 0.035  # of an image's contrast; no image of five public data sets had less


def measure_quality(image: Image.Image) -> dict[str, float]:
    """Measure size, contrast, brightness, clipping, noise and sharpness.

    Higher is better for each.
    """
    grey = np.asarray(image.convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC), np.float32)
    # The middle, so that a dermatoscope's rim or a film's border does not count.
    middle = grey[SIDE // 6 : -SIDE // 6, SIDE // 6 : -SIDE // 6]
    fine, medium, coarse = (ndimage.gaussian_filter(middle, sigma) for sigma in (0.7, 1.5, 4))
    detail = (medium - coarse).std()
    # After a heavy blur, all that is left at the finest scale is the file's own rounding.
    has_detail = detail >= LEAST_DETAIL * middle.std()
    return {
        "side": float(min(image.size)),
        "contrast": float(middle.std()),
        "brightness": float(np.percentile(middle, 95)),
        "unclipped": float((middle < 250).mean()),
        "smoothness": float(medium.std() / (middle.std() + 1e-6)),
        "sharpness": float((fine - medium).std() / (detail + 1e-6)) if has_detail else 0.0,
    }
