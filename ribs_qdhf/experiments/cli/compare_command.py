"""The command that sets an image run beside random images."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ribs_qdhf.experiments.cli import options
from ribs_qdhf.experiments.cli.command import command, console, when_stopped

commands = typer.Typer()


@command(commands, options.TRUST)
def compare(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished lsi run's folder.")], **given: Any
) -> None:
    """Set an image run beside the best and a varied pick of as many random images."""
    from ribs_qdhf.experiments.folder import creation, trust
    from ribs_qdhf.experiments.folder.manifest import Manifest
    from ribs_qdhf.experiments.pages import FinishedRun

    if (name := Manifest.read(folder, trust=given["trust"]).task.name) != "lsi":
        raise ValueError(f"{folder} is a run of {name}, not of images. Use `qdhf study` to compare.")
    if not given["trust"]:
        trust.refuse_links(folder)
    from ribs_qdhf.experiments import images

    with creation.locked(folder), when_stopped("Repeat the command to go on."):
        run = FinishedRun.read(folder, trust=given["trust"])
        task: Any = run.task.source
        console.print(task.describe_cost(run.settings.evaluations - run.settings.initial))
        images.print_metrics(images.compare(task, folder, console=console), console)
    console.print(f"Wrote {folder / images.comparison.COMPARISON}")
