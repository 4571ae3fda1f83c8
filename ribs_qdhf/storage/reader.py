"""Turns a file's JSON and arrays back into objects.

A file never names code to import or call. Its tags choose among the classes in ``BLANKS`` and the objects
that the caller built. A caller who brings classes of their own also allows their modules' and scikit-learn's.
"""

import copy
import operator
import sys
from collections import Counter, OrderedDict
from collections.abc import Mapping
from functools import reduce
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ribs_qdhf.measures.base import MeasureModel
from ribs_qdhf.storage.declarations import (
    BLANKS,
    Declaration,
    declaration_of,
    is_ours,
    is_torch_module,
    package_of,
)
from ribs_qdhf.storage.earlier_states import upgraded
from ribs_qdhf.storage.limits import MAX_CELLS, Memo, Room
from ribs_qdhf.storage.writer import Writer, fixed_name, is_known_by_name

_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}
_SPARSE = {
    kind.__name__: kind for kind in (sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.csc_matrix)
}
_COLLECTIONS = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}


class NotBuiltError(ValueError):
    """The file holds something that only the caller could have built, and did not."""


class Reader:
    """Decodes one file's values.

    Args:
        given: As for the :class:`Writer`.
        built: Objects that the caller made. Whatever is of the same class as one of them can be read.
    """

    def __init__(self, header: Any, arrays: Mapping[str, Any], given: Mapping[str, Any], built: Any) -> None:
        self._header, self._arrays, self._given = header, arrays, given
        writer = Writer(given)
        writer.encode(built)
        self._examples: dict[str, Any] = {
            kind.__name__: kind() for kind in (Counter, OrderedDict)
        } | writer.examples
        kinds = {type(each) for each in writer.examples.values() if not fixed_name(each)}
        self._modules = {kind.__module__ for kind in kinds if not is_ours(kind)}
        self._memo, self._room = Memo(), Room()
        self._loaded = {id(value): value for value in given.values()}

    def decode(self, node: Any, like: Any = None) -> Any:
        """Returns the stored value. ``like`` is the caller's there, whose objects are loaded in place."""
        if not isinstance(node, list | dict):
            return node
        return self._memo.once(id(node), lambda: self._make(node, like), len(node))

    def _make(self, node: Any, like: Any) -> Any:
        decode = self.decode
        match node:
            case list():
                likes = (
                    like if isinstance(like, list | tuple) and len(like) == len(node) else [None] * len(node)
                )
                return list(map(decode, node, likes, strict=True))
            case {"$tag": str(tag)}:
                return self._object(node, tag, like)
            case {"$same": list(place)}:
                return decode(reduce(operator.getitem, place, self._header), like)
            case {"$array": str(name)}:
                return self._array(name)
            case {"$scalar": str(name)}:
                return self._array(name).reshape(())[()]
            case {"$float": "inf" | "-inf" | "nan" as text}:
                return float(text)
            case {"$dict": list(pairs)}:
                return self._pairs(pairs, like)
            case {"$bytes": str(digits)}:
                return bytes.fromhex(digits)
            case {"$slice": [start, stop, step]}:
                return slice(start, stop, step)
            case {"$objects": [shape, list(items)]}:
                return _plausible(np.fromiter(decode(items), object, len(items)).reshape(shape))
            case {"$dtype": str(name)}:
                return np.dtype(name)
            case {"$generator": state}:
                return self._generator(decode(state), like)
            case {"$random_state": state}:
                legacy = np.random.RandomState(_bit_generator(decode(state)))
                legacy.set_state(decode(state))
                return legacy
            case {"$tree": points}:
                return KDTree(decode(points))
            case {"$sklearn_tree": points}:
                from sklearn import neighbors  # Slow to import.

                return neighbors.KDTree(decode(points))
            case {"$sparse": [name, [rows, columns], *entries]} if max(rows, columns) <= MAX_CELLS:
                values, *at = map(decode, entries)
                return _SPARSE[name]((values, tuple(at)), shape=(rows, columns))
            case {"$tensor": values} if "torch" in sys.modules:
                tensor = sys.modules["torch"].tensor(decode(values))
                return tensor.to(like) if type(like) is type(tensor) else tensor
            case {"$given": str(name)}:
                return _found(name, self._given.get(name) if like is None else like)
            case {"$fixed": str(name)}:
                other = self._examples.get(name)
                return (
                    like
                    if fixed_name(like) == name
                    else _found(name, other if is_known_by_name(other) else None)
                )
            case {"$container": [str(tag), list(items)]}:
                return self._container(tag, items, like)
        for key, kind in _COLLECTIONS.items():
            if key in node:
                return kind(decode(node[key], like))
        if unknown := [key for key in node if key.startswith("$")]:
            raise ValueError(f"A {unknown[0][:40]!r} value cannot be read.")
        return self._pairs(node.items(), like)

    def _array(self, name: str) -> np.ndarray:
        return self._memo.once(name, lambda: _plausible(self._arrays[name]), 0)

    def _pairs(self, pairs: Any, like: Any) -> dict[Any, Any]:
        likes = like if isinstance(like, Mapping) else {}
        return {(key := self.decode(stored)): self.decode(item, likes.get(key)) for stored, item in pairs}

    def _take(self, like: Any) -> bool:
        """Whether ``like`` is still free to be loaded into. Two stored objects must not become one."""
        free = id(like) not in self._loaded
        self._loaded[id(like)] = like
        return free

    def _generator(self, state: dict[str, Any], like: Any) -> np.random.Generator:
        bits = _bit_generator(state)
        # In place, as a task or a function may share it.
        if (
            isinstance(like, np.random.Generator)
            and type(like.bit_generator) is type(bits)
            and self._take(like)
        ):
            like.bit_generator.state = state
            return like
        return np.random.Generator(bits)

    def _container(self, tag: str, items: list[Any], like: Any) -> Any:
        container = copy.copy(like if _has_tag(like, tag) else _found(tag, self._examples.get(tag)))
        container.clear()
        if isinstance(container, dict):
            for key, item in self._pairs(items, like).items():
                container[key] = item
        else:
            container.extend(self.decode(items, list(like or ())))
        return container

    def _object(self, node: dict[str, Any], tag: str, like: Any) -> Any:
        state = None
        if _has_tag(like, tag) and self._take(like):
            target = like
        elif tag in BLANKS:
            self._room.take(state := self.decode(node["state"]))
            target = BLANKS[tag](state)
        elif tag in self._examples and not fixed_name(self._examples[tag]):
            target = copy.deepcopy(self._examples[tag], {id(value): value for value in self._given.values()})
        else:
            target = object.__new__(self._plain_class(node.get("module"), tag))
        self._memo.claim(id(node), target)
        declared = declaration_of(target)
        if declared.state_dict and declared.load_state_dict:
            blank = declared.state_dict(target)
            state = upgraded(tag, self.decode(node["state"], blank)) if state is None else state
            if declared.is_checked and hasattr(target, "take_shape_of"):
                target.take_shape_of(state)
                blank = declared.state_dict(target)
            if declared.is_checked:
                _check_like(state, blank, tag)
            declared.load_state_dict(target, state)
        if declared.keeps_attribute:
            self._load_attributes(target, declared, node.get("attributes", {}))
        return target

    def _load_attributes(self, target: Any, declared: Declaration, stored: dict[str, Any]) -> None:
        assert declared.keeps_attribute is not None
        kind, names = type(target), list(filter(declared.keeps_attribute, stored))
        attributes = {name: self.decode(stored[name], vars(target).get(name)) for name in names}
        if methods := [
            name for name in names if name not in vars(target) and callable(getattr(kind, name, None))
        ]:
            raise ValueError(f"An attribute would hide the method {kind.__name__}.{methods[0]}.")
        if package_of(kind) == "sklearn" and attributes.get("memory") is not None:
            raise ValueError(f"A {kind.__name__} with a memory folder would unpickle what is in it.")
        if declared.state_dict is None and hasattr(kind, "__setstate__"):
            target.__setstate__(attributes)
        else:
            vars(target).update(attributes)
        if is_torch_module(kind):
            target.train(target.training)

    def _plain_class(self, module: Any, name: str) -> type:
        """The class of a helper that a user's object makes as it goes, such as a fitted estimator."""
        from_sklearn = bool(self._modules) and str(module).startswith("sklearn.")
        if from_sklearn and module not in sys.modules:
            from sklearn.utils import all_estimators  # Slow to import.

            all_estimators()  # It loads them all, so that the file does not choose what is imported.
        kind = vars(sys.modules[module]).get(name) if from_sklearn or module in self._modules else None
        hooks = ["__del__", "load_state_dict"] + ["__setstate__"] * (not from_sklearn)
        usable = (
            isinstance(kind, type) and kind.__module__ == module and not any(hasattr(kind, h) for h in hooks)
        )
        return _found(name, kind if usable else None)


