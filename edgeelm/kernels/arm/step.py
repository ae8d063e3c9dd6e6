"""An arm's step: derive the motion, predict, review the error, learn, and store the sample.

Rows are laid out as in `rows`. Three rows of signals are kept apart, each with its own
hysteresis: the newest measured motion, the delayed motion being learned, and the desired motion.
"""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore, Track
from edgeelm.kernels.arm.external_torque import explain_external
from edgeelm.kernels.arm.fault_detection import report_fault
from edgeelm.kernels.arm.friction_hysteresis import advance
from edgeelm.kernels.arm.inverse_dynamics import (
    add_body_torque,
    add_rigid_torque,
    fill_body_regressor,
)
from edgeelm.kernels.arm.payload_estimation import carried
from edgeelm.kernels.arm.rehoming import is_fresh_jump, jumps_again, note_jumps, start_search
from edgeelm.kernels.arm.residual_statistics import RAW, THRESHOLD, allow_for_lag, median
from edgeelm.kernels.arm.rest_contact import SETTLING, follow_pose
from edgeelm.kernels.arm.rows import prior_of, qd_of, row_size, tau_of, time_of
from edgeelm.kernels.arm.sample_buffer import CAPACITY, excitation_increment, offer
from edgeelm.kernels.arm.savitzky_golay import is_plausible, newest_row, push, row_ago, torque_ago
from edgeelm.kernels.arm.signal_checks import check_speeds, check_torques, forget_slip
from edgeelm.kernels.arm.supervisor import review, take_back_zeros
from edgeelm.kernels.arm.supervisor_state import LEARNING, UNREADABLE
from edgeelm.kernels.arm.transitions import end_trial, is_learned
from edgeelm.kernels.arm.undo import take_all
from edgeelm.kernels.network.forward_pass import evaluate
from edgeelm.kernels.rls.learner import absorb
from edgeelm.kernels.rls.outlier_gate import accept, released
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import copy, pointer, shift
from edgeelm.kernels.runtime.structs import Doubles

_LONGEST_TURN = 0.0101  # every joint learns at least this often [s]
_FADE = 0.2  # time constant with which a new network takes over the output [s]
_HEADROOM = 2.0  # the largest feed-forward, over the largest torque that the joint has needed


@routine
def _predict(arm: ArmCore, signals: Doubles, prior: Doubles, out: Doubles, judged: bool) -> None:
    """Fill in the load, and leave the nodes in the learner's `work`.

    A sample that is to be `judged` leaves the payload's regressor too, if the supervisor needs it.
    """
    n, dynamics, payload = arm.n, arm.dynamics, arm.payload
    load = shift(signals, arm.n_signals - n)
    for j in range(n):
        load[j] = prior[j]
    if dynamics.has_chain:
        add_rigid_torque(dynamics, signals, load)
        suspected = arm.supervisor.alarmed != 0 or arm.supervisor.provisional != 0
        for link in range(payload.links if payload.active or (judged and suspected) else 0):
            if judged:
                part = shift(payload.regressor, 10 * link)
                fill_body_regressor(dynamics, dynamics.tool - link, part, payload.stride)
            else:
                body = shift(payload.applied, 10 * link)
                add_body_torque(dynamics, dynamics.tool - link, body, load)
        for j in range(n if judged else 0):
            load[j] += carried(payload, j)
    evaluate(dynamics.learner.network, signals, dynamics.learner.work, dynamics.learner.fit)
    for j in range(n):
        out[j] = load[j] + dynamics.beside_load[j] + dynamics.learner.fit[j]


@routine
def _advance(arm: ArmCore, track: Track, row: Doubles) -> None:
    copy(arm.motion, row, 3 * arm.n)
    for j in range(arm.n):
        arm.motion[j] -= arm.zero[j]
    advance(track.signals, arm.motion, arm.n, arm.travel)


@routine
def _follow(arm: ArmCore, track: Track, row: Doubles, judged: bool) -> None:
    _advance(arm, track, row)
    _predict(arm, track.signals, prior_of(row, arm.n), track.torque, judged)


