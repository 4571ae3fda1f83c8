"""Everything that touches pyribs' private attributes. Its own tests check what it assumes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from ribs import archives as stock
from ribs.archives import ArchiveStats, ArrayStore
from ribs.emitters import GaussianEmitter, IsoLineEmitter
from ribs.schedulers import BanditScheduler, Scheduler
from scipy.spatial import KDTree

from ribs_qdhf.rows import Rows, State, take
from ribs_qdhf.validation import check_array, check_dims, check_places, field_options


def store_of(archive: Any) -> Any:
    """A stock archive's ``ArrayStore``."""
    return archive._store


def rng_of(archive: Any) -> np.random.Generator:
    """The generator with which a stock archive draws its elites."""
    return archive._rng


def add_to_grid(grid: Any, rows: Rows, cells: np.ndarray, best: np.ndarray) -> Rows:
    """Does what ``GridArchive.add`` does with checked ``rows``, in a third of its time.

    Args:
        cells: Each row's.
        best: The first of the best rows in each of those cells, in order of the cells.
    """
    store, objective, lowest = grid._store, rows["objective"], grid.threshold_min
    occupied = store.occupied[cells]
    thresholds = np.where(occupied, store._fields["threshold"][cells], lowest)
    passes = objective > thresholds
    if lowest == -np.inf:
        thresholds[~occupied] = 0
    if len(best := best[passes[best]]):
        kept = take(rows, best)
        kept["threshold"] = kept["objective"]
        if lowest > -np.inf:
            kept["threshold"] = grid._compute_thresholds(
                cells[passes], objective[passes], thresholds[passes], grid.learning_rate, thresholds.dtype
            )[passes.cumsum()[best] - 1]
        gains = kept["objective"] - np.where(occupied[best], store._fields["objective"][cells[best]], 0)
        store.add(cells[best], kept)
        grid._stats_update(grid._objective_sum + gains.sum(), cells[best[kept["objective"].argmax()]])
    return {"status": passes * (np.int32(2) - occupied), "value": objective - thresholds}


def fill_store(store: ArrayStore, rows: Rows) -> None:
    """Makes ``store.data()`` give ``rows``, in their order."""
    cells = check_places("index", rows["index"], store.capacity)
    store.clear()
    store.add(cells, {name: values for name, values in rows.items() if name != "index"})
    # Parents are drawn by order of arrival, which add() loses. One add() per elite would take quadratic time.
    store._props["occupied_list"][: len(cells)] = cells


def _fill_growing(store: ArrayStore, rows: Rows) -> None:
    if len(rows["index"]) > store.capacity:
        store.resize(len(rows["index"]))
    fill_store(store, rows)


def ranker_of(emitter: Any) -> Any:
    """An evolution strategy's ranker, or None for another emitter."""
    return getattr(emitter, "_ranker", None)


def restart_strategy(emitter: Any) -> None:
    """Sends an evolution strategy back to its ``x0``."""
    emitter._opt.reset(emitter.x0)


def dataset_of(emitter: Any) -> Rows:
    """The past evaluations to which a Bayesian emitter fits its model, to be changed in place."""
    return emitter._dataset


def asked_solutions(scheduler: Any, after: str) -> np.ndarray | None:
    """The batch that awaits its results, if the scheduler's last call was ``after``."""
    return scheduler._cur_solutions if scheduler._last_called == after else None


def drop_batch(scheduler: Any) -> None:
    """Lets a scheduler be asked again without being told."""
    scheduler._last_called = None


@contextmanager
def telling_only(scheduler: Any, valid: np.ndarray) -> Iterator[None]:
    """In the block, ``tell`` takes only the ``valid`` rows of the batch, and archives see only those.

    An emitter must hear of all that it gave. It is told that each other row was rejected and is the worst of
    the batch, and gets the mask as ``add_info["valid"]``.
    """
    pool = "_emitter_pool" if isinstance(scheduler, BanditScheduler) else "_emitters"
    before = {name: vars(scheduler)[name] for name in (pool, "_cur_solutions", "_num_emitted")}
    emitters, solutions, counts = list(before[pool]), scheduler._cur_solutions, list(scheduler._num_emitted)
    start = 0
    for at in np.flatnonzero(scheduler.active) if pool == "_emitter_pool" else range(len(emitters)):
        own = slice(start, start := start + counts[at])
        emitters[at], counts[at] = _WholeBatch(emitters[at], solutions[own], valid[own]), valid[own].sum()
    vars(scheduler).update({pool: emitters, "_cur_solutions": solutions[valid], "_num_emitted": counts})
    try:
        yield
    finally:
        vars(scheduler).update(before)


