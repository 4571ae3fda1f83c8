"""The alignment estimate, on data whose answer is known."""

import numpy as np
import pytest

from ribs_qdhf.alignment import estimate_alignment


@pytest.mark.parametrize("rho", [0.0, 0.5, 0.9, 1.0])
def test_explained_is_the_true_share_of_rank_variance(rho):
    signal, noise, unrelated = np.random.default_rng(0).normal(size=(3, 30_000))
    quality = np.exp(5 * (rho * signal + np.sqrt(1 - rho**2) * noise))
    found = estimate_alignment(np.column_stack([signal, 1e6 * unrelated]), quality)
    assert found.explained == pytest.approx(6 / np.pi * np.arcsin(rho**2 / 2), abs=0.02)


def test_copies_of_a_point_do_not_predict_themselves():
    rng = np.random.default_rng(0)
    cells = rng.integers(300, size=6000)
    assert estimate_alignment(cells, rng.random(6000)).explained < 0.03
    assert estimate_alignment(np.zeros((6000, 2)), np.arange(6000)).explained < 0.03
    assert estimate_alignment(cells // 30, cells // 30).explained == 1


def test_novelty_correlation_has_the_sign_of_where_the_good_ones_are():
    points = np.random.default_rng(0).normal(size=(3000, 2))
    radius = np.linalg.norm(points, axis=1)
    assert estimate_alignment(points, radius).novelty_correlation > 0.9
    assert estimate_alignment(points, -radius).novelty_correlation < -0.9


def test_with_wrap_the_origin_of_a_circle_does_not_matter():
    angles = np.random.default_rng(0).normal(0, 60, 300)
    first, second = (
        estimate_alignment(angles + by, abs(angles), ranges=[(0, 360)], wrap=True) for by in (0, 540)
    )
    assert first.explained == pytest.approx(second.explained)
    assert first.novelty_correlation == pytest.approx(second.novelty_correlation, abs=1e-3)


@pytest.mark.parametrize(
    ("measures", "quality", "options", "message"),
    [
        (np.arange(10), np.arange(10), {}, "at least 42 solutions"),
        (np.arange(50), np.arange(49), {}, "quality with shape"),
        (np.arange(50), np.ones(50), {}, "same quality"),
        (np.full(50, np.nan), np.arange(50), {}, "finite"),
        (np.arange(50), np.arange(50), {"wrap": True}, "needs ranges"),
    ],
)
def test_bad_input_is_named(measures, quality, options, message):
    with pytest.raises(ValueError, match=message):
        estimate_alignment(measures, quality, **options)
