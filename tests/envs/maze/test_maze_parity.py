"""The maze against the installed Kheperax."""

from dataclasses import replace
from functools import partial
from itertools import product

import gymnasium
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from kheperax.simu.geoms import Pos, Segment
from kheperax.simu.maze import Maze
from kheperax.simu.posture import Posture
from kheperax.tasks.config import KheperaxConfig
from kheperax.tasks.final_distance import FinalDistKheperaxTask
from kheperax.tasks.main import KheperaxTask
from kheperax.tasks.quad import make_quad_config
from kheperax.tasks.target import TargetKheperaxConfig, TargetKheperaxTask

from qd_envs import make_task
from qd_envs.maze import kheperax_options
from qd_envs.maze.jax import make_scoring_fn

KEY = jax.random.PRNGKey(0)
CLASSES = {"energy": KheperaxTask, "target": TargetKheperaxTask, "final_distance": FinalDistKheperaxTask}

# Compiling Kheperax takes far longer than running it.
quick_jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 1})
every_objective = pytest.mark.parametrize("objective", CLASSES)


def half_of_the_cases(half):
    """Each takes seconds to compile. Either half has every pair of layout, form and objective."""
    pairs = product(["standard", "pointmaze", "snake"], CLASSES)
    cases = [(layout, number % 2 == half, objective) for number, (layout, objective) in enumerate(pairs)]
    return pytest.mark.parametrize(("layout", "quad", "objective"), cases)


@pytest.fixture(autouse=True)
def _name_that_kheperax_calls(monkeypatch):
    monkeypatch.setattr(jax, "tree_leaves", jax.tree.leaves, raising=False)


def paper_config(layout="standard", quad=False):
    config = TargetKheperaxConfig.get_default_for_map(layout)
    config.episode_length = 250
    config.robot = config.robot.replace(lasers_return_minus_one_if_out_of_range=True)
    return make_quad_config(config) if quad else config


def kheperax_rollouts(config, objective, solutions):
    """Returns Kheperax's fitnesses, descriptors and paths, and the parameters that it was given."""
    env, network, score = CLASSES[objective].create_default_task(config, KEY)
    parameters = jax.vmap(ravel_pytree(network.init(KEY, np.zeros(env.observation_size)))[1])(solutions)

    @quick_jit
    def run(parameters):
        fitnesses, descriptors, extras, _ = score(parameters, KEY)
        return fitnesses, descriptors, extras["transitions"].state_desc

    return *map(np.asarray, run(parameters)), parameters


def assert_same_episodes(objective, endpoints, fitnesses, descriptors):
    close = np.linalg.norm(endpoints - descriptors, axis=1) < 1e-3
    assert close.mean() >= 0.93
    assert np.isclose(objective, fitnesses, rtol=1e-3, atol=1e-6)[close].mean() > 0.98


@half_of_the_cases(0)
def test_random_policies_end_where_kheperax_does(layout, quad, objective):
    task = make_task("maze", layout=layout, quad=quad, objective=objective, normalize=False)
    solutions = task.initial_solutions(1000, seed=1)
    fitnesses, descriptors, paths, _ = kheperax_rollouts(paper_config(layout, quad), objective, solutions)
    result = task.evaluate(solutions)
    assert_same_episodes(result.objective, result.measures["endpoint"], fitnesses, descriptors)
    np.testing.assert_allclose(result.features[:, :4], paths[:, :2].reshape(-1, 4), atol=5e-6)


def poses_to_test(layout, rng):
    """The start, and poses clear of the walls: beside one, beside the target, and anywhere."""
    starts, ends = layout.all_walls[:, :2], layout.all_walls[:, 2:]
    chosen = rng.integers(len(starts), size=200)
    near_walls = (
        starts[chosen] + rng.random((200, 1)) * (ends - starts)[chosen] + rng.normal(0, 0.02, (200, 2))
    )
    anywhere = rng.uniform(layout.bounds[:2], layout.bounds[2:], (30, 2))
    points = np.vstack([rng.normal(layout.target[:2], 0.04, (30, 2)), anywhere, near_walls])
    on_walls = np.linspace(starts, ends, 500).reshape(-1, 2)
    clear = [np.hypot(*(on_walls - point).T).min() > 0.016 for point in points]
    inside = ((points > layout.bounds[:2]) & (points < layout.bounds[2:])).all(axis=1)
    points = points[clear & inside][:119]
    return np.float32([layout.start, *np.column_stack([points, rng.uniform(-np.pi, np.pi, len(points))])])


