"""A physical model's terms and its forward dynamics, for a vector of states at once.

    tau / gain = M(q) qdd + C(q, qd) qd + gravity(q) + friction(q, qd)

Here friction has no history: each hysteresis state is what its speed would leave. Learned friction
that would drive an axis counts as none, so that it only ever dissipates.
"""

import math

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import PLAYS, SLIDING
from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics, add_logged, to_joints
from edgeelm.kernels.arm.newton_euler import (
    AXES,
    RECORD,
    fill_mass_matrix,
    gravity_torque,
    joint_torque,
    move_links,
    place_bodies,
    place_link,
)
from edgeelm.kernels.network.activations import sine
from edgeelm.kernels.network.lanes_pass import fill_units
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import (
    VECTOR_BYTES,
    Lanes,
    is_positive,
    lanes_for,
    maximum,
    minimum,
    shift,
    vectors,
)
from edgeelm.kernels.runtime.structs import Doubles, Indices, Struct, aligned, zeros

LANES = VECTOR_BYTES // 8
# One over the speed that fills each hysteresis state: by 0.3 s of travel, or by plain sliding.
SHARPNESS = 1 / np.minimum(np.divide(PLAYS, 0.3), SLIDING)


class ForwardDynamics(Struct):
    """Room to compute in. Every array after `slots` holds vectors; matrices are by rows."""

    n: int
    dynamics: PackedDynamics
    inertia: Doubles  # with any payload
    sharpness: Doubles
    pulled: Indices  # which values have a pull
    slots: Indices  # for each node, the entry of `sums` that it adds to
    inputs: Doubles  # q, qd and tau
    joints: Doubles  # the chain's own q, qd and qdd
    frames: Doubles
    values: Doubles  # the network's
    slopes: Doubles
    pulls: Doubles
    sums: Doubles  # each joint's nodes that act at rest, each axis's friction, and one unused
    dissipates: Doubles  # for each axis, 1 or 0
    gravity: Doubles
    friction: Doubles
    bias: Doubles  # all but M qdd
    mass: Doubles
    factor: Doubles
    qdd: Doubles
    spare: Doubles  # three matrices
    derivatives: Doubles  # of qdd by q, qd and tau

    def __init__(self, dynamics: PackedDynamics, inertia: np.ndarray, slots: np.ndarray) -> None:
        n, last = dynamics.links.size, dynamics.learner.network.layers[-1]
        n_values = last.offset + last.size
        super().__init__(dynamics.dtype, n=n, dynamics=dynamics)
        self.inertia, self.slots = aligned(inertia), aligned(slots, np.int32)
        self.sharpness = aligned(SHARPNESS)
        self.pulled = zeros(n_values, np.int32)
        sizes = {
            **dict.fromkeys(["gravity", "friction", "bias", "qdd"], n),
            **dict.fromkeys(["inputs", "joints", "dissipates"], 3 * n),
            **dict.fromkeys(["values", "slopes", "pulls"], n_values),
            **{"sums": 4 * n - 1, "mass": n * n, "factor": n * n},
            **{"spare": 3 * n * n, "derivatives": 3 * n * n, "frames": RECORD * (n + 1)},
        }
        width = lanes_for(np.float64)
        for name, size in sizes.items():
            setattr(self, name, zeros(size * width))
        self.frames[AXES * width : (AXES + 9) * width] = np.repeat(np.eye(3), width)
        self.values[:width] = 1.0


@routine(forceinline=True)
def clear(sim: ForwardDynamics, values: Lanes, count: int) -> None:
    zero = 0.0 * vectors(sim.values)[0]
    for i in range(count):
        values[i] = zero


@routine(forceinline=True)
def axis_joints(n: int, axis: int) -> tuple[int, int, float]:
    """An axis turns with one joint, plus a share of another; see `friction_hysteresis`."""
    if axis < n:
        return axis, axis, 0.0
    if axis < 2 * n - 1:
        return axis - n, axis - n + 1, 1.0
    return axis - 2 * n + 1, axis - 2 * n + 2, -1.0


@routine(forceinline=True)
def speed_of(n: int, axis: int) -> int:
    """The place of an axis's speed among the network's values."""
    return 1 + axis + (n if axis < n else 2 * n)


