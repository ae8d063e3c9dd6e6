"""The twin of a model: the simulator that behaves most like it, on the motion that it has seen."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment, nnls

from edgeelm.errors import InputError
from edgeelm.models.arm.model import ArmModel
from edgeelm.models.arm.refit_scheduler import FEWEST_ROWS
from edgeelm.models.arm.stored_rows import as_learned
from edgeelm.models.arm.twin.coordinates import JointMap
from edgeelm.models.arm.twin.output_error import (
    STEP,
    STEPS,
    fit_simulator,
    simulator_torque,
    smooth_sign,
)
from edgeelm.robot.chain import Chain

_MOST_PATHS, _MOST_VALUES = 500, 1e7
_NOTABLE = 0.001  # an offset's square, as a share of its torque's variance
_LEAD_IN = 10  # steps before a path, in which friction's hysteresis settles


class Twin(NamedTuple):
    """An arm as a simulator can hold it.

    Attributes:
        chain: In the robot file's coordinates, with the twin's `inertia` and `drives`.
        offsets: (n,) the constant part of each logged torque, which the twin lacks; all zero
            unless one of them matters.
        explained, model_explained: (n,) the share of each logged torque's variance, on the stored
            rows, that the twin explains, and the whole model. NaN where it never varied.
    """

    chain: Chain
    joints: JointMap
    offsets: np.ndarray
    explained: np.ndarray
    model_explained: np.ndarray


def reduce_to_twin(model: ArmModel, robot: Chain | None) -> Twin:
    """`robot` is the chain of the file that the twin is for, if there is one."""
    model = _physical(model)
    n, dynamics = model.n_joints, model.dynamics
    rows, bare, carried, times = as_learned(model.core.sample_buffer, dynamics)
    measured, errors = bare + carried, bare - dynamics.torque_at(rows)
    found: Any = dynamics.chain
    if robot is None:  # its joints take the names of the columns that move them
        found = replace(found, names=_joint_names(found, model.joint_names))
    joints = JointMap.between(found, model.links, dynamics.gains, robot)

    def left_out(q: np.ndarray) -> np.ndarray:
        """The gravity that a robot's firmware adds, and its log leaves out."""
        return (1 - dynamics.gravity_share) * simulator_torque(joints.chain, q, 0 * q, 0 * q)

    *logged, torque = _paths(model, rows[:, : 3 * n], times, errors)
    q, qd, qdd = joints.motion(*logged)
    torque = joints.torque(torque) + np.array([*map(left_out, q)])
    drives = _drives(joints.chain, *(x[STEPS // 2] for x in (q, qd, qdd, torque)))
    twin, offsets = fit_simulator(replace(joints.chain, drives=drives), q, qd, qdd, torque)

    motion = joints.motion(*np.hsplit(rows[:, : 3 * n], 3))
    simulated = joints.logged_torque(simulator_torque(twin, *motion) - left_out(motion[0]))
    variance = np.where(np.ptp(measured, axis=0) > 0, measured.var(axis=0), np.nan)
    shares = (1 - (e**2).mean(axis=0) / variance for e in (measured - simulated, errors))
    offsets = joints.logged_torque(offsets)
    return Twin(twin, joints, offsets * (offsets**2 > _NOTABLE * variance).any(), *shares)


def _physical(model: ArmModel) -> ArmModel:
    """The model, or if it has had no physical refit yet, a copy that has."""
    if model.uses_prior:
        raise InputError(
            "This model learned only what your prior torque leaves, so it is no whole arm. Learn "
            "another without the prior."
        )
    if model.core.sample_buffer.count < FEWEST_ROWS:
        raise InputError("This model has seen too little motion for a twin. Learn a log first.")
    if model.held_out_nmse is None:
        model = copy.deepcopy(model).unfreeze().grow()
    return model


def _joint_names(chain: Chain, logged: tuple[str, ...]) -> tuple[str, ...]:
    columns = linear_sum_assignment(chain.transmission == 0)[1]
    return tuple(f"joint{logged[c]}" if logged[c].isdecimal() else logged[c] for c in columns)


def _paths(
    model: ArmModel, motion: np.ndarray, times: np.ndarray, errors: np.ndarray
) -> list[np.ndarray]:
    """(STEPS, paths, n) q, qd, qdd and tau on paths of constant acceleration through stored rows.

    The rows may lie far apart, so the torque is the model's. To that is added the part of its
    errors that lasts from row to row, as a real arm's torque would have it; the rest is noise.
    """
    n = model.n_joints
    count = int(min(len(motion), _MOST_PATHS, _MOST_VALUES / (10 * n**3)))
    some = np.linspace(0, len(motion) - 1, count).astype(int)
    q, qd, qdd = np.split(motion[some, None], 3, axis=2)
    t = STEP * (np.arange(-_LEAD_IN, STEPS) - (STEPS - 1) / 2)[:, None]
    paths = [x.reshape(-1, n) for x in (q + qd * t + qdd * t**2 / 2, qd + qdd * t, qdd + 0 * t)]
    lasting = (errors[1:] * errors[:-1]).sum(axis=0).clip(0) / ((errors**2).sum(axis=0) + 1e-30)
    added = [np.interp((times[some] + t).T.ravel(), times, e) for e in (errors * lasting**0.5).T]
    paths.append(model.predict(None, *paths) + np.transpose(added))
    return [x.reshape(count, -1, n).swapaxes(0, 1)[_LEAD_IN:] for x in paths]


def _drives(
    chain: Chain, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray, tau: np.ndarray
) -> np.ndarray:
    """(n, 3) positive armature, damping and friction for the torque that the links leave."""
    left, drives = tau - simulator_torque(chain, q, qd, qdd), []
    for j in range(len(chain.names)):
        columns = np.column_stack([qdd[:, j], qd[:, j], smooth_sign(qd[:, j])])
        least = 1e-3 * (tau[:, j].std() + 1e-6) / np.maximum(np.abs(columns).max(axis=0), 1)
        drives.append(np.maximum(nnls(columns - columns.mean(axis=0), left[:, j])[0], least))
    return np.array(drives)
