"""Tell positions in turns from radians, by which of the two a rigid body explains better."""

import logging
import math
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from edgeelm.models.arm.identification.geometry_choice import choose_geometry
from edgeelm.models.arm.identification.inertial_parameters import RigidProblem, held_out_share
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.arm.refit_scheduler import FEWEST_ROWS
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.stored_rows import store
from edgeelm.models.motion.gravity import could_be_turns
from edgeelm.models.motion.view import spread

CLEAR = 0.2  # evidence of this size, either way, settles it
_ROWS = 3200
_LEAST_SWING = 0.1  # [rad]; any unit explains a parked arm
_EXPLAINED = 0.003  # a held-out nMSE that needs no rival
_FEW_JOINTS = 0.3  # against turns: one or two joints often do stay within a radian


def is_doubtful(q: np.ndarray) -> bool:
    """Whether (rows, joints) positions are worth the question."""
    return could_be_turns(q) and bool(spread(q).max() > _LEAST_SWING)


def evidence_of_turns(model: Any, log: CheckedLog) -> float:
    """The logarithm of a rigid body's held-out error on `log` as radians, over that as turns.

    It is a mean over the joints, weighted by how much their torques vary. `model` is an `ArmModel`
    that has been fitted to the log.
    """
    robot, chain = model._refit_scheduler.robot, model.dynamics.chain
    turning = np.ones(model.n_joints, bool) if robot is None else ~robot.prismatic
    signals, errors = Signals(model.n_joints), model.held_out_nmse
    if errors is None or not (turning.any() and (errors > _EXPLAINED).any()):
        return -math.inf

    def log_error(log: CheckedLog, geometry: Geometry | None) -> float:
        table = store(model._blank(), [log])
        rows, torque, *_ = signals.split_stored(table[:: len(table) // _ROWS + 1])
        if len(rows) < FEWEST_ROWS or not (sizes := torque.std(axis=0)).any():
            return math.nan
        geometry = geometry or choose_geometry(rows, torque, None, robot, search=True)[0]
        problem = RigidProblem(signals, rows, torque)
        share = held_out_share(problem, geometry.chain, geometry.gains)
        left = share * (problem.sizes(problem.torque) / (sizes + 1e-30)) ** 2
        return float(np.average(np.log(left), weights=sizes))

    with threadpool_limits(1):
        as_radians = log_error(log, chain and Geometry(chain, model.dynamics.gains))
        as_turns = log_error(log.scaled(np.where(turning, math.tau, 1.0)), None)
    return as_radians - as_turns - _FEW_JOINTS * (turning.sum() < 3)


def warn_of_turns(model: Any, log: CheckedLog) -> None:
    """Arrays have no way to state their unit, so `fit` cannot refuse on a balance of evidence."""
    if is_doubtful(log.positions_and_torques[0]) and evidence_of_turns(model, log) > CLEAR:
        logging.getLogger("edgeelm").warning("q is learned better as turns. Give it in radians.")
