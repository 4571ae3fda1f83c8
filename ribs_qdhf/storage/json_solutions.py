"""Solutions that are text or other JSON data, and how an npz file holds them without pickle."""

import json
from typing import Any

import numpy as np

from ribs_qdhf.rows import Rows

MAX_CHARACTERS = 100_000  # An npz file pads each solution to the longest.
_NUMPY, _SEQUENCES, _SCALARS = (np.ndarray, np.generic), (list, tuple), {str, bool, int, float, type(None)}
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def as_json_data(solutions: np.ndarray) -> np.ndarray:
    """Copies of object solutions, as a file would give them back: tuples and arrays become lists."""
    copies = np.frompyfunc(_plain, 1, 1)(solutions)
    if (longest := max((len(_text(each)) for each in copies.flat), default=0)) > MAX_CHARACTERS:
        raise ValueError(f"A solution may have {MAX_CHARACTERS:,} characters, but one has {longest:,}.")
    return copies


def packed(elites: Rows) -> Rows:
    """Makes object solutions text. ``solution_is_json`` marks those that were not, if there are any."""
    if not (solutions := elites["solution"]).dtype.hasobject:
        return elites
    texts = np.frompyfunc(_text, 1, 1)(solutions)
    is_json = texts != solutions
    return elites | {"solution": texts.astype(str)} | ({"solution_is_json": is_json} if is_json.any() else {})


def unpacked(arrays: Rows) -> Rows:
    """Undoes :func:`packed`."""
    if arrays["solution"].dtype.kind != "U":
        return arrays
    elites = arrays | {"solution": arrays["solution"].astype(object)}
    if (is_json := elites.pop("solution_is_json", None)) is not None:
        elites["solution"][is_json] = np.frompyfunc(json.loads, 1, 1)(elites["solution"][is_json])
    return elites


def _text(solution: Any) -> str:
    is_text = isinstance(solution, str) and not solution.endswith("\0")  # NumPy drops a last NUL.
    return solution if is_text else _to_json(solution)


def _plain(value: Any) -> Any:
    if isinstance(value, _NUMPY):
        value = value.tolist()
    if type(value) in _SCALARS:
        return value
    if isinstance(value, _SEQUENCES):
        return list(map(_plain, value))
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {str(key): _plain(each) for key, each in value.items()}
    raise ValueError(
        "A solution must be JSON data: text, numbers, lists, and dicts with text as keys. "
        f"One holds the {type(value).__name__} {repr(value)[:60]}."
    )
