"""Collages, and the elites' own files."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont, ImageOps

from qd_envs.arranging import SIDE, arrange

TILE = 192
GAP = 4
FONT_SIZE = 18


def collage(
    render: Callable[[np.ndarray], np.ndarray], elites: Mapping[str, np.ndarray], caption: Sequence[str]
) -> Image.Image:
    """Draws `arrange`'s choice of ``elites`` under the lines of ``caption``."""
    square = arrange(elites["objective"], elites.get("measures"))
    size = SIDE * (TILE + GAP) + GAP
    step = (size - GAP) // len(square)
    lines = [line for text in caption for line in textwrap.wrap(text, 2 * size // FONT_SIZE - 20)]
    line_height = FONT_SIZE + 6
    top = len(lines) * line_height + 4 * GAP
    picture = Image.new("RGB", (size, top + size), "white")
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), FONT_SIZE)
    for number, line in enumerate(lines):
        ImageDraw.Draw(picture).text((2 * GAP, 2 * GAP + number * line_height), line, "black", font)
    for (y, x), index in np.ndenumerate(square):
        tile = ImageOps.pad(
            Image.fromarray(render(elites["solution"][index])), (step - GAP,) * 2, color="white"
        )
        picture.paste(tile, (GAP + x * step, top + GAP + y * step))
    return picture


def side_by_side(panels: Sequence[Image.Image]) -> Image.Image:
    """Joins collages in a row, with their lower edges level."""
    step, height = panels[0].width + 6 * GAP, max(panel.height for panel in panels)
    picture = Image.new("RGB", (step * len(panels) - 6 * GAP, height), "white")
    for number, panel in enumerate(panels):
        picture.paste(panel, (number * step, height - panel.height))
    return picture


def save_elites(
    folder: Path,
    render: Callable[[np.ndarray], np.ndarray],
    elites: Mapping[str, np.ndarray],
    latent_shape: tuple[int, ...],
) -> None:
    """Writes each elite, best first, as ``RANK.png`` and its latent ``RANK.npy``, with an index."""
    folder.mkdir(parents=True, exist_ok=True)
    # A resumed run may end with fewer elites than it once wrote.
    for old in [*folder.glob("*.png"), *folder.glob("*.npy")]:
        if old.stem.isdecimal():
            old.unlink()
    measures = elites.get("measures", np.empty((len(elites["objective"]), 0)))
    table = [["image", "latent", "score", *(f"measure_{axis}" for axis in range(measures.shape[1]))]]
    for rank, index in enumerate(np.argsort(-elites["objective"], kind="stable")):
        image, latent = f"{rank:04d}.png", f"{rank:04d}.npy"
        Image.fromarray(render(elites["solution"][index])).save(folder / image, compress_level=3)
        np.save(folder / latent, elites["solution"][index].astype(np.float32).reshape(latent_shape))
        table.append([image, latent, *(f"{x:.6g}" for x in [elites["objective"][index], *measures[index]])])
    np.savetxt(folder / "index.csv", table, fmt="%s", delimiter=",")
