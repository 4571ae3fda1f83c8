"""Latent space illumination as a Gymnasium environment."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from qd_envs.gym import OneStepSimulator, SimulatorEnv, SimulatorVectorEnv
from qd_envs.lsi.task import LatentIlluminationTask


class _ImageSimulator(OneStepSimulator):
    def __init__(self, count: int, **options: Any) -> None:
        options.setdefault("similarity", "none")
        super().__init__(LatentIlluminationTask(**options), count, action_scale=1.0)
        # Without bounds, the space samples unit normal latents, which is what a generator expects.
        self.action_space = Box(-np.inf, np.inf, (self.task.solution_dim,))

    def step(self, rows: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if rows.any():
            self.task.use_folder(None)  # Forgets earlier steps, which would fill the disk in time.
        results = super().step(rows, actions)
        evaluation: Any = self._evaluation
        evaluation.features[~evaluation.valid] = 0
        self._observations[rows] = evaluation.features
        return results


class LatentIlluminationEnv(SimulatorEnv):
    """``qd_envs/LatentIllumination-v0``: make an image for a prompt, in an episode of one step.

    It takes ``LatentIlluminationTask``'s options, and loads no similarity model unless one is named.

    Action: a flat latent, of about unit normal values.
    Observation: zeros at the start, then the image's CLIP features, or zeros if it was blanked.
    Reward: the image's CLIP score.
    End: the first step terminates, with ``objective`` and ``features`` in ``info``.
    Rendering: the image.
    """

    simulator_class = _ImageSimulator


class LatentIlluminationVectorEnv(SimulatorVectorEnv):
    """Many copies of ``LatentIlluminationEnv``, which share the models and are evaluated as one batch."""

    simulator_class = _ImageSimulator
