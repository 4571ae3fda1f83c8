"""The commands for people: a run's gallery, the blind study and crowd work. Each imports what it needs."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from ribs_qdhf.experiments.cli import options
from ribs_qdhf.experiments.cli.command import command, console

commands = typer.Typer()
crowd = typer.Typer(
    help="Send triplets out as a page or a CSV, and read the answers back.", no_args_is_help=True
)
commands.add_typer(crowd, name="crowd")

RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A finished run's folder.")]
SheetFolder = Annotated[Path, typer.Argument(metavar="OUT", help="The folder that the export wrote.")]


@command(commands, options.TRUST, options.PAGE)
def gallery(
    folder: RunFolder,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one HTML file that needs no server, and exit.")
    ] = None,
    **given: Any,
) -> None:
    """Browse a finished run's elites, laid out by their measures."""
    from ribs_qdhf.experiments.pages import FinishedRun

    if (address := options.address(given)) and export:
        raise ValueError(f"--{min(address)} would change nothing: with --export, no page is served.")
    run = FinishedRun.read(folder, trust=given["trust"])
    if export:
        with console.status("Drawing"):
            run.export_gallery(export)
        console.print(f"Wrote {export} ({export.stat().st_size / 1e6:.1f} MB)")
    else:
        with run.gallery(**address) as site:
            site.wait()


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
    side: Annotated[
        int | None,
        typer.Option(
            help="Solutions along a grid's side. By default 4, or as in earlier votes.", min=1, max=10
        ),
    ] = None,
    **given: Any,
) -> None:
    """Ask people which of two runs they prefer, and which is more diverse, without saying which is which."""
    from ribs_qdhf.experiments.blind import blind_study

    with blind_study(folders, votes, side, trust=given["trust"], **options.address(given)) as study:
        study.wait()
        console.print(study.report())


@command(crowd, options.TRUST)
def export(
    folder: RunFolder,
    out: Annotated[Path, typer.Argument(help="A new folder for the page, the pictures and the CSV.")],
    count: Annotated[int, typer.Option(help="How many different triplets.")] = 200,
    seed: Annotated[int | None, typer.Option(help="By default, each export has other triplets.")] = None,
    **given: Any,
) -> None:
    """Write random triplets of a run's elites."""
    from ribs_qdhf.answers.crowd_sheets import PAGE, export_triplets
    from ribs_qdhf.experiments.pages import FinishedRun

    run = FinishedRun.read(folder, trust=given["trust"])
    with console.status("Drawing"):
        sheet = export_triplets(out, run.elites, run.task.show, count, seed=seed, **run.words)
    console.print(f"Send people {out / PAGE}, which gives back a file. Or fill in {sheet} with A, B or ?.")
    console.print(f"Then run: qdhf crowd import {shlex.quote(str(out))} FILE")


@command(crowd, name="import")
def import_(
    folder: SheetFolder,
    files: Annotated[list[Path], typer.Argument(help="Filled-in CSV files.")],
    name: Annotated[str, typer.Option(help="The participant, for rows that name none.")] = "crowd",
) -> None:
    """Store the answers in filled-in CSV files. Exits with 1 if a row could not be used.

    A file that was imported before replaces its earlier version.
    """
    from ribs_qdhf.answers.crowd_imports import import_answers

    reports = []
    for file in files:
        reports.append(import_answers(folder, file, participant=name))
        console.print(f"{file}:\n{reports[-1]}")
    if any(report.added or report.known or report.corrected for report in reports):
        console.print(f"Use them with: qdhf run TASK --answers {shlex.quote(str(folder))}")
    if any(report.problems for report in reports):
        raise typer.Exit(1)


@command(crowd, name="list")
def list_(folder: SheetFolder) -> None:
    """List the imports, with their numbers."""
    from ribs_qdhf.answers.crowd_imports import list_imports

    console.print(list_imports(folder))


@command(crowd, name="take-back")
def take_back(
    folder: SheetFolder,
    which: Annotated[
        str,
        typer.Argument(metavar="FILE|NUMBER", help="A file, for all its versions, or one import's number."),
    ],
) -> None:
    """Stop counting an import's answers."""
    from ribs_qdhf.answers.crowd_imports import list_imports, take_back_answers

    take_back_answers(folder, int(which) if which.isdecimal() else which)
    console.print(list_imports(folder))
