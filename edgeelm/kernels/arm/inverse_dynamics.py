"""An arm's rigid body as its log sees it: in the log's own coordinates and torque units.

With the transmission T, the joints are at T q, and their torques show in the log as gain T' tau.
"""

import numpy as np

from edgeelm.kernels.arm.newton_euler import (
    ACCELERATION,
    AXES,
    ORIGIN,
    TWIST,
    VELOCITY,
    gravity_torque,
    joint_torque,
    move_links,
    place_bodies,
    place_link,
    record,
)
from edgeelm.kernels.arm.rigid_body import PackedChain, fill_link_row, fill_regressor
from edgeelm.kernels.arm.rows import qd_of, qdd_of
from edgeelm.kernels.arm.spatial import (
    Numbers,
    Triple,
    add,
    get,
    into,
    out_of,
    plus_cross,
    plus_times,
    put,
)
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct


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
    frames: Doubles  # see `newton_euler`
    joints: Doubles  # room for the chain's own q, qd and qdd
    twists: Doubles  # and for six numbers a joint
    beside_load: Doubles  # the part of the rigid-body torque that the network is not shown

    saved = ("learner", "weighs")


@routine(forceinline=True)
def to_joints(chain: PackedChain, logged: Numbers, out: Numbers) -> None:
    """out = T logged, for a position, a speed or an acceleration."""
    for i in range(chain.size):
        first = chain.starts[i]
        out[i] = chain.ratios[first] * logged[chain.columns[first]]
        for k in range(first + 1, chain.starts[i + 1]):
            out[i] = out[i] + chain.ratios[k] * logged[chain.columns[k]]


@routine(forceinline=True)
def add_logged(chain: PackedChain, i: int, torque: float, logged: Numbers, stride: int) -> None:
    """Add a torque at joint i to the log's columns, which lie `stride` apart."""
    for k in range(chain.starts[i], chain.starts[i + 1]):
        place = chain.columns[k] * stride
        logged[place] = logged[place] + chain.ratios[k] * torque


@routine
def _place(dynamics: PackedDynamics, q: Doubles) -> None:
    chain, joints = dynamics.links, dynamics.joints
    to_joints(chain, q, joints)
    for i in range(chain.size):
        angle = 0.0 if chain.prismatic[i] else joints[i]
        place_link(chain, dynamics.frames, i, joints[i], np.cos(angle), np.sin(angle))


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


@routine
def add_rigid_torque(dynamics: PackedDynamics, motion: Doubles, load: Doubles) -> None:
    """Share the bare arm's torque for `motion` between `load` and `beside_load`.

    A physical model's load gets gravity alone, so that no node depends on the acceleration.
    """
    chain, frames, n = dynamics.links, dynamics.frames, dynamics.links.size
    joints, moving, qdd = dynamics.joints, dynamics.beside_load, qdd_of(motion, n)
    _place(dynamics, motion)
    to_joints(chain, qd_of(motion, n), qd_of(joints, n))
    to_joints(chain, qdd, qdd_of(joints, n))
    place_bodies(chain, dynamics.inertia, frames)
    move_links(chain, frames, qd_of(joints, n), qdd_of(joints, n))
    gravity = joints
    for j in range(n):
        gravity[j] = moving[j] = 0.0
        for k in range(n if dynamics.physical else 0):
            moving[j] += dynamics.rotors[j * n + k] * qdd[k]
    for i in range(n):
        add_logged(chain, i, gravity_torque(chain, frames, i), gravity, 1)
        add_logged(chain, i, joint_torque(frames, i), moving, 1)
    for j in range(n):
        shown = gravity[j] if dynamics.physical else gravity[j] + moving[j]
        load[j] += dynamics.rigid[j] * shown
        moving[j] = dynamics.rigid[j] * (moving[j] + dynamics.gravity_share * gravity[j] - shown)


@routine
def _fill_twists(dynamics: PackedDynamics, link: int, origin: Triple, out: Doubles) -> None:
    """For a point of a placed link: its velocity, then its spin, for each of the log's columns."""
    chain, frames = dynamics.links, dynamics.frames
    for k in range(6 * chain.size):
        out[k] = 0.0
    i = link
    while i >= 0:
        spin = get(record(frames, i), TWIST)
        slide = plus_cross(get(record(frames, i), TWIST + 3), spin, origin)
        for k in range(chain.starts[i], chain.starts[i + 1]):
            j = chain.columns[k]
            gain = chain.ratios[k] * torque_gain(dynamics, j)
            put(out, 6 * j, plus_times(get(out, 6 * j), slide, gain))
            put(out, 6 * j + 3, plus_times(get(out, 6 * j + 3), spin, gain))
        i = chain.parent[i]


@routine
def fill_body_regressor(dynamics: PackedDynamics, link: int, out: Reals, stride: int) -> None:
    """After `add_rigid_torque`: each logged torque for the ten parameters of a body on a link."""
    own, twists = record(dynamics.frames, link), dynamics.twists
    axes, origin = (get(own, AXES), get(own, AXES + 3), get(own, AXES + 6)), get(own, ORIGIN)
    w, dw = get(own, VELOCITY), get(own, ACCELERATION)
    a = plus_cross(add(get(own, ACCELERATION + 3), get(dynamics.links.motion, 6)), dw, origin)
    a = plus_cross(a, w, plus_cross(get(own, VELOCITY + 3), w, origin))
    w, dw, a = into(axes, w), into(axes, dw), into(axes, a)
    _fill_twists(dynamics, link, origin, twists)
    for j in range(dynamics.links.size):
        slide, spin = into(axes, get(twists, 6 * j)), into(axes, get(twists, 6 * j + 3))
        fill_link_row(shift(out, j * stride), spin, slide, w, dw, a)


@routine
def fill_jacobian(dynamics: PackedDynamics, q: Doubles, out: Doubles) -> None:
    """Each joint's logged torque for a force and a moment at the tool, in the base's axes."""
    _place(dynamics, q)
    own = record(dynamics.frames, dynamics.tool)
    axes = get(own, AXES), get(own, AXES + 3), get(own, AXES + 6)
    tool = add(get(own, ORIGIN), out_of(axes, get(dynamics.tip, 0)))
    _fill_twists(dynamics, dynamics.tool, tool, out)