@routine
def as_logged(sim: ForwardDynamics, matrix: Lanes, out: Lanes) -> None:
    """out = T' matrix T. They may be the same."""
    chain, n, half = sim.dynamics.links, sim.n, vectors(sim.spare)
    if not chain.coupled:
        for k in range(n * n):
            out[k] = matrix[k]
        return
    clear(sim, half, n * n)
    for i in range(n):
        for j in range(n):
            add_logged(chain, j, matrix[i * n + j], shift(half, i * n), 1)
    clear(sim, out, n * n)
    for i in range(n):
        for j in range(n):
            add_logged(chain, i, half[i * n + j], shift(out, j), n)


@routine
def place(sim: ForwardDynamics) -> None:
    """Place the links at `inputs`, and fill `mass`, and `gravity` with the links' part."""
    chain, n, joints, frames = sim.dynamics.links, sim.n, vectors(sim.joints), vectors(sim.frames)
    mass, gravity = vectors(sim.mass), vectors(sim.gravity)
    to_joints(chain, vectors(sim.inputs), joints)
    for i in range(n):
        angle = joints[i] * (1.0 - chain.prismatic[i])
        place_link(chain, frames, i, joints[i], sine(angle + math.pi / 2), sine(angle))
    place_bodies(chain, sim.inertia, frames)
    clear(sim, gravity, n)
    for i in range(n):
        add_logged(chain, i, gravity_torque(chain, frames, i), gravity, 1)
    clear(sim, mass, n * n)
    fill_mass_matrix(chain, frames, mass)
    as_logged(sim, mass, mass)
    for k in range(n * n):
        mass[k] = mass[k] + sim.dynamics.rotors[k]


@routine
def _fill_signals(sim: ForwardDynamics) -> None:
    n, state, values = sim.n, vectors(sim.inputs), vectors(sim.values)
    n_axes = 3 * n - 2
    for j in range(n):
        values[1 + j] = state[j] - sim.dynamics.learner.network.centre[j]
        values[1 + 2 * n + (1 + len(PLAYS)) * n_axes + j] = (
            vectors(sim.gravity)[j] * sim.dynamics.rigid[j]
        )
    for axis in range(n_axes):
        first, second, share = axis_joints(n, axis)
        speed = values[speed_of(n, axis)] = state[n + first] + share * state[n + second]
        for scale in range(len(PLAYS)):
            sliding = minimum(maximum(speed * sim.sharpness[scale], -1.0), 1.0)
            values[1 + 2 * n + (1 + scale) * n_axes + axis] = sliding


@routine
def add_nodes(sim: ForwardDynamics, differentiate: bool) -> None:
    """After `place`: complete `gravity`, and fill `friction`."""
    n, dynamics, network = sim.n, sim.dynamics, sim.dynamics.learner.network
    values, sums, slots = vectors(sim.values), vectors(sim.sums), sim.slots
    gravity, friction = vectors(sim.gravity), vectors(sim.friction)
    _fill_signals(sim)
    fill_units(network, values, vectors(sim.slopes), differentiate)
    clear(sim, sums, 4 * n - 1)
    for j in range(n):
        block, per_gain = network.blocks[j], 1.0 / dynamics.rigid[j]
        nodes, weights = block.nodes, block.weights
        for i in range(block.size):
            node = values[nodes[3 * i]] * values[nodes[3 * i + 1]] * values[nodes[3 * i + 2]]
            sums[slots[i]] = sums[slots[i]] + weights[i] * per_gain * node
        slots = shift(slots, block.size)
        gravity[j] = dynamics.gravity_share * gravity[j] + sums[j]
    clear(sim, friction, n)
    for axis in range(3 * n - 2):
        first, second, share = axis_joints(n, axis)
        kept = 1.0 - is_positive(0.0 - sums[n + axis] * values[speed_of(n, axis)])
        vectors(sim.dissipates)[axis], sums[n + axis] = kept, kept * sums[n + axis]
        friction[first] = friction[first] + sums[n + axis]
        friction[second] = friction[second] + share * sums[n + axis]


