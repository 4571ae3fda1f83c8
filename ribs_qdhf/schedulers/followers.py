"""Result archives and some emitters hold measures too, and must follow when those change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ribs.archives import ArchiveBase
from ribs.emitters import BayesianOptimizationEmitter, EmitterBase, GradientArborescenceEmitter
from ribs.emitters.rankers import (
    DensityRanker,
    NoveltyRanker,
    NSLCRanker,
    RandomDirectionRanker,
    TwoStageRandomDirectionRanker,
)

from ribs_qdhf.archives.learned.base import LearnedArchiveBase
from ribs_qdhf.pyribs_internals import dataset_of, ranker_of
from ribs_qdhf.rows import Rows, State, row_keys
from ribs_qdhf.validation import Layout, layout_of

# These keep a value for each measure.
_NEED_FIXED_AXES = (
    BayesianOptimizationEmitter,
    GradientArborescenceEmitter,
    RandomDirectionRanker,
    TwoStageRandomDirectionRanker,
)


class _FeatureMemory:
    """Features by solution, for holders that do not store them."""

    def __init__(self) -> None:
        self.features: dict[bytes, np.ndarray] = {}

    def note(self, solutions: np.ndarray, features: np.ndarray) -> None:
        self.features.update(zip(row_keys(solutions), map(np.copy, features), strict=True))

    def recall(self, solutions: np.ndarray) -> np.ndarray:
        return np.array([self.features[key] for key in row_keys(solutions)])

    def state_dict(self) -> State | None:
        """Each solution's bytes and its features, or None if there are none."""
        if not self.features:
            return None
        keys, sizes = np.frombuffer(b"".join(self.features), np.uint8), np.array([*map(len, self.features)])
        return {"solutions": keys, "sizes": sizes, "features": np.array(list(self.features.values()))}

    def load_state_dict(self, state: State | None) -> None:
        if state is not None:
            keys = map(np.ndarray.tobytes, np.split(state["solutions"], np.cumsum(state["sizes"])[:-1]))
            self.features.update(zip(keys, state["features"], strict=True))


class ResultKeeper:
    """Offers a result archive the fields that it stores, and moves its elites when the measures change.

    Args:
        archive: Any pyribs archive.
        learned: The archive whose measures it follows.
        field: A told field to use as its measures instead. Those never change.
    """

    def __init__(self, archive: ArchiveBase, learned: LearnedArchiveBase, field: str | None) -> None:
        follows = field is None or isinstance(archive, LearnedArchiveBase)
        if follows and learned.free_axes and not getattr(archive, "free_axes", False):
            raise ValueError(
                "With measure_dim='auto' the number of measures changes, so a result archive must be a "
                "SpreadArchive with measure_dim='auto' too, or be filled by a field named as result_measures."
            )
        if (
            field is None
            and archive.measure_dim != learned.measure_dim
            and not getattr(archive, "free_axes", False)
        ):
            raise ValueError(
                f"The result archive has {archive.measure_dim} measures, not {learned.measure_dim}. "
                "To fill it by a field that you tell, name that as result_measures."
            )
        self.archive = archive
        self._learned = learned
        self._field = field
        self._stored = layout_of(archive)
        self._remembers = not field and "features" not in self._stored
        self.memory = _FeatureMemory()
        if self._remembers and not archive.empty:
            raise ValueError("The result archive holds elites without features, so they cannot be measured.")

    def layout(self) -> Layout:
        """The fields that it needs to be told."""
        measures = {self._field: ((int(self.archive.measure_dim),), np.dtype(float))} if self._field else {}
        return measures | self._stored

    def add(self, rows: Rows) -> None:
        """Offers told rows."""
        measures = rows[self._field] if self._field else self._learned.encode(rows["features"])
        self.archive.add(measures=measures, **{name: rows[name] for name in self._stored})
        if self._remembers:
            self.memory.note(rows["solution"].astype(self._stored["solution"][1]), rows["features"])
            if len(self.memory.features) > 2 * len(self.archive) + 1000:
                solutions = self.archive.data("solution")
                features, self.memory.features = self.memory.recall(solutions), {}
                self.memory.note(solutions, features)

    def follow(self, features: np.ndarray) -> None:
        """Re-inserts the elites under the new measures. ``features`` are those about to be added."""
        if isinstance(self.archive, LearnedArchiveBase):
            self.archive.follow(self._learned, features)
        elif self._field is None and not self.archive.empty:
            elites = self.archive.data(list(self._stored))
            stored = self.memory.recall(elites["solution"]) if self._remembers else elites["features"]
            measures = self._learned.encode(stored)
            self.archive.clear()
            self.archive.add(measures=measures, **elites)


class EmitterKeeper:
    """Serves the stock emitters that need more than a grid gives."""

    def __init__(self, emitters: Sequence[EmitterBase], learned: LearnedArchiveBase) -> None:
        rankers = list(map(ranker_of, emitters))
        if learned.free_axes and (
            fixed := [each for each in (*emitters, *rankers) if isinstance(each, _NEED_FIXED_AXES)]
        ):
            raise ValueError(f"A {type(fixed[0]).__name__} needs a fixed measure_dim, not 'auto'.")
        if any(isinstance(ranker, DensityRanker | NoveltyRanker | NSLCRanker) for ranker in rankers):
            learned.novelty_neighbors = learned.novelty_neighbors or 15
        if any(rankers):
            learned.rank_for_strategies()
        self._bayesian: list[Any] = [e for e in emitters if isinstance(e, BayesianOptimizationEmitter)]
        self._learned = learned
        self.memory = _FeatureMemory()

    def add(self, rows: Rows) -> None:
        """Notes told rows."""
        if self._bayesian:
            self.memory.note(rows["solution"], rows["features"])

    def follow(self, features: np.ndarray) -> None:
        """Corrects the past measures to which Bayesian emitters fit their models."""
        for emitter in self._bayesian:
            if emitter.num_evals:
                past = dataset_of(emitter)
                past["measures"] = self._learned.encode(self.memory.recall(past["solution"]))
