"""Many runs: cases times seeds, each in a folder of its own, skipping those that are finished."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from ribs_qdhf.experiments import claims
from ribs_qdhf.experiments import folder as files
from ribs_qdhf.experiments.cluster import shared_task
from ribs_qdhf.experiments.methods import find_method
from ribs_qdhf.experiments.session import Options, run_in_folder
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.storage.files import CHECKPOINT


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
        return study / claims.distinct_name(self.group) / claims.distinct_name(self.label) / f"seed-{seed}"


def cross(
    specs: Sequence[TaskSpec], methods: Sequence[str], overrides: dict[str, Any], prompts: Path | None = None
) -> list[Case]:
    """A case per task and method. A method may be ``name/measure``. ``prompts`` gives a task per line."""
    groups = [(spec.name, spec) for spec in specs]
    if prompts is not None:
        from ribs_qdhf.experiments.images import read_prompts  # Needs the lsi extra.

        lines = read_prompts(prompts)
        groups = [
            (line, TaskSpec(spec.name, {**spec.options, "prompt": line})) for spec in specs for line in lines
        ]
    choices = {}
    for label in methods:
        method, _, measure = label.partition("/")
        find_method(method)
        choices[label] = {**overrides, "method": method, "measures": measure or overrides.get("measures")}
    return [Case(group, label, spec, chosen) for group, spec in groups for label, chosen in choices.items()]


def run_study(
    cases: Sequence[Case],
    seeds: Iterable[int],
    folder: Path,
    *,
    client: Any = None,
    console: Console | None = None,
) -> list[list[dict[str, Any]]]:
    """Does every run that is not finished, and returns the summaries: for each case, one per seed.

    Args:
        client: A Dask client over which to spread the runs. Its workers must see the same ``folder``.
        console: Where to show progress. None is silent.
    """
    seeds = list(seeds)
    jobs = [(case, seed, case.folder(folder.resolve(), seed)) for case in cases for seed in seeds]
    if len({path for *_, path in jobs}) < len(jobs):
        raise ValueError("Two runs of the study are alike: each task, method and seed may be given once.")
    done: Iterable[Any]
    if client is None:
        done = map(_complete, jobs)
    else:
        from dask.distributed import as_completed

        done = (
            future.result()
            for future in as_completed([client.submit(_complete, job, pure=False) for job in jobs])
        )
    for _ in track(done, "Running", total=len(jobs), console=console, disable=console is None):
        pass
    return [[files.read_json(case.folder(folder, seed) / files.SUMMARY) for seed in seeds] for case in cases]


def _complete(job: tuple[Case, int, Path]) -> None:
    case, seed, folder = job
    overrides = {**case.overrides, "seed": seed}
    with shared_task(case.spec) as task:
        if (folder / files.SUMMARY).exists():
            files.check_same_run(folder, case.spec, Settings.for_task(task, **overrides))
        else:
            run_in_folder(case.spec, folder, overrides, task=task, options=Options(reports=False))
            (folder / CHECKPOINT).unlink()  # It would triple a study's size, and the run is over.
