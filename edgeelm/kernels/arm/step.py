"""An arm's step: derive the motion, predict, review the error, learn, and store the sample.

Rows are laid out as in `derivatives`. Three rows of signals are kept apart, each with its own
hysteresis: the newest measured motion, the delayed motion being learned, and the desired motion.
"""

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import advance
from edgeelm.kernels.arm.inverse_dynamics import (
    PackedDynamics,
    add_rigid_torque,
    fill_link_regressor,
    regressor_row,
    torque_gain,
)
from edgeelm.kernels.arm.monitor import Monitor, allow_for_lag, review
from edgeelm.kernels.arm.payload_estimation import PayloadFilter, take_row, torque_of
from edgeelm.kernels.arm.rows import prior_of, row_size, tau_of
from edgeelm.kernels.arm.sample_buffer import SampleBuffer, excitation_increment, offer
from edgeelm.kernels.arm.savitzky_golay import Window, is_plausible, push
from edgeelm.kernels.network.forward_pass import evaluate
from edgeelm.kernels.rls.learner import absorb
from edgeelm.kernels.rls.outlier_gate import OutlierGate, accept, released
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import copy, pointer, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, zeros

_FADE = 0.2  # time constant with which a new network takes over the output [s]


class Track(Struct):
    """One motion followed through time."""

    row: Doubles
    signals: Doubles
    torque: Doubles
    offset: Doubles  # the last network's output less this one's, fading

    saved = ("row", "signals", "torque", "offset")

    def __init__(self, n: int, n_signals: int) -> None:
        super().__init__(row=zeros(5 * n + 1), signals=zeros(n_signals + n + 2))
        self.torque, self.offset = zeros((2, n))
        self.signals[:n] = np.nan


class ArmCore(Struct):
    """Everything that an `ArmModel` computes with."""

    n: int
    n_signals: int
    memory: float  # seconds; infinite to forget nothing
    frozen: bool
    dynamics: PackedDynamics
    window: Window
    outlier_gate: OutlierGate
    monitor: Monitor
    payload: PayloadFilter
    sample_buffer: SampleBuffer
    measured: Track
    delayed: Track
    desired: Track
    sample: Doubles  # the row that the caller gave to `step`
    wanted: Doubles  # and to `torque`
    residual: Doubles  # of the delayed sample, before it was learned
    kept: Doubles
    travel: Doubles
    rows_seen: int
    unreadable: int
    desired_at: int  # `rows_seen` at the last call of `torque`
    elapsed: float
    poll_at_time: float  # when `step` next asks Python to look after growth
    poll_at_excitation: float

    saved = (
        *("frozen", "dynamics", "window", "outlier_gate", "monitor", "payload", "sample_buffer"),
        *("measured", "delayed", "desired", "residual", "rows_seen", "unreadable", "desired_at"),
        *("elapsed", "poll_at_time", "poll_at_excitation"),
    )

    def __init__(self, dynamics: PackedDynamics, memory: float, payload_links: int) -> None:
        n, n_signals = dynamics.learner.network.n_outputs, dynamics.learner.network.n_inputs
        super().__init__(dynamics.dtype, n=n, n_signals=n_signals, memory=memory, dynamics=dynamics)
        self.window, self.monitor, self.sample_buffer = (
            Window(n),
            Monitor(n),
            SampleBuffer(n, n_signals),
        )
        self.payload = PayloadFilter(n, payload_links, self.dtype)
        self.outlier_gate = OutlierGate(np.repeat([1.0, 1.0, 10.0, 0.0, 0.0], n), 5 * n + 1)
        self.measured, self.delayed, self.desired = (Track(n, n_signals) for _ in range(3))
        self.sample, self.wanted = zeros((2, 5 * n + 1))
        self.travel, self.residual = zeros(3 * n), zeros(n)
        self.kept = aligned(self.sample_buffer.rows[0])


@routine
def _predict(arm: ArmCore, signals: Doubles, prior: Doubles, out: Doubles) -> None:
    """Fill in the load, and leave the nodes in the learner's `work`."""
    n, dynamics, payload = arm.n, arm.dynamics, arm.payload
    load = shift(signals, arm.n_signals - n)
    for j in range(n):
        load[j] = prior[j]
    if dynamics.has_chain:
        add_rigid_torque(dynamics, signals, load)
    if dynamics.has_chain and (payload.active or arm.monitor.alarmed):
        fill_link_regressor(dynamics, signals)
        for j in range(n):
            row, gain = regressor_row(dynamics, j), torque_gain(dynamics, j)
            take_row(payload, j, row, dynamics.tool, gain)
            load[j] += torque_of(payload, payload.applied, j)
    evaluate(dynamics.learner.network, signals, dynamics.learner.work, dynamics.learner.fit)
    for j in range(n):
        out[j] = load[j] + dynamics.learner.fit[j]


@routine
def _follow(arm: ArmCore, track: Track, row: Doubles) -> None:
    advance(track.signals, row, arm.n, arm.travel)
    _predict(arm, track.signals, prior_of(row, arm.n), track.torque)


@routine
def _fade(arm: ArmCore, track: Track) -> None:
    kept = _FADE / (_FADE + arm.window.period)
    for j in range(arm.n):
        track.torque[j] += track.offset[j]
        track.offset[j] = track.offset[j] * kept if abs(track.offset[j]) > 1e-12 else 0.0


