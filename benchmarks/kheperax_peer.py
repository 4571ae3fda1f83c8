"""Sets Kheperax up as the peer of the maze and of the gauntlet."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from kheperax.simu.geoms import Pos, Segment
from kheperax.simu.maze import Maze
from kheperax.tasks.config import KheperaxConfig
from kheperax.tasks.main import KheperaxTask
from kheperax.tasks.quad import make_quad_config
from kheperax.tasks.target import TargetKheperaxConfig, TargetKheperaxTask

from benchmarks.timing import seconds
from qd_envs.gauntlet import rules

jax.tree_leaves = jax.tree.leaves  # Kheperax calls this name, which JAX has dropped.
KEY = jax.random.PRNGKey(0)


def paper_config(layout="standard", *, target=False, quad=False, hidden=(8,), lasers=3, steps=250, noise=0.0):
    config = (TargetKheperaxConfig if target else KheperaxConfig).get_default_for_map(layout)
    config.episode_length, config.mlp_policy_hidden_layer_sizes = steps, hidden
    config.std_noise_wheel_velocities = noise
    config.robot = config.robot.replace(
        laser_angles=jnp.linspace(-np.pi / 4, np.pi / 4, lasers),
        lasers_return_minus_one_if_out_of_range=True,
        std_noise_sensor_measures=noise,
    )
    return make_quad_config(config) if quad else config


def set_walls(config, walls, **limits):
    config.maze = Maze.create([Segment(Pos(x1, y1), Pos(x2, y2)) for x1, y1, x2, y2 in walls], **limits)
    return config


def scattered_walls(count):
    """Short random walls, clear of the start."""
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 1, (2 * count, 2))
    starts = starts[np.linalg.norm(starts - 0.15, axis=1) > 0.15][:count]
    return np.hstack([starts, starts + rng.uniform(-0.05, 0.05, starts.shape)])


def kheperax_scorer(config):
    """Returns Kheperax's jitted fitness and descriptor, and what turns solutions into its parameters."""
    task_class = TargetKheperaxTask if isinstance(config, TargetKheperaxConfig) else KheperaxTask
    env, network, score = task_class.create_default_task(config, KEY)
    unravel = ravel_pytree(network.init(KEY, np.zeros(env.observation_size)))[1]
    return jax.jit(lambda parameters, key: score(parameters, key)[:2]), jax.vmap(unravel)


def jax_seconds(function, warm_up=True):
    return seconds(lambda: jax.block_until_ready(function()), warm_up)


def same_world(task, hidden):
    """Kheperax with the gauntlet's walls, robot size and lasers, scaled into its unit square."""
    course, scale = task.course, 1 / task.course.width
    config = paper_config(hidden=hidden, lasers=6, steps=task.world.ticks)
    set_walls(config, course.walls[4:] * scale, limits=((0.0, 0.0), (1.0, course.height * scale)))
    config.action_scale = rules.MAX_SPEED * scale
    config.robot = config.robot.replace(
        posture=config.robot.posture.replace(x=course.start[0] * scale, y=course.start[1] * scale),
        radius=rules.RADIUS * scale,
        laser_angles=jnp.radians(jnp.array(rules.RANGEFINDER_DEGREES)),
        laser_ranges=rules.SENSOR_RANGE * scale,
    )
    return config
