import copy

import numpy as np
import pytest

from edgeelm import ServoModel
from edgeelm.devices import Command
from edgeelm_sim import Limits, Scenario, moves, robot_path
from edgeelm_sim.arm import Arm
from edgeelm_sim.planning.free_space import sample
from edgeelm_sim.servos import ServoArm


class Bench:
    """Three joints of the simulated desk-top arm."""

    joints = ("joint1", "joint2", "joint3")
    scenario = Scenario("arm5", joints, limits=Limits(lower=-1, upper=0.8))
    bounds = Arm(scenario).bounds

    def path(self, seed, smooth=0.0, stops=0.0):
        rng = np.random.default_rng(seed)
        planned = [*moves.wander(smooth, self.bounds, rng)]
        planned += moves.point_to_point(stops, self.bounds, rng) if stops else []
        return sample(planned, 0.02)[1]

    def arm(self):
        return ServoArm(self.scenario)

    def play(self, setpoints):
        arm = self.arm()
        for _ in range(15):
            arm.step(Command(setpoints[0], None))
        readings = [arm.step(Command(q, None)) for q in setpoints]
        return [np.array([getattr(r, name) for r in readings]) for name in ("t", "q", "target_q")]

    def loop(self, model, motion, each_tick=None):
        """Correct and learn at once. Returns the tracking errors."""
        arm, errors = self.arm(), []
        for q, qd, qdd in motion.swapaxes(0, 1):
            reading = arm.step(Command(model.setpoint(q, qd, qdd), None))
            model.step(reading.t, reading.q, reading.target_q)
            errors.append(reading.q - q)
            if each_tick:
                each_tick(arm)
        return np.array(errors)


@pytest.fixture(scope="session")
def bench():
    return Bench()


@pytest.fixture(scope="session")
def log(bench):
    return bench.play(bench.path(0, 20, 12)[0])


@pytest.fixture(scope="session")
def _fitted(bench, log):
    return ServoModel(3, robot_path("arm5"), joint_names=bench.joints, grow=False).fit(*log)


@pytest.fixture
def fitted(_fitted):
    return copy.deepcopy(_fitted)