class _WholeBatch:
    """Stands in for an emitter, and puts the invalid rows back into what it is told."""

    def __init__(self, emitter: Any, solutions: np.ndarray, valid: np.ndarray) -> None:
        self._emitter, self._solutions, self._valid = emitter, solutions, valid

    def __getattr__(self, name: str) -> Any:
        return getattr(self._emitter, name)

    def tell(self, *, solution: np.ndarray, add_info: Rows, **rows: np.ndarray) -> Any:
        valid = self._valid
        if not valid.any():
            return None
        source = np.full(len(valid), rows["objective"].argmin())
        source[valid] = np.arange(len(solution))
        rows, info = ({name: values[source] for name, values in each.items()} for each in (rows, add_info))
        info["status"][~valid] = 0
        for scores in (rows["objective"], *(info[name] for name in ("value", "novelty") if name in info)):
            if scores.dtype.kind == "f":
                scores[~valid] = np.nextafter(scores.min(), -np.inf, dtype=scores.dtype)
        return self._emitter.tell(solution=self._solutions, add_info={**info, "valid": valid}, **rows)


class _Archive(NamedTuple):
    """The arguments and the changing values of a stock archive. It keeps each as ``_name``."""

    tag: str
    options: tuple[str, ...]
    changing: tuple[str, ...] = ()


_THRESHOLDS = ("learning_rate", "threshold_min")
_SEARCH = ("nearest_neighbors", "kdtree_kwargs", "kdtree_query_kwargs", "chunk_size", "sklearn_nn_kwargs")
_NEAR = ("k_neighbors", "kdtree_kwargs")
_DECAY = ("threshold_decay_rate", "threshold_decay_itrs", "threshold_decay_min")
_ARCHIVES: dict[type, _Archive] = {
    stock.GridArchive: _Archive("pyribs grid", ("dims", "epsilon", *_THRESHOLDS)),
    stock.CVTArchive: _Archive("pyribs cvt", ("centroids", *_THRESHOLDS, *_SEARCH)),
    stock.CategoricalArchive: _Archive("pyribs categorical", ("categories", *_THRESHOLDS)),
    stock.DNSArchive: _Archive("pyribs dns", ("measure_dim", *_NEAR)),
    stock.ProximityArchive: _Archive(
        "pyribs proximity",
        ("measure_dim", "novelty_threshold", "local_competition", *_NEAR, *_DECAY),
        ("novelty_threshold", "itrs_without_novel"),
    ),
    stock.SlidingBoundariesArchive: _Archive(
        "pyribs sliding boundaries",
        ("dims", "epsilon", "remap_frequency"),
        ("boundaries", "lower_bounds", "upper_bounds", "interval_size", "total_num_sol"),
    ),
    stock.DensityArchive: _Archive(
        "pyribs density",
        ("measure_dim", "measures_dtype", "density_method", "bandwidth", "sklearn_kwargs"),
        ("w", "n_skip"),
    ),
}
_WITH_RANGES = (stock.GridArchive, stock.CVTArchive, stock.SlidingBoundariesArchive)


def archive_state(kind: type, attributes: Mapping[str, Any]) -> State:
    """The state of an archive that is or extends the stock ``kind``, from its ``vars()``."""
    _, names, changing = _ARCHIVES[kind]
    options = {name: attributes[f"_{name}"] for name in names if f"_{name}" in attributes}
    state = {"options": options, **{name: attributes[f"_{name}"] for name in ("rng", *changing)}}
    if kind is stock.DensityArchive:
        options["buffer_size"] = len(attributes["_buffer"])
        return state | {"buffer": attributes["_buffer"][: attributes["_n_occupied"]]}
    options["qd_score_offset"] = attributes["_qd_score_offset"]
    if kind in _WITH_RANGES:
        options["ranges"] = np.column_stack([attributes["_lower_bounds"], attributes["_upper_bounds"]])
    if kind is stock.DNSArchive:
        options["capacity"] = attributes["_store"].capacity
    if kind is stock.SlidingBoundariesArchive:
        options["buffer_capacity"], state["buffer"] = (
            attributes["_buffer"].capacity,
            list(attributes["_buffer"]),
        )
    return state | {
        "elites": attributes["_store"].data(),
        "best_elite": attributes["_best_elite"],
        "objective_sum": attributes["_objective_sum"],
        "stats": dict(vars(attributes["_stats"])),
    }


