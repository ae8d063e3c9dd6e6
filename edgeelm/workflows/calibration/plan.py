"""All that a calibration will do, planned and checked before anything moves."""

import os
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from edgeelm.devices import Device, Reading
from edgeelm.errors import DeviceError, InputError
from edgeelm_sim import Scenario, Surroundings, load_scenario, moves
from edgeelm_sim.arm import Arm
from edgeelm_sim.excitation import excitation_loops
from edgeelm_sim.planning import free_space
from edgeelm_sim.planning.clearance import Clearance, corners

_NUDGE = 0.12  # a small move [rad]
_STRIDE = 0.7  # the longest move of the approach between two checks [rad]
_WARM_UP, _TEST = 6.0, 6.0  # [s] for the first small loop, and for each half of the test
_SHARES = 0.35, 0.3, 0.35  # of the time to learn: the optimised loop, wandering, stop and go


class Stage(NamedTuple):
    """`motion` is (3, ticks, n): q, qd and qdd, from rest to rest.

    `leaning` marks the ticks on which the arm may lie on something, as it does when it is parked.
    """

    name: str
    motion: np.ndarray
    leaning: np.ndarray


def first_reading(device: Device) -> Reading:
    for _ in range(20):
        if (reading := device.step(None)) is not None and np.isfinite(reading.q).all():
            return reading
    raise DeviceError("The arm does not answer. Check its power and its cable.")


