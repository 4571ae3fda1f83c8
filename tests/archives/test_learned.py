import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ribs import visualize
from ribs.archives import GridArchive
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from scipy.stats import ortho_group

from ribs_qdhf import LearnedMeasureArchive, SpreadArchive, plot_archive
from ribs_qdhf.archives.learned.reserve import Reserve
from ribs_qdhf.archives.ranking import first_best_per_cell
from ribs_qdhf.archives.sampling import parent_chances
from ribs_qdhf.neighbors import PointTree, Spacing


class Projection:
    def __init__(self, matrix):
        self.matrix = matrix

    def fit(self, features, triplets):
        return self

    def transform(self, features):
        return features @ self.matrix


TIP = Projection(np.kron(np.eye(2), np.ones((10, 1))))


def assert_consistent(archive):
    data = archive.data()
    np.testing.assert_allclose(data["measures"], archive.encode(data["features"]), atol=1e-5)
    np.testing.assert_array_equal(archive.retrieve(data["measures"])[1]["solution"], data["solution"])
    assert archive.stats.num_elites == len(data["objective"])
    assert archive.stats.qd_score == pytest.approx(data["objective"].sum(), rel=1e-4)


def test_works_before_any_fit(arm, kind):
    archive = arm.archive(kind)
    rows = arm.rows(5)
    assert archive.encode(rows["features"]).shape == (5, 2)
    assert archive.encode(np.empty((0, 20))).shape == (0, 2)
    assert archive.add(rows["solution"], rows["objective"], rows["features"], endpoint=rows["endpoint"])[
        "status"
    ].any()
    archive.add_single(**{name: values[0] for name, values in arm.rows(1, seed=1).items()})
    archive.add(**arm.rows(0))
    assert_consistent(archive)


def test_a_refit_keeps_distances_and_the_best(arm, kind):
    archive, rows = arm.archive(kind), arm.rows(400)
    archive.add(**rows)
    archive.remeasure(TIP)
    assert_consistent(archive)
    ratios = pdist(archive.data("measures")) / pdist(archive.data("endpoint"))
    np.testing.assert_allclose(ratios, ratios[0])
    assert archive.best_elite["objective"] == rows["objective"].max()


def test_a_refit_gives_what_a_stock_grid_would(arm):
    archive = arm.archive()
    archive.add(**arm.rows(2000))
    before = archive.data()
    archive.remeasure(TIP)
    ranges = list(zip(archive.lower_bounds, archive.upper_bounds, strict=True))
    stock = GridArchive(solution_dim=10, dims=(12, 12), ranges=ranges)
    stock.add(before["solution"], before["objective"], archive.encode(before["features"]))
    np.testing.assert_array_equal(archive.data("solution"), stock.data("solution"))
    np.testing.assert_array_equal(archive.data("index"), stock.data("index"))
    np.testing.assert_allclose(archive.boundaries, stock.boundaries)


def test_axes_keep_their_orientation(arm, kind):
    archive, probe = arm.archive(kind), arm.rows(50, seed=1)["features"]
    archive.add(**arm.rows(400))
    archive.remeasure(TIP)
    archive.remeasure(TIP)
    before = archive.encode(probe)
    archive.remeasure(Projection(7 * TIP.matrix @ ortho_group.rvs(2, random_state=3)))
    np.testing.assert_allclose(archive.encode(probe), before, atol=0.15)


@pytest.mark.parametrize(("reserve", "comes_back"), [(None, True), (0, False)])
def test_displaced_elites_come_back_from_the_reserve(arm, reserve, comes_back):
    archive = arm.archive(reserve=reserve, align=False)
    rows = arm.rows(1000)
    archive.remeasure(TIP, rows["features"])
    archive.add(**rows)
    before = len(archive)
    archive.remeasure(Projection(TIP.matrix * [1, 0]))
    assert len(archive) <= 12
    archive.remeasure(TIP, rows["features"])
    assert (len(archive) == before) == comes_back


@given(st.integers(0, 6), st.lists(st.integers(0, 9), max_size=8))
def test_reserve_holds_the_latest(capacity, batches):
    reserve, sent = Reserve({"solution": np.empty(0, int)}, capacity), []
    for size in batches:
        sent += range(len(sent), len(sent) + size)
        reserve.put({"solution": np.array(sent[len(sent) - size :], int)})
    assert reserve.data()["solution"].tolist() == sent[max(0, len(sent) - capacity) :]


def plane(**options):
    archive = LearnedMeasureArchive(solution_dim=1, feature_dim=2, dims=(10, 10), align=False, **options)
    points = np.random.default_rng(0).uniform(size=(500, 2))
    archive.remeasure(Projection(np.eye(2)), points)
    return archive, points


@pytest.mark.parametrize("factor", [3, 1e9])
def test_bounds_follow_the_data(factor):
    archive, points = plane()
    for batch in (points, points * factor):
        archive.add(batch[:, :1], np.ones(500), batch)
    measures = archive.data("measures")
    assert (archive.lower_bounds <= measures).all()
    assert (measures <= archive.upper_bounds).all()
    assert len(archive) > 90


