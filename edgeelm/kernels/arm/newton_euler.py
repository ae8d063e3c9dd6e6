"""Rigid-body dynamics in the base's frame: RNEA, the mass matrix (CRBA), and RNEA's derivatives.

Each link has a record in `frames`, after the base's. The numbers there are plain for one sample,
or vectors whose lanes are a batch; the same code serves both. Sources: Featherstone (2008) and,
for the derivatives, Carpentier and Mansard (2018).
"""

from edgeelm.kernels.arm.rigid_body import PackedChain
from edgeelm.kernels.arm.spatial import (
    Numbers,
    Spatial,
    Triple,
    add,
    cross,
    cross_force,
    cross_motion,
    get,
    get_axes,
    get_spatial,
    inner,
    into,
    momentum,
    out_of,
    plus_spatial,
    plus_times,
    power,
    put,
    put_spatial,
    tensor_of,
    times,
)
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles

# Where the parts of a record lie. `COMPOSITE` and `FORCE` include all that the link carries.
AXES, ORIGIN, TWIST, VELOCITY, ACCELERATION, BODY, COMPOSITE, FORCE = 0, 9, 12, 18, 24, 30, 40, 50
RECORD = 56


@routine(forceinline=True)
def record(frames: Numbers, link: int) -> Numbers:
    return shift(frames, RECORD * (link + 1))


@routine
def place_link(
    chain: PackedChain, frames: Numbers, i: int, q: float, cos: float, sin: float
) -> None:
    """Link i's pose and its joint's unit twist, after its parent's. A slide has no angle."""
    own, above = record(frames, i), record(frames, chain.parent[i])
    place, slides = shift(chain.placement, 12 * i), float(chain.prismatic[i])
    axes = get_axes(above, AXES)
    x, y, z = out_of(axes, get(place, 0)), out_of(axes, get(place, 3)), out_of(axes, get(place, 6))
    origin = plus_times(add(get(above, ORIGIN), out_of(axes, get(place, 9))), z, slides * q)
    put(own, AXES, plus_times(times(x, cos), y, sin))
    put(own, AXES + 3, plus_times(times(y, cos), x, 0.0 - sin))
    put(own, AXES + 6, z)
    put(own, ORIGIN, origin)
    spin = times(z, 1.0 - slides)
    put_spatial(own, TWIST, (spin, plus_times(cross(origin, spin), z, slides)))


@routine(forceinline=True)
def move_body(local: Numbers, axes: tuple[Triple, Triple, Triple], p: Triple, out: Numbers) -> None:
    """A body's ten parameters, in a frame in which its own has these axes and the origin p."""
    x, y, z = axes
    rows = (x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2])
    turned = into(rows, get(local, 1))
    moment = plus_times(turned, p, local[0])
    out[0] = 0.0 * p[0] + local[0]
    put(out, 1, moment)
    trace, place = inner(add(turned, moment), p), 4
    for a in range(3):  # R I R', and the parallel-axis theorem
        row = into(tensor_of(local), rows[a])
        for b in range(a + 1):
            out[place] = inner(row, rows[b]) - turned[a] * p[b] - p[a] * moment[b]
            place += 1
        out[place - 1] = out[place - 1] + trace


@routine
def place_bodies(chain: PackedChain, inertia: Doubles, frames: Numbers) -> None:
    """Each placed link's inertial parameters about the base's origin, alone and composite."""
    for i in range(chain.size):
        own = record(frames, i)
        move_body(shift(inertia, 10 * i), get_axes(own, AXES), get(own, ORIGIN), shift(own, BODY))
        for k in range(10):
            own[COMPOSITE + k] = own[BODY + k]
    _gather(chain, frames, COMPOSITE, 10)


@routine(forceinline=True)
def _gather(chain: PackedChain, frames: Numbers, start: int, count: int) -> None:
    """Add a part of each link's record to its parent's, from the tips inwards."""
    for i in range(chain.size - 1, 0, -1):
        own, above = record(frames, i), record(frames, chain.parent[i])
        for k in range(start, start + count if chain.parent[i] >= 0 else start):
            above[k] = above[k] + own[k]


