"""The graphs of an export: raw units in, raw units out."""

import numpy as np

from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs import arm, lags
from edgeelm_export.graphs.builder import Graph, State, join
from edgeelm_export.graphs.network import Forward
from edgeelm_export.graphs.update import Update, with_given_weights


def inference(plan: Blueprint, learned: bool = False) -> Graph:
    """x [, measured] [, state] -> y [, next_state]. A state of zeros starts a run.

    If `learned`, an arm also takes the `weights` of the learning graph.
    """
    graph, n = Graph("batch"), len(plan.outputs)
    x = graph.input("x", len(plan.inputs), plan.input_type)
    if plan.kind == "static":
        graph.output("y", Forward(plan.network, x).outputs(), n)
    elif plan.kind == "narx":
        measured = graph.input("measured", n)
        state = State(graph, "state", np.float32, lags.initial_state(plan.model))
        register = lags.ShiftRegisterGraph(plan, state, x, measured)
        y = register.finish(Forward(plan.network, register.regressors).outputs())
        state.close()
        graph.output("y", y, n)
    else:
        state = State(graph, "state", np.float32, arm.initial_state(n))
        good = arm.is_plausible(plan, x)
        signals, load = arm.signals(plan, x, state)
        if learned:
            fit = with_given_weights(graph, plan, signals)
        else:
            fit = Forward(plan.network, signals).outputs()
        state.set("torque", load + fit, good)
        state.close(good)
        graph.output("y", state["torque"], n)
    return graph


def learning(plan: Blueprint) -> Graph:
    """x, measured, weight and each state -> y before learning, and each next state."""
    graph, n = Graph(1), len(plan.outputs)
    x = graph.input("x", len(plan.inputs), plan.input_type)
    measured, weight = graph.input("measured", n), graph.input("weight", 1)
    update = Update(graph, plan)
    if plan.kind == "static":
        state = State(graph, "state", np.float32, {"y": np.zeros(n)})
        state.set("y", update.predict(x).cast(np.float32), (abs(x) < LARGEST).all())
        row, y = join([x, measured.cast(x.dtype)]), state["y"].apply("Identity")
        update.learn(row, weight, update.screen(row, weight))
        state.close()
    elif plan.kind == "narx":
        state = State(graph, "state", np.float32, lags.initial_state(plan.model))
        register = lags.ShiftRegisterGraph(plan, state, x, measured)
        y = register.finish(update.predict(register.regressors).cast(np.float32))
        row = join([register.regressors, register.change])
        update.learn(row, weight, update.screen(row, register.sound.choose(weight, 0)))
        state.close()
    else:
        state = State(graph, "state", np.float32, arm.initial_state(n))
        plausible, prior = arm.is_plausible(plan, x), [x[3 * n :]] if plan.model.uses_prior else []
        good = update.screen(plausible.choose(join([x[: 3 * n], measured, *prior]), np.nan), weight)
        signals, load = arm.signals(plan, x, state)
        state.set("torque", load + update.predict(signals).cast(np.float32), plausible)
        update.learn(join([signals, measured - load]), weight, good, measured)
        y = state["torque"]
        state.close(plausible)
    graph.output("y", y, n)
    return graph
