"""An arm's signals as a graph: hysteresis, and rigid-body torque for all links at once."""

import math

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import FOLD, LEAP, PLAYS, SLIDING, SPINNING
from edgeelm.kernels.arm.savitzky_golay import PLAUSIBLE
from edgeelm.models.arm.signals import Signals
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs.builder import State, Tensor, join
from edgeelm_export.graphs.links import Links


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
        dynamics, links = plan.model.dynamics, Links(plan.chain, q)
        motion = links.accelerations(qd, qdd)
        whole = [links.torque(parameters, motion) * gains for parameters, gains in plan.bodies]
        weight = links.torque(plan.bodies[0][0], links.lifted) * dynamics.rigid
        load = known = sum(whole, known)
        if dynamics.physical:
            load = sum(whole[1:], x[3 * n :] + weight if plan.model.uses_prior else weight)
            rotors = qdd @ (dynamics.rotors * dynamics.rigid)
            known = known + rotors + weight * (dynamics.gravity_share - 1)
    coupled = [qd @ axes[:, n:]] if n > 1 else []
    return join([q, qd, qdd, *coupled, state["hysteresis"], load]), known
