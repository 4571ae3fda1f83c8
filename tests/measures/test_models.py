import pickle

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from ribs_qdhf import AutoencoderMeasure, HingeTripletMeasure, PCAMeasure, TorchTripletMeasure, TripletMeasure
from ribs_qdhf.measures.laplace import Laplace


def torch_model(features=6):
    torch.manual_seed(0)
    layers = torch.nn.Linear(features, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2)
    return TorchTripletMeasure(torch.nn.Sequential(*layers).double(), steps=200)


SUPERVISED = {"triplet": TripletMeasure, "hinge": lambda: HingeTripletMeasure(seed=0), "torch": torch_model}
MODELS = SUPERVISED | {"pca": PCAMeasure, "autoencoder": lambda: AutoencoderMeasure(steps=60, seed=0)}


@pytest.fixture
def data(judged):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 6)) @ (np.eye(6) + 0.3 * rng.normal(size=(6, 6)))
    truth = features @ rng.normal(size=(6, 2))
    return features, truth, judged(truth, 600)


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
class TestEveryModel:
    def test_repeats_and_pickles(self, make, data):
        features, _, triplets = data
        measures = make().fit(features, triplets).transform(features)
        again = pickle.loads(pickle.dumps(make().fit(features, triplets)))
        assert measures.shape == (300, 2)
        np.testing.assert_array_equal(again.transform(features), measures)
        np.testing.assert_allclose(again.transform(features[:1]), measures[:1], atol=1e-9)

    def test_ignores_units_and_offsets(self, make, data):
        features, _, triplets = data
        moved = features * np.logspace(-6, 6, 6) + np.logspace(-3, 8, 6)
        expected = make().fit(features, triplets).transform(features)
        np.testing.assert_allclose(make().fit(moved, triplets).transform(moved), expected, atol=2e-3)

    @pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
    def test_constant_features_give_one_point(self, make, data, value):
        constant = np.full((300, 6), value)
        measures = make().fit(constant, data[2]).transform(constant)
        np.testing.assert_allclose(measures, np.broadcast_to(measures[0], (300, 2)), equal_nan=False)

    def test_fits_one_judgment(self, make, data):
        assert np.isfinite(make().fit(data[0][:3], [[0, 1, 2]]).transform(data[0])).all()

    def test_names_bad_input(self, make, data):
        features, _, triplets = data
        with pytest.raises(RuntimeError, match="fit"):
            make().transform(features)
        with pytest.raises(ValueError, match="row 0 has NaN"):
            make().fit(features * np.nan, triplets)
        with pytest.raises(ValueError, match="from 0 to 299"):
            make().fit(features, triplets + 1000)
        with pytest.raises(ValueError, match=r"\(n, 6\).*\(300, 5\)"):
            make().fit(features, triplets).transform(features[:, :5])


@pytest.mark.parametrize("make", SUPERVISED.values(), ids=SUPERVISED)
class TestSupervisedModel:
    def test_recovers_the_judges_measure(self, make, data, agreement):
        features, truth, triplets = data
        assert agreement(make().fit(features, triplets).transform(features), truth) > 0.93

    def test_listens_to_the_weightier_judge(self, make, data, agreement):
        features, truth, triplets = data
        both = np.concatenate([triplets, triplets[:, [0, 2, 1]]])
        model = make().fit(features, both, weights=np.repeat([1, 0.02], 600))
        assert agreement(model.transform(features), truth) > 0.9

    def test_jacobian_matches_differences(self, make, data):
        features, _, triplets = data
        model = make().fit(features, triplets)
        step = 1e-6 * np.arange(1.0, 7)
        change = model.transform(features[:4] + step) - model.transform(features[:4])
        np.testing.assert_allclose(model.jacobian(features[:4]) @ step, change, rtol=1e-3, atol=1e-9)


def test_pca_matches_scikit_learn(data):
    expected = PCA(2).fit_transform(scale(data[0]))
    np.testing.assert_allclose(
        np.abs(PCAMeasure().fit(data[0]).transform(data[0])), np.abs(expected), atol=1e-8
    )


