"""Gives ``GymTask`` an environment that is as its user left it, for every episode."""

import copy
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.utils import EzPickle
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

Opener = Callable[[], AbstractContextManager[gymnasium.Env]]

# What `make` adds. A reset is enough for these.
_FORGETFUL = (OrderEnforcing, PassiveEnvChecker, TimeLimit)


def env_opener(
    env: str | Callable[..., gymnasium.Env] | gymnasium.Env,
    episode_length: int | None,
    options: dict[str, Any],
) -> Opener:
    """Returns a function whose result is an environment for the length of a ``with`` block."""
    if isinstance(env, str):
        # An episode_length beyond the registered time limit lifts that limit.
        defaults: dict[str, Any] = {"disable_env_checker": True, "max_episode_steps": episode_length}
        with gymnasium.make(env, **defaults | options) as made:
            name = made.unwrapped.spec.id  # type: ignore[union-attr]
        # By its spec, since a worker may not know the id.
        return partial(gymnasium.make, gymnasium.spec(name), **defaults | options)
    if isinstance(env, gymnasium.Env):
        if options:
            raise TypeError(f"The environment is already made, so it cannot take {', '.join(options)}.")
        return _Loan(env) if isinstance(env.unwrapped, EzPickle) else partial(copy.deepcopy, env)
    if not callable(env):
        raise TypeError(f"env must be an id, a function or a single environment, but got {env!r}.")
    return partial(env, **options)


class _Loan:
    """Copies of the wrappers around the user's own environment, whose copy would lose their changes to it."""

    _lock = threading.RLock()  # A gallery draws on another thread, and tasks may share an environment.

    def __init__(self, env: gymnasium.Env) -> None:
        self._env = env

    @contextmanager
    def __call__(self) -> Iterator[gymnasium.Env]:
        with self._lock:
            inner = self._env.unwrapped
            yield copy.deepcopy(self._env, {id(shared): shared for shared in (inner, *vars(inner).values())})

    def __reduce__(self) -> Any:
        raise TypeError(
            f"A copy of a made {type(self._env.unwrapped).__name__} would lose any change to it. "
            "Give GymTask its id, or a function that makes and changes it."
        )


class FreshEnvs(ExitStack):
    """Keeps an environment open between episodes, unless it may remember one, as a running mean does."""

    _used: bool
    _first_state: bytes | None

    def __init__(self, opener: Opener) -> None:
        super().__init__()
        self._opener = opener
        self._open()

    def next(self) -> gymnasium.Env:
        """The environment for the next episode."""
        if self._used and (self._first_state is None or _lasting_state(self._env) != self._first_state):
            self.close()
            self._open()
        self._used = True
        return self._env

    def _open(self) -> None:
        self._env, self._used = self.enter_context(self._opener()), False
        self._first_state = _lasting_state(self._env)


def _lasting_state(env: gymnasium.Env) -> bytes | None:
    """What a reset may leave behind: all that the wrappers hold. None if that can't be told."""
    if type(getattr(env.unwrapped, "world", None)).__name__ == "b2World":
        return None  # A Box2D world orders its contacts by its history.
    wrappers = []
    while isinstance(env, gymnasium.Wrapper):
        wrappers += [] if type(env) in _FORGETFUL else [vars(env)]
        env = env.env
    if not wrappers:
        return b""
    try:
        _WithoutEnvs(state := io.BytesIO()).dump(wrappers)
    except Exception:  # They may hold anything, such as an open file.
        return None
    return state.getvalue()


class _WithoutEnvs(cloudpickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        return id(value) if isinstance(value, gymnasium.Env | gymnasium.Space) else None
