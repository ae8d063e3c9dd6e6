"""A batched step of `edgeelm.kernels.arm.forward_dynamics` as a graph, for sampling MPC."""

import numpy as np

from edgeelm.kernels.arm.forward_dynamics import SHARPNESS
from edgeelm.models.arm.packing import node_slots
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.pseudo_inertia import made_consistent
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs.builder import Graph, Tensor, join
from edgeelm_export.graphs.links import Links
from edgeelm_export.graphs.network import Forward


def _solved(matrix: Tensor, right: Tensor | np.ndarray, n: int) -> Tensor:
    """inv(matrix) right, by Gauss-Jordan elimination. A positive definite one needs no pivoting."""
    for k, unit in enumerate(np.eye(n)[:, None, :, None]):
        row = matrix[k : k + 1]
        multiples = (matrix @ unit - unit) / (row @ unit)
        own = right[k : k + 1] if isinstance(right, Tensor) else right[:, k : k + 1]
        matrix, right = matrix - multiples * row, right - multiples * own
    return right  # type: ignore[return-value]


def _links(plan: Blueprint) -> np.ndarray:
    """With any payload, as `ArmModel.rollout` has them."""
    bare, *payload = (parameters for parameters, _ in plan.bodies)
    return made_consistent(bare + payload[0], bare) if payload else bare


def step(plan: Blueprint) -> Graph:
    """q, qd, tau, dt -> next_q, next_qd: one step of `ArmModel.rollout`."""
    graph, n, dynamics = Graph("batch"), len(plan.outputs), plan.model.dynamics
    q, qd, tau = (graph.input(name, n) for name in ("q", "qd", "tau"))
    dt, axes, inertia = graph.input("dt", (1, 1)), Signals(n).axes, _links(plan)
    qd = (abs(qd) > 0).choose(qd, 1e-9 * np.arange(1, n + 1))  # the secant needs a speed
    links, speeds = Links(dynamics.chain, q), qd @ axes
    weight = links.torque(inertia, links.lifted)
    sliding = (qd @ np.kron(SHARPNESS, axes)).clip(1)
    coupled = [speeds[n:]] * (n > 1)
    signals = join([q, qd, q * 0, *coupled, sliding, weight * dynamics.rigid])

    network = dynamics.network
    weights = np.concatenate(
        [b.weights[0] / g for b, g in zip(network.blocks, dynamics.rigid, strict=True)]
    )
    nodes = Forward(network, signals).nodes(np.concatenate([b.nodes for b in network.blocks]))
    sums = nodes @ (np.eye(4 * n - 1)[node_slots(network)] * weights[:, None])
    friction = sums[n : 4 * n - 2]
    friction = (friction * speeds < 0).choose(0, friction)  # it only ever dissipates
    bias = links.torque(inertia, links.accelerations(qd, q * 0)) + sums[:n] + friction @ axes.T
    bias = bias + weight * (dynamics.gravity_share - 1)

    # Friction that could reverse an axis within the step is taken implicitly, as damping.
    mass = links.mass_matrix(inertia) + dynamics.rotors[None]
    mobility = (_solved(mass, axes[None], n) * axes[None]).sum().reshape(-1, 3 * n - 2)
    extra = (dt * friction * speeds / (speeds * speeds + 1e-36) - 1 / mobility).at_least(0)
    mass = mass + (extra @ np.einsum("ia,ja->aij", axes, axes).reshape(-1, n * n)).reshape(-1, n, n)
    qdd = _solved(mass, (tau * (1 / dynamics.rigid) - bias).reshape(-1, n, 1), n).reshape(-1, n)
    next_qd = qd + dt * qdd
    graph.output("next_q", q + dt * next_qd, n)
    graph.output("next_qd", next_qd, n)
    return graph
