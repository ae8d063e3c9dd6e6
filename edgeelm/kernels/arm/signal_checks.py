"""Find false signals without a model: torques that stick, and speeds that positions contradict.

    hold = samples for which a torque has kept its value, bit for bit
    slip = integral of (dq - qd dt), forgotten with a time constant of `_SLIP_MEMORY`

Each is judged by what the same signal did while it was sound, so a coarse sensor is no fault.
"""

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.rows import qd_of, tau_of, time_of
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros

# Sound torques of ten real arms repeat up to four times as long as they lately did.
_HOLD_FACTOR, _HOLD_MARGIN = 4.0, 8.0
_HOLD_KEPT = 0.99  # share of the longest hold that is remembered at each change
_COARSE = _HOLD_KEPT**10  # a coarse sensor repeats often; a clipped one holds out of the blue
_NEVER_CHANGED = 1e9  # the longest hold of a torque that has had one value so far
_SLIP_MEMORY = 0.2  # [s]
_STEADY = 1.0  # no error of timing keeps its sign for this long [s]
_CLOCK_ERROR = 0.06  # real logs stamp or filter speeds up to this much apart from positions [s]
_LEAST_SLIP = 0.005  # a few counts of a coarse encoder [rad or m]
_SLIP_SIGMAS = 6.0
_PROOF, _LONGEST_PROOF = 0.2, 3.0  # agreement that ends a lasting slip: [rad or m], or else [s]
_SLIP_HABIT = 5.0  # travel over which the usual slip is averaged; a tenth must pass first [rad]


class SignalChecks(Struct):
    """Arrays have a value for each joint."""

    n: int
    torque: Doubles  # of the last sample
    hold: Doubles
    longest_hold: Doubles
    slip: Doubles
    steady_slip: Doubles  # its recent mean
    slip_variance: Doubles
    slipped: Doubles  # from 1 to 2 after a lasting slip, until the signals have agreed again
    dead_for: Doubles  # seconds of that for which the speed has held its value
    speed: Doubles  # the recent peak
    travel: Doubles  # behind `slip_variance`
    stuck: bool  # some torque has held for far longer than it does when sound
    slipping: bool
    lasting: bool  # whether that is more than a jump or a glitch of the clock
    doubtful: bool  # either may be about to be so

    saved = (
        *("torque", "hold", "longest_hold", "slip", "slipped", "slip_variance", "speed", "travel"),
        *("stuck", "slipping", "lasting", "doubtful", "steady_slip", "dead_for"),
    )

    def __init__(self, n: int) -> None:
        super().__init__(n=n)
        self.torque, self.hold, self.longest_hold, self.slipped, self.dead_for = zeros((5, n))
        self.slip, self.steady_slip, self.slip_variance, self.speed, self.travel = zeros((5, n))
        self.torque[...], self.longest_hold[...] = np.nan, _NEVER_CHANGED


@routine(forceinline=True)
def is_stuck(checks: SignalChecks, joint: int) -> bool:
    """Whether a joint's torque has held for far longer than it does when sound."""
    return checks.hold[joint] > _HOLD_FACTOR * checks.longest_hold[joint] + _HOLD_MARGIN


@routine
def check_torques(checks: SignalChecks, row: Doubles, faulty: bool, parked: bool) -> None:
    """Take the newest row. Holds that end during a fault say little about a sound signal."""
    checks.stuck = checks.doubtful = False
    for j in range(checks.n):
        torque, hold, longest = tau_of(row, checks.n)[j], checks.hold[j], checks.longest_hold[j]
        if torque == checks.torque[j]:
            checks.hold[j] = min(hold + 1.0, _NEVER_CHANGED)
            checks.stuck |= is_stuck(checks, j)
            checks.doubtful |= hold > longest
        elif not np.isnan(checks.torque[j]):
            if longest < _COARSE and not parked:
                hold = min(hold, 1.0)
            elif faulty:
                hold = min(hold, _HOLD_FACTOR * longest + _HOLD_MARGIN)
            kept = _HOLD_KEPT * longest if longest < _NEVER_CHANGED else 0.0
            checks.hold[j], checks.longest_hold[j] = 0.0, max(hold, kept, 1e-3)
        checks.torque[j] = torque


@routine(forceinline=True)
def _follow_dead_speed(checks: SignalChecks, j: int, holds: bool, dt: float) -> None:
    """A speed that held its value through a slip was the cause, so that ends when it changes."""
    if checks.dead_for[j] > _SLIP_MEMORY and not holds:
        checks.slip[j] = checks.steady_slip[j] = checks.slipped[j] = checks.speed[j] = 0.0
    dead = holds and checks.slipped[j] > 0.0
    checks.dead_for[j] = min(checks.dead_for[j] + dt, _STEADY) if dead else 0.0


@routine
def check_speeds(checks: SignalChecks, before: Doubles, row: Doubles) -> None:
    """Take two successive rows with measured speeds, after `check_torques`."""
    n = checks.n
    dt = time_of(row, n) - time_of(before, n)
    kept = _SLIP_MEMORY / (_SLIP_MEMORY + dt)
    checks.slipping = checks.lasting = False
    for j in range(n):
        speed = 0.5 * (qd_of(before, n)[j] + qd_of(row, n)[j])
        slip = kept * checks.slip[j] + wrapped(row[j] - before[j] - speed * dt) + 1e-30
        checks.speed[j] = max(kept * checks.speed[j], abs(speed), 1e-30)
        allowed = _LEAST_SLIP + _CLOCK_ERROR * checks.speed[j]
        allowed += _SLIP_SIGMAS * np.sqrt(checks.slip_variance[j])
        checks.steady_slip[j] += dt / (_STEADY + dt) * (slip - checks.steady_slip[j])
        known = checks.travel[j] > 0.1 * _SLIP_HABIT
        travel = min(abs(speed) * dt, 0.1)
        if known and abs(slip) > allowed:
            slip = min(max(slip, -1.5 * allowed), 1.5 * allowed)  # so that a jump is soon over
            checks.slipped[j] = min(checks.slipped[j] + dt / _SLIP_MEMORY, 2.0)
            checks.slipping = True
        elif known and abs(slip) > 0.5 * allowed:
            checks.doubtful = True
        elif checks.slipped[j] > 1.0:  # a dead signal agrees whenever its joint is slow
            agreed = min(travel, abs(wrapped(row[j] - before[j])))
            checks.slipped[j] -= agreed / _PROOF + dt / _LONGEST_PROOF
        else:
            checks.slipped[j] = 0.0
            checks.travel[j] = min(checks.travel[j] + travel, _SLIP_HABIT)
            # What is steady about a slip may be a drifting speed, which must not become usual.
            most = 9.0 * checks.slip_variance[j] + 1e-8
            most = min(most, max((slip - checks.steady_slip[j]) ** 2, checks.slip_variance[j]))
            change = min(slip * slip + 1e-30, most if known else np.inf) - checks.slip_variance[j]
            checks.slip_variance[j] += change * travel / (checks.travel[j] + 1e-12)
        checks.slip[j] = slip
        _follow_dead_speed(checks, j, qd_of(row, n)[j] == qd_of(before, n)[j], dt)
        checks.lasting |= checks.slipped[j] > 1.0
    checks.slipping |= checks.lasting


@routine
def forget_slip(checks: SignalChecks) -> None:
    """A new run begins."""
    checks.slipping = checks.lasting = False
    for j in range(checks.n):
        checks.slip[j] = checks.steady_slip[j] = checks.slipped[j] = 0.0
