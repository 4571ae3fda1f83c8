"""Former elites, kept for when the measures change."""

import numpy as np

from ribs_qdhf.rows import Rows, take


class Reserve:
    """Holds the last ``capacity`` rows put into it. ``template`` gives their fields."""

    def __init__(self, template: Rows, capacity: int) -> None:
        self.capacity = capacity
        self._slots = {
            name: np.zeros((capacity, *values.shape[1:]), values.dtype) for name, values in template.items()
        }
        self._received = 0

    def __len__(self) -> int:
        return min(self._received, self.capacity)

    def put(self, rows: Rows) -> None:
        """Adds rows, each in place of the oldest once it is full."""
        count = min(len(rows["solution"]), self.capacity)
        if count:
            at = np.arange(self._received, self._received + count) % self.capacity
            for name, slots in self._slots.items():
                slots[at] = rows[name][-count:]
            self._received += count

    def data(self) -> Rows:
        """Returns a copy of the rows, oldest first."""
        return take(
            self._slots, np.arange(self._received - len(self), self._received) % max(self.capacity, 1)
        )

    def clear(self) -> None:
        """Drops every row."""
        self._received = 0
