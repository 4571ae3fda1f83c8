"""Turns objects into JSON and named arrays. docs/reference/formats.md describes the result."""

import math
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import partial
from inspect import isclass, ismodule, isroutine
from pathlib import PurePath
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ribs_qdhf.storage.declarations import declaration_of, is_torch_module, package_of
from ribs_qdhf.storage.files import StorageError

Place = tuple[str | int, ...]
"""The keys that lead from the top of the JSON to a value."""


@dataclass(eq=False)
class Node:
    """A value as it is stored, ``{"$kind": content}``, for a migration to write."""

    kind: str
    content: Any


@dataclass(eq=False)
class Record:
    """An object as it is stored."""

    tag: str
    state: Any = None
    attributes: dict[str, Any] | None = None
    module: str | None = None


def fixed_name(value: Any) -> str | None:
    """The name of a value that is code or a constant. It is not stored, but taken from the reader."""
    if isinstance(value, Enum | PurePath | partial):
        return str(value) if isinstance(value, Enum) else type(value).__name__
    if isroutine(value) or isclass(value) or ismodule(value) or isinstance(value, np.ufunc | type(np.mean)):
        return getattr(value, "__qualname__", None) or value.__name__
    return None


def is_known_by_name(value: Any) -> bool:
    """Whether any value with the same :func:`fixed_name` is the same. A closure may hold what a fit found."""
    return not isinstance(value, PurePath | partial) and "<" not in (fixed_name(value) or "")


class Writer:
    """Encodes one file's values.

    Args:
        given: Objects that whoever reads the file builds anew, such as the task. Only their names are stored.

    Attributes:
        arrays: The arrays that the JSON names.
        examples: One of each kind of value met that a file cannot make by itself, by its name in the file.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.examples: dict[str, Any] = {}
        self._given = {id(value): name for name, value in given.items()}
        self._seen: dict[int, tuple[Place, Any]] = {}  # Holds each value too, so that its id is not reused.
        self._data_only = False

    def encode(self, value: Any, place: Place = ()) -> Any:
        """Returns the JSON for the value at ``place``."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if id(value) in self._seen:
            return {"$same": list(self._seen[id(value)][0])}
        node = Node("given", self._given[id(value)]) if id(value) in self._given else self._node(value, place)
        if not isinstance(value, tuple | float | np.generic) and id(value) not in self._given:
            self._seen[id(value)] = place, value
        if isinstance(node, Node):
            key = f"${node.kind}"
            return {key: self._content(node, (*place, key))}
        if isinstance(node, Record):
            parts = {
                "$tag": node.tag,
                "state": node.state,
                "attributes": node.attributes,
                "module": node.module,
            }
            node = {name: part for name, part in parts.items() if part is not None}
        if isinstance(node, list):
            return [self.encode(item, (*place, at)) for at, item in enumerate(node)]
        return {key: self.encode(item, (*place, key)) for key, item in node.items()}

    def _content(self, node: Node, place: Place) -> Any:
        if node.kind in ("array", "scalar"):
            words = (re.sub(r"\W", "_", str(key)) for key in place if key != "state" and str(key)[:1] != "$")
            name = "/".join(words)[:200]
            name += f"-{len(self.arrays)}" * (name in self.arrays)
            self.arrays[name] = node.content
            return name
        # An archive's solutions must open for a reader who has none of the writer's classes.
        before, self._data_only = self._data_only, self._data_only or node.kind == "objects"
        encoded = self.encode(node.content, place)
        self._data_only = before
        return encoded

    def _node(self, value: Any, place: Place) -> Node | Record | list[Any] | dict[str, Any]:
        kind = type(value)
        if kind in (list, Node, Record) or (
            kind is dict and all(type(k) is str and k[:1] != "$" for k in value)
        ):
            return value
        if (node := _data(value)) is not None:
            return node
        if not self._data_only and (other := self._code_or_object(value)) is not None:
            return other
        where = "/".join(
            str(key) for key in place if key not in ("state", "attributes") and str(key)[:1] != "$"
        )
        advice = (
            "Solutions and fields must be numbers, text, arrays, or lists and dicts of those."
            if self._data_only
            else "Give the class that holds it state_dict() and load_state_dict(state)."
        )
        raise StorageError(
            f"Cannot save the {kind.__name__} at {where}, as it could not be read back. {advice}"
        )

    def _code_or_object(self, value: Any) -> Node | Record | None:
        kind = type(value)
        if name := fixed_name(value):
            self.examples.setdefault(name, value)
            return Node("fixed", name)
        declared = declaration_of(value)
        self.examples.setdefault(declared.tag, value)
        if declared.state_dict is None and isinstance(value, dict | deque):
            items = list(map(list, value.items())) if isinstance(value, dict) else list(value)
            return Node("container", [declared.tag, items])
        if declared.state_dict is None:
            attributes = _attributes(value)
            return None if attributes is None else Record(declared.tag, None, attributes, kind.__module__)
        record = Record(declared.tag, declared.state_dict(value))
        if declared.keeps_attribute:
            record.attributes = {
                name: each for name, each in vars(value).items() if declared.keeps_attribute(name)
            }
        if is_torch_module(kind):  # Its other attributes are settings, which its constructor gives it.
            changing = (record.attributes or {}).items()
            record.state = dict(record.state)
            record.attributes = {
                name: each for name, each in changing if isinstance(each, int | float) or _is_array(each)
            }
        return record


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) or _is_tensor(value)


def _is_tensor(value: Any) -> bool:
    return package_of(type(value)) == "torch" and type(value).__name__ == "Tensor"


def _data(value: Any) -> Node | None:
    """A value that any reader can make."""
    kind = type(value)
    if kind is float:
        return Node("float", str(value))
    if kind in (tuple, set, frozenset):
        return Node(kind.__name__, list(value))
    if kind is dict:
        return Node("dict", list(map(list, value.items())))
    if kind is bytes:
        return Node("bytes", value.hex())
    if kind is slice:
        return Node("slice", [value.start, value.stop, value.step])
    if kind is np.ndarray and value.dtype == object:
        return Node("objects", [list(value.shape), list(value.flat)])
    if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        return Node("array" if kind is np.ndarray else "scalar", np.asarray(value))
    if (isinstance(value, np.dtype) and not value.names) or (kind is type and issubclass(value, np.generic)):
        return Node("dtype", np.dtype(value).str)
    if kind is np.random.Generator:
        return Node("generator", value.bit_generator.state)
    if kind is np.random.RandomState:
        return Node("random_state", value.get_state(legacy=False))
    if kind is KDTree:
        return Node("tree", value.data)
    is_tree = package_of(kind) == "sklearn" and kind.__name__ == "KDTree"
    if is_tree and any(type(part).__name__.startswith("Euclidean") for part in value.__getstate__()):
        return Node("sklearn_tree", np.array(value.data))
    if sparse.issparse(value) and value.ndim == 2 and value.format in ("csr", "csc"):
        entries = value.tocoo()
        return Node("sparse", [kind.__name__, list(value.shape), entries.data, entries.row, entries.col])
    if _is_tensor(value):
        tensor = value.detach().cpu()
        return Node("tensor", (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy())
    return None


def _attributes(value: Any) -> dict[str, Any] | None:
    """An object's attributes, or None if they are not all that it holds."""
    try:
        object.__new__(type(value))  # It refuses a class that keeps its state in C.
        attributes = value.__getstate__() or {}
    except TypeError:
        return None
    return dict(attributes) if hasattr(value, "__dict__") and isinstance(attributes, dict) else None
