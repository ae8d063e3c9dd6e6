"""Find encoders that have been given another zero, after a position jumps or a stream restarts.

A jump in a running stream is itself the guess, and only has to prove right. Otherwise an extended
Kalman filter estimates the zeros z from

    residual = rigid(q - z) - rigid(q)

where rigid() includes any payload. One column of the Jacobian is renewed at a time, by a finite
difference.
"""

from typing import Any

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.hypothesis import Hypothesis, refine, restart
from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics, add_body_torque, add_rigid_torque
from edgeelm.kernels.arm.payload_estimation import PayloadFilter, carried
from edgeelm.kernels.arm.residual_statistics import CORRELATION, LONG, SMOOTHING
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, padded, zeros

_SEARCH = 25.0  # motion for which a search goes on: slow arms need it to rule out a drift [s]
REFINING = 8.0  # and for which zeros are corrected once they are accepted [s]
_LEAST_JUMP = 0.003  # two counts of a coarse encoder [rad or m]
_JITTER = 0.015  # by which a real log's stamps may be off [s]
_SPREAD = 0.2  # of an unknown zero [rad or m]
_EVIDENCE = 3.0  # over which errors are averaged, where the zeros are free to follow them [s]
_FASTEST = 3.0  # that a guess moves, as the Jacobian holds only near it [rad/s or m/s]
_MISFIT = 10.0  # squared errors beyond this many variances have another cause, such as a push
_PROOF = 1.0, 6.0  # the least and the most that a jump gets to prove right [s]
_NUDGE = 0.01  # large enough for float32 [rad or m]


class ZeroSearch(Struct):
    """Errors are squared smoothed residuals in usual variances, summed over the joints."""

    n: int
    stride: int
    remaining: float  # seconds of motion; 0 while there is no search
    lasted: float
    evidence: float  # seconds of that which count for or against the guess
    seen: bool  # the guess is a jump that was seen
    returning: bool  # or the way back
    accepted: bool  # so that further corrections apply at once
    guess: Doubles
    moved: Doubles  # by the guesses that were applied lately
    probation: float  # seconds of motion for which the way back is still tried
    correction: Hypothesis
    regressor: Reals
    column: int
    left: Doubles  # the smoothed residual as it is, and as the guess would leave it
    error: float
    guessed_error: float
    line: Doubles  # the level and rate of a straight line in time through the smoothed residual
    drift_error: float  # what that leaves, as it would of a drifting torque sensor
    latest_guessed_error: float  # not averaged
    motion: Doubles
    torques: Doubles

    saved = (
        *(
            "remaining",
            "lasted",
            "seen",
            "returning",
            "accepted",
            "guess",
            "moved",
            "probation",
            "correction",
            "regressor",
            "column",
        ),
        *("left", "error", "guessed_error", "line", "drift_error"),
        *("evidence", "latest_guessed_error"),
    )

    def __init__(self, n: int, dtype: Any) -> None:
        super().__init__(
            dtype, n=n, stride=padded(n), guess=zeros(n), moved=zeros(n), left=zeros((2, n))
        )
        self.line = zeros((2, n))
        self.correction = Hypothesis(n, np.full(n, _SPREAD), dtype)
        self.regressor, self.motion, self.torques = (
            zeros((n, n), dtype),
            zeros(3 * n),
            zeros((3, n)),
        )

    def limits(self) -> dict[str, int]:
        return {"column": self.n - 1}


@routine
def start_search(search: ZeroSearch, seen: bool) -> None:
    """Jumps that follow one another add up."""
    for j in range(search.n):
        search.guess[j] *= (
            seen and search.seen != 0 and search.remaining > 0.0 and not search.returning
        )
        search.left[j] = search.left[search.stride + j] = 0.0
        search.line[j] = search.line[search.stride + j] = 0.0
    search.remaining, search.lasted, search.seen, search.accepted = _SEARCH, 0.0, seen, False
    search.error = search.guessed_error = search.drift_error = search.latest_guessed_error = 0.0
    search.returning, search.evidence = False, 0.0
    restart(search.correction)


