"""The elites at one moment, and where the gallery puts them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.measures.pca import PCAMeasure
from ribs_qdhf.measures.triplet import TripletMeasure
from ribs_qdhf.media import solution_id
from ribs_qdhf.rows import Rows

MAX_LISTED = 100_000


@dataclass(frozen=True, eq=False)
class Snapshot:
    """It does no work until a page asks, so that a search that nobody watches pays nothing.

    Attributes:
        elites: ``solution`` and ``objective``, and ``measures`` or ``features``.
        axis: What to call an axis.
        note: A line about what is shown.
        judgments: For elites without measures, the answers from which to learn ``measure_dim`` of them.
    """

    elites: Rows = field(default_factory=lambda: {"solution": np.empty(0), "objective": np.empty(0)})
    axis: str = "Learned axis"
    note: str = ""
    judgments: Judgments | None = None
    measure_dim: int = 2

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of each elite that is listed, by its id: all, or an even sample of very many."""
        count = len(self.elites["solution"])
        listed = np.linspace(0, count - 1, min(count, MAX_LISTED)).round().astype(int).tolist()
        return {solution_id(self.elites["solution"][row]): row for row in listed}

    @cached_property
    def listing(self) -> dict[str, Any]:
        """All that a page needs to lay the elites out."""
        rows = np.fromiter(self.rows.values(), int)
        axis, places = self._places(rows)
        return {
            "ids": list(self.rows),
            "objective": self.elites["objective"][rows].tolist(),
            "axes": [
                {"name": f"{axis} {n}", "values": values} for n, values in enumerate(places.T.tolist(), 1)
            ],
            "total": len(self.elites["solution"]),
            "note": self.note,
        }

    def _places(self, rows: np.ndarray) -> tuple[str, np.ndarray]:
        measures = self.elites.get("measures", np.empty(0))
        if measures.size and np.isfinite(measures).all():
            return self.axis, measures[rows]
        if len(rows) < 3 or "features" not in self.elites:
            return self.axis, np.empty((len(rows), 0))
        features = self.elites["features"][rows]
        if self.judgments is not None and len(known := self.judgments.decided()):
            model = TripletMeasure(self.measure_dim).fit(known.features, known.ordered(), known.weights)
            return self.axis, model.transform(features)
        return "Principal component", PCAMeasure(2).fit(features).transform(features)
