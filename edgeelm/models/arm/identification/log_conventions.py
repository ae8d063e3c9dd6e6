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
        return bool(np.log(self.shares(logged)[heaviest]).mean() <= np.log(_EXPLAINED))

    def like(self, known: Geometry) -> "LogConvention | None":
        """This chain under the order and couplings that were found before, if there were any."""
        T = known.chain.transmission
        if np.array_equal(T, np.eye(len(T))):
            return None
        order = known.chain.order
        chain = replace(self.chain, transmission=T[:, order])
        return LogConvention(order, np.sign(known.gains[order]), chain)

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


def _better(
    logged: RigidProblem, reading: LogConvention, other: LogConvention, margin: float = _CLEARLY
) -> LogConvention:
    """The other, if held-out rows find it clearly better."""
    left, before = other.shares(logged), reading.shares(logged)
    # Where no reading explains much, one of them is always a little better.
    return (
        other if np.log(before / left).sum() > margin * (1 if left.min() < 0.1 else 2) else reading
    )


def _descend(
    logged: RigidProblem,
    reading: LogConvention,
    others: Callable[[LogConvention], Iterable[LogConvention]],
    margin: float = _CLEARLY,
) -> LogConvention:
    """Take the best of the others, for as long as it is better."""
    while True:
        best = min(others(reading), key=lambda other: other.cost(logged), default=reading)
        if _better(logged, reading, best, margin) is reading:
            return reading
        reading = best


def _by_size(logged: RigidProblem) -> list[np.ndarray]:
    """Joints carry less and less towards the tool, but an upright first one feels no gravity."""
    order = np.argsort(-logged.carried, kind="stable")
    firsts = np.argsort(np.where(logged.carried > 0.02 * logged.carried.max(), logged.static, 2))
    # Where friction is most of a wrist's torque, the wrists feel less gravity than the base.
    heavy = next(first for first in firsts if first in order[:3])
    likeliest = list(dict.fromkeys([firsts[0], heavy, *firsts]))[:2]
    return [np.append(first, order[order != first]) for first in likeliest]


def readings(
    logged: RigidProblem,
    robot: Chain | None,
    known: Geometry | None,
    infer: Callable[[LogConvention, int], LogConvention],
) -> list[LogConvention]:
    """The best reading, and the log's own too unless that one leaves no doubt.

    Without a robot, `infer` finds a reading's chain, searching from some joint outwards.
    """
    n = len(logged.torque)
    stated = LogConvention(np.arange(n), np.ones(n), robot or Chain.stacked(n))

    def settled(reading: LogConvention) -> LogConvention:
        return reading if robot else infer(reading, 0)

    def reordered(order: np.ndarray) -> LogConvention:
        guess = replace(stated, order=order)
        return _descend(logged, guess, _swaps, _CLEARLY / 4) if robot else infer(guess, 0)

    def guesses() -> Iterator[LogConvention]:
        if np.ptp(logged.friction_signs):
            yield settled(replace(stated, signs=logged.friction_signs))
        if robot is None and n <= _MOST_WITH_SLIDES:
            yield settled(replace(stated, chain=replace(stated.chain, prismatic=np.ones(n, bool))))
        orders = _by_size(logged)
        # The log's order is not doubted while its heaviest joints come first, after the base.
        if robot is not None or not any((order[:2] == (0, 1)[:n]).all() for order in orders):
            yield from map(reordered, orders)
        if robot is None and n > 2:  # where nearly every parallelogram is
            yield settled(stated.coupled(2, _BELTS[0]))

    if (
        known is not None
        and (earlier := stated.like(known))
        and (earlier := settled(earlier)).explains(logged)
    ):
        return [_descend(logged, earlier, _neighbours)]
    best = own = settled(stated)
    if not logged.varied:
        return [own]
    for guess in () if own.explains(logged) else guesses():
        best = _better(logged, best, guess)
        if best.explains(logged):
            break
    if robot is None and n > 4 and (np.diff(best.order[-3:]) < 0).any():
        # A wrist's joints are alike in size, so their logged order is the one to beat.
        order = np.append(best.order[:-3], np.sort(best.order[-3:]))
        best = _better(logged, infer(replace(best, order=order), n - 3), best)
    for joint in range(2, n) if robot is None and (best.order != stated.order).any() else ():
        best = _better(logged, best, infer(best.swapped(joint - 1, joint), joint - 1))
    best = _descend(logged, best, _neighbours)
    return [best] if best is own or best.explains(logged) else [best, own]