@routine
def try_way_back(search: ZeroSearch) -> None:
    """Zeros that moved may have followed a fault. Guess that they are as they were."""
    start_search(search, True)
    search.returning = True
    for j in range(search.n):
        search.guess[j] = -search.moved[j]


@routine
def note_jumps(
    search: ZeroSearch,
    before: Doubles,
    speeds: Doubles,
    q: Doubles,
    slip_variance: Doubles,
    dt: float,
) -> bool:
    """Start a search if a position has moved as no joint at that speed can, and say if one has.

    Where measured speeds have shown how well they match the positions, less of a jump will do.
    """
    # A search for all zeros that shows promise will find a small jump too, and is not given up.
    promising = search.lasted < 2.0 or search.guessed_error < 0.5 * search.error
    is_sought = search.remaining > 0.0 and not search.seen and promising
    least, started = 2.0 * _NUDGE if is_sought else _LEAST_JUMP, False
    for j in range(search.n):
        jump = wrapped(q[j] - before[j] - speeds[j] * dt)
        allowed = (_JITTER + 0.5 * dt) * abs(speeds[j])
        if slip_variance[j] > 0.0:
            allowed = min(allowed, 6.0 * np.sqrt(slip_variance[j]))
        if abs(jump) > least + allowed and q[j] != before[j]:
            if not started:
                start_search(search, True)
            search.guess[j], started = wrapped(search.guess[j] + jump), True
    return started


@routine
def _rigid_torque(
    search: ZeroSearch, dynamics: PackedDynamics, payload: PayloadFilter, row: int
) -> Doubles:
    torque = shift(search.torques, row * search.stride)
    add_rigid_torque(dynamics, search.motion, torque)
    copy(torque, dynamics.torque, search.n)
    for link in range(payload.links if payload.active else 0):
        add_body_torque(dynamics, dynamics.tool - link, shift(payload.applied, 10 * link), torque)
    return torque


@routine
def _follow_line(search: ZeroSearch, j: int, residual: float, dt: float) -> float:
    """Fit the line to all of the search, by the expanding memory filter of Morrison (1969).

    Returns what it leaves of the smoothed residual, which is late by its smoothing.
    """
    line, k = shift(search.line, j), max(search.lasted / dt, 2.0)
    line[0] += line[search.stride] * dt
    error = 2.0 * (residual - line[0]) / (k * (k + 1.0))
    line[0] += (2.0 * k - 1.0) * error
    line[search.stride] += 3.0 * error / dt
    return search.left[j] - line[0] + SMOOTHING[LONG] * line[search.stride]


@routine
def try_guess(
    search: ZeroSearch,
    dynamics: PackedDynamics,
    payload: PayloadFilter,
    motion: Doubles,
    residual: Doubles,
    variance: Doubles,
    sample_variance: Doubles,
    dt: float,
) -> None:
    """Score the guess on the motion that was just predicted, and improve it unless it was seen."""
    n = search.n
    search.lasted, search.remaining = search.lasted + dt, max(search.remaining - dt, 0.0)
    search.probation = max(search.probation - dt, 0.0)
    for i in range(3 * n):
        search.motion[i] = motion[i]
    left = search.torques
    for j in range(n):
        search.motion[j] -= search.guess[j]
        left[j] = dynamics.torque[j] + carried(payload, j)
    guessed = _rigid_torque(search, dynamics, payload, 1)
    share, error, guessed_error, drift_error = dt / (dt + SMOOTHING[LONG]), 0.0, 0.0, 0.0
    for j in range(n):
        left[j] += residual[j] - guessed[j]
        search.left[j] += share * (residual[j] - search.left[j])
        search.left[search.stride + j] += share * (left[j] - search.left[search.stride + j])
        error += search.left[j] ** 2 / variance[j]
        guessed_error += search.left[search.stride + j] ** 2 / variance[j]
        off_line = _follow_line(search, j, residual[j], dt)
        drift_error += off_line**2 / variance[j]
    # What the arm would do neither with a jump nor without it is no evidence.
    misfit = min(error, guessed_error) / (_MISFIT * n) if search.seen else 0.0
    counted = dt / max(misfit, 1.0) ** 2
    search.evidence += counted
    share = min(counted / min(0.5 * search.evidence + 1e-9, 1.0 if search.seen else _EVIDENCE), 1.0)
    search.error += share * (error - search.error)
    search.guessed_error += share * (guessed_error - search.guessed_error)
    search.drift_error += share * (drift_error - search.drift_error)
    search.latest_guessed_error = guessed_error
    if not search.seen:
        _improve_guess(search, dynamics, payload, sample_variance, dt)


