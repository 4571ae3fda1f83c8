"""Times the arm, the Gymnasium environments and GymTask against the usual ways, and then start-up.

python -m benchmarks.env_speed [arm] [environments] [policies] [startup]
"""

import tempfile
from functools import partial

import gymnasium
import numpy as np

import qd_envs
from benchmarks.markdown import print_markdown
from benchmarks.timing import process_seconds, run_sections, seconds, timed
from qd_envs.gym import GymTask
from qd_envs.robot.mlp import layers


def plain_arm(angles):
    """The objective and the end point in plain NumPy, with no features and no check of the input."""
    directions = np.cumsum(angles, axis=1)
    tip = np.column_stack([np.cos(directions).sum(axis=1), np.sin(directions).sum(axis=1)])
    return 100 * (1 - np.var(angles, axis=1)), tip


def arm():
    rows = []
    for count, joints in [(100, 10), (1000, 10), (100, 100)]:
        task = qd_envs.make_task("arm", joints=joints)
        solutions = task.initial_solutions(count, 0)
        theirs, ours = (seconds(partial(function, solutions)) for function in (plain_arm, task.evaluate))
        rows.append([count, joints, f"{theirs * 1e6:.0f}", f"{ours * 1e6:.0f}", f"{theirs / ours:.2f}×"])
    print_markdown(["Batch", "Joints", "Plain NumPy, µs", "`evaluate`, µs", "Speed-up"], rows)


def step_seconds(env, steps):
    """The mean over whole episodes, so that the last step's info and the reset count."""
    env.action_space.seed(0)
    actions = env.action_space.sample()

    def episode():
        env.reset()
        for _ in range(steps):
            env.step(actions)

    return seconds(episode) / steps


def environments():
    rows = []
    for name, steps in [("Arm", 1), ("Maze", 250), ("Gauntlet", 360)]:
        full_name = f"qd_envs/{name}-v0"
        rows.append([name, "single", "", f"{step_seconds(gymnasium.make(full_name), steps) * 1e6:.0f}", ""])
        for copies in (16, 1024, 10_240):
            native = step_seconds(gymnasium.make_vec(full_name, copies), steps)
            sync = ratio = ""
            if copies <= 1024:  # Beyond that, it takes minutes.
                theirs = step_seconds(gymnasium.make_vec(full_name, copies, "sync"), steps)
                sync, ratio = f"{theirs * 1e6:,.0f}", f"{theirs / native:.0f}×"
            rows.append([name, f"{copies:,}", sync, f"{native * 1e6:,.0f}", ratio])
    print_markdown(["Environment", "Copies", "`SyncVectorEnv`, µs", "Ours, µs", "Speed-up"], rows)


def numpy_rollouts(envs, seed, task, solutions):
    """Returns as one would usually get them: from a vector environment and a batched NumPy policy."""
    (hidden_bias, hidden), (bias, matrix) = layers(solutions, task.sizes)
    observations, _ = envs.reset(seed=seed)
    returns, running = np.zeros(len(solutions)), np.ones(len(solutions), bool)
    space = envs.single_action_space
    while running.any():
        units = np.maximum(np.einsum("ni,nio->no", observations, hidden) + hidden_bias, 0)
        outputs = np.einsum("ni,nio->no", units, matrix) + bias
        actions = (
            (space.high * np.tanh(outputs)).astype(space.dtype) if space.shape else outputs.argmax(axis=1)
        )
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        returns += rewards * running
        running &= ~(terminated | truncated)
    return returns


def policies():
    """The least of a few turns each, after a first batch has started the workers."""
    rows = []
    for name, count, mode in [
        ("CartPole-v1", 10, "sync"),
        ("Pendulum-v1", 50, "sync"),
        ("Pendulum-v1", 500, "sync"),
        ("Acrobot-v1", 50, "sync"),
        ("LunarLander-v3", 50, "sync"),
        ("HalfCheetah-v5", 20, "sync"),
        ("CartPole-v1", 500, "vector_entry_point"),
    ]:
        tasks = [GymTask(name, workers=1), GymTask(name)]
        solutions, envs = tasks[0].initial_solutions(count, 0), gymnasium.make_vec(name, count, mode)
        # A native vector environment takes one seed, and so cannot give every policy the same start.
        peer = partial(numpy_rollouts, envs, [0] * count if mode == "sync" else 0, tasks[0], solutions)
        calls = [peer, *(partial(task.evaluate, solutions) for task in tasks)]
        seconds(calls[-1])
        theirs, *ours = np.min([list(map(timed, calls)) for _ in range(3 if count > 10 else 50)], axis=0)
        ratios = [f"{theirs / each:.2f}×" for each in ours]
        rows.append([f"`{name}`", count, f"`{type(envs).__name__}`", f"{theirs * 1e3:,.0f}", *ratios])
    print_markdown(["Environment", "Policies", "Peer", "Its time, ms", "`workers=1`", "By default"], rows)


def startup():
    programs = {"`import qd_envs`": "import qd_envs"}
    for name in ("arm", "maze", "gauntlet"):
        programs[f"First `evaluate`, {name}"] = (
            f"import qd_envs; task = qd_envs.make_task({name!r}); "
            "task.evaluate(task.initial_solutions(200, 0))"
        )
        programs[f"First `step`, {name}"] = (
            f"import gymnasium; env = gymnasium.make('qd_envs:qd_envs/{name.title()}-v0'); "
            "env.reset(); env.step(env.action_space.sample())"
        )
    rows = []
    for name, code in programs.items():
        with tempfile.TemporaryDirectory() as cache:
            rows.append([name, *(f"{process_seconds(code, cache):.2f}" for _ in range(2))])
    print_markdown(["In a new process", "The first time, s", "Later, s"], rows)


if __name__ == "__main__":
    run_sections(__doc__, arm, environments, policies, startup)
