"""Prepare the sample buffer's rows for a refit: drop the absurd, and take out payloads."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from edgeelm.kernels.arm.sample_buffer import SampleBuffer
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.identification.inertial_parameters import RigidProblem
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.time_shift import advanced
from edgeelm.robot.chain import Chain


def store(model: Any, logs: Iterable[CheckedLog]) -> np.ndarray:
    """Have an `ArmModel` store each log as a new run, and learn nothing. Returns its sound rows."""
    for log in logs:
        model.core.window.count = 0
        model._feed(log, online=False, progress=None)
    return sound_rows(model.core.sample_buffer, Signals(model.n_joints))


def sound_rows(buffer: SampleBuffer, signals: Signals) -> np.ndarray:
    """A copy of the buffer's rows, `without_strays`."""
    return without_strays(buffer.rows[: buffer.count].astype(float), signals)


def without_strays(rows: np.ndarray, signals: Signals) -> np.ndarray:
    """Drop rows marked as faulty, and absurd ones that came too early for the outlier gate."""
    rows = rows[~np.isnan(rows[:, 0])]
    if not len(rows):
        return rows
    judged = rows[:, : signals.size + signals.n_joints]
    low, high = np.quantile(judged, [0.02, 0.98], axis=0)
    least = np.pad(signals.least_magnitudes(), (0, signals.n_joints))
    reach = np.where(high > low, 100 * np.maximum(high - low, least), np.inf)
    return rows[((judged >= low - reach) & (judged <= high + reach)).all(axis=1)]


def as_learned(buffer: SampleBuffer, dynamics: Dynamics) -> list[np.ndarray]:
    """Rows of signals, torques less the payload's, the payload's, and times, paired as learned."""
    signals = Signals(len(dynamics.rigid))
    rows, torque, carried, times = signals.split_stored(sound_rows(buffer, signals))
    rows = advanced(signals, rows, times[:, 0], dynamics.delay)
    return [rows, torque - carried, carried, times[:, 0]]


def less_payload(
    rows: np.ndarray, torque: np.ndarray, carried: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move the payload's torque out of the target and into the load."""
    return rows + np.pad(carried, ((0, 0), (rows.shape[1] - carried.shape[1], 0))), torque - carried


def payload_is_real(
    rows: np.ndarray, torque: np.ndarray, carried: np.ndarray, chain: Chain, gains: np.ndarray
) -> bool:
    """Whether one rigid body fits much worse than one that changed as the supervisor believed."""
    errors = []
    for target in torque - carried, torque:
        problem = RigidProblem(Signals(torque.shape[1]), rows, target)
        columns = problem.without_friction(problem.regressor(chain, gains))
        problem.reweigh(problem.solve(columns)[1])
        errors.append(problem.solve(columns)[1])
    laden = carried.any(axis=1)
    return any(
        ((problem.sizes(errors[1][:, part]) / problem.sizes(errors[0][:, part])) ** 2).mean() > 2
        for part in (laden, ~laden)
        if part.any()
    )