@routine
def _improve_guess(
    search: ZeroSearch,
    dynamics: PackedDynamics,
    payload: PayloadFilter,
    variance: Doubles,
    dt: float,
) -> None:
    """One step of the filter. A sample that fits badly is given a larger `variance`."""
    n, left, guessed = search.n, search.torques, shift(search.torques, search.stride)
    search.column = (search.column + 1) % n
    search.motion[search.column] -= _NUDGE
    nudged, correction = _rigid_torque(search, dynamics, payload, 2), search.correction
    misfit = 0.0
    for j in range(n):
        search.regressor[j * correction.stride + search.column] = (nudged[j] - guessed[j]) / _NUDGE
        correction.estimate[j] = 0.0
        misfit += left[j] ** 2 / variance[j]
    for j in range(n):
        variance[j] *= max(misfit * CORRELATION / (dt * _MISFIT * n), 1.0)
    memory = 0.2 + 0.6 * search.lasted  # early samples were linearised far away
    if search.lasted > (n + 0.5) * dt:  # every column is this search's own
        refine(correction, search.regressor, left, variance, memory / dt)
    for j in range(n):
        search.guess[j] += min(max(correction.estimate[j], -_FASTEST * dt), _FASTEST * dt)


@routine(forceinline=True)
def is_fresh_jump(search: ZeroSearch) -> bool:
    """Whether a position has just jumped, and may yet prove to have a new zero."""
    jumped = search.remaining > 0.0 and search.seen != 0 and not search.returning
    return jumped and search.lasted < _PROOF[0]


@routine
def jumps_again(search: ZeroSearch) -> bool:
    """After a jump: whether it is of joints whose zeros lately moved, as when a fault ends."""
    overlap = moved = 0.0
    for j in range(search.n):
        overlap += abs(search.guess[j] * search.moved[j])
        moved += search.moved[j] ** 2
    return search.probation > 0.0 and overlap > 0.25 * moved


@routine
def is_proved(search: ZeroSearch, laden: bool, suspect: bool) -> bool:
    """Whether the guess is to be applied. A search that has nothing to explain ends.

    A drifting encoder can pass for a load, so a `laden` arm first gets time to put that down.
    A jump may be the end of such a drift if the arm was `suspect`. Otherwise any gain will do,
    unless it is as small as a real encoder's glitches.
    """
    n, error, guessed = search.n, search.error, search.guessed_error
    if search.accepted:
        return True
    if search.seen:
        enough = search.evidence > (9.0 if laden else 3.0) * SMOOTHING[LONG]
        size = 0.0
        for j in range(n):
            size = max(size, abs(search.guess[j]))
        most = 0.8 * error - 1.0 if suspect or size < 2.0 * _NUDGE else 0.9 * error
        most = 0.5 * error - 1.0 if search.returning else most  # the way back gets many tries
        if enough and guessed < most and guessed - n < 0.5 * max(error - n, n):
            return True
        patience = _PROOF[0] if search.probation > 0.0 else _PROOF[1]
        if search.returning:
            search.remaining *= search.probation > 0.0
        elif search.evidence > _PROOF[0] and guessed > 2.0 * error:
            search.remaining = 0.0
        elif search.lasted > patience and search.latest_guessed_error > 4.0 * n:
            start_search(search, False)
        return False
    if search.lasted > 2.0 and error < 3.0 * n and guessed > 0.5 * error:
        search.remaining = 0.0
    # So many free zeros explain some of any error: the smaller it is, the longer the proof.
    if search.lasted < (1.5 if error > 10.0 * n else 5.0) or error < guessed + 0.5 * n:
        return False
    explained = guessed < min(n + 0.1 * (error - n), 11.0 * n, 0.4 * error)
    return explained and guessed < 0.75 * search.drift_error