def archive_options(kind: type, state: State) -> dict[str, Any]:
    """The arguments that build an empty archive for this state. No others pass, as some name files."""
    options = state["options"]
    if options.get("density_method") == "cnf":
        raise ValueError("A DensityArchive with a neural density cannot be stored.")
    names = [
        *_ARCHIVES[kind].options,
        "qd_score_offset",
        "ranges",
        "capacity",
        "buffer_capacity",
        "buffer_size",
    ]
    chosen = {name: options[name] for name in names if name in options}
    if kind is stock.CVTArchive:
        chosen["centroids"] = _centroids(options, len(options["ranges"]))
    return chosen if kind is stock.DensityArchive else chosen | field_options(state["elites"])


def _centroids(options: State, measure_dim: int) -> np.ndarray:
    return check_array("centroids", options["centroids"], (measure_dim,))


def load_archive_state(kind: type, archive: Any, state: State) -> None:
    """Undoes :func:`archive_state`."""
    # A search may have changed its grid, and unseeded centroids differ each time that they are made.
    if kind is stock.GridArchive and not np.array_equal(dims := state["options"]["dims"], archive.dims):
        check_dims(dims)
        archive.retessellate(dims)
    if kind is stock.CVTArchive:
        centroids = _centroids(state["options"], archive.measure_dim)
        if not np.array_equal(centroids, archive._centroids):
            options = archive_options(kind, archive_state(kind, vars(archive)))
            options["centroids"] = centroids
            stock.CVTArchive.__init__(archive, **options)
    vars(archive).update({f"_{name}": state[name] for name in ("rng", *_ARCHIVES[kind].changing)})
    if kind is stock.DensityArchive:
        archive._n_occupied = len(state["buffer"])
        archive._buffer[: archive._n_occupied] = state["buffer"]
        return
    (_fill_growing if kind is stock.ProximityArchive else fill_store)(archive._store, state["elites"])
    archive._best_elite, archive._objective_sum = state["best_elite"], state["objective_sum"]
    archive._stats = ArchiveStats(**state["stats"])
    if kind in (stock.ProximityArchive, stock.DNSArchive):
        archive._cur_kd_tree = KDTree(archive.data("measures"), **archive._kdtree_kwargs)
    if kind is stock.SlidingBoundariesArchive:
        for row in state["buffer"]:
            archive._buffer.add(row)


_BANDIT = ("active_arr", "success", "selection", "restarts")


def scheduler_state(attributes: Mapping[str, Any]) -> State:
    """The state of a stock scheduler between iterations, from its ``vars()``."""
    bandit = "_emitter_pool" in attributes
    return {
        "archive": attributes["_archive"],
        "result_archive": attributes["_result_archive"],
        "emitters": list(attributes["_emitter_pool" if bandit else "_emitters"]),
        **{name: attributes[f"_{name}"] for name in _BANDIT if bandit},
    }


def load_scheduler_state(scheduler: Any, state: State) -> None:
    """Undoes :func:`scheduler_state`. The archives and emitters have been loaded in place."""
    vars(scheduler).update({f"_{name}": state[name] for name in _BANDIT if name in state})


class StockState(NamedTuple):
    """What a class of ours declares by its methods, for a class of pyribs."""

    tag: str
    state_dict: Callable[[Any], State]
    load_state_dict: Callable[[Any, State], None]
    blank_for: Callable[[State], Any] | None = None


def _archive_declaration(kind: type) -> StockState:
    return StockState(
        _ARCHIVES[kind].tag,
        lambda archive: archive_state(kind, vars(archive)),
        partial(load_archive_state, kind),
        lambda state: kind(**archive_options(kind, state)),
    )


STOCK_STATES: dict[type, StockState] = {
    ArrayStore: StockState(
        "pyribs store",
        lambda store: {"options": {"capacity": store.capacity}, "elites": store.data()},
        lambda store, state: _fill_growing(store, state["elites"]),
    ),
    **{kind: _archive_declaration(kind) for kind in _ARCHIVES},
    **{
        kind: StockState(tag, lambda scheduler: scheduler_state(vars(scheduler)), load_scheduler_state)
        for kind, tag in [(Scheduler, "pyribs scheduler"), (BanditScheduler, "pyribs bandit scheduler")]
    },
    **{
        kind: StockState(
            tag, lambda each: {"rng": each._rng}, lambda each, state: setattr(each, "_rng", state["rng"])
        )
        for kind, tag in [
            (GaussianEmitter, "pyribs gaussian emitter"),
            (IsoLineEmitter, "pyribs iso-line emitter"),
        ]
    },
}
