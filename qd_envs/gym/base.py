"""The single and the vector Gymnasium environment over a ``Simulator``.

A subclass sets ``simulator_class``, which is called as ``simulator_class(count, **options)``. The step that
ends an episode has its ``objective``, ``features`` and ``measures`` in ``info``.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from qd_envs.checks import all_finite, one_of, whole_number
from qd_envs.registration import limited
from qd_envs.simulator import Simulator
from qd_envs.task import Evaluation

MAX_ENVS = 1_000_000
_METADATA = {"render_modes": ["rgb_array"], "render_fps": 30}


class SimulatorEnv(gymnasium.Env):
    """One copy of a simulator. ``task`` is the task that it reproduces."""

    metadata = _METADATA
    simulator_class: ClassVar[Callable[..., Simulator]]

    def __init__(self, *, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = _checked_render_mode(render_mode)
        self.simulator = type(self).simulator_class(1, **options)
        self.task = self.simulator.task
        self.observation_space = self.simulator.observation_space
        self.action_space = self.simulator.action_space
        self._rows = np.ones(1, bool)
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.simulator.reset(self._rows, self.np_random, options or {})
        self._running = True
        return self.simulator.observe()[0], {}

    def step(self, action: ArrayLike) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise ResetNeeded("No episode is running. Call reset() first.")
        actions = _checked_actions(action, self.action_space.shape)[None]
        rewards, terminated, truncated = self.simulator.step(self._rows, actions)
        self._running = not (terminated[0] or truncated[0])
        info = {}
        if not self._running:
            result = self.simulator.evaluation(self._rows)
            measures = {name: values[0] for name, values in result.measures.items()}
            info = {
                "objective": float(result.objective[0]),
                "features": result.features[0],
                "measures": measures,
            }
        return self.simulator.observe()[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        return self.simulator.render(0) if self.render_mode else None


class SimulatorVectorEnv(VectorEnv):
    """``num_envs`` copies of a simulator, in any of Gymnasium's three autoreset modes."""

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    simulator_class: ClassVar[Callable[..., Simulator]]
    has_episode_length: ClassVar[bool] = False  # Otherwise an episode is one step, and no limit can cut it.

    def __init__(
        self,
        num_envs: int = 1,
        *,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_ENVS)
        if self.has_episode_length:
            options = limited(options, max_episode_steps)
        self.render_mode = _checked_render_mode(render_mode)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.simulator = type(self).simulator_class(self.num_envs, **options)
        self.task = self.simulator.task
        self.single_observation_space = self.simulator.observation_space
        self.single_action_space = self.simulator.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._own_generators: dict[int, np.random.Generator] = {}
        self._running = np.zeros(self.num_envs, bool)
        self._started = False

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Resets every copy, or those in ``options["reset_mask"]``.

        One seed starts a stream that the copies share. With a list, each draws as a single environment would.
        """
        options = dict(options or {})
        rows = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if rows.dtype != bool or rows.shape != (self.num_envs,):
            raise ValueError(
                f"reset_mask must be {self.num_envs} booleans, but got {rows.dtype} {rows.shape}."
            )
        if seed is not None:
            self._seed(rows, np.asarray(seed, object).tolist())
        self._restart(rows, options)
        self._started = True
        return self.simulator.observe(), {}

    def step(
        self, actions: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        idle = ~self._running
        any_idle = np.count_nonzero(idle)
        if any_idle and not (self._started and self.autoreset_mode is AutoresetMode.NEXT_STEP):
            raise ResetNeeded(f"No episode is running in copy {idle.argmax()}. Call reset() first.")
        actions = _checked_actions(actions, self.action_space.shape)
        rewards, terminated, truncated = self.simulator.step(self._running, actions)
        if any_idle:
            rewards[idle] = terminated[idle] = truncated[idle] = 0

        ended, info = terminated | truncated, {}
        if np.count_nonzero(ended):
            info = _vector_info(self.simulator.evaluation(ended), ended)
            self._running[ended] = False
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                last = np.full(self.num_envs, None)
                last[ended] = np.fromiter(self.simulator.observe()[ended], object)
                info = _with_masks({"final_obs": last, "final_info": info}, ended)
                self._restart(ended, {})
        if any_idle:
            self._restart(idle, {})
        return self.simulator.observe(), rewards, terminated, truncated, info

    def render(self) -> Any:
        return tuple(map(self.simulator.render, range(self.num_envs))) if self.render_mode else None

    def call(self, name: str, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        """Returns each copy's frame for ``"render"``, or else an attribute such as ``"task"`` for each."""
        if name == "render":
            return self.render(*arguments, **options) or (None,) * self.num_envs
        value = getattr(self, f"single_{name}" if name in ("observation_space", "action_space") else name)
        if callable(value):
            raise ValueError(f"The copies share one simulation, so call {name}() on the vector environment.")
        return (value,) * self.num_envs

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """The same as ``call``."""
        return self.call(name)

    def _seed(self, rows: np.ndarray, seed: Any) -> None:
        if not isinstance(seed, list):
            super().reset(seed=seed)
            self._own_generators = {row: own for row, own in self._own_generators.items() if not rows[row]}
        elif len(seed) != self.num_envs:
            raise ValueError(f"Expected one seed or a list of {self.num_envs}, but got {len(seed)}.")
        else:
            seeded = [row for row in np.flatnonzero(rows).tolist() if seed[row] is not None]
            self._own_generators |= {row: seeding.np_random(seed[row])[0] for row in seeded}

    def _restart(self, rows: np.ndarray, options: dict[str, Any]) -> None:
        rng: Any = self.np_random
        if self._own_generators:
            rng = _GeneratorForEach(
                [self._own_generators.get(row, rng) for row in np.flatnonzero(rows).tolist()]
            )
        self.simulator.reset(rows, rng, options)
        self._running[rows] = True


class _GeneratorForEach(list[np.random.Generator]):
    """Stands in for one generator, whose draw of a number for each copy comes from that copy's own."""

    def integers(self, high: int, size: int, dtype: type) -> np.ndarray:
        return np.array([own.integers(high, dtype=dtype) for own in self], dtype).reshape(size)


def _checked_render_mode(render_mode: str | None) -> str | None:
    return None if render_mode is None else one_of("render_mode", render_mode, ["rgb_array"])


def _checked_actions(actions: ArrayLike, shape: tuple[int, ...] | None) -> np.ndarray:
    array = np.array(actions, float, order="C")
    if array.shape != shape:
        raise ValueError(f"Expected actions with shape {shape}, but got shape {array.shape}.")
    if not all_finite(array):
        raise ValueError("Actions must be finite, but got NaN or infinity.")
    return array


def _with_masks(info: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    """Gymnasium's convention: ``info["_key"]`` says which copies ``info["key"]`` holds a value for."""
    return info | {f"_{key}": rows.copy() for key in info}


def _vector_info(result: Evaluation, rows: np.ndarray) -> dict[str, Any]:
    def spread(values: np.ndarray) -> np.ndarray:
        if len(values) == len(rows):
            return values
        every = np.zeros((len(rows), *values.shape[1:]), values.dtype)
        every[rows] = values
        return every

    measures = _with_masks({name: spread(values) for name, values in result.measures.items()}, rows)
    info = {"objective": spread(result.objective), "features": spread(result.features), "measures": measures}
    return _with_masks(info, rows)
