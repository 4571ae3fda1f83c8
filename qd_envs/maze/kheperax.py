"""Carries a Kheperax config over. It only reads attributes, so it imports neither Kheperax nor JAX."""

from typing import Any

import numpy as np

from qd_envs.robot.layout import Layout


def kheperax_options(config: Any, **overrides: Any) -> dict[str, Any]:
    """Returns the options that make ``make_task("maze")`` or ``Maze-v0`` behave as a ``KheperaxConfig`` does.

    The objective is ``"target"`` for a config that has one, and otherwise ``"energy"``. ``overrides`` replace
    any option.
    """
    robot, corners = config.robot, _segments(config.maze.border_walls).reshape(-1, 2)
    has_target = hasattr(config, "target_pos")
    layout = Layout(
        _segments(config.maze.inside_walls),
        start=(robot.posture.x, robot.posture.y, robot.posture.angle),
        target=(*config.target_pos, config.target_radius) if has_target else None,
        bounds=(*corners.min(axis=0), *corners.max(axis=0)),
    )
    return {
        "layout": layout,
        "objective": "target" if has_target else "energy",
        "episode_length": config.episode_length,
        "action_repeat": config.action_repeat,
        "hidden_sizes": config.mlp_policy_hidden_layer_sizes,
        "laser_angles": np.asarray(robot.laser_angles),
        "laser_range": np.asarray(robot.laser_ranges),
        "minus_one_out_of_range": robot.lasers_return_minus_one_if_out_of_range,
        "radius": float(robot.radius),
        "max_speed": float(config.action_scale),
        "sensor_noise": float(robot.std_noise_sensor_measures),
        "wheel_noise": float(config.std_noise_wheel_velocities),
    } | overrides


def _segments(walls: Any) -> np.ndarray:
    return np.column_stack([walls.p1.x, walls.p1.y, walls.p2.x, walls.p2.y])
