"""The read-only side of a pyribs archive, for archives that are not made of cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from ribs.archives import ArchiveBase, ArchiveStats, ArrayStore

from ribs_qdhf.rows import State, take
from ribs_qdhf.validation import MAX_CELLS, check_array, check_count, field_options

_RESERVED = {"solution", "objective", "measures", "threshold", "index"}


class CapacityArchive(ArchiveBase):
    """Holds up to ``capacity`` elites in ``_store``. A subclass adds, samples and clears them.

    The other arguments mean what they do for ``GridArchive``.
    """

    def __init__(
        self,
        *,
        solution_dim: int | tuple[int, ...],
        measure_dim: int,
        capacity: int,
        qd_score_offset: float = 0.0,
        seed: int | None = None,
        dtype: DTypeLike = np.float64,
        solution_dtype: DTypeLike | None = None,
        objective_dtype: DTypeLike | None = None,
        measures_dtype: DTypeLike | None = None,
        extra_fields: dict[str, Any] | None = None,
    ) -> None:
        measure_dim = check_count("measure_dim", measure_dim, minimum=0)
        ArchiveBase.__init__(self, solution_dim=solution_dim, objective_dim=(), measure_dim=measure_dim)
        if taken := _RESERVED & set(extra_fields or {}):
            raise ValueError(f"The names {sorted(taken)} are not allowed in extra_fields.")
        fields: dict[str, Any] = {
            "solution": (solution_dim, solution_dtype or dtype),
            "objective": ((), objective_dtype or dtype),
            "measures": (measure_dim, measures_dtype or dtype),
            **(extra_fields or {}),
        }
        self.capacity = check_count("capacity", capacity, maximum=MAX_CELLS)
        self.qd_score_offset = qd_score_offset
        self._store: Any = ArrayStore(fields, self.capacity)
        self._rng = np.random.default_rng(seed)

    @property
    def field_list(self) -> list[str]:
        """The fields of ``data()``."""
        return self._store.field_list_with_index

    @property
    def dtypes(self) -> dict[str, np.dtype]:
        """The dtype of each field of ``data()``."""
        return self._store.dtypes_with_index

    @property
    def empty(self) -> bool:
        """Whether there are no elites."""
        return len(self._store) == 0

    @property
    def stats(self) -> ArchiveStats:
        """Statistics of the current elites. Coverage is the share of the capacity in use."""
        objective = self._store.data("objective")
        qd_score = (objective - self.qd_score_offset).sum()
        return ArchiveStats(
            num_elites=len(self),
            coverage=len(self) / self.capacity,
            qd_score=qd_score,
            norm_qd_score=qd_score / self.capacity,
            obj_max=objective.max() if len(self) else None,
            obj_mean=objective.mean() if len(self) else None,
        )

    @property
    def best_elite(self) -> dict[str, Any] | None:
        """The current elite with the highest objective."""
        if self.empty:
            return None
        best = self._store.occupied_list[self._store.data("objective").argmax()]
        return take(self._store.retrieve([best])[1], 0)

    def __len__(self) -> int:
        return len(self._store)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._store)

    def data(self, fields: Any = None, return_type: Any = None) -> Any:
        """The elites, as pyribs returns them."""
        return self._store.data(fields, return_type)

    def add_single(
        self, solution: ArrayLike, objective: ArrayLike | None, measures: Any, **fields: Any
    ) -> Any:
        """Like ``add``, for one solution."""
        return add_one(self, solution=solution, objective=objective, measures=measures, **fields)

    def state_dict(self) -> State:
        """The elites, and the generator that draws them."""
        options = {"capacity": self.capacity, "qd_score_offset": self.qd_score_offset}
        return {"options": options, "elites": self.data(), "rng": self._rng}

    def load_state_dict(self, state: State) -> None:
        elites = dict(state["elites"])
        if not np.array_equal(slots := elites.pop("index"), np.arange(min(len(slots), self.capacity))):
            raise ValueError(f"The elites are not numbered in order, or are more than {self.capacity:,}.")
        for name in ("objective", "measures"):
            check_array(name, elites[name], elites[name].shape[1:], dtype=self.dtypes[name])
        self._store.clear()
        self._store.add(slots, elites)
        self._rng = state["rng"]

    def _start_anew_with(self, measure_dim: int) -> None:
        """Drops the elites, and from now on holds this many measures."""
        ArchiveBase.__init__(self, solution_dim=self.solution_dim, objective_dim=(), measure_dim=measure_dim)
        fields = self._store.field_desc | {"measures": (measure_dim, self.dtypes["measures"])}
        self._store = ArrayStore(fields, self.capacity)

    @staticmethod
    def _options_for(state: State) -> dict[str, Any]:
        """The arguments that build an empty archive for this state."""
        options = {name: state["options"][name] for name in ("capacity", "qd_score_offset")}
        return (
            options | field_options(state["elites"]) | {"measure_dim": state["elites"]["measures"].shape[1]}
        )


def add_one(archive: Any, /, **fields: Any) -> dict[str, Any]:
    """Offers one solution as a batch of one, and returns its row of the result."""
    return take(
        archive.add(**{name: None if value is None else [value] for name, value in fields.items()}), 0
    )
