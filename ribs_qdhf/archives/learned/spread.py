"""An archive without cells or bounds, whose elites are evenly spread over learned measures."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.archives.capacity_archive import CapacityArchive
from ribs_qdhf.archives.learned.base import LearnedArchiveBase, check_selection, with_features
from ribs_qdhf.archives.learned.encoder import Encoder, check_axes
from ribs_qdhf.archives.learned.quality_floor import DEFAULT_QUALITY
from ribs_qdhf.archives.learned.reserve import Reserve
from ribs_qdhf.archives.sampling import check_sample, parent_chances, roulette
from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.measures.triplet import is_auto
from ribs_qdhf.measures.whole import MAX_AXES
from ribs_qdhf.neighbors import PointTree, Spacing
from ribs_qdhf.rows import Rows, State, take
from ribs_qdhf.validation import check_array, check_count

MAX_CAPACITY = 200_000
_STORED_SELECTIONS = {"regions": "frontier", "uniform": "uniform"}  # As files and 0.3.0 spell them.


class SpreadArchive(LearnedArchiveBase, CapacityArchive):
    """Keeps ``capacity`` elites evenly spread over learned measures, whatever shape they cover.

    Every new solution but junk goes in. If that makes one too many, the worse of the two closest elites goes
    out. So no room is spent on regions that nothing reaches, as it is in the corners of a grid.

    Args:
        feature_dim: The number of features per solution.
        capacity: The most elites.
        measure_dim: The number of learned axes. With ``"auto"`` there are as many as the answers and features
            support, the most telling first, and the attribute changes with each fit.
        model: The measure model. The default is a :class:`TripletMeasure`.
        selection: How :meth:`sample_elites` draws. ``"regions"`` takes the best elite of each region of up
            to 48, and favours those that have room around them and have seldom been drawn. ``"uniform"``
            draws as pyribs does.
        align: Whether each fit's axes are turned to match the last one's.
        reserve: How many displaced elites to keep and offer again at a fit. The default is ``capacity``.
        quality: Trades spread for quality. At 0 no objective is too low, and at 1 it keeps the best
            ``capacity``. The default only leaves out junk: what is below ``qd_score_offset`` once most elites
            are above it, and until then what is far below their median.
        learning_rate: CMA-MAE's. It sets what :meth:`add` reports. The elites stay the best, so no result
            archive is needed.
        threshold_min: Only higher objectives are let in. With a ``learning_rate``, thresholds start here.
        min_quantile: Only what is as good as this quantile of the first batch is let in. It is a floor for
            when the objective's scale is not known beforehand.
        options: ``solution_dim``, ``extra_fields``, ``seed``, ``qd_score_offset`` and dtypes, as for a grid.
    """

    state_tag = "spread archive"

    def __init__(
        self,
        *,
        feature_dim: int,
        capacity: int = 2500,
        measure_dim: int | Literal["auto"] = 2,
        model: MeasureModel | None = None,
        selection: Literal["regions", "uniform"] = "regions",
        align: bool = True,
        reserve: int | None = None,
        quality: float = DEFAULT_QUALITY,
        learning_rate: float | None = None,
        threshold_min: float = -np.inf,
        min_quantile: float = 0.0,
        **options: Any,
    ) -> None:
        capacity = check_count("capacity", capacity, maximum=MAX_CAPACITY)
        self.free_axes = is_auto(measure_dim)
        axes = (
            min(check_count("feature_dim", feature_dim), MAX_AXES)
            if self.free_axes
            else check_count("measure_dim", measure_dim)
        )
        CapacityArchive.__init__(
            self, capacity=capacity, measure_dim=axes, **with_features(feature_dim, options)
        )
        self._known_spacing: Spacing | None = None
        self._draws = np.zeros(capacity)
        self._selection = check_selection(
            "regions" if selection == _STORED_SELECTIONS["regions"] else selection
        )
        self.learning_rate, self.threshold_min = (
            1.0 if learning_rate is None else learning_rate,
            threshold_min,
        )
        if not 0 <= self.learning_rate <= 1 or (self.learning_rate < 1 and threshold_min == -np.inf):
            raise ValueError(
                f"learning_rate must be from 0 to 1, but got {learning_rate}. "
                "Below 1 it needs a threshold_min."
            )
        seed = options.get("seed")
        self._start_learning(model, capacity, reserve, align, seed, quality, threshold_min, min_quantile)
        if self.learning_rate < 1:
            self.rank_for_strategies()

    @property
    def lower_bounds(self) -> np.ndarray:
        """``(measure_dim,)`` the lowest measures of the elites, for plots and rankers. -1 while empty."""
        return np.full(self.measure_dim, -1.0) if self.empty else self.data("measures").min(axis=0)

    @property
    def upper_bounds(self) -> np.ndarray:
        """``(measure_dim,)`` the highest measures of the elites. 1 while empty."""
        return np.full(self.measure_dim, 1.0) if self.empty else self.data("measures").max(axis=0)

    def retrieve(self, measures: ArrayLike) -> tuple[np.ndarray, Rows]:
        """Returns all True, and the elite nearest to each of ``(n, measure_dim)`` measures."""
        check_sample(len(self), 1, replace=True)
        measures = check_array("measures", measures, (self.measure_dim,))
        _, nearest = PointTree(self.data("measures")).nearest(measures)
        return self._store.retrieve(nearest)

    def retrieve_single(self, measures: ArrayLike) -> tuple[bool, dict[str, Any]]:
        """Returns True, and the elite nearest to ``(measure_dim,)`` measures."""
        return True, take(self.retrieve(np.asarray(measures)[None])[1], 0)

    def sample_elites(self, n: Any, replace: bool = True) -> Rows:
        """Draws ``n`` elites, as ``selection`` says."""
        check_sample(len(self), n, replace)
        spacing = self._spacing
        if self._selection == "uniform":
            drawn = roulette(self._rng, np.ones(len(self)), n, replace)
        else:
            among = self._territory.local_bests(spacing.points, spacing.objective, self._rng)
            among = among if replace or n <= len(among) else np.arange(len(self))
            chances = parent_chances(spacing.gaps[among], self._draws[among], spacing.objective[among])
            drawn = among[roulette(self._rng, chances, n, replace)]
        np.add.at(self._draws, drawn, 1)
        return self._rows(drawn)

    def state_dict(self) -> State:
        """The elites, how often each was drawn, the models and the reserve."""
        state = self._learning_state(super().state_dict())
        state["options"] |= {"learning_rate": self.learning_rate, "free_axes": self.free_axes}
        state["options"]["min_quantile"] = self._floor.quantile
        state["options"]["selection"] = _STORED_SELECTIONS[self._selection]
        return state | {"draws": self._draws[: len(self)]}

    @classmethod
    def blank_for(cls, state: State) -> Self:
        options = cls._learning_options(state, cls._options_for(state))
        if state["options"]["free_axes"]:
            options["measure_dim"] = "auto"
        options["min_quantile"] = state["options"].get("min_quantile", 0.0)
        return cls(learning_rate=state["options"]["learning_rate"], **options)

    def take_shape_of(self, state: State) -> None:
        """Makes room for as many measures as a state that is about to be loaded has."""
        if self.free_axes:
            self._make_room_for(check_axes(state["elites"]["measures"].shape[1]))
            self._encoder = Encoder.from_state(state["encoder"], self.feature_dim, self.measure_dim)

    def load_state_dict(self, state: State) -> None:
        self.take_shape_of(state)
        super().load_state_dict(state)
        self._draws[: len(self)] = check_array("draws", state["draws"], (), rows=len(self))
        self._known_spacing = None
        self._load_learning(state)

    @property
    def _spacing(self) -> Spacing:
        """Made on first use, so that an archive that is loaded only to be read never pays for it."""
        if self._known_spacing is None:
            self._known_spacing = Spacing(self.capacity, self.measure_dim)
            self._known_spacing.offer(*self.data(["measures", "objective"], "tuple"))
        return self._known_spacing

    def _rows(self, slots: ArrayLike) -> Rows:
        return self._store.retrieve(slots)[1]

    def _offer(self, rows: Rows, floor: float = -np.inf) -> tuple[np.ndarray, Rows]:
        slots, holders, status, value = self._spacing.offer(rows["measures"], rows["objective"], floor)
        self.reserve.put(self._rows(slots[slots < len(self)]))
        self._store.add(slots, take(rows, holders))
        self._draws[slots] = 0
        return holders, {"status": status, "value": value.astype(self.dtypes["objective"])}

    def _objectives(self) -> np.ndarray:
        return self._spacing.objective

    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        return self._spacing.points, self._spacing.objective

    def _add(self, rows: Rows, floor: float) -> Rows:
        return self._offer(rows, floor)[1]

    def _fill(self, rows: Rows) -> np.ndarray:
        return self._offer(rows)[0]

    def _make_room_for(self, axes: int) -> None:
        if axes != self.measure_dim:
            self._start_anew_with(axes)
            self._known_spacing = None
            self.reserve = Reserve(self._elites(), self.reserve.capacity)

    def _clear_elites(self) -> None:
        self._store.clear()
        self._known_spacing = None
