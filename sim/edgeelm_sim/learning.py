"""The learner in the loop."""

import numpy as np

from edgeelm.models.arm import ArmModel, Compensator
from edgeelm_sim.controllers import GravityPD
from edgeelm_sim.sensors import Measurement
from edgeelm_sim.simulation import Desired, Simulation


class Learning(GravityPD):
    """PD feedback plus a `Compensator` that falls back to the nominal model's gravity.

    Args:
        model: By default a new one, which is given the robot file.

    Attributes:
        model, compensator: The correction is limited to half of each drive's torque limit.
    """

    def __init__(
        self, simulation: Simulation, model: ArmModel | None = None, *, integral: float = 0.0
    ) -> None:
        super().__init__(simulation, integral=integral)
        arm = simulation.arm
        self.model = model or ArmModel(len(arm.names), arm.path, joint_names=arm.names)
        self.compensator = Compensator(self.model, arm.torque_limit / 2, self.firmware_adds_gravity)
        self._senses_links = simulation.scenario.sensing.torque_side == "link"
        self._out = np.empty(len(arm.names))

    def __call__(self, measured: Measurement, desired: Desired) -> np.ndarray:
        if measured.fresh:
            self.model.step(measured.t, measured.q, measured.tau, measured.qd, out=self._out)
        torque = self.feedback(measured, desired)
        gravity = None if self.firmware_adds_gravity else self.nominal.torque(self.feedback.q)
        feedback = torque if self._senses_links else None
        return torque + self.compensator.torque(
            *desired, prior=gravity, feedback=feedback, out=self._out
        )
