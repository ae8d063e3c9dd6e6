"""Plug a torque-controlled arm into `edgeelm calibrate`. Here the arm is the simulator's.

    edgeelm calibrate python:examples/torque_arm.py --robot arm2 -o arm.elm

For your own, replace the three marked lines with its driver, and pace `step` with a `Metronome`.
"""

import numpy as np

from edgeelm.devices import Command, Reading
from edgeelm_sim import Scenario
from edgeelm_sim.arm import Arm
from edgeelm_sim.links import RigidBodies
from edgeelm_sim.plant import Plant


class TorqueArm:
    """PD feedback, plus the feed-forward that it is sent, or else the robot file's gravity."""

    period = 0.002

    def __init__(self, robot: str) -> None:
        scenario = Scenario(robot)
        arm = Arm(scenario)
        self.plant = Plant(arm, scenario.physics, self.period)  # connect
        self._gravity, self._t = RigidBodies(arm.links).torque, 0.0
        inertia = arm.inertias.mean(axis=0).diagonal()
        self._kp, self._kd = 20.0**2 * inertia, 1.4 * 20.0 * inertia
        self._command = Command(self.plant.motor_q.copy(), np.zeros(len(inertia)))

    def step(self, command: Command | None) -> Reading:
        wanted = self._command = command or self._command
        q, qd = self.plant.motor_q.copy(), self.plant.motor_qd.copy()  # measure
        tau = self._kp * (wanted.q - q) + self._kd * (wanted.qd - qd)
        tau += self._gravity(q) if wanted.tau is None else wanted.tau
        self.plant.step(tau)  # send
        self._t += self.period
        return Reading(self._t, q, tau=tau, qd=qd)

    def close(self) -> None:
        """A real arm must go on holding here, by its own controller or its brakes."""


def open_device() -> TorqueArm:
    return TorqueArm("arm2")
