"""Estimate the torque that the surroundings apply, on joints whose friction may hide it.

A joint that slides has a known friction, so its residual is the external torque. One that sticks
bears anything within its friction cone with no sign at the motor. Through a contact it therefore
keeps what it read when it last slid, and otherwise reads the least that its cone allows.
"""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.friction_hysteresis import LEAP
from edgeelm.kernels.arm.residual_statistics import BRIEF, THRESHOLD, least_variance, median, row_of
from edgeelm.kernels.arm.wrench import fit_least_wrench, take_pose
from edgeelm.kernels.runtime.compiler import routine

FRICTION_ERROR = 0.1  # share by which load and speed move friction from its model
_SMOOTHING = 0.02  # [s]
_FLICKER = 1e-4  # an encoder's noise, beyond one count [rad or m]
_SLIDE = 3e-4  # travel over which a slow joint's reading is averaged [rad or m]
_EASED = 0.65  # share of its peak below which a force is no longer the one that joints last read
_NEW_POSE = 0.3  # travel over which a force's share of each joint changes [rad or m]


@routine
def follow_external(arm: ArmCore, near: float, dt: float) -> None:
    """Take a sample. `near` is the share of the bias at rest that still holds.

    `arm.travel` is as the delayed track has left it.
    """
    supervisor, share = arm.supervisor, dt / (dt + _SMOOTHING)
    contact, statistics, external = supervisor.contact, supervisor.statistics, supervisor.external
    holds = contact.touching != 0 and contact.level >= _EASED * contact.peak
    farthest = 0.0
    for j in range(arm.n):
        slack = contact.slack[j] + (arm.travel[j] if abs(arm.travel[j]) < LEAP else 0.0)
        play = _FLICKER + supervisor.rest.resolution[j]
        contact.slack[j] = median(slack, -play, play)
        travel = abs(slack - contact.slack[j])
        sliding, farthest = min(travel * (1.0 / _SLIDE), share), max(farthest, travel)
        bias = near * supervisor.rest.bias[j] + 1e-30
        reading, newest = bias - statistics.steady[j], bias - arm.residual[j]
        # The cone goes with the newest residual, but that may be a spike.
        least = min(reading, newest) + statistics.least[j]
        most = max(reading, newest) + statistics.most[j]
        contact.middle[j] = 0.5 * (least + most)
        kept = median(external[j] if holds else 0.0, least, most) + 1e-30
        external[j] += sliding * (reading - external[j]) + (share - sliding) * (kept - external[j])
        contact.measured[j] += sliding - (sliding if holds else share) * contact.measured[j] + 1e-30
    if contact.touching:
        total, variance = 0.0, row_of(statistics, statistics.variance, BRIEF)
        for j in range(arm.n):
            total += external[j] ** 2 / (variance[j] + least_variance(statistics))
        contact.level = np.sqrt(total) / THRESHOLD[BRIEF]
        contact.peak = max(contact.peak / (1.0 + farthest / _NEW_POSE), contact.level, 1e-30)


@routine
def explain_external(arm: ArmCore) -> None:
    """Fit the least wrench that gives what the joints have read, and that their cones allow."""
    contact, statistics = arm.supervisor.contact, arm.supervisor.statistics
    wrench, usual = arm.supervisor.wrench, row_of(statistics, statistics.variance, BRIEF)
    for j in range(arm.n):
        reading, hidden = arm.supervisor.external[j], 1.0 - contact.measured[j]
        reach = 0.5 * (statistics.most[j] - statistics.least[j])
        middle = median(contact.middle[j] - reading, -reach, reach)
        wrench.low[j] = reading + hidden * (middle - reach)
        wrench.high[j] = reading + hidden * (middle + reach)
        wrench.variance[j] = usual[j] + (FRICTION_ERROR * statistics.friction[j]) ** 2
    take_pose(wrench, arm.dynamics, arm.delayed.signals)
    fit_least_wrench(wrench)
