"""Times the native vector environments against SyncVectorEnv, and GymTask against a vectorised NumPy loop.

python benchmarks/env_speed.py
"""

import time

import gymnasium
import numpy as np

from qd_envs.gym import GymTask
from qd_envs.robot.mlp import layers


def step_seconds(name, copies, mode, steps):
    """The mean over whole episodes, so that the last step's info and the reset count."""
    envs = gymnasium.make_vec(f"qd_envs/{name}-v0", copies, vectorization_mode=mode)
    envs.action_space.seed(0)
    actions = envs.action_space.sample()
    rounds = []
    for _ in range(2 if mode == "sync" else 6):
        envs.reset(seed=0)
        start = time.perf_counter()
        for _ in range(steps):
            envs.step(actions)
        rounds.append((time.perf_counter() - start) / steps)
    return np.median(rounds[1:])


def numpy_rollouts(envs, task, solutions):
    """Pendulum's returns as one would usually get them: SyncVectorEnv, and a batched NumPy policy."""
    (hidden_bias, hidden), (bias, matrix) = layers(solutions, task.sizes)
    observations, _ = envs.reset(seed=[0] * len(solutions))
    returns = np.zeros(len(solutions))
    for _ in range(task.episode_length):
        units = np.maximum(np.einsum("ni,nio->no", observations, hidden) + hidden_bias, 0)
        actions = 2 * np.tanh(np.einsum("ni,nio->no", units, matrix) + bias)
        observations, rewards, *_ = envs.step(actions.astype(np.float32))
        returns += rewards
    return returns


def best_seconds(function):
    times = []
    for _ in range(4):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    print("| Environment | Copies | `SyncVectorEnv`, µs a step | Native | Speed-up |")
    for name, steps in [("Arm", 20), ("Maze", 251)]:
        for copies in (16, 1024):
            sync, native = (
                step_seconds(name, copies, mode, steps) for mode in ("sync", "vector_entry_point")
            )
            print(f"| {name} | {copies:,} | {sync * 1e6:,.0f} | {native * 1e6:,.0f} | {sync / native:.0f}× |")

    task = GymTask("Pendulum-v1")
    solutions = task.initial_solutions(50, 0)
    envs = gymnasium.make_vec("Pendulum-v1", len(solutions), vectorization_mode="sync")
    theirs = best_seconds(lambda: numpy_rollouts(envs, task, solutions))
    ours = best_seconds(lambda: task.evaluate(solutions))
    print(f"50 Pendulum policies: GymTask {ours * 1e3:.0f} ms, SyncVectorEnv and NumPy {theirs * 1e3:.0f} ms")
