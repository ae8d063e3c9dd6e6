"""Decide for each sample what is going on, and so whether it may be learned.

A sample that no arm could give is a fault, a payload is a mass proved in motion, a contact is a
sudden or steady force, and only what is left is a changed arm. The routines here gather evidence;
`transitions.next_state` alone turns it into a state. docs/supervisor.md has the diagram.
"""

from edgeelm.kernels.arm.contact_detection import end_contact, feel
from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.diagnosis import (
    CHANGED_ARM,
    LONGEST_FAULT,
    NEW_LOAD,
    PREVIOUS_LOAD,
    UNDECIDED,
    diagnose,
    has_turn,
    start_diagnosis,
    weigh_joints,
)
from edgeelm.kernels.arm.external_torque import follow_external
from edgeelm.kernels.arm.fault_detection import find_fault, report_fault
from edgeelm.kernels.arm.hypothesis import turns
from edgeelm.kernels.arm.payload_estimation import (
    ROUGH,
    WELL_KNOWN,
    apply_estimate,
    carried,
    pick_up_again,
    put_down,
    track,
)
from edgeelm.kernels.arm.rehoming import (
    REFINING,
    is_fresh_jump,
    is_proved,
    start_search,
    try_guess,
    try_way_back,
)
from edgeelm.kernels.arm.residual_statistics import (
    BRIEF,
    EXPERIENCED,
    LONG,
    MOST_EXPERIENCE,
    RAW,
    SLIDING,
    WARM_UP,
    bound_friction,
    expect_change,
    level_of,
    row_of,
    take_residual,
    temper_standing,
    update_variance,
)
from edgeelm.kernels.arm.rows import qd_of, tau_of
from edgeelm.kernels.arm.sensor_error import follow_drift, forget_drift
from edgeelm.kernels.arm.supervisor_state import (
    SOUND,
)
from edgeelm.kernels.arm.transitions import (
    CALM,
    end_trial,
    explain_away,
    next_state,
    stand_down,
    start_trial,
)
from edgeelm.kernels.arm.undo import (
    compare,
    gauge_drift,
    reopen,
    share_payload,
    take_when_due,
)
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles

_GROSS_DRIFT = 1.9  # a trial whose drift reached this level leaves no rows behind
_DRIFT_GROWTH = 3.0  # of the variance in a trial, which would else follow a drifting sensor
_CLEAR_VOTE = 0.15  # chance seldom gives either model more
_AGREEMENT = 5.0  # motion on which both models do alike, which ends a provisional stretch [s]


@routine
def _apply_verdict(arm: ArmCore, verdict: int) -> None:
    supervisor = arm.supervisor
    if verdict == CHANGED_ARM:
        expect_change(supervisor.statistics, supervisor.diagnosis.mean_square)
        if supervisor.statistics.experience >= EXPERIENCED and not arm.frozen:
            start_trial(arm)
            supervisor.reopened = True
            reopen(arm.dynamics.learner)
        end_contact(supervisor.contact, supervisor.rest, False)
        stand_down(arm)
        return
    if verdict == NEW_LOAD:
        apply_estimate(arm.payload, supervisor.diagnosis.lasted)
    elif verdict == PREVIOUS_LOAD:
        pick_up_again(arm.payload)
    else:
        put_down(arm.payload)
    search = supervisor.zero_search
    if search.remaining > 0.0 and not (search.accepted or search.returning):
        start_search(search, search.seen != 0)
    share_payload(arm.undo, arm.payload)
    forget_drift(supervisor.diagnosis.sensor)
    explain_away(arm)


@routine
def _watch_residual(arm: ArmCore, row: Doubles, moving: bool, weighs: bool, dt: float) -> None:
    """Raise, diagnose or end the alarm."""
    supervisor, statistics = arm.supervisor, arm.supervisor.statistics
    was_touching = supervisor.contact.touching
    feel(arm, row, dt)
    touching, level = supervisor.contact.touching, 0.0
    if was_touching and not touching:
        return stand_down(arm)
    if statistics.experience >= EXPERIENCED and not touching:
        level = level_of(statistics, arm.dynamics.learner, statistics.excess, LONG)
    if (touching and not was_touching) or (level > 1.0 and not supervisor.alarmed):
        supervisor.alarmed, supervisor.calm = True, 0.0
        return start_diagnosis(supervisor.diagnosis, arm.payload)
    if not supervisor.alarmed:
        return None
    supervisor.calm = supervisor.calm + dt if level < 0.5 and not touching else 0.0
    if supervisor.calm > CALM:
        return stand_down(arm)
    verdict = diagnose(
        supervisor.diagnosis,
        statistics,
        arm.dynamics,
        arm.payload,
        supervisor.wrench,
        arm.delayed.signals,
        moving and supervisor.guided == 0.0,
        weighs,
        dt,
    )
    search = supervisor.zero_search
    if search.remaining > 0.0 and search.lasted > 0.0 and verdict >= NEW_LOAD:
        rival = arm.payload.trial.error if verdict == NEW_LOAD else 0.1 * search.error
        verdict = UNDECIDED if search.latest_guessed_error < 2.0 * rival else verdict
    if verdict != UNDECIDED:
        _apply_verdict(arm, verdict)
    return None


