"""The QDHF paper's learner."""

import numpy as np

from ribs_qdhf.compiling import compiled
from ribs_qdhf.measures.base import LinearModel
from ribs_qdhf.measures.likelihood import Answers

_BATCH_SIZE = 32
_LEARNING_RATE = 1e-3
_MAX_EPOCHS = 1000
_PATIENCE = 10


class HingeTripletMeasure(LinearModel):
    """A linear projection trained as in the QDHF paper.

    The loss is a hinge on squared distances, minimised by Adam in batches of 32. A quarter of the judgments
    is held out, and training stops when their loss has not fallen for 10 epochs.

    Args:
        measure_dim: The number of measures.
        margin: The hinge's margin.
        seed: Seeds the first weights, the split and the order of the judgments.
    """

    state_tag = "hinge measure"
    _OPTIONS = ("measure_dim", "margin", "seed")

    def __init__(self, measure_dim: int = 2, *, margin: float = 0.05, seed: int | None = None) -> None:
        super().__init__(measure_dim, seed=seed)
        self.margin = margin

    def _fit(self, standard: np.ndarray, answers: Answers) -> None:
        triplets, weights = answers.triplets, answers.weights
        rng = np.random.default_rng(self.seed)
        reference, closer, farther = standard[triplets.T]
        near, far = reference - closer, reference - farther
        held_out, training = np.split(rng.permutation(len(triplets)), [len(triplets) // 4])
        watched = held_out if len(held_out) else training
        watched_near, watched_far = near[watched], far[watched]

        limit = standard.shape[1] ** -0.5
        axes = rng.uniform(-limit, limit, (self.measure_dim, standard.shape[1]))
        moments = np.zeros((2, *axes.shape))
        steps, best_loss, best_epoch = 0, np.inf, 0
        for epoch in range(_MAX_EPOCHS):
            steps = _adam_epoch(
                axes, moments, steps, near, far, weights, rng.permutation(training), self.margin
            )
            gaps = ((watched_near @ axes.T) ** 2 - (watched_far @ axes.T) ** 2).sum(axis=1)
            loss = weights[watched] @ np.maximum(0, self.margin + gaps)
            if loss < best_loss:
                best_loss, best_epoch = loss, epoch
            elif epoch - best_epoch >= _PATIENCE:
                break
        self.projection_ = axes.T


@compiled()
def _adam_epoch(
    axes: np.ndarray,
    moments: np.ndarray,
    steps: int,
    near: np.ndarray,
    far: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    margin: float,
) -> int:
    """Updates ``axes`` and ``moments`` in place, and returns the number of steps taken so far."""
    for start in range(0, len(order), _BATCH_SIZE):
        batch = order[start : start + _BATCH_SIZE]
        gradient = np.zeros_like(axes)
        for i in batch:
            to_near, to_far = axes @ near[i], axes @ far[i]
            if margin + to_near @ to_near - to_far @ to_far > 0:
                for axis, feature in np.ndindex(axes.shape):
                    pull = to_near[axis] * near[i, feature] - to_far[axis] * far[i, feature]
                    gradient[axis, feature] += 2 * weights[i] / len(batch) * pull
        steps += 1
        mean_bias, square_bias = 1 - 0.9**steps, 1 - 0.999**steps
        mean, square = moments[0], moments[1]
        for at in np.ndindex(axes.shape):
            mean[at] += 0.1 * (gradient[at] - mean[at])
            square[at] += 0.001 * (gradient[at] ** 2 - square[at])
            axes[at] -= _LEARNING_RATE * mean[at] / mean_bias / (np.sqrt(square[at] / square_bias) + 1e-8)
    return steps
