"""The mazes that have names."""

from qd_envs.robot.layout import Layout

# The coordinates are those of Kheperax 0.2.0 (Adaptive and Intelligent Robotics Lab, MIT licence). Walls
# that lie on the border matter in the quad forms, where that border is gone.
LAYOUTS = {
    "standard": Layout(
        [
            (0.25, 0.25, 0.25, 0.75),
            (0.14, 0.45, 0.0, 0.65),
            (0.25, 0.75, 0.0, 0.8),
            (0.25, 0.75, 0.66, 0.875),
            (0.355, 0.0, 0.525, 0.185),
            (0.25, 0.5, 0.75, 0.215),
            (1.0, 0.25, 0.435, 0.55),
            (0.0, 0.8, 0.0, 1.0),
            (0.355, 0.0, 1.0, 0.0),
        ],
        target=(0.15, 0.9, 0.05),
    ),
    "pointmaze": Layout(
        [(0.0, 0.25, 0.75, 0.25), (0.25, 0.6, 1.0, 0.6), (0.0, 0.25, 0.0, 1.0)], target=(0.9, 0.9, 0.05)
    ),
    "snake": Layout(
        [
            (0.2, 0.0, 0.2, 0.8),
            (0.0, 0.2, 0.0, 1.0),
            (0.2, 0.0, 1.0, 0.0),
            (0.2, 0.8, 0.8, 0.8),
            (0.2, 0.4, 0.8, 0.4),
            (0.4, 0.6, 1.0, 0.6),
            (0.4, 0.2, 1.0, 0.2),
        ],
        target=(0.9, 0.1, 0.05),
    ),
}
