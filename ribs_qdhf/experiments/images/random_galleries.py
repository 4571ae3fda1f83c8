"""What a user could do in place of a search: draw random images, and keep the best or a varied pick."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from rich.console import Console
from rich.progress import track

from qd_envs.lsi import LatentIlluminationTask
from ribs_qdhf.experiments.methods.baselines import PICKED_FROM, most_varied
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.rows import Rows, take

BEST, VARIED = "best-of-n", "varied-pick"


def best_random(
    task: LatentIlluminationTask,
    settings: Settings,
    count: int,
    keep: Callable[[np.ndarray], None] = lambda solutions: None,
    console: Console | None = None,
) -> Rows:
    """Runs the baseline that ``settings`` name, and returns its best ``count``, in order.

    Args:
        keep: Is told now and then which solutions are the best so far, so that other images can go.
    """
    run = Run(task, replace(settings, dims=None, capacity=count))
    for step in track(range(settings.iterations), settings.method, console=console, disable=console is None):
        run.step()
        if step % 25 == 24:
            keep(run.archive.data("solution"))
    pool = run.elites()
    return take(pool, np.argsort(-pool["objective"], kind="stable"))


def varied_pick(pool: Rows, count: int) -> Rows:
    """What the method of that name makes of a sorted pool."""
    best = take(pool, slice(PICKED_FROM * count))
    return take(best, most_varied(best["objective"], best["features"], count))
