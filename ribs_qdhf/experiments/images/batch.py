"""Many prompts, each with every baseline: the QDHF paper's Table 3."""

from pathlib import Path
from statistics import fmean
from typing import Any

from rich.console import Console

from qd_envs.lsi import LatentIlluminationTask
from qd_envs.lsi.similarity import SimilarityModel
from ribs_qdhf.experiments.folder import creation, files
from ribs_qdhf.experiments.folder.manifest import Manifest
from ribs_qdhf.experiments.images.comparison import TABLE, compare
from ribs_qdhf.experiments.images.metrics import print_metrics
from ribs_qdhf.experiments.images.prompts import read_prompts
from ribs_qdhf.experiments.images.random_galleries import BEST, VARIED
from ribs_qdhf.experiments.session import Options, run_in_folder
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.experiments.tasks import TaskSpec
from ribs_qdhf.experiments.unused_settings import check_all_used
from ribs_qdhf.storage.files import FORMAT_VERSION, write_json

BATCH, BY_PROMPT, METRICS = "batch.json", "prompts.csv", "comparison.json"
BASELINES = "_baselines"  # No prompt's folder has an underscore.
_DRAWN = BEST, "best-of-n-plus"  # A varied pick needs no images of its own.


def prompt_tasks(spec: TaskSpec, prompts_file: Path) -> dict[str, TaskSpec]:
    """The task for each prompt in a file."""
    return {
        prompt: TaskSpec(spec.name, {**spec.options, "prompt": prompt})
        for prompt in read_prompts(prompts_file)
    }


def run_prompts(
    spec: TaskSpec,
    prompts_file: Path,
    folder: Path,
    overrides: dict[str, Any],
    *,
    other_model: str | None = None,
    console: Console | None = None,
) -> list[dict[str, Any]]:
    """Runs each prompt in a folder of its own, and returns each method's metrics, averaged over the prompts.

    Called again, it skips the prompts that are finished and resumes the one that is not.

    Args:
        overrides: Fields of :class:`Settings`, in place of the task's own.
        other_model: An image encoder, not the judge, under which to measure distances too.
    """
    console = console or Console(highlight=False, markup=False, emoji=False)
    tasks = prompt_tasks(spec, prompts_file)
    prompts, specs = list(tasks), list(tasks.values())
    if not (folder / BATCH).exists():
        creation.check_unused(folder)
    first: Any = specs[0].build()
    for prompt in prompts:
        first.check_prompt(prompt)  # Now, and not hours into the batch.
    settings = Settings.for_task(first, **overrides)
    check_all_used(first, {**overrides, "dims": None, "capacity": None})  # The baselines use those.
    other = None if other_model is None else first.load_similarity(other_model)

    with creation.locked(folder):
        write_json(folder / BATCH, {"format_version": FORMAT_VERSION, "prompts": prompts})
        places = [folder / creation.distinct_name(prompt) for prompt in prompts]
        for one, place in zip(specs, places, strict=True):
            if (place / files.RUN).exists():
                Manifest.read(place, trust=True).check_same_run(one, settings)
        if left := sum(_finished(place, other_model) is None for place in places):
            images = left * (1 + len(_DRAWN)) * settings.evaluations
            console.print(f"Prompts to do: {left}. With the baselines, up to {first.describe_cost(images)}")
        rows = []
        for number, (prompt, one, place) in enumerate(zip(prompts, specs, places, strict=True), 1):
            if (methods := _finished(place, other_model)) is None:
                console.print(f"Prompt {number} of {len(prompts)}: {prompt}", markup=False, emoji=False)
                methods = _run_prompt(first.with_prompt(prompt), one, place, overrides, other, console)
                done = {"format_version": FORMAT_VERSION, "other_model": other_model, "methods": methods}
                write_json(place / METRICS, done)
            rows += [{"prompt": prompt, **row} for row in methods]
            files.write_csv(folder / BY_PROMPT, rows)
        means = _means(rows)
        files.write_csv(folder / TABLE, means)
        if (folder / BASELINES).is_dir():  # Its embeddings stay, for prompts that are added later.
            first.use_folder(folder / BASELINES)
            first.keep([])
    print_metrics(means, console)
    console.print(f"Wrote {folder}", markup=False)
    return means


def _finished(place: Path, other_model: str | None) -> list[dict[str, Any]] | None:
    done = files.read_json(place / METRICS) if (place / METRICS).exists() else None
    if not done or done["other_model"] != other_model:
        return None
    # 0.3.0 made no varied pick, and every prompt must add to the same means.
    return done["methods"] if any(row["method"] == VARIED for row in done["methods"]) else None


def _run_prompt(
    task: LatentIlluminationTask,
    spec: TaskSpec,
    place: Path,
    overrides: dict[str, Any],
    other: SimilarityModel | None,
    console: Console,
) -> list[dict[str, Any]]:
    run_in_folder(spec, place, overrides, task=task, options=Options(console=console))
    # A generator that takes no prompt draws the same random images for all of them.
    shared = (
        place.parent / BASELINES if task.generator.identity("a") == task.generator.identity("b") else None
    )
    return compare(task, place, methods=_DRAWN, shared_cache=shared, other_model=other, console=console)


def _means(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    methods = dict.fromkeys(row["method"] for row in rows)
    columns = [
        name for name in rows[0] if name not in ("prompt", "method") and all(name in row for row in rows)
    ]
    return [
        {"method": method}
        | {name: fmean(row[name] for row in rows if row["method"] == method) for name in columns}
        for method in methods
    ]
