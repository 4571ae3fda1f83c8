"""The shared simulation, against formulas and brute force."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import qd_envs
from qd_envs.robot.direction import measure_direction, quadrant
from qd_envs.robot.elementwise import cos_sin, tanh
from qd_envs.robot.geometry import cast_ray, nearest_point, ray_scale, wall_table
from qd_envs.robot.lanes import WIDTH, load, store
from qd_envs.robot.mlp import layers, weight_count
from qd_envs.robot.perceptrons import mlp_network, side_by_side
from qd_envs.robot.policies import Policies


def test_functions_agree_on_lanes_scalars_and_arrays():
    @numba.njit
    def on_lanes(rows, out):
        for row in range(len(rows)):
            cos, sin = cos_sin(load(rows, row))
            store(out[0], row, cos)
            store(out[1], row, sin)
            store(out[2], row, tanh(load(rows, row)))

    x = np.linspace(-12, 12, 100 * WIDTH, dtype=np.float32).reshape(-1, WIDTH)
    expected = np.array([np.cos(x, dtype=float), np.sin(x, dtype=float), np.tanh(x, dtype=float)])
    out = np.empty(expected.shape, np.float32)
    on_lanes(x, out)
    np.testing.assert_allclose(out, expected, atol=6e-7)
    np.testing.assert_allclose([*cos_sin(x.astype(float)), tanh(x.astype(float))], expected, atol=3e-8)
    assert numba.njit(lambda x: (*cos_sin(x), tanh(x)))(x[7, 0]) == pytest.approx(expected[:, 7, 0], abs=3e-8)


def test_rays_and_nearest_points_match_brute_force():
    rng = np.random.default_rng(0)
    for ax, ay, bx, by, edge_x, edge_y, inverse in wall_table(rng.uniform(-1, 1, (300, 4))).astype(float):
        angle = rng.uniform(0, 2 * np.pi)
        ray = np.cos(angle), np.sin(angle)
        distance, along = np.linalg.solve(np.column_stack([ray, (ax - bx, ay - by)]), [ax, ay])
        nearness = cast_ray(0.0, *ray, ax, ay, bx, by, ray_scale(ax, ay, edge_x, edge_y))
        assert nearness == pytest.approx(1 / distance if distance > 0 and 0 < along < 1 else 0, rel=1e-4)
        nearest = np.hypot(*np.linspace((ax, ay), (bx, by), 5000).T).min()
        assert np.hypot(*nearest_point(ax, ay, edge_x, edge_y, inverse)) == pytest.approx(nearest, abs=1e-4)


@pytest.mark.parametrize("ticks", [1, 3, 5, 23, 250])
def test_direction_is_the_commonest_quadrant_of_each_fifth(ticks):
    angles = np.random.default_rng(ticks).uniform(0, 360, ticks)
    compass = (np.round((90 - angles) / 90) % 4).astype(np.uint8)
    np.testing.assert_array_equal(quadrant(np.cos(np.radians(angles)), np.sin(np.radians(angles))), compass)
    direction = np.empty(5)
    numba.njit(lambda *arguments: measure_direction(*arguments))(compass, ticks, direction)
    edges = np.arange(6) * ticks // 5
    fifths = [compass[edges[index] : max(edges[index + 1], edges[index] + 1)] for index in range(5)]
    assert direction.tolist() == [0.125 + np.bincount(fifth).argmax() / 4 for fifth in fifths]


@pytest.mark.parametrize(
    "sizes", [(5, 2), (5, 8, 2), (3, 7, 12, 1), (40, 130, 65, 33), (5, 64, 64, 2), (9, 200, 129, 3), (70, 70)]
)
def test_policies_match_matrix_products(sizes):
    rng = np.random.default_rng(0)
    weights, observations = rng.normal(0, 0.5, (45, weight_count(sizes))), rng.normal(size=(45, sizes[0]))
    weights /= max(1, max(sizes) / 16)
    values = observations
    for bias, matrix in layers(weights, sizes):
        outputs = bias + np.einsum("ni,nio->no", values, matrix)
        values = np.maximum(outputs, 0)
    policies = Policies(mlp_network(sizes, 45), np.float32(weights), sizes[0], sizes[-1])
    np.testing.assert_allclose(policies(observations), np.tanh(outputs), atol=3e-6)
    for network in (side_by_side(sizes), mlp_network(sizes, 3)):
        others = Policies(network, np.float32(weights), sizes[0], sizes[-1])
        np.testing.assert_array_equal(others(observations), policies(observations))


def test_large_policies_that_observe_the_same_give_their_own_actions():
    sizes = 1, 200, 200, 1
    weights = np.zeros((9, weight_count(sizes)), np.float32)
    weights[:, -201] = np.linspace(-1, 1, 9)  # The output's bias.
    actions = Policies(mlp_network(sizes, 9), weights, 1, 1)(np.zeros((9, 1)))
    np.testing.assert_allclose(actions[:, 0], np.tanh(weights[:, -201]), atol=1e-6)


def test_the_disk_cache_is_used_and_notices_an_edit_in_another_file(tmp_path):
    shutil.copytree(
        Path(qd_envs.__file__).parent, tmp_path / "qd_envs", ignore=shutil.ignore_patterns("__pycache__")
    )
    code = (
        "import numpy as np; from qd_envs.robot import perceptrons, policies\n"
        "network = perceptrons.mlp_network((1, 1), 1)\n"
        "action = policies.Policies(network, np.float32([[5, 0]]), 1, 1)([0])[0]\n"
        "print(round(float(action), 2), len(policies._act.stats.cache_hits))"
    )

    def run():
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
        ).split()

    assert run() == ["1.0", "0"]
    for unrelated in ("arm/task.py", "gym/base.py", "lsi/task.py"):
        with (tmp_path / "qd_envs" / unrelated).open("a") as file:
            file.write("# An edit.\n")
    assert run() == ["1.0", "1"]
    source = tmp_path / "qd_envs/robot/elementwise.py"
    source.write_text(source.read_text().replace("_TANH_SATURATION = 9.0", "_TANH_SATURATION = 1.00"))
    assert run() == ["0.76", "0"]
