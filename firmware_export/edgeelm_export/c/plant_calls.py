"""The public C calls of a static or NARX model. Their docstrings go into the header."""

import math
from typing import Any

import numpy as np

from edgeelm.kernels.narx import shift_register
from edgeelm.kernels.narx.shift_register import DelayLine, ShiftRegister
from edgeelm.kernels.network.forward_pass import evaluate
from edgeelm.kernels.rls import learner as learning
from edgeelm.kernels.rls import pacing
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.rls.outlier_gate import OutlierGate
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned
from edgeelm_export.c import fixed_weights
from edgeelm_export.translator.program import Given


class PlantBoard(Struct):
    """Float32 would swallow a small change of a large value, so signals are less an `origin`."""

    fingerprint: int
    samples: int
    skipped: int
    memory: float
    forgets: bool
    learner: Learner
    register: ShiftRegister
    origin: Doubles  # of a NARX model's outputs
    start: Doubles  # its inputs and outputs, until a run tells better

    def __init__(self, model: Any, origin: np.ndarray) -> None:
        """`origin` is what a static model's caller has taken off its inputs."""
        narx = hasattr(model, "inner")
        inner = model.inner if narx else model
        learner, block = inner.core, inner._network.blocks[0]
        super().__init__(learner=learner, memory=learner.memory, forgets=learner.memory < math.inf)
        self.replaced = {pacing.step: learning.step.py_func}
        if len(block.prior) < len(block.nodes):
            fixed_weights.split(learner.network, block.nodes, len(block.prior))
            learner.work = learner.work[: learner.network.work_size]
            self.replaced[evaluate] = fixed_weights.evaluate
        gate, still, first = learner.outlier_gate, learner.standstill, 0
        learner.frozen = learner.paced = gate.holds = False
        gate.skipped = gate.n_held = still.still = 0
        if narx:
            self.register = register = model.new_run()._register
            origin = self.origin = aligned(model.start[model.n_inputs :].astype(np.float32))
            first, register.skipped = len(register.u.past), 0
            self.start = aligned(model.start - np.pad(origin, (model.n_inputs, 0)))
            register.y.past[...] -= np.tile(origin, model.lags)
            register.u.outlier_gate.holds = register.y.outlier_gate.holds = False
            _move(register.y.outlier_gate, origin, 0)
        _move(gate, origin, first)
        if origin.any():
            learner.network.n_scaled = learner.network.n_inputs
        for values in learner.network.centre, still.recent, still.usual, still.anchor:
            values[first : first + len(origin)] -= origin

    def describe(self) -> dict[str, str]:
        """The fields that the caller may use."""
        memory = {"memory": "Roughly how many samples are remembered. You may change it."}
        counts = {"samples": "Learned since init.", "skipped": "Bad samples since init."}
        return counts | (memory if self.forgets else {})

    def calls(self) -> dict[str, Any]:
        if hasattr(self, "register"):
            return {"predict": narx_predict, "step": narx_step, "new_run": new_run}
        return {"predict": predict, "step": step}


def _move(gate: OutlierGate, origin: np.ndarray, first: int) -> None:
    where = slice(first, first + len(origin))
    gate.low[where] -= origin
    gate.high[where] -= origin
    gate.least_width[where] = np.maximum(gate.least_width[where], 0.3 * np.abs(origin))


def predict(board: PlantBoard, x: Given, y: Doubles) -> bool:
    """The outputs `y` for inputs `x`. If those are not finite, it gives the last outputs again, and
    returns false."""
    learner = board.learner
    copy(learner.sample, x, learner.network.n_inputs)
    sane = learning.step(learner, False)
    if sane:
        copy(learner.prediction, learner.fit, learner.network.n_outputs)
    copy(y, learner.prediction, learner.network.n_outputs)
    return sane


def step(board: PlantBoard, x: Given, measured: Given, y: Doubles) -> bool:
    """Predict, then learn from `measured`. Returns whether it did: a bad sample is counted in
    `skipped`."""
    learner, gate = board.learner, board.learner.outlier_gate
    n_inputs, n_outputs, passed = learner.network.n_inputs, learner.network.n_outputs, gate.passed
    copy(learner.sample, x, n_inputs)
    copy(shift(learner.sample, n_inputs), measured, n_outputs)
    learner.sample[n_inputs + n_outputs] = 1.0
    if board.forgets:
        learner.memory = max(2.0, board.memory)
    learning.step(learner, True)
    copy(y, learner.prediction, n_outputs)
    board.samples += gate.passed > passed
    board.skipped = gate.skipped
    return gate.passed > passed


@routine
def _advance(board: PlantBoard, x: Given, measured: Given, y: Doubles, frozen: bool) -> None:
    register, learner = board.register, board.learner
    copy(register.u.new, x, register.u.size)
    for i in range(register.y.size):
        register.y.new[i] = np.nan if measured is None else measured[i] - board.origin[i]
    if board.forgets:
        learner.memory = max(2.0, board.memory)
    learner.frozen = frozen
    shift_register.step(register, learner)
    for i in range(register.y.size):
        y[i] = register.prediction[i] + board.origin[i]


def narx_predict(board: PlantBoard, x: Given, measured: Given, y: Doubles) -> bool:
    """Predict this row's outputs `y` without learning. The next row goes on from `measured`, or if
    that is NULL or bad, from the prediction. Bad inputs are replaced by the last good ones.
    Returns whether `measured` was taken."""
    passed = board.register.y.outlier_gate.passed
    _advance(board, x, measured, y, True)
    return board.register.y.outlier_gate.passed > passed


def narx_step(board: PlantBoard, x: Given, measured: Given, y: Doubles) -> bool:
    """The same, then learn from `measured`. Returns whether it did: all lags must be measured."""
    gate = board.learner.outlier_gate
    passed = gate.passed
    _advance(board, x, measured, y, False)
    board.samples += gate.passed > passed
    board.skipped = board.register.skipped + gate.skipped
    return gate.passed > passed


@routine
def _empty(line: DelayLine, start: Doubles) -> None:
    gate = line.outlier_gate
    for i in range(line.size):
        gate.low[i], gate.high[i] = np.inf, -np.inf
        for lag in range(line.depth):
            line.past[lag * line.size + i] = start[i]
    line.started, gate.passed, gate.n_held = False, 0, 0


def new_run(board: PlantBoard) -> None:
    """Say that the next sample does not follow the last one."""
    _empty(board.register.u, board.start)
    _empty(board.register.y, shift(board.start, board.register.u.size))
    board.register.sound = 0
