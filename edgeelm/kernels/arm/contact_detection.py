"""Say when a contact begins and ends.

A parked arm is judged by `rest_contact`, and so is a contact that began there, for as long as the
arm stays near. Any other is judged by `residual_statistics`.
"""

import numpy as np

from edgeelm.kernels.arm.contact_state import ContactDetector
from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.external_torque import follow_external
from edgeelm.kernels.arm.residual_statistics import (
    BRIEF,
    EXPERIENCED,
    LONG,
    SMOOTHING,
    WARM_UP,
    level_of_row,
    median,
    row_of,
)
from edgeelm.kernels.arm.rest_contact import (
    SETTLING,
    RestContact,
    follow_push,
    gauge_change,
    is_rebounding,
    nearness,
    onset_level,
    update_bias,
)
from edgeelm.kernels.arm.rows import time_of
from edgeelm.kernels.arm.wrench import fit_wrench, take_pose
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy
from edgeelm.kernels.runtime.structs import Doubles

_RELEASE, _FADED = 0.08, 1.0  # how long a force has to be gone if it dropped, and at most [s]
_LEFT_OVER = 0.3  # share of a contact's peak that friction may keep after it
_SUDDEN = 0.1  # the longest that a contact takes to stand out [s]
_LASTING = 0.5  # share of a slow residual that is taken for the model's error, not for an onset
_KEENEST = 0.4  # share of the threshold below which even a sensitivity flags nothing
_TAIL_MARGIN, _MOST_MARGIN = 1.5, 8.0  # the threshold over free motion's peaks, and over its least
_LEAST_MARGIN, _PROBATION = 0.6, 20.0  # and the lowest, which takes seconds of such motion
_STRETCH, _TAIL_MEMORY = 0.5, 600.0  # [s]
_JOLT = 0.1  # the longest that a gear takes to cross its play and strike [s]
_RATTLING = 1.5  # the tail that such a jolt leaves, and the highest


@routine
def end_contact(contact: ContactDetector, rest: RestContact, mistaken: bool) -> None:
    """End any contact. A `mistaken` one is not counted."""
    if mistaken:
        contact.count -= contact.touching
        rest.still_for, rest.parked = 0.0, False
    else:  # friction has settled anew, so the bias has to follow quickly
        rest.still_for = min(rest.still_for, SETTLING)
    contact.touching = contact.from_rest = False
    contact.above = 0.0


@routine
def _gauge_motion(arm: ArmCore) -> float:
    """Fill `felt` with a moving arm's residual, and return its level."""
    contact, statistics = arm.supervisor.contact, arm.supervisor.statistics
    brief = row_of(statistics, statistics.excess, BRIEF)
    lasting = 0.0 if contact.touching else _LASTING
    copy(contact.variance, row_of(statistics, statistics.variance, BRIEF), arm.n)
    for j in range(arm.n):
        contact.felt[j] = brief[j] - lasting * row_of(statistics, statistics.excess, LONG)[j]
    level = level_of_row(statistics, arm.dynamics.learner, contact.felt, BRIEF)
    copy(contact.felt, brief, arm.n)
    return level


@routine
def _sensitivity_factor(arm: ArmCore, level: float) -> float:
    """What makes a level 1 at the force that was asked for."""
    contact, wrench = arm.supervisor.contact, arm.supervisor.wrench
    if contact.sensitivity == 0.0 or not arm.dynamics.has_chain or level < 0.5 * _KEENEST:
        return 1.0
    take_pose(wrench, arm.dynamics, arm.delayed.signals)
    fit_wrench(wrench, contact.felt, contact.variance, 1.0)
    force = wrench.fit.estimate
    newtons = np.sqrt(force[0] ** 2 + force[1] ** 2 + force[2] ** 2)
    return min(newtons / (contact.sensitivity * level), 1.0 / _KEENEST)


@routine
def _follow_tail(contact: ContactDetector, level: float, ignored: bool, dt: float) -> None:
    """Remember the highest level of free motion: gears that rattle give rare, high peaks."""
    contact.highest, contact.stretch = max(contact.highest, level), contact.stretch + dt
    if ignored or contact.unsettled > 0.0:
        contact.highest = contact.highest_before = 0.0
    else:
        contact.watched = min(contact.watched + dt, _PROBATION)
    if contact.stretch >= _STRETCH:
        kept = contact.tail * (1.0 - _STRETCH / _TAIL_MEMORY)
        contact.tail = median(contact.highest_before, kept, _RATTLING)
        contact.highest_before = contact.highest
        contact.highest = contact.stretch = 0.0


@routine
def _margin(contact: ContactDetector) -> float:
    """What the threshold is multiplied by. It is lowered with more caution than it is raised."""
    if contact.tail > 1.0:  # the gears rattle, and their jolts vary much in height
        return _MOST_MARGIN
    least = max(1.0 - contact.watched / _PROBATION, _LEAST_MARGIN)
    lowered = min(max(2.0 * _TAIL_MARGIN * contact.tail, least), 1.0)
    return max(_TAIL_MARGIN * contact.tail, lowered)


