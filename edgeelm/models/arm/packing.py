"""Pack an arm's dynamics for the kernels."""

import math
from typing import Any

import numpy as np

from edgeelm.kernels.arm.inverse_dynamics import GEAR_NODES, LIFT, LINK_RECORD, PackedDynamics
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.runtime.structs import aligned, one_lane, resident, zeros
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.signals import Signals
from edgeelm.network.description import Network


def pack(dynamics: Dynamics, dtype: Any) -> PackedDynamics:
    """A brain whose covariance is still the prior. Information is counted in seconds."""
    network, chain = dynamics.network, dynamics.chain
    learner = Learner(
        network.pack(dtype),
        priors=[block.prior for block in network.blocks],
        memory=math.inf,
        least_width=np.zeros(1),  # the arm screens its samples itself
        watched=np.arange(network.n_inputs) < 2 * network.n_outputs,
    )
    learner.standstill.is_output[...] = 0.0  # the motion alone says whether an arm is at rest
    learner.standstill.n_watched = 2 * network.n_outputs
    packed = PackedDynamics(dtype, learner=learner, has_chain=chain is not None)
    packed.inertia, packed.rigid = aligned(dynamics.inertia), aligned(dynamics.rigid)
    packed.physical, packed.gravity_share = dynamics.physical, dynamics.gravity_share
    n, packed.delay = network.n_outputs, dynamics.delay
    packed.rotors = aligned(np.zeros(1) if dynamics.rotors is None else dynamics.rotors.ravel())
    packed.joints, packed.twists, packed.beside_load = zeros(3 * n), zeros(6 * n), zeros(n)
    packed.likely_peak = aligned(_likely_peak(dynamics))
    packed.gear_loads = aligned(_gear_loads(network).ravel(), np.int32)
    packed.cosines, packed.sines, packed.torque = zeros((3, n))
    packed.records = zeros(LINK_RECORD * (n + 1))
    packed.lent_weights = resident(sum(block.stride for block in learner.network.blocks), dtype)
    if chain is not None:
        packed.links, packed.tool = chain.pack(), chain.tool
        packed.records[LIFT : LIFT + 3] = -chain.gravity
        tip = np.zeros(3) if chain.tip is None else chain.tip
        packed.tip = aligned((chain.tool_frame @ [*tip, 1.0])[:3])
    return packed


def _likely_peak(dynamics: Dynamics) -> np.ndarray:
    """What a robot file's arm needs at any pose, at 1 rad/s and 5 rad/s^2."""
    n = len(dynamics.rigid)
    if not dynamics.physical or dynamics.held_out_nmse is not None:
        return np.zeros(n)
    rows = np.zeros((64, dynamics.network.n_inputs))
    rows[:, : 3 * n] = np.random.default_rng(0).uniform(-1, 1, (64, 3 * n)) * np.repeat(
        [3, 1, 5], n
    )
    with one_lane(False):  # even while packing for a board, this runs here
        return np.abs(dynamics.torque_at(rows)).max(axis=0)


def _gear_loads(network: Network) -> np.ndarray:
    """(joints, GEAR_NODES) the factors that are a load, in the nodes of load-dependent friction."""
    n, signals = network.n_outputs, Signals(network.n_outputs)
    rectified = np.full(1 + signals.size, -1)  # the input that each value is the ReLU of
    for layer in network.layers:
        is_relu = layer.activation == "relu" and not layer.dense
        rectified = np.append(rectified, layer.sources - 1 if is_relu else np.full(layer.size, -1))
    places = np.zeros((n, GEAR_NODES), int)
    for joint, block in enumerate(network.blocks):
        is_pair = np.count_nonzero(block.nodes, axis=1, keepdims=True) == 2
        found = np.flatnonzero(is_pair & (rectified[block.nodes] == signals.load(joint)))
        places[joint, : len(found)] = found[:GEAR_NODES]
    return places


def node_slots(network: Network) -> np.ndarray:
    """For `Simulation`: whether each node of a physical model acts at rest, or on which axis.

    Friction has a factor that vanishes at rest. A coupled axis's own is such a factor alone, and
    stands in the blocks of both its joints; the second is passed over.
    """
    n, signals = network.n_outputs, Signals(network.n_outputs)
    axis_of = np.full(1 + signals.size, -1)
    for axis in range(signals.n_axes):
        axis_of[1 + signals.speed(axis)] = axis
        axis_of[1 + signals.hysteresis(0, axis) : 1 + signals.load(0) : signals.n_axes] = axis
    for layer in network.layers:
        odd = layer.activation == "tanh"
        axis_of = np.append(axis_of, axis_of[layer.sources] if odd else np.full(layer.size, -1))
    slots = []
    for joint, block in enumerate(network.blocks):
        axis, alone = axis_of[block.nodes].max(axis=1), np.count_nonzero(block.nodes, axis=1) == 1
        is_first = signals.axes[:, axis].argmax(axis=0) == joint
        coupled = np.where(is_first, n + axis, 4 * n - 2)
        slots.append(np.where(axis < 0, joint, np.where((axis >= n) & alone, coupled, n + joint)))
    return np.concatenate(slots)
