"""The rows of a study: which task, by which method."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ribs_qdhf.experiments.cluster import shared_task
from ribs_qdhf.experiments.folder import creation
from ribs_qdhf.experiments.methods import find_method
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.experiments.unused_settings import refuse_unused, used_settings
from ribs_qdhf.storage.files import to_json


@dataclass(frozen=True)
class Case:
    """One row of a study's table.

    Attributes:
        group: What is being solved. The cases of a group are compared in one plot.
        label: How it is being solved.
        overrides: Fields of :class:`Settings`, in place of the task's own.
    """

    group: str
    label: str
    spec: TaskSpec
    overrides: dict[str, Any] = field(default_factory=dict)

    def folder(self, study: Path, seed: int) -> Path:
        """Where the run with this seed is kept."""
        return (
            study / creation.distinct_name(self.group) / creation.distinct_name(self.label) / f"seed-{seed}"
        )


def cross(
    groups: Sequence[tuple[str, TaskSpec]], methods: Sequence[str], overrides: dict[str, Any]
) -> list[Case]:
    """A case for each named task and method. A method may be ``name/measure``."""
    choices = []
    for label in methods:
        method, _, measure = label.partition("/")
        find_method(method)
        choices.append(
            (label, {**overrides, "method": method, "measures": measure or overrides.get("measures")})
        )
    return [Case(group, label, spec, chosen) for group, spec in groups for label, chosen in choices]


def check_cases(cases: Sequence[Case], overrides: dict[str, Any], client: Any = None) -> None:
    """Refuses a setting that no method uses, and two labels for one experiment.

    Args:
        overrides: What :func:`cross` was given.
        client: A Dask client. The tasks are then built on a worker, as they may not build here.
    """
    # Groups of one task differ only in a prompt, so the first stands for all.
    first = {case.spec.name: case.group for case in reversed(cases)}
    probed = [case for case in cases if case.group == first[case.spec.name]]
    found = _used_by(probed) if client is None else client.submit(_used_by, probed, pure=False).result()
    used_by_any: set[str] = set()
    labels: dict[str, str] = {}
    for case, used in zip(probed, found, strict=True):
        method, own_measure = case.overrides["method"], "/" in case.label
        if own_measure and "measures" not in used:
            raise ValueError(f"{case.label} would change nothing: {method} takes no one hand-made measure.")
        used_by_any |= used.keys() - ({"measures"} if own_measure else set())
        if (other := labels.setdefault(to_json([case.group, method, used]), case.label)) != case.label:
            raise ValueError(f"{other} and {case.label} are the same experiment on {case.group}.")
    refuse_unused(overrides, used_by_any, ", ".join(dict.fromkeys(case.label for case in cases)))


def _used_by(cases: Sequence[Case]) -> list[dict[str, Any]]:
    found = []
    for case in cases:
        with shared_task(case.spec) as task:
            found.append(used_settings(task, Settings.for_task(task, **case.overrides)))
    return found
