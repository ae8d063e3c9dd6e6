"""Choose the kinematics that best explain an arm's stored rows, arm by arm if there are several."""

from collections.abc import Iterator

import numpy as np

from edgeelm.models.arm.dynamics import MOST_SEARCHED_JOINTS
from edgeelm.models.arm.identification.inertial_parameters import RigidProblem, held_out_share
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.identification.kinematics_search import geometries, polished
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain

_SEARCHED_ROWS, _POLISHED_ROWS = 300, 1600
RIGID_ENOUGH = 0.02  # share of some joint's variance that a chain may leave, to weigh payloads on
# By how much a new geometry, and a loose one, must lower the log of the squared error.
_NOVELTY, _LOOSENESS = 0.01, 0.3
_ONE_ARM = 0.1  # share of most joints' variance that one chain through two arms would leave
_NEXT_ARM = 3.0  # an arm's first joints carry this many times as much as another's last ones


def _problem(rows: np.ndarray, torque: np.ndarray, most: int) -> RigidProblem:
    some = np.unique(np.linspace(0, len(rows) - 1, most).round().astype(int))
    return RigidProblem(Signals(torque.shape[1]), rows[some], torque[some])


def _best(
    problem: RigidProblem, found: list[Geometry], robot: Chain | None
) -> tuple[Geometry, np.ndarray]:
    """The geometry, and the share of each joint's variance that it leaves on held-out rows."""
    best, least = None, np.inf
    for geometry in found:
        left, loose = (
            held_out_share(problem, geometry.chain, geometry.gains),
            geometry.is_loose(robot),
        )
        split = robot is None and geometry.chain.roots.any() and len(left) <= MOST_SEARCHED_JOINTS
        cost = np.log(left).mean() + _LOOSENESS * (loose or split or geometry.is_shifted(robot) / 3)
        # An arm that no rigid body explains would bend a loose geometry to its whims.
        if best is None or (cost < least - _NOVELTY and (left.min() < RIGID_ENOUGH or not loose)):
            best, least = (geometry, left), cost
    assert best is not None
    return best


def _partitions(problem: RigidProblem, robot: Chain | None) -> Iterator[list[np.ndarray]]:
    """Ways in which the joints may be shared out among separate arms."""
    joints, carried = np.arange(len(problem.carried)), problem.carried
    if robot is not None:
        yield [joints[robot.roots == root] for root in np.unique(robot.roots)]
        return
    yield [joints]
    jumps = np.zeros(len(joints))
    for j in range(2, len(joints) - 1):
        jumps[j] = carried[j : j + 2].max() / carried[j - 2 : j].max()
    cuts = [
        j
        for j in range(len(joints))
        if jumps[j] > _NEXT_ARM and jumps[j] == jumps[max(j - 2, 0) : j + 3].max()
    ]
    halves = [len(joints) // 2] * (len(joints) % 2 == 0 and len(joints) > 7)
    for places in {tuple(cuts), tuple(halves)} - {()}:
        yield np.split(joints, places)
    if halves and len(joints) > MOST_SEARCHED_JOINTS:
        yield [joints[::2], joints[1::2]]


def _one_arm(problems: list[RigidProblem], robot: Chain | None, known: Geometry | None) -> Geometry:
    """From the rows to search on, and more of them to judge on."""
    n = len(problems[0].carried)
    if n > MOST_SEARCHED_JOINTS:
        return Geometry(robot or Chain.stacked(n), np.ones(n))
    found = list(geometries(problems[0], robot, known))
    geometry, left = _best(problems[1].where_sliding(), found, robot)
    # A payload's torque shows every misplaced axis.
    inexact = robot is None and left.min() < RIGID_ENOUGH
    return polished(problems[1], geometry) if inexact else geometry


def choose_geometry(
    rows: np.ndarray, torque: np.ndarray, known: Geometry | None, robot: Chain | None, search: bool
) -> tuple[Geometry, bool]:
    """The best of the known geometry and, with `search`, of those that the rows suggest.

    Also returns whether it is good enough to estimate a payload on.
    """
    n, judged = torque.shape[1], _problem(rows, torque, _POLISHED_ROWS)
    found = [known] if known else []
    if search and len(rows) >= _SEARCHED_ROWS // 2:
        problems = _problem(rows, torque, _SEARCHED_ROWS), judged
        for arms in _partitions(judged, robot):
            parts = [
                _one_arm(
                    [each.of_joints(arm) for each in problems],
                    robot and robot.part(arm),
                    known if len(arms) == 1 else None,
                )
                for arm in arms
            ]
            found.append(Geometry.joined(parts, arms, robot))
            if (
                n <= MOST_SEARCHED_JOINTS
                and np.median(_best(judged, found[-1:], robot)[1]) < _ONE_ARM
            ):
                break
    geometry, left = _best(judged, found or [Geometry(Chain.stacked(n), np.ones(n))], robot)
    return geometry, robot is not None or left.min() < RIGID_ENOUGH