class Plan:
    """Reads the arm's pose, and plans from there.

    Args:
        device: Only read.
        robot: A robot file, or a `Scenario` with the joints and limits to use.
        surroundings: By default, the mounting plane.
        seconds: Of motion to learn from.
        seed: Chooses the paths.

    Attributes:
        checks: Small moves of each joint, the approach, and a slow loop.
        learning: The informative motion.
        test: Another path, smooth and then stop-and-go, which is played twice.
        back: The way back to the start.
    """

    def __init__(
        self,
        device: Device,
        robot: str | os.PathLike[str] | Scenario,
        surroundings: Surroundings | None = None,
        *,
        seconds: float = 50.0,
        seed: int = 0,
    ) -> None:
        if not 10 <= seconds <= 600:
            raise InputError(f"seconds must be from 10 to 600; got {seconds}.")
        if not 1e-4 <= device.period <= 0.1:
            raise DeviceError(f"A tick of {device.period:g} s is no use. Run at 10 Hz to 10 kHz.")
        scenario, self.period, self.seed = load_scenario(robot), device.period, seed
        self.arm = arm = Arm(scenario)
        self.start = np.array(first_reading(device).q, float)
        if self.start.shape != (len(arm.names),):
            raise DeviceError(
                f"The device has {self.start.size} joints, and {arm.path.name} has "
                f"{len(arm.names)}: {', '.join(arm.names)}. Choose the same ones with --joints."
            )
        room = self._room(device, free_space.room(arm, scenario.limits))
        lower, upper = np.clip([arm.bounds.lower, arm.bounds.upper], *room)
        self.clearance = clearance = Clearance(arm, surroundings)
        wanted = replace(arm.bounds, lower=lower, upper=upper)
        self.bounds = bounds = free_space.free_bounds(clearance, wanted, room)
        way, rng = (
            free_space.approach(clearance, self.start, bounds.home),
            np.random.default_rng(seed),
        )

        def inside(name: str, *parts: moves.Move) -> Stage:
            planned = free_space.clear_paths(clearance, parts, bounds.home)
            t, motion = free_space.sample(planned, self.period)
            return Stage(name, motion, np.zeros(len(t), bool))

        slow = replace(bounds, speed=bounds.speed / 3, acceleration=bounds.acceleration / 5)
        loop, wander, stops = (share * seconds for share in _SHARES)
        self.checks = [
            *self._nudges(way[1]),
            *self._strides(way),
            inside("a slow loop", *moves.wander(_WARM_UP, slow, rng)),
        ]
        self.learning = [
            inside("stop and go", *moves.point_to_point(stops, bounds, rng)),
            inside("wandering", *moves.wander(wander, bounds, rng)),
            inside("the optimised loop", *excitation_loops(loop, arm, bounds, rng)),
        ]
        smooth = list(moves.wander(_TEST, bounds, rng))
        self.test = inside("the test", *smooth, *moves.point_to_point(_TEST, bounds, rng))
        self.back = self._stage("the return", free_space.through(way[::-1], bounds))

    def _room(self, device: Device, room: np.ndarray) -> np.ndarray:
        """`room`, less what lies near the device's own limits."""
        if (travel := getattr(device, "travel", None)) is not None:
            spare = np.minimum(0.05 * (travel[1] - travel[0]), 0.15)
            room = np.array(
                [room[0].clip(travel[0] + spare), room[1].clip(None, travel[1] - spare)]
            )
        for joint in np.flatnonzero(room[0] > room[1]):
            raise DeviceError(
                f"The limits of {self.arm.names[joint]} are outside its servo's. Check its zero."
            )
        return room

    def _stage(self, name: str, planned: list[moves.Move]) -> Stage:
        """A stage that begins or ends at the starting pose, or near it."""
        motion, stride = free_space.sample(planned, self.period)[1], int(0.1 / self.period)
        leaning = ~self.clearance.stands_free(motion[0, ::stride])
        leaning = maximum_filter1d(leaning, 7)  # the arm trails its path
        return Stage(name, motion, leaning.repeat(stride)[: motion.shape[1]])

    def _nudges(self, towards: np.ndarray) -> list[Stage]:
        """Each joint out and back, the way that it is to go if that is clear."""
        needed, stages = free_space.needed_from(self.clearance, self.start), []
        for j, name in enumerate(self.arm.names):
            size = _NUDGE / 5 if self.arm.links.prismatic[j] else _NUDGE
            for sign in np.array([1, -1]) * (1 if towards[j] >= self.start[j] else -1):
                there, (lowest, highest) = self.start.copy(), self.arm.travel[:, j]
                there[j] += sign * size
                way = np.array([self.start, there, self.start])
                if lowest <= there[j] <= highest and self.clearance.is_clear_path(way[:2], needed):
                    planned = free_space.through(way, self.bounds)
                    stages.append(self._stage(f"a small move of {name}", planned))
                    break
        return stages

    def _strides(self, way: np.ndarray) -> list[Stage]:
        stages = []
        for start, end in pairwise(way):
            stops = np.linspace(start, end, 2 + int(np.abs(end - start).max() / _STRIDE))
            stages += [
                self._stage("the approach", [m]) for m in free_space.through(stops, self.bounds)
            ]
        return stages

    @property
    def stages(self) -> list[Stage]:
        """Everything that is played, in order."""
        return [*self.checks, *self.learning, self.test, self.test, self.back]

    @property
    def seconds(self) -> float:
        return sum(stage.motion.shape[1] for stage in self.stages) * self.period

    def describe(self) -> list[str]:
        """Lines for the user to read before agreeing."""
        q, qd, _ = np.concatenate([stage.motion for stage in self.stages], axis=1)
        width = max(map(len, ["joint", *self.arm.names]))
        columns = zip(self.start, q.min(0), q.max(0), np.abs(qd).max(0), strict=True)
        return [
            *self.clearance.notes,
            f"The arm will move for {self.seconds:.0f} s, slowly at first, and come back here.",
            f"{'joint':{width}}      now     from       to  fastest  (rad, and rad/s)",
            *(
                f"{name:{width}}" + "".join(f"{value:9.2f}" for value in row)
                for name, row in zip(self.arm.names, columns, strict=True)
            ),
        ]

    def draw(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG of the arm as it stands, and of where it will go."""
        from edgeelm.report.preview import write_preview

        around, q = self.clearance.surroundings, np.vstack([s.motion[0] for s in self.stages])
        swept = [shape for pose in q[:: 1 + len(q) // 250] for shape in self.clearance.placed(pose)]
        boxes = [corners(box) for box in (*around.avoid, around.within) if box is not None]
        write_preview(path, self.clearance.placed(self.start), swept, around.floor, boxes)
