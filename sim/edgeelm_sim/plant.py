"""The true arm: MuJoCo's rigid bodies behind the geared drives of `edgeelm_sim.drives`."""

import math

import mujoco
import numpy as np

from edgeelm.errors import InputError
from edgeelm_sim import drives as rows
from edgeelm_sim.arm import Arm, per_joint
from edgeelm_sim.drives import LONGEST_STEP, step_drives
from edgeelm_sim.links import RigidBodies, perturbed
from edgeelm_sim.settings import Physics

_STIFFEST = 1e-4  # the elasticity of a gear that has backlash alone [rad]
_GEAR_OUTPUT = 0.05  # the share of a drive's inertia that turns with the link


class Plant:
    """The true arm, at rest at home until stepped. Its arrays are (n,), and updated in place.

    Attributes:
        q, qd: The links' position and velocity.
        motor_q, motor_qd: The motors', as seen through the gears.
        motor_torque: What the motors give, after the firmware, their limits and their lag.
        link_torque: What the gears pass on to the links.
        push: (3,) force on the tool in the base's axes [N]; write to it.
        payload_kg: What the tool holds.
        bodies: The true rigid bodies, payload and rotors included.
    """

    def __init__(self, arm: Arm, physics: Physics, period: float) -> None:
        rng, n = np.random.default_rng(physics.build), len(arm.names)
        self.links = perturbed(arm.links, physics.model_error, rng)
        rotor_inertia = arm.rotor_inertia * np.exp(physics.model_error * rng.normal(size=n))
        self.bodies = RigidBodies(self.links, rotor_inertia)
        self._firmware = RigidBodies(arm.links) if physics.adds_gravity else None
        self._substeps = range(math.ceil(period / LONGEST_STEP - 1e-9))
        self._dt = period / len(self._substeps)
        self._model = self.bodies.model
        self._data = mujoco.MjData(self._model)
        self._qpos, self._qvel, self._free_qdd = self._data.qpos, self._data.qvel, self._data.qacc
        self._identity, self._inverse_mass = np.eye(n), np.eye(n)
        self._state = np.zeros((4, n))
        self.q, self.qd, self.motor_q, self.motor_qd = self._state
        self.q[:] = self.motor_q[:] = arm.bounds.home
        self.push = self._data.body("tool").xfrc_applied[:3]
        self.payload_kg = 0.0

        d = self.drives = _drive_table(arm, physics, self._dt, rng)
        self._end_stops = d[[rows.LOWER_STOP, rows.UPPER_STOP]]
        self.motor_torque, self.link_torque = d[rows.MOTOR_TORQUE], d[rows.LINK_TORQUE]
        self.motor_torque[:] = self.link_torque[:] = weight = self.bodies.torque(self.q)
        d[rows.ROTOR] = rotor_inertia
        if d[rows.STIFFNESS].any():
            d[rows.ROTOR] *= 1 - _GEAR_OUTPUT
            self._model.dof_armature[:] = _GEAR_OUTPUT * rotor_inertia
            self.q -= weight / d[rows.STIFFNESS] + np.sign(weight.round(9)) * d[rows.BACKLASH] / 2

    def step(self, torque: np.ndarray) -> None:
        """Command `torque` (n,) for one control period."""
        command = np.asarray(torque, dtype=np.float64)
        if command.shape != self.q.shape:
            raise InputError(f"torque must have the shape {self.q.shape}; got {command.shape}.")
        if self._firmware is not None:
            command = command + self._firmware.torque(self.motor_q)
        model, data, inverse_mass = self._model, self._data, self._inverse_mass
        for _ in self._substeps:
            self._qpos[:], self._qvel[:] = self.q, self.qd
            mujoco.mj_forward(model, data)
            mujoco.mj_solveM(model, data, inverse_mass, self._identity)
            if not step_drives(
                self.drives, command, self._state, self._free_qdd, inverse_mass, self._dt
            ):
                raise InputError(f"torque must be finite; got {torque}. Check the controller.")

    @property
    def external_torque(self) -> np.ndarray:
        """(n,) what the push and any stop apply to the joints."""
        return self.push @ self.bodies.jacobian(self.q) + self.drives[rows.STOP_TORQUE]

    def hold(self, kg: float, offset: np.ndarray | float = 0.0) -> None:
        """Replace the payload."""
        self.bodies.hold(kg, offset)
        self.payload_kg = kg

    def drift(self, friction: np.ndarray, seconds: float) -> None:
        """Move friction steadily to `friction` (n,) times its original level."""
        d = self.drives
        d[rows.WEAR_GOAL] = friction
        d[rows.WEAR_RATE] = np.abs(friction - d[rows.WEAR]) / max(seconds, self._dt)

    def brake(self, joints: slice, on: bool) -> None:
        """Switch drives off and close their brakes, or undo one such call."""
        self.drives[rows.BRAKES, joints] += 1 if on else -1

    def block(self, joints: slice, on: bool, heading: np.ndarray | None = None) -> None:
        """Put a stop in the way of each link's `heading`, or else its speed; or take it away."""
        stops = self._end_stops
        if on:
            way = self.qd if heading is None else heading
            stops = np.where([way <= 0, way >= 0], self.q, stops)
        self.drives[rows.LOWER_STOP : rows.UPPER_STOP + 1, joints] = stops[:, joints]


