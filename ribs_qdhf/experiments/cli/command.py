"""What every subcommand shares: groups of options, no option twice, and errors as one message."""

import inspect
import signal
import sysconfig
import traceback as tracebacks
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from typer.core import TyperCommand, TyperOption

from ribs_qdhf.signals import on_stop_signals

console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)

_TRACEBACK = Annotated[
    bool | None, typer.Option("--traceback", help="Show where an error arose.", show_default=False)
]


class _NoRepeats(TyperCommand):
    """Otherwise the last of two values would win in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option in given:
            if isinstance(option, TyperOption) and not option.multiple and given.count(option) > 1:
                ctx.fail(f"{option.opts[0]} is given twice.")
        return super().parse_args(ctx, args)


def command(app: typer.Typer, *groups: Mapping[str, Any], name: str | None = None) -> Callable[..., Any]:
    """Registers a subcommand. The options in ``groups`` reach it as keyword arguments, None unless given."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def guarded(*, traceback: bool | None, **arguments: Any) -> None:
            try:
                function(**arguments)
            except KeyboardInterrupt:
                typer.echo("Stopped.", err=True)
                raise typer.Exit(130) from None
            except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
                if traceback or not _is_a_mistake_in_use(error):
                    raise
                typer.echo("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]), err=True)
                raise typer.Exit(1) from None

        own = [
            each for each in inspect.signature(function).parameters.values() if each.kind != each.VAR_KEYWORD
        ]
        shared = {
            name: kind for group in (*groups, {"traceback": _TRACEBACK}) for name, kind in group.items()
        }
        own += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in shared.items()
        ]
        guarded.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        guarded.__annotations__ = {each.name: each.annotation for each in own}
        return app.command(name, cls=_NoRepeats)(guarded)

    return register


@contextmanager
def when_stopped(hint: str) -> Iterator[None]:
    """Says how to go on after Ctrl-C or SIGTERM."""
    try:
        with on_stop_signals(signal.default_int_handler):
            yield
    except KeyboardInterrupt:
        typer.echo(f"Stopped. {hint}", err=True)
        raise typer.Exit(130) from None


def _is_a_mistake_in_use(error: Exception) -> bool:
    """Not so an error inside the user's own code, or a TypeError that no check of ours raised: a bug."""
    package = Path(__file__).parents[2]
    ours = (str(package), str(package.with_name("qd_envs")))
    installed = (*ours, *sysconfig.get_paths().values())
    frames = tracebacks.extract_tb(error.__traceback__)
    if any(Path(frame.filename).is_file() and not frame.filename.startswith(installed) for frame in frames):
        return False
    deliberate = frames[-1].filename.startswith(ours) and (frames[-1].line or "").startswith("raise ")
    return deliberate or not isinstance(error, TypeError)
