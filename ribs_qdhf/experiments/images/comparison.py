"""A finished run beside best-of-n."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rich.console import Console
from rich.progress import track

from qd_envs.arranging import arrange
from qd_envs.lsi import LatentIlluminationTask, pictures
from qd_envs.lsi.similarity import SimilarityModel
from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.images.metrics import gallery_metrics
from ribs_qdhf.experiments.methods import baselines
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.rows import Rows, take
from ribs_qdhf.storage.files import atomic_write

COMPARISON, TABLE = "comparison.png", "table3.csv"


def report(task: Any, folder: Path) -> None:
    """Writes a run's Table 3 metrics, and its collage beside the best of its own random start.

    That start is best-of-n for a smaller n, and costs no more images. `compare` spends equal budgets.
    """
    settings, elites = _read(folder)
    files.write_csv(folder / TABLE, [{"method": settings.method, **gallery_metrics(task, elites)}])
    if settings.method not in baselines.METHODS:
        start = replace(settings, method="best-of-n", iterations=1)
        best = _best(task, start, len(elites["objective"]), elites)
        _save_side_by_side(folder, _panel(task, settings, elites), _panel(task, start, best))


def compare(
    task: LatentIlluminationTask,
    folder: Path,
    baseline_task: LatentIlluminationTask,
    other_model: SimilarityModel | None = None,
    console: Console | None = None,
) -> list[dict[str, Any]]:
    """Runs both baselines on the budget of the run in ``folder``, and returns each method's metrics.

    Args:
        baseline_task: ``task``, or a copy with another cache. What that cache holds is not rendered again,
            which is also how an interrupted baseline resumes.
    """
    settings, elites = _read(folder)
    ours = {"method": settings.method, **gallery_metrics(task, elites, other_model)}
    rows = []
    for method in baselines.METHODS:
        if method != settings.method:
            baseline = replace(settings, method=method)
            best = _best(baseline_task, baseline, len(elites["objective"]), elites, console)
            rows.append({"method": method, **gallery_metrics(baseline_task, best, other_model)})
            if len(rows) == 1:
                _save_side_by_side(
                    folder, _panel(task, settings, elites), _panel(baseline_task, baseline, best)
                )
    baseline_task.keep(elites["solution"])
    files.write_csv(folder / TABLE, [*rows, ours])
    return [*rows, ours]


def _read(folder: Path) -> tuple[Settings, Rows]:
    return Manifest.read(folder, trust=True).settings, files.read_elites(folder)  # It builds nothing.


def _best(
    task: LatentIlluminationTask, settings: Settings, count: int, spared: Rows, console: Console | None = None
) -> Rows:
    """Runs a baseline, and returns its best ``count``. Of other images, only those of ``spared`` stay."""
    run = Run(task, settings)
    for step in track(range(settings.iterations), settings.method, console=console, disable=console is None):
        run.step()
        if step % 25 == 24:
            task.keep(np.concatenate([run.archive.data("solution"), spared["solution"]]))
    kept = run.elites()
    return take(kept, np.argsort(-kept["objective"], kind="stable")[:count])


def _panel(task: LatentIlluminationTask, settings: Settings, elites: Rows) -> Image.Image:
    shown = arrange(elites["objective"], elites["measures"])
    summary = (
        f"{settings.method}, from {settings.evaluations:,} images. "
        f"Mean CLIP score of these: {elites['objective'][shown].mean():.1f}"
    )
    return pictures.collage(task.render, elites, [task.prompt, summary])


def _save_side_by_side(folder: Path, left: Image.Image, right: Image.Image) -> None:
    offset = left.width + 6 * pictures.GAP
    picture = Image.new("RGB", (offset + right.width, max(left.height, right.height)), "white")
    picture.paste(left)
    picture.paste(right, (offset, 0))
    with atomic_write(folder / COMPARISON) as file:
        picture.save(file, "png")
