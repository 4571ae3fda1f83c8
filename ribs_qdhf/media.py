"""A solution as people see it: a picture, an animation or text, ready to send or save."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image, ImageSequence

from ribs_qdhf.rows import plain

Show = Callable[[Any], Any]
"""``show(solution)`` returns text, a picture (an array, a Pillow image or a matplotlib figure), or frames."""

View = Literal["full", "quick", "compact", "thumbnail", "animation"]

THUMBNAIL_PIXELS = 240
_IN_MEMORY = 32  # Pictures that wait to be encoded.
_MIN_LOSSY_PIXELS = 200  # Smaller pictures are enlarged on the page, which would show the loss.
_FRAME_MILLISECONDS, _LAST_FRAME_MILLISECONDS = 50, 1000


class Media(NamedTuple):
    """The content of a file, and its media type."""

    content: bytes
    type: str

    @property
    def suffix(self) -> str:
        """For a file name."""
        return ".txt" if self.type == "text/plain" else self.type.replace("image/", ".")


def solution_id(solution: Any) -> str:
    """A short name for a solution, the same in every process."""
    content = solution.tobytes() if is_numeric(solution) else repr(plain(solution)).encode()
    return blake2b(content, digest_size=8).hexdigest()


def is_numeric(solution: Any) -> bool:
    """Whether a solution is NumPy's numbers, and not text or other data."""
    return isinstance(solution, np.ndarray | np.generic) and solution.dtype.kind in "biufc"


def encode(shown: Any, view: View = "full") -> Media:
    """Encodes what a :data:`Show` returned.

    Args:
        view: ``"full"`` keeps a picture's pixels. ``"quick"`` looks the same, and takes a fifth of the time.
            ``"compact"`` is for a file that holds thousands.
            A ``"thumbnail"`` is small, and shows an animation's last frame. ``"animation"`` is ``"full"``.
    """
    if isinstance(shown, str):
        return Media(shown.encode(errors="replace"), "text/plain")
    frames = _frames(shown)
    first, *rest = map(_picture, frames[-1:] if view == "thumbnail" else frames)
    if view == "thumbnail":
        first.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    if rest:
        times = [_FRAME_MILLISECONDS] * len(rest) + [_LAST_FRAME_MILLISECONDS]
        return _saved(first, "webp", save_all=True, append_images=rest, duration=times, quality=85, method=0)
    if view in ("full", "animation") or first.mode == "RGBA" or max(first.size) < _MIN_LOSSY_PIXELS:
        return _saved(first, "png", compress_level=1)
    if view == "compact":
        return _saved(first, "webp", quality=85, method=1)
    return _saved(first, "jpeg", quality=95, subsampling=0)


def encode_each(solutions: Sequence[Any] | np.ndarray, show: Show, *views: View) -> Iterator[list[Media]]:
    """Yields each solution in each view. It draws on this thread, while others compress."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(solutions), _IN_MEMORY):
            drawn = map(captured, map(show, solutions[start : start + _IN_MEMORY]))
            yield from pool.map(lambda shown: [encode(shown, view) for view in views], drawn)


def captured(shown: Any) -> Any:
    """A copy to encode later, since a :data:`Show` may draw the next solution into the same buffer."""
    return shown if isinstance(shown, str) else [_picture(frame).copy() for frame in _frames(shown)]


def _saved(picture: Image.Image, kind: str, **options: Any) -> Media:
    picture.save(file := io.BytesIO(), kind, **options)
    return Media(file.getvalue(), f"image/{kind}")


def _frames(shown: Any) -> Any:
    if isinstance(shown, Image.Image):
        return ImageSequence.all_frames(shown)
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
        return frame.convert("RGBA" if frame.has_transparency_data else "RGB")
    top = 255 if frame.dtype.kind in "iu" else 1
    if frame.dtype != np.uint8:
        # A little overshoot is rounding. More means another scale, and clipping would show a blank.
        if not (frame.min() >= -0.05 * top and frame.max() <= 1.05 * top):
            raise ValueError(
                f"Expected {frame.dtype} pixels from 0 to {top}, but got {frame.min()} to {frame.max()}."
            )
        frame = (frame * (255 / top)).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(frame[..., 0] if frame.shape[2:] == (1,) else frame)
