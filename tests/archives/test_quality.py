"""The floor on the objective, and what evolution strategies are told."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ribs.archives import GridArchive

from benchmarks import problem_suite, problems
from ribs_qdhf import DistanceJudge, SpreadArchive, load_archive, save_archive
from ribs_qdhf.archives.learned.improvement import Improvement
from ribs_qdhf.archives.learned.lattice import best_per_cell


@pytest.mark.parametrize("shift", [0, -1000, 1000])
@pytest.mark.parametrize("share", [0.05, 0.3])
def test_junk_is_no_elite_and_reaches_no_fit_or_question(arm, kind, shift, share):
    def judge(*items):
        assert all(rows["objective"].min() > -40_000 for rows in items)
        return DistanceJudge("endpoint")(*items)

    rng, scheduler = np.random.default_rng(0), arm.scheduler(arm.archive(kind), judge=judge)
    for _ in range(20):
        result, wild = arm.task.evaluate(scheduler.ask()), rng.random(30) < share
        features = np.where(wild[:, None], rng.normal(0, 1000, (30, 20)), result.features)
        scheduler.tell(np.where(wild, -50_000, result.objective + shift), features, **result.measures)
        assert np.abs(scheduler.archive.model.mean_).max() <= 1
    assert scheduler.archive.data("objective").min() > -40_000
    assert len(scheduler.archive) > 40


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.1}, {"objective_dtype": np.float32}])
def test_threshold_min_is_a_hard_floor_also_once_saved(arm, kind, options, tmp_path):
    archive, rows = arm.archive(kind, threshold_min=-200, quality=0, **options), arm.rows(200)
    save_archive(tmp_path / "a.npz", archive)
    rows["objective"][:20] = -200
    for each in (archive, load_archive(tmp_path / "a.npz").archive):
        info, good = each.add(**rows), rows["objective"] > -200
        assert not info["status"][~good].any()
        assert info["value"][~good].max() <= info["value"][good].min()
        assert each.data("objective").min() > -200
        assert len(each) > 20


def test_min_quantile_is_set_by_the_first_batch_for_good(tmp_path):
    archive = SpreadArchive(solution_dim=1, feature_dim=1, measure_dim=1, capacity=99, min_quantile=0.75)
    save_archive(tmp_path / "empty.npz", archive)
    archive = load_archive(tmp_path / "empty.npz").archive

    def add(archive, objective):
        points = np.array(objective, float)[:, None]
        archive.add(points, objective, points)
        return sorted(archive.data("objective"))

    assert add(archive, range(100, 109)) == [106, 107, 108]
    save_archive(tmp_path / "a.npz", archive)
    for each in (archive, load_archive(tmp_path / "a.npz").archive):
        assert add(each, range(110, 120)) == [106, 107, 108, *range(110, 120)]
        assert add(each, [105.5, 106.5])[:3] == [106, 106.5, 107]
    with pytest.raises(ValueError, match="min_quantile must be at least 0 and below 1"):
        SpreadArchive(solution_dim=1, feature_dim=1, min_quantile=90)


def filled(quality, objective, seed=0):
    points = np.random.default_rng(seed).uniform(-1, 1, (3000, 2))
    archive = SpreadArchive(solution_dim=2, feature_dim=2, capacity=60, quality=quality, seed=0)
    for batch in np.array_split(points, 60):
        archive.add(batch, objective(batch), batch)
    return archive.data(), points


def cone(points):
    return 10 - np.linalg.norm(points, axis=1)


@given(st.integers(0, 99))
def test_the_highest_quality_is_best_of_n(seed):
    elites, points = filled(1, cone, seed)
    np.testing.assert_array_equal(np.sort(elites["objective"]), np.sort(cone(points))[-60:])


def test_quality_trades_against_spread_step_by_step():
    results = [filled(quality, cone)[0] for quality in (0.5, 0.6, 0.7, 0.8, 0.9, 1)]
    assert (np.diff([each["objective"].mean() for each in results]) > 0).all()
    assert (np.diff([each["solution"].std() for each in results]) < 0).all()


def test_the_lowest_quality_keeps_anything_and_the_default_any_ordinary_range():
    def with_a_pit(points):
        return np.where(points[:, 0] > 0.7, -50_000, 1.0)

    assert (filled(0, with_a_pit)[0]["objective"] < 0).any()
    assert (filled(0.5, with_a_pit)[0]["objective"] < 0).sum() == 0
    for objective in (cone, lambda points: cone(points) - 10, lambda points: points[:, 0]):
        np.testing.assert_equal(filled(0.5, objective)[0], filled(0, objective)[0])


@pytest.mark.parametrize("options", [{"quality": 1.1}, {"learning_rate": 0.5}, {"threshold_min": np.nan}])
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SpreadArchive(solution_dim=2, feature_dim=2, **options)


@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 300))
def test_the_best_of_each_cell(seed, axes, count):
    rng = np.random.default_rng(seed)
    points, objective = rng.normal(size=(count, axes)).astype(np.float32), rng.normal(size=count)
    best = {tuple(np.floor(points[row] * 2.0 + 0.5) + 0): row for row in objective.argsort()}
    assert sorted(best_per_cell(points, objective, 0.5)) == sorted(best.values())


@pytest.mark.parametrize("options", [{"learning_rate": 0.2, "threshold_min": -1.0}, {}])
def test_improvement_is_the_weighted_mean_of_five_stock_grids(options):
    rng, widths, weights = np.random.default_rng(0), 0.16 * 2 ** np.arange(5), 0.9 ** np.arange(5)
    grids = [
        GridArchive(solution_dim=2, dims=(101, 101), ranges=[(-50.5 * w, 50.5 * w)] * 2, **options)
        for w in widths
    ]
    improvement = Improvement(options.get("learning_rate", 1), options.get("threshold_min", -np.inf))
    for _ in range(10):
        points, objective = rng.normal(size=(50, 2)), rng.uniform(0, 9, 50)
        expected = [grid.add(points, objective, points) for grid in grids]
        info = improvement.offer(points, objective, width=0.1, floor=0)
        np.testing.assert_array_equal(info["status"], expected[0]["status"])
        np.testing.assert_allclose(
            info["value"], np.average([each["value"] for each in expected], 0, weights)
        )


@pytest.mark.parametrize("strategy", problem_suite.STRATEGIES)
def test_stock_emitters_explore_about_as_well_as_on_the_hand_made_measure(strategy):
    class ShortSphere(problems.Sphere):
        iterations = 200

    stock, *ours = (
        problem_suite.by_emitter(ShortSphere, strategy, kind, 0)[0] for kind in ("stock", "spread", "grid")
    )
    assert min(ours) > 0.7 * stock


@pytest.mark.parametrize("problem", [problems.HeavyTailed, problems.BlowUps])
def test_the_default_beats_best_of_n_on_hostile_features(problem):
    ours, control = (problem_suite.by_method(problem, method, 0)[0] for method in ("qdhf", "best-of-n"))
    assert ours > 1.5 * control


def test_a_cost_whose_optimum_is_at_the_start_does_not_make_the_rest_junk():
    class Centred(problems.Sphere):
        offset, iterations = 100, 300

        def evaluate(self, solutions):
            result = super().evaluate(solutions)
            result.objective[:] = 100 - 2 * (solutions**2).mean(axis=1)
            return result

    everything, final = problem_suite.by_emitter(Centred, "CMA-ME", "grid", 0)
    assert final > 0.8 * everything > 12