def test_a_far_outlier_goes_to_the_edge_and_costs_no_elites():
    archive, points = plane()
    archive.add(points[:, :1], np.ones(500), points)
    before = len(archive)
    points[0] = 1e12
    archive.add(points[:8, :1], [2, *[0] * 7], points[:8])
    assert archive.best_elite["index"] == 99
    archive.remeasure(Projection(np.eye(2)))
    assert len(archive) >= 0.8 * before


def test_thresholds_move_with_their_elites():
    archive, points = plane(learning_rate=0.1, threshold_min=0)
    for _ in range(5):
        archive.add(points[:, :1], 1 + points[:, 0], points)
    before = dict(zip(*archive.data(["objective", "threshold"], "tuple"), strict=True))
    archive.remeasure(Projection(np.array([[1, 1], [-1, 1]])))
    assert all(before[elite["objective"]] == elite["threshold"] for elite in archive)


def test_retessellate_counts_each_elite_once(arm):
    archive = arm.archive()
    archive.add(**arm.rows(300))
    archive.retessellate((20, 20))
    assert archive.cells == 400
    assert_consistent(archive)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": np.full((5, 20), np.nan)}, "features must be finite"),
        ({"features": np.zeros((5, 19))}, r"features with shape \(5, 20\), but got shape \(5, 19\)"),
        ({"objective": [1, 2, np.inf, 4, 5]}, "objective must be finite, but row 2"),
        ({"endpoint": np.zeros((5, 3))}, r"endpoint with shape \(5, 2\)"),
        ({"endpoint": [["a", "b"]] * 5}, "Could not read endpoint"),
        ({"colour": np.zeros(5)}, "colour"),
    ],
)
def test_a_bad_add_changes_nothing(arm, kind, change, message):
    archive = arm.archive(kind)
    archive.add(**arm.rows(20))
    before = archive.data()
    with pytest.raises(ValueError, match=message):
        archive.add(**arm.rows(5, seed=1) | change)
    np.testing.assert_equal(archive.data(), before)


