"""Measures without judgments: the bottleneck of an autoencoder."""

import warnings
from collections.abc import Sequence

import numpy as np

from ribs_qdhf.measures.base import StandardizedModel
from ribs_qdhf.measures.likelihood import Answers
from ribs_qdhf.rows import State


class AutoencoderMeasure(StandardizedModel):
    """AURORA's autoencoder, with tanh units. The measures are the inputs of the bottleneck's units.

    Args:
        measure_dim: The number of measures.
        hidden: The encoder's layers. The decoder mirrors them.
        steps: About how many Adam steps a fit takes, each on 64 items.
        seed: Seeds the first weights and the order of the items.
    """

    state_tag = "autoencoder measure"
    needs_judgments = False
    _OPTIONS = ("measure_dim", "hidden", "steps", "seed")

    def __init__(
        self,
        measure_dim: int = 2,
        *,
        hidden: Sequence[int] = (64, 32),
        steps: int = 1000,
        seed: int | None = None,
    ) -> None:
        super().__init__(measure_dim, seed=seed)
        self.hidden = tuple(hidden)
        self.steps = steps

    def _fit(self, standard: np.ndarray, answers: Answers) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor  # Slow to import.

        batch_size = min(64, len(standard))
        network = MLPRegressor(
            hidden_layer_sizes=(*self.hidden, self.measure_dim, *self.hidden[::-1]),
            activation="tanh",
            batch_size=batch_size,
            max_iter=max(1, self.steps * batch_size // len(standard)),
            random_state=np.random.default_rng(self.seed).integers(2**32),
        )
        items = standard.astype(np.float32)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(items, items.squeeze(axis=1) if items.shape[1] == 1 else items)
        self.encoder_ = list(zip(network.coefs_, network.intercepts_, strict=True))[: len(self.hidden) + 1]

    def _transform(self, standard: np.ndarray) -> np.ndarray:
        *hidden, (kernel, bias) = self.encoder_
        for hidden_kernel, hidden_bias in hidden:
            standard = np.tanh(standard @ hidden_kernel + hidden_bias)
        return standard @ kernel + bias

    def _fit_state(self) -> State:
        return {"layers": self.encoder_}

    def _load_fit(self, fit: State) -> None:
        self.encoder_ = [(kernel, bias) for kernel, bias in fit["layers"]]
        self._check_map(self.measure_dim)
