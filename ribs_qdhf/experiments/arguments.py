"""The command line's options, and how it reports errors. This loads quickly, so that --help does."""

import gc
import json
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)


def _option(panel: str, text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **options)


SEARCH, JUDGE, TASK, MACHINES = "Search (the defaults are the task's)", "Judge", "Task", "Machines"

METHODS_HELP = (
    "From judgments: qdhf (the default), qdhf-paper, qdhf-base. "
    "From features alone: aurora-pre-pca, aurora-inc-pca, aurora-pre-ae, aurora-inc-ae. "
    "One hand-made measure: map-elites, menov, mepgd, ns, nslc. "
    "Several: me-me, menov-menov, ns-ns, ns-nslc, frontier. "
    "Baselines: fitness, best-of-n, best-of-n-plus. Your own: module:function."
)
TASKS_HELP = "arm, maze, gauntlet, lsi, or module:factory for your own."

Measures = Annotated[str | None, _option(SEARCH, "The hand-made measure, for methods that take one.")]
Iterations = Annotated[int | None, _option(SEARCH, "Batches, the initial one included.")]
BatchSize = Annotated[int | None, _option(SEARCH, "Solutions per batch.")]
Sigma = Annotated[float | None, _option(SEARCH, "The strength of mutation.")]
Initial = Annotated[int | None, _option(SEARCH, "Random solutions to start from.")]
Dims = Annotated[str | None, _option(SEARCH, "The learned archive's size along each axis, such as 50x50.")]
Budget = Annotated[int | None, _option(JUDGE, "The most judgments to ask.", "--judgments")]
Noise = Annotated[float | None, _option(JUDGE, "The share of answers to flip.")]
JudgeKind = Annotated[str | None, _option(JUDGE, "simulated (the default), or web to ask people.")]
Wait = Annotated[
    bool | None, _option(JUDGE, "Whether the search waits for answers (the default).", "--wait/--no-wait")
]
Answers = Annotated[Path | None, _option(JUDGE, "An earlier run's folder or judgments.sqlite, to reuse.")]
Port = Annotated[int, _option(JUDGE, "The judging page's port. By default a free one.")]
Host = Annotated[str, _option(JUDGE, "The address to serve the page on. By default, this machine only.")]
TaskOptions = Annotated[
    list[str] | None,
    _option(TASK, "NAME=VALUE for the task, such as layout=snake. Repeatable.", "--option", "-o"),
]
Prompt = Annotated[str | None, _option(TASK, "lsi: what the images should show.")]
Prompts = Annotated[Path | None, _option(TASK, "lsi: a text file with a prompt on each line.")]
Generator = Annotated[str | None, _option(TASK, "lsi: cppn, or a diffusers model's name or folder.")]
Preset = Annotated[str | None, _option(TASK, "lsi: paper, for the QDHF paper's models and settings.")]
TrustRemoteCode = Annotated[
    bool, _option(TASK, "lsi: allow models that run downloaded code.", "--trust-remote-code")
]
Workers = Annotated[int | None, _option(MACHINES, "Spread the work over this many local Dask workers.")]
Cluster = Annotated[str | None, _option(MACHINES, "Spread it over the Dask scheduler at this address.")]
CheckpointEvery = Annotated[
    float | None,
    _option(MACHINES, "Seconds between checkpoints. By default they take 2.5% of the time.", min=0),
]


def parse_dims(text: str | None) -> tuple[int, ...] | None:
    """Reads ``50x50`` or ``50,50``."""
    if text is None:
        return None
    try:
        return tuple(map(int, text.lower().replace("x", " ").replace("×", " ").replace(",", " ").split()))
    except ValueError:
        raise ValueError(f"--dims must be whole numbers such as 50x50, but got {text!r}.") from None


def task_options(pairs: list[str] | None, **named: Any) -> dict[str, Any]:
    """Reads ``NAME=VALUE`` pairs, each value as JSON or else as text, and adds those named that are set."""
    options: dict[str, Any] = {}
    for pair in pairs or []:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not name:
            raise ValueError(f"--option takes NAME=VALUE, but got {pair!r}.")
        try:
            # As text, Python's False would count as true.
            value = json.loads({"true": "true", "false": "false", "none": "null"}.get(text.lower(), text))
        except ValueError:
            value = text
        options[name.replace("-", "_")] = value
    return options | {
        name: value for name, value in named.items() if value is not None and value is not False
    }


def load_pyribs_lightly(*names: str) -> None:
    """Imports pyribs without torch, unless one of ``names`` is a user's own code.

    pyribs imports torch wherever it is installed, for archives that no built-in method uses. That costs
    seconds, and half a gigabyte. Keeping the garbage collector off the imported objects saves a second more.
    """

    class NoTorch:
        def find_spec(self, name: str, *_: Any) -> None:
            if name == "torch" and not any(":" in given for given in names):
                raise ModuleNotFoundError(name=name)

    if "ribs" not in sys.modules:
        sys.meta_path.insert(0, finder := NoTorch())
        gc.disable()
        try:
            import_module("ribs")
        finally:
            sys.meta_path.remove(finder)
            gc.freeze()
            gc.enable()


@contextmanager
def plain_errors(resume_hint: str = "") -> Iterator[None]:
    """Prints a user's mistake as one message. An error inside the user's own code keeps its traceback."""
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(f"Stopped. {resume_hint}", err=True)
        raise typer.Exit(130) from None
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        package = Path(__file__).parents[1]
        installed = [*map(str, (package, package.with_name("qd_envs"))), *sysconfig.get_paths().values(), "<"]
        origins = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        if any(Path(name).is_file() and not name.startswith(tuple(installed)) for name in origins):
            raise
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
