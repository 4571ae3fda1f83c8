"""The gauntlet's robot. The values are those of Pugh, Soros, Szerlip and Stanley's QD-Maze."""

import math

RADIUS = 10.0
GOAL_RADIUS = 20.0
SENSOR_RANGE = 100.0
MAX_SPEED = 6.0
MAX_ACCELERATION = 1.0
MAX_TURN = math.radians(12)
# The time limit that the built-in courses are made for.
TICKS = 360
# Anticlockwise from the heading, in the order of the observation.
RANGEFINDER_DEGREES = (-90, -45, 0, 45, 90, 180)
# The rangefinders, then whether the goal is ahead, to the right, behind or to the left.
INPUTS = len(RANGEFINDER_DEGREES) + 4
# Turn anticlockwise, and accelerate, each from -1 to 1.
OUTPUTS = 2
# The ticks between the positions that make up the features.
FEATURE_STRIDE = 16
