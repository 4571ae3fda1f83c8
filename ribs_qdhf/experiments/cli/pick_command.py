"""The command that picks from what already exists."""

import shlex
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from ribs_qdhf.experiments.cli import options
from ribs_qdhf.experiments.cli.command import command, console, when_stopped
from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.validation import MAX_JUDGMENTS, check_count

commands = typer.Typer()
_JUDGMENTS = 100


@command(commands, options.PICK, options.PAGE)
def pick(
    source: Annotated[
        Path,
        typer.Argument(help="A folder of images, a CSV, a text file of lines, or an npz file of features."),
    ],
    k: Annotated[int, typer.Option("-k", help="How many to pick.", min=1)],
    out: Annotated[
        Path | None,
        typer.Option(help="A new folder, or that of an unfinished pick. By default, under runs/."),
    ] = None,
    **given: Any,
) -> None:
    """Pick good and varied items from your own, and write them as a CSV and a folder for the gallery."""
    settings = _settings(given)
    options.check_judge(given, settings.judge)
    options.has_triplet_table(given)
    from ribs_qdhf.experiments.folder import creation
    from ribs_qdhf.experiments.pages import web_judge
    from ribs_qdhf.experiments.picking.embedding import Models
    from ribs_qdhf.experiments.picking.material import SCORES, Columns
    from ribs_qdhf.experiments.picking.session import Order, pick_in_folder
    from ribs_qdhf.feedback.judges import JudgeError

    columns = Columns(given["text"], given["features"], given["score"], () if given["prompt"] else SCORES)
    models = Models(given["embedding"], given["scorer"], given["prompt"])
    order = Order(source, k, settings, columns, models, given["answers"], given["first_item"], given["host"])
    with nullcontext(out) if out else creation.new_folder(f"pick {source.resolve().stem}") as folder:
        again = f"Repeat the command with --out {shlex.quote(str(folder))} to go on."
        try:
            with when_stopped(again):
                people = partial(web_judge, port=given["port"] or 0)
                pick_in_folder(order, folder, console, people)
        except JudgeError as error:
            raise JudgeError(f"{error} {again}") from error


def _settings(given: dict[str, Any]) -> Settings:
    """Refuses the options that would change nothing."""
    judge = None if given["judge"] == "none" else given["judge"]
    if judge is None and (unused := [name for name in ("judgments", "seed") if given[name]]):
        raise ValueError(f"--{unused[0]} would change nothing without --judge web or --judge model:NAME.")
    if judge not in (None, "web") and not judge.startswith("model:"):
        raise ValueError(f"--judge must be web or model:NAME, but got {judge!r}.")
    if judge and given["judgments"] == 0:
        raise ValueError("--judge would change nothing with no judgments to ask.")
    if given["prompt"] is not None and (given["score"] is not None or not given["prompt"].strip()):
        raise ValueError("The quality comes from either --score or a --prompt in words.")
    check_count("judgments", given["judgments"] or 0, 0, MAX_JUDGMENTS)
    chosen = {name: given[name] for name in ("compare", "seed", "quality") if given[name] is not None}
    if judge:
        return Settings("pick", judge=judge, judgments=given["judgments"] or _JUDGMENTS, **chosen)
    return Settings("pick", judgments=0, **chosen)
