"""Any Gymnasium environment as a task."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import flatdim
from numpy.typing import ArrayLike

from qd_envs.checks import real_number, whole_number
from qd_envs.gym.policy import action_decoder, observation_encoder, output_bounds, run_network
from qd_envs.robot.drawing import frame_steps
from qd_envs.robot.mlp import initial_weights, layer_sizes, weight_count
from qd_envs.task import Evaluation, as_batch_of_one, as_solutions, join

MAX_EPISODE_LENGTH = 1_000_000
MAX_EPISODES = 10_000
MAX_WORKERS = 1_024
# Episodes differ in length, so a worker that finishes early needs more to take.
_PARTS_PER_WORKER = 4

Measure = tuple[Callable[[np.ndarray], ArrayLike], Sequence[tuple[float, float]]]


class GymTask:
    """Search over policies for a Gymnasium environment.

    A solution is the weights of a ReLU perceptron from the flattened observation to the action. The objective
    is the return plus ``offset``. The features are the observations at evenly spaced steps, with the last one
    repeated after an early end. Every solution meets the same seeds, so it always gets the same result.

    Args:
        env: An id, a function that makes the environment, or an environment to copy.
        hidden_sizes: The policy's hidden layers.
        episode_length: The most steps in an episode. The default is the environment's time limit.
        samples: How many observations make up the features.
        episodes: How many episodes to average over.
        seed: The first episode's seed. The others count up from it.
        offset: Added to the objective. A QD score rewards filling a cell only if the objective is positive.
        measures: ``{name: (function, ranges)}``. The function takes an episode's ``(steps + 1, size)``
            flattened observations, and returns a number for each ``(low, high)`` in ``ranges``.
        workers: How many processes share each batch. It changes no result.
        **env_options: Passed to ``gymnasium.make``, or to the function. If the environment's ``render_mode``
            is ``"rgb_array"``, the task has ``render`` and ``animate``.
    """

    def __init__(
        self,
        env: str | Callable[..., gymnasium.Env] | gymnasium.Env,
        *,
        hidden_sizes: Sequence[int] = (16,),
        episode_length: int | None = None,
        samples: int = 20,
        episodes: int = 1,
        seed: int = 0,
        offset: float = 0.0,
        measures: Mapping[str, Measure] | None = None,
        workers: int = 1,
        **env_options: Any,
    ) -> None:
        self.workers = whole_number("workers", workers, 1, MAX_WORKERS)
        self._make_env = _env_factory(env, episode_length, env_options)
        with self._make_env() as probe:
            observation_encoder(probe.observation_space)
            action_decoder(probe.action_space)
            self._bounds = output_bounds(probe.action_space)
            self.sizes = layer_sizes(
                flatdim(probe.observation_space), hidden_sizes, flatdim(probe.action_space)
            )
            if episode_length is None and probe.spec:
                episode_length = probe.spec.max_episode_steps
            if episode_length is None:
                raise ValueError("The environment states no time limit, so give an episode_length.")
            if probe.render_mode == "rgb_array":
                self.render, self.animate = self._render, self._animate
            if self.workers > 1 and isinstance(env, str) and probe.spec:
                # The id may be registered in this process alone.
                self._make_env = partial(gymnasium.make, probe.spec)
        self.episode_length = whole_number("episode_length", episode_length, 1, MAX_EPISODE_LENGTH)
        samples = min(whole_number("samples", samples, 1, MAX_EPISODE_LENGTH), self.episode_length)
        self._sampled_steps = np.arange(1, samples + 1) * self.episode_length // samples
        seed = whole_number("seed", seed, 0, 2**63)
        self._seeds = range(seed, seed + whole_number("episodes", episodes, 1, MAX_EPISODES))
        self.offset = real_number("offset", offset, -1e300, 1e300)
        measures = measures or {}
        for name, measure in measures.items():
            if not (isinstance(measure, Sequence) and len(measure) == 2 and callable(measure[0])):
                raise ValueError(f"The measure {name!r} must be (function, ranges), but got {measure!r}.")
        self._measures = {name: function for name, (function, _) in measures.items()}

        self.solution_dim = weight_count(self.sizes)
        self.feature_dim = samples * self.sizes[0]
        self.measure_ranges = {name: list(ranges) for name, (_, ranges) in measures.items()}
        # Stepping in Python is slow, so a default run is short.
        self.settings = {"iterations": 100, "batch_size": 50, "sigma": 0.2, "judgments": 200}

    def initial_solutions(self, n: int, seed: int | None = None) -> np.ndarray:
        """Returns ``(n, solution_dim)`` policies with LeCun uniform kernels and zero biases."""
        return initial_weights(self.sizes, n, seed)

    def evaluate(self, solutions: ArrayLike) -> Evaluation:
        """Runs each of ``(n, solution_dim)`` policies, in environments that this call opens and closes."""
        policies = as_solutions(solutions, self.solution_dim)
        if self.workers == 1 or len(policies) <= 1:
            return self._evaluate_here(policies)
        from joblib import Parallel, delayed  # Slow to import, and one worker does without it.

        parts = np.array_split(policies, min(len(policies), self.workers * _PARTS_PER_WORKER))
        return join(Parallel(self.workers, max_nbytes=None)(map(delayed(self._evaluate_here), parts)))

    def _evaluate_here(self, policies: np.ndarray) -> Evaluation:
        returns, features = np.zeros(len(policies)), np.zeros((len(policies), self.feature_dim))
        measures = {
            name: np.zeros((len(policies), len(ranges))) for name, ranges in self.measure_ranges.items()
        }
        with self._make_env() as env:
            for row, weights in enumerate(policies):
                for seed in self._seeds:
                    total, observations, _ = self._episode(env, weights, seed)
                    returns[row] += total
                    sampled = np.minimum(self._sampled_steps, len(observations) - 1)
                    features[row] += observations[sampled].ravel()
                    for name, values in measures.items():
                        values[row] += self._measure(name, observations)
        episodes = len(self._seeds)
        measures = {name: values / episodes for name, values in measures.items()}
        return Evaluation(returns / episodes + self.offset, features / episodes, measures)

    def _episode(
        self, env: gymnasium.Env, weights: np.ndarray, seed: int, filmed: Collection[int] = ()
    ) -> tuple[float, np.ndarray, list[Any]]:
        """Returns the return, every observation, and a frame for each step in ``filmed``."""
        encode, decode = observation_encoder(env.observation_space), action_decoder(env.action_space)
        sizes, bounds, outputs, total = np.array(self.sizes), self._bounds, np.empty(self.sizes[-1]), 0.0
        observations = [encode(env.reset(seed=seed)[0])]
        frames = [env.render()] if filmed else []
        for step in range(1, self.episode_length + 1):
            run_network(weights, sizes, observations[-1], bounds, outputs)
            observation, reward, terminated, truncated, _ = env.step(decode(outputs))
            observations.append(encode(observation))
            total += float(reward)
            if step in filmed:
                frames.append(env.render())
            if terminated or truncated:
                break
        return total, np.array(observations), frames

    def _measure(self, name: str, observations: np.ndarray) -> np.ndarray:
        values, expected = np.ravel(self._measures[name](observations)), len(self.measure_ranges[name])
        if len(values) != expected:
            raise ValueError(f"The measure {name!r} has {expected} ranges, but gave {len(values)} numbers.")
        return values

    def _film(self, solution: ArrayLike, choose_steps: Callable[[int], Any]) -> np.ndarray:
        weights = as_batch_of_one(solution, self.solution_dim)[0]
        with self._make_env() as env:
            steps = len(self._episode(env, weights, self._seeds[0])[1]) - 1
            frames = self._episode(env, weights, self._seeds[0], set(choose_steps(steps)))[2]
        return np.stack(frames)

    def _animate(self, solution: ArrayLike) -> np.ndarray:
        return self._film(solution, frame_steps)

    def _render(self, solution: ArrayLike) -> np.ndarray:
        return self._film(solution, lambda steps: [steps])[-1]


def _env_factory(
    env: str | Callable[..., gymnasium.Env] | gymnasium.Env,
    episode_length: int | None,
    options: dict[str, Any],
) -> Callable[[], gymnasium.Env]:
    if isinstance(env, str):
        # An episode_length beyond the registered time limit lifts that limit.
        defaults: dict[str, Any] = {"disable_env_checker": True, "max_episode_steps": episode_length}
        return partial(gymnasium.make, env, **defaults | options)
    if isinstance(env, gymnasium.Env):
        if options:
            raise TypeError(f"The environment is already made, so it cannot take {', '.join(options)}.")
        return partial(copy.deepcopy, env)
    if not callable(env):
        raise TypeError(f"env must be an id, a function or a single environment, but got {env!r}.")
    return partial(env, **options)
