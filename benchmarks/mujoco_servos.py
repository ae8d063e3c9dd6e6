"""A second servo arm, built in stock MuJoCo with none of the simulator's code.

Each motor is a body of its own, tied to its link by a tendon with play. The position loop closes on
the motor, and the encoder reads the link, so the loop does not see the play.
"""

import mujoco
import numpy as np

from edgeelm.devices import Reading

COUNT = 2 * np.pi / 4096


class MujocoServos:
    period = 0.02

    def __init__(self, file, start, shaft_friction=0.015, backlash=np.pi / 180):
        spec, self.n = mujoco.MjSpec.from_file(str(file)), len(start)
        for element in [*spec.geoms, *spec.meshes, *spec.actuators, *spec.joints[self.n :]]:
            spec.delete(element)
        for link in spec.joints:
            link.armature, link.damping, link.frictionloss = (
                0.002,
                link.damping / 60,
                shaft_friction,
            )
            rotor = spec.worldbody.add_body(mass=1e-3, inertia=[0.028] * 3, explicitinertial=True)
            rotor.ipos = [0, 0, 0]
            motor = rotor.add_joint(name=f"{link.name}_motor", damping=0.6, frictionloss=0.052)
            motor.solimp_friction[:2] = link.solimp_friction[:2] = 0.99, 0.999
            gear = spec.add_tendon(range=(-backlash / 2, backlash / 2), solref_limit=(0.004, 1))
            gear.wrap_joint(link.name, 1.0)
            gear.wrap_joint(motor.name, -1.0)
        spec.option.timestep = 0.002
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.data.qpos[:], self.goal = np.tile(start, 2), np.array(start)

    def step(self, command):
        model, data, n = self.model, self.data, self.n
        for _ in range(10):
            error = self.goal - data.qpos[n:]
            data.qfrc_applied[n:] = (17.8 * (error - error.clip(-COUNT, COUNT))).clip(-2.94, 2.94)
            model.dof_frictionloss[n:] = 0.052 + 0.1 * np.abs(data.qfrc_bias[:n])
            mujoco.mj_step(model, data)
        if command is not None:
            self.goal = np.rint(command.q / COUNT) * COUNT
        return Reading(data.time, np.rint(data.qpos[:n] / COUNT) * COUNT, target_q=self.goal)

    def close(self):
        pass
