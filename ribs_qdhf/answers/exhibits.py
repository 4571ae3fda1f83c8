"""A solution as a store keeps it, so that it can be shown again after the search has dropped it."""

import json
from typing import Any, NamedTuple, Self

import numpy as np

from ribs_qdhf.media import is_numeric, solution_id
from ribs_qdhf.rows import Rows, plain

EXHIBITS_TABLE = "CREATE TABLE exhibits (key TEXT PRIMARY KEY, description TEXT NOT NULL, numbers BLOB);"
CORE_FIELDS = ("solution", "objective", "measures", "features", "threshold", "index")
_MAX_FIELD_SIZE = 8


class Item(NamedTuple):
    """A solution, its name in addresses, and its short extra fields."""

    id: str
    solution: Any
    fields: dict[str, Any]

    @classmethod
    def from_row(cls, rows: Rows, row: int) -> Self:
        """Copies one row, so that it does not keep the others in memory."""
        solution = rows["solution"][row : row + 1].copy()[0]
        fields = {
            name: plain(values[row])
            for name, values in rows.items()
            if name not in CORE_FIELDS and _is_short(values[row])
        }
        return cls(solution_id(solution), solution, fields)

    @classmethod
    def unpacked(cls, description: str, numbers: bytes | None) -> Self:
        """Undoes :meth:`packed`."""
        about = json.loads(description)
        if numbers is None:
            return cls(about["id"], about["solution"], about["fields"])
        solution = np.frombuffer(bytearray(numbers), about["dtype"]).reshape(about["shape"])[()]
        return cls(about["id"], solution, about["fields"])

    def packed(self) -> tuple[str, bytes | None] | None:
        """JSON, and the bytes of a solution that is numbers. None if it is neither numbers nor JSON data."""
        about = {"id": self.id, "fields": self.fields}
        if is_numeric(self.solution):
            layout = {"dtype": self.solution.dtype.str, "shape": self.solution.shape}
            return json.dumps(about | layout), self.solution.tobytes()
        try:
            return json.dumps(about | {"solution": plain(self.solution)}), None
        except TypeError:
            return None

    @property
    def caption(self) -> str:
        """The extra fields in words, for those who cannot see the picture."""
        return "; ".join(f"{name} {_spoken(values)}" for name, values in self.fields.items())


def _is_short(value: Any) -> bool:
    """Whether a field is a few numbers, truth values or texts."""
    if isinstance(value, np.ndarray):
        return value.size <= _MAX_FIELD_SIZE and all(map(_is_short, value.ravel().tolist()))
    return isinstance(plain(value), int | float | str)


def _spoken(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spoken, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)
