"""An arm's rigid body as its log sees it: in the log's own coordinates and torque units.

With the transmission T, the joints are at T q, and their torques show in the log as gain T' tau.
One sample's RNEA runs in the links' own frames (Luh, Walker and Paul 1980), which takes half the
work of `newton_euler`'s, where the base's frame also serves the mass matrix and the derivatives.
"""

import math

from edgeelm.kernels.arm.newton_euler import move_body
from edgeelm.kernels.arm.rigid_body import (
    PackedChain,
    fill_link_row,
    fill_regressor,
    link_motion,
    link_pose,
)
from edgeelm.kernels.arm.rows import qd_of, qdd_of
from edgeelm.kernels.arm.spatial import (
    Numbers,
    Triple,
    add,
    cross,
    get,
    get_axes,
    into,
    out_of,
    plus_cross,
    plus_times,
    put,
    tensor_of,
    times,
)
from edgeelm.kernels.network.activations import sine
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import lanes, load, shift, store
from edgeelm.kernels.runtime.structs import Doubles, Indices, Reals, Struct

# A link's record, after the base's. It begins with w, dw and a, which leaves gravity out. `_AXES`
# and `_ORIGIN` are in the parent's frame. The rest includes all that the link carries.
LIFT, _AXES, _ORIGIN, _FORCE, _MOMENT, _BODY, LINK_RECORD = 9, 12, 21, 24, 27, 30, 40
GEAR_NODES = 4  # the most nodes of load-dependent friction that a joint has


class PackedDynamics(Struct):
    """What a refit replaces: `edgeelm.models.arm.dynamics.Dynamics`, ready to learn."""

    learner: Learner
    has_chain: bool
    weighs: bool  # whether the chain is good enough to estimate a payload on
    physical: bool
    gravity_share: float
    delay: float
    links: PackedChain
    tool: int
    tip: Doubles  # where a wrench acts, in that link's frame
    inertia: Doubles
    rigid: Doubles
    rotors: Doubles  # (n, n), unpadded
    likely_peak: Doubles  # each joint's torque, until the first refit, by the robot file
    gear_loads: Indices  # where each such node's load is in its block's `nodes`; 0 after the last
    records: Doubles
    joints: Doubles  # room for the chain's own q, qd and qdd
    twists: Doubles  # and for six numbers a joint
    cosines: Doubles
    sines: Doubles
    torque: Doubles  # the bare arm's whole torque, as `add_rigid_torque` last found it
    beside_load: Doubles  # the part of the rigid-body torque that the network is not shown
    lent_weights: Reals  # each block's in turn, as they were when the latest refit started

    saved = ("learner", "weighs")


@routine(forceinline=True)
def to_joints(chain: PackedChain, logged: Numbers, out: Numbers) -> None:
    """out = T logged, for a position, a speed or an acceleration."""
    for i in range(0 if chain.coupled else chain.size):
        out[i] = logged[i]
    for i in range(chain.size if chain.coupled else 0):
        first = chain.starts[i]
        out[i] = chain.ratios[first] * logged[chain.columns[first]]
        for k in range(first + 1, chain.starts[i + 1]):
            out[i] = out[i] + chain.ratios[k] * logged[chain.columns[k]]


@routine(forceinline=True)
def add_logged(chain: PackedChain, i: int, torque: float, logged: Numbers, stride: int) -> None:
    """Add a torque at joint i to the log's columns, which lie `stride` apart."""
    if not chain.coupled:
        logged[i * stride] = logged[i * stride] + torque
        return
    for k in range(chain.starts[i], chain.starts[i + 1]):
        place = chain.columns[k] * stride
        logged[place] = logged[place] + chain.ratios[k] * torque


@routine(forceinline=True)
def _record(dynamics: PackedDynamics, link: int) -> Doubles:
    return shift(dynamics.records, LINK_RECORD * (link + 1))


@routine
def _place(dynamics: PackedDynamics, q: Doubles) -> None:
    chain, joints, cosines, sines = (
        dynamics.links,
        dynamics.joints,
        dynamics.cosines,
        dynamics.sines,
    )
    to_joints(chain, q, joints)
    for i in range(0, chain.size, lanes(joints)):
        store(cosines, i, sine(load(joints, i) + math.pi / 2))
        store(sines, i, sine(load(joints, i)))
    for i in range(chain.size):
        own, (axes, origin) = (
            _record(dynamics, i),
            link_pose(chain, i, joints[i], cosines[i], sines[i]),
        )
        put(own, _AXES, axes[0])
        put(own, _AXES + 3, axes[1])
        put(own, _AXES + 6, axes[2])
        put(own, _ORIGIN, origin)


