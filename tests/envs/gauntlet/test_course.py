"""The layout's promises, and the paper's metrics."""

import contourpy
import gymnasium
import numpy as np
import pytest
from PIL import Image

import qd_envs
from qd_envs.gauntlet.drawings import HALL_HEIGHT
from qd_envs.gauntlet.routes import ANY_LEG, SPACING, distance_to_go, find_routes
from qd_envs.gauntlet.scoreboard import grade

TASK = qd_envs.make_task("gauntlet")
COURSE = TASK.course
FIELDS = find_routes(COURSE).fields


def plan(leg):
    """Actions that take a leg, by beam search on a coarse model. The environment then judges them."""
    rng, field = np.random.default_rng(0), FIELDS[leg]
    xs, ys = np.indices(field.shape) * SPACING
    on_route = (
        ((xs - 53 * (leg >= 2)) // (4 * 53) == leg) | (ys < HALL_HEIGHT) | (ys > COURSE.height - HALL_HEIGHT)
    )
    field = np.where(on_route & (COURSE.clearance(xs, ys) > 13), field, np.inf)
    position, heading, speed = np.array([complex(*COURSE.start)]), np.array([np.pi / 2]), np.zeros(1)
    choices, steps = np.array([(turn, throttle) for turn in (-1, 0, 1) for throttle in (-1, 1)]), []
    for _ in range(TASK.world.ticks):
        parent, choice = np.divmod(np.arange(6 * len(speed)), 6)
        heading = heading[parent] + np.radians(12) * choices[choice, 0]
        speed = np.clip(speed[parent] + choices[choice, 1], -6, 6)
        position = position[parent] + speed * np.exp(1j * heading)
        i, j = (np.rint(part / SPACING).astype(int) for part in (position.real, position.imag))
        left = np.where(speed > 0, field[i, j], np.inf)
        kept = np.argsort(left + rng.uniform(0, 40, len(left)))[: min(1000, np.isfinite(left).sum())]
        steps.append((parent[kept], choice[kept]))
        position, heading, speed = position[kept], heading[kept], speed[kept]
        if left[kept[0]] < -5:
            actions, row = [], 0
            for parent, choice in reversed(steps):
                actions.append(choices[choice[row]])
                row = parent[row]
            return actions[::-1]
    raise AssertionError("No plan reaches the goal in time.")


@pytest.mark.parametrize("leg", range(4))
def test_each_leg_can_be_driven_in_time(leg):
    env = gymnasium.make("qd_envs/Gauntlet-v0")
    env.reset()
    for action in plan(leg):
        _, _, terminated, truncated, info = env.step(action)
        if terminated:
            break
    assert terminated
    assert not truncated
    assert info["objective"] == 100
    board = TASK.scoreboard()
    result = qd_envs.Evaluation(
        np.zeros(1), info["features"][None], {"direction": info["measures"]["direction"][None]}
    )
    board.add(result, np.ones((1, TASK.solution_dim)))
    assert board.leg_progress.tolist() == [100 * (other == leg) for other in range(4)]
    assert board.scores() == {
        "maze_progress": 100,
        "legs_solved": 1,
        "direction_qd_score": 100 / 1024,
        "direction_coverage": 100 / 1024,
    }


@pytest.mark.parametrize(("layout", "difficulty"), [("standard", None), (1000, 1), (1001, 3), (1002, 5)])
def test_following_either_wall_of_any_leg_takes_too_long(layout, difficulty):
    """Even at full speed, and in straight lines through both halls."""
    course = qd_envs.make_task("gauntlet", layout=layout, difficulty=difficulty).course
    xs, ys = np.meshgrid(np.arange(0, course.width + 2, 2), np.arange(0, course.height + 2, 2))
    contours = contourpy.contour_generator(xs, ys, course.clearance(xs, ys))
    for gap in (10.5, 18, 25):
        lengths = []
        for loop in contours.lines(gap):
            loop = np.roll(loop, -loop[:, 1].argmin(), axis=0)
            between_halls = abs(loop[:, 1] - course.height / 2) < course.height / 2 - HALL_HEIGHT
            for run in np.split(loop, np.flatnonzero(np.diff(between_halls)) + 1):
                if abs(rise := run[-1, 1] - run[0, 1]) > 600:
                    route = np.vstack([course.start, run[:: int(np.sign(rise))], course.goal])
                    lengths.append(np.linalg.norm(np.diff(route, axis=0), axis=1).sum() - 20)
        assert len(lengths) == 8
        assert min(lengths) > 1.1 * 6 * TASK.world.ticks


def test_drivable_distances_match_geometry():
    x, y = COURSE.goal
    assert distance_to_go(FIELDS, ANY_LEG, x - 301, y + 7) == pytest.approx(np.hypot(301, 7) - 20, abs=5)
    # The end of the blind alley is as far from the goal as the start is, and the way back to its mouth more.
    start, alley_end, alley_mouth = (
        distance_to_go(FIELDS, ANY_LEG, x, at) for at in (COURSE.start[1], 388, 100)
    )
    assert alley_end - alley_mouth == pytest.approx(288, abs=5)
    assert alley_mouth > start == min(distance_to_go(FIELDS, leg, *COURSE.start) for leg in range(4))


def test_progress_goes_to_the_leg_that_the_robot_left_the_start_hall_by():
    hall, first, second, alley, top = (300, 40), (130, 100), (290, 100), (450, 100), (130, 760)
    paths = [
        (hall, first, top),
        (hall, second, top),
        (second, hall, first),
        (first, first, hall),
        (hall, hall, alley),
    ]
    legs, progress, quality = grade(COURSE, np.reshape(paths, (5, -1)))
    assert legs.tolist() == [0, 1, 0, -1, -1]
    assert quality[0] == quality[1] == pytest.approx(progress[1])
    assert 100 > progress[0] > progress[1] > progress[2] > progress[3] == progress[4] == 0


def test_the_scoreboard_keeps_the_best_of_everything_added():
    solutions, board = TASK.initial_solutions(3000, 0), TASK.scoreboard()
    for batch in np.split(solutions, 10):
        board.add(TASK.evaluate(batch), batch)
    result = TASK.evaluate(solutions)
    legs, progress, quality = grade(COURSE, result.features)
    best = {}
    for cell, value in zip(map(tuple, (result.measures["direction"] * 4).astype(int)), quality, strict=True):
        best[cell] = max(best.get(cell, 0), value)
    assert {cell: board.direction_quality[cell] for cell in best} == best
    assert board.scores()["direction_qd_score"] == pytest.approx(sum(best.values()) / 1024)
    assert board.scores()["direction_coverage"] == pytest.approx(100 * len(best) / 1024)
    assert board.leg_progress.tolist() == [progress[legs == leg].max(initial=0) for leg in range(4)]
    np.testing.assert_array_equal(
        grade(COURSE, TASK.evaluate(board.leg_solutions).features)[1], board.leg_progress
    )


def test_pictures(tmp_path):
    TASK.save_pictures(tmp_path, {"solution": TASK.initial_solutions(200, 0)})
    for name in ("endpoints.png", "legs.png", "directions.png", "rollout.gif"):
        with Image.open(tmp_path / name) as picture:
            assert len(np.unique(picture.convert("L"))) > 10