@routine
def fill_bias(sim: ForwardDynamics, differentiate: bool) -> None:
    """Everything but `qdd`, at `inputs`."""
    chain, n, joints, frames = sim.dynamics.links, sim.n, vectors(sim.joints), vectors(sim.frames)
    bias = vectors(sim.bias)
    place(sim)
    add_nodes(sim, differentiate)
    to_joints(chain, shift(vectors(sim.inputs), n), shift(joints, n))
    clear(sim, shift(joints, 2 * n), n)
    move_links(chain, frames, shift(joints, n), shift(joints, 2 * n))
    for j in range(n):
        bias[j] = vectors(sim.gravity)[j] + vectors(sim.friction)[j]
    for i in range(n):
        add_logged(chain, i, joint_torque(frames, i), bias, 1)


@routine
def factorise(sim: ForwardDynamics) -> None:
    """`mass` = L D L', with L below the diagonal of `factor`, L D above it, and 1 / D on it."""
    n, mass, factor = sim.n, vectors(sim.mass), vectors(sim.factor)
    for i in range(n):
        for j in range(i + 1):
            left = mass[i * n + j]
            for k in range(j):
                left = left - factor[i * n + k] * factor[k * n + j]
            if j < i:
                factor[j * n + i], factor[i * n + j] = left, left * factor[j * n + j]
            else:
                factor[i * n + i] = 1.0 / left


@routine
def solve(sim: ForwardDynamics, x: Lanes, stride: int) -> None:
    """Replace a column, whose entries lie `stride` apart, by inv(mass) times it."""
    n, factor = sim.n, vectors(sim.factor)
    for i in range(n):
        left = x[i * stride]
        for k in range(i):
            left = left - factor[i * n + k] * x[k * stride]
        x[i * stride] = left
    for i in range(n - 1, -1, -1):
        left = x[i * stride] * factor[i * n + i]
        for k in range(i + 1, n):
            left = left - factor[k * n + i] * x[k * stride]
        x[i * stride] = left


@routine
def accelerate(sim: ForwardDynamics) -> None:
    """Fill `qdd`, after `fill_bias`."""
    n, qdd = sim.n, vectors(sim.qdd)
    factorise(sim)
    for j in range(n):
        qdd[j] = (
            vectors(sim.inputs)[2 * n + j] * (1.0 / sim.dynamics.rigid[j]) - vectors(sim.bias)[j]
        )
    solve(sim, qdd, 1)


@routine
def invert(sim: ForwardDynamics, out: Lanes) -> None:
    n = sim.n
    clear(sim, out, n * n)
    for j in range(n):
        out[j * n + j] = vectors(sim.values)[0]
        solve(sim, shift(out, j), n)


@routine
def advance_state(sim: ForwardDynamics, dt: float) -> None:
    """One step of semi-implicit Euler.

    Friction that could reverse an axis within the step is taken implicitly, as damping at its
    secant slope. The axis then sticks, where an explicit step would chatter.
    """
    n, state, values = sim.n, vectors(sim.inputs), vectors(sim.values)
    mass, inverse = vectors(sim.mass), vectors(sim.derivatives)
    for j in range(n):  # the secant needs a speed
        state[n + j] = state[n + j] + 1e-15 * (j + 1) * (
            1.0 - is_positive(state[n + j] * state[n + j])
        )
    fill_bias(sim, np.bool_(False))
    factorise(sim)
    invert(sim, inverse)
    for axis in range(3 * n - 2):
        a, b, share = axis_joints(n, axis)
        speed = values[speed_of(n, axis)]
        secant = vectors(sim.sums)[n + axis] * speed / (speed * speed + 1e-36)
        mobility = inverse[a * n + a] + share * (
            2.0 * inverse[a * n + b] + share * inverse[b * n + b]
        )
        extra = maximum(dt * secant - 1.0 / mobility, 0.0)
        mass[a * n + a] = mass[a * n + a] + extra
        mass[b * n + a] = mass[b * n + a] + share * extra
        mass[b * n + b] = mass[b * n + b] + share * share * extra
    accelerate(sim)
    for j in range(n):
        state[n + j] = state[n + j] + dt * vectors(sim.qdd)[j]
        state[j] = state[j] + dt * state[n + j]
