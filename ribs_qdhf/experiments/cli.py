"""The qdhf command. Each subcommand imports what it needs, so that --help is quick."""

import shlex
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ribs_qdhf.experiments import arguments as arg
from ribs_qdhf.experiments import people
from ribs_qdhf.experiments.arguments import console, plain_errors

app = typer.Typer(
    help="Quality diversity search with measures learned from judgments.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

_SETTINGS = (
    "method",
    "measures",
    "seed",
    "iterations",
    "batch_size",
    "sigma",
    "initial",
    "judgments",
    "noise",
    "judge",
    "wait",
)
_TASK_OPTIONS = ("prompt", "generator", "preset", "trust_remote_code")


@app.command()
def run(
    context: typer.Context,
    task: Annotated[str, typer.Argument(help=arg.TASKS_HELP)],
    method: Annotated[str, typer.Option(help=arg.METHODS_HELP, show_default=False)] = "qdhf",
    seed: Annotated[int, typer.Option(help="One seed gives one result.")] = 0,
    out: Annotated[Path | None, typer.Option(help="A new folder. By default, one under runs/.")] = None,
    measures: arg.Measures = None,
    iterations: arg.Iterations = None,
    batch_size: arg.BatchSize = None,
    sigma: arg.Sigma = None,
    initial: arg.Initial = None,
    dims: arg.Dims = None,
    judgments: arg.Budget = None,
    noise: arg.Noise = None,
    judge: arg.JudgeKind = None,
    wait: arg.Wait = None,
    answers: arg.Answers = None,
    port: arg.Port = 0,
    host: arg.Host = "127.0.0.1",
    option: arg.TaskOptions = None,
    prompt: arg.Prompt = None,
    prompts: arg.Prompts = None,
    generator: arg.Generator = None,
    preset: arg.Preset = None,
    trust_remote_code: arg.TrustRemoteCode = False,
    workers: arg.Workers = None,
    cluster: arg.Cluster = None,
    checkpoint_every: arg.CheckpointEvery = None,
) -> None:
    """Run one method on one task, and write its elites, scores and pictures."""
    arg.load_pyribs_lightly(task, method)
    from ribs_qdhf.experiments import claims
    from ribs_qdhf.experiments.methods import find_method

    with plain_errors():
        find_method(method)
        spec, overrides = _spec(task, context.params), _overrides(context.params)
        if task == "lsi" and ("prompt" in spec.options) == (prompts is not None):
            raise ValueError("lsi needs either --prompt TEXT or --prompts FILE.")
        single_run_only = judge == "web" or (workers, cluster, answers, checkpoint_every) != (None,) * 4
        if prompts is not None and (task != "lsi" or single_run_only):
            raise ValueError(
                "--prompts is for lsi, without --judge web, --answers or --checkpoint-every. "
                "To spread prompts over workers, use `qdhf study lsi --prompts FILE`."
            )
        with (
            nullcontext(out) if out else claims.new_folder(f"{prompt or task} {method} seed{seed}") as folder
        ):
            if prompts is None:
                claims.check_unused(folder)
                _carry_out(spec, folder, overrides, context.params)
                return
            with plain_errors(f"Repeat the command with --out {shlex.quote(str(folder))} to go on."):
                from ribs_qdhf.experiments.images import run_prompts

                run_prompts(spec, prompts, folder, overrides)


@app.command()
def resume(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    port: arg.Port = 0,
    host: arg.Host = "127.0.0.1",
    workers: arg.Workers = None,
    cluster: arg.Cluster = None,
    checkpoint_every: arg.CheckpointEvery = None,
) -> None:
    """Continue a run from its last checkpoint. No question is asked twice.

    To continue a study or a batch of prompts, repeat its command.
    """
    from ribs_qdhf.experiments import folder as files
    from ribs_qdhf.storage.files import CHECKPOINT

    with plain_errors():
        spec, settings = files.read_run(folder)
    if (folder / files.SUMMARY).exists() and not (folder / CHECKPOINT).exists():
        console.print(f"{folder} is finished, and as a study's run has no checkpoint. It is left as it is.")
        return
    arg.load_pyribs_lightly(spec.name, settings.method)
    _carry_out(spec, folder, vars(settings), context.params)


@app.command()
def study(
    context: typer.Context,
    tasks: Annotated[list[str], typer.Argument(help=f"One or more of {arg.TASKS_HELP}")],
    out: Annotated[
        Path, typer.Option(help="The study's folder. Repeat the command to go on, or to add runs.")
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(help="Repeatable, or separated by commas. NAME/MEASURE chooses a hand-made measure."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds, from 0.", min=1)] = 10,
    measures: arg.Measures = None,
    iterations: arg.Iterations = None,
    batch_size: arg.BatchSize = None,
    sigma: arg.Sigma = None,
    initial: arg.Initial = None,
    dims: arg.Dims = None,
    judgments: arg.Budget = None,
    noise: arg.Noise = None,
    option: arg.TaskOptions = None,
    prompt: arg.Prompt = None,
    prompts: arg.Prompts = None,
    generator: arg.Generator = None,
    preset: arg.Preset = None,
    trust_remote_code: arg.TrustRemoteCode = False,
    workers: arg.Workers = None,
    cluster: arg.Cluster = None,
) -> None:
    """Run tasks × methods × seeds, and write a table with intervals and comparison plots."""
    load_pyribs = partial(arg.load_pyribs_lightly, *tasks, *method or [])
    load_pyribs()
    from ribs_qdhf.experiments.report import write_report
    from ribs_qdhf.experiments.study import cross, run_study
    from ribs_qdhf.experiments.terminal import print_table

    with plain_errors("Repeat the command to go on."):
        methods = [name.strip() for names in method or ["qdhf"] for name in names.split(",")]
        specs = [_spec(task, context.params) for task in tasks]
        cases = cross(specs, methods, _overrides(context.params), prompts)
        with _client(context.params) as client:
            if client and cluster is None:  # Others may need torch in pyribs on a shared cluster.
                client.run(load_pyribs)
            summaries = run_study(cases, range(seeds), out, client=client, console=console)
        print_table(write_report(cases, summaries, out), console)
        console.print(f"Wrote {out / 'table.csv'} and the plots beside it.")


app.add_typer(people.commands)


def _spec(task: str, params: dict[str, Any]) -> Any:
    from ribs_qdhf.experiments.tasks import TaskSpec

    return TaskSpec(
        task, arg.task_options(params["option"], **{name: params[name] for name in _TASK_OPTIONS})
    )


def _overrides(params: dict[str, Any]) -> dict[str, Any]:
    return {name: params.get(name) for name in _SETTINGS} | {"dims": arg.parse_dims(params["dims"])}


def _client(params: dict[str, Any]) -> AbstractContextManager[Any]:
    from ribs_qdhf.experiments.cluster import connect

    if params["workers"] is None and params["cluster"] is None:
        return nullcontext()
    return connect(params["workers"], params["cluster"])


def _carry_out(spec: Any, folder: Path, overrides: dict[str, Any], params: dict[str, Any]) -> None:
    from ribs_qdhf.experiments.folder import read_answers
    from ribs_qdhf.experiments.session import Options, run_in_folder
    from ribs_qdhf.experiments.terminal import print_scores

    def ask_people(*arguments: Any) -> Any:
        from ribs_qdhf.experiments.showing import web_judge

        return web_judge(*arguments, port=params["port"], host=params["host"])

    with plain_errors(f"Continue with: qdhf resume {shlex.quote(str(folder))}"), _client(params) as client:
        options = Options(
            console=console,
            checkpoint_seconds=params["checkpoint_every"],
            client=client,
            people=ask_people,
            judgments=read_answers(Path(params["answers"])) if params.get("answers") else None,
        )
        finished = run_in_folder(spec, folder, overrides, options=options)
        print_scores(finished, console)
        if spec.name == "lsi":
            from ribs_qdhf.experiments.images import report

            report(finished.task, folder)
        console.print(f"Wrote {folder}")
