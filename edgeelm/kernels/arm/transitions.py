"""The supervisor's transition function, and how its alarms and trials begin and end."""

from edgeelm.kernels.arm.contact_detection import end_contact
from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.payload_estimation import distrust
from edgeelm.kernels.arm.residual_statistics import (
    LONG,
    forget_residuals,
    row_of,
)
from edgeelm.kernels.arm.supervisor_state import (
    ADAPTING,
    CHECKING,
    CONTACT,
    FAULT,
    LEARNING,
    RESTING,
    SOUND,
    Supervisor,
)
from edgeelm.kernels.arm.undo import (
    restore,
    take_all,
)
from edgeelm.kernels.runtime.compiler import routine

CALM = 0.1  # the longest that a fault or an alarm outlasts its evidence [s]
_LEARNED = 4.0  # a change is learned once the variance is within this factor of the old one


@routine
def next_state(supervisor: Supervisor) -> int:
    """The one transition function. The first cause that holds decides."""
    if supervisor.fault != SOUND:
        return FAULT
    if supervisor.contact.touching:
        return CONTACT
    if supervisor.alarmed:
        return CHECKING
    if supervisor.provisional:
        return ADAPTING
    return RESTING if supervisor.rest.parked else LEARNING


@routine
def stand_down(arm: ArmCore) -> None:
    arm.supervisor.alarmed = False
    forget_residuals(arm.supervisor.statistics)
    for i in range(4 * arm.supervisor.statistics.stride):
        arm.undo.smoothed[i] = 0.0


@routine
def explain_away(arm: ArmCore) -> None:
    """What was felt had another cause than a contact."""
    end_contact(arm.supervisor.contact, arm.supervisor.rest, True)
    stand_down(arm)


@routine
def end_trial(arm: ArmCore, keep: bool) -> None:
    """Keep what was learned provisionally, or undo it."""
    supervisor = arm.supervisor
    if not keep:
        restore(arm.undo.trusted, arm)
        supervisor.statistics.age = supervisor.statistics.experience
        distrust(arm.payload)  # which may have been weighed during the fault
        supervisor.undos += 1
        explain_away(arm)
    take_all(arm)
    supervisor.provisional = supervisor.reopened = False
    supervisor.state_code = next_state(supervisor)


@routine
def is_learned(arm: ArmCore) -> bool:
    """Whether provisional learning has made the model about as good as it was before."""
    statistics, ratio = arm.supervisor.statistics, 0.0
    for j in range(arm.n):
        trusted = row_of(statistics, arm.undo.trusted.variance, LONG)[j]
        ratio += row_of(statistics, statistics.variance, LONG)[j] / trusted
    return ratio < _LEARNED * arm.n and not arm.supervisor.alarmed


@routine
def start_trial(arm: ArmCore) -> None:
    supervisor = arm.supervisor
    if not supervisor.provisional:
        supervisor.provisional, supervisor.on_trial, supervisor.agreement = True, 0.0, 0.0
        arm.undo.vote, supervisor.biased = 0.0, False
