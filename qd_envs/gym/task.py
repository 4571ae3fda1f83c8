"""Any Gymnasium environment as a task."""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import flatdim
from numpy.typing import ArrayLike

from qd_envs.checks import real_number, whole_number
from qd_envs.gym.opening import FreshEnvs, env_opener
from qd_envs.gym.policy import action_decoder, observation_encoder, output_bounds, run_network
from qd_envs.gym.workers import Workers
from qd_envs.robot.drawing import frame_steps
from qd_envs.robot.mlp import initial_weights, layer_sizes, weight_count
from qd_envs.task import Evaluation, as_batch_of_one, as_solutions

MAX_EPISODE_LENGTH = 1_000_000
MAX_EPISODES = 10_000
MAX_WORKERS = 1_024

Measure = tuple[Callable[[np.ndarray], ArrayLike], Sequence[tuple[float, float]]]


class GymTask:
    """Search over policies for a Gymnasium environment.

    A solution is the weights of a ReLU perceptron from the flattened observation to the action. The objective
    is the return plus ``offset``. The features are the observations at evenly spaced steps, with the last one
    repeated after an early end. Every solution meets the same seeds, and wrappers as they were at first, so
    it always gets the same result.

    Args:
        env: An id, a function that makes the environment, or an environment. That is copied, unless a copy
            would be built anew from its arguments, as in MuJoCo and Box2D: then it is stepped itself.
        hidden_sizes: The policy's hidden layers.
        episode_length: The most steps in an episode. The default is the environment's time limit.
        samples: How many observations make up the features.
        episodes: How many episodes to average over.
        seed: The first episode's seed. The others count up from it.
        offset: Added to the objective. A QD score rewards filling a cell only if the objective is positive.
        measures: ``{name: (function, ranges)}``. The function takes an episode's ``(steps + 1, size)``
            flattened observations, and returns a number for each ``(low, high)`` in ``ranges``.
        workers: The most processes that share a batch which is costly enough. By default there is one for
            each core, as long as each reproduces this process's result for the batch's first solution.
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
        workers: int | None = None,
        **env_options: Any,
    ) -> None:
        self.workers = None if workers is None else whole_number("workers", workers, 1, MAX_WORKERS)
        self._workers = Workers(self.workers)
        self._open_env = env_opener(env, episode_length, env_options)
        with self._open_env() as probe:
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
        objective, features = np.empty(len(policies)), np.empty((len(policies), self.feature_dim))
        measures = {
            name: np.empty((len(policies), len(ranges))) for name, ranges in self.measure_ranges.items()
        }
        for row, result in enumerate(self._workers.map(self._scorer, policies)):
            for values, value in zip([objective, features, *measures.values()], result, strict=True):
                values[row] = value
        return Evaluation(objective + self.offset, features, measures)

    @contextmanager
    def _scorer(self) -> Iterator[Callable[[np.ndarray], list[Any]]]:
        """Yields a function from a policy to its mean return, features and measures."""
        # Loads the kernel now, or the first episode would seem costly.
        run_network(np.zeros(1), np.array([0, 1]), np.empty(0), np.zeros((1, 2)), np.empty(1))
        with FreshEnvs(self._open_env) as envs:

            def score(weights: np.ndarray) -> list[Any]:
                sums: list[Any] = [0.0] * (2 + len(self._measures))
                for seed in self._seeds:
                    total, observations, _ = self._episode(envs.next(), weights, seed)
                    sampled = observations[np.minimum(self._sampled_steps, len(observations) - 1)]
                    measures = [self._measure(name, observations) for name in self._measures]
                    sums = list(map(operator.add, sums, [total, sampled.ravel(), *measures], strict=True))
                return [each / len(self._seeds) for each in sums]

            yield score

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
        return values.astype(float)

    def _film(self, solution: ArrayLike, choose_steps: Callable[[int], Any]) -> np.ndarray:
        weights = as_batch_of_one(solution, self.solution_dim)[0]
        with FreshEnvs(self._open_env) as envs:
            steps = len(self._episode(envs.next(), weights, self._seeds[0])[1]) - 1
            frames = self._episode(envs.next(), weights, self._seeds[0], set(choose_steps(steps)))[2]
        return np.stack(frames)

    def _animate(self, solution: ArrayLike) -> np.ndarray:
        return self._film(solution, frame_steps)

    def _render(self, solution: ArrayLike) -> np.ndarray:
        return self._film(solution, lambda steps: [steps])[-1]
