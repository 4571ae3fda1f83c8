"""Finds the settings that a method would ignore, so that the command can refuse them."""

from collections.abc import Collection, Mapping
from typing import Any

from qd_envs import Task
from ribs_qdhf.experiments.methods import Parts, compose
from ribs_qdhf.experiments.settings import Settings

ALWAYS_USED = frozenset({"method", "seed", "iterations", "initial", "evaluation_budget"})


def used_settings(task: Task, settings: Settings) -> dict[str, Any]:
    """The settings that the method reads as it composes its search, with the values that take effect."""
    parts = Parts(task, settings, judge=lambda *triplets: [])  # It is never asked.
    compose(settings.method, parts)
    return parts.used


def refuse_unused(given: Mapping[str, Any], used: Collection[str], methods: str) -> None:
    """Refuses those of the ``given`` settings that are not None and not ``used``."""
    if unused := [
        name for name, value in given.items() if value is not None and name not in {*used, *ALWAYS_USED}
    ]:
        options = ", ".join(f"--{'no-' * (given[name] is False)}{name.replace('_', '-')}" for name in unused)
        asks_nothing = "judgments" in used and {"noise", "judge"} & set(unused)
        fixed = "capacity" in unused and "dims" in used
        why = " and no judgments to ask" * bool(asks_nothing) + " and fixed --dims" * fixed
        raise ValueError(f"{options} would change nothing with {methods}{why}.")


def check_all_used(task: Task, overrides: Mapping[str, Any], **others: Any) -> None:
    """Refuses the ``overrides`` of one run that would change nothing, and ``others`` such as ``answers``."""
    settings = Settings.for_task(task, **overrides)
    refuse_unused({**overrides, **others}, used_settings(task, settings), f"the method {settings.method}")