def _drive_table(arm: Arm, physics: Physics, dt: float, rng: np.random.Generator) -> np.ndarray:
    n = len(arm.names)
    d = np.zeros((rows.N_ROWS, n))
    d[rows.COULOMB], d[rows.VISCOUS], d[rows.RIPPLE] = arm.coulomb, arm.viscous, arm.ripple
    d[rows.LOAD_FRICTION] = per_joint(
        "load_friction", physics.load_friction, 0.05 * (arm.coulomb > 0)
    )
    d[rows.STICTION], d[rows.STRIBECK_SPEED] = physics.stiction, physics.stribeck_speed
    d[rows.BACKLASH] = per_joint("backlash", physics.backlash, np.zeros(n))
    elasticity = per_joint("elasticity", physics.elasticity, np.zeros(n))
    lightest = 1 / np.linalg.inv(arm.inertias).diagonal(axis1=1, axis2=2).max(0)
    if d[rows.BACKLASH].any() and not arm.rotor_inertia.all():
        raise InputError(
            "Backlash needs a motor behind it. Give each joint a rotor_inertia above 0."
        )
    # With no rotor there is nothing for a gear to twist against.
    if (elasticity.any() or d[rows.BACKLASH].any()) and arm.rotor_inertia.all():
        d[rows.STIFFNESS] = arm.size / np.maximum(elasticity, _STIFFEST)
        lightest = arm.rotor_inertia
    if physics.presliding:
        # A light joint needs a softer bristle, or it would ring faster than a step resolves.
        presliding = np.maximum(physics.presliding, arm.coulomb * (4 * dt) ** 2 / lightest)
        damping = 0.4 * np.sqrt(presliding * lightest / np.maximum(arm.coulomb, 1e-12))
        d[rows.PRESLIDING], d[rows.BRISTLE_DAMPING] = presliding, damping
    # A strain-wave gear ripples twice in each turn of the motor.
    d[rows.RIPPLE_ORDER] = 2 * rng.choice([80, 100, 120], n)
    d[rows.RIPPLE_PHASE] = rng.uniform(0, 2 * np.pi, n)
    d[rows.LIMIT], d[rows.CURRENT_LAG] = arm.torque_limit, physics.current_lag
    d[rows.LOWER_STOP], d[rows.UPPER_STOP] = arm.travel if physics.end_stops else (-np.inf, np.inf)
    d[rows.WARM_DROP], d[rows.WARM_SECONDS] = physics.warm_drop, physics.warm_seconds
    d[rows.WEAR] = d[rows.WEAR_GOAL] = 1.0
    return d
