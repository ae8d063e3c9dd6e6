"""Classical controllers to compare a learner with. All add their term to the same PD feedback."""

import math

import numpy as np

from edgeelm.kernels.runtime.compiler import kernel
from edgeelm_sim.drives import BRISTLE, CURRENT_LAG, MOTOR_TORQUE, ROTOR, drive_loss
from edgeelm_sim.links import RigidBodies
from edgeelm_sim.sensors import Measurement
from edgeelm_sim.simulation import Desired, Simulation

USUAL_BANDWIDTH = 4.0  # [Hz]


@kernel
def _feed_back(
    row: np.ndarray, fresh: bool, t: float, q: np.ndarray, qd: np.ndarray, state: np.ndarray
) -> None:
    kp, kd, error, error_rate, position, torque, ki_dt, integral, limit = range(9)
    n = len(q)
    for j in range(n):
        velocity = row[1 + n + j]
        now = row[1 + j] + velocity * (t - row[0])
        # The comparison is also false for NaN.
        if fresh and abs(now) + abs(velocity) < 1e6:
            state[error, j], state[error_rate, j] = q[j] - now, qd[j] - velocity
        state[position, j] = q[j] - state[error, j]
        total = state[integral, j] + state[ki_dt, j] * state[error, j]
        state[integral, j] = total = min(max(total, -state[limit, j]), state[limit, j])
        total += state[kp, j] * state[error, j] + state[kd, j] * state[error_rate, j]
        state[torque, j] = total


class Feedback:
    """PD or PID feedback alone, critically damped for each joint's usual nominal inertia.

    A sample is carried forward over its age. While samples are lost or unreadable, the last
    errors stand in for them. The array that it returns is reused.

    Args:
        integral: ki / kp, as a share of the bandwidth in rad/s. At 2 the loop is unstable. The
            integral's torque is clamped at half of each drive's limit, against wind-up.

    Attributes:
        kp, kd: (n,) the gains.
        error, error_rate: (n,) desired minus measured, on the last call.
        q: (n,) the position that this implies.
        torque: (n,) the last result.
    """

    def __init__(self, simulation: Simulation, *, integral: float = 0.0) -> None:
        scenario, inertias = simulation.scenario, simulation.arm.inertias
        usual = np.median(inertias.diagonal(axis1=1, axis2=2), axis=0)
        # Coupling makes some modes lighter than any one joint, and they go unstable first.
        quickest = np.linalg.eigvals(np.linalg.inv(inertias) * usual).real.max()
        safe = 0.3 / (quickest * (scenario.sensing.delay + simulation.period))
        omega = min(2 * math.pi * USUAL_BANDWIDTH, safe)
        if scenario.bandwidth is not None:
            omega = 2 * math.pi * scenario.bandwidth
        self._state = np.zeros((9, len(usual)))
        self.kp, self.kd, self.error, self.error_rate, self.q, self.torque = self._state[:6]
        self.kp[:], self.kd[:] = omega**2 * usual, 2 * omega * usual
        self._state[6] = integral * omega * self.kp * simulation.period
        self._state[8] = simulation.arm.torque_limit / 2

    def __call__(self, measured: Measurement, desired: Desired) -> np.ndarray:
        _feed_back(measured.row, measured.fresh, desired.t, desired.q, desired.qd, self._state)
        return self.torque


class GravityPD:
    """PD feedback plus the nominal model's gravity.

    Like every controller below, it leaves out what it knows that the arm's firmware adds, and
    takes `Feedback`'s `integral`.
    """

    def __init__(self, simulation: Simulation, *, integral: float = 0.0) -> None:
        self.feedback = Feedback(simulation, integral=integral)
        self.nominal = RigidBodies(simulation.arm.links, simulation.arm.rotor_inertia)
        self.firmware_adds_gravity = simulation.scenario.physics.adds_gravity

    def __call__(self, measured: Measurement, desired: Desired) -> np.ndarray:
        torque = self.feedback(measured, desired) + self.feed_forward(measured, desired)
        if self.firmware_adds_gravity:
            torque -= self.nominal.torque(self.feedback.q)
        return torque

    def feed_forward(self, measured: Measurement, desired: Desired) -> np.ndarray:
        """The whole torque that the model expects. `feedback` is already up to date."""
        return self.nominal.torque(self.feedback.q)


class ComputedTorque(GravityPD):
    """PD feedback plus the nominal inverse dynamics: links and rotors, but no friction."""

    def feed_forward(self, measured: Measurement, desired: Desired) -> np.ndarray:
        return self.nominal.torque(self.feedback.q, desired.qd, desired.qdd)


@kernel
def _add_losses(
    drives: np.ndarray,
    q: np.ndarray,
    qd: np.ndarray,
    qdd: np.ndarray,
    dt: float,
    torque: np.ndarray,
) -> None:
    """Turn the rigid bodies' `torque` into the command that gives it."""
    for j in range(len(q)):
        d, speed = drives[:, j], qd[j] + dt * qdd[j]  # friction opposes the step's final speed
        loss, dry, damping = drive_loss(drives, j, q[j], qd[j], torque[j] - d[ROTOR] * qdd[j], dt)
        needed = torque[j] + loss + dry * np.sign(speed) + damping * qd[j]
        lead = 1 / math.expm1(dt / d[CURRENT_LAG]) if d[CURRENT_LAG] > 0 else 0.0
        torque[j], d[MOTOR_TORQUE] = needed + lead * (needed - d[MOTOR_TORQUE]), needed


class TrueModel(GravityPD):
    """PD feedback plus the plant's own model along the desired path, payload and warmth included.

    No real controller knows this much. Its error is what sensing, pushes and the gears' play
    and twist leave.
    """

    def __init__(self, simulation: Simulation, *, integral: float = 0.0) -> None:
        super().__init__(simulation, integral=integral)
        self._plant, self._period = simulation.plant, simulation.period
        self._drives = simulation.plant.drives.copy()

    def feed_forward(self, measured: Measurement, desired: Desired) -> np.ndarray:
        torque = self._plant.bodies.torque(desired.q, desired.qd, desired.qdd)
        self._drives[:BRISTLE] = self._plant.drives[:BRISTLE]
        _add_losses(self._drives, desired.q, desired.qd, desired.qdd, self._period, torque)
        return torque
