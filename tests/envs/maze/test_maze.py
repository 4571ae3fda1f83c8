import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from qd_envs import make_task
from qd_envs.maze import Layout
from qd_envs.robot import threads

NOISE = {"sensor_noise": 0.01, "wheel_noise": 0.002}
OPEN_FIELD = Layout([], start=(0, 0, 0), target=(0.5, 0, 0.01), bounds=(-10, -10, 10, 10))


def table(result):
    return np.column_stack([result.objective, result.features, *result.measures.values()])


def constant_policy(task, left, right):
    solution = np.zeros(task.solution_dim)
    solution[-18:-16] = np.arctanh([left, right])
    return solution[None]


def test_the_defaults_are_the_papers():
    task = make_task("maze")
    assert (task.solution_dim, task.feature_dim) == (66, 500)
    assert task.measure_ranges == {"endpoint": [(0, 1), (0, 1)], "direction": [(0, 1)] * 5}
    solutions = task.initial_solutions(2000, seed=0)
    limits = np.r_[np.zeros(8), np.full(40, np.sqrt(3 / 5)), np.zeros(2), np.full(16, np.sqrt(3 / 8))]
    np.testing.assert_allclose(abs(solutions).max(axis=0), limits, rtol=0.01)
    result = task.evaluate(solutions)
    np.testing.assert_array_equal(result.measures["endpoint"], result.features[:, -2:])


def test_constant_wheels_drive_a_circle():
    task = make_task("maze", layout=OPEN_FIELD, episode_length=100)
    left, right = 0.5 * 0.025, 0.575 * 0.025
    result = task.evaluate(constant_policy(task, 0.5, 0.575))
    angles, radius = np.arange(100) * (right - left) / 0.03, 0.015 * (left + right) / (right - left)
    circle = radius * np.column_stack([np.sin(angles), 1 - np.cos(angles)])
    np.testing.assert_allclose(result.features.reshape(100, 2), circle, atol=1e-5)
    assert result.objective == pytest.approx(100 * (1 - 250 * (left**2 + right**2) / 0.3), rel=1e-5)
    # One turn anticlockwise from east. Its middle fifth is all west.
    np.testing.assert_array_equal(result.measures["direction"], [[0.375, 0.125, 0.875, 0.625, 0.375]])


def test_a_robot_stops_at_the_target():
    distances = 0.5 - 0.0125 * np.arange(1, 41)
    for objective, expected in [("target", -distances.sum()), ("final_distance", -40)]:
        task = make_task("maze", layout=OPEN_FIELD, objective=objective, normalize=False)
        result = task.evaluate(constant_policy(task, 0.5, 0.5))
        assert result.objective == pytest.approx(expected, rel=1e-5)
        np.testing.assert_allclose(
            result.features[0, 0::2], 0.0125 * np.minimum(np.arange(250), 39), atol=1e-6
        )


@pytest.mark.parametrize("objective", ["energy", "target", "final_distance"])
@pytest.mark.parametrize("episode_length", [3, 1000])
def test_the_objective_keeps_its_scale(objective, episode_length):
    task = make_task("maze", objective=objective, episode_length=episode_length)
    scores = task.evaluate(5 * task.initial_solutions(200, seed=0)).objective
    assert -4.2 < scores.min() < scores.max() <= 100


@pytest.mark.parametrize(
    "options",
    [
        {},
        NOISE,
        {"objective": "final_distance", "quad": True},
        {"hidden_sizes": (40, 33)},
        {"hidden_sizes": (99, 99)},
    ],
)
def test_a_result_depends_on_nothing_but_its_solution(options, monkeypatch):
    task = make_task("maze", **options)
    solutions = task.initial_solutions(150, seed=0)
    expected = table(task.evaluate(solutions))
    order = np.random.default_rng(0).permutation(150)
    for count in (1, 2, 5):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        for rows in (order, order[:1], order[:7], order[-33:]):
            np.testing.assert_array_equal(table(task.evaluate(solutions[rows])), expected[rows])


def test_noise_follows_the_seed_and_differs_between_solutions():
    task = make_task("maze", layout=OPEN_FIELD, wheel_noise=0.002, episode_length=3, seed=4)
    solutions = np.zeros((5000, 66))
    solutions[:, 0] = np.arange(5000)  # A weight that changes nothing but the noise.
    result = task.evaluate(solutions)
    moves = np.diff(result.features[:, 0::2], axis=1)
    np.testing.assert_allclose(moves.std(axis=0), 0.002 / np.sqrt(2), rtol=0.05)
    assert abs(np.corrcoef(moves.T)[0, 1]) < 0.05
    np.testing.assert_array_equal(task.evaluate(solutions, seed=4).features, result.features)
    assert abs(np.corrcoef(task.evaluate(solutions, seed=5).features[:, 2], moves[:, 0])[0, 1]) < 0.05