@routine
def fill_link_regressor(dynamics: PackedDynamics, motion: Doubles) -> None:
    """Make `regressor_row` hold for `motion`, which begins with q, qd, qdd."""
    chain, joints, n = dynamics.links, dynamics.joints, dynamics.links.size
    for part in range(0, 3 * n, n):
        to_joints(chain, shift(motion, part), shift(joints, part))
    fill_regressor(chain, joints, qd_of(joints, n), qdd_of(joints, n))
    if chain.coupled:
        for k in range(n * chain.width):
            chain.logged[k] = 0.0
        for i in range(n):
            for column in range(10 * n):
                value = chain.regressor[i * chain.width + column]
                add_logged(chain, i, value, shift(chain.logged, column), chain.width)


@routine(forceinline=True)
def regressor_row(dynamics: PackedDynamics, joint: int) -> Doubles:
    """A joint's torque for each inertial parameter of each link, before `torque_gain`."""
    chain = dynamics.links
    if chain.coupled:
        return shift(chain.logged, joint * chain.width)
    return shift(chain.regressor, joint * chain.width)


@routine(forceinline=True)
def torque_gain(dynamics: PackedDynamics, joint: int) -> float:
    """What the log shows for each Nm at a joint."""
    return dynamics.rigid[joint] or 1.0


@routine(forceinline=True)
def _wrench(body: Numbers, w: Triple, dw: Triple, a: Triple) -> tuple[Triple, Triple]:
    """The force, and the moment about its frame's origin, that move a body so."""
    moment, tensor = get(body, 1), tensor_of(body)
    force = plus_cross(plus_cross(times(a, body[0]), dw, moment), w, cross(w, moment))
    return force, plus_cross(plus_cross(into(tensor, dw), w, into(tensor, w)), moment, a)


@routine(forceinline=True)
def _move_links(dynamics: PackedDynamics, qd: Doubles, qdd: Doubles) -> None:
    """Outwards: each placed link's motion, and the wrench that this takes."""
    chain = dynamics.links
    for i in range(chain.size):
        own, above = _record(dynamics, i), _record(dynamics, chain.parent[i])
        axes, body = get_axes(own, _AXES), shift(dynamics.inertia, 10 * i)
        lift, slides = into(axes, get(above, LIFT)), chain.prismatic[i] != 0
        w, dw, a = link_motion(above, axes, get(own, _ORIGIN), slides, qd[i], qdd[i])
        (force, moment), mass, first = _wrench(body, w, dw, a), body[0], get(body, 1)
        put(own, 0, w)
        put(own, 3, dw)
        put(own, 6, a)
        put(own, LIFT, lift)
        put(own, _FORCE, force)
        put(own, _MOMENT, moment)
        put(own, _BODY + 1, first)
        own[_BODY] = mass


@routine(forceinline=True)
def _gather_torques(dynamics: PackedDynamics, gravity: Doubles, moving: Doubles) -> None:
    """Inwards. Gravity's torque needs only the mass that a joint carries, and its moment."""
    chain = dynamics.links
    for i in range(chain.size - 1, -1, -1):
        own, above = _record(dynamics, i), _record(dynamics, chain.parent[i])
        force, moment, lift = get(own, _FORCE), get(own, _MOMENT), get(own, LIFT)
        mass, first, slides = own[_BODY], get(own, _BODY + 1), chain.prismatic[i] != 0
        add_logged(chain, i, mass * lift[2] if slides else cross(first, lift)[2], gravity, 1)
        add_logged(chain, i, force[2] if slides else moment[2], moving, 1)
        if chain.parent[i] >= 0:
            axes, origin = get_axes(own, _AXES), get(own, _ORIGIN)
            force = out_of(axes, force)
            moment = plus_cross(out_of(axes, moment), origin, force)
            first = plus_times(out_of(axes, first), origin, mass)
            put(above, _FORCE, add(get(above, _FORCE), force))
            put(above, _MOMENT, add(get(above, _MOMENT), moment))
            put(above, _BODY + 1, add(get(above, _BODY + 1), first))
            above[_BODY] += mass


@routine
def add_rigid_torque(dynamics: PackedDynamics, motion: Doubles, shown: Doubles) -> None:
    """Share the bare arm's torque for `motion` between the load that is `shown`, and `beside_load`.

    A physical model's load gets gravity alone, so that no node depends on the acceleration.
    """
    chain, n = dynamics.links, dynamics.links.size
    joints, moving, qdd = dynamics.joints, dynamics.beside_load, qdd_of(motion, n)
    _place(dynamics, motion)
    to_joints(chain, qd_of(motion, n), qd_of(joints, n))
    to_joints(chain, qdd, qdd_of(joints, n))
    _move_links(dynamics, qd_of(joints, n), qdd_of(joints, n))
    gravity = joints
    for j in range(n):
        gravity[j] = rotors = 0.0
        for k in range(n if dynamics.physical else 0):
            rotors += dynamics.rotors[j * n + k] * qdd[k]
        moving[j] = rotors
    _gather_torques(dynamics, gravity, moving)
    for j in range(n):
        part = dynamics.rigid[j] * (gravity[j] if dynamics.physical else gravity[j] + moving[j])
        dynamics.torque[j] = dynamics.rigid[j] * (moving[j] + dynamics.gravity_share * gravity[j])
        shown[j], moving[j] = shown[j] + part, dynamics.torque[j] - part


