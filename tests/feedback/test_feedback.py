from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import distance
from scipy.stats import binomtest

from ribs_qdhf import DistanceJudge, Judgments, NoisyJudge, TripletMeasure, advise
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.feedback.advice import wilson_interval
from ribs_qdhf.feedback.triplet_choice import TripletDeck, most_informative


def questions(triplets):
    return [(reference, min(pair), max(pair)) for reference, *pair in triplets.tolist()]


@given(st.integers(3, 9), st.integers(1, 40))
def test_a_deck_deals_every_question_once(items, hand):
    deck, dealt = TripletDeck(items, np.random.default_rng(hand)), []
    while len(triplets := deck.draw(hand)):
        deck.discard(triplets)
        dealt += questions(triplets)
    assert sorted(dealt) == [
        (r, *pair) for r in range(items) for pair in combinations(range(items), 2) if r not in pair
    ]


def test_chooses_disputed_triplets_with_no_item_twice():
    plausible = np.repeat(10 * np.arange(12.0)[:, None, None], 20, axis=1)
    plausible[[0, 6], ::2] = 500  # Only where these two stand is in doubt.
    candidates = np.array([[3, 4, 9], [1, 0, 5], [2, 0, 10], [7, 6, 11]])
    chosen = most_informative(candidates, plausible, 2).tolist()
    assert sorted(triplet[1] for triplet in chosen) == [0, 6]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_distance_judge_matches_scipy(metric):
    points = np.random.default_rng(0).normal(size=(3, 200, 4))
    between = getattr(distance, metric)
    expected = [between(r, second) < between(r, first) for r, first, second in points.swapaxes(0, 1)]
    items = [{"x": rows.reshape(200, 2, 2)} for rows in points]
    np.testing.assert_array_equal(DistanceJudge("x", metric)(*items), expected)
    assert (DistanceJudge("x", metric)(items[0], items[1], items[1]) == -1).all()


def test_noisy_judge_flips_at_its_rate():
    given = np.tile([0, 1, -1], 5000)
    items = {"solution": given}
    answers = NoisyJudge(lambda *_: given, 0.2, seed=0)(items, items, items)
    assert (answers[2::3] == -1).all()
    assert [answers[0::3].mean(), answers[1::3].mean()] == pytest.approx([0.2, 0.8], abs=0.02)


def advice_on(judged, axes, count, flipped=0.0, width=8):
    rng = np.random.default_rng(1)
    features = rng.normal(size=(400, width))
    truth = features @ np.linalg.qr(rng.normal(size=(width, axes)))[0]
    return advise(Judgments.about(features, judged(truth, count, flipped), np.zeros(count)))


@pytest.mark.parametrize("axes", [1, 2, 4])
def test_advice_counts_the_axes(judged, axes):
    assert advice_on(judged, axes, 1000).axes == axes


def test_advice_says_whether_more_answers_help(judged):
    assert advice_on(judged, 2, 10) is None
    assert advice_on(judged, 2, 300, width=40).more_answers_help
    assert advice_on(judged, 2, 2000).more_answers_help is False


def test_advice_is_honest_about_a_noisy_or_random_judge(judged):
    noisy = advice_on(judged, 2, 1200, flipped=0.2)
    assert noisy.interval[0] < 0.79 < noisy.interval[1]
    assert noisy.judge_error_rate == pytest.approx(0.2, abs=0.05)
    random = advice_on(judged, 2, 400, flipped=0.5, width=100)
    assert random.interval[0] < 0.5 < random.interval[1]


def test_advice_does_not_ask_for_more_when_nearly_all_are_predicted(judged):
    for count in (150, 250, 350):
        advice = advice_on(judged, 1, count, width=3)
        assert advice.accuracy <= 0.98 or advice.more_answers_help is False
    assert advice.accuracy > 0.98


@pytest.mark.parametrize("seed", range(6))
def test_advice_on_a_flawless_judge_with_five_axes_says_nothing_false(judged, seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(400, 8))
    truth = features @ np.linalg.qr(rng.normal(size=(8, 5)))[0]
    advice = advise(Judgments.about(features, judged(truth, 400, seed=seed), np.zeros(400)))
    assert advice.axes in (None, 4, 5, 6)
    assert advice.judge_error_rate < 0.05
    assert advice.accuracy_by_axes[5] > advice.accuracy + 0.1


def test_advice_says_what_it_cannot_tell_yet(judged):
    advice = advice_on(judged, 4, 60, flipped=0.1, width=100)
    assert (advice.axes, advice.judge_error_rate) == (None, None)
    assert advice.more_answers_help is not False
    assert "don't yet show how many axes" in str(advice)


def test_advice_sets_the_measure_beside_plain_distance(judged):
    features = np.random.default_rng(0).normal(size=(300, 60))
    answers = Judgments.about(features, judged(features, 200, flipped=0.1), np.zeros(200))
    fixed, free = advise(answers), advise(answers, "auto")
    assert fixed.plain_accuracy == free.plain_accuracy == pytest.approx(answers.agreement(features).mean())
    assert fixed.favoured_side is None  # These answers were put in order.
    assert fixed.accuracy < 0.7 < free.accuracy
    assert f"plain distance between the features {free.plain_accuracy:.0%}" in str(free)
    assert free.more_answers_help is not False  # It has hardly begun to leave plain distance.


@pytest.mark.parametrize("rate", [0, 0.2])
def test_the_error_rate_is_right_with_wide_features(judged, rate):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(1000, 10))
    features = latent @ rng.normal(size=(10, 400)) + rng.normal(size=(1000, 400))
    triplets = judged(latent[:, :2], 1000, flipped=rate)
    assert TripletMeasure().fit(features, triplets).error_rate_ == pytest.approx(rate, abs=0.05)
    advice = advise(Judgments.about(features, triplets, np.zeros(1000)), "auto")
    assert advice.judge_error_rate == pytest.approx(rate, abs=0.05)


@pytest.mark.parametrize(("answer", "side"), [(0, "first"), (1, "second")])
def test_advice_warns_of_a_judge_that_always_picks_one_side(arm, answer, side):
    scheduler = arm.scheduler(
        judge=lambda reference, *_: np.full(len(reference["solution"]), answer), budget=200
    )
    advice = arm.drive(scheduler).advice()
    assert advice.favoured_side == side
    assert f"always picks the {side}" in str(advice)


def test_advice_describes_the_runs_own_measure(arm, agreement):
    for seed in range(3):
        settings = Settings.for_task(arm.task, method="qdhf-paper", judgments=200, iterations=100, seed=seed)
        run = Run(arm.task, settings).finish()
        low, high = run.search.scheduler.advice().interval
        assert low < agreement(*run.archive.data(["measures", "endpoint"], "tuple")) < high


@pytest.mark.parametrize(("hits", "tries"), [(0, 1), (1, 1), (0, 14), (5, 14), (14, 14), (699, 700)])
def test_the_wilson_interval_is_scipys(hits, tries):
    expected = binomtest(hits, tries).proportion_ci(method="wilson")
    assert wilson_interval(hits, tries) == pytest.approx(tuple(expected), abs=1e-12)
