"""Many runs: cases times seeds, each in a folder of its own, skipping those that are finished."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import track

from ribs_qdhf.experiments.cluster import shared_task
from ribs_qdhf.experiments.folder import files
from ribs_qdhf.experiments.folder.creation import distinct_name
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.machine_judges import check_model_can_be_asked
from ribs_qdhf.experiments.option_text import SETTING_TYPES
from ribs_qdhf.experiments.session import Options, run_in_folder
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.study.cases import Case, Plan, cross, plans
from ribs_qdhf.experiments.study.folder import Row, check_replaceable, stored_runs, with_rows, write_row
from ribs_qdhf.experiments.study.report import TABLES, Report, check_choices
from ribs_qdhf.experiments.tasks import TaskSpec, name_of
from ribs_qdhf.experiments.unused_settings import ALWAYS_USED
from ribs_qdhf.storage.files import CHECKPOINT
from ribs_qdhf.validation import check_count

MAX_SEEDS = 10_000
MAX_RUNS = 100_000


def compare(
    tasks: Any,
    methods: Any,
    folder: str | os.PathLike[str],
    *,
    seeds: int | Iterable[int] = 10,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    pool: str | Sequence[str] = (),
    against: str | None = None,
    scores: str | Sequence[str] = (),
    client: Any = None,
    console: Console | None = None,
    **settings: Any,
) -> Report:
    """Does what ``qdhf study`` does: every run that is not finished, and then the report of the whole folder.

    Args:
        tasks: A name, a class or a ``TaskSpec``; or a list of those, or a dict by the names to show.
        methods: A list, or a dict by their labels. Each is a name, a function, or a dict with ``method``
            and settings or task options of its own.
        seeds: How many, from 0, or which.
        sweep: The values of each setting or task option to vary. Every combination is run.
        pool: As for :class:`Report`, like ``against`` and ``scores``.
        client: A Dask client over which to spread the runs. Its workers must see the same ``folder``.
        console: Where to show progress. None is silent.
        settings: Fields of :class:`Settings`, for every method.
    """
    if unknown := sorted(settings.keys() - (SETTING_TYPES.keys() - {"method", "seed"})):
        raise ValueError(
            f"{unknown[0]} is not a setting of a study. A task's options go in TaskSpec(name, options)."
        )
    if named := (sweep or {}).keys() & {"method", "seed"}:
        raise ValueError(f"The {named.pop()}s have an argument of their own, and are not swept.")
    folder, numbers = Path(folder), _checked_seeds(seeds)
    if isinstance(tasks, Mapping):
        groups = [(name, _spec(task)) for name, task in tasks.items()]
    else:
        groups = [(spec.name, spec) for spec in map(_spec, _listed(tasks))]
    check_replaceable(folder, TABLES)
    made = cross(
        groups, methods if isinstance(methods, Mapping) else _listed(methods), settings, sweep or {}, client
    )
    check_replaceable(
        folder, (f"{distinct_name(case.group)}.{kind}" for case, *_ in made for kind in ("png", "pdf"))
    )
    rows = _rows(made, folder)
    check_choices([row for _, row in rows.values()], pool, against)
    _run(made, rows, numbers, folder, client, console)
    report = Report(folder, pool=pool, against=against, scores=scores)
    report.write()
    return report


def run_study(
    cases: Sequence[Case],
    seeds: int | Iterable[int],
    folder: str | os.PathLike[str],
    *,
    client: Any = None,
    console: Console | None = None,
) -> list[list[dict[str, Any]]]:
    """Does every run that is not finished, and returns the summaries: for each case, one per seed.

    It is for cases that :func:`compare` can't express. :class:`Report` then reads the folder.
    """
    folder, seeds, made = Path(folder), _checked_seeds(seeds), plans(cases, client)
    _run(made, _rows(made, folder), seeds, folder, client, console)
    return [[files.read_json(case.folder(folder, seed) / files.SUMMARY) for seed in seeds] for case in cases]


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _spec(task: Any) -> TaskSpec:
    return (
        TaskSpec(name_of(task.name), task.options) if isinstance(task, TaskSpec) else TaskSpec(name_of(task))
    )


def _checked_seeds(seeds: Any) -> list[int]:
    listed = list(islice(range(seeds) if isinstance(seeds, Integral) else seeds, MAX_SEEDS + 1))
    if not 0 < len(listed) <= MAX_SEEDS:
        raise ValueError(f"The number of seeds must be at least 1 and at most {MAX_SEEDS:,}.")
    if len(set(listed)) < len(listed):
        raise ValueError("Each seed may be given once.")
    return [check_count("A seed", seed, minimum=0) for seed in listed]


def _rows(made: list[Plan], study: Path) -> dict[Path, tuple[int, Row]]:
    rows = {case.folder(study, 0).parent: case.row or Row(case.group, case.label) for case, *_ in made}
    if len(rows) < len(made):
        raise ValueError("Two runs of the study are alike: each task and method may be given once.")
    return with_rows(study, rows)


class _Job(NamedTuple):
    spec: TaskSpec
    settings: Settings
    folder: Path


def _run(
    made: list[Plan],
    rows: dict[Path, tuple[int, Row]],
    seeds: list[int],
    study: Path,
    client: Any,
    console: Console | None,
) -> None:
    total = check_count("The number of runs", len(made) * len(seeds), minimum=0, maximum=MAX_RUNS)
    jobs = [job for plan in made for job in _unfinished(plan, seeds, study)]
    for group, spec in {case.folder(study, 0).parents[1]: case.spec for case, *_ in made}.items():
        _check_same_files(group, spec)
    for case, *_ in made:
        folder = case.folder(study, 0).parent
        write_row(folder, *rows[folder])
    done: Iterable[Any]
    if client is None:
        done = map(_complete, jobs)
    else:
        from dask.distributed import as_completed

        done = (
            future.result()
            for future in as_completed([client.submit(_complete, job, pure=False) for job in jobs])
        )
    title = f"Running {len(jobs):,} of {total:,}"
    for _ in track(done, title, total=len(jobs), console=console, disable=console is None or not jobs):
        pass


def _unfinished(plan: Plan, seeds: list[int], study: Path) -> list[_Job]:
    """The runs that are left, if all that the case's folder holds are the same experiment."""
    case, settings, used = plan
    if settings.judge == "web":
        raise ValueError("People can't judge a study. Give each run of theirs to `qdhf run --judge web`.")
    check_model_can_be_asked(settings.judge)
    # Only the caller's own task and method get past the checks, so none needs a signature.
    stored = {run: Manifest.read(run, trust=True) for run in stored_runs(case.folder(study, 0).parent)}
    for manifest in stored.values():
        if not manifest.is_current and case.overrides.get("dims") is None:
            settings = replace(settings, dims=manifest.settings.dims)  # In 0.2.0, it was never None.
    # The run stops at this, whatever the sizes of the method's own batches.
    settings = replace(settings, evaluation_budget=settings.evaluations)
    for manifest in stored.values():
        budget = manifest.settings.evaluation_budget and settings.evaluations
        matter = {name: getattr(settings, name) for name in used.keys() & SETTING_TYPES.keys() | ALWAYS_USED}
        matter |= {"seed": manifest.settings.seed, "evaluation_budget": budget}
        manifest.check_same_run(case.spec, replace(manifest.settings, **matter))
    return [
        _Job(
            case.spec, stored[run].settings if run in stored else replace(settings, seed=seed), run.resolve()
        )
        for seed in seeds
        if not ((run := case.folder(study, seed)) / files.SUMMARY).exists()
    ]


def _check_same_files(group: Path, spec: TaskSpec) -> None:
    """A method that is added must meet the walls that the others met, though their file may have changed."""
    for runs in filter(None, map(stored_runs, group.glob("*/"))):
        manifest = Manifest.read(runs[0], trust=True)
        if all(str(spec.options.get(name)) == manifest.task.options[name] for name in manifest.inputs):
            manifest.check_same_task(manifest.task)


def _complete(job: _Job) -> None:
    if (job.folder / files.SUMMARY).exists():  # Another process got there first.
        return
    with shared_task(job.spec) as task:
        try:
            run_in_folder(
                job.spec, job.folder, asdict(job.settings), task=task, options=Options(reports=False)
            )
        except Exception as error:
            error.add_note(f"That was the run in {job.folder}.")
            raise
    (job.folder / CHECKPOINT).unlink()  # It would triple a study's size, and the run is over.
