"""`ServoModel.setpoint` as a graph; `edgeelm.kernels.servo` has the equations."""

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import LEAP
from edgeelm.kernels.servo.backlash import SETTLED, SLIDING, Backlash
from edgeelm.models.servo import ServoModel
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs import arm
from edgeelm_export.graphs.builder import Graph, State, Tensor, join
from edgeelm_export.graphs.links import Links
from edgeelm_export.graphs.network import Forward


def setpoints(model: ServoModel) -> Graph:
    """x (q, qd, qdd), state -> y, next_state. A state of zeros starts a run."""
    plan, graph, n = Blueprint.of(model.arm), Graph("batch"), model.n_joints
    scale, zero, stiffness = map(model.each, ("scale", "zero", "stiffness"))
    period, x = model.arm.core.window.period, graph.input("x", 3 * n)
    own = dict.fromkeys(("pose", "acceleration", "side"), np.zeros(n))
    state = State(graph, "state", np.float32, arm.initial_state(n) | own)
    q, qd, qdd = x[:n] * scale + zero, x[n : 2 * n] * scale, x[2 * n :] * scale
    follows = (state["started"] > 0.5) & ~(abs(q - state["pose"]) > LEAP).any()
    jerk = follows.choose((qdd - state["acceleration"]) * (1 / period), 0)

    def ahead(t: float) -> list[Tensor]:
        return [
            q + t * (qd + t * (qdd / 2 + jerk * (t / 6))),
            qd + t * (qdd + jerk * (t / 2)),
            qdd + t * jerk,
        ]

    signals, load = arm.signals(plan, join(ahead(model.delay + model.arm.delay)), state)
    motion = ahead(model.delay)
    correction = motion[0] - q + (load + Forward(plan.network, signals).outputs()) / stiffness
    gear = {
        key: np.array([getattr(j.backlash, key) for j in model.core.joints])
        for key in Backlash.saved
    }
    if gear["offset"].any() and plan.chain is not None:
        links, dynamics = Links(plan.chain, motion[0]), model.arm.dynamics
        lifted = links.accelerations(*motion[1:]) + links.lifted * (dynamics.gravity_share - 1)
        pull = links.torque(dynamics.inertia.reshape(-1, 10), lifted) * (dynamics.rigid / stiffness)
        pull += motion[2] * gear["inertia"] + motion[1] * gear["damping"]
        pull += (motion[1] / SLIDING).apply("Tanh") * gear["friction"]
        dt, towards = (
            follows.choose(pull * 0 + period, SETTLED),
            (pull > 0).choose(pull * 0 + 1, -1),
        )
        kept = (abs(pull) * dt / -gear["impulse"]).apply("Exp")
        side = towards + (state["side"] - towards) * kept
        crossing = follows.choose((side - state["side"]) * (gear["crossing"] / period), 0)
        correction += side * gear["offset"] + crossing
        state.set("side", side)
    limit, good = model.limit * scale, arm.is_plausible(plan, x)
    correction = correction.at_most(limit).at_least(-limit) * (model.trust / scale)
    state.set("torque", x[:n] + correction, good)  # the last output, which a bad input gets again
    state.set("pose", q)
    state.set("acceleration", qdd)
    state.close(good)
    graph.output("y", state["torque"], n)
    return graph
