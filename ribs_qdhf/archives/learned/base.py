"""What every archive with learned measures does, however it arranges its elites."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from ribs.archives import ArchiveBase

from ribs_qdhf.archives.capacity_archive import add_one
from ribs_qdhf.archives.learned.encoder import Encoder
from ribs_qdhf.archives.learned.quality_floor import QualityFloor
from ribs_qdhf.archives.learned.ranker_inputs import describe_neighbourhoods
from ribs_qdhf.archives.learned.reserve import Reserve
from ribs_qdhf.archives.learned.territory import Territory
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.measures.triplet import TripletMeasure
from ribs_qdhf.rows import Rows, State, join, take
from ribs_qdhf.validation import check_array, check_count, check_rows, layout_of


def with_features(feature_dim: int, options: dict[str, Any]) -> dict[str, Any]:
    """Adds a ``features`` field, in the measures' dtype, to a pyribs archive's keyword arguments."""
    fields = options.get("extra_fields") or {}
    if "features" in fields:
        raise ValueError("The archive stores 'features' itself: leave it out of extra_fields.")
    if "ranges" in options:
        raise TypeError("Learned measures have no ranges to give: pass feature_dim in their place.")
    dtype = options.get("measures_dtype") or options.get("dtype") or np.float64
    features = ((check_count("feature_dim", feature_dim),), dtype)
    return {**options, "extra_fields": {"features": features, **fields}}


def check_selection(selection: str) -> str:
    """Returns ``selection``, if it is a way to draw parents."""
    if selection not in ("regions", "uniform"):
        raise ValueError(f"selection must be 'regions' or 'uniform', but got {selection!r}.")
    return selection


class LearnedArchiveBase(ArchiveBase):
    """Base of the archives that store features and compute their measures with a model.

    Attributes:
        feature_dim: The number of features.
        free_axes: Whether the number of measures is the model's to choose, and may change at a fit.
        model: The measure model. A fit replaces it with a fitted copy.
        reserve: Displaced elites, which are offered again when the measures change.
        novelty_neighbors: If not 0, :meth:`add` also reports on this many nearest elites, as pyribs' novelty,
            density and NSLC rankers need. The schedulers set it when an emitter has such a ranker.
    """

    measure_dim: int
    learning_rate: Any
    qd_score_offset: Any
    _selection: str
    free_axes = False
    novelty_neighbors = 0
    _batch: tuple[np.ndarray, np.ndarray] | None = None  # Features, and their measures.

    def _start_learning(
        self,
        model: MeasureModel | None,
        capacity: int,
        reserve: int | None,
        align: bool,
        seed: Any,
        quality: float,
        threshold_min: float,
        min_quantile: float = 0.0,
    ) -> None:
        if model is not None and not isinstance(model, MeasureModel):
            raise TypeError(f"A measure model needs fit() and transform(), but got {model!r}.")
        if not self.free_axes and getattr(model, "measure_dim", self.measure_dim) != self.measure_dim:
            raise ValueError(
                f"The model's measure_dim must be the archive's, {self.measure_dim}. "
                "For a model that chooses its own, use a SpreadArchive with measure_dim='auto'."
            )
        self._layout = layout_of(self)
        self.feature_dim = self._layout["features"][0][0]
        self.model: MeasureModel = (
            TripletMeasure("auto" if self.free_axes else self.measure_dim, decisive=True)
            if model is None
            else model
        )
        self.reserve = Reserve(
            self._elites(), check_count("reserve", capacity if reserve is None else reserve, minimum=0)
        )
        self._floor = QualityFloor(quality, threshold_min, self.qd_score_offset, capacity, min_quantile)
        self._territory = Territory(capacity, float(self.learning_rate), float(threshold_min), self.free_axes)
        self._align = align
        self._encoder = (
            Encoder.plain(self.feature_dim, seed)
            if self.free_axes
            else Encoder.random(self.feature_dim, self.measure_dim, seed)
        )

    @property
    def encoder(self) -> Encoder:
        """What :meth:`encode` applies: the fitted model, then a shift and a turn."""
        return self._encoder

    def encode(self, features: ArrayLike) -> np.ndarray:
        """Returns the current ``(n, measure_dim)`` measures of ``(n, feature_dim)`` features."""
        return self._measures_of(self._check_features(features))

    @contextmanager
    def encoding_once(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the measures of checked features, and reuses them meanwhile for that very array."""
        self._batch = features, self._encode(features, self._encoder)
        try:
            yield self._batch[1]
        finally:
            del self._batch

    def encode_jacobian(self, features: ArrayLike) -> np.ndarray:
        """Returns the ``(n, measure_dim, feature_dim)`` derivatives of :meth:`encode`."""
        return self._encoder.jacobian(self._check_features(features))

    def remeasure(self, fitted: MeasureModel, features: ArrayLike | None = None) -> None:
        """Takes the measures from a fitted model, and re-inserts the elites and the reserve, in place.

        Args:
            fitted: Gives the measures from now on.
            features: ``(n, feature_dim)`` of solutions about to be added, for which to leave room.
        """
        sample = self._sample(features)
        encoder = Encoder.around(fitted, sample, None if self.free_axes else self.measure_dim)
        if self._align and self.free_axes:
            encoder = encoder if self._encoder.model is None else encoder.steadied_by(self._encoder, sample)
        elif self._align:
            encoder = encoder.turned_to(None if self._encoder.model is None else self._encoder, sample)
        self._switch_to(encoder, sample)

    def follow(self, other: LearnedArchiveBase, features: ArrayLike | None = None) -> None:
        """Like :meth:`remeasure`, but takes the very measures that ``other`` has now."""
        self._switch_to(other._encoder, np.concatenate([other._sample(features), self.data("features")]))
        self.model = other.model

    def add(
        self,
        solution: ArrayLike,
        objective: ArrayLike | None,
        measures: ArrayLike | None = None,
        **fields: Any,
    ) -> Rows:
        """Offers a batch, and returns each one's ``status`` and ``value`` as pyribs defines them.

        The measures are always computed from the features. Pass those as ``features=``, or in the place of
        ``measures``. An objective of None counts as zero. Junk gets status 0, and the lowest values.
        """
        rows = self._measured(solution, objective, measures, fields)
        nearby = describe_neighbourhoods(self, rows, self.novelty_neighbors) if self.novelty_neighbors else {}
        objective = rows["objective"]
        floor = self._floor.level(self._objectives(), objective)
        self._floor.note(objective)
        if (good := objective >= floor).all() and len(good):
            return self._add_good(rows, floor) | nearby
        status, value = np.zeros(len(good), np.int32), objective.copy()
        if good.any():
            info = self._add_good(take(rows, good), floor)
            status[good], value[good] = info["status"], info["value"]
        value[~good] += value[good].min(initial=0) - floor
        return {"status": status, "value": value, **nearby}

    def admits(self, objective: np.ndarray) -> np.ndarray:
        """Which of a batch with these objectives are not junk."""
        return objective >= self._floor.level(self._objectives(), objective)

    def rank_for_strategies(self) -> None:
        """Makes :meth:`add` report improvement as evolution strategies need it. Schedulers call this."""
        if not self._territory.ranks:
            self._territory.ranks = True
            if not self.empty:
                measures, objective = self._points()
                self._territory.remeasure(objective, measures, measures, measures)

    def share_moved(self) -> float:
        """How much of the ground that the elites cover is new since the last fit, from 0 to 1."""
        return self._territory.share_new(self._points()[0])

    def add_single(
        self,
        solution: ArrayLike,
        objective: ArrayLike | None,
        measures: ArrayLike | None = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """Like :meth:`add`, for one solution."""
        return add_one(self, solution=solution, objective=objective, measures=measures, **fields)

    def clear(self) -> None:
        """Drops the elites and the reserve, and keeps the measures."""
        self._clear_elites()
        self.reserve.clear()
        self._floor.clear()
        self._territory.clear()

    def _learning_state(self, state: State) -> State:
        """Adds the models and the reserve to the state of the archive underneath."""
        state["options"] |= {
            "align": self._align,
            "reserve": self.reserve.capacity,
            "quality": self._floor.quality,
            "floor": self._floor.minimum,
            "selection": self._selection,
        }
        return state | {
            "model": self.model,
            "encoder": self._encoder.state_dict(),
            "reserve": self.reserve.data(),
            "floor": self._floor.state_dict(),
            "territory": self._territory.state_dict(),
            "novelty_neighbors": self.novelty_neighbors,
        }

    @staticmethod
    def _learning_options(state: State, options: dict[str, Any]) -> dict[str, Any]:
        """Turns the arguments of the archive underneath into those of this one."""
        (feature_dim,), _ = options["extra_fields"].pop("features")
        options.pop("ranges", None)
        if options.get("threshold_min", 0) == -np.inf:
            options["learning_rate"] = None
        options["threshold_min"] = state["options"]["floor"]
        return (
            options
            | {"feature_dim": feature_dim}
            | {name: state["options"][name] for name in ("align", "reserve", "quality", "selection")}
        )

    def _load_learning(self, state: State) -> None:
        self.model = state["model"]
        self._encoder = Encoder.from_state(state["encoder"], self.feature_dim, self.measure_dim)
        self.reserve.clear()
        self.reserve.put(state["reserve"])
        self._floor.load_state_dict(state["floor"])
        ranks = self._territory.ranks
        self._territory.load_state_dict(state["territory"])
        if ranks:  # The stored archive may have kept no thresholds.
            self.rank_for_strategies()
        self.novelty_neighbors = state["novelty_neighbors"]

    def _measured(self, solution: Any, objective: Any, measures: Any, fields: dict[str, Any]) -> Rows:
        given = {"solution": solution, "objective": objective, "features": measures, **fields}
        # So that one archive's data() can be added to another.
        given.pop("threshold", None)
        given.pop("index", None)
        rows = check_rows(self._layout, given)
        return {**rows, "measures": self._measures_of(rows["features"])}

    def _check_features(self, features: ArrayLike) -> np.ndarray:
        return check_array("features", features, (self.feature_dim,), dtype=self.dtypes["features"])

    def _measures_of(self, features: np.ndarray) -> np.ndarray:
        if self._batch and features is self._batch[0]:
            return self._batch[1]
        return self._encode(features, self._encoder)

    def _encode(self, features: np.ndarray, encoder: Encoder) -> np.ndarray:
        return check_array(
            "measures", encoder(features), encoder.frame.shape[1:], dtype=self.dtypes["measures"]
        )

    def _elites(self) -> Rows:
        return self.data([name for name in self.field_list if name != "index"])

    def _held(self) -> Rows:
        return join(self._elites(), self.reserve.data())

    def _sample(self, features: ArrayLike | None) -> np.ndarray:
        sample = self.data("features")
        if features is not None:
            sample = np.concatenate([sample, self._check_features(features)])
        if len(sample) == 0:
            raise ValueError("The archive is empty, so it needs some features to place its axes.")
        return sample

    def _switch_to(self, encoder: Encoder, sample: np.ndarray) -> None:
        held = self._held()
        before, held["measures"] = held["measures"], self._encode(held["features"], encoder)
        self._cover(seen := self._encode(sample, encoder))
        elites = slice(len(self))
        self._territory.remeasure(held["objective"][elites], before[elites], held["measures"][elites], seen)
        self._encoder = encoder
        self._make_room_for(seen.shape[1])
        self._reinsert(held)

    def _reinsert(self, held: Rows) -> None:
        held = take(held, held["objective"] >= self._floor.level(held["objective"], np.empty(0)))
        self._clear_elites()
        self.reserve.clear()
        displaced = np.ones(len(held["solution"]), bool)
        displaced[self._fill(held)] = False
        # Elites come first in `held`. Reversed, they enter the reserve last and stay longest.
        self.reserve.put(take(held, np.flatnonzero(displaced)[: self.reserve.capacity][::-1]))

    def _add_good(self, rows: Rows, floor: float) -> Rows:
        info = self._add(rows, floor)
        lowest = floor if floor > -np.inf else min(0, rows["objective"].min())
        return info | self._territory.offer(rows, lowest, self._points)

    def _objectives(self) -> np.ndarray:
        return self.data("objective")

    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        """The elites' measures and objectives."""
        elites = self.data(["measures", "objective"])
        return elites["measures"], elites["objective"]

    def _add(self, rows: Rows, floor: float) -> Rows:
        """Offers checked rows that have their measures, and are not below ``floor``."""
        raise NotImplementedError

    def _fill(self, rows: Rows) -> np.ndarray:
        """Fills the empty archive, and returns the numbers of the rows that it kept."""
        raise NotImplementedError

    def _clear_elites(self) -> None:
        raise NotImplementedError

    def _make_room_for(self, axes: int) -> None:
        """Prepares to hold this many measures. It may drop the elites and the reserve."""

    def _cover(self, measures: np.ndarray) -> None:
        """Sets the bounds, if there are any, around ``measures``."""
