import numpy as np
import pytest
from ribs import emitters
from ribs.archives import GridArchive
from scipy.spatial.distance import pdist

from ribs_qdhf import (
    DistanceJudge,
    JudgeError,
    MultiMeasureArchive,
    QDHFScheduler,
    SpreadArchive,
    TripletMeasure,
    load_archive,
    save_archive,
)


def search(features_of, judge, width, budget, *, seed=0, iterations=30, **options):
    archive = SpreadArchive(solution_dim=8, feature_dim=width, capacity=150, seed=seed, measure_dim="auto")
    start = np.random.default_rng(seed).normal(size=(100, 8))
    emitter = emitters.GaussianEmitter(archive, sigma=0.3, initial_solutions=start, batch_size=30, seed=seed)
    scheduler = QDHFScheduler(
        archive, [emitter], judge=judge, budget=budget, iterations=iterations, seed=seed, **options
    )
    for _ in range(iterations):
        scheduler.tell(None, features_of(scheduler.ask()))
    return scheduler


def by_first(axes):
    return lambda *items: DistanceJudge("x")(*({"x": rows["solution"][:, :axes]} for rows in items))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_the_archive_takes_as_many_axes_as_the_judge_has(axes, agreement):
    archive = search(np.copy, by_first(axes), 8, 400).archive
    elites = archive.data()
    assert (
        archive.measure_dim == elites["measures"].shape[1] == max(axes, 2)
    )  # One could never find a second.
    assert agreement(elites["measures"], elites["solution"][:, :axes]) > 0.93
    assert archive.reserve.data()["measures"].shape[1] == archive.measure_dim


def test_it_spreads_by_the_whole_distance_with_the_widest_axes_first():
    mixing = np.random.default_rng(0).normal(size=(8, 300))
    archive = search(lambda x: np.tanh(x @ mixing), DistanceJudge("features"), 300, 80).archive
    elites = archive.data()
    ratios = pdist(elites["measures"]) / pdist(archive.model.transform(elites["features"]))
    assert archive.measure_dim >= 8
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-6)
    assert elites["measures"].std(axis=0)[:2].min() > elites["measures"].std(axis=0)[8:].max()
    found = archive.retrieve(elites["measures"][:9] + 1e-3)[1]
    np.testing.assert_array_equal(found["solution"], elites["solution"][:9])


def test_a_near_copy_cannot_pass_as_different_before_any_fit():
    archive = SpreadArchive(solution_dim=1, feature_dim=40, capacity=40, measure_dim="auto")
    corners = np.eye(40)
    archive.add(np.zeros((80, 1)), np.repeat([1, 2], 40), features=np.vstack([corners, corners * 1.01]))
    assert sorted(archive.data("features").argmax(axis=1)) == list(range(40))
    assert (archive.data("objective") == 2).all()


@pytest.mark.parametrize("budget", [0, 20, 300])
def test_it_is_saved_whole(tmp_path, budget):
    archive = search(np.tanh, by_first(2), 8, budget, iterations=8).archive
    save_archive(tmp_path / "archive.npz", archive)
    loaded = load_archive(tmp_path / "archive.npz").archive
    fresh = np.random.default_rng(1).normal(size=(50, 8))
    for each in (archive, loaded):
        each.add(fresh, None, features=np.tanh(fresh))
        each.remeasure(TripletMeasure("auto").fit(fresh[:, [0, 1, 2] * 2 + [0, 0]]))
    np.testing.assert_equal(loaded.data(), archive.data())


def test_evolution_strategies_and_a_result_archive_follow_the_axes(arm, agreement):
    archive, result = (arm.archive("spread", measure_dim="auto") for _ in range(2))
    strategy = emitters.EvolutionStrategyEmitter(archive, x0=np.zeros(10), sigma0=0.5, batch_size=30, seed=0)
    arm.drive(arm.scheduler(archive, [strategy], result, budget=200))
    assert result.measure_dim == archive.measure_dim < 20
    assert agreement(*result.data(["measures", "endpoint"], "tuple")) > 0.9


def test_what_needs_a_fixed_number_of_axes_says_so(arm):
    archive = arm.archive("spread", measure_dim="auto")
    grid = GridArchive(solution_dim=10, dims=[5, 5], ranges=[(-1, 1)] * 2)
    directed = emitters.EvolutionStrategyEmitter(archive, x0=np.zeros(10), sigma0=1, ranker="rd")
    for build, message in [
        (lambda: arm.scheduler(archive, None, grid), "result archive must be"),
        (lambda: arm.scheduler(archive, [directed]), "RandomDirectionRanker needs a fixed measure_dim"),
        (lambda: MultiMeasureArchive({"learned": archive, "grid": grid}), "needs a fixed measure_dim"),
        (lambda: arm.archive("spread", model=TripletMeasure("auto")), "measure_dim='auto'"),
    ]:
        with pytest.raises(ValueError, match=message):
            build()


def test_a_judge_that_often_fails_is_asked_as_many_random_triplets(arm):
    rng = np.random.default_rng(0)

    def flaky(*items):
        if rng.random() < 0.3:
            raise ConnectionError
        return DistanceJudge("endpoint")(*items)

    steady, scheduler = arm.drive(arm.scheduler(budget=200)), arm.scheduler(judge=flaky, budget=200)
    failures = 0
    for _ in range(20):
        result, iteration = arm.task.evaluate(scheduler.ask()), scheduler.iteration
        while scheduler.iteration == iteration:
            try:
                scheduler.tell(result.objective, result.features, **result.measures)
            except JudgeError:
                failures += 1
    assert failures > 5
    assert [fit.held_out for fit in scheduler.history] == [fit.held_out for fit in steady.history]
    assert scheduler.judgments.at_random.sum() == steady.judgments.at_random.sum()


def test_a_judge_that_goes_by_class_is_asked_what_it_can_answer():
    def kind(solutions):
        return (solutions[:, :3] > 0) @ [1, 2, 4]

    def judge(*items):
        reference, first, second = (kind(rows["solution"]) for rows in items)
        return np.where((first == reference) == (second == reference), -1, second == reference)

    def features_of(solutions):
        return np.hstack([np.tanh(4 * solutions[:, :3]), np.tanh(solutions[:, 3:])])

    def purity(scheduler):
        fresh = np.random.default_rng(9).normal(size=(300, 8))
        same = pdist(kind(fresh)[:, None]) == 0
        distances = pdist(scheduler.archive.encode(features_of(fresh)))
        return np.mean(distances[same][:1000, None] < distances[~same][:1000])

    runs = [search(features_of, judge, 8, 200, seed=seed) for seed in range(3)]
    answers = sum((run.judgments for run in runs[1:]), runs[0].judgments)
    told = answers.answers != -1
    assert told[~answers.at_random].mean() > 1.5 * told[answers.at_random].mean()
    assert np.mean(list(map(purity, runs))) > purity(search(features_of, judge, 8, 0)) + 0.03
