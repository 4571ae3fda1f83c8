"""Turns what versions 0.1 and 0.2 stored into today's format. No other module knows their names.

A snapshot of format 1 is a table of nodes, in which an object is its class's name and all its attributes.
Those names are only looked up here. Nothing is imported or called by them.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from ribs import archives as stock

from ribs_qdhf.pyribs_internals import STOCK_STATES, archive_state, scheduler_state
from ribs_qdhf.rows import State, take
from ribs_qdhf.storage.files import StorageError
from ribs_qdhf.storage.limits import Memo
from ribs_qdhf.storage.writer import Node, Record

_MAX_WALL_BYTES = 2_000_000

Old = dict[str, Any]
"""An object's attributes."""


def manifest(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of today's run.json."""
    name, options = content["task"]["name"], dict(content["task"]["options"])
    if name == "maze":
        # Any text once counted as true.
        switches = options.keys() & {"quad", "normalize", "minus_one_out_of_range"}
        options |= {key: bool(options[key]) for key in switches if options[key] not in (0, 1)}
        if digest := content.get("layout_sha256"):
            options["layout"] = _wall_file(options["layout"], digest, folder)
    if name in ("maze", "gauntlet") and options.get("hidden_sizes") == "":
        options["hidden_sizes"] = []
    task = {"name": name, "options": options}
    return {"task": task, "inputs": {}, "settings": content["settings"], "given_answers": None, "host": None}


def _wall_file(name: str, digest: str, folder: Path) -> str:
    """The walls were left where they were, and only their SHA-256 was kept."""
    for path in (name, str(folder / Path(name).name)):
        if Path(path).is_file():
            with open(path, "rb") as file:
                if hashlib.sha256(file.read(_MAX_WALL_BYTES + 1)).hexdigest() == digest:
                    return path
    raise StorageError(
        f"{folder / 'run.json'} is of a run on the walls in {name}, which is now missing or has other walls. "
        f"Put the file that the run started with in {folder}."
    )


def snapshot_roots(header: Any, arrays: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The roots of today's format that have these ``names``."""
    nodes, roots = _Nodes(header["nodes"], arrays), header["roots"]

    def run() -> Record:
        kept = ("search", "all_solutions", "scoreboard", "iteration", "evaluations", "seconds", "metrics")
        state = {name: nodes.decode(roots[name]) for name in kept}
        return Record("run", {"scheduler": state.pop("search")["scheduler"], **state})

    return {name: run() if name == "run" else nodes.decode(roots[name]) for name in names}


class _Nodes:
    def __init__(self, nodes: list[Any], arrays: Mapping[str, Any]) -> None:
        self._nodes, self._arrays, self._memo = nodes, arrays, Memo()

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        (number,) = value
        return self._memo.once(number, partial(self._make, number), len(self._nodes[number]))

    def _make(self, number: int) -> Any:
        decode = self.decode
        match self._nodes[number]:
            case ["list" | "tuple" | "set" as kind, *items]:
                return {"list": list, "tuple": tuple, "set": set}[kind](map(decode, items))
            case ["dict", *pairs]:
                return {decode(key): decode(item) for key, item in pairs}
            case ["array"]:
                return self._arrays[str(number)]
            case ["scalar"]:
                value = self._arrays[str(number)][()]  # Python's own infinities were stored so too.
                return float(value) if isinstance(value, float) and not np.isfinite(value) else value
            case ["object array", shape, items]:
                return np.fromiter(decode(items), object).reshape(shape)
            case ["bytes", str(digits)]:
                return bytes.fromhex(digits)
            case ["dtype", str(name)]:
                return np.dtype(name)
            case ["generator" | "tree" as kind, content]:
                return Node(kind, decode(content))
            case ["outside", str(name)] | ["method", _, str(name)]:
                return Node("given", name)
            case ["store", capacity, rows]:
                return Record("pyribs store", {"options": {"capacity": capacity}, "elites": decode(rows)})
            case ["torch", str(name), weights]:
                tensors = {key: Node("tensor", values) for key, values in decode(weights).items()}
                return Record(name.partition(":")[2], tensors, {"training": False})
            case ["object", str(name), attributes]:
                return self._object(number, name, attributes)
        raise ValueError(f"Node {number} is of no known kind.")

    def _object(self, number: int, name: str, attributes: Any) -> Any:
        if part := _PARTS.get(name.removeprefix("ribs_qdhf.")):
            return part(self.decode(attributes))
        module, _, tag = name.partition(":")
        self._memo.claim(number, record := Record(tag))
        old = self.decode(attributes)
        if known := _CLASSES.get(name.removeprefix("ribs_qdhf.")):
            record.tag, record.state = known[0], known[2](old)
            return record
        record.attributes, record.module = dict(old), module
        # A user's class may extend one of ours, which the file does not say. The reader knows if it does.
        for _, mark, convert in _CLASSES.values():
            if mark in old and record.state is None:
                with suppress(LookupError, AttributeError, TypeError):
                    record.state = convert(old)
        return record


def _public(old: Old, *names: str) -> State:
    """Some attributes, without their leading underscores."""
    return {name.removeprefix("_"): old[name] for name in names}


def _stock(kind: type, old: Old) -> State:
    views = {}
    if "_store" in old:
        store = old["_store"].state
        views["_store"] = SimpleNamespace(capacity=store["options"]["capacity"], data=lambda: store["elites"])
        views["_stats"] = SimpleNamespace(**old["_stats"].attributes)
    return archive_state(kind, old | views)


def _with_capacity(old: Old, **options: Any) -> State:
    options |= _public(old, "capacity", "qd_score_offset")
    return {"options": options, "elites": old["_store"].state["elites"], "rng": old["_rng"]}


def _learning(old: Old, state: State, **options: Any) -> State:
    reserve = old["reserve"]
    received, capacity = reserve["_received"], len(reserve["_slots"]["solution"])
    oldest_first = np.arange(max(0, received - capacity), received) % max(capacity, 1)
    state["options"] |= {"align": old["_align"], "reserve": capacity, "quality": 0.0, **options}
    state["options"]["floor"] = state["options"].get("threshold_min", -np.inf)
    return state | {
        **_public(old, "model", "_encoder"),
        "reserve": take(reserve["_slots"], oldest_first),
        "floor": {"offered": 0, "best": np.empty(0)},
        "territory": {
            "ranks": False,
            "axes": None,
            "improvement": {"cells": np.empty(0, np.uint64), "thresholds": np.empty(0)},
            "width": 0.0,
            "unchecked": 0,
            "fitted_width": 1.0,
            "fitted_regions": np.empty(0, np.uint64),
        },
        "novelty_neighbors": old.get("novelty_neighbors", 0),
    }


def _spread(old: Old) -> State:
    state = _learning(
        old, _with_capacity(old), selection=old["_selection"], learning_rate=1.0, free_axes=False
    )
    return state | {"draws": old["_draws"][: len(state["elites"]["index"])]}


def _cells(kind: type, old: Old) -> State:
    return _learning(old, _stock(kind, old), grow_bounds=old["_grow_bounds"], selection="uniform") | {
        "bounds": old.get("_box")
    }


def _novelty(old: Old) -> State:
    ranges = np.column_stack([old["lower_bounds"], old["upper_bounds"]])
    return {
        "options": {"ranges": ranges, **_public(old, "wrap", "neighbors", "history")},
        "points": np.where(old["_reach"] >= 0, old["_points"][1:], 0).T,
        **_public(old, "_is_member", "_in_history"),
    }


def _novelty_grid(old: Old) -> State:
    state = _stock(stock.GridArchive, old)
    return state | {"novelty": old["_novelty"], "ids": old["_ids"][state["elites"]["index"]]}


def _two_slot_grid(old: Old) -> State:
    state = _stock(stock.GridArchive, old)
    state["options"]["replacement"] = old["replacement"]
    return state | {"second_slots": old["_seconds"].state["elites"]}


def _population(old: Old, **options: Any) -> State:
    return _with_capacity(old, **options) | {"by_age": old["_slots"], "weights": old["_weights"]}


def _novelty_population(old: Old) -> State:
    return _population(old, local_competition=old["local_competition"]) | _public(old, "novelties", "_ids")


def _model(options: tuple[str, ...], fit: Callable[[Old], State], old: Old) -> State:
    fitted = {"mean": old["mean_"], "gain": old["gain_"], **fit(old)} if old.get("is_fitted") else None
    return {"options": _public(old, *options), "fit": fitted}


def _projection(old: Old) -> State:
    return {"projection": old["projection_"]}


def _triplet_fit(old: Old) -> State:
    posterior, reach = old["_best"]["posterior"], np.full(len(old["mean_"]), np.inf)
    few = {
        "tails": None,
        "reach": reach,
        "bumps": old["_best"]["bumps"],
        "basis": None,
        **_public(posterior, "projection", "variances", "evidence"),
        "habits": _public(posterior, "error_rate"),
        "uncertainty": _public(posterior["laplace"], "_root", "_inverse", "log_determinant"),
        "contested_at": old["_contested_at"],
    }
    return {"few": few, "blend": None, "reach": reach, "lead": 0.0, "habits": few["habits"]}


def _triplet_model(old: Old) -> State:
    state = _model(("measure_dim", "error_rate", "sparse", "nonlinear"), _triplet_fit, old)
    state["options"]["decisive"] = True
    return state


def _generator(old: Old) -> State:
    return {"rng": old["_rng"]}


def _frontier(old: Old) -> State:
    cells = np.flatnonzero(old["_visits"] > 3)
    return {
        **_public(old, "_rng", "_iteration"),
        **take(_public(old, "_visits", "_parents", "_objective", "_guide_cell"), cells),
        "cells": cells,
        "objective_range": [float(old["_lowest"]), float(old["_highest"])],
    }


def _remembered(old: Old) -> State | None:
    if not (features := (old["_memory"] or {}).get("features")):
        return None
    solutions = np.array([np.frombuffer(key, np.uint8) for key in features])
    sizes = np.full(len(solutions), solutions.shape[1])
    return {"solutions": solutions.ravel(), "sizes": sizes, "features": np.array(list(features.values()))}


def _scheduler(old: Old) -> State:
    learner, iteration = (
        _public(old["_learner"], "judge", "judgments", "_given", "_entropy"),
        old["iteration"],
    )
    asked = len(learner["judgments"]["answers"]) - learner["given"]
    return scheduler_state(old) | {
        "result_archive": old["_result"] and old["_result"]["archive"],
        "remembered": [*map(_remembered, old["_followers"])],
        "learner": learner,
        "iteration": iteration,
        "fits": old["history"],
        "fit_is_overdue": any(moment < iteration for moment in old["_planned"]),
        "judgments_planned": asked if old["_planned"] else old["budget"],
    }


def _score_grid(old: Old) -> State:
    cells = np.flatnonzero(np.isfinite(old["best"]))
    return {"cells": cells, "best": old["best"].ravel()[cells]}


# Parts of another class's state, and what today is built anew.
_PARTS: dict[str, Callable[[Old], Any]] = {
    **dict.fromkeys(
        [
            *("archives.encoder:Encoder", "archives.reserve:Reserve", "archives.spacing:Spacing"),
            *("measures.bumps:Bumps", "measures.candidates:Candidate"),
            *("measures.laplace:Laplace", "measures.posterior:Posterior"),
            *("feedback.judgments:Judgments", "feedback.learner:Learner", "experiments.parts:Search"),
            *("schedulers.learning:Fit", "schedulers.followers:_FeatureMemory"),
            *("schedulers.followers:EmitterKeeper", "schedulers.followers:ResultKeeper"),
        ],
        dict,
    ),
    "feedback.judges:DistanceJudge": lambda old: Node("given", "judge"),
    "experiments.settings:Settings": lambda old: Node("given", "settings"),
    "experiments.parts:Parts": lambda old: Node("given", "parts"),
}

# Each class's tag, an attribute by which to know its subclasses, and its state. Bases come last.
_CLASSES: dict[str, tuple[str, str | None, Callable[[Old], State]]] = {
    "archives.spread:SpreadArchive": ("spread archive", "_spacing", _spread),
    "archives.cells:LearnedMeasureArchive": ("learned grid", "_dims", partial(_cells, stock.GridArchive)),
    "archives.cells:LearnedMeasureCVTArchive": (
        "learned cvt",
        "_centroids",
        partial(_cells, stock.CVTArchive),
    ),
    "archives.grids:NoveltyGridArchive": ("novelty grid", "_novelty", _novelty_grid),
    "archives.grids:TwoSlotGridArchive": ("two-slot grid", "_seconds", _two_slot_grid),
    "archives.populations:NoveltyPopulation": ("novelty population", "novelties", _novelty_population),
    "archives.populations:FitnessPopulation": ("fitness population", "_weights", _population),
    "experiments.baselines:BestArchive": ("distinct population", None, _population),
    "archives.novelty:Novelty": ("novelty", "_in_history", _novelty),
    "archives.multi:MultiMeasureArchive": (
        "multi-measure archive",
        "archives",
        lambda old: _public(old, "archives", "_rng"),
    ),
    **{
        f"ribs.archives:{kind.__name__}": (STOCK_STATES[kind].tag, mark, partial(_stock, kind))
        for kind, mark in [
            (stock.CategoricalArchive, "_categories"),
            (stock.GridArchive, "_dims"),
            (stock.CVTArchive, "_centroids"),
            (stock.ProximityArchive, "_novelty_threshold"),
            (stock.DNSArchive, "_k_neighbors"),
            (stock.DensityArchive, "_density_method"),
        ]
    },
    "measures.triplet:TripletMeasure": (
        "triplet measure",
        "_contested_at",
        _triplet_model,
    ),
    "measures.hinge:HingeTripletMeasure": (
        "hinge measure",
        "margin",
        partial(_model, ("measure_dim", "margin", "seed"), _projection),
    ),
    "measures.autoencoder:AutoencoderMeasure": (
        "autoencoder measure",
        "hidden",
        partial(_model, ("measure_dim", "hidden", "steps", "seed"), lambda old: {"layers": old["encoder_"]}),
    ),
    "measures.torch_module:TorchTripletMeasure": (
        "torch measure",
        "module",
        lambda old: _model((), lambda old: {}, old) | {"module": old["module"]},
    ),
    "measures.pca:PCAMeasure": ("pca measure", "seed", partial(_model, ("measure_dim",), _projection)),
    "schedulers.qdhf:QDHFScheduler": ("qdhf scheduler", "_learner", _scheduler),
    "schedulers.qdhf:QDHFBanditScheduler": ("qdhf bandit scheduler", None, _scheduler),
    "ribs.schedulers:Scheduler": ("pyribs scheduler", "_add_mode", scheduler_state),
    "ribs.schedulers:BanditScheduler": ("pyribs bandit scheduler", None, scheduler_state),
    "feedback.judges:NoisyJudge": ("noisy judge", "rate", lambda old: _public(old, "judge", "_rng")),
    "emitters:FrontierEmitter": ("frontier emitter", "_guide_cell", _frontier),
    "emitters:MutationEmitter": ("mutation emitter", None, _generator),
    "experiments.baselines:RandomEmitter": (
        "random emitter",
        None,
        lambda old: _public(old, "_rng", "_previous"),
    ),
    "ribs.emitters:GaussianEmitter": ("pyribs gaussian emitter", "_rng", _generator),
    "ribs.emitters:IsoLineEmitter": ("pyribs iso-line emitter", None, _generator),
    "experiments.scoring:ScoreGrid": ("score grid", None, _score_grid),
    "qd_envs.gauntlet.scoreboard:Scoreboard": (
        "gauntlet scoreboard",
        None,
        lambda old: _public(old, "leg_progress", "leg_solutions", "direction_quality"),
    ),
}
