"""Find the kinematics that a log's torques follow, with or without a robot file.

At q = 0, nearly every arm has each axis along x, y or z, with gravity along -z, and a robot file
counts angles as the log does. A beam search from the base outwards and some calibration settle the
rest. Where that leaves much unexplained, the log's zeros, directions and units are sought too.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import itemgetter

import numpy as np

from edgeelm.models.arm.identification.inertial_parameters import RigidProblem
from edgeelm.models.arm.identification.kinematic_calibration import (
    GAIN,
    SHIFTS,
    SLIDE,
    TILTS,
    ZERO,
    Geometry,
    calibrate,
)
from edgeelm.models.arm.identification.log_conventions import LogConvention, readings
from edgeelm.robot.chain import Chain

_BEAM = 6
_DOUBT = 0.1  # how much looser geometry must lower a joint's log error, on average, to be pursued
_EIGHTHS = np.array(
    [
        [[np.cos(a), -np.sin(a), 0], [np.sin(a), np.cos(a), 0], [0, 0, 1]]
        for a in np.arange(8) * np.pi / 4
    ]
).round(15)
_REVERSE = np.diag([1.0, -1.0, -1.0])
# Rotations that leave z or reverse it; that lay it along x or y; and along the diagonals between.
_FLAT = _EIGHTHS @ np.roll(np.eye(3), 2, axis=0)
_ANY_AXIS = [np.eye(3), _REVERSE, *_FLAT[::2], *_FLAT[1::2]]
_SQUARE_AXIS = _ANY_AXIS[:6]

_Choices = Callable[[Chain, int], list[Chain]]


def _search(
    problem: RigidProblem, start: Geometry, choices: _Choices, first: int
) -> list[Geometry]:
    """Make one choice for each joint from `first` on, judged on the joints so far. Best first."""
    beam, n = [start.chain], len(start.gains)
    for joint in range(first, n):
        chains = [choice for chain in beam for choice in choices(chain, joint)]
        if len(chains) > _BEAM or joint == n - 1:
            chains.sort(
                key=lambda c: Geometry(c.part(np.arange(joint + 1)), start.gains).cost(problem)
            )
        beam = chains[:_BEAM]
    return [Geometry(chain, start.gains) for chain in beam]


def _frames(chain: Chain) -> np.ndarray:
    """The base's axes, then each link's, for a serial chain at q = 0."""
    return np.array(list(accumulate(chain.rotation, np.matmul, initial=np.eye(3))))


def _axes(turns: list[np.ndarray], chain: Chain, joint: int) -> list[Chain]:
    """Point a joint's axis each way, leaving all axes where they lie."""
    frames = _frames(chain)
    offsets = frames[:-1] @ chain.translation[:, :, None]
    # Until an axis leaves the vertical, turning the whole arm about it changes nothing.
    upright = (np.abs(frames[: joint + 1, 2, 2]) == 1).all() and not offsets.any()
    chains = []
    parallel = chain.transmission[joint, :joint].any()  # as in a parallelogram
    for turn in turns[:1] if parallel else turns[:3] if upright else turns:
        turned = replace(chain, rotation=chain.rotation.copy())
        turned.rotation[joint] = turn
        translation = (_frames(turned)[:-1].swapaxes(1, 2) @ offsets)[:, :, 0]
        chains.append(replace(turned, translation=translation))
    return chains


def _turning_or_sliding(axes: _Choices, chain: Chain, joint: int) -> list[Chain]:
    kinds = (
        np.where(np.arange(len(chain.names)) == joint, slides, chain.prismatic)
        for slides in (False, True)
    )
    return [choice for kind in kinds for choice in axes(replace(chain, prismatic=kind), joint)]


def _conventions(chain: Chain, joint: int) -> list[Chain]:
    """Count a joint either way, and its parent from any zero, which shows only now."""
    parent, chains = chain.parent[joint], []
    turns = parent >= 0 and not chain.prismatic[parent] and parent not in chain.parent[:joint]
    if turns and chain.parent[parent] < 0:  # about the vertical, the base's zero never shows
        turns = np.abs(np.cross(chain.rotation[parent, :, 2], chain.gravity)).max() > 0.1
    for zero in _EIGHTHS if turns else _EIGHTHS[:1]:
        turned = replace(chain, rotation=chain.rotation.copy())
        turned.rotation[parent] = chain.rotation[parent] @ zero
        chains += [turned, turned.reversed_at(joint)]
    return chains


