"""The true arm: MuJoCo's rigid bodies behind geared drives that stick, ripple and warm up."""

import math

import mujoco
import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.runtime.compiler import kernel
from edgeelm_sim.arm import Arm
from edgeelm_sim.links import RigidBodies, perturbed
from edgeelm_sim.settings import Physics

_LONGEST_STEP = 1e-3
# Rows of the table of drives, which has a column for each joint. The last four change in a run.
(
    COULOMB, VISCOUS, STICTION, STRIBECK_SPEED, PRESLIDING, BRISTLE_DAMPING, RIPPLE, RIPPLE_ORDER,
    RIPPLE_PHASE, LIMIT, WARM_DROP, WARM_SECONDS, WEAR_GOAL, WEAR_RATE, WEAR, WARMTH, BRISTLE,
) = range(17)  # fmt: skip


@kernel
def drive_loss(drives: np.ndarray, j: int, q: float, qd: float, dt: float) -> tuple[float, float]:
    """Advance joint j's friction by `dt`. Returns dry friction plus ripple, and viscous damping.

    This is the LuGre model, solved exactly for a step at constant speed so that it is stable.
    """
    d = drives[:, j]
    level = d[WEAR] * (1.0 - d[WARM_DROP] * d[WARMTH])
    slow = math.exp(-min((qd / d[STRIBECK_SPEED]) ** 2, 50.0))
    sliding = 1.0 + (d[STICTION] - 1.0) * slow
    approach = -math.expm1(-abs(qd) * dt / (d[PRESLIDING] * sliding))
    change = (math.copysign(sliding, qd) - d[BRISTLE]) * approach
    d[BRISTLE] += change
    dry = d[COULOMB] * (d[BRISTLE] + d[BRISTLE_DAMPING] * slow * change / dt)
    ripple = d[RIPPLE] * math.sin(d[RIPPLE_ORDER] * q + d[RIPPLE_PHASE])
    return level * dry + ripple, level * d[VISCOUS]


@kernel
def _drive(
    drives: np.ndarray,
    command: np.ndarray,
    q: np.ndarray,
    qd: np.ndarray,
    dt: float,
    motor: np.ndarray,
    applied: np.ndarray,
    damping: np.ndarray,
) -> bool:
    for j in range(len(q)):
        if not math.isfinite(command[j]):
            return False
    for j in range(len(q)):
        d = drives[:, j]
        motor[j] = min(max(command[j], -d[LIMIT]), d[LIMIT])
        loss, damping[j] = drive_loss(drives, j, q[j], qd[j], dt)
        applied[j] = motor[j] - loss
        d[WARMTH] += (min(abs(qd[j]) / 0.5, 1.0) - d[WARMTH]) * dt / d[WARM_SECONDS]
        d[WEAR] += min(max(d[WEAR_GOAL] - d[WEAR], -d[WEAR_RATE] * dt), d[WEAR_RATE] * dt)
    return True


class Plant:
    """The true arm, at rest at home until stepped. It has no end stops and touches nothing.

    Attributes:
        q, qd: (n,) true position and velocity, updated in place.
        motor_torque: (n,) the last command, within the drives' limits.
        push: (3,) force on the tool in the base's axes [N]; write to it.
        payload_kg: What the tool holds.
        bodies: The true rigid bodies, payload included.
    """

    def __init__(self, arm: Arm, physics: Physics, period: float) -> None:
        rng, n = np.random.default_rng(physics.build), len(arm.names)
        self.links = perturbed(arm.links, physics.model_error, rng)
        rotor_inertia = arm.rotor_inertia * np.exp(physics.model_error * rng.normal(size=n))
        self.bodies = RigidBodies(self.links, rotor_inertia)
        self._substeps = range(math.ceil(period / _LONGEST_STEP - 1e-9))
        self._dt = period / len(self._substeps)
        self._model = self.bodies.model
        self._model.opt.timestep = self._dt
        self._data = mujoco.MjData(self._model)
        self.q, self.qd = self._data.qpos, self._data.qvel
        self.q[:] = arm.bounds.home
        self.motor_torque = self.bodies.torque(self.q).copy()
        self.push = self._data.body("tool").xfrc_applied[:3]
        self.payload_kg = 0.0
        # Viscous friction goes in as MuJoCo's damping, which it integrates implicitly.
        self._outputs = self.motor_torque, self._data.qfrc_applied, self._model.dof_damping

        d = self.drives = np.zeros((BRISTLE + 1, n))
        d[COULOMB], d[VISCOUS], d[RIPPLE] = arm.coulomb, arm.viscous, arm.ripple
        d[STICTION], d[STRIBECK_SPEED] = physics.stiction, physics.stribeck_speed
        # A light joint needs a softer bristle, or it would ring faster than a step resolves.
        lightest = 1 / np.linalg.inv(arm.inertias).diagonal(axis1=1, axis2=2).max(0)
        d[PRESLIDING] = np.maximum(physics.presliding, arm.coulomb * (4 * self._dt) ** 2 / lightest)
        d[BRISTLE_DAMPING] = 0.4 * np.sqrt(
            d[PRESLIDING] * lightest / np.maximum(arm.coulomb, 1e-12)
        )
        # A strain-wave gear ripples twice in each turn of the motor.
        d[RIPPLE_ORDER] = 2 * rng.choice([80, 100, 120], n)
        d[RIPPLE_PHASE] = rng.uniform(0, 2 * np.pi, n)
        d[LIMIT] = arm.torque_limit
        d[WARM_DROP], d[WARM_SECONDS] = physics.warm_drop, physics.warm_seconds
        d[WEAR] = d[WEAR_GOAL] = 1.0

    def step(self, torque: np.ndarray) -> None:
        """Apply `torque` (n,) for one control period."""
        command = np.asarray(torque, dtype=np.float64)
        if command.shape != self.q.shape:
            raise InputError(f"torque must have the shape {self.q.shape}; got {command.shape}.")
        for _ in self._substeps:
            if not _drive(self.drives, command, self.q, self.qd, self._dt, *self._outputs):
                raise InputError(f"torque must be finite; got {command}. Check the controller.")
            mujoco.mj_step(self._model, self._data)

    def hold(self, kg: float, offset: np.ndarray | float = 0.0) -> None:
        """Replace the payload."""
        self.bodies.hold(kg, offset)
        self.payload_kg = kg

    def drift(self, friction: np.ndarray, seconds: float) -> None:
        """Move friction steadily to `friction` (n,) times its original level."""
        self.drives[WEAR_GOAL] = friction
        self.drives[WEAR_RATE] = np.abs(friction - self.drives[WEAR]) / max(seconds, self._dt)
