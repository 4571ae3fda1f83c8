import numpy as np
import pytest
from scipy.special import expit

from ribs_qdhf import TripletMeasure
from ribs_qdhf.measures.likelihood import Answers, Habits
from ribs_qdhf.measures.pca import principal_components
from ribs_qdhf.measures.whole import complexity


def embedding(rows, width, seed=0):
    """Correlated features of unit length, with a spectrum that falls off slowly."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rows, width)) * np.arange(1, width + 1) ** -0.45
    features = features @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def margins(points, triplets):
    reference, closer, farther = points[triplets.T]
    return np.linalg.norm(reference - farther, axis=1) - np.linalg.norm(reference - closer, axis=1)


def softly_judged(truth, count, rng):
    """A judge who is unsure of near ties, as people are."""
    triplets = np.array([rng.choice(len(truth), 3, replace=False) for _ in range(count)])
    logits = margins(truth, triplets)
    keep = rng.random(count) < expit(2 * logits / logits.std())
    return np.where(keep[:, None], triplets, triplets[:, [0, 2, 1]])


@pytest.mark.parametrize("width", [3, 200, 1100])
def test_with_no_answers_it_is_plain_distance(width, agreement):
    features = embedding(300, width) * 7 + 100
    measures = TripletMeasure("auto").fit(features).transform(features)
    assert agreement(measures, features) > 0.975
    spreads = measures.std(axis=0)
    assert (spreads[:-1] >= spreads[1:] * 0.999).all()


def test_items_unlike_the_few_that_it_saw_keep_their_distances(judged, agreement):
    features = np.random.default_rng(0).normal(size=(600, 300))
    model = TripletMeasure("auto").fit(features[:60], judged(features[:60], 25))
    assert agreement(model.transform(features[60:]), features[60:]) > 0.85
    assert model.axes_ > 250


def test_soft_answers_about_an_embedding_never_cost_much_and_then_gain(agreement):
    features, rng = embedding(900, 150), np.random.default_rng(1)
    truth = features @ (np.eye(150) + 0.06 * rng.normal(size=(150, 150))) * np.exp(rng.normal(size=150))
    seen, unseen = slice(400), slice(400, None)
    plain = agreement(features[unseen], truth[unseen])

    def learned(count, measure_dim="auto"):
        model = TripletMeasure(measure_dim).fit(features[seen], softly_judged(truth[seen], count, rng))
        return agreement(model.transform(features[unseen]), truth[unseen])

    for count in (25, 100):
        assert np.mean([learned(count) for _ in range(4)]) > plain - 0.01
    assert learned(3000) > plain + 0.04
    assert learned(100, measure_dim=2) < plain


@pytest.mark.parametrize("axes", [1, 2, 3, 5])
def test_finds_a_few_quiet_directions_and_their_number(judged, agreement, axes):
    features = np.random.default_rng(axes).normal(size=(800, 24)) * np.geomspace(10, 1, 24)
    truth = features[:, -axes:]
    model = TripletMeasure("auto").fit(features[:400], judged(truth[:400], 700))
    assert (model.axes_, model.share_of_few_) == (axes, 1)
    assert agreement(model.transform(features[400:]), truth[400:]) > 0.93


def test_arbitrary_units_are_set_aside(judged, agreement):
    truth = embedding(600, 40)
    features = truth * 10 ** np.random.default_rng(0).uniform(-5, 5, 40) + 1e6
    for triplets in (None, judged(truth, 30)):
        assert agreement(TripletMeasure("auto").fit(features, triplets).transform(features), truth) > 0.8


def test_uneven_units_are_kept_when_the_judge_goes_by_them(judged, agreement):
    features = np.random.default_rng(0).normal(size=(600, 100)) * np.repeat([1, 1e-3], [20, 80])
    model = TripletMeasure("auto").fit(features, judged(features, 60))
    assert agreement(model.transform(features), features) > 0.88


@pytest.mark.parametrize("count", [0, 30, 400])
def test_its_projection_and_jacobian_are_those_of_its_transform(judged, count):
    features = embedding(200, 12)
    model = TripletMeasure("auto").fit(features, judged(features[:, :3], count) if count else None)
    measures, standard = model.transform(features), (features - model.mean_) * model.gain_
    np.testing.assert_allclose(standard @ model.projection_, measures, atol=1e-9)
    step = np.linspace(-1e-6, 1e-6, 12)
    change = model.transform(features[:3] + step) - measures[:3]
    np.testing.assert_allclose(model.jacobian(features[:3]) @ step, change, rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("rows", [np.zeros((9, 4)), np.ones((1, 70)), np.eye(3), np.arange(5.0)[:, None]])
def test_degenerate_features_give_finite_measures(rows):
    triplets = np.random.default_rng(0).integers(len(rows), size=(20, 3))
    for model in (TripletMeasure("auto").fit(rows), TripletMeasure("auto").fit(rows, triplets)):
        assert np.isfinite(model.transform(rows + 1)).all()
        assert np.isfinite(model.sample_measures(rows, 4, np.random.default_rng(0))).all()


def test_other_text_is_no_number_of_axes():
    with pytest.raises(ValueError, match="whole number or 'auto'"):
        TripletMeasure("Auto")


@pytest.mark.parametrize("measure_dim", [2, "auto"])
def test_cant_tell_is_evidence(measure_dim, agreement):
    """This judge only chooses when one item is much closer."""
    gains = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        features, triplets = rng.normal(size=(500, 10)), rng.integers(500, size=(250, 3))
        truth = features @ np.linalg.qr(rng.normal(size=(10, 2)))[0]
        gaps = margins(truth, triplets)
        triplets, ties = np.where(gaps[:, None] > 0, triplets, triplets[:, [0, 2, 1]]), np.abs(gaps) < 1.3
        both = TripletMeasure(measure_dim).fit(features, triplets, ties=ties)
        choices = TripletMeasure(measure_dim).fit(features, triplets[~ties])
        gains.append(np.subtract(*(agreement(each.transform(features), truth) for each in (both, choices))))
    assert min(gains) > 0.01


def test_questions_skipped_at_random_do_no_harm(judged, agreement):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 10))
    triplets, skipped = judged(features[:, :2], 500), rng.random(500) < 0.4
    triplets[skipped, 1:] = rng.permuted(triplets[skipped, 1:], axis=1)
    model = TripletMeasure().fit(features, triplets, ties=skipped)
    assert agreement(model.transform(features), features[:, :2]) > 0.95
    assert model.error_rate_ < 0.04


@pytest.mark.parametrize("habits", [Habits(0.1), Habits(0.1, 0.8, 0.2)])
def test_the_likelihood_adds_up_and_its_slopes_match_differences(habits):
    def terms(margin, tie=False):
        return habits.terms(np.array([margin]), Answers(np.zeros((1, 3)), np.ones(1), np.array([tie])))

    for margin in (-2, 0.3, 4):
        outcomes = [(1, False), (-1, False)] + [(1, True)] * bool(habits.tie_width)
        chances = np.exp([terms(sign * margin, tie).log_likelihood for sign, tie in outcomes])
        nudged = [terms(sign * (margin + 1e-6), tie).log_likelihood for sign, tie in outcomes]
        slopes = (nudged - np.log(chances)) / 1e-6
        assert chances.sum() == pytest.approx(1)
        assert [sign * terms(sign * margin, tie).pull[0] for sign, tie in outcomes] == pytest.approx(
            slopes, abs=1e-5
        )
        assert terms(margin).information[0] == pytest.approx(chances @ slopes**2, abs=1e-5)


@pytest.mark.parametrize("answers", [40, 400])
def test_complexity_matches_the_dense_determinant_of_a_random_design(answers):
    rng = np.random.default_rng(0)
    information = rng.uniform(0, 0.25, answers)
    design = rng.normal(size=(answers, 200)) * np.geomspace(3, 0.03, 200) * np.sqrt(information)[:, None]
    strengths = np.linalg.svd(design, compute_uv=False) ** 2
    determined, log_determinant, _ = complexity((design**2).sum(axis=0), information)
    assert determined == pytest.approx((strengths / (1 + strengths)).sum(), rel=0.03)
    assert log_determinant == pytest.approx(np.log1p(strengths).sum(), rel=0.03)


@pytest.mark.parametrize("most", [10, 100])
def test_principal_components_match_the_svd(most):
    rows = np.random.default_rng(0).normal(size=(10, 30)) * np.geomspace(100, 1, 30)
    axes, _ = principal_components(rows, most)
    np.testing.assert_allclose(np.abs(np.linalg.svd(rows)[2][:5] @ axes[:, :5]), np.eye(5), atol=1e-6)


def test_many_answers_find_quiet_directions_that_a_few_could_not(judged, agreement):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 40)) @ rng.normal(size=(40, 400)) + 3 * rng.normal(size=(2000, 400))
    quiet = np.linalg.svd(features, full_matrices=False)[2][40:]
    truth = features @ quiet.T @ rng.normal(size=(360, 2))
    model = TripletMeasure("auto").fit(features, judged(truth, 8000, flipped=0.1))
    assert agreement(model.transform(features), truth) > 0.8