@half_of_the_cases(1)
def test_single_steps_match_kheperax(layout, quad, objective):
    """Three steps of given actions, which is enough to touch a wall, stick to it, and feel it a step late."""
    rng = np.random.default_rng(0)
    maze = make_task("maze", layout=layout, quad=quad).layout
    poses = poses_to_test(maze, rng)
    actions = np.float32(rng.uniform(-0.7, 1.3, (len(poses), 3, 2)))
    peer = CLASSES[objective](paper_config(layout, quad))

    def three_steps(pose, actions):
        def step(state, action):
            state = peer.step(state, action)
            return state, (state.obs, state.reward, state.done, state.info["state_descriptor"])

        state = peer.reset(KEY)
        return jax.lax.scan(step, state.replace(robot=state.robot.replace(posture=Posture(*pose))), actions)[
            1
        ]

    observations, rewards, dones, positions = map(
        np.asarray, quick_jit(jax.vmap(three_steps))(poses, actions)
    )
    assert (observations[..., 3:] == 1).any(axis=(0, 1)).all()
    assert dones.any() == (objective != "energy")
    if objective == "final_distance":
        # Kheperax's scoring function, not its step, keeps only the last distance and charges 1 a step.
        rewards = np.where(dones | (np.arange(3) == 2), rewards, 0) - 1

    for row, pose in enumerate(poses):
        options = {"layout": replace(maze, start=pose), "objective": objective, "episode_length": 3}
        env = gymnasium.make("qd_envs/Maze-v0", disable_env_checker=True, **options)
        env.reset()
        for step in range(3):
            observation, reward, terminated, _, info = env.step(actions[row, step])
            np.testing.assert_allclose(observation, observations[row, step], atol=3e-5)
            assert reward == pytest.approx(rewards[row, step], rel=2e-5)
            assert terminated == dones[row, step]
            if terminated:
                break
        np.testing.assert_allclose(
            info["features"][2 : 2 * step + 2], positions[row, :step].ravel(), atol=2e-6
        )


@every_objective
def test_a_custom_config_carries_over(objective):
    """Every setting differs from the default, and the target is near enough for random policies to reach."""
    config, limits = TargetKheperaxConfig.get_default(), ((-1.0, 0.0), (1.5, 2.0))
    walls = [Segment(Pos(-0.5, 0.3), Pos(0.4, 1.6)), Segment(Pos(0.9, 0.2), Pos(1.2, 1.4))]
    config.maze, config.limits = Maze.create(walls, limits), limits
    config.robot = config.robot.replace(
        posture=Posture(0.3, 0.7, 0.4),
        radius=0.03,
        laser_ranges=0.5,
        laser_angles=jax.numpy.array([-1.5, -0.3, 0.2, 1.0, 3.0]),
    )
    config.target_pos, config.target_radius = (0.48, 0.78), 0.12
    config.episode_length, config.action_repeat, config.action_scale = 100, 3, 0.04
    config.mlp_policy_hidden_layer_sizes = (7, 5)

    task = make_task("maze", **kheperax_options(config, objective=objective, normalize=False))
    solutions = task.initial_solutions(500, seed=2)
    fitnesses, descriptors, _, parameters = kheperax_rollouts(config, objective, solutions)
    assert task.measure_ranges["endpoint"] == [(-1.0, 1.5), (0.0, 2.0)]
    assert (np.linalg.norm(descriptors - config.target_pos, axis=1) < 0.2).sum() > 20
    result = task.evaluate(solutions)
    assert_same_episodes(result.objective, result.measures["endpoint"], fitnesses, descriptors)
    assert_same_episodes(*make_scoring_fn(task)(parameters, KEY)[:2], fitnesses, descriptors)


def test_the_default_objective_is_the_papers():
    task = make_task("maze", **kheperax_options(KheperaxConfig.get_default(), episode_length=250))
    solutions = task.initial_solutions(50, seed=0)
    config = replace(KheperaxConfig.get_default(), episode_length=250)
    fitnesses, *_ = kheperax_rollouts(config, "energy", solutions)
    assert np.median(abs(task.evaluate(solutions).objective - 100 * (1 + fitnesses / 0.3))) < 1e-4


def test_noise_spreads_robots_as_kheperaxs_does():
    config = replace(paper_config(), episode_length=12, std_noise_wheel_velocities=0.002)
    config.robot = config.robot.replace(std_noise_sensor_measures=0.05)
    task = make_task("maze", **kheperax_options(config, objective="energy"))
    # Each copy has its own noise, as the last bit of its weights differs.
    solutions = task.initial_solutions(1, seed=3) + np.random.default_rng(0).normal(0, 1e-6, (4000, 66))
    _, theirs, _, parameters = kheperax_rollouts(config, "energy", solutions)
    for ours in (task.evaluate(solutions).measures["endpoint"], make_scoring_fn(task)(parameters, KEY)[1]):
        np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.08)
        assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.1 * theirs.std(axis=0)).all()