@routine
def predict_afresh(arm: ArmCore, track: Track) -> None:
    """Predict `track.row` with no history: each hysteresis state is what its speed would leave."""
    track.signals[0] = np.nan
    _follow(arm, track, track.row, False)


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
        _predict(arm, track.signals, prior_of(track.row, arm.n), track.offset, False)
        for j in range(arm.n):
            track.offset[j] = track.torque[j] - track.offset[j]


@routine
def _bridge_desired(arm: ArmCore) -> None:
    _bridge(arm, arm.desired)
    if arm.rows_seen - arm.desired_at > _FADE / arm.window.period:  # no loop is using it
        for j in range(arm.n):
            arm.desired.offset[j] = 0.0


@routine
def store_sample(arm: ArmCore, row: Doubles, excitation: float) -> None:
    n, first_load = arm.n, arm.n_signals - arm.n
    copy(arm.kept, arm.delayed.signals, first_load)
    for j in range(n):
        arm.kept[first_load + j] = prior_of(row, n)[j]
        arm.kept[first_load + n + j] = tau_of(row, n)[j] - prior_of(row, n)[j]
        arm.kept[first_load + 2 * n + j] = carried(arm.payload, j)
    arm.kept[first_load + 3 * n] = arm.elapsed
    offer(arm.sample_buffer, arm.kept, excitation)


@routine
def _causing_torque(arm: ArmCore, j: int, own: float) -> float:
    """The torque from a delay ago, which caused the motion of the row whose torque is `own`.

    A spike is judged once, with its own row, since that is the row that would be stored.
    """
    window, gate, delay = arm.window, arm.outlier_gate, arm.dynamics.delay
    cause, period = torque_ago(window, j, delay), window.period
    if arm.supervisor.armed:
        most = THRESHOLD[RAW] * np.sqrt(arm.supervisor.statistics.variance[j])
        last, older = torque_ago(window, j, period), torque_ago(window, j, 2.0 * period)
        if abs(own - median(own, last, older)) > most + 2.0 * abs(last - older):
            return own
        newer = torque_ago(window, j, delay - 2.0 * period)
        steady = median(cause, newer, torque_ago(window, j, delay + 2.0 * period))
        cause = steady if abs(cause - steady) > 0.5 * most else cause
    return cause if gate.low[3 * arm.n + j] <= cause <= gate.high[3 * arm.n + j] else own


@routine
def _learn(arm: ArmCore, row: Doubles, dt: float) -> None:
    """Learn the row that `arm.delayed` has just followed."""
    n, learner, signals = arm.n, arm.dynamics.learner, arm.delayed.signals
    for j in range(n):
        measured = tau_of(row, n)[j]
        if arm.dynamics.delay != 0.0:
            measured = _causing_torque(arm, j, measured)
        arm.residual[j] = measured - arm.delayed.torque[j]
        signals[arm.n_signals + j] = arm.residual[j] + learner.fit[j]
    excitation = excitation_increment(arm.sample_buffer, row, n, dt)
    if (not arm.supervisor.armed or review(arm, row, dt, excitation)) and not arm.frozen:
        signals[arm.n_signals + n] = dt
        learner.memory = max(arm.memory / dt, 2.0)
        absorb(learner, signals)
        arm.learned += 1
        store_sample(arm, row, excitation)