def test_a_model_that_gives_nan_changes_nothing(arm, kind):
    archive = arm.archive(kind)
    archive.add(**arm.rows(20))
    before = archive.data()
    with pytest.raises(ValueError, match="model's output must be finite"):
        archive.remeasure(Projection(TIP.matrix * np.nan))
    np.testing.assert_equal(archive.data(), before)
    assert_consistent(archive)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": (10**6, 10**6)}, "at most 10,000,000"),
        ({"dims": 50}, "along each axis"),
        ({"feature_dim": 0}, "feature_dim"),
        ({"ranges": [(0, 1)] * 2}, "feature_dim in their place"),
        ({"model": object()}, "fit"),
    ],
)
def test_bad_arguments(arm, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        arm.archive(**options)


def test_pickles(arm, kind):
    archive = arm.drive(arm.scheduler(arm.archive(kind))).archive
    copy = pickle.loads(pickle.dumps(archive))
    for each in (archive, copy):
        each.add(**arm.rows(50, seed=5))
    np.testing.assert_equal(copy.sample_elites(9), archive.sample_elites(9))


@pytest.mark.parametrize(
    ("kind", "plot"),
    [
        ("grid", visualize.grid_archive_heatmap),
        ("grid", visualize.parallel_axes_plot),
        ("cvt", visualize.cvt_archive_heatmap),
        ("spread", visualize.proximity_archive_plot),
        ("spread", plot_archive),
    ],
)
def test_plots_span_the_objectives(arm, kind, plot):
    archive = arm.drive(arm.scheduler(arm.archive(kind))).archive
    figure, _ = plt.subplots()
    plot(archive)
    objective = archive.data("objective")
    colour_bar = figure.axes[-1]
    limits = [colour_bar.get_xlim(), colour_bar.get_ylim()]
    assert pytest.approx((objective.min(), objective.max())) in limits
    plt.close(figure)


@given(st.integers(0, 999), st.integers(1, 150), st.sampled_from([1, 2, 3, 5, 7, 12, 70]))
def test_spacing_drops_the_worse_of_the_closest_pair(seed, capacity, axes):
    rng = np.random.default_rng(seed)
    points, objective = rng.normal(size=(300, axes)).astype(np.float32), rng.normal(size=300)
    expected = []
    for new in range(300):
        expected.append(new)
        if len(expected) > capacity:
            distances = cdist(points[expected], points[expected]) + np.diag(np.full(capacity + 1, np.inf))
            pair = np.unravel_index(distances.argmin(), distances.shape)
            expected.pop(min(pair, key=lambda at: objective[expected[at]]))
    spacing = Spacing(capacity, axes)
    for batch in np.array_split(np.arange(300), 7):
        spacing.offer(points[batch], objective[batch])
    assert sorted(spacing.objective) == sorted(objective[expected])


@pytest.mark.parametrize(
    ("capacity", "axes", "rounded"),
    [(5000, 2, False), (700, 3, True), (300, 9, False), (400, 8, True), (130, 64, False)],
)
def test_spacing_knows_every_gap_while_its_points_drift(capacity, axes, rounded):
    """Drift empties old leaves, which forces rebuilds. A copy builds other leaves, and must agree."""
    rng = np.random.default_rng(0)
    spacing, held = Spacing(capacity, axes), np.zeros((capacity, axes))
    for step in range(12):
        points = rng.normal(size=(capacity, axes)) * 2**step
        points, objective = points.round() if rounded else points, rng.integers(9, size=capacity)
        copy = pickle.loads(pickle.dumps(spacing))
        slots, holders, *_ = result = spacing.offer(points, objective)
        np.testing.assert_equal(copy.offer(points, objective), result)
        held[slots] = points[holders].astype(np.float32)
        kept = held[: spacing.count]
        np.testing.assert_allclose(spacing.gaps, KDTree(kept).query(kept, [2])[0][:, 0] ** 2, rtol=1e-5)


@pytest.mark.parametrize("capacity", [1, 2, 64, 65, 300])
def test_scanning_agrees_with_boxes_on_ties_and_floors(capacity, monkeypatch):
    def history(most_axes):
        monkeypatch.setattr("ribs_qdhf.neighbors.spacing._MOST_AXES_FOR_BOXES", most_axes)
        rng, spacing = np.random.default_rng(capacity), Spacing(capacity, 5)
        for step, count in enumerate(rng.integers(1, 200, 12)):
            points, objective = (
                rng.integers(3 + step % 2 * 20, size=(count, 5)) / 3,
                rng.integers(9, size=count),
            )
            yield *spacing.offer(points, objective, 2 if step % 5 == 4 else -np.inf), spacing.gaps.copy()

    np.testing.assert_equal(list(history(0)), list(history(9)))


@pytest.mark.parametrize("ranks", [1, 4, [1, 3], 60])
def test_a_point_tree_with_many_axes_matches_scipy(ranks):
    points, queries = np.random.default_rng(0).normal(size=(2, 50, 30)) + 1e6
    for ours, theirs in zip(
        PointTree(points).nearest(queries, ranks), KDTree(points).query(queries, ranks), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)


@given(st.integers(0, 999), st.integers(0, 60))
def test_the_best_per_cell_is_what_a_stock_grid_keeps(seed, count):
    rng = np.random.default_rng(seed)
    cells, objective = rng.integers(9, size=count), rng.integers(4, size=count)
    stock = GridArchive(solution_dim=1, dims=[9], ranges=[(0, 9)])
    stock.add(np.arange(count)[:, None], objective, cells[:, None] + 0.5)
    assert first_best_per_cell(cells, objective).tolist() == stock.data("solution")[:, 0].tolist()


def test_parent_chances_follow_their_formula():
    room, draws = np.array([1, 1, 2, 1, 1e9], np.float32), np.array([0.0, 1, 0, 0, 9])
    weights = np.array([1, 1 / 8, 2, 1, 1e4 / 1000])
    expected = 0.8 * weights / weights.sum() + [0, 0, 0.2, 0, 0]
    np.testing.assert_allclose(parent_chances(room, draws, np.array([0.0, 1, 7, 2, 3])), expected)


def spread_plane(**options):
    archive = SpreadArchive(solution_dim=2, feature_dim=2, capacity=100, seed=0, align=False, **options)
    archive.remeasure(Projection(np.eye(2)), np.random.default_rng(0).uniform(size=(99, 2)))
    return archive


def test_spread_is_even_though_the_offers_are_not():
    archive, rng = spread_plane(), np.random.default_rng(0)
    points = rng.uniform(size=(20_000, 2)) ** 3
    archive.add(points, rng.uniform(size=20_000), points)
    quadrants = np.histogram2d(*archive.data("solution").T, bins=2, range=[(0, 1)] * 2)[0]
    assert len(archive) == 100
    assert quadrants.min() >= 15  # Of the offers, 4% fall in the emptiest.


def test_spread_retrieves_the_nearest_elite():
    archive = spread_plane()
    archive.add([[0, 0], [1, 1]], [3, 4], [[0, 0], [1, 1]])
    found, elite = archive.retrieve_single(archive.encode([[0.7, 0.6]])[0])
    assert (found, elite["objective"]) == (True, 4)


def test_spread_reports_status_and_value():
    archive = spread_plane()
    info = archive.add(np.zeros((3, 2)), [1, 3, 2], np.zeros((3, 2)))
    assert (info["status"].tolist(), info["value"].tolist(), len(archive)) == ([2, 1, 0], [1, 2, -1], 1)


@pytest.mark.parametrize(
    ("selection", "low", "high"), [("regions", 5, 500), ("frontier", 5, 500), ("uniform", 0, 4)]
)
def test_selection_by_regions_favours_newcomers(selection, low, high):
    archive = spread_plane(selection=selection)
    points = np.indices((9, 11)).reshape(2, -1).T / 10
    archive.add(points, None, points)
    for _ in range(100):
        archive.sample_elites(20)
    archive.add_single([7, 7], 0, [0.9, 0.5])
    assert low <= (archive.sample_elites(100)["solution"][:, 0] == 7).sum() <= high
    assert len(set(archive.sample_elites(100, replace=False)["index"])) == 100
