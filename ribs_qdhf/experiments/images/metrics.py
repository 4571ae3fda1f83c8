"""The metrics of the QDHF paper's Table 3."""

from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from scipy.spatial.distance import pdist

from qd_envs.lsi import LatentIlluminationTask
from qd_envs.lsi.similarity import SimilarityModel
from ribs_qdhf.rows import Rows


def gallery_metrics(
    task: LatentIlluminationTask, elites: Rows, other_model: SimilarityModel | None = None
) -> dict[str, float]:
    """Returns the mean CLIP score, and the mean and deviation of the cosine distance over all pairs.

    Distances are under the task's similarity model, and as ``other_mean_pd`` and ``other_std_pd`` under
    ``other_model``. They are left out where there is no model, or no pair.
    """
    metrics = {"elites": len(elites["objective"]), "clip_score": float(np.mean(elites["objective"]))}
    for prefix, model in (("", task.similarity), ("other_", other_model)):
        if model is not None and metrics["elites"] > 1:
            distances = pdist(task.embed(elites["solution"], model), "cosine")
            metrics |= {
                f"{prefix}mean_pd": float(distances.mean()),
                f"{prefix}std_pd": float(distances.std()),
            }
    return metrics


def print_metrics(rows: list[dict[str, Any]], console: Console) -> None:
    """Prints a row for each method."""
    table = Table(*rows[0])
    for row in rows:
        table.add_row(*(cell if isinstance(cell, str) else f"{cell:.4g}" for cell in row.values()))
    console.print(table)
