"""Groups of options, by name, and reading what they were given. This loads quickly, so that --help does."""

import json
from collections.abc import Collection
from dataclasses import fields
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import typer

from ribs_qdhf.experiments.settings import Settings


def _option(kind: Any, topic: str | None, text: str, *names: str, **more: Any) -> Any:
    return Annotated[
        kind | None, typer.Option(*names, help=text, rich_help_panel=topic, show_default=False, **more)
    ]


def settings(without: Collection[str] = ()) -> dict[str, Any]:
    """An option for each field of :class:`Settings`."""
    return {
        each.name: _option(
            str if each.name == "dims" else each.type, each.metadata["topic"], each.metadata["meaning"]
        )
        for each in fields(Settings)
        if each.name not in without
    }


ANSWERS = {"answers": _option(Path, "Judge", "An earlier run's folder or judgments.sqlite, to start from.")}
PAGE = {
    "port": _option(int, "Page", "By default a free one."),
    "host": _option(str, "Page", "The address to serve on. By default, this machine only."),
}
TRUST = {"trust": _option(bool, None, "Run the code that someone else's folder names.", "--trust")}
_NAMED_TASK_OPTIONS = {
    "prompt": _option(str, "Task", "lsi: what the images should show."),
    "generator": _option(str, "Task", "lsi: cppn, or a diffusers model's name or folder."),
    "preset": _option(str, "Task", "lsi: paper, for the QDHF paper's models and settings."),
    "trust_remote_code": _option(
        bool, "Task", "lsi: allow models that run downloaded code.", "--trust-remote-code"
    ),
}
TASK = {
    "option": _option(
        list[str], "Task", "NAME=VALUE for the task, such as layout=snake. Repeatable.", "--option", "-o"
    ),
    "prompts": _option(Path, "Task", "lsi: a text file with a prompt on each line."),
    **_NAMED_TASK_OPTIONS,
}
MACHINES = {
    "workers": _option(int, "Machines", "Spread the work over this many local Dask workers."),
    "cluster": _option(str, "Machines", "Spread it over the Dask scheduler at this address."),
}
CHECKPOINTS = {
    "checkpoint_every": _option(
        float, "Machines", "Seconds between checkpoints. By default they take 2.5% of the time.", min=0
    )
}


def overrides(given: dict[str, Any]) -> dict[str, Any]:
    """The fields of :class:`Settings`, None where they were not given."""
    return {each.name: given.get(each.name) for each in fields(Settings)} | {
        "dims": _parse_dims(given["dims"])
    }


def task_spec(task: str, given: dict[str, Any]) -> Any:
    """The task, with the options in ``TASK``."""
    from ribs_qdhf.experiments.tasks import TaskSpec

    return TaskSpec(
        task, task_options(given["option"], **{name: given[name] for name in _NAMED_TASK_OPTIONS})
    )


def address(given: dict[str, Any]) -> dict[str, Any]:
    """The options in ``PAGE``, as a page takes them."""
    return {name: given[name] for name in PAGE if given[name] is not None}


def _parse_dims(text: str | None) -> tuple[int, ...] | None:
    """Reads ``50x50`` or ``50,50``."""
    if text is None:
        return None
    try:
        return tuple(map(int, text.lower().replace("x", " ").replace("×", " ").replace(",", " ").split()))
    except ValueError:
        raise ValueError(f"--dims must be whole numbers such as 50x50, but got {text!r}.") from None


def task_options(pairs: list[str] | None, **named: Any) -> dict[str, Any]:
    """Reads ``NAME=VALUE`` pairs, each value as JSON or else as text, and adds those named that are set."""
    values = [(name, value) for name, value in named.items() if value is not None]
    for pair in pairs or []:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not name:
            raise ValueError(f"--option takes NAME=VALUE, but got {pair!r}.")
        try:
            # As text, Python's False would count as true.
            value = json.loads({"true": "true", "false": "false", "none": "null"}.get(text.lower(), text))
        except ValueError:
            value = text
        values.append((name.replace("-", "_"), value))
    for (name, _), (other, _) in combinations(values, 2):
        if name == other:
            raise ValueError(f"The task's option {name} is given twice.")
    return dict(values)