@routine
def _check_signals(arm: ArmCore) -> None:
    """Check `arm.sample` against the row before it, which is still the window's newest."""
    supervisor, window, search = arm.supervisor, arm.window, arm.supervisor.zero_search
    faulty, parked = supervisor.fault > UNREADABLE, supervisor.rest.parked != 0
    check_torques(supervisor.checks, arm.sample, faulty, parked)
    before, n = newest_row(window), arm.n
    pause = time_of(arm.sample, n) - time_of(before, n)
    if window.count == 0 or not -window.period < pause < SETTLING:  # a new run
        supervisor.contact.unsettled = 2.0 * SETTLING
        forget_slip(supervisor.checks)
        if not is_fresh_jump(search):
            start_search(search, False)
    elif 0.0 <= pause <= 2.5 * window.period:
        if window.has_speed:
            check_speeds(supervisor.checks, before, arm.sample)
        speeds, variance = qd_of(arm.measured.row, n), supervisor.checks.slip_variance
        if window.count > 2 and note_jumps(search, before, speeds, arm.sample, variance, pause):
            if jumps_again(search) and not arm.frozen:
                take_back_zeros(arm)
            if supervisor.checks.lasting:  # a dead signal's jump says nothing of its zero
                start_search(search, False)
    window.unusual = faulty or parked or supervisor.checks.slipping != 0


@routine
def _follow_rest(arm: ArmCore, dt: float) -> None:
    """A touch at rest needs no derivatives, so it is felt in the newest sample."""
    supervisor, restarted = arm.supervisor, arm.window.count == 1
    follow_pose(
        supervisor.rest,
        arm.sample,
        row_ago(arm.window, 1),
        tau_of(arm.sample, arm.n),
        dt,
        restarted or supervisor.fault > UNREADABLE,
    )


@routine(forceinline=True)
def _wants_folding(arm: ArmCore) -> bool:
    search = arm.supervisor.zero_search
    return arm.rehomed != 0 and not (search.accepted and search.remaining > 0.0)


@routine(forceinline=True)
def _period(arm: ArmCore) -> float:
    return min(max(arm.window.period, 1e-6), 10.0)


@routine
def _receive(arm: ArmCore) -> bool:
    """Check `arm.sample` and put it in the window. Returns whether a delayed row is ready."""
    if arm.supervisor.armed:
        _check_signals(arm)
    ready = push(arm.window, arm.sample, arm.measured.row, arm.delayed.row)
    arm.elapsed += _period(arm)
    if arm.supervisor.checks.stuck:  # an error code is no new range, however long
        arm.outlier_gate.n_held = 0
    if arm.most_turns > 1:
        learner = arm.dynamics.learner
        learner.turns = int(min(max(_LONGEST_TURN / _period(arm), 1.0), arm.most_turns))
        learner.turn = arm.rows_seen % learner.turns
    return ready


@kernel(_nrt=False)
def step(arm: ArmCore) -> bool:
    """Predict and learn `arm.sample`. Returns whether a refit needs polling."""
    n, window, measured, delayed = arm.n, arm.window, arm.measured, arm.delayed
    supervised, changes = arm.supervisor.armed != 0, arm.payload.changes
    arm.rows_seen += 1
    if supervised and not arm.undo.taken:
        take_all(arm)
    if not is_plausible(arm.sample, n):
        arm.unreadable += 1
        if supervised:
            report_fault(arm, UNREADABLE, window.period)
        return False
    ready = _receive(arm)
    dt = _period(arm)
    count = accept(arm.outlier_gate, delayed.row) if ready else 0
    complete = count == 1 and window.has_speed != 0 and window.has_acceleration != 0
    if not complete and arm.answers:
        _follow(arm, measured, measured.row, False)
    elif arm.answers:
        _advance(arm, measured, measured.row)
    if supervised and ready:
        allow_for_lag(arm.supervisor.statistics, window)
        if count == 0:
            report_fault(arm, UNREADABLE, dt)
    if supervised:
        _follow_rest(arm, dt)
    for index in range(count):
        row = released(arm.outlier_gate, delayed.row, count, index)
        _follow(arm, delayed, row, True)
        if complete and arm.answers:
            copy(measured.torque, delayed.torque, n)
        _learn(arm, row, dt)
    _fade(arm, measured)
    if arm.payload.changes != changes:
        _bridge_desired(arm)
    due = arm.elapsed >= arm.poll_at_time or arm.sample_buffer.excitation >= arm.poll_at_excitation
    if arm.sample_buffer.lent and arm.sample_buffer.count == CAPACITY:
        return True
    return (due or _wants_folding(arm)) and arm.supervisor.state_code <= LEARNING


