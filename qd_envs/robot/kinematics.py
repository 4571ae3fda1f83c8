"""How a robot moves. Its heading is kept as a cosine and a sine, so that sensors need no trigonometry."""

from qd_envs.robot.compiling import inlined
from qd_envs.robot.elementwise import Value, cos_sin, mul_add, where
from qd_envs.robot.geometry import dot, rotate

# The first rows of every robot's state.
X, Y, COS, SIN = range(4)


@inlined
def turn(cos: Value, sin: Value, by_cos: Value, by_sin: Value) -> tuple[Value, Value]:
    """Turns a heading anticlockwise, and keeps rounding from changing its length over many steps."""
    correction = mul_add(dot(cos, sin, cos, sin), -0.5, 1.5)
    return rotate(cos * correction, sin * correction, by_cos, by_sin)


@inlined
def differential_drive(
    x: Value, y: Value, cos: Value, sin: Value, left: Value, right: Value, axle: float
) -> tuple[Value, Value, Value, Value]:
    """The pose after the wheels, ``axle`` apart, roll ``left`` and ``right``: along an exact arc."""
    half_turn = (right - left) * (0.5 / axle)
    half_cos, half_sin = cos_sin(half_turn)
    # The arc's chord points midway between the old heading and the new.
    chord = (left + right) * 0.5 * where(abs(half_turn) > 1e-10, half_sin / half_turn, 1.0)
    chord_x, chord_y = turn(cos, sin, half_cos, half_sin)
    cos, sin = rotate(chord_x, chord_y, half_cos, half_sin)
    return mul_add(chord, chord_x, x), mul_add(chord, chord_y, y), cos, sin
