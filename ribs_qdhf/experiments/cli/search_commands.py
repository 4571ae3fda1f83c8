"""The commands that search: run, resume and study."""

import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ribs_qdhf.experiments.cli import options
from ribs_qdhf.experiments.cli.command import command, console, when_stopped
from ribs_qdhf.experiments.cli.startup import load_pyribs_lightly

commands = typer.Typer()
_TASKS = "arm, maze, gauntlet, lsi, or module:factory for your own."


@command(
    commands,
    options.settings(),
    options.ANSWERS,
    options.ITEMS,
    options.PAGE,
    options.TASK,
    options.MACHINES,
    options.CHECKPOINTS,
)
def run(
    task: Annotated[str, typer.Argument(help=_TASKS)],
    out: Annotated[Path | None, typer.Option(help="A new folder. By default, one under runs/.")] = None,
    **given: Any,
) -> None:
    """Run one method on one task, and write its elites, scores and pictures."""
    method = given["method"] or "qdhf"
    load_pyribs_lightly(task, method)
    from ribs_qdhf.experiments.folder import creation
    from ribs_qdhf.experiments.given_answers import sparing_peoples_answers
    from ribs_qdhf.experiments.methods import find_method
    from ribs_qdhf.experiments.session import run_in_folder
    from ribs_qdhf.experiments.unused_settings import check_all_used

    find_method(method)
    answers = given["answers"] = _given_answers(given)
    spec, asked_for = options.task_spec(task, given), options.overrides(given)
    options.check_judge(given, given["judge"])
    _check_prompts([spec], given)
    # For images, the default method is known only once the generator is.
    named = (given["method"] or "") if task == "lsi" else method
    name = f"{given['prompt'] or task} {named} seed{given['seed'] or 0}"
    with nullcontext(out) if out else creation.new_folder(name) as folder:
        if given["prompts"]:
            _run_prompts(spec, folder, asked_for, given)
            return
        creation.check_unused(folder)
        built, overrides = spec.build(), sparing_peoples_answers(asked_for, answers)
        check_all_used(built, overrides, answers=answers)
        if overrides != asked_for:
            console.print(
                f"{answers} holds people's answers, so no simulated ones are added. --judgments N adds N."
            )
        _search(partial(run_in_folder, spec, folder, overrides, task=built), task, folder, given)


@command(commands, options.TRUST, options.PAGE, options.MACHINES, options.CHECKPOINTS)
def resume(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    iterations: Annotated[int | None, typer.Option(help="A new total, also for a finished run.")] = None,
    judgments: Annotated[int | None, typer.Option(help="A new total, those already asked included.")] = None,
    **given: Any,
) -> None:
    """Continue a run from its last checkpoint, or extend it. No question is asked twice.

    To continue a study or a batch of prompts, repeat its command.
    """
    from ribs_qdhf.experiments.folder.files import is_finished_for_good
    from ribs_qdhf.experiments.folder.manifest import Manifest

    trust = bool(given["trust"])
    manifest = Manifest.read(folder, trust=trust)
    if manifest.task.name == "pick":
        raise ValueError(
            f"{folder} is a pick. To finish it, repeat its `qdhf pick` command with --out {folder}. "
            f"To ask more, make a new one with --answers {folder}."
        )
    if is_finished_for_good(folder) and iterations is judgments is None:
        console.print(f"{folder} is finished, and as a study's run has no checkpoint. It is left as it is.")
        return
    load_pyribs_lightly(manifest.task.name, manifest.settings.method)
    options.check_judge(given, manifest.settings.judge)
    from ribs_qdhf.experiments.session import resume_folder

    go_on = partial(resume_folder, folder, iterations=iterations, judgments=judgments, trust=trust)
    _search(go_on, manifest.task.name, folder, given)


@command(
    commands,
    options.STUDY,
    options.REPORT,
    options.settings(without=("method", "seed", "wait")),
    options.TASK,
    options.MACHINES,
)
def study(
    out: Annotated[
        Path, typer.Option(help="The study's folder. Repeat the command to go on, or to add runs.")
    ],
    tasks: Annotated[
        list[str] | None,
        typer.Argument(help=f"One or more of {_TASKS} With none, it only writes the report again."),
    ] = None,
    **given: Any,
) -> None:
    """Run tasks × methods × swept values × seeds, and write tables, rank tests and plots."""
    load_pyribs = partial(load_pyribs_lightly, *tasks or [], *given["method"] or [], *given["sweep"] or [])
    load_pyribs()
    from ribs_qdhf.experiments.study import Report, compare

    pool = [name.replace("-", "_") for name in _names(given["pool"])]
    chosen = {"pool": pool, "against": given["against"], "scores": _names(given["score"])}
    if tasks:
        arguments = _study_arguments(tasks, given)
        with when_stopped("Repeat the command to go on."), _client(given) as client:
            if client and given["cluster"] is None:  # Others may need torch in pyribs on a shared cluster.
                client.run(load_pyribs)
            report = compare(folder=out, client=client, console=console, **arguments, **chosen)
    elif unused := [name for name in given if given[name] not in (None, []) and name not in options.REPORT]:
        raise ValueError(f"--{unused[0].replace('_', '-')} would change nothing without a task to run.")
    else:
        (report := Report(out, **chosen)).write()
    report.show(console)
    console.print(f"Wrote {out / 'table.csv'}, and the other tables and the plots beside it.")


