"""Say when a contact begins and ends, and what torque it applies.

A parked arm is judged by `rest_contact`, and so is a contact that began there, for as long as the
arm stays near. Any other is judged by `residual_statistics`.
"""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.residual_statistics import BRIEF, EXPERIENCED, WARM_UP, level_of, row_of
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
from edgeelm.kernels.arm.supervisor_state import ContactDetector
from edgeelm.kernels.arm.wrench import fit_wrench, take_pose
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy
from edgeelm.kernels.runtime.structs import Doubles

_RELEASE = 0.08  # how long the force has to be gone [s]
_LEFT_OVER = 0.3  # share of a contact's peak that friction may keep after it
_SUDDEN = 0.1  # the longest that a contact takes to stand out [s]
_PEAK_MEMORY = 1.0  # short, as a force's level changes with the pose [s]
_KEENEST = 0.4  # share of the threshold below which even a sensitivity flags nothing
_TAIL_MARGIN, _MOST_MARGIN = 1.5, 3.0  # the threshold over free motion's peaks, and over its least
_LEAST_MARGIN, _PROBATION = 0.6, 20.0  # and the lowest, which takes seconds of such motion
_STRETCH, _TAIL_MEMORY = 0.5, 600.0  # [s]
_JOLT = 0.04  # a contact this brief is taken for one of those peaks [s]
_EXTERNAL_SMOOTHING = 0.02  # [s]


@routine
def end_contact(contact: ContactDetector, rest: RestContact, mistaken: bool) -> None:
    """End any contact. A `mistaken` one is not counted."""
    if mistaken:
        contact.count -= contact.touching
        rest.still_for, rest.parked = 0.0, False
    else:  # friction has settled anew, so the bias has to follow quickly
        rest.still_for = min(rest.still_for, SETTLING)
    contact.touching = contact.from_rest = False


@routine
def _levels(arm: ArmCore, at_rest: bool, dt: float) -> tuple[float, float, float]:
    """The levels that begin a contact, of all that is felt, and of that beyond friction."""
    supervisor, learner = arm.supervisor, arm.dynamics.learner
    contact, rest, statistics = supervisor.contact, supervisor.rest, supervisor.statistics
    if at_rest:
        gauge_change(rest, statistics, arm.dynamics.rigid, contact.variance, dt)
        copy(contact.felt, rest.change, arm.n)
        return onset_level(rest), rest.level, rest.excess_level
    values = statistics.smoothed if contact.touching else statistics.excess
    copy(contact.felt, row_of(statistics, values, BRIEF), arm.n)
    copy(contact.variance, row_of(statistics, statistics.variance, BRIEF), arm.n)
    excess = level_of(statistics, learner, statistics.excess, BRIEF)
    whole = level_of(statistics, learner, values, BRIEF) if contact.touching else excess
    judged = contact.unsettled == 0.0 and statistics.experience >= WARM_UP
    return excess if judged else 0.0, whole, excess


@routine
def _sensitivity_factor(arm: ArmCore, level: float) -> float:
    """What makes a level 1 at the force that was asked for."""
    contact, wrench = arm.supervisor.contact, arm.supervisor.wrench
    if contact.sensitivity == 0.0 or not arm.dynamics.has_chain or level < 0.5 * _KEENEST:
        return 1.0
    take_pose(wrench, arm.dynamics, arm.delayed.signals)
    fit_wrench(wrench, contact.felt, contact.variance, 6)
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
        contact.tail, contact.highest_before = max(kept, contact.highest_before), contact.highest
        contact.highest = contact.stretch = 0.0


@routine
def _margin(contact: ContactDetector) -> float:
    """What the threshold is multiplied by. It is lowered with more caution than it is raised."""
    least = max(1.0 - contact.watched / _PROBATION, _LEAST_MARGIN)
    lowered = min(max(2.0 * _TAIL_MARGIN * contact.tail, least), 1.0)
    return min(max(_TAIL_MARGIN * contact.tail, lowered), _MOST_MARGIN)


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
    contact.lasted = contact.quiet = contact.peak = contact.above = 0.0
    if at_rest and is_rebounding(arm.supervisor.rest):
        return
    contact.count += 1
    contact.time = time_of(arm.sample if at_rest else row, arm.n)
    for j in range(arm.n):
        if contact.felt[j] ** 2 / contact.variance[j] > most:
            most, contact.joint = contact.felt[j] ** 2 / contact.variance[j], j


@routine
def follow_external(arm: ArmCore, near: float, dt: float) -> None:
    """Smooth the residual, less this share of what it was at rest."""
    supervisor, share = arm.supervisor, dt / (dt + _EXTERNAL_SMOOTHING)
    for j in range(arm.n):
        external = near * supervisor.rest.bias[j] - supervisor.statistics.steady[j]
        supervisor.external[j] += share * (external + 1e-30 - supervisor.external[j])


@routine
def feel(arm: ArmCore, row: Doubles, dt: float) -> None:
    """Bring `contact` and `external` up to date, once both detectors have taken the sample."""
    supervisor = arm.supervisor
    contact, rest = supervisor.contact, supervisor.rest
    near = nearness(rest) if contact.from_rest else 1.0
    contact.from_rest &= near > 0.0
    at_rest = contact.from_rest != 0 if contact.touching else rest.parked != 0
    onset, whole, excess = _levels(arm, at_rest, dt)
    if not at_rest:
        young = supervisor.statistics.experience < EXPERIENCED
        _follow_tail(contact, excess, young or supervisor.alarmed != 0, dt)
    margin = 1.0 if at_rest else _margin(contact)
    factor = _sensitivity_factor(arm, whole / margin) / margin
    contact.lasted = min(contact.lasted + dt, 1e3)
    contact.unsettled = max(contact.unsettled - dt, 0.0)
    if contact.touching:
        contact.peak = max(contact.peak / (1.0 + dt / _PEAK_MEMORY), whole, 1e-30)
        left = follow_push(rest) if at_rest else whole / contact.peak
        gone = factor * whole < 0.5 or (left < _LEFT_OVER and excess < 1.0)
        contact.quiet = contact.quiet + dt if gone else 0.0
        contact.above += dt if factor * excess > 1.0 else 0.0
        if contact.quiet >= _RELEASE:
            if (
                not at_rest
                and contact.above < _JOLT
                and supervisor.statistics.experience >= EXPERIENCED
            ):
                contact.tail = max(contact.tail, min(contact.peak, _MOST_MARGIN / _TAIL_MARGIN))
            end_contact(contact, rest, False)
    elif factor * onset > 1.0 and (at_rest or _is_force(arm)):
        _begin(arm, row, at_rest)
    else:
        update_bias(rest, supervisor.statistics.steady, dt)
    follow_external(arm, near if at_rest else 0.0, dt)