@routine
def move_links(chain: PackedChain, frames: Numbers, qd: Numbers, qdd: Numbers) -> None:
    """The recursive Newton-Euler algorithm, without gravity. `joint_torque` reads the result."""
    for i in range(chain.size):
        own, above = record(frames, i), record(frames, chain.parent[i])
        twist = get_spatial(own, TWIST)
        v = plus_spatial(get_spatial(above, VELOCITY), twist, qd[i])
        a = plus_spatial(get_spatial(above, ACCELERATION), twist, qdd[i])
        a = plus_spatial(a, cross_motion(v, twist), qd[i])
        put_spatial(own, VELOCITY, v)
        put_spatial(own, ACCELERATION, a)
        body = shift(own, BODY)
        put_spatial(
            own, FORCE, plus_spatial(momentum(body, a), cross_force(v, momentum(body, v)), 1.0)
        )
    _gather(chain, frames, FORCE, 6)


@routine(forceinline=True)
def joint_torque(frames: Numbers, i: int) -> float:
    own = record(frames, i)
    return power(get_spatial(own, TWIST), get_spatial(own, FORCE))


@routine(forceinline=True)
def gravity_torque(chain: PackedChain, frames: Numbers, i: int) -> float:
    """What joint i needs to hold still, once the bodies are placed."""
    own, lift = record(frames, i), get(chain.motion, 6)
    weight = cross(get(own, COMPOSITE + 1), lift), times(lift, own[COMPOSITE])
    return power(get_spatial(own, TWIST), weight)


@routine
def fill_mass_matrix(chain: PackedChain, frames: Numbers, out: Numbers) -> None:
    """The composite-rigid-body algorithm. Joints on separate branches are left as they are."""
    n = chain.size
    for i in range(n):
        own = record(frames, i)
        force, j = momentum(shift(own, COMPOSITE), get_spatial(own, TWIST)), i
        while j >= 0:
            out[i * n + j] = out[j * n + i] = power(get_spatial(record(frames, j), TWIST), force)
            j = chain.parent[j]


@routine
def fill_gravity_stiffness(chain: PackedChain, frames: Numbers, out: Numbers) -> None:
    """The derivative of `gravity_torque` by q: the Hessian of the potential energy."""
    n, lift = chain.size, get(chain.motion, 6)
    for i in range(n):
        own = record(frames, i)
        moved, j = momentum(shift(own, COMPOSITE), get_spatial(own, TWIST))[1], i
        while j >= 0:
            out[i * n + j] = out[j * n + i] = inner(
                moved, cross(lift, get(record(frames, j), TWIST))
            )
            j = chain.parent[j]


@routine
def _add_column(
    chain: PackedChain, frames: Numbers, j: int, dv: Spatial, da: Spatial, out: Numbers
) -> None:
    """The torques' change if link j and all that it carries gain dv, and da + dv x velocity."""
    n = chain.size
    for k in range(j, n):
        i = k
        while i > j:
            i = chain.parent[i]
        if i < j:
            continue
        body, v = shift(record(frames, k), BODY), get_spatial(record(frames, k), VELOCITY)
        force = momentum(body, plus_spatial(da, cross_motion(dv, v), 1.0))
        force = plus_spatial(force, cross_force(dv, momentum(body, v)), 1.0)
        force = plus_spatial(force, cross_force(v, momentum(body, dv)), 1.0)
        i = k
        while i >= 0:
            out[i * n + j] = out[i * n + j] + power(get_spatial(record(frames, i), TWIST), force)
            i = chain.parent[i]


@routine
def add_derivatives(chain: PackedChain, frames: Numbers, by_q: Numbers, by_qd: Numbers) -> None:
    """Add the derivatives of `joint_torque`, after `move_links`."""
    n = chain.size
    for j in range(n):
        own, above = record(frames, j), record(frames, chain.parent[j])
        twist, v = get_spatial(own, TWIST), get_spatial(above, VELOCITY)
        rate = cross_motion(v, twist)
        _add_column(chain, frames, j, twist, plus_spatial(rate, rate, 1.0), by_qd)
        swing = cross_motion(get_spatial(above, ACCELERATION), twist)
        _add_column(chain, frames, j, rate, plus_spatial(swing, cross_motion(v, rate), 1.0), by_q)
        # For the joints below, the whole force has also turned with joint j.
        turned, i = cross_force(twist, get_spatial(own, FORCE)), chain.parent[j]
        while i >= 0:
            by_q[i * n + j] = by_q[i * n + j] + power(get_spatial(record(frames, i), TWIST), turned)
            i = chain.parent[i]
