"""Opening people's picture files."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ribs_qdhf.media import captured


def open_picture(source: Path | np.ndarray, most_pixels: int | None = None) -> Image.Image:
    """A file or pixels as RGB: upright, on white, and of an animation the first frame."""
    try:
        if isinstance(source, np.ndarray):
            picture = captured(source)[0]
        else:
            with Image.open(source) as opened:
                picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith("I;16"):  # Pillow would clip it to white.
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        if picture.has_transparency_data:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        picture = picture.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        name = "An image" if isinstance(source, np.ndarray) else str(source)
        raise ValueError(f"{name} can't be read as an image: {error}") from error
    if most_pixels:
        picture.thumbnail((most_pixels, most_pixels))
    return picture
