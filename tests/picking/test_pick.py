import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist, squareform

from ribs_qdhf import DistanceJudge, Judgments, TripletMeasure, pick
from ribs_qdhf.picking import selection
from ribs_qdhf.picking.canonical import row_hashes
from ribs_qdhf.picking.measuring import points_of

seeds = st.integers(0, 10**6)


def judge_by(truth):
    def judge(*items):
        return DistanceJudge("truth")(*({"truth": truth[each["solution"]]} for each in items))

    return judge


def nearest_gap(points):
    return np.sort(squareform(pdist(points)), axis=1)[:, 1].mean()


@given(seeds, st.integers(1, 40), st.sampled_from([0, 0.5, 1]), st.booleans())
def test_neither_order_nor_copies_change_the_picks(seed, k, quality, with_ties):
    rng = np.random.default_rng(seed)
    features, objective = rng.normal(size=(300, 5)), rng.normal(size=300)
    if with_ties:
        features, objective = features.round(), objective.round()
    picked = pick(features, objective, k, quality=quality)
    rows = rng.permutation(np.concatenate([np.arange(300), rng.integers(20, size=200)]))
    again = rows[pick(features[rows], objective[rows], k, quality=quality)]
    np.testing.assert_equal((features[again], objective[again]), (features[picked], objective[picked]))
    assert len(np.unique(features[picked] + 0, axis=0)) == k
    assert (np.diff(objective[picked]) <= 0).all()


def test_nor_does_the_order_with_a_judge_or_with_given_answers(judged):
    rng = np.random.default_rng(0)
    features, objective, rows = rng.normal(size=(200, 6)), rng.normal(size=200), rng.permutation(200)
    triplets = judged(features[:, :2], 40)

    def picks(rows):
        given = Judgments.about(features[rows], np.argsort(rows)[triplets[rng.permutation(40)]], np.zeros(40))
        judge = judge_by(features[rows, :2])
        return rows[
            pick(features[rows], objective[rows], 15, judge=judge, budget=30, judgments=given, seed=1)
        ]

    assert picks(rows).tolist() == picks(np.arange(200)).tolist()


@given(seeds)
def test_the_lazy_greedy_pass_equals_a_plain_one(seed):
    rng = np.random.default_rng(seed)
    points, rows, merit = rng.normal(size=(400, 7)), rng.permutation(400)[:350], rng.normal(size=350) / 3
    taken = [5]
    for _ in range(39):
        with np.errstate(divide="ignore"):
            gains = merit + np.log(cdist(points[rows], points[rows[taken[:10]]]).min(axis=1))
        gains[taken] = -np.inf
        taken.append(gains.argmax())
    assert selection._greedy(points, rows, merit, 5, 10, 40, 1.0).tolist() == taken


@given(seeds, st.integers(2, 12))
def test_no_single_swap_would_raise_the_sum(seed, k):
    rng = np.random.default_rng(seed)
    points, merit = rng.normal(size=(24, 3)), rng.normal(size=24) / 3

    def total(picks):
        logs = np.sort(squareform(np.log(pdist(points[picks]))) + np.diag([np.inf] * k), axis=1)[:, :-1]
        return (merit[picks] + (logs[:, 0] + logs.mean(axis=1)) / 2).sum()

    picks = selection._swapped(selection._log_distances(points), merit, k).tolist()
    others = [[*picks[:at], new, *picks[at + 1 :]] for at in range(k) for new in set(range(24)) - set(picks)]
    assert total(picks) >= max(map(total, [*others, list(range(k))])) - 1e-5


@given(seeds, st.integers(2, 11), st.integers(1, 40))
def test_log_distances_hold_for_near_copies_too(seed, count, width):
    points = np.random.default_rng(seed).normal(size=(count, width)) + 100
    points[1] = points[0] + 1e-9
    logs = squareform(selection._log_distances(points), checks=False)
    np.testing.assert_allclose(logs, np.log(pdist(points)), atol=1e-5)


def test_it_takes_the_best_of_each_cluster_though_one_cluster_has_all_the_best():
    rng = np.random.default_rng(0)
    cluster = np.arange(600) % 6
    features = np.eye(6)[cluster] + rng.normal(size=(600, 6)) / 100
    objective = rng.random(600) + (cluster == 0)
    picked = pick(features, objective, 6)
    assert sorted(cluster[picked]) == list(range(6))
    assert (objective - (cluster == 0))[picked].min() > 0.8


def test_quality_trades_spread_for_the_objective_up_to_the_best_alone():
    features = np.random.default_rng(0).normal(size=(2000, 4))
    objective = -(features**2).sum(axis=1)
    picks = [pick(features, objective, 30, quality=quality) for quality in (0, 0.3, 0.5, 0.8, 1)]
    assert (np.diff([objective[rows].mean() for rows in picks]) > 0).all()
    assert (np.diff([nearest_gap(features[rows]) for rows in picks]) < 0).all()
    assert picks[-1].tolist() == np.argsort(-objective)[:30].tolist()


def test_near_copies_of_the_best_and_wild_junk_stay_out():
    rng = np.random.default_rng(0)
    features, objective = rng.normal(size=(500, 20)), rng.normal(size=500)
    features[:30], objective[:30] = features[0] + rng.normal(size=(30, 20)) / 1000, 6
    features[-50:], objective[-50:] = features[-50:] * 1000, -50_000
    picked = pick(features, objective, 20)
    assert ((picked < 30).sum(), (picked >= 450).sum()) == (1, 0)