def test_autoencoder_finds_a_plane(agreement):
    rng = np.random.default_rng(0)
    truth = rng.uniform(size=(500, 2))
    features = truth @ rng.normal(size=(2, 12))
    assert agreement(AutoencoderMeasure(seed=0).fit(features).transform(features), truth) > 0.8


def test_torch_model_leaves_the_users_module_and_generator_alone(data):
    module = torch.nn.Linear(6, 2)
    weights, state = module.weight.clone(), torch.get_rng_state()
    TorchTripletMeasure(module, steps=5).fit(data[0], data[2])
    assert torch.equal(module.weight, weights)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("shape", [(5, 12), (12, 5)])
def test_laplace_matches_the_dense_inverse(shape):
    rng = np.random.default_rng(0)
    evidence, vector = rng.normal(size=shape), rng.normal(size=shape[1])
    covariance = np.linalg.inv(np.eye(shape[1]) + evidence.T @ evidence)
    laplace = Laplace(evidence)
    np.testing.assert_allclose(laplace.solve(vector), covariance @ vector)
    np.testing.assert_allclose(laplace.determined(), 1 - covariance.diagonal())
    np.testing.assert_allclose(laplace.log_determinant, -np.linalg.slogdet(covariance)[1])
    np.testing.assert_allclose(np.cov(laplace.sample(100_000, rng).T), covariance, atol=0.015)


@pytest.mark.parametrize("rate", [0, 0.1, 0.25])
def test_estimates_how_often_the_judge_is_wrong(data, judged, agreement, rate):
    features, truth, _ = data
    model = TripletMeasure().fit(features, judged(truth, 1500, flipped=rate))
    assert model.error_rate_ == pytest.approx(rate, abs=0.05)
    assert model.is_linear_
    assert agreement(model.transform(features), truth) > 0.94


def test_does_not_overfit_500_features_with_50_answers(judged, agreement):
    rng = np.random.default_rng(0)
    paths = rng.normal(size=(1200, 250, 2)).cumsum(axis=1)
    features, truth = paths.reshape(1200, 500), paths[:, -1]
    model = TripletMeasure().fit(features[:200], judged(truth[:200], 50))
    assert agreement(model.transform(features[200:]), truth[200:]) > 0.78


def test_finds_two_features_among_200(judged, agreement):
    features = np.random.default_rng(0).normal(size=(1500, 200))
    truth = features[:, [17, 120]]
    model = TripletMeasure().fit(features[:500], judged(truth[:500], 300))
    assert agreement(model.transform(features[500:]), truth[500:]) > 0.93


def test_bends_when_the_measure_is_not_linear(judged, agreement):
    rng = np.random.default_rng(0)
    features = rng.uniform([1, -3], [3, 3], (600, 2))
    truth = features[:, :1] * np.column_stack([np.cos(features[:, 1]), np.sin(features[:, 1])])
    triplets = judged(truth, 800)
    bent, straight = (TripletMeasure(nonlinear=option).fit(features, triplets) for option in (True, False))
    assert not bent.is_linear_
    assert (
        agreement(bent.transform(features), truth)
        > 0.93
        > 0.85
        > agreement(straight.transform(features), truth)
    )

    step = np.array([1e-6, -2e-6])
    change = bent.transform(features[:5] + step) - bent.transform(features[:5])
    np.testing.assert_allclose(bent.jacobian(features[:5]) @ step, change, rtol=1e-3, atol=1e-8)

    # Far-off rows move the mean and variance, under which an update must still start from the same map.
    bent.update(np.concatenate([features, features + 5]), triplets)
    assert agreement(bent.transform(features), truth) > 0.93


