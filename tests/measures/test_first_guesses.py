import numpy as np
import pytest
from sklearn.cluster import kmeans_plusplus
from sklearn.linear_model import Ridge

from ribs_qdhf.measures.first_guesses import ridge, scattered_rows


@pytest.mark.parametrize("shape", [(200, 7), (30, 90), (20, 20)])
def test_both_agree_with_scikit_learn(shape):
    rng = np.random.default_rng(0)
    points, targets = rng.normal(3, 2, shape), rng.normal(1, 1, (shape[0], 3))
    np.testing.assert_allclose(
        ridge(points, targets, 0.4), Ridge(0.4).fit(points, targets).coef_.T, atol=1e-9
    )
    theirs = kmeans_plusplus(points, 20, random_state=0, n_local_trials=1)[1]
    assert scattered_rows(points, 20) == theirs.tolist()


def test_rows_that_are_all_alike_can_be_chosen():
    assert set(scattered_rows(np.ones((5, 2)), 5)) <= set(range(5))
