"""A solution as people see it: a picture, an animation or text, ready to send or save."""

import io
from collections.abc import Callable
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageSequence

Show = Callable[[Any], Any]
"""``show(solution)`` returns text, a picture (an array, a Pillow image or a matplotlib figure), or frames."""

_FRAME_MILLISECONDS, _LAST_FRAME_MILLISECONDS = 50, 1000
_SUFFIXES = {"text/plain": ".txt", "image/png": ".png", "image/webp": ".webp"}


class Media(NamedTuple):
    """The content of a file, and its media type."""

    content: bytes
    type: str

    @property
    def suffix(self) -> str:
        """For a file name."""
        return _SUFFIXES[self.type]


def solution_id(solution: Any) -> str:
    """A short name for a solution, the same in every process."""
    array = np.asarray(solution)
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return blake2b(content, digest_size=8).hexdigest()


def encode(shown: Any, *, thumbnail: int | None = None) -> Media:
    """Encodes what a :data:`Show` returned. A ``thumbnail`` is still, and at most that many pixels wide."""
    if isinstance(shown, str):
        return Media(shown.encode(errors="replace"), "text/plain")
    frames = _frames(shown)
    file = io.BytesIO()
    if thumbnail:
        last = _picture(frames[-1]).copy()
        last.thumbnail((thumbnail, thumbnail))
        last.save(file, "webp", quality=88, method=1)
        return Media(file.getvalue(), "image/webp")
    first, *rest = map(_picture, frames)
    if not rest:
        first.save(file, "png", compress_level=1)
        return Media(file.getvalue(), "image/png")
    durations = [_FRAME_MILLISECONDS] * len(rest) + [_LAST_FRAME_MILLISECONDS]
    first.save(file, "webp", save_all=True, append_images=rest, duration=durations, quality=85, method=0)
    return Media(file.getvalue(), "image/webp")


def _frames(shown: Any) -> Any:
    if isinstance(shown, Image.Image):
        return [frame.convert("RGBA") for frame in ImageSequence.Iterator(shown)]
    if hasattr(shown, "savefig"):
        shown.savefig(file := io.BytesIO(), format="png")
        return [Image.open(file)]
    if isinstance(shown, list | tuple) and shown and isinstance(shown[0], Image.Image):
        return shown
    array = np.asarray(shown)
    if array.dtype.kind in "biuf" and array.size:
        if array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
            return array[None]
        if array.ndim == 4 and array.shape[3] in (1, 3, 4):
            return array
    raise TypeError(
        "Expected show(solution) to return text, a Pillow image, a matplotlib figure, or pixels of shape "
        "(height, width), (height, width, 3) or (frames, height, width, 3), but got a "
        f"{type(shown).__name__} of shape {array.shape}."
    )


def _picture(frame: Any) -> Image.Image:
    if isinstance(frame, Image.Image):
        return frame if frame.mode in ("RGB", "RGBA") else frame.convert("RGBA")
    top = 255 if frame.dtype.kind in "iu" else 1
    if frame.dtype != np.uint8:
        # A little overshoot is rounding. More means another scale, and clipping would show a blank.
        if not (frame.min() >= -0.05 * top and frame.max() <= 1.05 * top):
            raise ValueError(
                f"Expected {frame.dtype} pixels from 0 to {top}, but got {frame.min()} to {frame.max()}."
            )
        frame = (frame * (255 / top)).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(frame[..., 0] if frame.shape[2:] == (1,) else frame)