def test_evaluating_from_several_threads():
    task = make_task("maze", **NOISE)
    batches = [task.initial_solutions(100, seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for batch, result in zip(batches, pool.map(task.evaluate, batches), strict=True):
            np.testing.assert_array_equal(table(result), table(task.evaluate(batch)))


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_evaluating_in_worker_processes_after_the_parent_has(method):
    code = f"""
import multiprocessing, sys, qd_envs
task = qd_envs.make_task("maze", wheel_noise=0.001)
solutions = task.initial_solutions(200, 0)
here = task.evaluate(solutions).features
with multiprocessing.get_context({method!r}).Pool(1) as pool:
    assert (pool.apply(task.evaluate, [solutions]).features == here).all()
assert not {{"jax", "kheperax", "matplotlib", "ribs"}} & set(sys.modules)
"""
    subprocess.run(
        [sys.executable, "-c", code], check=True, timeout=120, env=os.environ | {"NUMBA_NUM_THREADS": "3"}
    )


def test_a_task_pickles_after_drawing():
    task = make_task("maze", layout="snake", quad=True, **NOISE)
    solutions = task.initial_solutions(5, seed=0)
    task.render(solutions[0])
    copy = pickle.loads(pickle.dumps(task))
    np.testing.assert_array_equal(table(copy.evaluate(solutions)), table(task.evaluate(solutions)))


@pytest.mark.parametrize("options", [{}, NOISE])
@pytest.mark.parametrize("empty", [[], np.empty((0, 66))])
def test_an_empty_batch(options, empty):
    assert table(make_task("maze", **options).evaluate(empty)).shape == (0, 1 + 500 + 2 + 5)


def test_weights_that_overflow_inside_the_policy_still_give_finite_results():
    task = make_task("maze")
    assert np.isfinite(table(task.evaluate(1e38 * task.initial_solutions(100, seed=0)))).all()


@pytest.mark.parametrize(
    ("solutions", "message"),
    [
        (np.zeros((3, 65)), r"\(n, 66\).*\(3, 65\)"),
        (np.zeros(66), r"\(n, 66\)"),
        (np.r_[np.zeros((2, 66)), np.full((1, 66), np.nan)], "row 2"),
        (np.full((1, 66), 1e300), "finite"),
    ],
)
def test_bad_weights(solutions, message):
    with pytest.raises(ValueError, match=message):
        make_task("maze").evaluate(solutions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "snek"}, "standard, pointmaze, snake or a wall file.*snek"),
        (
            {"layout": Layout([(0.16, 0, 0.16, 1)])},
            r"start \(0.15, 0.15\) is inside the wall \(0.16, 0, 0.16, 1\)",
        ),
        ({"layout": Layout([(0, 0, 0.5, 0)]), "quad": True}, "inside the wall"),
        ({"layout": OPEN_FIELD, "quad": True}, "start at 0, 0"),
        ({"layout": Layout([]), "objective": "target"}, "needs a layout with a target"),
        ({"objective": "speed"}, "energy, target, final_distance"),
        ({"episode_length": 0}, "episode_length"),
        ({"episode_length": 100_001}, "100,000"),
        ({"episode_length": 2.5}, "whole number"),
        ({"hidden_sizes": (8, 0)}, "hidden_sizes"),
        ({"hidden_sizes": (2000, 2000)}, "at most 1,000,000 weights"),
        ({"laser_angles": [np.nan]}, "laser_angles"),
        ({"laser_range": [0.1, 0.2]}, "laser_range"),
        ({"sensor_noise": -1}, "sensor_noise"),
        ({"radius": np.nan}, "radius"),
        ({"layout": Layout([], bounds=(0, 0, 1e4, 1e4))}, "radius must be a number from 0.1 "),
        ({"seed": -1}, "seed"),
        ({"quad": "no"}, "quad must be true or false"),
        ({"normalize": "no"}, "normalize must be true or false"),
        ({"minus_one_out_of_range": "no"}, "minus_one_out_of_range must be true or false"),
        ({"hidden_sizes": "8,8"}, r"a list, such as \[64, 64\], but got the text '8,8'"),
        ({"laser_angles": "0,1"}, "laser_angles must be an array of numbers"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        make_task("maze", **options)


@pytest.mark.parametrize("name", ["arm", "maze", "gauntlet"])
def test_a_picture_is_of_one_solution(name):
    task = make_task(name)
    solutions = task.initial_solutions(2, seed=0)
    np.testing.assert_array_equal(task.render(solutions[:1]), task.render(solutions[0]))
    with pytest.raises(ValueError, match=rf"one solution with shape \({task.solution_dim},\).*\(2, "):
        task.render(solutions)


def test_pictures(tmp_path):
    task = make_task("maze")
    straight = constant_policy(task, 0.8, 0.8)[0]
    x, y = task.evaluate([straight]).measures["endpoint"][0]
    frames = task.animate(straight)
    for picture in (task.render(straight), frames[-1]):
        rows, columns = np.nonzero((picture == (0x1F, 0x66, 0xB0)).all(axis=2))
        np.testing.assert_allclose([columns.mean(), rows.mean()], [8 + 384 * x, 392 - 384 * y], atol=2)
    assert len(frames) == round((y - 0.15) / 0.02) + 2

    task.save_pictures(tmp_path, {"solution": np.vstack([straight, 0.1 * task.initial_solutions(5, seed=0)])})
    with Image.open(tmp_path / "rollout.gif") as gif, Image.open(tmp_path / "paths.png") as paths:
        assert gif.n_frames >= len(frames) - 1
        assert paths.width > 500

    ax = Figure().subplots()
    task.draw_background(ax)
    assert len(ax.collections[0].get_segments()) == 13
