"""Groups of options, by name, and reading what they were given. This loads quickly, so that --help does."""

from collections.abc import Collection
from dataclasses import fields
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
    "generator": _option(str, "Task", "lsi: cppn, or the name or folder of a diffusers pipeline."),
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
STUDY = {
    "method": _option(
        list[str],
        "Study",
        "Repeatable, or separated by commas. NAME/MEASURE chooses a hand-made measure. "
        "A label and settings of its own go as in 'CMA-ME=map-elites\\[emitter=cma-me]'.",
    ),
    "sweep": _option(list[str], "Study", "NAME=V1,V2 for any setting or task option. Repeatable."),
    "seeds": _option(int, "Study", "How many seeds, from 0. The default is 10.", min=1),
}
REPORT = {
    "pool": _option(list[str], "Report", "Average each seed over this swept task option, or over task."),
    "against": _option(str, "Report", "Test each method against this one. By default, every pair is tested."),
    "score": _option(list[str], "Report", "A column of runs.csv to test and plot. Repeatable."),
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
    from ribs_qdhf.experiments.option_text import read_dims

    dims = None if given["dims"] is None else read_dims(given["dims"])
    return {each.name: given.get(each.name) for each in fields(Settings)} | {"dims": dims}


def task_spec(task: str, given: dict[str, Any]) -> Any:
    """The task, with the options in ``TASK``."""
    from ribs_qdhf.experiments.tasks import TaskSpec

    return TaskSpec(
        task, task_options(given["option"], task, **{name: given[name] for name in _NAMED_TASK_OPTIONS})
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


def task_options(pairs: list[str] | None, task: str = "", /, **named: Any) -> dict[str, Any]:
    """Reads ``NAME=VALUE`` pairs for the ``task``, and adds those named that are set."""
    from ribs_qdhf.experiments.option_text import read_option

    texts = _by_name(pairs, "--option takes NAME=VALUE", [name for name in named if named[name] is not None])
    values = {name: value for name, value in named.items() if value is not None}
    return values | {name: read_option(task, name, text) for name, text in texts.items()}


def sweeps(pairs: list[str] | None) -> dict[str, list[Any]]:
    """Reads ``NAME=V1,V2`` pairs, up to the text of each value."""
    from ribs_qdhf.experiments.option_text import Typed, split

    swept = {}
    for name, text in _by_name(pairs, "--sweep takes NAME=V1,V2").items():
        if not all(values := split(text)):
            raise ValueError(f"The sweep over {name} has an empty value.")
        swept[name] = [Typed(value) for value in values]
    return swept


def _by_name(pairs: list[str] | None, usage: str, taken: Collection[str] = ()) -> dict[str, str]:
    from ribs_qdhf.experiments.option_text import name_and_text

    texts: dict[str, str] = {}
    for name, text in (name_and_text(pair, usage) for pair in pairs or []):
        if name in texts or name in taken:
            raise ValueError(f"The option {name} is given twice.")
        texts[name] = text
    return texts
