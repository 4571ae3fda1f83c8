"""Generated courses, wall files, and the measures between the paper's two."""

import hashlib

import gymnasium
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from qd_envs import make_task
from qd_envs.gauntlet.drawings import CELL_HEIGHT, CELL_WIDTH, HALL_HEIGHT, drawn_course
from qd_envs.gauntlet.generator import generate
from qd_envs.gauntlet.pilot import drive_routes
from qd_envs.gauntlet.scoreboard import grade
from qd_envs.gauntlet.stepping import GauntletSimulator
from qd_envs.maze import Layout
from ribs_qdhf.alignment import estimate_alignment
from ribs_qdhf.experiments.run import Run
from ribs_qdhf.experiments.settings import Settings

# Two ways round an island, in an arena that is not at the origin. The robot starts facing east.
ISLAND = """
bounds 100 -50 500 250
start 140 100 0
target 460 100 30
200 30 400 30
400 30 400 170
400 170 200 170
200 170 200 30
leg 200 170 200 250
leg 200 -50 200 30
"""


def from_text(tmp_path, text, **options):
    (tmp_path / "walls.txt").write_text(text)
    return make_task("gauntlet", layout=tmp_path / "walls.txt", **options)


@pytest.mark.parametrize(
    ("seed", "difficulty", "digest"),
    [
        (1000, None, "c655c160e014"),
        (1001, None, "ca5f14897cb4"),
        (1000, 1, "805e919a2ee9"),
        (1001, 2, "ba50061c82ec"),
        (1001, 4, "0eaaadd35bea"),
        (1002, 5, "0e5b3117a193"),
    ],
)
def test_a_seed_always_gives_the_same_walls(seed, difficulty, digest):
    """Stored runs depend on it."""
    walls = make_task("gauntlet", layout=seed, difficulty=difficulty).course.walls
    assert hashlib.sha256(str(walls.astype(int).tolist()).encode()).hexdigest()[:12] == digest


@pytest.mark.parametrize(("seed", "difficulty"), [(1000, 1), (1001, 3), (1002, 5)])
def test_each_generated_leg_is_driven_in_time_and_gets_the_credit(seed, difficulty):
    envs = gymnasium.make_vec("qd_envs/Gauntlet-v0", 4, layout=seed, difficulty=difficulty)
    task, paths = envs.task, {}
    envs.reset()
    for actions in drive_routes(GauntletSimulator(task, 4), generate(seed, difficulty)[1]):
        _, _, terminated, _, info = envs.step(actions)
        paths |= {leg: info["features"][leg] for leg in np.flatnonzero(terminated)}
    legs, progress, quality = grade(task.course, [paths[leg] for leg in range(4)])
    assert legs.tolist() == [0, 1, 2, 3]
    assert progress.tolist() == quality.tolist() == [100] * 4


def test_a_route_through_a_wall_is_no_proof():
    task = make_task("gauntlet")
    with pytest.raises(RuntimeError, match="Leg 1 could not be driven"):
        drive_routes(GauntletSimulator(task, 1), [[task.course.goal]])


def test_heading_for_the_goal_is_deceived_on_generated_courses():
    for seed in (1000, 1001):
        task = make_task("gauntlet", layout=seed)
        genome = np.zeros((1, task.solution_dim))
        genome[0, 19] = 5  # From the bias to the throttle.
        result = task.evaluate(genome)
        assert result.objective > 40
        assert task.quality(result) == 0


@pytest.mark.parametrize(("seed", "difficulty"), [*((1000 + n, 1 + n % 3) for n in range(9)), (1001, 4)])
def test_each_generated_leg_has_local_optima_off_its_route(seed, difficulty):
    drawing, routes = generate(seed, difficulty)
    course = drawn_course(drawing)
    # Half a cell apart, so that the points between two cells' centres show whether a wall parts them.
    xs, ys = np.meshgrid(np.arange(1, 34) * CELL_WIDTH / 2, HALL_HEIGHT + np.arange(1, 24) * CELL_HEIGHT / 2)
    free = course.clearance(xs, ys) > 10
    gaps = np.where(free, np.hypot(xs - course.goal[0], ys - course.goal[1]), np.inf)
    optima = free & (gaps == ndimage.minimum_filter(gaps, footprint=ndimage.generate_binary_structure(2, 1)))
    parts, count = ndimage.label(free)
    assert count == 6  # Four legs, and the two ends of the blind alley.
    for route in routes:
        on_route = np.isin(xs + 1j * ys, np.array(route) @ [1, 1j])
        assert (optima & ~on_route & np.isin(parts, parts[on_route])).sum() >= 3


