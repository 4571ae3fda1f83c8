"""A picture of an archive with learned measures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable


def plot_archive(
    archive: Any, ax: Axes | None = None, *, cbar: bool = True, **options: Any
) -> ScalarMappable:
    """Draws each elite at its first two measures, coloured by its objective. Any pyribs archive will do.

    With one measure, the objective is the other axis.

    Args:
        ax: Where to draw. The default is pyplot's current axes.
        cbar: Whether to add a colour bar.
        options: Passed to ``Axes.scatter``, such as ``cmap``, ``vmin`` and ``vmax``.
    """
    if ax is None:
        import matplotlib.pyplot as plt  # Only here: importing it picks a backend.

        ax = plt.gca()
    objective, measures = archive.data(["objective", "measures"], return_type="tuple")
    best_on_top = np.argsort(objective)
    points = np.column_stack([measures, objective])[best_on_top]
    size = np.clip(
        0.25 * ax.bbox.width * ax.bbox.height / ax.figure.dpi**2 * 72**2 / max(len(points), 1), 1, 80
    )
    style = {"s": size, "cmap": "magma", "linewidths": 0, **options}
    dots = ax.scatter(points[:, 0], points[:, 1], c=objective[best_on_top], **style)
    ax.set(xlabel="measure 1", ylabel="measure 2" if archive.measure_dim > 1 else "objective")
    if archive.measure_dim > 1:
        ax.set_aspect("equal", adjustable="datalim")
    if cbar:
        ax.figure.colorbar(dots, ax=ax, label="objective")
    return dots
