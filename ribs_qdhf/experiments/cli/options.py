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


ANSWERS = {
    "answers": _option(
        Path, "Judge", "To start from: an earlier run's folder or judgments.sqlite, or a CSV of triplets."
    ),
    "first_item": _option(int, "Judge", "Whether a CSV of triplets counts items from 0 or 1.", min=0, max=1),
}
ITEMS = {"items": _option(Path, "Judge", "An npz file with the features of the items in a CSV of triplets.")}
PICK = {
    "text": _option(str, "Source", "The column of text."),
    "features": _option(
        str, "Source", "The columns of numbers, separated by commas, or an npz file's array."
    ),
    "embedding": _option(
        str, "Source", "The model that gives text or images features: a hub name or a folder."
    ),
    "score": _option(
        str, "Quality", "The column or array of scores. For a folder, a CSV with file and score."
    ),
    "prompt": _option(
        str, "Quality", "In place of scores: what the images should show, or the texts be about."
    ),
    "scorer": _option(str, "Quality", "The open_clip model that scores images for the prompt."),
    "quality": _option(
        float, "Quality", "From 0, variety at any price, to 1, the best alone. The default is 0.5."
    ),
    "judge": _option(str, "Judge", "web to ask people, or model:NAME to ask a model at OPENAI_BASE_URL."),
    "compare": settings()["compare"],
    "judgments": _option(int, "Judge", "The most judgments to ask. The default is 100."),
    "seed": _option(int, "Judge", "Decides the questions. The default is 0."),
    **ANSWERS,
}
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


def check_judge(given: dict[str, Any], judge: str | None) -> None:
    """Refuses a judge that can't be asked, and options that it would ignore."""
    from ribs_qdhf.experiments.machine_judges import check_model_can_be_asked

    if judge != "web" and (unused := [name for name in PAGE if given.get(name) is not None]):
        raise ValueError(f"--{unused[0]} would change nothing: only a run with --judge web serves a page.")
    check_model_can_be_asked(judge)


def has_triplet_table(given: dict[str, Any]) -> bool:
    """Whether ``--answers`` is a CSV. If not, the options that describe one are refused."""
    from ribs_qdhf.experiments.given_answers import is_table

    if not is_table(given["answers"]):
        for name in (name for name in ("items", "first_item") if given.get(name) is not None):
            raise ValueError(f"--{name.replace('_', '-')} would change nothing without a CSV as --answers.")
    return is_table(given["answers"])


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