def _free(n: int, *changes: int | list[int]) -> np.ndarray:
    free = np.zeros((n, GAIN + 1), bool)
    for change in changes:
        free[:, change] = True
    free[0, SHIFTS] = free[-1, ZERO] = False  # neither changes any torque
    return free


def _settle(
    problem: RigidProblem,
    start: Geometry,
    choices: _Choices,
    free: np.ndarray,
    effort: int,
    first: int = 0,
) -> Geometry:
    """Search and calibrate, then search the outer joints again, up to `effort` times."""

    def calibrated(guesses: list[Geometry]) -> tuple[float, Geometry]:
        return min((calibrate(problem, g, free, 4 * effort) for g in guesses), key=itemgetter(0))

    best = calibrated(_search(problem, start, choices, first)[:2])[1]
    # The outer axes carry little torque, and show only once the inner ones are explained.
    for back in (4, 6)[:effort]:
        again = _search(problem, best, choices, max(1, len(free) - back))[0]
        same = np.array_equal(again.chain.rotation, best.chain.rotation)
        best = calibrated([best] if same else [best, again])[1]
    return best


def polished(problem: RigidProblem, inferred: Geometry) -> Geometry:
    """With its axes placed anew, as more rows allow."""
    problem = problem.of_joints(np.arange(len(inferred.gains)))
    columns = problem.without_friction(inferred.regressor(problem))
    for _ in range(3):  # spikes would bend it
        errors = problem.solve(columns)[1]
        problem.torque -= errors * (np.abs(errors) > 6 * np.median(np.abs(errors), axis=1)[:, None])
    return calibrate(problem, inferred, _free(len(inferred.gains), SHIFTS), 2)[1]


def geometries(
    logged: RigidProblem, robot: Chain | None, known: Geometry | None = None
) -> Iterator[Geometry]:
    """Ever looser explanations of the torques. Without a robot, serial chains."""
    n = len(logged.torque)

    def infer(reading: LogConvention, first: int) -> LogConvention:
        problem, start = reading.problem(logged), Geometry(reading.chain, np.ones(n))
        choices = partial(_axes, _SQUARE_AXIS)
        if reading.chain.prismatic.any():
            choices = partial(_turning_or_sliding, choices)
        effort = 1 + bool(np.tril(reading.chain.transmission, -1).any())
        return replace(
            reading, chain=_settle(problem, start, choices, _free(n, SHIFTS), effort, first).chain
        )

    for reading in readings(logged, robot, known, infer):
        problem, plain = reading.problem(logged), Geometry(reading.chain, np.ones(n))
        yield reading.as_logged(plain)
        if logged.varied and robot is not None:  # a file may lack an offset, or be another size's
            start = replace(plain, stated=plain.chain.translation)
            yield reading.as_logged(calibrate(problem, start, _free(n, SHIFTS), 3)[1])
        if logged.varied:
            loosened = _loosened(problem.where_sliding(), plain, robot is not None)
            yield from map(reading.as_logged, loosened)


def _loosened(problem: RigidProblem, plain: Geometry, has_file: bool) -> Iterator[Geometry]:
    """With gains, and then with any zeros and directions too, where that promises much."""
    n, shifts = len(plain.gains), [] if has_file else SHIFTS
    cost = plain.cost(problem)
    loose_cost = calibrate(problem, plain, _free(n, shifts, TILTS, ZERO, GAIN), 2)[0]
    if has_file:  # no small change reverses a joint
        flips = (Geometry(plain.chain.reversed_at(joint), plain.gains) for joint in range(n))
        loose_cost = min(loose_cost, *(flip.cost(problem) for flip in flips))
    if loose_cost > cost - (1 if has_file else 0.6) * _DOUBT * n:
        return
    scaled_cost, scaled = calibrate(problem, plain, _free(n, shifts, GAIN), 8)
    if scaled_cost < cost - _DOUBT * n:
        yield scaled
    # Without a file, gains also make up for wrong axes, and so prove nothing.
    if has_file and loose_cost > scaled_cost - 0.2 * _DOUBT * n:
        return

    start = plain if has_file else Geometry(Chain.stacked(n), plain.gains)
    free = _free(n, shifts, ZERO, GAIN)
    free[0, TILTS] = True  # the base may be mounted any way
    free[:, SLIDE] = start.chain.prismatic
    yield _settle(problem, start, _conventions if has_file else partial(_axes, _ANY_AXIS), free, 2)
