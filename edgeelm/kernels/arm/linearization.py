"""The exact derivatives of forward dynamics, for a vector of states at once."""

from edgeelm.kernels.arm.forward_dynamics import (
    ForwardDynamics,
    as_logged,
    axis_joints,
    clear,
    invert,
    solve,
    speed_of,
)
from edgeelm.kernels.arm.friction_hysteresis import PLAYS
from edgeelm.kernels.arm.inverse_dynamics import to_joints
from edgeelm.kernels.arm.newton_euler import (
    add_derivatives,
    fill_gravity_stiffness,
    move_links,
)
from edgeelm.kernels.network.lanes_pass import add_pull, pull_back
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import (
    is_positive,
    shift,
    vectors,
)


@routine
def _pull_nodes(sim: ForwardDynamics, joint: int) -> None:
    """Fill `pulls` with the derivatives of one joint's nodes by the network's inputs."""
    n, network, slots = sim.n, sim.dynamics.learner.network, sim.slots
    values, pulls = vectors(sim.values), vectors(sim.pulls)
    clear(sim, pulls, 1 + network.n_inputs)
    for j in range(joint + 1):
        block, per_gain = network.blocks[j], 1.0 / sim.dynamics.rigid[j]
        # A coupled axis's friction is in the block of its first joint.
        for i in range(block.size if j >= joint - 1 else 0):
            share, kept = 1.0 if j == joint else 0.0, values[0]
            if slots[i] == 4 * n - 2:
                continue
            if slots[i] >= n:
                kept = vectors(sim.dissipates)[slots[i] - n]
                share = share if j == joint else axis_joints(n, slots[i] - n)[2]
            if share != 0.0:
                weight = kept * (share * block.weights[i] * per_gain)
                a, b, c = block.nodes[3 * i], block.nodes[3 * i + 1], block.nodes[3 * i + 2]
                add_pull(pulls, sim.pulled, a, weight * values[b] * values[c])
                if b:
                    add_pull(pulls, sim.pulled, b, weight * values[a] * values[c])
                if c:
                    add_pull(pulls, sim.pulled, c, weight * values[a] * values[b])
        slots = shift(slots, block.size)
    pull_back(network, vectors(sim.slopes), pulls, sim.pulled)


@routine
def differentiate(sim: ForwardDynamics) -> None:
    """Fill `derivatives`, as -inv(M) times those of inverse dynamics at the present `qdd`."""
    chain, n, joints, frames = sim.dynamics.links, sim.n, vectors(sim.joints), vectors(sim.frames)
    by_q, pulls, n_axes = vectors(sim.derivatives), vectors(sim.pulls), 3 * sim.n - 2
    by_qd, by_tau, stiffness = (
        shift(by_q, n * n),
        shift(by_q, 2 * n * n),
        shift(vectors(sim.spare), n * n),
    )
    to_joints(chain, vectors(sim.qdd), shift(joints, 2 * n))
    move_links(chain, frames, shift(joints, n), shift(joints, 2 * n))
    clear(sim, by_q, 2 * n * n)
    clear(sim, stiffness, n * n)
    add_derivatives(chain, frames, by_q, by_qd)
    fill_gravity_stiffness(chain, frames, stiffness)
    for matrix in (by_q, by_qd, stiffness):
        as_logged(sim, matrix, matrix)
    for j in range(n):
        _pull_nodes(sim, j)
        for k in range(n):
            total = pulls[1 + k] + sim.dynamics.gravity_share * stiffness[j * n + k]
            for m in range(n):
                load = pulls[1 + 2 * n + (1 + len(PLAYS)) * n_axes + m]
                total = total + load * sim.dynamics.rigid[m] * stiffness[m * n + k]
            by_q[j * n + k] = by_q[j * n + k] + total
        for axis in range(n_axes):
            first, second, share = axis_joints(n, axis)
            speed, total = vectors(sim.values)[speed_of(n, axis)], pulls[speed_of(n, axis)]
            for scale in range(len(PLAYS)):
                state = speed * sim.sharpness[scale]
                slope = is_positive(1.0 - state * state) * sim.sharpness[scale]
                total = total + slope * pulls[1 + 2 * n + (1 + scale) * n_axes + axis]
            by_qd[j * n + first] = by_qd[j * n + first] + total
            by_qd[j * n + second] = by_qd[j * n + second] + share * total
    for k in range(2 * n * n):
        by_q[k] = 0.0 - by_q[k]
    invert(sim, by_tau)
    for k in range(n):
        solve(sim, shift(by_q, k), n)
        solve(sim, shift(by_qd, k), n)
        for j in range(n):
            by_tau[j * n + k] = by_tau[j * n + k] * (1.0 / sim.dynamics.rigid[k])
