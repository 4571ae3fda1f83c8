"""A graph of objects as JSON and arrays in one npz file. docs/formats.md describes the format.

Unlike a pickle, a snapshot cannot name code to run. It can only set attributes on new instances of this
project's classes, of pyribs', and of classes that the reader passes an example of.
"""

import copy
import json
import os
import zipfile
from collections.abc import Mapping
from pkgutil import resolve_name
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from ribs.archives import ArrayStore
from scipy.spatial import KDTree

from ribs_qdhf.storage.files import FORMAT_VERSION, StorageError, atomic_write, check_version

MAX_BYTES = 64 * 2**30
_OWN_PACKAGES = ("ribs", "ribs_qdhf", "qd_envs")
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def save_snapshot(path: str | os.PathLike[str], roots: Mapping[str, Any], outside: Mapping[str, Any]) -> None:
    """Writes ``roots`` atomically. Objects in ``outside`` are stored only by name."""
    writer = _Writer(outside)
    encoded = {name: writer.encode(value) for name, value in roots.items()}
    header = json.dumps({"format_version": FORMAT_VERSION, "roots": encoded, "nodes": writer.nodes})
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(header.encode(), np.uint8), **writer.arrays)


def load_snapshot(
    path: str | os.PathLike[str], names: list[str], outside: Mapping[str, Any], examples: Any = None
) -> dict[str, Any]:
    """Reads the roots called ``names``. Objects within ``examples`` vouch for their classes."""
    vouched = _Writer(outside)
    vouched.encode(examples)
    try:
        with zipfile.ZipFile(path) as members:
            if sum(member.file_size for member in members.infolist()) > MAX_BYTES:
                raise StorageError(f"{path} holds more than the limit of {MAX_BYTES // 2**30} GiB.")
        with np.load(path, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            check_version(path, header)
            reader = _Reader(header["nodes"], arrays, outside, vouched.examples)
            return {name: reader.decode(header["roots"][name]) for name in names}
    except StorageError:
        raise
    except (zipfile.BadZipFile, EOFError, LookupError, TypeError, ValueError) as error:
        raise StorageError(f"{path} is damaged or is not a ribs-qdhf file: {error!r}") from error


def _class_name(kind: type) -> str:
    module = kind.__module__
    return f"{module.split('._')[0] if module.startswith('ribs.') else module}:{kind.__qualname__}"


class _Writer:
    def __init__(self, outside: Mapping[str, Any]) -> None:
        self.nodes: list[Any] = []
        self.arrays: dict[str, np.ndarray] = {}
        self.examples: dict[str, Any] = {}
        self._outside = {id(value): name for name, value in outside.items()}
        self._seen: dict[int, tuple[int, Any]] = {}  # Holds each value too, so that its id is not reused.

    def encode(self, value: Any) -> Any:
        """JSON's own values stand for themselves. All others are ``[number of a node]``."""
        if value is None or type(value) in (bool, int, str) or (type(value) is float and np.isfinite(value)):
            return value
        if id(value) not in self._seen:
            number = len(self.nodes)
            self._seen[id(value)] = number, value
            self.nodes.append(None)
            self.nodes[number] = self._node(value, number)
        return [self._seen[id(value)][0]]

    def _node(self, value: Any, number: int) -> list[Any]:
        kind, encode = type(value), self.encode
        if id(value) in self._outside:
            return ["outside", self._outside[id(value)]]
        if kind in _COLLECTIONS.values():
            return [kind.__name__, *map(encode, value)]
        if kind is dict:
            return ["dict", *([encode(key), encode(item)] for key, item in value.items())]
        if kind is np.ndarray and value.dtype == object:
            return ["object array", value.shape, encode(list(value.flat))]
        if kind is np.ndarray or isinstance(value, np.generic | float):
            self.arrays[str(number)] = np.asarray(value)
            return ["array" if kind is np.ndarray else "scalar"]
        if kind is bytes:
            return ["bytes", value.hex()]
        if isinstance(value, np.dtype) or (kind is type and issubclass(value, np.generic)):
            return ["dtype", np.dtype(value).str]
        if kind is np.random.Generator:
            return ["generator", encode(value.bit_generator.state)]
        if kind is KDTree:
            return ["tree", encode(value.data)]
        if kind is ArrayStore:  # Its unused rows hold whatever was in memory.
            return ["store", int(value.capacity), encode(value.data())]
        if kind is MethodType:
            return ["method", encode(value.__self__), value.__name__]
        self.examples[_class_name(kind)] = value
        if hasattr(value, "load_state_dict"):
            weights = {name: tensor.cpu().numpy() for name, tensor in value.state_dict().items()}
            return ["torch", _class_name(kind), encode(weights)]
        state = None if isinstance(value, FunctionType | type) else value.__getstate__()
        if not isinstance(state, dict) and (state is not None or vars(value) != {} or kind is FunctionType):
            raise TypeError(f"Cannot save {value!r}: it is not data, or an object with plain attributes.")
        return ["object", _class_name(kind), encode(state or {})]


class _Reader:
    def __init__(
        self, nodes: list[Any], arrays: Any, outside: Mapping[str, Any], examples: dict[str, Any]
    ) -> None:
        self._nodes = nodes
        self._arrays = arrays
        self._outside = outside
        self._examples = examples
        self._made: dict[int, Any] = {}

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        (number,) = value
        if number not in self._made:
            self._made[number] = self._make(number)
        return self._made[number]

    def _make(self, number: int) -> Any:
        decode = self.decode
        match self._nodes[number]:
            case ["outside", name]:
                return self._outside[name]
            case ["list" | "tuple" | "set" as kind, *items]:
                return _COLLECTIONS[kind](map(decode, items))
            case ["dict", *pairs]:
                return {decode(key): decode(item) for key, item in pairs}
            case ["object array", shape, items]:
                return np.fromiter(decode(items), object).reshape(shape)
            case ["array"]:
                return self._arrays[str(number)]
            case ["scalar"]:
                return self._arrays[str(number)][()]
            case ["bytes", digits]:
                return bytes.fromhex(digits)
            case ["dtype", name]:
                return np.dtype(name)
            case ["generator", state] if (name := decode(state)["bit_generator"]) in _BIT_GENERATORS:
                bits = getattr(np.random, name)()
                bits.state = decode(state)
                return np.random.Generator(bits)
            case ["tree", points]:
                return KDTree(decode(points))
            case ["store", capacity, rows]:
                return _filled_store(capacity, decode(rows))
            case ["method", owner, name] if not name.startswith("__"):
                return getattr(decode(owner), name)
            case ["torch", name, weights]:
                module = copy.deepcopy(self._example(name))
                own = module.state_dict()
                module.load_state_dict(
                    {key: own[key].new_tensor(array) for key, array in decode(weights).items()}
                )
                return module.eval()
            case ["object", name, state]:
                made: Any = object.__new__(self._class(name))
                self._made[number] = made  # Before its state, which may refer back to it.
                getattr(made, "__setstate__", vars(made).update)(decode(state))
                return made
        raise ValueError(f"unknown node {self._nodes[number]}")

    def _example(self, name: str) -> Any:
        if name not in self._examples:
            raise StorageError(f"The file holds a {name}, which is not ours. Pass a model like it as model=.")
        return self._examples[name]

    def _class(self, name: str) -> type:
        if name not in self._examples and name.partition(":")[0].split(".")[0] in _OWN_PACKAGES:
            kind = resolve_name(name)
            if isinstance(kind, type) and _class_name(kind) == name:
                return kind
        return type(self._example(name))


def _filled_store(capacity: int, rows: dict[str, np.ndarray]) -> ArrayStore:
    cells = rows.pop("index")
    store = ArrayStore({name: (values.shape[1:], values.dtype) for name, values in rows.items()}, capacity)
    store.add(cells, {**rows})
    # Parents are drawn by order of arrival, which add() loses. One add() per elite would take quadratic time.
    store._props["occupied_list"][: len(cells)] = cells
    return store
