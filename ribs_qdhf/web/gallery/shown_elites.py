"""The elites at one moment, and where the gallery puts them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ribs_qdhf.answers.exhibits import CORE_FIELDS
from ribs_qdhf.feedback.judgments import Judgments
from ribs_qdhf.media import solution_id
from ribs_qdhf.rows import Rows

MAX_LISTED = 100_000
_MAX_LISTED_MEASURES = 1_000_000


@dataclass(frozen=True, eq=False)
class ShownElites:
    """It does no work until a page asks, so that a search that nobody watches pays nothing.

    Attributes:
        elites: ``solution`` and ``objective``, and ``measures`` or ``features``.
        axes: The names of hand-made measures. By default each is named after a field with the same values.
        note: A line about what is shown.
        judgments: For elites without measures, the answers from which to learn some.
    """

    elites: Rows = field(default_factory=lambda: {"solution": np.empty(0), "objective": np.empty(0)})
    axes: Sequence[str] = ()
    note: str = ""
    judgments: Judgments | None = None

    @classmethod
    def of(cls, source: Any, axes: Sequence[str] = ()) -> Self:
        """Of an archive, or its ``data()`` as a dict or a DataFrame. It is checked."""
        if callable(getattr(source, "data", None)):
            source = source.data()
        if hasattr(source, "columns"):
            source = _fields_of(source)
        if not isinstance(source, Mapping):
            raise TypeError(f"Expected an archive or its data(), but got a {type(source).__name__}.")
        if missing := {"solution", "objective"} - source.keys():
            raise ValueError(f"The elites lack the fields {sorted(missing)}. Pass archive.data().")
        elites = {name: _as_column(values) for name, values in source.items()}
        if len(lengths := {len(values) for values in elites.values()}) > 1:
            raise ValueError(f"The elites' fields differ in length: {sorted(lengths)}.")
        if axes and len(axes) != (count := _columns(elites.get("measures", np.empty((0, 0)))).shape[1]):
            raise ValueError(f"Expected a name for each of {count} measures, but got {len(axes)}.")
        return cls(elites, axes)

    @cached_property
    def distinct_rows(self) -> dict[str, int]:
        """The row of each different elite, by its id. With several measures, one may be held twice."""
        return {solution_id(solution): row for row, solution in enumerate(self.elites["solution"])}

    @cached_property
    def listing(self) -> dict[str, Any]:
        """All that a page needs to lay the elites out."""
        width = _columns(self.elites.get("measures", np.empty((0, 0)))).shape[1]
        return self.listing_of(min(MAX_LISTED, _MAX_LISTED_MEASURES // max(1, width)))

    def listing_of(self, most: int, including: Sequence[str] = ()) -> dict[str, Any]:
        """The same for an even sample, if there are more than ``most``."""
        ids = list(self.distinct_rows)
        sample = [ids[n] for n in np.linspace(0, len(ids) - 1, min(len(ids), most)).round().astype(int)]
        listed = {id: self.distinct_rows[id] for id in (*sample, *including) if id in self.distinct_rows}
        rows = np.fromiter(listed.values(), int)
        axes, one_unit = self._axes(rows)
        return {
            "ids": list(listed),
            "objective": self.elites["objective"][rows].astype(float).tolist(),
            "axes": axes,
            "one_unit": one_unit,
            "total": len(ids),
            "note": self.note,
        }

    def _axes(self, rows: np.ndarray) -> tuple[list[dict[str, Any]], bool]:
        """The axes, and whether distances can be taken across them as they are, as across learned ones."""
        measures = _columns(self.elites.get("measures", np.empty((0, 0))))
        if measures.size and (measures.dtype.kind != "f" or np.isfinite(measures).all()):
            names = list(self.axes) or [self._field_with(column) for column in measures.T]
            learned = "features" in self.elites and not any(names)
            kind, places = "Learned axis" if learned else "Measure", measures[rows]
        elif len(rows) >= 3 and "features" in self.elites:
            names, learned = [], True
            kind, places = _laid_out(self.elites["features"][rows], self.judgments)
        else:
            return [], False
        named = dict(enumerate(names))
        return [
            _axis(named.get(n) or f"{kind} {n + 1}", values) for n, values in enumerate(places.T)
        ], learned

    def _field_with(self, column: np.ndarray) -> str:
        """The name of the field, or of the field's column, that a measure repeats."""
        for name, values in self.elites.items():
            if name not in CORE_FIELDS and {values.dtype.kind, column.dtype.kind} <= set("biuf"):
                columns = _columns(values)
                for n in np.flatnonzero(np.isclose(columns[0], column[0], atol=0)):
                    if np.allclose(columns[:, n], column, atol=0):
                        return name if columns.shape[1] == 1 else f"{name} {n + 1}"
        return ""


def _laid_out(features: np.ndarray, judgments: Judgments | None) -> tuple[str, np.ndarray]:
    """Two axes for elites that have none, and their kind. Only this waits for scikit-learn to load."""
    from ribs_qdhf.feedback.learner import teach
    from ribs_qdhf.measures.pca import PCAMeasure
    from ribs_qdhf.measures.triplet import TripletMeasure

    if judgments is None or not len(judgments.decided()):
        return "Principal component", PCAMeasure(2).fit(features).transform(features)
    teach(model := TripletMeasure(2), judgments + Judgments.none(features))
    return "Learned axis", model.transform(features)


def _axis(name: str, values: np.ndarray) -> dict[str, Any]:
    """Categories are numbered, and their names given as ``labels``."""
    if values.dtype.kind == "f" or all(isinstance(value, int | float) for value in values.tolist()):
        return {"name": name, "values": values.astype(float).tolist()}
    labels, numbers = np.unique([str(value) for value in values], return_inverse=True)
    return {"name": name, "values": numbers.tolist(), "labels": labels.tolist()}


def _columns(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), np.prod(values.shape[1:], dtype=int))


def _as_column(values: Any) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:  # Lists of different lengths.
        return np.fromiter(values, object)


def _fields_of(frame: Any) -> Rows:
    """pyribs spreads a field over the columns ``NAME_0``, ``NAME_1`` and so on."""
    columns = defaultdict(list)
    for column in frame.columns:
        columns[re.sub(r"_\d+$", "", str(column))].append(column)
    return {name: frame[name if some == [name] else some].to_numpy() for name, some in columns.items()}
