"""The named treatments, on the gauntlet and on a task of a user's own."""

import sys
import tracemalloc

import numpy as np
import pytest
from ribs.archives import GridArchive

import qd_envs
from ribs_qdhf import MultiMeasureArchive
from ribs_qdhf.emitters import FrontierEmitter
from ribs_qdhf.experiments.methods import Parts
from ribs_qdhf.experiments.methods.hand_made import METHODS
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings

SEVERAL = ["me-me", "menov-menov", "ns-ns", "ns-nslc", "frontier"]


class Bowl:
    """Starts in a corner, with negative objectives, and with no mutation operator."""

    solution_dim = feature_dim = 3

    def __init__(self):
        self.measure_ranges = {"floor": [(-3, 3)] * 2, "height": [(-3, 3)]}

    def initial_solutions(self, n, seed):
        return np.random.default_rng(seed).normal(2, 0.01, (n, 3))

    def evaluate(self, solutions):
        measures = {"floor": solutions[:, :2], "height": solutions[:, 2:]}
        return qd_envs.Evaluation(-np.square(solutions).sum(axis=1), solutions, measures)


def start(task, method, **settings):
    return Run(task, Settings.for_task(task, method=method, **settings))


@pytest.mark.parametrize("method", METHODS)
def test_each_runs_on_a_users_task_and_gets_somewhere(method):
    run = start(Bowl(), method, iterations=80, batch_size=50, sigma=0.15).finish()
    if method == "fitness":
        assert run.scores()["mean_objective"] > -2  # From -12.
    else:
        assert run.scores()["all_solutions"]["coverage"] > 10
    elites = run.elites()
    np.testing.assert_array_equal(elites["features"], elites["solution"])
    assert np.isfinite(elites["measures"]).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_decides_a_gauntlet_run(method):
    task = qd_envs.make_task("gauntlet")
    first, again, other = (start(task, method, iterations=30, seed=seed).finish() for seed in (1, 1, 2))
    np.testing.assert_equal(first.elites(), again.elites())
    assert first.scores() == again.scores() != other.scores()
    assert first.scores()["maze_progress"] > 0


@pytest.mark.parametrize("method", SEVERAL)
def test_several_measures_are_needed_by_name(method):
    with pytest.raises(ValueError, match=f"{method} needs at least two hand-made measures"):
        start(qd_envs.make_task("arm"), method)


def test_only_direction_wraps():
    novelties = start(qd_envs.make_task("gauntlet"), "ns-nslc").archive.novelties
    assert {name: novelty.wrap for name, novelty in novelties.items()} == {
        "endpoint": False,
        "direction": True,
    }


@pytest.mark.parametrize("method", ["mepgd", "menov-menov", "ns-nslc", "frontier"])
def test_memory_does_not_grow_with_evaluations(method):
    run, sizes = start(qd_envs.make_task("gauntlet"), method, iterations=100_000), []
    run.step()
    run.step()
    tracemalloc.start()
    for _ in range(2):
        for _ in range(250):
            run.step()
        # Python keeps up to 4,096 attribute names there, by their addresses, which is noise here.
        sys._clear_type_cache()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    # Over 16,000 evaluations. Grids that are still filling add a little.
    assert sizes[1] - sizes[0] < 100_000


def test_frontier_breeds_by_rarity_and_objective_and_refines_after_exploring():
    grids = {name: GridArchive(solution_dim=1, dims=(2,), ranges=[(0, 2)]) for name in "ab"}
    emitter = FrontierEmitter(
        MultiMeasureArchive(grids),
        explore=1,
        mutate=lambda parents, sigma, rng: parents,
        refine=lambda parents, sigma, rng: parents + 10,
        sigma=1,
        initial_solutions=[[0]],
        batch_size=40_000,
        seed=0,
    )
    cells = np.r_[np.zeros(97), 1][:, None]
    emitter.tell(cells, -7 * cells[:, 0], np.hstack([cells, cells]) + 0.5, {})
    rare, crowded = np.exp(-2) / (3 + 1), 1 / (3 + 97)
    assert emitter.ask().mean() == pytest.approx(rare / (rare + crowded), abs=0.01)
    emitter.tell([[0]], [0], [[0.5, 0.5]], {})
    assert np.mean(emitter.ask() >= 10) == pytest.approx(0.5, abs=0.01)
    with pytest.raises(ValueError, match="at least two members"):
        FrontierEmitter(grids["a"], explore=1, sigma=1, initial_solutions=[[0]])


def test_refining_keeps_a_genomes_topology():
    task = qd_envs.make_task("gauntlet")
    parents = task.initial_solutions(500, 0)
    children = task.refine(parents, 0.01, np.random.default_rng(0))
    np.testing.assert_array_equal(children != 0, parents != 0)
    assert (children - parents)[parents != 0].std() == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize("name", ["maze", "gauntlet"])
def test_west_is_as_near_to_north_as_east_is(name):
    parts = Parts(qd_envs.make_task(name), Settings(measures="direction"))
    novelty = METHODS["ns"](parts).scheduler.archive.novelties["direction"]
    north, east, west = np.array([[0.125], [0.375], [0.875]]) * np.ones(5)
    distances = []
    for other in (east, west):
        novelty.clear()
        distances.append(novelty.scores(novelty.add([north, other]))[0])
    assert distances == pytest.approx([0.25 * 5**0.5] * 2)
