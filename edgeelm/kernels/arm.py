"""An arm's step: derive the motion, predict, review the error, learn, and store the sample.

Rows are laid out as in `derivatives`. Three rows of signals are kept apart, each with its own
hysteresis: the newest measured motion, the delayed motion being learned, and the desired motion.
"""

import numpy as np

from edgeelm.kernels.compiler import kernel, routine
from edgeelm.kernels.derivatives import Window, is_plausible, push
from edgeelm.kernels.hysteresis import advance
from edgeelm.kernels.learner import Learner, absorb
from edgeelm.kernels.monitor import Monitor, allow_for_lag, review
from edgeelm.kernels.network import evaluate
from edgeelm.kernels.payload import Payload, take_row, torque_of
from edgeelm.kernels.rigid import Links, fill_regressor
from edgeelm.kernels.screen import Screen, judge, released
from edgeelm.kernels.simd import copy, dot, pointer, shift
from edgeelm.kernels.store import Store, offer, pace
from edgeelm.kernels.structs import Doubles, Struct, aligned, zeros

_FADE = 0.2  # time constant with which a new network takes over the output [s]


class Brain(Struct):
    """What growth replaces: `edgeelm.features.arm.dynamics.Dynamics`, ready to learn."""

    learner: Learner
    has_chain: bool
    weighs: bool  # whether the chain is good enough to estimate a payload on
    links: Links
    tool: int
    inertia: Doubles
    rigid: Doubles

    saved = ("learner", "weighs")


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


class Arm(Struct):
    """Everything that an `ArmModel` computes with."""

    n: int
    n_signals: int
    memory: float  # seconds; infinite to forget nothing
    frozen: bool
    brain: Brain
    window: Window
    screen: Screen
    monitor: Monitor
    payload: Payload
    store: Store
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
    tend_at_time: float  # when `step` next asks Python to look after growth
    tend_at_progress: float

    saved = (
        *("frozen", "brain", "window", "screen", "monitor", "payload", "store", "measured"),
        *("delayed", "desired", "residual", "rows_seen", "unreadable", "desired_at", "elapsed"),
        *("tend_at_time", "tend_at_progress"),
    )

    def __init__(self, brain: Brain, memory: float, payload_links: int) -> None:
        n, n_signals = brain.learner.network.n_outputs, brain.learner.network.n_inputs
        super().__init__(brain.dtype, n=n, n_signals=n_signals, memory=memory, brain=brain)
        self.window, self.monitor, self.store = Window(n), Monitor(n), Store(n, n_signals)
        self.payload = Payload(n, payload_links, self.dtype)
        self.screen = Screen(np.repeat([1.0, 1.0, 10.0, 0.0, 0.0], n), 5 * n + 1)
        self.measured, self.delayed, self.desired = (Track(n, n_signals) for _ in range(3))
        self.sample, self.wanted = zeros((2, 5 * n + 1))
        self.travel, self.residual = zeros(3 * n), zeros(n)
        self.kept = aligned(self.store.rows[0])


@routine
def _predict(arm: Arm, signals: Doubles, prior: Doubles, out: Doubles) -> None:
    """Fill in the load, and leave the nodes in the learner's `work`."""
    n, brain, payload = arm.n, arm.brain, arm.payload
    load = shift(signals, arm.n_signals - n)
    for j in range(n):
        load[j] = prior[j]
    if brain.has_chain:
        fill_regressor(brain.links, signals, shift(signals, n), shift(signals, 2 * n))
        for j in range(n):
            row = shift(brain.links.regressor, j * brain.links.width)
            load[j] += brain.rigid[j] * dot(brain.inertia, row, 10 * n)
            if payload.active or arm.monitor.alarmed:
                take_row(payload, j, row, brain.tool, brain.rigid[j] or 1.0)
                load[j] += torque_of(payload, payload.applied, j)
    evaluate(brain.learner.network, signals, brain.learner.work, brain.learner.fit)
    for j in range(n):
        out[j] = load[j] + brain.learner.fit[j]


@routine
def _follow(arm: Arm, track: Track, row: Doubles) -> None:
    advance(track.signals, row, arm.n, arm.travel)
    _predict(arm, track.signals, shift(row, 4 * arm.n), track.torque)


@routine
def _fade(arm: Arm, track: Track) -> None:
    kept = _FADE / (_FADE + arm.window.period)
    for j in range(arm.n):
        track.torque[j] += track.offset[j]
        track.offset[j] = track.offset[j] * kept if abs(track.offset[j]) > 1e-12 else 0.0


@routine
def _bridge(arm: Arm, track: Track) -> None:
    """Start an output from where it was left before the model changed."""
    if not np.isnan(track.signals[0]):
        _predict(arm, track.signals, shift(track.row, 4 * arm.n), track.offset)
        for j in range(arm.n):
            track.offset[j] = track.torque[j] - track.offset[j]


