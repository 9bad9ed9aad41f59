"""Other views of a picture, and the ordinary changes of camera that a suggestion has to survive."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

from appliance.domain import Array, Vector

TURN = Image.Transpose.TRANSVERSE  # the mirrored view


def turned(plane: Array) -> Array:
    """Turn a plane as TURN turns an image. Doing it twice gives the plane back."""
    return plane[::-1, ::-1].swapaxes(0, 1)


def resized(plane: Array, shape: tuple[int, ...]) -> Vector:
    """Resize a mask by averaging, so that each cell holds the share that is covered."""
    image = Image.fromarray(plane.astype(np.float32))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BOX))


SIDE = 224  # what the encoders read, and so the scale on which a blur matters


@dataclass(frozen=True)
class View:
    """A crop and a turn, which can be applied alike to a picture and to its masks."""

    cut: float  # from each side, as a share of the picture
    turn: Image.Transpose | None

    def of_image(self, image: Image.Image, size: tuple[int, int] = (SIDE, SIDE)) -> Image.Image:
        return self._moved(image, size, Image.Resampling.BICUBIC)

    def of_plane(self, plane: Array) -> Array:
        """Apply the view to a square mask, or a map of regions."""
        image = Image.fromarray(plane.astype(np.int32))
        return np.asarray(self._moved(image, image.size, Image.Resampling.NEAREST), plane.dtype)

    def _moved(
        self, image: Image.Image, size: tuple[int, int], how: Image.Resampling
    ) -> Image.Image:
        box = np.multiply((self.cut, self.cut, 1 - self.cut, 1 - self.cut), image.size * 2)
        image = image.resize(size, how, box=tuple(box))
        return image if self.turn is None else image.transpose(self.turn)


def retaken(
    image: Image.Image, seed: int, upright: bool, size: tuple[int, int] = (SIDE, SIDE)
) -> tuple[Image.Image, View]:
    """Simulate another shot of the picture, with other focus, light, colour, zoom and compression.

    The copy has this `size`. One that a closer view is cut from needs the picture's own.
    """
    random = np.random.default_rng(seed)
    turns = list(Image.Transpose)
    turn = None if upright else turns[random.integers(len(turns))]
    view = View(random.uniform(0, 0.1) * (random.random() < 0.5), turn)
    image = view.of_image(image, size)
    if random.random() < 0.6:
        image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 1.1) * min(size) / SIDE))
    red, green, blue = image.split()
    tint = np.ones(3) if red == green == blue else random.uniform(0.9, 1.1, 3)  # a film has none
    levels = np.outer(tint * random.uniform(0.8, 1.2), np.arange(256))
    image = image.point((levels + 0.5).clip(0, 255).astype(np.uint8).ravel().tolist())
    if random.random() < 0.4:
        image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(35, 85)))
        image = Image.open(file).convert("RGB")
    return image, view
