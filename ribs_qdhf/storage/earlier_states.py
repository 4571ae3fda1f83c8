"""Fills in what a class has come to store since an earlier release, within the same format."""

from collections.abc import Callable

import numpy as np

from ribs_qdhf.rows import State


def _frontier(state: State) -> State:
    """Up to 0.3.0 it kept no yields or records. Every cell then counts as just reached."""
    cells = state["cells"]
    evaluations = int((state["visits"] - 3)[cells == state["guide_cell"]].sum())
    reached = np.full(len(cells), np.log(max(evaluations, 1)))
    return state | {
        "evaluations": evaluations,
        "first_reached": reached,
        "records": np.column_stack([state["objective"], reached]),
        "children": np.zeros(len(cells)),
        "credit": np.full(len(cells), 4.0),
    }


# By tag: a key that earlier states lack, and their upgrade.
_UPGRADES: dict[str, tuple[str, Callable[[State], State]]] = {"frontier emitter": ("evaluations", _frontier)}


def upgraded(tag: str, state: State) -> State:
    """The state as today's class stores it."""
    if tag not in _UPGRADES:
        return state
    key, upgrade = _UPGRADES[tag]
    return state if key in state else upgrade(state)
