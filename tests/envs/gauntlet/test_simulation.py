"""The robot and its controllers, against plain float64 versions of the rules."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from ribs.archives import GridArchive

import qd_envs
from qd_envs.gauntlet.neat import FIRST_HIDDEN, connections
from qd_envs.gauntlet.simulation import COS, SIN, SPEED, X, Y
from qd_envs.gauntlet.stepping import GauntletSimulator

TASK = qd_envs.make_task("gauntlet")
WALLS = TASK.course.walls


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def sense(position, heading):
    angles = heading[:, None] + np.radians([-90, -45, 0, 45, 90, 180])
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=-1)[:, :, None]
    to_wall, edge = (WALLS[:, :2] - position[:, None])[:, None], WALLS[:, 2:] - WALLS[:, :2]
    along_ray, along_wall = cross(to_wall, edge) / cross(rays, edge), cross(to_wall, rays) / cross(rays, edge)
    hit = (along_ray >= 0) & (along_wall >= 0) & (along_wall <= 1)
    ranges = 1 - along_ray.min(axis=2, where=hit, initial=100) / 100
    dx, dy = (TASK.course.goal - position).T
    clockwise = (heading - np.arctan2(dy, dx) + np.pi / 4) % (2 * np.pi)
    return np.hstack([ranges, np.eye(4)[(clockwise // (np.pi / 2)).astype(int)]])


def clearance(position):
    to_robot, edge = position[:, None] - WALLS[:, :2], WALLS[:, 2:] - WALLS[:, :2]
    along = np.clip((to_robot * edge).sum(axis=2) / (edge**2).sum(axis=1), 0, 1)
    return np.linalg.norm(to_robot - along[..., None] * edge, axis=2).min(axis=1)


def pose(simulator):
    x, y, cos, sin, speed = (
        simulator.states[:, row].ravel().astype(float) for row in (X, Y, COS, SIN, SPEED)
    )
    return np.column_stack([x, y]), np.arctan2(sin, cos), speed


def grown(task, n, generations, seed=0):
    rng, solutions = np.random.default_rng(seed), task.initial_solutions(n, seed)
    for _ in range(generations):
        solutions = task.mutate(solutions, 0.05, rng)
    return solutions


def test_every_tick_follows_the_rules_all_over_the_maze():
    rng, count = np.random.default_rng(0), 1024
    simulator = GauntletSimulator(TASK, count)
    places = rng.uniform(0, [TASK.course.width, TASK.course.height], (4 * count, 2))
    places = places[(clearance(places) > 10.01) & (np.linalg.norm(places - TASK.course.goal, axis=1) > 21)]
    headings = rng.uniform(-np.pi, np.pi, count)
    values = [*places[:count].T, np.cos(headings), np.sin(headings), rng.uniform(-9, 9, count).clip(-6, 6)]
    simulator.states[:, [X, Y, COS, SIN, SPEED]] = np.reshape(values, (5, -1, 32)).swapaxes(0, 1)
    wrong = blocked = 0
    for _ in range(25):
        position, heading, speed = pose(simulator)
        actions = rng.uniform(-1.5, 1.5, (count, 2))
        _, arrived, _ = simulator.step(np.ones(count, bool), actions)
        heading = heading + np.radians(12) * actions[:, 0].clip(-1, 1)
        speed = (speed + actions[:, 1].clip(-1, 1)).clip(-6, 6)
        moved = position + speed[:, None] * np.column_stack([np.cos(heading), np.sin(heading)])
        stays = (clearance(moved) < 10) | (np.linalg.norm(position - TASK.course.goal, axis=1) < 20)
        clear_cut = abs(clearance(moved) - 10) > 1e-3
        new_position, new_heading, new_speed = pose(simulator)
        expected = np.where(stays[:, None], position, moved)
        np.testing.assert_allclose(new_position[clear_cut], expected[clear_cut], atol=1e-3)
        np.testing.assert_allclose(np.exp(1j * new_heading), np.exp(1j * heading), atol=1e-5)
        np.testing.assert_allclose(new_speed, speed, atol=1e-5)
        np.testing.assert_array_equal(arrived, np.linalg.norm(new_position - TASK.course.goal, axis=1) < 20)
        wrong += (abs(simulator.observe() - sense(new_position, new_heading)) > 1e-3).sum()
        blocked += stays.sum()
    assert wrong <= 1  # A ray that grazes a wall's end may round either way.
    assert blocked > 1000


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"controller": "mlp"},
        {"controller": "mlp", "hidden_sizes": (130, 99), "episode_length": 50},
        {"episode_length": 3},
        {"episode_length": 50},
    ],
)
def test_the_vector_env_reproduces_evaluate(options):
    envs = gymnasium.make_vec("qd_envs/Gauntlet-v0", 70, **options)
    task = envs.task
    solutions = grown(task, 70, 300 if task.controller == "neat" else 3)
    policy, expected = task.policy(solutions), task.evaluate(solutions)
    for _ in range(2):
        observations, total = envs.reset(seed=0)[0], 0
        for _ in range(task.world.ticks):
            observations, rewards, _, truncated, info = envs.step(policy(observations))
            total += rewards
        assert truncated.all()
        np.testing.assert_array_equal(info["features"], expected.features)
        np.testing.assert_array_equal(info["measures"]["direction"], expected.measures["direction"])
        np.testing.assert_allclose(total + task.closeness(np.array([task.course.start])), expected.objective)


def test_walls_fetched_every_few_ticks_are_all_that_evolved_robots_need():
    """The environment fetches them at every tick."""
    rng = np.random.default_rng(0)
    archive = GridArchive(
        solution_dim=TASK.solution_dim, dims=(36, 36), ranges=TASK.measure_ranges["endpoint"], seed=0
    )
    solutions = TASK.initial_solutions(512, 0)
    for _ in range(200):
        result = TASK.evaluate(solutions)
        archive.add(solutions, result.objective, result.measures["endpoint"])
        solutions = TASK.mutate(archive.sample_elites(256)["solution"], 0.05, rng)
    elites = archive.data("solution")
    assert len(elites) > 400
    simulator, policy, rows = (
        GauntletSimulator(TASK, len(elites)),
        TASK.policy(elites),
        np.ones(len(elites), bool),
    )
    for _ in range(TASK.world.ticks):
        simulator.step(rows, policy(simulator.observe()).astype(float))
    np.testing.assert_array_equal(simulator.evaluation(rows).features, TASK.evaluate(elites).features)


def test_the_env_passes_gymnasiums_checks():
    env = gymnasium.make("qd_envs/Gauntlet-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset()
    before = env.render()
    for _ in range(20):
        env.step(np.array([0, 1], np.float32))
    assert (env.render() != before).any()


def test_a_result_does_not_depend_on_the_rest_of_the_batch():
    solutions = np.vstack([grown(TASK, 40, 1000), TASK.initial_solutions(40, 1)])
    together = TASK.evaluate(solutions).features
    np.testing.assert_array_equal([TASK.evaluate(one[None]).features[0] for one in solutions], together)
    assert TASK.evaluate([]).features.shape == (0, TASK.feature_dim)


def test_a_robot_that_drives_straight_ends_in_the_blind_alley():
    genome = np.zeros((1, TASK.solution_dim))
    genome[0, FIRST_HIDDEN + 8] = 5  # From the bias to the throttle.
    result = TASK.evaluate(genome)
    x, y = result.measures["endpoint"][0]
    assert x == TASK.course.start[0]
    assert 400 - 16 < y <= 400 - 10
    assert result.objective[0] == pytest.approx(100 * (1 - (762 - y - 20) / (np.hypot(450.5, 762) - 20)))
    assert result.measures["direction"].tolist() == [[0.125] * 5]
    assert TASK.quality(result) == 0


def run_network(genome, observation, capacity):
    sources, targets = connections(capacity)
    units = np.r_[1, observation, np.zeros(capacity + 2)]
    for unit in range(FIRST_HIDDEN, len(units)):
        units[unit] = 1 / (1 + np.exp(-4.9 * genome[targets == unit] @ units[sources[targets == unit]]))
    return 2 * units[-2:] - 1


@pytest.mark.parametrize("capacity", [0, 1, 8])
def test_networks_compute_the_steepened_sigmoid(capacity):
    task, rng = qd_envs.make_task("gauntlet", max_hidden=capacity), np.random.default_rng(0)
    genomes = rng.normal(0, 0.5, (40, task.solution_dim)) * (rng.random((40, task.solution_dim)) < 0.5)
    observations = rng.random((40, 10))
    expected = [run_network(*pair, capacity) for pair in zip(genomes, observations, strict=True)]
    np.testing.assert_allclose(task.policy(genomes)(observations), expected, atol=1e-4)


def as_graph(genome):
    return {(source, target): w for source, target, w in zip(*connections(8), genome, strict=True) if w}


def test_mutations_follow_the_odds_and_a_split_keeps_the_rest_of_the_graph():
    rng = np.random.default_rng(0)
    pool = grown(TASK, 200, 400)
    hidden = np.array([len({t for _, t in as_graph(genome)}) - 2 for genome in pool])
    parent = pool[hidden == 3][0]
    children = TASK.mutate(np.tile(parent, (40_000, 1)), 0.05, rng)
    gained = (children != 0).sum(axis=1) - (parent != 0).sum()
    splits = (children == 1).sum(axis=1) > (parent == 1).sum()
    shares = [(gained == 0).mean(), (gained == 1).mean() - splits.mean(), splits.mean()]
    np.testing.assert_allclose(shares, np.array([0.6, 0.1, 0.005]) / 0.705, atol=0.004, rtol=0.01)
    assert abs(children).max() <= 5

    def without(graph, node):
        """Joins a node's one input to its one output, and closes the gap in the numbers."""
        into, out = ([key for key in graph if key[end] == node] for end in (1, 0))
        if len(into) != 1 or len(out) != 1:
            return None
        rest = {key: w for key, w in graph.items() if node not in key} | {
            (into[0][0], out[0][1]): graph[out[0]]
        }
        return {tuple(unit - (node < unit < 19) for unit in key): w for key, w in rest.items()}

    for child in children[splits]:
        assert as_graph(parent) in [without(as_graph(child), node) for node in range(11, 15)]