@kernel(_nrt=False)
def settle(arm: ArmCore) -> None:
    """End any provisional learning now: keep it if it has explained the arm, and else undo it."""
    if arm.supervisor.provisional:
        end_trial(arm, is_learned(arm))


@kernel(_nrt=False)
def estimate_wrench(arm: ArmCore) -> None:
    """Explain the external torque by a wrench, which is left in `supervisor.wrench`."""
    explain_external(arm)


@kernel(_nrt=False)
def torque(arm: ArmCore) -> None:
    """Feed-forward for the desired motion in `arm.wanted`."""
    if is_plausible(arm.wanted, arm.n):
        copy(arm.desired.row, arm.wanted, row_size(arm.n))
        _follow(arm, arm.desired, arm.wanted, False)
        _fade(arm, arm.desired)
        arm.desired_at = arm.rows_seen
        for j in range(arm.n if arm.supervisor.armed or arm.guarded else 0):
            prior = prior_of(arm.wanted, arm.n)[j]
            peak = max(arm.supervisor.statistics.peak_torque[j], arm.dynamics.likely_peak[j])
            load = arm.desired.signals[arm.n_signals - arm.n + j] * arm.dynamics.physical
            most = max(_HEADROOM * peak, abs(load) + peak)  # a new pose may need more to hold
            arm.desired.torque[j] = min(
                max(arm.desired.torque[j], min(-most, prior)), max(most, prior)
            )


@routine
def bridge(arm: ArmCore) -> None:
    """After a refit, start each output that is in use from where the old one left it."""
    arm.supervisor.rest.still_for = 0.0  # the residual at rest is another now
    _bridge(arm, arm.measured)
    _bridge_desired(arm)


@kernel(nogil=True)
def step_rows(arm: ArmCore, rows: np.ndarray, out: np.ndarray) -> tuple[int, bool]:
    """Step until a refit needs polling. Returns how many rows were taken, and whether it does."""
    for r in range(len(rows)):
        for i in range(row_size(arm.n)):
            arm.sample[i] = rows[r, i]
        poll = step(arm)
        for j in range(arm.n):
            out[r, j] = arm.measured.torque[j]
        if poll:
            return r + 1, True
    return len(rows), False


@routine
def _store(arm: ArmCore) -> None:
    ready, delayed = _receive(arm), arm.delayed
    dt = _period(arm)
    if arm.answers:
        _advance(arm, arm.measured, arm.measured.row)
    if ready and arm.supervisor.checks.lasting:
        delayed.signals[0] = np.nan  # marks the stored row for `fit` to leave out
        store_sample(arm, delayed.row, dt)
    elif ready:
        count = accept(arm.outlier_gate, delayed.row)
        for index in range(count):
            row = released(arm.outlier_gate, delayed.row, count, index)
            _advance(arm, delayed, row)
            store_sample(arm, row, excitation_increment(arm.sample_buffer, row, arm.n, dt))
    _fade(arm, arm.measured)


@kernel(_nrt=False, nogil=True)
def store_rows(arm: ArmCore, rows: np.ndarray) -> None:
    """Only store rows, for a fit. Apart from `step`, which takes five times as long to compile."""
    arm.undo.taken = False
    for r in range(len(rows)):
        for i in range(row_size(arm.n)):
            arm.sample[i] = rows[r, i]
        arm.rows_seen += 1
        if is_plausible(arm.sample, arm.n):
            _store(arm)
        else:
            arm.unreadable += 1


@kernel(nogil=True)
def predict_rows(arm: ArmCore, track: Track, rows: np.ndarray, out: np.ndarray) -> None:
    """Frozen torque along `track` for complete rows. Those that are not plausible are left."""
    for r in range(len(rows)):
        if is_plausible(pointer(rows[r]), arm.n):
            _follow(arm, track, pointer(rows[r]), False)
            for j in range(arm.n):
                out[r, j] = track.torque[j]