def _names(lists: list[str] | None) -> list[str]:
    return [name.strip() for names in lists or [] for name in names.split(",")]


def _study_arguments(tasks: list[str], given: dict[str, Any]) -> dict[str, Any]:
    from ribs_qdhf.experiments.option_text import read_setting, split

    sweep = options.sweeps(given["sweep"])
    for name, option in [("method", "method"), ("seed", "seeds")]:
        if name in sweep and given[option]:
            raise ValueError(f"Give either --{option} or --sweep {name}=.")
    methods = sweep.pop("method", [name for names in given["method"] or ["qdhf"] for name in split(names)])
    seeds = [read_setting("seed", text) for text in sweep.pop("seed", [])] or given["seeds"] or 10
    specs = [options.task_spec(task, given) for task in tasks]
    groups: Any = specs
    if given["prompts"]:
        _check_prompts(specs, given)
        from ribs_qdhf.experiments.images import prompt_tasks  # Needs the lsi extra.

        groups = prompt_tasks(specs[0], given["prompts"])
    settings = {
        name: value for name, value in options.overrides(given).items() if name not in ("method", "seed")
    }
    return {"tasks": groups, "methods": methods, "seeds": seeds, "sweep": sweep, **settings}


def _given_answers(given: dict[str, Any]) -> Any:
    from ribs_qdhf.experiments.given_answers import TripletFile

    if not options.has_triplet_table(given):
        return given["answers"]
    if given["items"] is None:
        raise ValueError(
            f"{given['answers']} needs --items, an npz file with the features of the items in its triplets. "
            "If it is a crowd sheet, use `qdhf crowd import` first."
        )
    from ribs_qdhf.experiments.picking.material import Columns
    from ribs_qdhf.experiments.picking.sources import from_arrays
    from ribs_qdhf.picking.triplet_table import read_triplets

    items: Any = from_arrays(given["items"], Columns())
    read = read_triplets(given["answers"], items.features, items.names, first_item=given["first_item"])
    return TripletFile(given["answers"], read)


def _check_prompts(specs: list[Any], given: dict[str, Any]) -> None:
    for spec in specs:
        if spec.name != "lsi" and given["prompts"]:
            raise ValueError(f"--prompts is for lsi, and would change nothing with {spec.name}.")
        if spec.name == "lsi" and ("prompt" in spec.options) == bool(given["prompts"]):
            raise ValueError("lsi needs either --prompt TEXT or --prompts FILE.")


def _run_prompts(spec: Any, folder: Path, overrides: dict[str, Any], given: dict[str, Any]) -> None:
    single_run_only = (*options.MACHINES, *options.CHECKPOINTS, *options.ANSWERS)
    if given["judge"] == "web" or any(given[name] is not None for name in single_run_only):
        raise ValueError(
            "--prompts is for lsi, without --judge web, --answers or --checkpoint-every. "
            "To spread prompts over workers, use `qdhf study lsi --prompts FILE`."
        )
    with when_stopped(f"Repeat the command with --out {shlex.quote(str(folder))} to go on."):
        from ribs_qdhf.experiments.images import run_prompts

        run_prompts(spec, given["prompts"], folder, overrides, console=console)


def _client(given: dict[str, Any]) -> AbstractContextManager[Any]:
    from ribs_qdhf.experiments.cluster import connect

    if given["workers"] is not None and given["cluster"] is not None:
        raise ValueError("--workers would change nothing with --cluster, which has its own.")
    if given["workers"] is None and given["cluster"] is None:
        return nullcontext()
    return connect(given["workers"], given["cluster"])


def _search(carry_out: Callable[..., Any], task: str, folder: Path, given: dict[str, Any]) -> None:
    from ribs_qdhf.experiments.folder.files import RUN
    from ribs_qdhf.experiments.pages import web_judge
    from ribs_qdhf.experiments.reports.terminal import print_scores
    from ribs_qdhf.experiments.session import Options
    from ribs_qdhf.feedback.judges import JudgeError

    def announce(finished: Any) -> None:
        print_scores(finished, console)
        if task == "lsi":
            from ribs_qdhf.experiments.images import report

            report(finished.task, folder)
        console.print(f"Wrote {folder}")

    again = f"qdhf resume {shlex.quote(str(folder))}" + " --trust" * bool(given.get("trust"))
    with when_stopped(f"Continue with: {again}"), _client(given) as client:
        chosen = Options(
            console=console,
            checkpoint_seconds=given["checkpoint_every"],
            client=client,
            people=partial(web_judge, port=given["port"] or 0),
            judgments=given.get("answers"),
            host=given["host"],
            when_written=announce,
        )
        try:
            carry_out(options=chosen)
        except JudgeError as error:
            if (folder / RUN).exists():
                error.args = (f"{error} Continue with: {again}",)
            raise