@routine
def _move_zero(arm: ArmCore, j: int, change: float) -> None:
    arm.zero[j] += change
    arm.delayed.signals[j] -= change  # no joint has moved
    arm.measured.signals[j] -= change
    arm.desired.signals[j] -= change
    arm.rehomed = True


@routine
def _watch_zeros(arm: ArmCore, dt: float) -> None:
    """Take a sample in motion for the search, and move the encoders' zeros once it has proof."""
    supervisor, search, diagnosis = (
        arm.supervisor,
        arm.supervisor.zero_search,
        arm.supervisor.diagnosis,
    )
    weigh_joints(diagnosis, supervisor.statistics, dt)
    try_guess(
        search,
        arm.dynamics,
        arm.payload,
        arm.delayed.signals,
        supervisor.statistics.steady,
        diagnosis.variance,
        diagnosis.sample_variance,
        turns(dt) * dt,
    )
    if not is_proved(search, arm.payload.active != 0, supervisor.provisional != 0):
        return
    for j in range(arm.n):
        _move_zero(arm, j, search.guess[j])
        search.moved[j] = search.guess[j] + (search.moved[j] if search.probation > 0.0 else 0.0)
        search.guess[j] = 0.0
    if not search.accepted:
        if supervisor.provisional and supervisor.on_trial < search.lasted + 1.0:
            end_trial(arm, False)
        explain_away(arm)
    search.accepted, search.remaining = (
        True,
        min(search.remaining, 0.0 if search.seen else REFINING),
    )
    search.probation = 0.0 if search.returning else LONGEST_FAULT


@routine
def take_back_zeros(arm: ArmCore) -> None:
    """The zeros had followed a fault. What the jump leaves of their move is the next guess."""
    search = arm.supervisor.zero_search
    for j in range(arm.n):
        _move_zero(arm, j, -search.moved[j])
        search.guess[j] += search.moved[j]
    search.probation = 0.0
    if arm.supervisor.provisional:
        end_trial(arm, False)


@routine
def _watch_drift(arm: ArmCore, dt: float, excitation: float) -> None:
    """On a sample that is to be learned: begin a trial if the model drifts, or end one."""
    supervisor = arm.supervisor
    drift = gauge_drift(arm, supervisor.provisional != 0, dt, excitation)
    if not supervisor.provisional:
        if drift > 1.0 and arm.undo.trusted.experience >= EXPERIENCED:
            start_trial(arm)
        return
    supervisor.on_trial += dt
    supervisor.biased |= drift > _GROSS_DRIFT
    alike = arm.undo.vote > -_CLEAR_VOTE and drift < 0.7
    supervisor.agreement = supervisor.agreement + dt if alike else 0.0
    if supervisor.agreement > _AGREEMENT:
        end_trial(arm, not (supervisor.reopened or supervisor.biased))
    # A model is trusted for no longer than it took to learn, at an excitation of one a second.
    elif supervisor.on_trial > min(LONGEST_FAULT, arm.undo.trusted.experience):
        end_trial(arm, True)


@routine
def _is_settling(arm: ArmCore) -> bool:
    """Whether a new load's first estimate, made while it was being lifted, is merely rough."""
    payload, statistics = arm.payload, arm.supervisor.statistics
    # An alarm on its heels comes of that too, and would keep it from being refined.
    alarmed = arm.supervisor.alarmed != 0
    if not payload.active or payload.excitation > (0.05 if alarmed else 0.5) * WELL_KNOWN:
        return False
    left = whole = 0.0
    for j in range(arm.n):
        variance = row_of(statistics, statistics.variance, RAW)[j]
        lasting = row_of(statistics, statistics.smoothed, LONG)[j] ** 2 if alarmed else 0.0
        left += max(row_of(statistics, statistics.smoothed, BRIEF)[j] ** 2, lasting) / variance
        whole += carried(payload, j) ** 2 / variance
    return left < ROUGH * whole


@routine
def _track_payload(arm: ArmCore, dt: float, excitation: float) -> None:
    supervisor, statistics, payload = arm.supervisor, arm.supervisor.statistics, arm.payload
    young = payload.excitation < WELL_KNOWN
    due = has_turn(supervisor.diagnosis, 0, dt) and (young or not supervisor.provisional)
    if payload.active and due:
        diagnosis, samples = supervisor.diagnosis, turns(dt)
        weigh_joints(diagnosis, statistics, dt)
        track(payload, statistics, diagnosis.sample_variance, samples * dt, samples * excitation)
        if young or not payload.active:
            share_payload(arm.undo, payload)


