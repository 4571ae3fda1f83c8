"""A run's pictures."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.scoring import ScoreGrid
from ribs_qdhf.plotting import plot_archive
from ribs_qdhf.storage.files import atomic_write


def save_figure(figure: Figure, path: Path) -> None:
    """Writes a PNG atomically."""
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=100, pil_kwargs={"compress_level": 3})


def save_pictures(folder: Path, run: Run) -> None:
    """Writes archive.png, scores.png and the task's own pictures."""
    save_figure(archive_figure(run), folder / "archive.png")
    save_figure(scores_figure(run), folder / "scores.png")
    if run.task.save_pictures:
        elites = run.elites()
        by_name = {name: elites[field] for name, field in run.search.fields.items()}
        scoreboard = {"scoreboard": run.scoreboard} if run.scoreboard else {}
        run.task.save_pictures(folder, by_name | elites, **scoreboard)


def archive_figure(run: Run) -> Figure:
    """The elites by their learned measures, beside the elites and all solutions by the ground truth."""
    learned = run.search.learning.learned_archive if run.search.learning else None
    grids = {"Final elites": run.archive_solutions(), "All solutions": run.all_solutions} if run.truth else {}
    panels = max(1, (learned is not None) + len(grids))
    figure, axes = _panels(panels, 3.8, 3.8, spare=1.1)
    objective = run.search.result(["objective"])["objective"]
    # A few very poor elites would otherwise flatten the colours of all the rest.
    colours = {"cmap": "magma", "vmin": np.quantile(objective, 0.02), "vmax": objective.max()}
    if learned is not None:
        shown = plot_archive(learned, axes[0], cbar=False, **colours)
        which = f"the first 2 of {learned.measure_dim} " * (learned.measure_dim > 2)
        _entitle(axes[0], f"{len(learned):,} elites, by {which}learned measures")
    elif not grids:
        axes[0].hist(objective)
        axes[0].set(xlabel="objective", ylabel="elites")
        return figure
    for ax, (title, grid) in zip(axes[panels - len(grids) :], grids.items(), strict=True):
        assert grid is not None
        shown = _draw_grid(ax, grid, colours)
        run.task.draw_background(ax)
        _entitle(ax, f"{title}, by {run.truth}: QD score {grid.scores()['qd_score']:.1f}")
    bar = axes[-1].inset_axes((1.06, 0.05, 0.04, 0.9))
    figure.colorbar(shown, cax=bar, label="objective", extend="min")
    return figure


def _panels(count: int, width: float, height: float, spare: float = 0) -> tuple[Figure, list[Axes]]:
    """A row of axes of this size in inches. Fixed margins and few ticks save most of the drawing time."""
    left, right, bottom, top = 0.95, 0.25 + spare, 0.55, 0.35
    across, up = count * (left + width) + right, bottom + height + top
    figure = Figure(figsize=(across, up))
    edges = [(left + panel * (left + width)) / across for panel in range(count)]
    axes = [figure.add_axes((edge, bottom / up, width / across, height / up)) for edge in edges]
    for ax in axes:
        ax.locator_params(nbins=5)
    return figure, axes


def _entitle(ax: Axes, title: str) -> None:
    ax.set_title(title, y=1, parse_math=False)  # Without a height, Matplotlib lays out every tick once more.


def _draw_grid(ax: Axes, grid: ScoreGrid, colours: dict[str, Any]) -> Any:
    """Shows the best of each cell along the first two axes."""
    best = np.atleast_2d(grid.best.max(axis=tuple(range(2, grid.best.ndim))).T)
    low, high = np.append(grid.low, 0), np.append(grid.high, 1)
    extent = low[0], high[0], low[1], high[1]
    return ax.imshow(np.ma.masked_invalid(best), origin="lower", extent=extent, aspect="auto", **colours)


def scores_figure(run: Run) -> Figure:
    """The scores over time, with the fits marked."""
    figure, axes = _panels(2, 4.2, 3.0)
    panels = {
        "objective of the elites": {"mean": "mean_objective", "best": "max_objective"},
        "elites": {"elites": "elites"},
    }
    if run.truth:
        panels = {
            title: {"all solutions": f"all_solutions_{score}", "elites": f"archive_solutions_{score}"}
            for title, score in (("QD score", "qd_score"), ("coverage (%)", "coverage"))
        }
    iterations = [row["iteration"] for row in run.metrics]
    for ax, (title, lines) in zip(axes, panels.items(), strict=True):
        for label, column in lines.items():
            values = [row.get(column, math.nan) for row in run.metrics]
            ax.plot(iterations, values, label=label, marker="." * (len(values) < 20))
        for number, fit in enumerate(run.fits):
            ax.axvline(fit.iteration + 1, color="0.6", linestyle=":", label=None if number else "fit")
        ax.set(xlabel="iteration", ylabel=title)
        ax.legend(loc="lower right")
    return figure
