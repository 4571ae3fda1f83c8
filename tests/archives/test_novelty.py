"""Novelty, local competition and Pareto ranks, against brute force."""

import numpy as np
import pytest
from ribs.archives import GridArchive

from ribs_qdhf.archives.hand_made.novelty import Novelty
from ribs_qdhf.archives.hand_made.novelty_grid import NoveltyGridArchive
from ribs_qdhf.archives.hand_made.populations import FitnessPopulation, NoveltyPopulation
from ribs_qdhf.archives.ranking import pareto_ranks
from ribs_qdhf.archives.sampling import roulette


def distances(points, wrap):
    gaps = np.abs(points[:, None] - points)
    table = np.linalg.norm(np.minimum(gaps, 1 - gaps) if wrap else gaps, axis=2)
    np.fill_diagonal(table, np.inf)
    return table


def brute_novelty(points, wrap, k):
    k = min(k, len(points) - 1)
    return np.sort(distances(points, wrap), axis=1)[:, :k].sum(axis=1) / max(k, 1)


def brute_competition(points, members, objective, wrap, k):
    table = distances(points, wrap)
    radius = np.sort(table, axis=1)[:, min(k, len(points)) - 1]
    shares = []
    for own, row in zip(objective, members, strict=True):
        near = np.isfinite(table[row, members]) & (table[row, members] <= radius[row])
        shares.append(np.mean(objective[near] < own) if near.any() else 1)
    return shares


def brute_ranks(scores):
    dominates = (scores[:, None] >= scores).all(axis=2) & (scores[:, None] > scores).any(axis=2)
    ranks, left, front = np.zeros(len(scores), int), np.ones(len(scores), bool), 0
    while left.any():
        free = left & ~dominates[left].any(axis=0)
        ranks[free], left, front = front, left & ~free, front + 1
    return ranks


