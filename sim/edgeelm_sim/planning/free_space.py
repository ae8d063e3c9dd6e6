"""A box of joint positions in which an arm is clear, paths inside it, and the way there.

The box is grown from a clear pose by sampling, so it is only very likely to be clear. Each path
is then checked along its whole length, and drawn in until it is.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from edgeelm.errors import InputError
from edgeelm_sim.arm import Arm, Bounds, per_joint
from edgeelm_sim.moves import Move, straight
from edgeelm_sim.planning.clearance import Clearance
from edgeelm_sim.settings import Limits

_STEPS = 24  # in which a box grows to its full width
_SAMPLES, _SEEDS, _VIAS = 48, 3, 300
_OVERTRAVEL = 0.25  # a real joint's stop may lie this far past the file's limit [rad]
_CAREFUL = 0.4  # the pace of an approach
_SLACK = 0.1  # of the margin: how much nearer than at the start the way out may come


def room(arm: Arm, limits: Limits) -> np.ndarray:
    """(2, n) where a box may lie: in the user's limits, or else well inside the file's."""
    width = arm.bounds.upper - arm.bounds.lower
    spare = np.minimum(0.05 * (arm.travel[1] - arm.travel[0]), 0.1 * width)
    lowest = np.maximum(arm.travel[0] + spare, arm.bounds.lower - width / 2)
    highest = np.minimum(arm.travel[1] - spare, arm.bounds.upper + width / 2)
    return np.array(
        [per_joint("lower", limits.lower, lowest), per_joint("upper", limits.upper, highest)]
    )


def free_bounds(clearance: Clearance, wanted: Bounds, room: np.ndarray) -> Bounds:
    """`wanted` if it is clear; or else a large clear box near it, no wider, inside `room`."""
    width, rng, count = wanted.upper - wanted.lower, np.random.default_rng(0), 8 * _SAMPLES
    if clearance.are_clear(_sample(wanted.lower, wanted.upper, count, rng)):
        return wanted
    # Seeds are the poses nearest the middle that have room to spare.
    away = np.linspace(0, 1, count)[:, None] ** 0.5 * rng.uniform(-0.7, 0.7, (count, len(width)))
    poses, needed = (wanted.home + away * width).clip(*room), clearance.needed
    spare = ((clearance.gaps(poses) - needed) / np.abs(needed).clip(1e-3)).min((1, 2))
    seeds = [i for i in np.argsort(-spare.clip(None, 0.9), kind="stable")[:_SEEDS] if spare[i] >= 0]
    if not seeds:
        raise InputError(
            f"No pose within the limits keeps {clearance.worst(poses[spare.argmax()])[1]} apart. "
            "Check the limits and boxes. If the arm hangs below its base, give --floor."
        )
    boxes = [_grow(clearance, poses[i], width, room, rng) for i in seeds]
    lower, upper = max(boxes, key=lambda box: np.log(box[1] - box[0] + 1e-3).sum())
    return replace(wanted, lower=lower, upper=upper)


def _sample(
    lower: np.ndarray, upper: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Poses in a box, most of them near its faces, where collisions begin."""
    return lower + (upper - lower) * rng.beta(0.5, 0.5, (count, len(lower)))


def _grow(
    clearance: Clearance,
    seed: np.ndarray,
    width: np.ndarray,
    room: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Move each face outwards in turn, until the slab that it would add is not clear."""
    box, faces = np.array([seed, seed]), [(side, j) for j in range(len(seed)) for side in (0, 1)]
    while faces:
        side, j = faces.pop(0)
        step = min(width[j] / _STEPS, width[j] - np.ptp(box[:, j]), abs(room - box)[side, j])
        slab = box.copy()
        slab[:, j] = box[side, j] + (step if side else -step)
        if step > 1e-9 and clearance.are_clear(_sample(slab[0], slab[1], _SAMPLES, rng)):
            box[side, j] = slab[side, j]
            faces.append((side, j))
    return box


def clear_paths(clearance: Clearance, planned: Sequence[Move], home: np.ndarray) -> list[Move]:
    """The moves, all drawn in towards `home` as far as it takes to be clear."""
    distinct = {id(move): place for place, move in enumerate(planned)}.values()
    for share in 0.92 ** np.arange(30):
        moves = [replace(move, points=home + share * (move.points - home)) for move in planned]
        if all(clearance.is_clear_path(_poses(moves[place])) for place in distinct):
            return moves
    raise InputError(
        f"There is no room to move between {clearance.worst(home)[1]}. Check the limits and boxes."
    )


def _poses(move: Move) -> np.ndarray:
    return move.sample(np.linspace(0, move.seconds, 20 * len(move.points)))[0]


def needed_from(clearance: Clearance, start: np.ndarray) -> np.ndarray:
    """The gaps to keep on leaving a pose. An arm at rest often lies on itself or on the table."""
    at_start = clearance.gaps(start[None])[0] - _SLACK * clearance.margin
    return np.minimum(clearance.needed, at_start)


def approach(clearance: Clearance, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """(k, n) poses from `start` to `goal`, with clear straight lines between them."""
    for name, angle, low, high in zip(
        clearance.arm.names, start, *clearance.arm.travel, strict=True
    ):
        if not (np.isfinite(angle) and low - _OVERTRAVEL <= angle <= high + _OVERTRAVEL):
            raise InputError(
                f"{name} is at {angle:.3g}, and the robot file has it between {low:.3g} and "
                f"{high:.3g}. Check its zero and its direction."
            )
    lacking, parts = clearance.worst(start)
    if lacking > 3 * clearance.margin:
        raise InputError(
            f"By the robot file, {parts} overlap at the starting pose, {np.round(start, 2)} rad. "
            "Check the joints' zeros and directions, the boxes and --floor."
        )
    needed, travel = needed_from(clearance, start), clearance.arm.travel
    lowest, highest = np.minimum(travel[0], start), np.maximum(travel[1], start)
    # A small tree of clear lines from the start. Most moves take only some joints to the goal.
    routes, rng = [[start]], np.random.default_rng(0)
    for attempt in range(_VIAS):
        route = routes[rng.integers(len(routes))]
        if attempt:
            via = np.where(rng.random(len(start)) < 0.5, goal, route[-1])
            via = (via + rng.normal(size=len(start)) * attempt / _VIAS).clip(lowest, highest)
            if len(route) > 3 or not clearance.is_clear_path(np.array([route[-1], via]), needed):
                continue
            routes.append(route := [*route, via])
        if clearance.is_clear_path(np.array([route[-1], goal]), needed):
            return np.array([*route, goal])
    raise InputError(
        f"No clear way leads out of the starting pose, where {parts} are nearest. Move the arm "
        "by hand to where it stands free."
    )


def through(poses: np.ndarray, bounds: Bounds) -> list[Move]:
    """Slow straight moves from each pose to the next."""
    return [straight(start, end, bounds, _CAREFUL) for start, end in pairwise(poses)]


def sample(moves: Sequence[Move], period: float) -> tuple[np.ndarray, np.ndarray]:
    """Times from the start of the first move to the end of the last, and (3, len(t), n) motion."""
    ends = np.cumsum([move.seconds for move in moves])
    t = np.arange(np.ceil(ends[-1] / period - 1e-6) + 1) * period
    parts = zip(moves, ends, np.split(t, np.searchsorted(t, ends[:-1])), strict=True)
    return t, np.concatenate([move.sample(own - end + move.seconds) for move, end, own in parts], 1)
