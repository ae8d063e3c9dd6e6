"""The rigid-body regressor: joint torques are linear in each link's ten inertial parameters.

A link's parameters, about its origin, are m, m cx, m cy, m cz, Ixx, Ixy, Iyy, Ixz, Iyz, Izz.
"""

import numpy as np

from edgeelm.kernels.arm.spatial import (
    Triple,
    cross,
    get,
    inner,
    into,
    plus_cross,
    plus_times,
    put,
    times,
)
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import pointer, shift
from edgeelm.kernels.runtime.structs import Doubles, Indices, Struct, aligned, padded, zeros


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
    coupled: bool  # whether the transmission is not the identity
    starts: Indices  # with `columns` and `ratios`, the transmission by compressed rows
    columns: Indices
    ratios: Doubles
    logged: Doubles  # if coupled, `regressor` for the log's columns

    def __init__(
        self,
        parent: np.ndarray,
        prismatic: np.ndarray,
        placement: np.ndarray,
        gravity: np.ndarray,
        transmission: np.ndarray,
    ) -> None:
        size = len(parent)
        super().__init__(size=size, stride=padded(9 + 6 * size), width=padded(10 * size))
        self.parent, self.prismatic = aligned(parent, np.int32), aligned(prismatic, np.int32)
        self.placement = aligned(placement.ravel())
        self.motion, self.regressor = zeros((size + 1, 9 + 6 * size)), zeros((size, 10 * size))
        self.motion[0, 6:9] = -gravity
        rows, columns = np.nonzero(transmission)
        self.starts = aligned(np.searchsorted(rows, np.arange(size + 1)), np.int32)
        self.columns, self.ratios = aligned(columns, np.int32), aligned(transmission[rows, columns])
        self.coupled = not np.array_equal(transmission, np.eye(size))
        self.logged = zeros((size, 10 * size) if self.coupled else 1)


@routine(forceinline=True)
def fill_link_row(
    row: Doubles, spin: Triple, slide: Triple, w: Triple, dw: Triple, a: Triple
) -> None:
    """The power along a twist of a link's wrench, for each parameter. All is in the link's axes."""
    row[0], turn = inner(slide, a), cross(spin, w)
    put(row, 1, plus_cross(plus_cross(cross(a, spin), slide, dw), w, cross(w, slide)))
    x = plus_times(times(dw, spin[0]), w, turn[0])
    y = plus_times(times(dw, spin[1]), w, turn[1])
    z = plus_times(times(dw, spin[2]), w, turn[2])
    put(row, 4, (x[0], x[1] + y[0], y[1]))
    put(row, 7, (x[2] + z[0], y[2] + z[1], z[2]))


@routine(forceinline=True)
def link_pose(
    links: PackedChain, i: int, q: float, cos: float, sin: float
) -> tuple[tuple[Triple, Triple, Triple], Triple]:
    """Link i's axes and origin, in its parent's frame."""
    place = shift(links.placement, 12 * i)
    x, y, z, origin = get(place, 0), get(place, 3), get(place, 6), get(place, 9)
    if links.prismatic[i]:
        return (x, y, z), plus_times(origin, z, q)
    return (plus_times(times(x, cos), y, sin), plus_times(times(y, cos), x, -sin), z), origin


@routine(forceinline=True)
def link_motion(
    above: Doubles,
    axes: tuple[Triple, Triple, Triple],
    origin: Triple,
    slides: bool,
    qd: float,
    qdd: float,
) -> tuple[Triple, Triple, Triple]:
    """Newton-Euler outwards: a link's w, dw and a in its own axes, from its parent's in `above`."""
    w, dw, a = get(above, 0), get(above, 3), get(above, 6)
    a = plus_cross(plus_cross(a, dw, origin), w, cross(w, origin))
    w, dw, a = into(axes, w), into(axes, dw), into(axes, a)
    if slides:
        return w, dw, (a[0] + 2.0 * qd * w[1], a[1] - 2.0 * qd * w[0], a[2] + qdd)
    return (w[0], w[1], w[2] + qd), (dw[0] + qd * w[1], dw[1] - qd * w[0], dw[2] + qdd), a


@routine
def fill_regressor(links: PackedChain, q: Doubles, qd: Doubles, qdd: Doubles) -> None:
    """Each entry is the power of a link's wrench along a joint's twist."""
    zero, up = (0.0, 0.0, 0.0), (0.0, 0.0, 1.0)
    for i in range(links.size):
        axes, origin = link_pose(links, i, q[i], np.cos(q[i]), np.sin(q[i]))
        above = shift(links.motion, (links.parent[i] + 1) * links.stride)
        own = shift(links.motion, (i + 1) * links.stride)
        w, dw, a = link_motion(above, axes, origin, links.prismatic[i] != 0, qd[i], qdd[i])
        put(own, 0, w)
        put(own, 3, dw)
        put(own, 6, a)

        j = i
        while j >= 0:
            if j == i:
                spin, slide = (zero, up) if links.prismatic[i] else (up, zero)
            else:
                spin, slide = get(above, 9 + 6 * j), get(above, 12 + 6 * j)
                spin, slide = into(axes, spin), into(axes, plus_cross(slide, spin, origin))
            put(own, 9 + 6 * j, spin)
            put(own, 12 + 6 * j, slide)
            fill_link_row(shift(links.regressor, j * links.width + 10 * i), spin, slide, w, dw, a)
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