def test_a_wall_file_is_scored_by_its_own_legs(tmp_path):
    task = from_text(tmp_path, ISLAND)
    assert task.measure_ranges["endpoint"] == [(0, 400), (0, 300)]
    north, south, top = (150, 260), (150, 40), (290, 260)
    paths = [(north, top, (340, 170)), (south, south, south), ((40, 150),) * 3, (south, north, top)]
    legs, progress, quality = grade(task.course, np.reshape(paths, (4, -1)))
    assert legs.tolist() == [0, 1, -1, 0]
    # Round the island's corners, 10 away from them, to the target's rim.
    whole = 2 * np.hypot(60, 70) + 200 + 2 * 10 * np.arctan2(70, 60) - 30
    left = np.hypot(150, 30) + np.hypot(60, 70) + 10 * 0.7 - 30
    np.testing.assert_allclose(progress[:3], [100, 100 * (1 - left / whole), 0], atol=1.5)
    np.testing.assert_allclose(quality, progress, atol=1.5)

    run = Run(task, Settings.for_task(task, method="map-elites", iterations=100)).finish()
    assert (run.scores()["legs_solved"], run.scores()["maze_progress"]) == (2, 200)
    task.save_pictures(tmp_path, run.elites(), run.scoreboard)
    assert len(np.unique(Image.open(tmp_path / "legs.png").convert("L"))) > 10
    env = gymnasium.make("qd_envs/Gauntlet-v0", layout=tmp_path / "walls.txt")
    np.testing.assert_allclose(
        env.reset()[0], [0, 1 - 0.6 * 2**0.5, 0.4, 1 - 0.6 * 2**0.5, 0, 0.6, 1, 0, 0, 0], atol=1e-5
    )


def test_a_layout_in_the_mazes_units_is_enlarged_and_is_one_leg():
    task = make_task("gauntlet", layout=Layout([(0, 0.5, 0.7, 0.5)], target=(0.15, 0.9, 0.03)))
    assert (*task.course.start, *task.course.goal, task.course.goal_radius) == pytest.approx(
        (100, 100, 100, 600, 20)
    )
    solutions, board = task.initial_solutions(200, 0), task.scoreboard()
    board.add(result := task.evaluate(solutions), solutions)
    assert board.leg_progress.tolist() == [task.quality(result).max()]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("target 460 100 30", "", "needs a target"),
        ("target 460 100 30", "target 300 100 30", "No way from the start to the target"),
        ("target 460 100 30", "target 400 100 2", "does not fit"),
        ("target 460 100 30", "target 150 100 30", "inside the target"),
        ("start 140", "start 195", "within the robot's radius, 10, of a wall"),
        ("leg 200 -50 200 30", "", "crosses no leg's line"),
        ("leg 200 -50 200 30", "leg 200 -50 200 30\n300 -50 300 30", "No way by leg 2"),
        ("leg 200 -50 200 30", "leg 200 30 200 30", "line 10.*no length"),
        ("500 250", "5000 250", "at most 2,000 across"),
        ("400 30 400 170\n", "400 30 400 170\n" * 500, "at most 500 walls"),
    ],
    ids=range(10),
)
def test_a_course_that_cannot_be_scored_is_refused(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=f"walls.txt: .*{message}"):
        from_text(tmp_path, ISLAND.replace(old, new))


def test_too_little_time_for_a_wall_file_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="takes 6. ticks at full speed, but episode_length is 50"):
        from_text(tmp_path, ISLAND, episode_length=50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": -1}, "layout must be a whole number"),
        ({"layout": True}, "layout must be a whole number"),
        ({"layout": "snake"}, "no file 'snake'"),
        ({"layout": 7, "difficulty": 6}, "difficulty must be a whole number from 1 to 5"),
        ({"difficulty": 2}, "difficulty needs a seed"),
        ({"blend": 0.5}, "blend must be a whole number from 0 to 5"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        make_task("gauntlet", **options)


def test_blends_go_from_endpoint_to_direction_and_lose_alignment():
    plain = make_task("gauntlet")
    solutions = (
        Run(plain, Settings.for_task(plain, method="ns", iterations=200)).finish().elites()["solution"]
    )
    solutions = plain.mutate(np.repeat(solutions, 4, axis=0), 0.05, np.random.default_rng(0))
    result = plain.evaluate(solutions)
    ends, directions = result.measures["endpoint"], result.measures["direction"]
    blends, explained = [], []
    for step in range(6):
        task = make_task("gauntlet", blend=step)
        blends.append(task.evaluate(solutions).measures["blend"])
        assert list(task.measure_ranges) == ["blend", "direction"]
        assert np.prod(task.measure_dims["blend"]) == (1024 if step else 1296)
        ranges, wrap = task.measure_ranges["blend"], "blend" in task.circular_measures
        explained.append(
            estimate_alignment(blends[-1], plain.quality(result), ranges=ranges, wrap=wrap).explained
        )
    np.testing.assert_array_equal(blends[0], ends)
    np.testing.assert_array_equal(blends[5], directions)
    assert explained == sorted(explained, reverse=True)
    # Step 3 is the centre of a cell of a 4 × 4 grid, and then the first three headings.
    assert (abs(blends[3][:, :2] - ends) <= np.array([901, 800]) / 8).all()
    assert len(np.unique(blends[3][:, 0])) == 4
    sides = {0.125: [0.75, 0.25], 0.375: [0.75, 0.75], 0.625: [0.25, 0.75], 0.875: [0.25, 0.25]}
    assert blends[3][:, [4, 7]].tolist() == [sides[heading] for heading in directions[:, 2]]