@routine
def add_body_torque(dynamics: PackedDynamics, link: int, body: Reals, out: Doubles) -> None:
    """After `add_rigid_torque`: add the logged torque for one more body on a link."""
    chain, own, i = dynamics.links, _record(dynamics, link), link
    force, moment = _wrench(body, get(own, 0), get(own, 3), add(get(own, 6), get(own, LIFT)))
    while i >= 0:
        torque, own = force[2] if chain.prismatic[i] else moment[2], _record(dynamics, i)
        for k in range(chain.starts[i], chain.starts[i + 1]):
            j = chain.columns[k]
            out[j] += chain.ratios[k] * torque_gain(dynamics, j) * torque
        force = out_of(get_axes(own, _AXES), force)
        moment = plus_cross(out_of(get_axes(own, _AXES), moment), get(own, _ORIGIN), force)
        i = chain.parent[i]


@routine
def inertia_diagonal(dynamics: PackedDynamics) -> Doubles:
    """After `add_rigid_torque`: each logged joint's own inertia in the bare arm."""
    chain, n, out, moved = (
        dynamics.links,
        dynamics.links.size,
        dynamics.joints,
        _record(dynamics, -1),
    )
    for i in range(n):
        out[i] = dynamics.rotors[i * n + i] if dynamics.physical else 0.0
        for k in range(10):
            _record(dynamics, i)[_BODY + k] = dynamics.inertia[10 * i + k]
    for i in range(n - 1, -1, -1):
        own, above = _record(dynamics, i), _record(dynamics, chain.parent[i])
        for k in range(chain.starts[i], chain.starts[i + 1]):
            inertia = own[_BODY] if chain.prismatic[i] else own[_BODY + 9]
            out[chain.columns[k]] += chain.ratios[k] ** 2 * inertia
        if chain.parent[i] >= 0:
            move_body(
                shift(own, _BODY), get_axes(own, _AXES), get(own, _ORIGIN), shift(moved, _BODY)
            )
            for k in range(_BODY, _BODY + 10):
                above[k] += moved[k]
    for j in range(n):
        out[j] *= torque_gain(dynamics, j)
    return out


@routine
def _fill_twists(
    dynamics: PackedDynamics, link: int, point: Triple, out: Doubles
) -> tuple[Triple, Triple, Triple]:
    """For a point of a placed link: its velocity, then its spin, for each of the log's columns.

    Both are in the link's axes, which are returned as the base has them.
    """
    chain, x, y, z = dynamics.links, (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    for k in range(6 * chain.size):
        out[k] = 0.0
    i = link
    while i >= 0:  # the axes and the point are in link i's frame
        spin = x[2], y[2], z[2]
        slide = plus_times(times((x[1], y[1], z[1]), point[0]), (x[0], y[0], z[0]), -point[1])
        if chain.prismatic[i]:
            slide, spin = spin, (0.0, 0.0, 0.0)
        if not chain.coupled:
            put(out, 6 * i, times(slide, torque_gain(dynamics, i)))
            put(out, 6 * i + 3, times(spin, torque_gain(dynamics, i)))
        else:
            for k in range(chain.starts[i], chain.starts[i + 1]):
                j = chain.columns[k]
                gain = chain.ratios[k] * torque_gain(dynamics, j)
                put(out, 6 * j, plus_times(get(out, 6 * j), slide, gain))
                put(out, 6 * j + 3, plus_times(get(out, 6 * j + 3), spin, gain))
        axes, origin = get_axes(_record(dynamics, i), _AXES), get(_record(dynamics, i), _ORIGIN)
        x, y, z = out_of(axes, x), out_of(axes, y), out_of(axes, z)
        point, i = add(origin, out_of(axes, point)), chain.parent[i]
    return x, y, z


@routine
def fill_body_regressor(dynamics: PackedDynamics, link: int, out: Reals, stride: int) -> None:
    """After `add_rigid_torque`: each logged torque for the ten parameters of a body on a link."""
    own, twists = _record(dynamics, link), dynamics.twists
    _fill_twists(dynamics, link, (0.0, 0.0, 0.0), twists)
    w, dw, a = get(own, 0), get(own, 3), add(get(own, 6), get(own, LIFT))
    for j in range(dynamics.links.size):
        fill_link_row(shift(out, j * stride), get(twists, 6 * j + 3), get(twists, 6 * j), w, dw, a)


@routine
def fill_jacobian(
    dynamics: PackedDynamics, q: Doubles, out: Doubles
) -> tuple[Triple, Triple, Triple]:
    """Each joint's logged torque for a force and a moment at the tool, in the base's axes.

    Returns the axes of the tool's link.
    """
    _place(dynamics, q)
    axes = _fill_twists(dynamics, dynamics.tool, get(dynamics.tip, 0), out)
    for k in range(0, 6 * dynamics.links.size, 3):
        put(out, k, out_of(axes, get(out, k)))
    return axes
