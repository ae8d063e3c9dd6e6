"""A scenario's desired motion, planned only as far ahead as it is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from edgeelm_sim import moves
from edgeelm_sim.arm import Arm
from edgeelm_sim.excitation import excitation_loops
from edgeelm_sim.settings import Motion, Payload


class Path:
    """Plays stretches of motion in order, for ever, in constant memory."""

    def __init__(self, arm: Arm, motion: Sequence[Motion], rng: np.random.Generator) -> None:
        self._moves = (move for stretch in cycle(motion) for move in _plan(stretch, arm, rng))
        self._move, self._began = next(self._moves), 0.0

    def sample(self, t: np.ndarray) -> tuple[np.ndarray, list[Payload]]:
        """(3, len(t), n) q, qd and qdd, and what is picked up or put down on the way.

        Times must rise, within a call and from one call to the next.
        """
        parts = []
        grips: list[Payload] = []
        while True:
            end = self._began + self._move.seconds
            now, t = np.split(t, [np.searchsorted(t, end)])
            parts.append(self._move.sample(now - self._began))
            if not len(t):
                return np.concatenate(parts, axis=1), grips
            self._move, self._began = next(self._moves), end
            if self._move.grip is not None:
                grips.append(Payload(at=end, kg=self._move.grip))


def _plan(stretch: Motion, arm: Arm, rng: np.random.Generator) -> Iterator[moves.Move]:
    if stretch.seed is not None:
        rng = np.random.default_rng(stretch.seed)
    speed, acceleration = stretch.pace * arm.bounds.speed, stretch.pace * arm.bounds.acceleration
    bounds = replace(arm.bounds, speed=speed, acceleration=acceleration)
    match stretch.kind:
        case "wander":
            return moves.wander(stretch.seconds, bounds, rng)
        case "point_to_point":
            return moves.point_to_point(stretch.seconds, bounds, rng)
        case "pick_and_place":
            return moves.pick_and_place(stretch.seconds, bounds, rng, stretch.kg)
        case "excitation":
            return excitation_loops(stretch.seconds, arm, bounds, rng)
        case _:
            return iter([moves.pause(bounds.home, stretch.seconds)])
