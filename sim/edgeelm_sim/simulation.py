"""The closed loop: a path, a controller, the plant, its sensors and a scenario's events."""

import heapq
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from itertools import count
from numbers import Integral
from typing import NamedTuple, Protocol

import numpy as np

from edgeelm.errors import InputError
from edgeelm_sim.arm import Arm, per_joint
from edgeelm_sim.path import Path
from edgeelm_sim.plant import Plant
from edgeelm_sim.scenario_file import load_scenario
from edgeelm_sim.sensors import Measurement, Sensors
from edgeelm_sim.settings import (
    Brake,
    Drift,
    Event,
    Fault,
    HardStop,
    Payload,
    Physics,
    Push,
    Scenario,
)

_PLANNED_TICKS = 1000


class Desired(NamedTuple):
    """Where the arm should be at time t [s]. The arrays are (n,), and are never written again."""

    t: float
    q: np.ndarray
    qd: np.ndarray
    qdd: np.ndarray


class Controller(Protocol):
    """Anything that turns a measurement and the desired motion into a torque (n,), once a tick."""

    def __call__(self, measured: Measurement, desired: Desired, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Trace:
    """What happened, with a row for each tick.

    Attributes:
        t: True time [s].
        desired, q: Desired position, and the links' true one.
        command: The controller's torque, before the drives limit it.
        measured: What the controller saw: t, q, qd and tau side by side.
        fresh: False where the sample was lost.
        payload_kg: What the tool held.
        push: (rows, 3) force on the tool [N].
        motor_q: The motors' true position, which differs from `q` by backlash and twist.
    """

    t: np.ndarray
    desired: np.ndarray
    q: np.ndarray
    command: np.ndarray
    measured: np.ndarray
    fresh: np.ndarray
    payload_kg: np.ndarray
    push: np.ndarray
    motor_q: np.ndarray

    def rms_error(self, start: float = 0.0, end: float = math.inf, *, motor: bool = False) -> float:
        """The links' tracking error, or the motors', between two times [rad or m]."""
        rows = (start <= self.t) & (self.t < end)
        errors = self.desired[rows] - (self.motor_q if motor else self.q)[rows]
        return float(np.sqrt(np.mean(errors**2)))


def random_streams(seed: int) -> list[np.random.Generator]:
    """Independent generators for the path, the sensors and the events."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more; got {seed!r}.")
    return [np.random.default_rng(child) for child in np.random.SeedSequence(seed).spawn(3)]


class Simulation:
    """One run of a scenario. `seed` picks the path, the noise and the pushes, never the arm.

    `plant` builds the true arm. Give a class with `Plant`'s interface to try physics of your own.

    Attributes:
        arm: The nominal arm, which is all that a fair controller may use.
        plant: The true arm.
        period: Of one tick [s].
        measured, desired: What a controller is given on this tick.
    """

    def __init__(
        self,
        scenario: str | os.PathLike[str] | Scenario,
        *,
        seed: int = 0,
        plant: Callable[[Arm, Physics, float], Plant] = Plant,
    ) -> None:
        self.scenario = scenario = load_scenario(scenario)
        self.period = 1 / scenario.rate
        self.arm = Arm(scenario)
        self.plant = plant(self.arm, scenario.physics, self.period)
        for_path, for_noise, self._rng = random_streams(seed)
        self._sensors = Sensors(self.arm, self.plant, scenario.sensing, self.period, for_noise)
        self.measured = self._sensors.measured
        self._tick, self._order, self._pushes = 0, count(), 0
        self._agenda: list[tuple[float, int, Callable[[], None]]] = [(math.inf, -1, lambda: None)]
        for event in scenario.events:
            self.schedule(event)
        self._plan = self._planned(Path(self.arm, scenario.motion, for_path))
        self.desired = next(self._plan)
        self._run_agenda()

    def schedule(self, event: Event) -> None:
        """Add an event to those of the scenario."""
        n = len(self.arm.names)
        if isinstance(event, Fault | Brake | HardStop) and (event.joint or 0) > n:
            kind = {Brake: "brake", HardStop: "hard stop"}.get(type(event), "fault")
            raise InputError(f"A {kind} is on joint {event.joint}. Give a joint from 1 to {n}.")
        if isinstance(event, Drift):
            per_joint("friction", event.friction, np.ones(n))
        self._at(event.at, partial(self._begin, event, event.at))

    def step(self, torque: np.ndarray) -> Measurement:
        """Apply `torque` (n,) for one tick, and bring `measured` and `desired` up to date."""
        self.plant.step(torque)
        self._tick += 1
        self.desired = next(self._plan)
        if self._agenda[0][0] <= self._tick:
            self._run_agenda()
        self._sensors.sample(self.desired.t)
        return self.measured

    def chunks(self, controller: Controller, seconds: float | None = None) -> Iterator[Trace]:
        """Run on, and yield a trace for each simulated second. Memory stays flat."""
        total, size = self.scenario.ticks(seconds), round(self.scenario.rate)
        for done in range(0, total, size):
            yield self._record(controller, min(size, total - done))

    def run(self, controller: Controller, seconds: float | None = None) -> Trace:
        """Run on, and return the whole trace. A later call continues from there."""
        parts = list(self.chunks(controller, seconds))
        return Trace(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Trace)))

    def _record(self, controller: Controller, rows: int) -> Trace:
        plant, measured = self.plant, self.measured
        t = (self._tick + np.arange(rows)) * self.period
        desired, q, motor_q, command = np.empty((4, rows, len(plant.q)))
        seen, fresh = np.empty((rows, len(measured.row))), np.empty(rows, dtype=bool)
        payload, push = np.empty(rows), np.empty((rows, 3))
        for row in range(rows):
            desired[row], q[row], motor_q[row] = self.desired.q, plant.q, plant.motor_q
            seen[row], fresh[row] = measured.row, measured.fresh
            payload[row], push[row] = plant.payload_kg, plant.push
            torque = controller(measured, self.desired)
            self.step(torque)
            command[row] = torque
        return Trace(t, desired, q, command, seen, fresh, payload, push, motor_q)

    def _planned(self, path: Path) -> Iterator[Desired]:
        for first in count(0, _PLANNED_TICKS):
            t = (first + np.arange(_PLANNED_TICKS)) * self.period
            motion, grips = path.sample(t)
            for grip in grips:
                self.schedule(grip)
            yield from map(Desired, t.tolist(), *motion)

    def _at(self, t: float, action: Callable[[], None], earliest: int = 0) -> None:
        tick = max(round(t / self.period), earliest)
        heapq.heappush(self._agenda, (tick, next(self._order), action))

    def _run_agenda(self) -> None:
        while self._agenda[0][0] <= self._tick:
            heapq.heappop(self._agenda)[2]()

    def _begin(self, event: Event, t: float) -> None:
        if isinstance(event, Payload):
            self.plant.hold(event.kg, np.array(event.offset))
        elif isinstance(event, Drift):
            self.plant.drift(per_joint("friction", event.friction, self.plant.q), event.seconds)
        elif isinstance(event, Push):
            force = np.array(event.force, dtype=np.float64)
            if force.size == 1:
                direction = self._rng.normal(size=3)
                force = force * direction / np.linalg.norm(direction)
            self._push(force, 1)
            self._at(t + event.seconds, partial(self._push, -force, -1), self._tick + 1)
        elif isinstance(event, Brake | HardStop):
            # A link that is just starting may ring either way, depending on the controller.
            block = partial(self.plant.block, heading=self.desired.qd)
            switch = self.plant.brake if isinstance(event, Brake) else block
            joints = slice((event.joint or 1) - 1, event.joint)
            switch(joints, True)
            self._at(t + event.seconds, partial(switch, joints, False), self._tick + 1)
        elif isinstance(event, Fault):
            self._sensors.start(event, t)
            # The first sample is already delivered when events at time zero begin.
            earliest = max(self._tick, 1) + 1
            self._at(t + event.seconds, partial(self._sensors.stop, event), earliest)
        if event.every is not None:
            self._at(t + event.every, partial(self._begin, event, t + event.every))

    def _push(self, force: np.ndarray, change: int) -> None:
        self._pushes += change
        self.plant.push[:] = self.plant.push + force if self._pushes else 0.0
