"""Find how a log's columns relate to an arm's joints: their order, couplings and torque signs.

These are discrete choices, each judged by the error of a rigid-body fit. The log is believed unless
another reading is clearly better.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from edgeelm.models.arm.identification.inertial_parameters import RigidProblem, held_out_share
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.robot.chain import Chain

# By how much the sum of the joints' log squared errors must fall: as if one fell by 63%.
_CLEARLY = 1.0
_EXPLAINED = 0.02  # share of the two heaviest joints' variance below which nothing else is tried
_MOST_WITH_SLIDES = 4  # joints of a gantry or a SCARA; longer arms are seldom worth that search
# Two motors' angles to two joints': a parallelogram or a belt, and then a differential.
_BELTS = [np.array([[1.0, 0.0], [side, 1.0]]) for side in (-1, 1)]
_DIFFERENTIALS = [
    np.array([[a, a * side], [b, -b * side]]) / 2 for a, b, side in product((1, -1), repeat=3)
]


@dataclass(frozen=True)
class LogConvention:
    """Joint i of the chain is the log's column `order[i]`, whose torque is times `signs[i]`."""

    order: np.ndarray
    signs: np.ndarray
    chain: Chain

    def problem(self, logged: RigidProblem) -> RigidProblem:
        return logged.of_joints(self.order, self.signs)

    def cost(self, logged: RigidProblem) -> float:
        return Geometry(self.chain, np.ones(len(self.order))).cost(self.problem(logged))

    def shares(self, logged: RigidProblem) -> np.ndarray:
        return held_out_share(self.problem(logged), self.chain, np.ones(len(self.order))).clip(
            max=1
        )

    def explains(self, logged: RigidProblem) -> bool:
        heaviest = np.argsort(-logged.carried[self.order])[:2]
        return bool(self.shares(logged)[heaviest].max() <= _EXPLAINED)

    def swapped(self, a: int, b: int) -> "LogConvention":
        places = np.arange(len(self.order))
        places[[a, b]] = b, a
        return replace(self, order=self.order[places], signs=self.signs[places])

    def as_logged(self, geometry: Geometry) -> Geometry:
        """A geometry that was found under this reading, for the log's own columns."""
        places = np.argsort(self.order)
        chain = replace(geometry.chain, transmission=geometry.chain.transmission[:, places])
        return replace(geometry, chain=chain, gains=(geometry.gains * self.signs)[places])

    def coupled(self, joint: int, coupling: np.ndarray) -> "LogConvention":
        transmission, pair = self.chain.transmission.copy(), [self.chain.parent[joint], joint]
        transmission[pair] = coupling @ transmission[pair]
        return replace(self, chain=replace(self.chain, transmission=transmission))


def _swaps(reading: LogConvention) -> Iterator[LogConvention]:
    return (reading.swapped(a, b) for a, b in combinations(range(len(reading.order)), 2))


def _neighbours(reading: LogConvention) -> Iterator[LogConvention]:
    """Readings of the same chain that differ by one torque's sign, one coupling, or one swap."""
    n, chain = len(reading.order), reading.chain
    for joint, parent in enumerate(chain.parent):
        yield replace(reading, signs=reading.signs * np.where(np.arange(n) == joint, -1, 1))
        if parent >= 0 and not chain.prismatic[[parent, joint]].any():
            parallel = abs(chain.rotation[joint, 2, 2]) > 0.99
            yield from (reading.coupled(joint, c) for c in _BELTS + _DIFFERENTIALS * (not parallel))
    yield from _swaps(reading)


def _descend(
    logged: RigidProblem,
    reading: LogConvention,
    others: Callable[[LogConvention], Iterable[LogConvention]],
) -> LogConvention:
    """Take the best of the others, for as long as held-out rows find it clearly better."""
    while True:
        best = min(others(reading), key=lambda other: other.cost(logged), default=reading)
        left, before = best.shares(logged), reading.shares(logged)
        # Where no reading explains much, one of them is always a little better.
        if np.log(before / left).sum() < _CLEARLY * (1 if left.min() < 0.1 else 2):
            return reading
        reading = best


def _by_size(logged: RigidProblem) -> np.ndarray:
    """Joints carry less and less towards the tool, but an upright first one feels no gravity."""
    order = np.argsort(-logged.carried, kind="stable")
    first = np.where(logged.carried > 0.1 * logged.carried.max(), logged.static, 2).argmin()
    return np.append(first, order[order != first])


def readings(
    logged: RigidProblem, robot: Chain | None, infer: Callable[[LogConvention, int], LogConvention]
) -> list[LogConvention]:
    """The best reading, and the log's own too unless that one leaves no doubt.

    Without a robot, `infer` finds a reading's chain, searching from some joint outwards.
    """
    n = len(logged.torque)

    def settled(reading: LogConvention) -> LogConvention:
        if robot is None:
            return infer(reading, 0)
        return _descend(logged, reading, _swaps) if reading is not stated else reading

    def adjacent_swaps(reading: LogConvention) -> Iterator[LogConvention]:
        return (infer(reading.swapped(j - 1, j), j - 1) for j in range(2, n))

    stated = LogConvention(np.arange(n), np.ones(n), robot or Chain.stacked(n))
    best = own = settled(stated)
    if not logged.varied:
        return [own]
    if not best.explains(logged):
        order, signs = _by_size(logged), logged.friction_signs
        guesses = [replace(stated, order=order)] * bool((order != stated.order).any())
        guesses += [replace(stated, signs=signs)] * bool(np.ptp(signs))
        if robot is None and n > 2:  # where nearly every parallelogram is
            guesses.append(stated.coupled(2, _BELTS[0]))
        if robot is None and n <= _MOST_WITH_SLIDES:
            guesses.append(replace(stated, chain=replace(stated.chain, prismatic=np.ones(n, bool))))
        guesses = [settled(guess) for guess in guesses]
        best = _descend(logged, best, lambda _: guesses)
        if robot is None and (best.order != stated.order).any():
            best = _descend(logged, best, adjacent_swaps)
    best = _descend(logged, best, _neighbours)
    return [best] if best is own or best.explains(logged) else [best, own]