@routine
def _prepare_to_learn(arm: ArmCore, weighs: bool, dt: float, excitation: float) -> None:
    supervisor, statistics = arm.supervisor, arm.supervisor.statistics
    take_when_due(arm, supervisor.provisional != 0, dt)
    temper_standing(statistics, arm.residual, shift(arm.delayed.signals, arm.n_signals))
    if supervisor.provisional and not supervisor.reopened:  # a bias has to outlast the trial
        for j in range(arm.n):
            arm.delayed.signals[arm.n_signals + j] -= arm.undo.bias[j]
    statistics.experience = min(statistics.experience + excitation, MOST_EXPERIENCE)
    if weighs and not is_fresh_jump(supervisor.zero_search):  # which a load would soak up
        _track_payload(arm, dt, excitation)


@routine
def review(arm: ArmCore, row: Doubles, dt: float, excitation: float) -> bool:
    """Whether the row that has just been predicted, leaving `arm.residual`, is to be learned."""
    n, supervisor, statistics = arm.n, arm.supervisor, arm.supervisor.statistics
    learner = arm.dynamics.learner
    fault = find_fault(arm, row)
    if fault != SOUND:
        report_fault(arm, fault, dt)
        return False
    if supervisor.fault != SOUND:
        supervisor.recovery -= dt
        if supervisor.recovery > 0.5 * dt:
            return False
        supervisor.fault, supervisor.recovery = SOUND, 0.0
    supervisor.excitation += excitation
    supervisor.diagnosis.turn = (supervisor.diagnosis.turn + 1) % 12
    supervisor.guided = max(supervisor.guided - dt, 0.0)
    moving = powered = False
    for j in range(n):
        moving |= abs(qd_of(row, n)[j]) > 0.5 * SLIDING and not supervisor.rest.parked
        powered |= tau_of(row, n)[j] != 0.0
    follows = arm.dynamics.has_chain != 0 and not arm.frozen and supervisor.guided == 0.0
    weighs = follows and arm.dynamics.weighs != 0

    trusted = arm.undo.trusted
    bound_friction(statistics, arm.dynamics, trusted.weights, trusted.stride, qd_of(row, n), dt)
    take_residual(statistics, arm.residual, dt)
    follow_drift(supervisor.diagnosis.sensor, statistics.steady, supervisor.alarmed != 0, dt)
    compare(arm, moving, dt)
    if supervisor.provisional and arm.undo.vote > _CLEAR_VOTE:
        end_trial(arm, False)
        return False
    if weighs and not supervisor.rest.parked and _is_settling(arm):
        if supervisor.alarmed:
            explain_away(arm)
        follow_external(arm, 0.0, dt)
        _track_payload(arm, dt, excitation)
        supervisor.state_code = next_state(supervisor)
        return False
    changes = arm.payload.changes
    _watch_residual(arm, row, moving, weighs, dt)
    search = supervisor.zero_search
    if not (follows and statistics.experience >= EXPERIENCED):
        search.remaining = 0.0
    elif search.remaining == 0.0 and search.probation > 0.0:
        try_way_back(search)
    elif search.accepted and supervisor.alarmed and search.lasted > 3.0:
        search.remaining = 0.0  # zeros have not explained this, and must not follow it
    # At rest, a dead encoder looks like a new zero.
    if follows and search.remaining > 0.0 and moving and has_turn(supervisor.diagnosis, 3, dt):
        _watch_zeros(arm, dt)
    supervisor.state_code = next_state(supervisor)

    if supervisor.alarmed or supervisor.checks.doubtful or supervisor.guided > 0.0:
        return False
    if supervisor.rest.parked or arm.payload.changes != changes:
        return False
    ordinary = level_of(statistics, learner, statistics.excess, RAW) <= 1.0
    update_variance(statistics, excitation)
    if supervisor.provisional and not supervisor.reopened:
        for i in range(3 * statistics.stride):
            most = _DRIFT_GROWTH * arm.undo.trusted.variance[i]
            statistics.variance[i] = min(statistics.variance[i], most)
    if not powered or not (ordinary or statistics.experience < WARM_UP):
        return False
    for j in range(n):
        statistics.peak_torque[j] = max(statistics.peak_torque[j], abs(tau_of(row, n)[j]))
        statistics.largest = max(statistics.largest, statistics.peak_torque[j])
    if arm.frozen:
        return False
    undos = supervisor.undos
    if moving:
        _watch_drift(arm, dt, excitation)
    if supervisor.undos != undos:
        return False
    _prepare_to_learn(arm, weighs, dt, excitation)
    return True