@pytest.mark.parametrize("levels", [2, 4, 1024])
@pytest.mark.parametrize(("dim", "wrap", "k"), [(1, False, 1), (2, False, 20), (5, True, 20), (3, True, 70)])
def test_scores_stay_exact_as_members_come_and_go(levels, dim, wrap, k):
    """Few levels make many ties. All are powers of two, so that float32 ties are float64 ties."""
    rng = np.random.default_rng([levels, dim])
    novelty = Novelty([(-2, 6)] * dim, wrap=wrap, neighbors=k, history=0)
    points, ids = np.empty((0, dim)), np.empty(0, int)
    for size in [1, 1, 0, 3, 200, *rng.integers(0, 90, 25)]:
        new = rng.integers(levels, size=(size, dim)) / levels
        points, ids = np.vstack([points, new]), np.r_[ids, novelty.add(8 * new - 2)]
        np.testing.assert_allclose(novelty.scores(ids), brute_novelty(points, wrap, k), rtol=1e-5)
        some = rng.permutation(len(ids))[: len(ids) // 2 + 1]
        objective = rng.integers(5, size=len(some)).astype(float)
        expected = brute_competition(points, some, objective, wrap, k)
        np.testing.assert_allclose(novelty.local_competition(ids[some], objective), expected)
        stays = (rng.random(len(ids)) > rng.choice([0.05, 0.2, 0.7])) | (ids == ids[0])
        novelty.release(ids[~stays])
        points, ids = points[stays], ids[stays]
        np.testing.assert_allclose(novelty.scores(ids), brute_novelty(points, wrap, k), rtol=1e-5)
        assert len(novelty) == len(ids)


class BruteHistory:
    """Every point ever added, with a flag for each that is in the history."""

    def __init__(self, dim, k, size):
        self.points, self.kept, self.k, self.size = np.empty((0, dim)), np.empty(0, bool), k, size

    def add(self, new):
        self.points, self.kept = np.vstack([self.points, new]), np.r_[self.kept, np.ones(len(new), bool)]
        return np.arange(len(self.kept) - len(new), len(self.kept))

    def live(self, members):
        return np.union1d(np.flatnonzero(self.kept), members)

    def novelty(self, members):
        scores, live = np.full(len(self.kept), np.nan), self.live(members)
        scores[live] = brute_novelty(self.points[live], False, self.k)
        return scores

    def trim(self, scores):
        kept = np.flatnonzero(self.kept)
        self.kept[kept[np.argsort(-scores[kept])[self.size :]]] = False


@pytest.mark.parametrize(("names", "competes"), [("a", None), ("a", "a"), ("ab", None), ("ab", "b")])
def test_population_keeps_whom_brute_force_keeps(names, competes):
    rng = np.random.default_rng(0)
    novelties = dict.fromkeys(names, Novelty([(0, 1)] * 2, neighbors=5, history=60))
    population = NoveltyPopulation(novelties, local_competition=competes, capacity=30, solution_dim=1, seed=0)
    histories, members = {name: BruteHistory(2, 5, 60) for name in names}, np.empty(0, int)
    objective = rng.random(20 * 16)
    for _ in range(20):
        measures = rng.random((16, 2 * len(names)))
        for at, history in enumerate(histories.values()):
            born = history.add(measures[:, 2 * at : 2 * at + 2])
        members, columns = np.r_[members, born], []
        for name, history in histories.items():
            scores, live = history.novelty(members), history.live(members)
            columns.append(scores[members])
            if name == competes:
                rows = np.searchsorted(live, members)
                columns.append(brute_competition(history.points[live], rows, objective[members], False, 5))
            history.trim(scores)
        ranks = brute_ranks(np.transpose(columns))
        weights = columns[0] if len(columns) == 1 else ranks.max() + 1 - ranks
        members = np.sort(members[np.argsort(weights, kind="stable")[-30:]])

        info = population.add(born[:, None], objective[born], measures)
        np.testing.assert_array_equal(np.sort(population.data("solution")[:, 0]), members)
        np.testing.assert_array_equal(info["status"], 2 * np.isin(born, members))
        np.testing.assert_allclose(info["value"], weights[-16:], rtol=1e-4)


def test_grid_scores_its_elites_against_them_and_the_history():
    rng = np.random.default_rng(1)
    grid = NoveltyGridArchive(
        solution_dim=1, dims=(6, 6), ranges=[(0, 1)] * 2, neighbors=5, history=40, seed=0
    )
    history, elites = BruteHistory(2, 5, 40), np.empty(0, int)
    for _ in range(20):
        measures = rng.random((16, 2)) ** 2
        born = history.add(measures)
        history.trim(history.novelty(np.r_[elites, born]))
        grid.add(born[:, None], rng.integers(9, size=16), measures)
        elites = grid.data("solution")[:, 0].astype(int)
        np.testing.assert_allclose(grid.novelty(), history.novelty(elites)[elites], rtol=1e-4)
    drawn = grid.sample_elites(100_000)["solution"]
    np.testing.assert_allclose(
        (drawn == elites).mean(axis=0), grid.novelty() / grid.novelty().sum(), atol=0.004
    )


@pytest.mark.parametrize("columns", [1, 2, 3, 5])
@pytest.mark.parametrize("levels", [1, 3, 10**9])
def test_pareto_ranks(columns, levels):
    for rows in (0, 1, 64, 200):
        scores = np.random.default_rng(rows).integers(levels, size=(rows, columns)) - 1.5
        np.testing.assert_array_equal(pareto_ranks(scores), brute_ranks(scores))


def test_roulette():
    rng, weights = np.random.default_rng(0), np.array([0.0, 1, 0, 3, 0])
    np.testing.assert_allclose(
        np.bincount(roulette(rng, weights, 50_000), minlength=5), weights * 12_500, rtol=0.03
    )
    assert set(roulette(rng, weights, 2, replace=False)) == {1, 3}
    assert (
        set(roulette(rng, weights, 5, replace=False)) == set(roulette(rng, 0 * weights, 99)) == set(range(5))
    )


def test_fitness_population_keeps_the_best_and_among_equals_the_newest():
    population = FitnessPopulation(solution_dim=1, measure_dim=0, capacity=3, seed=0)
    with pytest.raises(IndexError):
        population.sample_elites(1)
    population.add([[0], [1], [2], [3]], [-5, -2, -2, 4], np.empty((4, 0)))
    assert population.add_single([4], -2, [])["status"] == 2
    assert sorted(population.data("solution")[:, 0]) == [2, 3, 4]
    assert (population.stats.obj_max, population.stats.qd_score, population.best_elite["solution"]) == (
        4,
        0,
        3,
    )


def test_a_refused_batch_changes_nothing_and_clear_forgets_everything():
    rng = np.random.default_rng(0)
    population = NoveltyPopulation({"a": Novelty([(0, 1)])}, solution_dim=1, capacity=8)
    batch = rng.random((20, 1)), rng.random(20), rng.random((20, 1))
    first = population.add(*batch)
    with pytest.raises(ValueError, match="measures must be finite"):
        population.add([[0]], [0], [[np.nan]])
    assert len(population.novelties["a"]) == 20
    population.clear()
    np.testing.assert_equal(population.add(*batch), first)


def test_far_outliers_are_the_most_novel():
    novelty = Novelty([(0, 1)] * 2, neighbors=1)
    scores = novelty.scores(novelty.add([[0, 0], [0, 0.5], [1e300, -1e300]]))
    assert scores[0] == scores[1] == 0.5 < scores[2] < np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("thresholds", [{}, {"learning_rate": 0.3, "threshold_min": -1}])
def test_a_novelty_grid_keeps_and_reports_what_pyribs_grid_does(dtype, thresholds):
    rng = np.random.default_rng(0)
    options = {"solution_dim": 1, "dims": (5, 4), "ranges": [(0, 1)] * 2, "dtype": dtype, **thresholds}
    options |= {"extra_fields": {"note": ((), int)}, "qd_score_offset": -5}
    ours, stock = NoveltyGridArchive(**options), GridArchive(**options)
    for size in rng.integers(1, 30, 40):
        batch = rng.random((size, 1)), rng.normal(size=size).round(1), rng.normal(0.5, 0.3, (size, 2))
        got, expected = (grid.add(*batch, note=np.arange(size)) for grid in (ours, stock))
        for name, values in expected.items():
            np.testing.assert_array_equal(got[name], values, strict=True)
        np.testing.assert_equal([ours.data(), ours.best_elite], [stock.data(), stock.best_elite])
        assert ours.stats == stock.stats
