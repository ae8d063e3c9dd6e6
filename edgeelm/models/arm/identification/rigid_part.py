"""Choose the rigid body that best explains an arm's stored rows."""

from typing import NamedTuple

import numpy as np

from edgeelm.models.arm.dynamics import MOST_SEARCHED_JOINTS, Dynamics
from edgeelm.models.arm.identification.inertial_parameters import RigidProblem, fit_inertia
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.identification.kinematics_search import geometries, polished
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain

_SEARCHED_ROWS, _POLISHED_ROWS = 300, 1600
# Shares of a joint's variance that a chain may leave: to be used, and to weigh payloads on.
_HELPFUL, _RIGID_ENOUGH = 0.9, 0.02
# By how much a new geometry, and a loose one, must lower the log of the squared error.
_NOVELTY, _LOOSENESS = 0.01, 0.3


class RigidPart(NamedTuple):
    """The fields of `Dynamics`, and whether they are good enough to estimate a payload on."""

    chain: Chain | None
    inertia: np.ndarray
    rigid: np.ndarray
    weighs: bool


def _problem(rows: np.ndarray, torque: np.ndarray, most: int | None = None) -> RigidProblem:
    some = np.unique(np.linspace(0, len(rows) - 1, most or len(rows)).round().astype(int))
    return RigidProblem(Signals(torque.shape[1]), rows[some], torque[some])


def choose_rigid_part(
    rows: np.ndarray, torque: np.ndarray, known: Dynamics, robot: Chain | None, search: bool
) -> RigidPart:
    """The best of the known geometry and, with `search`, of those that the rows suggest."""
    n = torque.shape[1]
    found = [] if known.chain is None else [Geometry(known.chain, known.gains)]
    search &= n <= MOST_SEARCHED_JOINTS and len(rows) >= _SEARCHED_ROWS // 2
    if search:
        found += geometries(_problem(rows, torque, _SEARCHED_ROWS), robot)
        if robot and not found[0].is_loose(robot):
            del found[1]  # the robot file again
    best, least = None, np.inf
    for geometry in found:
        inertia, left = fit_inertia(_problem(rows, torque), geometry.chain, geometry.gains)
        loose = geometry.is_loose(robot)
        cost = np.log(left).mean() + _LOOSENESS * loose
        # An arm that no rigid body explains would bend a loose geometry to its whims.
        most = _RIGID_ENOUGH if loose else np.inf if robot else _HELPFUL
        if cost < least - _NOVELTY and (left.min() < most or not search):
            best, least = (geometry, inertia, left), cost
    if best is None:
        return RigidPart(None, np.zeros(10 * n), np.zeros(n), False)

    geometry, inertia, left = best
    weighs = robot is not None or left.min() < _RIGID_ENOUGH
    if weighs and search and robot is None:  # a payload's torque shows every misplaced axis
        geometry = polished(_problem(rows, torque, _POLISHED_ROWS), geometry)
        inertia, left = fit_inertia(_problem(rows, torque), geometry.chain, geometry.gains)
    return RigidPart(geometry.chain, inertia, geometry.gains * (left < _HELPFUL), weighs)
