"""The rigid-body regressor: joint torques are linear in each link's ten inertial parameters.

A link's parameters, about its origin, are m, m cx, m cy, m cz, Ixx, Ixy, Iyy, Ixz, Iyz, Izz.
"""

import numpy as np

from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import pointer, shift
from edgeelm.kernels.runtime.structs import Doubles, Indices, Struct, aligned, padded, zeros

Triple = tuple[float, float, float]


class PackedChain(Struct):
    """`edgeelm.robot.chain.Chain` for the kernels, with room for its regressor."""

    size: int
    parent: Indices
    prismatic: Indices
    placement: Doubles  # for each link: its three axes, then its origin, in the parent's frame
    stride: int
    motion: Doubles  # for the base, then each link: w, dw, a, and each joint's unit twist
    width: int
    regressor: Doubles  # (joints, 10 * links)

    def __init__(
        self, parent: np.ndarray, prismatic: np.ndarray, placement: np.ndarray, gravity: np.ndarray
    ) -> None:
        size = len(parent)
        super().__init__(size=size, stride=padded(9 + 6 * size), width=padded(10 * size))
        self.parent, self.prismatic = aligned(parent, np.int32), aligned(prismatic, np.int32)
        self.placement = aligned(placement.ravel())
        self.motion, self.regressor = zeros((size + 1, 9 + 6 * size)), zeros((size, 10 * size))
        self.motion[0, 6:9] = -gravity


@routine(forceinline=True)
def _get(values: Doubles, i: int) -> Triple:
    return values[i], values[i + 1], values[i + 2]


@routine(forceinline=True)
def _put(values: Doubles, i: int, v: Triple) -> None:
    values[i], values[i + 1], values[i + 2] = v


@routine(forceinline=True)
def _add(a: Triple, b: Triple, scale: float) -> Triple:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@routine(forceinline=True)
def _inner(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@routine(forceinline=True)
def _plus_cross(base: Triple, a: Triple, b: Triple) -> Triple:
    return (
        base[0] + a[1] * b[2] - a[2] * b[1],
        base[1] + a[2] * b[0] - a[0] * b[2],
        base[2] + a[0] * b[1] - a[1] * b[0],
    )


@routine(forceinline=True)
def _into(axes: tuple[Triple, Triple, Triple], v: Triple) -> Triple:
    return _inner(axes[0], v), _inner(axes[1], v), _inner(axes[2], v)


@routine
def fill_regressor(links: PackedChain, q: Doubles, qd: Doubles, qdd: Doubles) -> None:
    """Newton-Euler outwards. Each entry is the power of a link's wrench along a joint's twist."""
    zero, up = (0.0, 0.0, 0.0), (0.0, 0.0, 1.0)
    for i in range(links.size):
        place = shift(links.placement, 12 * i)
        x, y, z, origin = _get(place, 0), _get(place, 3), _get(place, 6), _get(place, 9)
        if links.prismatic[i]:
            origin = _add(origin, z, q[i])
        else:
            cos, sin = np.cos(q[i]), np.sin(q[i])
            x, y = _add(_add(zero, x, cos), y, sin), _add(_add(zero, y, cos), x, -sin)
        axes = (x, y, z)
        above = shift(links.motion, (links.parent[i] + 1) * links.stride)
        own = shift(links.motion, (i + 1) * links.stride)
        w, dw, a = _get(above, 0), _get(above, 3), _get(above, 6)
        a = _plus_cross(_plus_cross(a, dw, origin), w, _plus_cross(zero, w, origin))
        w, dw, a = _into(axes, w), _into(axes, dw), _into(axes, a)
        if links.prismatic[i]:
            a = _add(_plus_cross(a, w, (0.0, 0.0, 2 * qd[i])), up, qdd[i])
        else:
            dw = _add(_plus_cross(dw, w, (0.0, 0.0, qd[i])), up, qdd[i])
            w = _add(w, up, qd[i])
        _put(own, 0, w)
        _put(own, 3, dw)
        _put(own, 6, a)

        j = i
        while j >= 0:
            if j == i:
                spin, slide = (zero, up) if links.prismatic[i] else (up, zero)
            else:
                spin, slide = _get(above, 9 + 6 * j), _get(above, 12 + 6 * j)
                spin, slide = _into(axes, spin), _into(axes, _plus_cross(slide, spin, origin))
            _put(own, 9 + 6 * j, spin)
            _put(own, 12 + 6 * j, slide)
            row = shift(links.regressor, j * links.width + 10 * i)
            row[0] = _inner(slide, a)
            moment = _plus_cross(_plus_cross(zero, a, spin), slide, dw)
            _put(row, 1, _plus_cross(moment, w, _plus_cross(zero, w, slide)))
            turn, column = _plus_cross(zero, spin, w), 4
            for n in range(3):
                for m in range(n + 1):
                    row[column] = spin[m] * dw[n] + turn[m] * w[n]
                    if m < n:
                        row[column] += spin[n] * dw[m] + turn[n] * w[m]
                    column += 1
            j = links.parent[j]


@kernel(nogil=True)
def regressor_rows(links: PackedChain, motion: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (rows, joints, 10 * links) for rows that begin with q, qd, qdd."""
    for r in range(len(motion)):
        q = pointer(motion[r])
        fill_regressor(links, q, shift(q, links.size), shift(q, 2 * links.size))
        for j in range(links.size):
            for column in range(10 * links.size):
                out[r, j, column] = links.regressor[j * links.width + column]
