"""An arm's signals as a graph: hysteresis, and rigid-body torque for all links at once."""

import math

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import FOLD, LEAP, PLAYS, SLIDING, SPINNING
from edgeelm.kernels.arm.savitzky_golay import PLAUSIBLE
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain
from edgeelm.robot.pseudo_inertia import pseudo_inertia
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs.builder import State, Tensor, join


def initial_state(n: int) -> dict[str, np.ndarray]:
    sizes = {"started": 1, "q": n, "hysteresis": len(PLAYS) * Signals(n).n_axes, "torque": n}
    return {name: np.zeros(size) for name, size in sizes.items()}


def bounds(plan: Blueprint) -> np.ndarray:
    return np.repeat(PLAUSIBLE, len(plan.outputs))[: len(plan.inputs)]


def is_plausible(plan: Blueprint, x: Tensor) -> Tensor:
    return (abs(x) < bounds(plan)).all()


def wrapped(angle: Tensor, span: float = 2 * math.pi) -> Tensor:
    return angle - (angle * (1 / span) + 0.5).apply("Floor") * span


def signals(plan: Blueprint, x: Tensor, state: State) -> tuple[Tensor, Tensor]:
    """The network's inputs, and the torque beside its own. Moves the hysteresis in `state`."""
    n = len(plan.outputs)
    q, qd, qdd = (x[i * n : (i + 1) * n] for i in range(3))
    q, axes = wrapped(q, FOLD), Signals(n).axes
    each_state = np.tile(axes, len(PLAYS))

    travel = wrapped(q - state["q"])
    farthest = abs(travel).apply("ReduceMax", axes=[1])
    sliding, before = qd @ (each_state / SLIDING), state["hysteresis"]
    finest = before[np.tile(np.arange(axes.shape[1]), len(PLAYS))]
    turned = ~(farthest > 0) & (abs(sliding) > 1) & ~(sliding * finest > 0)
    afresh = (farthest > LEAP) | (state["started"] < 0.5) | turned
    afresh = afresh | (abs(sliding) > SPINNING / SLIDING)
    moved = before + travel @ (each_state / np.repeat(PLAYS, axes.shape[1]))
    state.set("hysteresis", afresh.choose(sliding, moved).clip(1))
    state.set("started", state["started"].at_least(1))
    state.set("q", q)

    load = known = x[3 * n :] if plan.model.uses_prior else q * 0
    if plan.chain is not None and plan.bodies:
        dynamics, T = plan.model.dynamics, plan.chain.transmission
        weight, *whole = _rigid_torques(plan.chain, plan.bodies, q @ T.T, qd @ T.T, qdd @ T.T)
        load = known = sum(whole, known)
        if dynamics.physical:
            load = sum(whole[1:], x[3 * n :] + weight if plan.model.uses_prior else weight)
            rotors = qdd @ (dynamics.rotors * dynamics.rigid)
            known = known + rotors + weight * (dynamics.gravity_share - 1)
    coupled = [qd @ axes[:, n:]] if n > 1 else []
    return join([q, qd, qdd, *coupled, state["hysteresis"], load]), known


def _local_poses(chain: Chain) -> np.ndarray:
    """(4, 2, n + 1, 4, 4): the terms in 1, cos q, sin q and q of each link's pose in its parent.

    Beside each pose is its inverse transposed, which multiplies along the chain in the same
    order. The last link is the base.
    """
    n = len(chain.names)
    terms = np.zeros((4, 2, n + 1, 4, 4))
    terms[0, :, n] = np.eye(4)
    for i in range(n):
        placed, joint = np.eye(4), np.zeros((4, 2, 4, 4))
        placed[:3, :3], placed[:3, 3] = chain.rotation[i], chain.translation[i]
        if chain.prismatic[i]:
            joint[0], joint[3, 0, 2, 3], joint[3, 1, 3, 2] = np.eye(4), 1, -1
        else:
            joint[0], joint[1] = np.diag([0, 0, 1, 1]), np.diag([1, 1, 0, 0])
            joint[2, :, 1, 0], joint[2, :, 0, 1] = 1, -1
        terms[:, :, i] = np.array([placed, np.linalg.inv(placed).T]) @ joint
    return terms


def _rigid_torques(
    chain: Chain, bodies: list[tuple[np.ndarray, np.ndarray]], q: Tensor, qd: Tensor, qdd: Tensor
) -> list[Tensor]:
    """The first body's weight, then each one's whole torque.

    This is inverse dynamics in 4 x 4 matrices in the base frame, where sums replace the recursion.
    """
    n, terms = len(chain.names), _local_poses(chain)
    own = np.zeros((3, n, *terms.shape[1:]))
    for i in range(n):
        own[:, i, :, i] = terms[1:, :, i]
    trigonometry = join([q.apply("Cos"), q.apply("Sin"), q])
    poses = trigonometry.apply("Gemm", own.reshape(3 * n, -1), terms[0].ravel())
    poses = poses.reshape(-1, 2 * n + 2, 4, 4)
    above = np.append(chain.parent % (n + 1), n)
    while (above < n).any():  # each turn doubles the stretch of chain that a pose spans
        poses, above = poses[np.append(above, above + n + 1)] @ poses, above[above]
    pose, inverse = poses[:n], poses[n + 1 : 2 * n + 1].apply("Transpose", perm=[0, 1, 3, 2])

    carried, generators = np.eye(n), np.zeros((n, 4, 4))
    for i, parent in enumerate(chain.parent):
        carried[i] += carried[parent] if parent >= 0 else 0
        generators[i, 2, 3] = chain.prismatic[i]
        generators[i, [1, 0], [0, 1]] = (0, 0) if chain.prismatic[i] else (1, -1)

    def summed(over: np.ndarray, matrices: Tensor) -> Tensor:
        return (over[None] @ matrices.reshape(-1, n, 16)).reshape(-1, n, 4, 4)

    twist = pose @ generators[None] @ inverse
    rate = twist * qd.reshape(-1, n, 1, 1)
    velocity, weight = summed(carried, rate), np.zeros((4, 4))
    weight[:3, 3] = -chain.gravity
    change = twist * qdd.reshape(-1, n, 1, 1) + velocity @ rate - rate @ velocity
    acceleration = (summed(carried, change) + velocity @ velocity + weight) @ pose
    transposed, torques = pose.apply("Transpose", perm=[0, 1, 3, 2]), []
    lifted = weight[None, None] @ pose
    for motion, (parameters, gains) in [(lifted, bodies[0]), *((acceleration, b) for b in bodies)]:
        force = motion @ pseudo_inertia(parameters)[None] @ transposed
        power = (twist * summed(carried.T, force)).reshape(-1, n, 16).sum(2).reshape(-1, n)
        torques.append(power @ (chain.transmission * gains))
    return torques
