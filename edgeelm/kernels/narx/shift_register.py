"""The shift register in front of a NARX network, laid out as `edgeelm.models.narx.lags` says."""

import numpy as np

from edgeelm.kernels.network.forward_pass import LARGEST, PackedNetwork, evaluate
from edgeelm.kernels.rls import pacing
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.rls.outlier_gate import OutlierGate, accept
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import pointer, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros


class DelayLine(Struct):
    """The last `depth` values of `size` signals, newest first."""

    size: int
    depth: int
    past: Doubles
    new: Doubles
    outlier_gate: OutlierGate
    started: bool

    saved = ("past", "outlier_gate", "started")

    def __init__(self, start: np.ndarray, depth: int, usual_width: np.ndarray) -> None:
        size = len(start)
        super().__init__(size=size, depth=depth, past=zeros(depth * size), new=zeros(size))
        self.past[:] = np.tile(start, depth)
        self.outlier_gate = OutlierGate(usual_width, size)


class ShiftRegister(Struct):
    """Tapped delay lines of inputs and outputs. `sound` counts their measured rows since a gap."""

    u: DelayLine
    y: DelayLine
    prediction: Doubles
    sound: int
    samples: int
    skipped: int

    saved = ("u", "y", "sound", "samples", "skipped")


@routine
def _push(line: DelayLine, values: Doubles, measured: bool) -> None:
    """The first measured values fill the line, as if the signal had rested there."""
    past, size = line.past, line.size
    for i in range(line.depth * size - 1, size - 1, -1):
        past[i] = past[i - size] if line.started or not measured else values[i % size]
    for i in range(size):
        past[i] = values[i]
    line.started |= measured


@routine
def _take_inputs(register: ShiftRegister, x: Doubles) -> bool:
    """Shift in `u.new`, or the last inputs again if it is bad, and write the regressors to `x`."""
    u, y = register.u, register.y
    good = accept(u.outlier_gate, u.new) > 0
    _push(u, u.new if good else u.past, good)
    first = u.depth * u.size
    for i in range(first):
        x[i] = u.past[i]
    for i in range(y.size):
        x[first + i] = y.past[i]
    for i in range(y.size, y.depth * y.size):
        x[first + i] = y.past[i - y.size] - y.past[i]
    return good


@routine
def _take_outputs(register: ShiftRegister, change: Doubles, good: bool) -> None:
    """Finish the prediction, then shift in `y.new`, or the prediction if that is not good."""
    y, prediction = register.y, register.prediction
    for i in range(y.size):
        prediction[i] = min(max(y.past[i] + change[i], -LARGEST / 2), LARGEST / 2)
    _push(y, y.new if good else prediction, good)


@kernel(_nrt=False)
def step(register: ShiftRegister, learner: Learner) -> None:
    """Predict for `u.new`, then learn from `y.new` if it and all the lags are measured."""
    y, target = register.y, shift(learner.sample, learner.network.n_inputs)
    good_inputs = _take_inputs(register, learner.sample)
    good_outputs = accept(y.outlier_gate, y.new) > 0
    register.sound = register.sound + 1 if good_inputs and good_outputs else 0
    if not learner.frozen:
        register.samples += register.sound > 0
        register.skipped += register.sound == 0
    for i in range(y.size):
        target[i] = y.new[i] - y.past[i]
    target[y.size] = register.sound > y.depth
    pacing.step(learner, np.bool_(True))
    _take_outputs(register, learner.prediction, good_outputs)


@kernel(nogil=True)
def step_rows(register: ShiftRegister, learner: Learner, U: np.ndarray, Y: np.ndarray) -> None:
    """Learn each row in turn."""
    for row in range(len(U)):
        for i in range(register.u.size):
            register.u.new[i] = U[row, i]
        for i in range(register.y.size):
            register.y.new[i] = Y[row, i]
        step(register, learner)


@kernel(nogil=True)
def run_rows(
    register: ShiftRegister,
    network: PackedNetwork,
    work: np.ndarray,
    scratch: np.ndarray,
    U: np.ndarray,
    Y: np.ndarray,
    echo: bool,
    out: np.ndarray,
) -> None:
    """Predict each row, from measured outputs while Y lasts. With `echo`, those are returned."""
    x, change, y = pointer(scratch), shift(pointer(scratch), network.n_inputs), register.y
    for row in range(len(U)):
        for i in range(register.u.size):
            register.u.new[i] = U[row, i]
        _take_inputs(register, x)
        evaluate(network, x, pointer(work), change)
        good = False
        if row < len(Y):
            for i in range(y.size):
                y.new[i] = Y[row, i]
            good = accept(y.outlier_gate, y.new) > 0
        _take_outputs(register, change, good)
        for i in range(y.size):
            out[row, i] = y.past[i] if echo else register.prediction[i]
