"""A second plant, which shares no physics with the simulator's: stock MuJoCo on a vendor's file."""

import mujoco
import numpy as np

import edgeelm_sim as sim
from edgeelm.robot.urdf_mjcf import open_robot
from edgeelm_sim.arm import Arm


class MujocoPlant:
    """Friction is MuJoCo's `frictionloss`, made stiff enough to stick. Masses are some 8% off."""

    def __init__(self, arm: Arm, physics: sim.Physics, period: float) -> None:
        self.model = model = open_robot(arm.path, masses=True).model
        model.opt.timestep, model.opt.integrator = period, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        switch = mujoco.mjtDisableBit
        model.opt.disableflags = int(switch.mjDSBL_ACTUATION) | int(switch.mjDSBL_CONTACT)
        heavier = np.exp(0.08 * np.random.default_rng(physics.build).normal(size=model.nbody))
        model.body_mass[:] *= heavier
        model.body_inertia[:] *= heavier[:, None]
        model.dof_frictionloss[:], model.dof_damping[:] = arm.coulomb, arm.viscous
        model.dof_armature[:], model.dof_solimp[:, :2] = arm.rotor_inertia, (0.99, 0.999)
        self._data, self._scratch = mujoco.MjData(model), mujoco.MjData(model)
        mujoco.mj_setConst(model, self._data)
        self.q = self.motor_q = self._data.qpos
        self.qd = self.motor_qd = self._data.qvel
        self.q[:] = arm.bounds.home
        self.motor_torque, self._limit = self._data.qfrc_applied, arm.torque_limit
        self.push, self.payload_kg = self._data.xfrc_applied[-1, :3], 0.0

    def step(self, torque: np.ndarray) -> None:
        np.clip(torque, -self._limit, self._limit, out=self.motor_torque)
        mujoco.mj_step(self.model, self._data)

    def inverse_dynamics(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
        model, data, torque = self.model, self._scratch, np.empty(len(q))
        data.qpos[:], data.qvel[:], data.qacc[:] = q, qd, qdd
        for stage in mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel:
            stage(model, data)
        mujoco.mj_rne(model, data, 1, torque)
        friction = model.dof_frictionloss * np.sign(qd + model.opt.timestep * qdd)
        return torque + model.dof_armature * qdd + model.dof_damping * qd + friction


class MujocoTrueModel(sim.GravityPD):
    """`edgeelm_sim.TrueModel` for this plant."""

    def __init__(self, simulation: sim.Simulation, *, integral: float = 0.0) -> None:
        super().__init__(simulation, integral=integral)
        self._plant = simulation.plant

    def feed_forward(self, measured: sim.Measurement, desired: sim.Desired) -> np.ndarray:
        return self._plant.inverse_dynamics(*desired[1:])
