"""Quick pictures of lines and discs, for rendering environments."""

import copy
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

INK, BODY, TRAIL, HIGHLIGHT = "#222222", "#1f66b0", "#8ab8e6", "#e8564a"
# Pillow does not smooth edges, so pictures are drawn this much larger and then shrunk.
_OVERSAMPLING = 2
_MARGIN = 8


class Canvas:
    """A white picture of ``bounds`` (``x1, y1, x2, y2``), y upwards, ``size`` pixels on its longer side."""

    def __init__(self, bounds: Sequence[float], size: int = 400) -> None:
        left, bottom, right, top = bounds
        scale = (size - 2 * _MARGIN) / max(right - left, top - bottom)
        self._scale, self._corner = scale * _OVERSAMPLING, np.array([left, top])
        # Video encoders need even sides.
        sides = [2 * round(side * scale / 2 + _MARGIN) for side in (right - left, top - bottom)]
        self._image = Image.new("RGB", (sides[0] * _OVERSAMPLING, sides[1] * _OVERSAMPLING), "white")

    def copy(self) -> Canvas:
        other = copy.copy(self)
        other._image = self._image.copy()
        return other

    def line(self, points: ArrayLike, colour: str, width: float) -> None:
        """Joins ``x, y`` points with a line ``width`` pixels wide."""
        pixels = self._pixels(points).ravel().tolist()
        ImageDraw.Draw(self._image).line(pixels, colour, round(width * _OVERSAMPLING))

    def disc(self, centre: ArrayLike, radius: float, colour: str) -> None:
        """Fills a disc. Its radius is in the units of ``bounds``, and at least two pixels."""
        middle, reach = self._pixels(centre)[0], max(radius * self._scale, 2 * _OVERSAMPLING)
        ImageDraw.Draw(self._image).ellipse([*(middle - reach), *(middle + reach)], colour)

    def picture(self) -> np.ndarray:
        """Returns ``(height, width, 3)`` uint8."""
        return np.array(self._image.reduce(_OVERSAMPLING))

    def _pixels(self, points: ArrayLike) -> np.ndarray:
        return (np.reshape(points, (-1, 2)) - self._corner) * [
            self._scale,
            -self._scale,
        ] + _MARGIN * _OVERSAMPLING


def save_gif(path: str | os.PathLike[str], frames: Sequence[np.ndarray] | np.ndarray) -> None:
    """Saves uint8 pictures as a GIF that loops, at 20 frames a second with a pause on the last."""
    # One palette for every frame keeps the file small and the colours still.
    palette = Image.fromarray(np.vstack([frames[0], frames[-1]])).quantize(64, Image.Quantize.MAXCOVERAGE)
    first, *rest = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames
    )
    first.save(path, "GIF", save_all=True, append_images=rest, duration=[50] * len(rest) + [1000], loop=0)
