"""GymTask on several processes. Episodes sleep to be costly, and leave a file that names their process."""

import os
import subprocess
import sys
import time
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv, pendulum

from qd_envs.gym import GymTask, workers

SCRIPT = """
import os, pathlib, time
import numpy as np
from qd_envs.gym import GymTask, workers

workers._allowed_cores = lambda: 2
print("started")

def last(observations):
    time.sleep(0.01)
    pathlib.Path(f"{os.getpid()}.pid").touch()
    return observations[-1, 0]

task, alone = (GymTask("Pendulum-v1", episode_length=9, measures={"last": (last, [(-1, 1)])}, workers=n) for n in (None, 1))
solutions = task.initial_solutions(20, seed=0)
while len(list(pathlib.Path().glob("*.pid"))) < 2:
    assert not task._workers.refusal, task._workers.refusal
    task.evaluate(solutions)
np.testing.assert_equal(vars(task.evaluate(solutions)), vars(alone.evaluate(solutions)))
print("same")
"""  # noqa: E501


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(workers, "_cores", lambda: 2)


def costly(folder, env="Pendulum-v1", elsewhere=lambda: None, **options):
    """A task, its batch, and the right result. A worker calls ``elsewhere`` in each episode."""
    parent = os.getpid()

    def last(observations):
        time.sleep(0.005)
        if os.getpid() != parent:
            with open(folder / "elsewhere", "a") as log:
                log.write(".")
            elsewhere()
        return observations[-1, 0]

    make = partial(GymTask, env, episode_length=9, measures={"last": (last, [(-1, 1)])})
    task = make(**options)
    solutions = task.initial_solutions(20, seed=0)
    return task, solutions, make(**options | {"workers": 1}).evaluate(solutions)


def evaluate_until(condition, task, solutions, expected):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        np.testing.assert_equal(vars(task.evaluate(solutions)), vars(expected))


def episodes_elsewhere(folder):
    return (folder / "elsewhere").stat().st_size if (folder / "elsewhere").exists() else 0


@pytest.mark.parametrize("count", [None, 2])
def test_workers_change_no_result_even_of_an_id_that_only_this_process_knows(count, monkeypatch, tmp_path):
    spec = gymnasium.envs.registration.EnvSpec("Own-v0", lambda **options: PendulumEnv(**options))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    task, *batch = costly(tmp_path, "Own-v0", partial(print, "noise"), workers=count, g=3.0)
    evaluate_until(lambda: episodes_elsewhere(tmp_path) > 20, task, *batch)
    assert task.evaluate([]).features.shape == (0, task.feature_dim)


def test_a_change_that_only_this_process_knows_keeps_the_work_here(monkeypatch, tmp_path):
    task, solutions, expected = costly(tmp_path)
    evaluate_until(lambda: episodes_elsewhere(tmp_path) > 5, task, solutions, expected)
    monkeypatch.setattr(pendulum, "angle_normalize", lambda angle: 0.0)
    changed = costly(tmp_path)[2]
    assert (changed.objective > expected.objective).all()
    evaluate_until(lambda: task._workers.refusal, task, solutions, changed)


def test_rows_that_a_dying_worker_held_are_done_here(tmp_path):
    batch = costly(tmp_path, elsewhere=partial(os._exit, 1), workers=2)
    evaluate_until(lambda: episodes_elsewhere(tmp_path), *batch)


def test_an_environment_that_cannot_be_sent_stays_here(tmp_path):
    task, *batch = costly(tmp_path, gymnasium.make("Hopper-v5"), workers=2)
    with pytest.warns(UserWarning, match="workers=2 can't be used: A copy of a made HopperEnv"):
        evaluate_until(lambda: task._workers.refusal, task, *batch)


def test_a_cheap_batch_is_offered_to_no_worker(monkeypatch):
    ticks = iter(np.arange(1e6) * 1e-4)
    monkeypatch.setattr(workers, "time", type("Clock", (), {"perf_counter": lambda: next(ticks)}))
    monkeypatch.setattr(workers, "_pool", lambda _: pytest.fail("A worker was asked."))
    task = GymTask("CartPole-v1", episode_length=2)
    for _ in range(50):
        assert (task.evaluate(task.initial_solutions(50, seed=0)).objective == 2).all()


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    ran = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (ran.stdout, ran.stderr) == ("started\nsame\n", "")