def test_a_bent_measure_goes_on_outward_past_the_judged_range(judged):
    features = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    truth = np.column_stack([np.sinh(3 * features[:, 0]) / 5, np.abs(features[:, 1]) * 3])
    model = TripletMeasure().fit(features, judged(truth, 800))
    ray = model.transform(np.column_stack([np.zeros(5), [0, 0.9, 1.1, 1.3, 1.5]]))
    assert (np.diff(np.linalg.norm(ray - ray[0], axis=1)) > 0).all()


def test_many_judgments_on_many_features(judged, agreement):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1000, 150))
    truth = features @ rng.normal(size=(150, 2))
    assert agreement(TripletMeasure().fit(features, judged(truth, 5000)).transform(features), truth) > 0.96


def test_more_axes_than_features(judged, agreement):
    features = np.random.default_rng(0).normal(size=(100, 1))
    for model in (TripletMeasure(3), PCAMeasure(3)):
        assert agreement(model.fit(features, judged(features, 200)).transform(features), features) > 0.99


AWKWARD = {
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "rare flags": lambda rng, shape: (rng.random(shape) < 0.03).astype(float),
    "copies of one column": lambda rng, shape: np.repeat(rng.normal(size=(shape[0], 1)), shape[1], axis=1),
    "three distinct rows": lambda rng, shape: rng.normal(size=(3, shape[1]))[rng.integers(3, size=shape[0])],
    "a smooth path": lambda rng, shape: rng.normal(size=shape).cumsum(axis=1).cumsum(axis=1),
}


@pytest.mark.parametrize("make", AWKWARD.values(), ids=AWKWARD)
@pytest.mark.parametrize(("width", "flipped"), [(1, 0.5), (7, 0.3), (300, 0)])
def test_awkward_features_give_finite_measures(judged, make, width, flipped):
    rng = np.random.default_rng(0)
    features = make(rng, (200, width))
    triplets = judged(features[:, -2:], 260, flipped)
    model = TripletMeasure().fit(features, triplets[:130]).update(features, triplets)
    assert np.isfinite(model.sample_measures(make(rng, (20, width)), 4, rng)).all()


@pytest.mark.parametrize(
    "warp", [lambda x: np.exp(3 * x), lambda x: -np.exp(-2 * x), lambda x: np.sinh(3 * x)]
)
def test_heavy_tails_are_pulled_in_when_that_explains_the_answers(warp, judged, agreement):
    truth, fresh = np.random.default_rng(0).normal(size=(2, 400, 6))
    triplets = judged(truth[:, :2], 110)  # Too few for bumps to be tried.
    model = TripletMeasure().fit(warp(truth), triplets)
    linear = TripletMeasure(nonlinear=False).fit(warp(truth), triplets)
    scores = [agreement(each.transform(warp(fresh)), fresh[:, :2]) for each in (model, linear)]
    assert scores[0] > max(0.88, scores[1] + 0.08)
    model.update(warp(np.vstack([truth, fresh + 1])), triplets)
    assert agreement(model.transform(warp(fresh)), fresh[:, :2]) > 0.88


def test_heavy_tails_stay_when_the_judge_sees_them(judged):
    features = np.exp(1.5 * np.random.default_rng(0).normal(size=(400, 4)))
    assert TripletMeasure().fit(features, judged(features[:, :2], 300)).is_linear_


def test_the_measure_is_linear_nearby_and_levels_off_far_beyond_what_was_judged(judged):
    features = np.random.default_rng(0).uniform(-1, 1, (300, 3))
    model = TripletMeasure().fit(features, judged(features[:, :2], 200))
    along = np.outer([0, 1, 1.8, 10, 1e6], [1, 0, 0])
    _, one, near, far, wild = np.linalg.norm(model.transform(along) - model.transform(along[:1]), axis=1)
    assert near == pytest.approx(1.8 * one)
    assert near < far < wild < 12 * one
    slope = (model.transform(along[3:4] + np.array([1e-4, 0, 0])) - model.transform(along[3:4])) / 1e-4
    np.testing.assert_allclose(model.jacobian(along[3:4])[..., 0], slope, rtol=1e-3)
