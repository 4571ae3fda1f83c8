"""Any torch module, trained on judgments."""

import copy

import numpy as np
from numpy.typing import ArrayLike

from ribs_qdhf.extras import needs_extra
from ribs_qdhf.measures.base import StandardizedModel
from ribs_qdhf.measures.likelihood import Answers
from ribs_qdhf.rows import State
from ribs_qdhf.validation import plain_seed

with needs_extra("torch"):
    import torch


class TorchTripletMeasure(StandardizedModel):
    """Trains a copy of a torch module so that distances between its outputs agree with the judgments.

    Each fit goes on from the last one's weights. A fifth of the judgments is held out, and the weights that
    predict them best are kept. The trained copy is ``module``.

    Args:
        module: Maps ``(m, feature_dim)`` standardized features to ``(m, measure_dim)``. It runs on the
            device, and in the dtype, of its parameters.
        steps: The most Adam steps in a fit.
        batch_size: Judgments per step.
        learning_rate: Adam's learning rate.
        error_rate: The share of answers assumed to be wrong, which bounds the pull of any one of them.
        seed: Seeds the split, the batches and any dropout. Torch's global generator is left as it was.
    """

    state_tag = "torch measure"
    _OPTIONS = ()  # A file cannot build a module, so the reader passes a whole model.

    def __init__(
        self,
        module: torch.nn.Module,
        *,
        steps: int = 500,
        batch_size: int = 128,
        learning_rate: float = 1e-2,
        error_rate: float = 0.02,
        seed: int | None = 0,
    ) -> None:
        if not isinstance(module, torch.nn.Module) or next(module.parameters(), None) is None:
            raise TypeError(f"Expected a torch.nn.Module that has parameters, but got {module!r}.")
        self.module = copy.deepcopy(module)
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.error_rate = error_rate
        self.seed = plain_seed(seed)

    def state_dict(self) -> State:
        """The last fit, and the module, which is loaded in place."""
        return super().state_dict() | {"module": self.module}

    def _fit(self, standard: np.ndarray, answers: Answers) -> None:
        triplets, weights = answers.triplets, answers.weights
        rng = np.random.default_rng(self.seed)
        items = self._tensor(standard)
        held_out, training = np.split(rng.permutation(len(triplets)), [len(triplets) // 5])
        watched = held_out if len(held_out) else training

        def loss(batch: np.ndarray) -> torch.Tensor:
            reference, closer, farther = self.module(items[triplets[batch].T.ravel()]).chunk(3)
            margin = torch.pairwise_distance(reference, farther) - torch.pairwise_distance(reference, closer)
            chance = self.error_rate + (1 - 2 * self.error_rate) * torch.sigmoid(margin)
            return -(self._tensor(weights[batch]) * chance.log()).mean()

        optimizer = torch.optim.Adam(self.module.parameters(), lr=self.learning_rate)
        best_loss, best_state = np.inf, copy.deepcopy(self.module.state_dict())
        with torch.random.fork_rng(), torch.enable_grad():
            torch.manual_seed(int(rng.integers(2**32)))
            for step in range(1, self.steps + 1):
                self.module.train()
                optimizer.zero_grad()
                loss(rng.choice(training, self.batch_size)).backward()
                optimizer.step()
                self.module.eval()
                if step % 20 == 0 or step == self.steps:
                    with torch.no_grad():
                        watched_loss = loss(watched).item()
                    if watched_loss < best_loss:
                        best_loss, best_state = watched_loss, copy.deepcopy(self.module.state_dict())
        self.module.load_state_dict(best_state)

    def _transform(self, standard: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self.module(self._tensor(standard)).cpu().double().numpy()

    def jacobian(self, features: ArrayLike) -> np.ndarray:
        """Returns the ``(m, measure_dim, feature_dim)`` derivatives of the measures."""
        # Rows are independent, so the derivative of their sum holds each row's own.
        by_measure = torch.autograd.functional.jacobian(
            lambda items: self.module(items).sum(dim=0), self._tensor(self._standardize(features))
        )
        return by_measure.transpose(0, 1).cpu().double().numpy() * self.gain_

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values).to(next(self.module.parameters()))
