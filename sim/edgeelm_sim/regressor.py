"""Torque as a linear function of an arm's parameters, for adaptive control and for excitation."""

import math

import numpy as np

from edgeelm.kernels.compiler import kernel, routine
from edgeelm_sim.arm import Arm
from edgeelm_sim.links import point_inertia

# For each link: mass, first moment (3), inertia (6), rotor inertia, viscous and Coulomb friction.
PER_LINK = 13
_Vector = tuple[float, float, float]


class Regressor:
    """Y(q, qd, qdd), such that torque = Y @ parameters.

    Attributes:
        nominal: The robot file's parameters, with no friction.
    """

    def __init__(self, arm: Arm, friction_speed: float) -> None:
        """Coulomb friction's sign is smoothed as tanh(qd / `friction_speed`)."""
        links = arm.links
        self._geometry = links.parent, links.prismatic, links.offset, links.axis, links.gravity
        self._friction_speed = friction_speed
        lever = links.centre - links.anchor
        inertia = links.inertia + point_inertia(links.mass, lever)
        self.nominal = np.column_stack(
            [
                links.mass,
                links.mass[:, None] * lever,
                inertia[:, [0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]],
                arm.rotor_inertia,
                np.zeros((len(lever), 2)),
            ]
        ).ravel()

    def __call__(self, motion: np.ndarray) -> np.ndarray:
        """(rows, n, 13 n) for `motion` (3, rows, n): position, velocity and acceleration."""
        _, rows, n = motion.shape
        out, twists = np.zeros((rows, n, PER_LINK * n)), np.empty((n + 1, n + 2, 6))
        _fill(np.ascontiguousarray(motion), *self._geometry, self._friction_speed, twists, out)
        return out


@routine
def _cross(a: _Vector, b: _Vector) -> _Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@routine
def _add(a: _Vector, scale: float, b: _Vector) -> _Vector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@routine
def _turn(v: _Vector, axis: _Vector, sine: float, versine: float) -> _Vector:
    across = _cross(axis, v)
    return _add(_add(v, sine, across), versine, _cross(axis, across))


@routine
def _get(twists: np.ndarray, link: int, k: int) -> tuple[_Vector, _Vector]:
    t = twists[link, k]
    return (t[0], t[1], t[2]), (t[3], t[4], t[5])


@routine
def _put(twists: np.ndarray, link: int, k: int, angular: _Vector, linear: _Vector) -> None:
    for c in range(3):
        twists[link, k, c], twists[link, k, 3 + c] = angular[c], linear[c]


@routine
def _add_product(
    out: np.ndarray, at: int, xw: _Vector, xv: _Vector, yw: _Vector, yv: _Vector
) -> None:
    """Add the coefficients of x' I y, for twists x and y, in the ten parameters of I."""
    moment = _add(_cross(yv, xw), 1.0, _cross(xv, yw))
    for c in range(3):
        d = (c + 1) % 3
        out[at] += xv[c] * yv[c]
        out[at + 1 + c] += moment[c]
        out[at + 4 + c] += xw[c] * yw[c]
        out[at + 7 + c] += xw[c] * yw[d] + xw[d] * yw[c]


@kernel
def _fill(
    motion: np.ndarray,
    parent: np.ndarray,
    prismatic: np.ndarray,
    offset: np.ndarray,
    axes: np.ndarray,
    gravity: np.ndarray,
    friction_speed: float,
    twists: np.ndarray,
    out: np.ndarray,
) -> None:
    """Joint j feels S' (I a + v x* I v) = S' I a + (S x v)' I v from each link that it carries.

    `twists[i]` holds, in link i's frame, each joint's screw S, then the link's v and a. Its last
    entry is the base.
    """
    n, zero = len(parent), (0.0, 0.0, 0.0)
    twists[n] = 0.0
    _put(twists, n, n + 1, zero, (-gravity[0], -gravity[1], -gravity[2]))
    for row in range(motion.shape[1]):
        for i in range(n):
            q, qd, qdd = motion[0, row, i], motion[1, row, i], motion[2, row, i]
            axis = axes[i, 0], axes[i, 1], axes[i, 2]
            sw, sv = (zero, axis) if prismatic[i] else (axis, zero)
            shift = _add((offset[i, 0], offset[i, 1], offset[i, 2]), q, sv)
            sine, versine = (0.0, 0.0) if prismatic[i] else (-math.sin(q), 1.0 - math.cos(q))
            for k in range(n + 2):
                w, v = _get(twists, parent[i], k)
                v = _add(v, 1.0, _cross(w, shift))
                _put(twists, i, k, _turn(w, axis, sine, versine), _turn(v, axis, sine, versine))
            _put(twists, i, i, sw, sv)
            (w, v), (aw, av) = _get(twists, i, n), _get(twists, i, n + 1)
            w, v = _add(w, qd, sw), _add(v, qd, sv)
            aw = _add(_add(aw, qdd, sw), qd, _cross(w, sw))
            av = _add(_add(av, qdd, sv), qd, _add(_cross(w, sv), 1.0, _cross(v, sw)))
            _put(twists, i, n, w, v)
            _put(twists, i, n + 1, aw, av)
            at = PER_LINK * i
            for j in range(i + 1):
                sw, sv = _get(twists, i, j)
                _add_product(out[row, j], at, sw, sv, aw, av)
                swept = _add(_cross(sw, v), 1.0, _cross(sv, w))
                _add_product(out[row, j], at, _cross(sw, w), swept, w, v)
            out[row, i, at + 10] = qdd
            out[row, i, at + 11] = qd
            out[row, i, at + 12] = math.tanh(qd / friction_speed)
