"""Recognise samples that no arm could give, and take back what was learned from their onset."""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.diagnosis import (
    start_diagnosis,
)
from edgeelm.kernels.arm.residual_statistics import (
    EXPERIENCED,
    RAW,
    THRESHOLD,
    row_of,
)
from edgeelm.kernels.arm.rows import tau_of
from edgeelm.kernels.arm.signal_checks import is_stuck
from edgeelm.kernels.arm.supervisor_state import (
    ABSURD,
    SLIPPING,
    SOUND,
    STUCK,
    UNPOWERED,
    UNREADABLE,
)
from edgeelm.kernels.arm.transitions import CALM, explain_away, next_state
from edgeelm.kernels.arm.undo import (
    restore,
)
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Doubles

_STUCK_SIGMAS = 4.0  # a torque that holds is a fault once it is this far from the prediction
_ABSURD = 10.0  # a residual this many times the largest torque is beyond any drive, unless
# that torque is mere noise. A young model may have seen as small a share of what is to come.


@routine
def report_fault(arm: ArmCore, fault: int, dt: float) -> None:
    """Enter or prolong a fault. An unreadable sample costs no more than that sample."""
    supervisor = arm.supervisor
    if fault != UNREADABLE and supervisor.fault <= UNREADABLE:
        if not arm.frozen:
            restore(arm.undo.recent, arm)
        if (
            supervisor.contact.lasted < 1.0 or not supervisor.contact.touching
        ):  # the fault's own onset
            explain_away(arm)
        start_diagnosis(supervisor.diagnosis, arm.payload)
    if fault != UNREADABLE or supervisor.fault == SOUND:
        supervisor.fault = fault
    if fault != UNREADABLE:  # sound rows may be a minority, among repeats or other topics' rows
        supervisor.recovery = CALM
    for j in range(arm.n):
        supervisor.external[j] = 0.0
    supervisor.state_code = next_state(supervisor)


@routine
def find_fault(arm: ArmCore, row: Doubles) -> int:
    n, checks, statistics = arm.n, arm.supervisor.checks, arm.supervisor.statistics
    variance, torque = row_of(statistics, statistics.variance, RAW), tau_of(row, n)
    experienced = statistics.experience >= EXPERIENCED
    fault = SLIPPING if checks.slipping else SOUND
    absurd = _ABSURD * statistics.largest * (1.0 if experienced else _ABSURD)
    predicted = needed = 0.0
    unpowered = experienced and n > 1  # one joint's torque does pass through zero under a push
    for j in range(n):
        residual = abs(arm.residual[j])
        if is_stuck(checks, j) and (
            arm.supervisor.fault == STUCK or residual > _STUCK_SIGMAS * np.sqrt(variance[j])
        ):
            fault = STUCK
        elif residual > absurd and statistics.largest > THRESHOLD[RAW] * np.sqrt(variance[j]):
            fault = ABSURD
        unpowered &= abs(torque[j]) < _STUCK_SIGMAS * np.sqrt(variance[j])
        predicted += (torque[j] - arm.residual[j]) ** 2
        needed += THRESHOLD[RAW] ** 2 * variance[j] + (2.0 * statistics.friction[j]) ** 2
    return UNPOWERED if unpowered and predicted > needed else fault