@pytest.mark.parametrize(("dtype", "unit"), [(np.float32, 1e25), (np.float32, 1e-25), (np.float64, 1e-100)])
def test_units_do_not_matter(dtype, unit):
    rng = np.random.default_rng(0)
    features, objective = rng.normal(size=(300, 8)), rng.normal(size=300)
    scaled = pick((features * unit).astype(dtype), objective * unit, 20)
    plain = pick(features, objective, 20)
    assert objective[scaled].mean() == pytest.approx(objective[plain].mean(), abs=0.15)
    assert nearest_gap(features[scaled]) == pytest.approx(nearest_gap(features[plain]), rel=0.05)


def test_a_judge_who_cares_for_quiet_features_gains_most_of_what_knowing_them_would():
    gaps, objectives = [], []
    for rng in map(np.random.default_rng, range(4)):
        truth, objective = rng.random((800, 2)), rng.normal(size=800)
        features = np.hstack([truth / 10, rng.normal(size=(800, 10))])
        judged = pick(features, objective, 16, judge=judge_by(truth), budget=100, seed=0)
        picks = pick(features, objective, 16), judged, pick(truth, objective, 16)
        gaps.append([nearest_gap(truth[rows]) for rows in picks])
        objectives.append([objective[rows].mean() for rows in picks])
    plain, judged, knowing = np.mean(gaps, axis=0)
    assert judged - plain > (knowing - plain) / 2 > 0
    assert np.mean(objectives, axis=0)[1] > np.mean(objectives, axis=0)[0] - 0.05


def test_a_judge_who_can_never_tell_changes_nothing_and_keeps_to_the_budget():
    features, asked = np.random.default_rng(0).normal(size=(50, 3)), []

    def judge(reference, first, second):
        asked.extend(reference["solution"])
        return np.full(len(reference["solution"]), -1)

    picked = pick(features, None, 5, judge=judge, budget=25, seed=0)
    assert len(asked) == 25
    assert nearest_gap(features[picked]) > 0.9 * nearest_gap(features[pick(features, None, 5)])


def test_a_judge_without_a_budget_is_pointed_out():
    with pytest.warns(UserWarning, match="asked nothing"):
        assert pick(np.eye(3), [1, 3, 2], 1, judge=DistanceJudge("features")).tolist() == [1]


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_a_handful_of_items_with_a_judge(count):
    rows = pick(np.arange(count)[:, None] ** 2, None, count, judge=DistanceJudge("features"), budget=50)
    assert sorted(rows) == list(range(count))


def test_every_different_row_can_be_picked_and_the_best_copy_stands_for_the_rest():
    assert pick([[0, 1], [-0.0, 1], [2, 3], [0, 1]], [1, 5, 3, 2], 2).tolist() == [1, 2]
    assert pick([[7]], None, 1).tolist() == [0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axes", ["auto", 2])
def test_many_rows_get_the_models_own_distances(dtype, axes, judged):
    rng = np.random.default_rng(0)
    features, rows = (3 + rng.normal(size=(20_000, 60))).astype(dtype), rng.permutation(20_000)[:19_000]
    features[:, 5], features[-500:] = 1, features[-500:] * 50
    model = TripletMeasure(axes).fit(features[:200], judged(features[:200], 50))
    assert model.is_linear_
    assert (model.axes_ > 30) == (axes == "auto")  # Those take the triangular product.
    expected, points = model.transform(features[rows]), points_of(model, features, rows)
    np.testing.assert_allclose(
        cdist(points, points[:20]), cdist(expected, expected[:20]), atol=1e-4 * expected.std()
    )


def test_rows_of_zeros_and_ones_have_different_hashes():
    bits = ((np.arange(2**18)[:, None] >> np.arange(18)) & 1).astype(np.float32)
    assert len(np.unique(row_hashes(bits))) == len(bits)


def test_the_features_are_not_copied():
    features = np.random.default_rng(0).standard_normal((20_000, 384), np.float32)
    pick(features[:100], None, 10)
    tracemalloc.start()
    pick(features, features[:, 0], 30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.nbytes / 5


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"k": 5}, "k is 5, but there are only 3 items, not counting 1 cop"),
        ({"k": 0}, "k must be a whole number"),
        ({"features": [[0, 1], [2, np.nan], [1, 1], [3, 3]]}, "row 1 has NaN"),
        ({"features": np.array([[0], [2], [1], [np.inf]], np.float32)}, "row 3 has NaN or infinity"),
        ({"features": [[0, 1], [2], [1, 1], [3, 3]]}, "table of numbers"),
        ({"features": [1, 2, 3, 4]}, r"shape \(n, feature_dim\)"),
        ({"objective": [1, 2]}, r"objective with shape \(4,\)"),
        ({"quality": 2}, "from 0 to 1"),
        ({"budget": 10}, "no judge to ask"),
        ({"judge": DistanceJudge("colour"), "budget": 3}, "reads .'colour'"),
        ({"judgments": Judgments.about(np.eye(3), [[0, 1, 2]], [0])}, "features of the judgments"),
    ],
)
def test_bad_input_is_named(changed, message):
    with pytest.raises(ValueError, match=message):
        pick(**{"features": [[0, 1], [0, 1], [1, 1], [3, 3]], "objective": None, "k": 2, **changed})
