"""Registers the Gymnasium ids, so that ``max_episode_steps`` and ``episode_length`` set the same limit.

``gymnasium.make`` keeps its limit from the environment, which must know it to score the episode that it ends.
So each id names a last wrapper, which reads the limit and makes the environment fit it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import WrapperSpec
from gymnasium.wrappers import TimeLimit

from qd_envs.checks import whole_number


class _DefaultLimit(int):
    """An id's registered limit, as opposed to the same number from the caller."""


class _ForSingleEnvs(tuple[WrapperSpec, ...]):
    """Wrappers that ``make_vec`` does not count, or it would refuse the native vector environment.

    That needs none, as it is told the limit.
    """

    def __len__(self) -> int:
        return 0


def register(package: str, name: str, steps: int) -> None:
    """Registers ``qd_envs.PACKAGE.env``'s environments, whose episodes last ``steps`` by default."""
    wrapper = (drop_time_limit if steps == 1 else fit_time_limit).__name__
    gymnasium.register(
        f"qd_envs/{name}-v0",
        entry_point=f"qd_envs.{package}.env:{name}Env",
        vector_entry_point=f"qd_envs.{package}.env:{name}VectorEnv",
        max_episode_steps=_DefaultLimit(steps),
        additional_wrappers=_ForSingleEnvs([WrapperSpec(wrapper, f"{__name__}:{wrapper}", {})]),
    )


def limited(options: Mapping[str, Any], limit: int | None) -> dict[str, Any]:
    """A robot task's options, for episodes of at most ``limit`` actions."""
    if limit in (None, -1) or isinstance(limit, _DefaultLimit):
        return dict(options)
    ticks = _count("max_episode_steps", limit) * _count("action_repeat", options.get("action_repeat", 1))
    if "episode_length" in options:
        ticks = min(ticks, _count("episode_length", options["episode_length"]))
    return {**options, "episode_length": ticks}


def _count(name: str, value: object) -> int:
    return whole_number(name, value, 1, 2**63 - 1)


def fit_time_limit(env: Any) -> gymnasium.Env:
    """Returns a robot's environment whose task and ``TimeLimit`` end an episode at the same step."""
    if not isinstance(env, TimeLimit):
        return env
    spec: Any = env.spec
    options = limited(spec.kwargs, spec.max_episode_steps)
    fitted: Any = env
    if options.get("episode_length") != spec.kwargs.get("episode_length"):
        fitted = gymnasium.make(replace(spec, kwargs=options))
    return TimeLimit(fitted.env, fitted.unwrapped.simulator.episode_steps)


def drop_time_limit(env: Any) -> gymnasium.Env:
    """A one-step episode terminates, and ``TimeLimit`` would call it truncated too."""
    env.unwrapped.spec.max_episode_steps = 1
    return env.env if isinstance(env, TimeLimit) else env
