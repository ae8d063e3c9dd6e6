"""An arm of position servos: each a proportional loop on a 12-bit encoder, driving a DC motor.

    torque = clip(stiffness * deadband(goal - count), stall torque) - back-EMF

The figures are those of a Feetech STS3215 at 7.4 V, scaled up for each joint that needs more.
"""

import math
import os
from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.devices.protocol import Command, Reading
from edgeelm.devices.wiring import COUNTS
from edgeelm.errors import InputError
from edgeelm_sim.arm import Arm
from edgeelm_sim.plant import Plant
from edgeelm_sim.scenario_file import load_scenario
from edgeelm_sim.settings import Scenario

COUNT = 2 * math.pi / COUNTS  # [rad]
_TICK = 1e-3  # of the servos' own loop [s]
_STALL, _DAMPING, _ROTOR, _COULOMB = 2.94, 0.6, 0.028, 0.052  # [Nm, Nm s/rad, kg m^2, Nm]
_BEARING, _CREEP = 0.01, 0.015  # the output shaft's damping, and its speed under dry friction
_ROOM, _STALL_HEAT, _COOLING = 25.0, 400.0, 300.0  # [deg C], the rise at stall, and its time [s]


@dataclass(frozen=True, kw_only=True)
class Servos:
    """What all of an arm's servos are like.

    Attributes:
        stiffness: Of the position loop [Nm/rad].
        deadband: The error that the loop ignores [counts].
        backlash: The whole play of the gears [rad].
        load_friction: More sliding friction, as a share of the torque that the gears carry.
        shaft_friction: Dry friction after the play, in the output's bearing [Nm]. At 0, a link
            that carries no load drifts about in the play.
        delay: From a goal's arrival to its use [s].
    """

    stiffness: float = 17.8
    deadband: int = 1
    backlash: float = math.radians(1.0)
    load_friction: float = 0.1
    shaft_friction: float = 0.015
    delay: float = 0.005


class ServoArm:
    """A simulated `Device` that takes positions. Its time passes only as it is stepped.

    Until torque is first switched on, the arm stays where it was put.

    Args:
        robot: A built-in name, a URDF or MJCF file, a scenario file or a `Scenario`.
        servos: By default, `Servos()`.
        rate: Of `step` [Hz].
        start: The pose at first; by default the middle of the limits.

    Attributes:
        plant: The true arm: push it, block it or load it.
        goal: (n,) each servo's goal [counts from the joint's zero].
        enabled: (n,) whether its torque is on.
        temperature: (n,) [deg C].
    """

    def __init__(
        self,
        robot: str | os.PathLike[str] | Scenario,
        servos: Servos | None = None,
        *,
        rate: float = 50.0,
        start: ArrayLike | None = None,
    ) -> None:
        self.servos = servos = servos or Servos()
        scenario = load_scenario(robot)
        nominal = Arm(scenario)
        if nominal.links.prismatic.any():
            raise InputError(f"{nominal.path.name} has a sliding joint, and servos only turn.")
        scale = np.maximum(nominal.size / _STALL, 1.0)
        physics = replace(
            scenario.physics,
            torque_limit=_STALL * scale,
            viscous=_DAMPING * scale,
            rotor_inertia=_ROTOR * scale,
            coulomb=_COULOMB * scale,
            backlash=servos.backlash,
            load_friction=servos.load_friction,
            presliding=0.0,
            elasticity=0.0,
            current_lag=0.0,
            ripple=0.0,
            end_stops=True,
        )
        self.arm = Arm(replace(scenario, physics=physics))
        self.plant = plant = Plant(self.arm, physics, _TICK)
        self._scale, self._damping = scale, plant.bodies.model.dof_damping
        if start is not None:
            plant.q[:] = plant.motor_q[:] = start
        self.period, self.t, self._ticks = 1 / rate, 0.0, 0
        self._gain, self._stall = servos.stiffness * scale * COUNT, _STALL * scale
        self.goal, self.enabled = self.counts, np.zeros(len(scale), bool)
        self.temperature = np.full(len(scale), _ROOM)
        self._goals = deque([self.goal.copy()], round(servos.delay / _TICK) + 1)
        self._held = True

    @property
    def counts(self) -> np.ndarray:
        """What the encoders read. They sit on the output shafts, after the gears."""
        return np.rint(self.plant.q / COUNT)

    @property
    def load(self) -> np.ndarray:
        """Each motor's torque, as a share of its stall torque."""
        return self.plant.motor_torque / self._stall

    def advance(self, seconds: float) -> None:
        """Let time pass."""
        self.t += seconds
        self._held &= not self.enabled.any()
        ticks = round(self.t / _TICK) - self._ticks
        self._ticks += ticks
        goal, gain, band = self.goal.copy(), self._gain * self.enabled, self.servos.deadband
        for _ in range(0 if self._held else ticks):
            self._goals.append(goal)
            dry = self.servos.shaft_friction / np.maximum(np.abs(self.plant.qd), _CREEP)
            self._damping[:] = self._scale * (_BEARING + dry)
            error = self._goals[0] - self.counts
            self.plant.step(gain * (error - np.minimum(np.maximum(error, -band), band)))
        settled = _ROOM + _STALL_HEAT * self.load**2
        self.temperature += (settled - self.temperature) * min(seconds / _COOLING, 1.0)

    def step(self, command: Command | None) -> Reading:
        """Let a period pass, take `command` if any, and measure."""
        self.advance(self.period)
        if command is not None:
            self.goal[:], self.enabled[:] = np.rint(command.q / COUNT), True
        q, target_q = self.counts * COUNT, self.goal * COUNT
        return Reading(self.t, q, target_q=target_q, temperature=self.temperature.round())

    def close(self) -> None:
        """There is nothing to let go of."""
