"""Classical controllers to compare a learner with. All add their term to the same PD feedback."""

import math

import numpy as np

from edgeelm.kernels.runtime.compiler import kernel
from edgeelm_sim.drives import BRISTLE, CURRENT_LAG, MOTOR_TORQUE, ROTOR, drive_loss
from edgeelm_sim.links import RigidBodies
from edgeelm_sim.moves import random_loop
from edgeelm_sim.regressor import Regressor
from edgeelm_sim.sensors import Measurement
from edgeelm_sim.simulation import Desired, Simulation

_USUAL_BANDWIDTH = 4.0


@kernel
def _feed_back(
    row: np.ndarray, fresh: bool, t: float, q: np.ndarray, qd: np.ndarray, state: np.ndarray
) -> None:
    kp, kd, error, error_rate, position, torque = 0, 1, 2, 3, 4, 5
    n = len(q)
    for j in range(n):
        velocity = row[1 + n + j]
        now = row[1 + j] + velocity * (t - row[0])
        # The comparison is also false for NaN.
        if fresh and abs(now) + abs(velocity) < 1e6:
            state[error, j], state[error_rate, j] = q[j] - now, qd[j] - velocity
        state[position, j] = q[j] - state[error, j]
        state[torque, j] = state[kp, j] * state[error, j] + state[kd, j] * state[error_rate, j]


class Feedback:
    """PD feedback alone, critically damped for each joint's usual nominal inertia.

    A sample is carried forward over its age. While samples are lost or unreadable, the last
    errors stand in for them. Every controller here reuses the array that it returns.

    Attributes:
        kp, kd: (n,) the gains.
        error, error_rate: (n,) desired minus measured, on the last call.
        q: (n,) the position that this implies.
    """

    def __init__(self, simulation: Simulation) -> None:
        scenario, inertias = simulation.scenario, simulation.arm.inertias
        usual = np.median(inertias.diagonal(axis1=1, axis2=2), axis=0)
        # Coupling makes some modes lighter than any one joint, and they go unstable first.
        quickest = np.linalg.eigvals(np.linalg.inv(inertias) * usual).real.max()
        safe = 0.3 / (quickest * (scenario.sensing.delay + simulation.period))
        omega = min(2 * math.pi * _USUAL_BANDWIDTH, safe)
        if scenario.bandwidth is not None:
            omega = 2 * math.pi * scenario.bandwidth
        self._state = np.zeros((6, len(usual)))
        self.kp, self.kd, self.error, self.error_rate, self.q, self._torque = self._state
        self.kp[:], self.kd[:] = omega**2 * usual, 2 * omega * usual

    def __call__(self, measured: Measurement, desired: Desired) -> np.ndarray:
        _feed_back(measured.row, measured.fresh, desired.t, desired.q, desired.qd, self._state)
        return self._torque


class GravityPD:
    """PD feedback plus the nominal model's gravity.

    Like every controller below, it leaves out what it knows that the arm's firmware adds.
    """

    def __init__(self, simulation: Simulation) -> None:
        self.feedback = Feedback(simulation)
        self.nominal = RigidBodies(simulation.arm.links, simulation.arm.rotor_inertia)
        self.firmware_adds_gravity = simulation.scenario.physics.adds_gravity

    def __call__(self, measured: Measurement, desired: Desired) -> np.ndarray:
        torque = self.feedback(measured, desired)
        torque += self.feed_forward(measured, desired)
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

    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation)
        self._plant, self._period = simulation.plant, simulation.period
        self._drives = simulation.plant.drives.copy()

    def feed_forward(self, measured: Measurement, desired: Desired) -> np.ndarray:
        torque = self._plant.bodies.torque(desired.q, desired.qd, desired.qdd)
        self._drives[:BRISTLE] = self._plant.drives[:BRISTLE]
        _add_losses(self._drives, desired.q, desired.qd, desired.qdd, self._period, torque)
        return torque


class SlotineLi(GravityPD):
    """The adaptive controller of Slotine and Li (1987), starting from the nominal model.

    It adapts every link's inertial parameters, rotor inertia, and viscous and Coulomb friction:
    torque = Y p + kd s, and dp/dt = G Y' s, where s = error_rate + (kp / kd) error.

    Args:
        rate: Roughly how fast parameter errors decay [1/s]. The default is 4 at a bandwidth of
            4 Hz, and follows its square. Four times that can make the loop ring.
    """

    def __init__(self, simulation: Simulation, *, rate: float | None = None) -> None:
        super().__init__(simulation)
        arm, feedback = simulation.arm, self.feedback
        self._regressor = Regressor(arm, friction_speed=0.02)
        self.parameters = self._regressor.nominal.copy()
        self._slope = feedback.kp / feedback.kd
        if rate is None:
            rate = 4 * (self._slope[0] / math.pi / _USUAL_BANDWIDTH) ** 2
        self._reference = np.empty((3, 1, len(arm.names)))
        # G undoes the regressor's spread over typical motion, so that all directions adapt alike.
        typical = random_loop(100.0, arm.bounds, 0.9, np.random.default_rng(0))
        rows = self._regressor(typical.sample(np.linspace(0, 100, 1000)))
        spread = np.tensordot(rows / feedback.kd[:, None], rows, ([0, 1], [0, 1])) / len(rows)
        ridge = np.diag(0.01 * spread.diagonal() + 1e-9 * spread.diagonal().max() + 1e-12)
        self._gain = rate * simulation.period * np.linalg.inv(spread + ridge)

    def feed_forward(self, measured: Measurement, desired: Desired) -> np.ndarray:
        feedback, reference = self.feedback, self._reference
        sliding = feedback.error_rate + self._slope * feedback.error
        # At the mean of the actual and reference velocities, the ordinary regressor gives
        # C(q, qd) times the reference velocity, up to a term in s squared.
        reference[0, 0] = feedback.q
        reference[1, 0] = desired.qd - feedback.error_rate + sliding / 2
        reference[2, 0] = desired.qdd + self._slope * feedback.error_rate
        regressor = self._regressor(reference)[0]
        if measured.fresh:
            self.parameters += self._gain @ (sliding @ regressor)
        return regressor @ self.parameters
