"""A quick fit to a part of an arm's logs, which shows what less data would have given."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.arm.sample_buffer import CAPACITY
from edgeelm.models.arm.faulty_stretches import find_faulty
from edgeelm.models.arm.model import ArmModel
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.arm.refit import grow
from edgeelm.models.arm.refit_scheduler import FEWEST_ROWS


def trial_fit(model: ArmModel, logs: Sequence[CheckedLog]) -> ArmModel:
    """A new model that owes the fitted `model` only its kinematics, and which rows are faulty.

    Those two searches are most of a fit. It takes as few rows as a full sample buffer may hold.
    """
    trial, known = model._blank(), model.dynamics
    for log in logs:
        trial._feed(log, online=False, progress=None)
        trial.core.window.count = 0
    buffer, scheduler = trial.core.sample_buffer, trial._refit_scheduler
    table = buffer.rows[: buffer.count].astype(float)
    table = table[~np.isnan(table[:, 0])]
    if len(table) < FEWEST_ROWS:
        raise InputError("there are too few rows to learn from")
    if model.left_out:
        table = table[~find_faulty(known, table)]
    some = np.unique(np.linspace(0, len(table) - 1, CAPACITY // 2).round().astype(int))
    trial.core.keep_only(table[some])
    # An arm that is carrying something keeps its chain.
    job = replace(scheduler._new_job(False), incumbent=known, carrying=True)
    refit = grow(job, threads=min(os.cpu_count() or 1, 4))
    assert refit is not None  # only a stream's refit can be turned down
    scheduler.adopt(refit)
    return trial
