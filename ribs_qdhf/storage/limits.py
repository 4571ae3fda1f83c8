"""Bounds on the work and memory that a small file can ask for."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ribs_qdhf.rows import State
from ribs_qdhf.storage.files import MAX_BYTES

MAX_CELLS = 100_000_000
_MAX_FILLED = 50_000_000  # Numbers that building an archive writes, where the rest is only set aside.
_MAX_REPEATED = 10_000_000


class Memo:
    """Makes each value once. It refuses values that repeat each other so often that no use would end."""

    def __init__(self) -> None:
        self._made: dict[Hashable, tuple[Any, int | None]] = {}
        self._size = self._repeated = 0

    def once(self, key: Hashable, make: Callable[[], Any], items: int) -> Any:
        """Returns what ``make`` gave for this key. The value holds this many ``items`` itself."""
        if key in self._made:
            value, size = self._made[key]
            self._size += size or 1
            self._repeated += size or 0
            if self._repeated > _MAX_REPEATED:
                raise ValueError(f"Its values repeat more than {_MAX_REPEATED:,} times.")
            return value
        before = self._size
        self._size += 1 + items
        value = make()
        return self._made.setdefault(key, (value, self._size - before))[0]

    def claim(self, key: Hashable, made: Any) -> None:
        """Notes an object before its contents, which may refer back to it."""
        self._made[key] = made, None


class Room:
    """Adds up the archives that one file has built."""

    def __init__(self) -> None:
        self._taken = np.zeros(3)

    def take(self, state: State) -> None:
        """Refuses an archive for which there is no room."""
        options, fields = state.get("options", {}), state.get("elites", {})
        dims = np.abs(np.array(options.get("dims", [*map(len, options.get("categories", []))]), float))
        counts = [options.get(name, 0) for name in ("capacity", "reserve", "buffer_size")]
        cells = dims.prod() + len(options.get("centroids", ())) + np.abs(np.array(counts, float)).sum()
        widths = {name: math.prod(values.shape[1:]) for name, values in fields.items()}
        row_bytes = sum(widths[name] * values.itemsize for name, values in fields.items())
        filled = (
            dims.size * dims.max(initial=0)
            + cells * sum(widths[name] for name, values in fields.items() if values.dtype == object)
            + widths.get("features", 1) * widths.get("measures", 1) * ("encoder" in state)
        )
        self._taken += cells, cells * row_bytes, filled
        if not (self._taken <= (MAX_CELLS, MAX_BYTES, _MAX_FILLED)).all():
            raise ValueError(
                f"Its archives pass the limit of {MAX_CELLS:,} cells or {MAX_BYTES // 2**30} GiB."
            )
