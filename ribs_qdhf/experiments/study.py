"""Many runs: cases times seeds, each in a folder of its own, skipping those that are finished."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from ribs_qdhf.experiments.cluster import shared_task
from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.session import Options, run_in_folder
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.study_cases import Case
from ribs_qdhf.storage.files import CHECKPOINT

MAX_SEEDS = 10_000


def checked_seeds(seeds: Iterable[int]) -> list[int]:
    """The seeds as a list, if they are not too many."""
    listed = list(islice(seeds, MAX_SEEDS + 1))
    if len(listed) > MAX_SEEDS:
        raise ValueError(f"The number of seeds must be at most {MAX_SEEDS:,}.")
    return listed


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
    seeds = checked_seeds(seeds)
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
            Manifest.read(folder, trust=True).check_same_run(case.spec, Settings.for_task(task, **overrides))
        else:
            run_in_folder(case.spec, folder, overrides, task=task, options=Options(reports=False))
            (folder / CHECKPOINT).unlink()  # It would triple a study's size, and the run is over.