@routine
def _is_force(arm: ArmCore) -> bool:
    """A residual that has built up slowly is the model's own error, unless a force explains it."""
    contact, diagnosis = arm.supervisor.contact, arm.supervisor.diagnosis
    if not arm.supervisor.alarmed or diagnosis.lasted < _SUDDEN or diagnosis.steady > 4.0 * _SUDDEN:
        return True
    now = lately = 0.0
    for j in range(arm.n):
        now += contact.felt[j] ** 2 / contact.variance[j]
        lately += diagnosis.left[j] ** 2 / contact.variance[j]
        lately += diagnosis.mean_square[j] / contact.variance[j]
    return now > 8.0 * lately


@routine
def _begin(arm: ArmCore, row: Doubles, at_rest: bool) -> None:
    contact, most = arm.supervisor.contact, 0.0
    contact.touching, contact.from_rest = True, at_rest
    contact.lasted = contact.quiet = contact.peak = 0.0
    if at_rest and is_rebounding(arm.supervisor.rest):
        return
    contact.count += 1
    contact.time = time_of(arm.sample if at_rest else row, arm.n)
    for j in range(arm.n):
        if contact.felt[j] ** 2 / contact.variance[j] > most:
            most, contact.joint = contact.felt[j] ** 2 / contact.variance[j], j
    statistics = arm.supervisor.statistics
    contact.impulse = SMOOTHING[LONG] * row_of(statistics, statistics.excess, LONG)[contact.joint]
    contact.gross_impulse = abs(contact.impulse)


@routine
def _has_ended(arm: ArmCore, at_rest: bool, excess: float, dt: float) -> bool:
    """Whether the force has dropped. One that fades may only be out of the joints' reach."""
    contact, rest = arm.supervisor.contact, arm.supervisor.rest
    level, left = contact.level, contact.level / contact.peak
    if at_rest:
        changed = follow_push(rest)
        level, left = rest.level, min(left, changed) if contact.peak > 1.0 else changed
    else:
        level /= min(_margin(contact), 1.0)
        copy(contact.felt, arm.supervisor.external, arm.n)
    faded = _sensitivity_factor(arm, level) * level < 0.5
    dropped = left < _LEFT_OVER and (faded or (at_rest and excess < 1.0))
    contact.quiet = contact.quiet + dt if dropped or faded else 0.0
    return contact.quiet >= (
        _RELEASE if dropped else median(0.2 * contact.lasted, _RELEASE, _FADED)
    )


@routine
def _follow_contact(arm: ArmCore, at_rest: bool, excess: float, dt: float) -> None:
    """End it in time. A gear that crosses its play gives back the impulse that it took."""
    contact, statistics = arm.supervisor.contact, arm.supervisor.statistics
    if contact.lasted < _JOLT:
        contact.impulse += dt * contact.felt[contact.joint]
        contact.gross_impulse += dt * abs(contact.felt[contact.joint])
    if not _has_ended(arm, at_rest, excess, dt):
        return
    jolt = abs(contact.impulse) < 0.5 * contact.gross_impulse and contact.lasted < 4.0 * _JOLT
    if jolt and not at_rest and statistics.experience >= EXPERIENCED:
        contact.tail = _RATTLING
    end_contact(contact, arm.supervisor.rest, False)


@routine
def _is_touched(arm: ArmCore) -> bool:
    """On a parked arm."""
    rest = arm.supervisor.rest
    factor = _sensitivity_factor(arm, rest.level)
    return factor * onset_level(rest) > 1.0


@routine
def _is_pushed(arm: ArmCore, level: float, dt: float) -> bool:
    """On a moving arm. Below a threshold that jolts have raised, a force has to outlast them."""
    contact, statistics = arm.supervisor.contact, arm.supervisor.statistics
    margin = _margin(contact)
    share = level / min(margin, 1.0)
    judged = contact.unsettled == 0.0 and statistics.experience >= WARM_UP
    stands_out = judged and _sensitivity_factor(arm, share) * share > 1.0
    if not (stands_out and (contact.above > 0.0 or _is_force(arm))):
        contact.above = 0.0
        return False
    contact.above += dt
    return margin <= max(level, 1.0) or contact.above > _JOLT


@routine
def feel(arm: ArmCore, row: Doubles, dt: float) -> None:
    """Bring `contact` and `external` up to date, once both detectors have taken the sample."""
    supervisor = arm.supervisor
    contact, rest, statistics = supervisor.contact, supervisor.rest, supervisor.statistics
    near = nearness(rest) if contact.from_rest else 1.0
    contact.from_rest &= near > 0.0
    at_rest = contact.from_rest != 0 if contact.touching else rest.parked != 0
    follow_external(arm, near if at_rest else 0.0, dt)
    contact.lasted = min(contact.lasted + dt, 1e3)
    contact.unsettled = max(contact.unsettled - dt, 0.0)
    if at_rest:
        gains, looseness = arm.dynamics.rigid, max(_margin(contact), 1.0)
        gauge_change(rest, statistics, gains, contact.felt, contact.variance, looseness, dt)
        excess = rest.excess_level
    else:
        excess = _gauge_motion(arm)
        young = statistics.experience < EXPERIENCED
        _follow_tail(contact, excess, young or supervisor.alarmed != 0, dt)
    if contact.touching:
        _follow_contact(arm, at_rest, excess, dt)
    elif _is_touched(arm) if at_rest else _is_pushed(arm, excess, dt):
        _begin(arm, row, at_rest)
    else:
        update_bias(rest, statistics, dt)
