"""Make an arm light to lead by hand, with no force sensor.

    torque = gravity(q) + share * friction(q, qd),   share < 1

Gravity's part is conservative, and the rest gives back less than friction takes. So the arm is
passive: only the hand adds energy. No estimate of the hand's force is fed back, as an error in one
could push the arm along by itself.
"""

import numpy as np

from edgeelm.kernels.arm.compensator import LONGEST_TICK, Blend, has_new_sample
from edgeelm.kernels.arm.core import ArmCore, Track
from edgeelm.kernels.arm.firmware_gravity import certainty, expect_gravity, learn_gravity, observe
from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.rows import qd_of, tau_of
from edgeelm.kernels.arm.savitzky_golay import is_plausible
from edgeelm.kernels.arm.step import predict_afresh
from edgeelm.kernels.arm.supervisor_state import UNREADABLE
from edgeelm.kernels.arm.tracking_trim import within
from edgeelm.kernels.rls.learner import deviations
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros

_SHARE = 0.7  # the arm stays passive until it has lost 30% of its friction, as by warming up
_FASTEST = 1.5  # friction beyond this speed is left, which brakes a shove [rad/s or m/s]
# A joint is helped once its position, smoothed for this long, confirms half this speed, and fully
# at all of it. Noise in a speed, or a spring in the gear, then starts nothing.
_CONFIRMING, _CONFIRMED = 0.05, 0.02  # [s] and [rad/s or m/s]
_UNLEARNED = 0.1  # nothing is learned for this long after each call [s]


class Guide(Struct):
    """Arrays have a value for each joint."""

    track: Track
    last_q: Doubles
    drift: Doubles  # the speed that the positions show
    speed: Doubles  # the one whose friction is made up for
    gravity: Doubles
    friction: Doubles

    saved = ("last_q", "drift", "gravity")

    def __init__(self, arm: ArmCore) -> None:
        super().__init__(track=Track(arm.n, arm.n_signals))
        self.last_q, self.drift, self.speed, self.gravity, self.friction = zeros((5, arm.n))
        self.last_q[...] = np.nan


@routine
def _confirm_speeds(guide: Guide, arm: ArmCore, dt: float) -> None:
    for j in range(arm.n):
        q, qd = arm.wanted[j], qd_of(arm.wanted, arm.n)[j]
        travel = 0.0 if np.isnan(guide.last_q[j]) else wrapped(q - guide.last_q[j])
        drift = (guide.drift[j] * _CONFIRMING + travel + 1e-30) / (_CONFIRMING + dt)
        guide.last_q[j], guide.drift[j] = q, within(drift, 2.0 * _CONFIRMED)
        agreement = 2.0 * np.sign(qd) * drift / _CONFIRMED - 1.0
        guide.speed[j] = within(qd, _FASTEST) * min(max(agreement, 0.0), 1.0)


@routine
def _evaluate(guide: Guide, arm: ArmCore, deviation: Doubles) -> None:
    """Gravity is the model's torque at rest, and friction the part that is odd in the speeds."""
    n, track = arm.n, guide.track
    for j in range(n):
        guide.friction[j] = 0.0
    for direction in (1.0, -1.0, 0.0):
        for j in range(n):
            track.row[j], qd_of(track.row, n)[j] = arm.wanted[j], direction * guide.speed[j]
        predict_afresh(arm, track)
        for j in range(n):
            guide.friction[j] += 0.5 * direction * track.torque[j]
    deviations(arm.dynamics.learner, arm.dynamics.learner.work, deviation)
    for j in range(n):
        guide.gravity[j] = track.torque[j]


@routine
def _leave_to_firmware(guide: Guide, blend: Blend, arm: ArmCore, dt: float) -> None:
    """Keep only the firmware's error in `gravity`, as far as that is known."""
    expect_gravity(blend.firmware, arm, arm.wanted)
    fresh = has_new_sample(blend, arm)
    for j in range(arm.n):
        firmware = blend.firmware.joints[j]
        guide.gravity[j] = certainty(firmware) * (guide.gravity[j] - firmware.gravity)
        # With no feedback, all that is added to the command is the firmware's. But a sensor that
        # feels no friction is not on the motor, and does not show the command.
        if fresh and arm.supervisor.statistics.friction[j] > blend.deviation[j]:
            observe(firmware, tau_of(arm.measured.row, arm.n)[j], blend.torque[j], dt)
            learn_gravity(firmware, dt)


@kernel(_nrt=False)
def lighten(guide: Guide, blend: Blend, arm: ArmCore) -> None:
    """Leave in `blend.torque` the whole torque for the measured motion in `arm.wanted`."""
    n, given = arm.n, blend.given[2 * arm.n]
    dt = min(max(given if given > 0.0 else arm.window.period, 1e-6), LONGEST_TICK)
    arm.supervisor.guided = _UNLEARNED
    readable = is_plausible(arm.wanted, n)
    if readable:
        _confirm_speeds(guide, arm, dt)
        _evaluate(guide, arm, blend.deviation)
        if blend.adds_gravity:
            _leave_to_firmware(guide, blend, arm, dt)
    for j in range(n):
        joint, friction, most = blend.joints[j], guide.friction[j], 0.0
        if readable and arm.supervisor.fault <= UNREADABLE and friction * guide.speed[j] > 0.0:
            # What is left of the friction has to outweigh the model's error.
            most = min(max(abs(friction) - blend.deviation[j], 0.0), joint.limit)
        joint.held = guide.gravity[j]
        blend.torque[j] = guide.gravity[j] + within(_SHARE * friction, most)
    blend.guided = True
