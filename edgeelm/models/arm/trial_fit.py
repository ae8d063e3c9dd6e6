"""A quick fit to a part of an arm's logs, which shows what less data would have given."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edgeelm.background import BackgroundWorker
from edgeelm.errors import InputError
from edgeelm.kernels.arm.sample_buffer import CAPACITY
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.faulty_stretches import find_faulty
from edgeelm.models.arm.model import ArmModel
from edgeelm.models.arm.moved_zeros import mended
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.arm.refit import grow
from edgeelm.models.arm.refit_process import Refit, RefitJob
from edgeelm.models.arm.refit_scheduler import FEWEST_ROWS
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.stored_rows import store

# A process, as compiling, drawing and half of a fit all hold the GIL.
worker = BackgroundWorker("edgeelm.models.arm.refit:grow", polite=False)


def trial_fit(model: ArmModel, logs: Sequence[CheckedLog]) -> ArmModel:
    """A new model that owes the fitted `model` only its kinematics, and which rows are faulty.

    Those two searches are most of a fit. It takes as few rows as a full sample buffer may hold.
    """
    trial, job = _stored(model, logs)
    return _fitted(trial, grow(job, threads=min(os.cpu_count() or 1, 4)))


def trial_fit_aside(model: ArmModel, logs: Sequence[CheckedLog]) -> Callable[[], ArmModel]:
    """Start a `trial_fit` in the worker's process. The call that is returned waits for it."""
    trial, job = _stored(model, logs)
    call = worker.submit(lambda: job, lambda refit: refit)
    return lambda: _fitted(trial, call.result())


def compile_aside() -> None:
    """Have the worker put a fit's kernels in the cache, by fitting one joint to noise."""
    if (os.cpu_count() or 1) > 1:
        rows = np.random.default_rng(0).normal(size=(FEWEST_ROWS, Signals(1).size + 3)).cumsum(0)
        rows[:, -1] = np.arange(len(rows))
        job = RefitJob(rows, Dynamics.untrained(1, None), None, False, 0, False, 60.0, "float64", 0)
        worker.submit(lambda: job, lambda refit: None)


def _stored(model: ArmModel, logs: Sequence[CheckedLog]) -> tuple[ArmModel, RefitJob]:
    trial, known = model._blank(), model.dynamics
    table, scheduler = store(trial, logs), trial._refit_scheduler
    trial.core.window.count = 0
    if len(table) < FEWEST_ROWS:
        raise InputError("there are too few rows to learn from")
    if (whole := mended(known, scheduler.robot, table, np.ones(len(table), bool))) is not None:
        whole[:, : model.n_joints] += (table - whole)[-1, : model.n_joints]  # the last zeros
        table = whole
    if model.left_out:
        table = table[~find_faulty(known, table)]
    some = np.unique(np.linspace(0, len(table) - 1, CAPACITY // 2).round().astype(int))
    trial.core.keep_only(table[some])
    return trial, replace(scheduler._new_job(False), incumbent=known).keeping_chain()


def _fitted(trial: ArmModel, refit: Refit | None) -> ArmModel:
    assert refit is not None  # only a stream's refit can be turned down
    trial._refit_scheduler.adopt(refit)
    return trial
