"""Smooth moves from rest to rest, as quintic splines within an arm's bounds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy.interpolate import BSpline

from edgeelm_sim.arm import Bounds

# Peak speed and acceleration of a minimum-jerk move of unit length and duration.
_PEAK_SPEED, _PEAK_ACCELERATION = 15 / 8, 10 / math.sqrt(3)


@dataclass(frozen=True)
class Move:
    """A spline whose first three and last three control `points` (m, n) are equal.

    Attributes:
        grip: The payload [kg] from the start of this move on, where that changes.
    """

    seconds: float
    points: np.ndarray
    grip: float | None = None

    def sample(self, t: np.ndarray) -> np.ndarray:
        """(3, len(t), n) position, velocity and acceleration at times since the move began."""
        knots = np.pad(np.linspace(0, self.seconds, len(self.points) - 4), 5, mode="edge")
        # Relative to the first point, a pause has a velocity of exactly zero.
        spline = BSpline(knots, self.points - self.points[0], 5)
        motion = np.array([spline(t.clip(0, self.seconds), order) for order in range(3)])
        motion[0] += self.points[0]
        return motion


def pause(pose: np.ndarray, seconds: float, grip: float | None = None) -> Move:
    """Stand still."""
    return Move(seconds, np.tile(pose, (6, 1)), grip)


def straight(start: np.ndarray, end: np.ndarray, bounds: Bounds, pace: float = 1.0) -> Move:
    """The quickest minimum-jerk move, taking 1 / `pace` times as long."""
    distance = np.abs(end - start)
    by_speed = _PEAK_SPEED * distance / bounds.speed
    by_acceleration = np.sqrt(_PEAK_ACCELERATION * distance / bounds.acceleration)
    seconds = max(by_speed.max(), by_acceleration.max(), 0.05) / pace
    return Move(seconds, np.repeat([start, end], 3, axis=0))


def loop(offsets: np.ndarray, seconds: float, bounds: Bounds) -> Move:
    """From home through `offsets` (m, n) and back, each joint scaled to just fit its bounds."""
    points = np.pad(offsets, ((3, 3), (0, 0)))
    # Sampled this finely, a peak is missed by far less than the margin of 1%.
    peaks = np.abs(Move(seconds, points).sample(np.linspace(0, seconds, 50 * len(points)))).max(1)
    scale = 0.99 * (allowance(bounds) / np.maximum(peaks, 1e-12)).min(0)
    return Move(seconds, bounds.home + scale * points)


def allowance(bounds: Bounds) -> np.ndarray:
    """(3, n) the largest distance from home, speed and acceleration."""
    return np.array([bounds.upper - bounds.home, bounds.speed, bounds.acceleration])


def random_loop(seconds: float, bounds: Bounds, spacing: float, rng: np.random.Generator) -> Move:
    """A random walk from home and back, which changes course about every `spacing` seconds."""
    reach, speed, acceleration = allowance(bounds)
    stride = 1.3 * np.minimum(speed * spacing, 0.6 * acceleration * spacing**2)
    offsets = [np.zeros_like(reach)]
    for remaining in range(max(2, round(seconds / spacing)), 0, -1):
        room = np.minimum(reach, 0.6 * stride * remaining)
        low, high = np.clip([offsets[-1] - stride, offsets[-1] + stride], -room, room)
        offsets.append(rng.uniform(low, high))
    return loop(np.array(offsets[1:]), seconds, bounds)


def wander(seconds: float, bounds: Bounds, rng: np.random.Generator) -> Iterator[Move]:
    """Keep all joints moving, on a path that never repeats."""
    count = math.ceil(seconds / 20)
    for _ in range(count):
        yield random_loop(seconds / count, bounds, rng.uniform(0.7, 1.2), rng)


def point_to_point(seconds: float, bounds: Bounds, rng: np.random.Generator) -> Iterator[Move]:
    """Visit random poses at varied speeds, stopping at each."""
    pose, tries = bounds.home, 0
    while tries < 10:
        # Ever nearer goals use up the time that is left.
        spread = rng.uniform(bounds.lower, bounds.upper) - bounds.home
        goal = bounds.home + 0.7**tries * spread
        visit = [
            straight(pose, goal, bounds, rng.uniform(0.7, 1)),
            pause(goal, rng.uniform(0.1, 0.4)),
        ]
        needed = sum(move.seconds for move in visit)
        if needed + straight(goal, bounds.home, bounds).seconds > seconds:
            tries += 1
            continue
        yield from visit
        pose, seconds = goal, seconds - needed
    yield from _go_home(pose, seconds, bounds)


def pick_and_place(
    seconds: float, bounds: Bounds, rng: np.random.Generator, kg: float
) -> Iterator[Move]:
    """Carry `kg` from one random pose to another, over and over, with a short approach to each."""
    reach = allowance(bounds)[0]
    above = bounds.home + 0.7 * reach * rng.uniform(-1, 1, (2, len(reach)))
    places = above + 0.2 * reach * rng.uniform(-1, 1, above.shape)
    pose, holding = bounds.home, False
    for near, place, grip in cycle(zip(above, places, (kg, 0.0), strict=True)):
        visit = [
            straight(pose, near, bounds),
            straight(near, place, bounds, 0.7),
            pause(place, 0.15),
            pause(place, 0.15, grip if kg else None),
            straight(place, near, bounds),
        ]
        needed = sum(move.seconds for move in visit)
        if needed + straight(near, bounds.home, bounds).seconds > seconds:
            break
        yield from visit
        pose, seconds, holding = near, seconds - needed, grip > 0
    yield from _go_home(pose, seconds, bounds)
    if holding:
        yield pause(bounds.home, 1e-9, 0.0)


def _go_home(pose: np.ndarray, seconds: float, bounds: Bounds) -> Iterator[Move]:
    yield Move(max(seconds, 1e-9), straight(pose, bounds.home, bounds).points)
