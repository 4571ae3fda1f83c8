"""The qdhf command. Each subcommand imports what it needs, so that --help is quick."""

from typing import Annotated

import typer

from ribs_qdhf.experiments.cli import compare_command, page_commands, pick_command, search_commands

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(search_commands.commands)
app.add_typer(compare_command.commands)
app.add_typer(pick_command.commands)
app.add_typer(page_commands.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"ribs-qdhf {version('ribs-qdhf')}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Quality diversity search with measures learned from judgments."""
