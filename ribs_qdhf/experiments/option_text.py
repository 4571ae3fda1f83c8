"""The values of settings and task options, to and from the text that people type."""

import inspect
import json
import os
from annotationlib import Format
from contextlib import suppress
from dataclasses import fields
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin

from ribs_qdhf.experiments.settings import Settings
from ribs_qdhf.storage.files import to_json

SETTING_TYPES = {each.name: each.type for each in fields(Settings)}


class Typed(str):
    """A value as it was typed, to be read once its task is known."""


def split(text: str, separator: str = ",") -> list[str]:
    """Splits at each separator that is outside brackets and double quotes."""
    parts, depth, quoted, escaped = [""], 0, False, False
    for letter in text:
        quoted ^= letter == '"' and not escaped
        escaped = quoted and letter == "\\" and not escaped
        depth += 0 if quoted else (letter in "([{") - (letter in ")]}")
        if letter == separator and not (depth or quoted):
            parts.append("")
        else:
            parts[-1] += letter
    if depth or quoted:
        raise ValueError(f"A bracket or a quotation mark is not closed in {text!r}.")
    return [part.strip() for part in parts]


def name_and_text(pair: str, usage: str) -> tuple[str, str]:
    """Reads ``NAME=TEXT``."""
    name, equals, text = (part.strip() for part in pair.partition("="))
    if not equals or not name:
        raise ValueError(f"{usage}, but got {pair!r}.")
    return name.replace("-", "_"), text


def read_dims(text: str) -> tuple[int, ...]:
    """Reads ``50x50`` or ``50,50``."""
    try:
        return tuple(map(int, text.lower().replace("x", " ").replace("×", " ").replace(",", " ").split()))
    except ValueError:
        raise ValueError(f"--dims must be whole numbers such as 50x50, but got {text!r}.") from None


def read_setting(name: str, text: str) -> Any:
    """A field of :class:`Settings`. ``none`` leaves it at its default."""
    value, kinds = _as_json(text), _kinds(SETTING_TYPES[name])
    if value is None or name == "dims":
        return None if value is None else read_dims(text.strip("[]()"))
    if str in kinds:
        return value if isinstance(value, str) else text
    if type(value) in kinds:
        return value
    with suppress(ValueError):
        if float in kinds or (int in kinds and float(text).is_integer()):
            return float(text) if float in kinds else int(float(text))
    wanted = "a number" if float in kinds else "a whole number" if int in kinds else "true or false"
    raise ValueError(f"{name} must be {wanted}, but got {text!r}.")


def read_option(task: str, name: str, text: str) -> Any:
    """A task's option, as JSON or else text. One that takes text gets only the types that it takes."""
    value = _as_json(text)
    if isinstance(value, str):
        return value
    kinds, default = _declaration(task, name)
    if not kinds and text in ("None", "null"):  # A default of text doesn't rule it out.
        return None
    kinds = kinds or {type(default)}
    if not any(issubclass(kind, str | os.PathLike) for kind in kinds):
        return value
    if value is None:
        return None if NoneType in kinds and text == "null" else text
    # A list may stand for any sequence, and a whole number for a float.
    alike = {list: (list, tuple), int: (int, float)}.get(type(value), (type(value),))
    return value if any(issubclass(each, kind) for each in alike for kind in kinds) else text


def shown(values: dict[str, Any]) -> list[str]:
    """``NAME=VALUE`` for each."""
    return [f"{name}={as_text(value, name)}" for name, value in values.items()]


def as_text(value: Any, name: str = "") -> str:
    """Equal values give one text."""
    value = json.loads(to_json(value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if name == "dims" and isinstance(value, list):
        return "x".join(map(str, value))
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def _as_json(text: str) -> Any:
    try:
        # As text, Python's False would count as true.
        return json.loads({"true": "true", "false": "false", "none": "null"}.get(text.lower(), text))
    except ValueError:
        return text


def _declaration(task: str, name: str) -> tuple[set[type], Any]:
    """The types in an option's annotation, and its default."""
    from ribs_qdhf.experiments.tasks import TaskSpec

    with suppress(ValueError, ImportError, KeyError):  # Building the task says what is wrong, if anything.
        factory = TaskSpec(task).factory()
        parameter = inspect.signature(factory, annotation_format=Format.FORWARDREF).parameters[name]
        with suppress(NameError):  # An annotation may name what only a type checker imports.
            parameter = inspect.signature(factory, eval_str=True).parameters[name]
        return _kinds(parameter.annotation), parameter.default
    return set(), None


def _kinds(annotation: Any) -> set[type]:
    origin = get_origin(annotation)
    if origin is Union:
        return set().union(*map(_kinds, get_args(annotation)))
    if origin is Literal:
        return set(map(type, get_args(annotation)))
    kind = origin or annotation
    return {kind} if isinstance(kind, type) and kind not in (Any, inspect.Parameter.empty) else set()