def _found(name: str, value: Any) -> Any:
    if value is None:
        raise NotBuiltError(name[:80])
    return value


def _has_tag(value: Any, tag: str) -> bool:
    return value is not None and not fixed_name(value) and declaration_of(value).tag == tag


def _plausible(array: Any) -> np.ndarray:
    """An array with no bytes can claim any length."""
    if not isinstance(array, np.ndarray) or max(array.shape, default=0) > max(array.nbytes, 10_000_000):
        raise ValueError("An array is not what its header says.")
    return array


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    # NumPy reads memory at these positions unchecked.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("A random generator's position is out of range.")
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return bits


def _check_like(value: Any, blank: Any, where: str) -> None:
    """Checks a stored value against a new object's. Where that has None or nothing yet, its class checks."""
    if blank is None or value is blank:
        return
    if isinstance(blank, dict) and isinstance(value, dict):
        if blank and value.keys() != blank.keys():
            raise ValueError(f"{where} should hold {', '.join(map(str, blank))}.")
        for key in blank.keys() - {"options"}:
            _check_like(value[key], blank[key], f"{where}/{key}")
    elif isinstance(blank, list) and isinstance(value, list):
        if blank and len(value) != len(blank):
            raise ValueError(f"{where} should hold {len(blank)} values, but has {len(value)}.")
        for each, other in zip(value, blank, strict=False):
            _check_like(each, other, where)
    elif isinstance(blank, np.ndarray | np.generic | Real):
        _check_numbers(value, blank, where)
    elif type(value) is not type(blank) and not (
        isinstance(value, MeasureModel) and isinstance(blank, MeasureModel)
    ):
        raise ValueError(f"{where} should be a {type(blank).__name__}, but is a {type(value).__name__}.")


def _check_numbers(value: Any, blank: Any, where: str) -> None:
    if isinstance(blank, int) and not isinstance(blank, bool):
        if not isinstance(value, Integral) or int(value) < 0:
            raise ValueError(f"{where} should be a whole number.")
        return
    expected, got = (
        np.asarray(blank),
        np.asarray(value if isinstance(value, np.ndarray | np.generic | Real) else None),
    )
    kinds = {"f": "fiu", "i": "iu", "u": "iu"}.get(expected.dtype.kind, expected.dtype.kind)
    if got.dtype.kind not in kinds or (got.ndim, got.shape[1:]) != (expected.ndim, expected.shape[1:]):
        raise ValueError(
            f"{where} should be {expected.dtype} like {expected.shape}, but is {got.dtype} {got.shape}."
        )