@routine
def _bridge_desired(arm: Arm) -> None:
    _bridge(arm, arm.desired)
    if arm.rows_seen - arm.desired_at > _FADE / arm.window.period:  # no loop is using it
        for j in range(arm.n):
            arm.desired.offset[j] = 0.0


@routine
def _keep(arm: Arm, row: Doubles, progress: float) -> None:
    n, first_load = arm.n, arm.n_signals - arm.n
    copy(arm.kept, arm.delayed.signals, first_load)
    for j in range(n):
        arm.kept[first_load + j] = row[4 * n + j]
        arm.kept[first_load + n + j] = row[3 * n + j] - row[4 * n + j]
        arm.kept[first_load + 2 * n + j] = torque_of(arm.payload, arm.payload.applied, j)
    arm.kept[first_load + 3 * n] = arm.elapsed
    offer(arm.store, arm.kept, progress)


@routine
def _learn(arm: Arm, row: Doubles, dt: float) -> None:
    """Learn the row that `arm.delayed` has just followed."""
    n, learner, signals = arm.n, arm.brain.learner, arm.delayed.signals
    for j in range(n):
        arm.residual[j] = row[3 * n + j] - arm.delayed.torque[j]
        signals[arm.n_signals + j] = row[3 * n + j] - signals[arm.n_signals - n + j]
    progress = pace(arm.store, row, n, dt)
    weighs = arm.brain.has_chain != 0 and arm.brain.weighs != 0 and not arm.frozen
    if review(arm.monitor, arm.payload, weighs, arm.residual, row, dt, progress) and not arm.frozen:
        signals[arm.n_signals + n] = dt
        learner.memory = max(arm.memory / dt, 2.0)
        absorb(learner, signals, np.bool_(True))
        _keep(arm, row, progress)


@kernel(_nrt=False)
def step(arm: Arm, online: bool) -> bool:
    """Take `arm.sample`; unless `online`, only store it. Returns whether growth needs tending."""
    n, window, measured, delayed = arm.n, arm.window, arm.measured, arm.delayed
    arm.rows_seen += 1
    if not is_plausible(arm.sample, n):
        arm.unreadable += 1
        return False
    ready = push(window, arm.sample, measured.row, delayed.row)
    dt = min(max(window.period, 1e-6), 10.0)
    arm.elapsed += dt
    count = judge(arm.screen, delayed.row) if ready else 0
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
        row = released(arm.screen, delayed.row, count, index)
        if online:
            _follow(arm, delayed, row)
            _learn(arm, row, dt)
        else:
            advance(delayed.signals, row, n, arm.travel)
            _keep(arm, row, pace(arm.store, row, n, dt))
    if count == 1 and window.has_speed and window.has_acceleration:
        copy(measured.torque, delayed.torque, n)
    _fade(arm, measured)
    if arm.payload.changes != changes:
        _bridge_desired(arm)
    return arm.elapsed >= arm.tend_at_time or arm.store.progress >= arm.tend_at_progress


@kernel(_nrt=False)
def torque(arm: Arm) -> None:
    """Feed-forward for the desired motion in `arm.wanted`."""
    if is_plausible(arm.wanted, arm.n):
        copy(arm.desired.row, arm.wanted, 5 * arm.n + 1)
        _follow(arm, arm.desired, arm.wanted)
        _fade(arm, arm.desired)
        arm.desired_at = arm.rows_seen


@kernel(_nrt=False)
def bridge(arm: Arm) -> None:
    """After a change of brain, start each output that is in use from where the old one left it."""
    _bridge(arm, arm.measured)
    _bridge_desired(arm)


@kernel(nogil=True)
def step_rows(arm: Arm, rows: np.ndarray, online: bool, out: np.ndarray) -> tuple[int, bool]:
    """Step until growth needs tending. Returns how many rows were taken, and whether it does."""
    for r in range(len(rows)):
        for i in range(5 * arm.n + 1):
            arm.sample[i] = rows[r, i]
        tend = step(arm, online)
        for j in range(arm.n):
            out[r, j] = arm.measured.torque[j]
        if tend and online:
            return r + 1, True
    return len(rows), False


@kernel(nogil=True)
def predict_rows(arm: Arm, track: Track, rows: np.ndarray, out: np.ndarray) -> None:
    """Frozen torque along `track` for complete rows. Those that are not plausible are left."""
    for r in range(len(rows)):
        if is_plausible(pointer(rows[r]), arm.n):
            _follow(arm, track, pointer(rows[r]))
            for j in range(arm.n):
                out[r, j] = track.torque[j]