@routine
def _bridge(arm: ArmCore, track: Track) -> None:
    """Start an output from where it was left before the model changed."""
    if not np.isnan(track.signals[0]):
        _predict(arm, track.signals, prior_of(track.row, arm.n), track.offset)
        for j in range(arm.n):
            track.offset[j] = track.torque[j] - track.offset[j]


@routine
def _bridge_desired(arm: ArmCore) -> None:
    _bridge(arm, arm.desired)
    if arm.rows_seen - arm.desired_at > _FADE / arm.window.period:  # no loop is using it
        for j in range(arm.n):
            arm.desired.offset[j] = 0.0


@routine
def _keep(arm: ArmCore, row: Doubles, excitation: float) -> None:
    n, first_load = arm.n, arm.n_signals - arm.n
    copy(arm.kept, arm.delayed.signals, first_load)
    for j in range(n):
        arm.kept[first_load + j] = prior_of(row, n)[j]
        arm.kept[first_load + n + j] = tau_of(row, n)[j] - prior_of(row, n)[j]
        arm.kept[first_load + 2 * n + j] = torque_of(arm.payload, arm.payload.applied, j)
    arm.kept[first_load + 3 * n] = arm.elapsed
    offer(arm.sample_buffer, arm.kept, excitation)


@routine
def _learn(arm: ArmCore, row: Doubles, dt: float) -> None:
    """Learn the row that `arm.delayed` has just followed."""
    n, learner, signals = arm.n, arm.dynamics.learner, arm.delayed.signals
    for j in range(n):
        arm.residual[j] = tau_of(row, n)[j] - arm.delayed.torque[j]
        signals[arm.n_signals + j] = tau_of(row, n)[j] - signals[arm.n_signals - n + j]
    excitation = excitation_increment(arm.sample_buffer, row, n, dt)
    weighs = arm.dynamics.has_chain != 0 and arm.dynamics.weighs != 0 and not arm.frozen
    if (
        review(arm.monitor, arm.payload, weighs, arm.residual, row, dt, excitation)
        and not arm.frozen
    ):
        signals[arm.n_signals + n] = dt
        learner.memory = max(arm.memory / dt, 2.0)
        absorb(learner, signals, np.bool_(True))
        _keep(arm, row, excitation)


@kernel(_nrt=False)
def step(arm: ArmCore, online: bool) -> bool:
    """Take `arm.sample`; unless `online`, only store it. Returns whether growth needs tending."""
    n, window, measured, delayed = arm.n, arm.window, arm.measured, arm.delayed
    arm.rows_seen += 1
    if not is_plausible(arm.sample, n):
        arm.unreadable += 1
        return False
    ready = push(window, arm.sample, measured.row, delayed.row)
    dt = min(max(window.period, 1e-6), 10.0)
    arm.elapsed += dt
    count = accept(arm.outlier_gate, delayed.row) if ready else 0
    changes = arm.payload.changes
    if window.count == 1:
        arm.monitor.since_break = 0
    if online and ready:
        allow_for_lag(arm.monitor, window)
    if online and not (count == 1 and window.has_speed and window.has_acceleration):
        _follow(arm, measured, measured.row)
    else:
        advance(measured.signals, measured.row, n, arm.travel)
    for index in range(count):
        row = released(arm.outlier_gate, delayed.row, count, index)
        if online:
            _follow(arm, delayed, row)
            _learn(arm, row, dt)
        else:
            advance(delayed.signals, row, n, arm.travel)
            _keep(arm, row, excitation_increment(arm.sample_buffer, row, n, dt))
    if count == 1 and window.has_speed and window.has_acceleration:
        copy(measured.torque, delayed.torque, n)
    _fade(arm, measured)
    if arm.payload.changes != changes:
        _bridge_desired(arm)
    return arm.elapsed >= arm.poll_at_time or arm.sample_buffer.excitation >= arm.poll_at_excitation


@kernel(_nrt=False)
def torque(arm: ArmCore) -> None:
    """Feed-forward for the desired motion in `arm.wanted`."""
    if is_plausible(arm.wanted, arm.n):
        copy(arm.desired.row, arm.wanted, row_size(arm.n))
        _follow(arm, arm.desired, arm.wanted)
        _fade(arm, arm.desired)
        arm.desired_at = arm.rows_seen


@kernel(_nrt=False)
def bridge(arm: ArmCore) -> None:
    """After a change of brain, start each output that is in use from where the old one left it."""
    _bridge(arm, arm.measured)
    _bridge_desired(arm)


@kernel(nogil=True)
def step_rows(arm: ArmCore, rows: np.ndarray, online: bool, out: np.ndarray) -> tuple[int, bool]:
    """Step until growth needs tending. Returns how many rows were taken, and whether it does."""
    for r in range(len(rows)):
        for i in range(row_size(arm.n)):
            arm.sample[i] = rows[r, i]
        poll = step(arm, online)
        for j in range(arm.n):
            out[r, j] = arm.measured.torque[j]
        if poll and online:
            return r + 1, True
    return len(rows), False


@kernel(nogil=True)
def predict_rows(arm: ArmCore, track: Track, rows: np.ndarray, out: np.ndarray) -> None:
    """Frozen torque along `track` for complete rows. Those that are not plausible are left."""
    for r in range(len(rows)):
        if is_plausible(pointer(rows[r]), arm.n):
            _follow(arm, track, pointer(rows[r]))
            for j in range(arm.n):
                out[r, j] = track.torque[j]
