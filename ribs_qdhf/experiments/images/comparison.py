"""A finished run beside galleries of random images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rich.console import Console

from qd_envs.arranging import SIDE, arrange
from qd_envs.lsi import LatentIlluminationTask, pictures
from qd_envs.lsi.similarity import SimilarityModel
from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.images.metrics import gallery_metrics
from ribs_qdhf.experiments.images.random_galleries import BEST, VARIED, best_random, varied_pick
from ribs_qdhf.experiments.methods import baselines
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.rows import Rows, take
from ribs_qdhf.storage.files import atomic_write

COMPARISON, TABLE = "comparison.png", "table3.csv"


def report(task: Any, folder: Path) -> None:
    """Writes a run's Table 3 metrics, and its collage beside galleries from its own random start.

    That start costs no more images, but has fewer, as the picture says. `compare` spends equal budgets.
    """
    settings, elites = _read(folder)
    if settings.method == VARIED:  # Best-of-n draws the same images.
        compare(task, folder)
        return
    files.write_csv(folder / TABLE, [{"method": settings.method, **gallery_metrics(task, elites)}])
    if settings.method not in baselines.METHODS:
        start = replace(settings, method=BEST, iterations=1)
        pool = best_random(task, start, baselines.PICKED_FROM * SIDE**2)
        _save_picture(folder, task, task, pool, start.evaluations)


def compare(
    task: LatentIlluminationTask,
    folder: Path,
    *,
    methods: Sequence[str] = (BEST,),
    shared_cache: Path | None = None,
    other_model: SimilarityModel | None = None,
    console: Console | None = None,
) -> list[dict[str, Any]]:
    """Gives each baseline the budget of the run in ``folder``, and returns each gallery's metrics.

    What a cache holds is not rendered again, which is also how an interrupted baseline resumes.

    Args:
        methods: The baselines. A varied pick from best-of-n's images is added.
        shared_cache: A folder for the baselines' images, which other prompts use too. All of them stay.
    """
    settings, elites = _read(folder)
    count, drawing = len(elites["objective"]), task
    if shared_cache:
        drawing = task.with_prompt(task.prompt)
        drawing.use_folder(shared_cache)

    def keep(solutions: np.ndarray) -> None:
        if not shared_cache:
            task.keep(np.concatenate([solutions, elites["solution"]]))

    rows = []
    for method in methods:
        size = baselines.PICKED_FROM * max(count, SIDE**2) if method == BEST else count
        pool = best_random(drawing, replace(settings, method=method), size, keep, console)
        galleries = {method: take(pool, slice(count))}
        if method == BEST and len(pool["objective"]):
            galleries[VARIED] = varied_pick(pool, count)
            _save_picture(folder, task, drawing, pool, settings.evaluations)
        galleries.pop(settings.method, None)
        rows += [
            {"method": name, **gallery_metrics(drawing, x, other_model)} for name, x in galleries.items()
        ]
    keep(elites["solution"])
    rows.append({"method": settings.method, **gallery_metrics(task, elites, other_model)})
    files.write_csv(folder / TABLE, rows)
    return rows


def _read(folder: Path) -> tuple[Settings, Rows]:
    return Manifest.read(folder, trust=True).settings, files.read_elites(folder)  # It builds nothing.


def _save_picture(
    folder: Path, task: LatentIlluminationTask, drawing: LatentIlluminationTask, pool: Rows, drawn: int
) -> None:
    """Draws the run's collage, and as many of the ``pool``, which is the best of ``drawn`` random images."""
    settings, elites = _read(folder)
    budget = f"from {settings.evaluations:,} images"
    panels = [_panel(task, elites, f"{settings.method}, {budget}")]
    if drawn < settings.evaluations:
        budget = f"from only {drawn:,} images, so not a fair comparison. For one, run: qdhf compare DIR"
    if len(pool["objective"]):
        count = arrange(elites["objective"]).size
        panels.append(_panel(drawing, take(pool, slice(count)), f"{BEST}, {budget}"))
        if settings.method != VARIED:
            panels.append(_panel(drawing, varied_pick(pool, count), f"{VARIED}, {budget}"))
    with atomic_write(folder / COMPARISON) as file:
        pictures.side_by_side(panels).save(file, "png")


def _panel(task: LatentIlluminationTask, gallery: Rows, source: str) -> Image.Image:
    shown = gallery_metrics(task, take(gallery, arrange(gallery["objective"], gallery["measures"]).ravel()))
    figures = f"These have a mean CLIP score of {shown['clip_score']:.1f}"
    if "mean_pd" in shown:
        figures += f", and a mean distance of {shown['mean_pd']:.2f}"
    return pictures.collage(task.render, gallery, [task.prompt, source, figures])
