"""The named treatments, on the gauntlet and on a task of a user's own."""

import sys
import tracemalloc

import numpy as np
import pytest

import qd_envs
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
    return Run(task, Settings.for_task(task, method=method, judgments=24, **settings))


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
        sys._clear_internal_caches()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    # Over 16,000 evaluations. Grids that are still filling add a little.
    assert sizes[1] - sizes[0] < 100_000


def test_a_learned_guide_takes_any_judge_and_never_reads_the_measure_that_it_replaces():
    class Scrambled(Bowl):
        def evaluate(self, solutions):
            result = super().evaluate(solutions)
            result.measures["floor"] = np.sin(1000 * solutions[:, :2])
            return result

    def judge(reference, first, second):
        gaps = [np.square(each["solution"] - reference["solution"])[:, :2].sum(1) for each in (first, second)]
        return (gaps[1] < gaps[0]).astype(int)

    settings = Settings("qdhf-frontier", iterations=12, batch_size=50, sigma=0.15, judgments=80)
    plain, scrambled = (Run(task, settings, judge=judge).finish() for task in (Bowl(), Scrambled()))
    np.testing.assert_array_equal(plain.elites()["solution"], scrambled.elites()["solution"])
    along_axes = np.linalg.norm(plain.search.learning.learned_archive.encode_jacobian([[0, 0, 0]])[0], axis=0)
    assert plain.judgments_used == 80
    assert along_axes[2] < 0.2 * along_axes[:2].min()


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
