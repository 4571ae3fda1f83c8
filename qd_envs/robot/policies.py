"""How kernels run a block of policies, whatever kind of network they are."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from qd_envs.robot.compiling import kernel, method
from qd_envs.robot.elementwise import Value
from qd_envs.robot.lanes import broadcast, copy_from_lanes, copy_to_lane, lane_blocks, lane_rows


class Network(Protocol):
    """A named tuple that has `put_policy` and `run_policies` as methods.

    Its caller holds two arrays of lanes for it, ``weights`` and ``units``, which start as zeros.
    """

    @property
    def lanes(self) -> int:
        """How many robots a block holds."""

    @property
    def weight_rows(self) -> int: ...

    @property
    def unit_rows(self) -> int: ...


@method
def put_policy(network: Network, weights: np.ndarray, lane: int, solutions: np.ndarray, robot: int) -> None:
    """Gives a lane the policy ``solutions[robot]``."""


@method
def run_policies(network: Network, weights: np.ndarray, units: np.ndarray, tags: Value) -> None:
    """Runs each lane's policy on the first rows of ``units``, and leaves the outputs in its last rows.

    A lane's tag is a positive number that changes when its policy does, or 0 if any outputs will do.
    """


@kernel
def _put_all(network: Network, weights: np.ndarray, solutions: np.ndarray) -> None:
    for robot in range(len(solutions)):
        put_policy(network, weights[robot // network.lanes], robot % network.lanes, solutions, robot)


@kernel
def _act(network: Network, weights: np.ndarray, observations: np.ndarray, actions: np.ndarray) -> None:
    units = lane_rows(network.unit_rows)
    for block in range(len(weights)):
        first = block * network.lanes
        count = min(network.lanes, len(actions) - first)
        for lane in range(count):
            copy_to_lane(units, lane, observations, first + lane)
        run_policies(network, weights[block], units, broadcast(block + 1))
        copy_from_lanes(units, len(units) - actions.shape[1], actions[first : first + count])


class Policies:
    """``n`` policies, to call on one observation each. They round exactly as they do inside a rollout kernel.

    Args:
        solutions: ``(n, solution_dim)`` float32.
        inputs: The size of an observation.
        outputs: The size of an action.
    """

    def __init__(self, network: Network, solutions: np.ndarray, inputs: int, outputs: int) -> None:
        self._network = network
        self._observed_shape, self._action_shape = (len(solutions), inputs), (len(solutions), outputs)
        self._weights = lane_blocks(-(-len(solutions) // network.lanes), network.weight_rows)
        _put_all(network, self._weights, solutions)

    def __call__(self, observations: ArrayLike) -> np.ndarray:
        """Maps ``(n, inputs)`` to ``(n, outputs)``. A lone policy also takes ``(inputs,)``."""
        given = np.array(observations, np.float32, order="C")
        batch = given[None] if given.ndim == 1 else given
        if batch.shape != self._observed_shape:
            raise ValueError(
                f"Expected observations with shape {self._observed_shape}, but got shape {given.shape}."
            )
        actions = np.empty(self._action_shape, np.float32)
        _act(self._network, self._weights, batch, actions)
        return actions[0] if given.ndim == 1 else actions