@pytest.mark.parametrize("capacity", [0, 2])
def test_empty_and_full_genomes_still_mutate(capacity):
    task, rng = qd_envs.make_task("gauntlet", max_hidden=capacity), np.random.default_rng(0)
    empty, full = np.zeros((2000, task.solution_dim)), np.full((2000, task.solution_dim), 0.5)
    assert ((task.mutate(empty, 0.05, rng) != 0).sum(axis=1) == 1).all()
    children = task.mutate(full, 0.05, rng)
    assert (children != 0).all()
    assert (children != full).any(axis=1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qd_envs.make_task("gauntlet", controller="rnn"), "controller must be one of neat, mlp"),
        (lambda: qd_envs.make_task("gauntlet", episode_length=0), "episode_length"),
        (lambda: TASK.evaluate(np.zeros((2, 5))), r"shape \(n, 154\)"),
        (lambda: TASK.evaluate(np.full((2, 154), np.nan)), "finite"),
        (lambda: TASK.policy(np.zeros(154))(np.zeros(9)), "observations"),
        (lambda: TASK.refine(np.ones((2, 154)), np.nan, np.random.default_rng(0)), "sigma"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_hidden_sizes_without_an_mlp_are_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="unless controller is 'mlp'"):
        qd_envs.make_task("gauntlet", hidden_sizes=(64,))


def test_huge_weights_keep_the_robot_in_the_maze():
    huge = np.random.default_rng(0).choice([-3e38, 3e38], (64, TASK.solution_dim))
    assert (clearance(TASK.evaluate(huge).measures["endpoint"]) > 9.99).all()
