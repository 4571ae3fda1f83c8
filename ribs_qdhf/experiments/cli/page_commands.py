"""The commands for people: a run's gallery, the blind study and crowd work. Each imports what it needs."""

import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from ribs_qdhf.experiments.cli import options
from ribs_qdhf.experiments.cli.command import command, console

commands = typer.Typer()
crowd = typer.Typer(
    help="Send triplets out as pictures and a CSV, and read the answers back.", no_args_is_help=True
)
commands.add_typer(crowd, name="crowd")

RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A finished run's folder.")]


@command(commands, options.TRUST, options.PAGE)
def gallery(folder: RunFolder, **given: Any) -> None:
    """Browse a finished run's elites, laid out by their measures."""
    from ribs_qdhf.experiments.pages import FinishedRun

    with FinishedRun.read(folder, trust=given["trust"]).gallery(**options.address(given)):
        _until_interrupted()


@command(commands, options.TRUST, options.PAGE)
def blind(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="A B [A B]...", help="Finished runs, in pairs: one of each method per prompt."
        ),
    ],
    votes: Annotated[Path, typer.Option(help="The file of votes. An existing one is added to.")] = Path(
        "votes.sqlite"
    ),
    side: Annotated[int, typer.Option(help="Solutions along each side of a grid.", min=1, max=10)] = 4,
    **given: Any,
) -> None:
    """Ask people which of two runs they prefer, and which is more diverse, without saying which is which."""
    from ribs_qdhf.experiments.pages import blind_study

    with blind_study(folders, votes, side, trust=given["trust"], **options.address(given)) as study:
        _until_interrupted()
        console.print(study.report())


@command(crowd, options.TRUST)
def export(
    folder: RunFolder,
    out: Annotated[Path, typer.Argument(help="A new folder for the pictures and the CSV.")],
    count: Annotated[int, typer.Option(help="How many different triplets.")] = 200,
    seed: Annotated[int | None, typer.Option(help="By default, each export has other triplets.")] = None,
    **given: Any,
) -> None:
    """Write random triplets of a run's elites."""
    from ribs_qdhf.answers.crowd_sheets import export_triplets
    from ribs_qdhf.experiments.pages import FinishedRun

    run = FinishedRun.read(folder, trust=given["trust"])
    with console.status("Drawing"):
        sheet = export_triplets(out, run.elites, run.task.show, count, seed=seed)
    console.print(f"Fill in {sheet} with A, B or ?, then run: qdhf crowd import {shlex.quote(str(out))} FILE")


@command(crowd, name="import")
def import_(
    folder: Annotated[Path, typer.Argument(metavar="OUT", help="The folder that the export wrote.")],
    files: Annotated[list[Path], typer.Argument(help="Filled-in CSV files.")],
    name: Annotated[str, typer.Option(help="The participant, for rows that name none.")] = "crowd",
) -> None:
    """Store the answers in filled-in CSV files. Exits with 1 if a row could not be used."""
    from ribs_qdhf.answers.crowd_sheets import import_answers

    reports = []
    for file in files:
        reports.append(import_answers(folder, file, participant=name))
        console.print(f"{file}:\n{reports[-1]}")
    if any(report.added or report.known for report in reports):
        console.print(f"Use them with: qdhf run TASK --answers {shlex.quote(str(folder))}")
    if any(report.problems for report in reports):
        raise typer.Exit(1)


def _until_interrupted() -> None:
    console.print("Press Ctrl-C to stop.")
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(3600)
