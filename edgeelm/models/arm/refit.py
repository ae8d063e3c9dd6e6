"""Grow an arm's dynamics from the rows in its store."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from edgeelm.models.arm import nodes
from edgeelm.models.arm.dynamics import Dynamics, with_rigid_load
from edgeelm.models.arm.identification.node_selection import select_nodes
from edgeelm.models.arm.identification.rigid_part import choose_rigid_part
from edgeelm.models.arm.packing import pack
from edgeelm.models.arm.refit_process import Refit, RefitJob
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.stored_rows import less_payload, payload_is_real, without_strays
from edgeelm.models.online.information_form import Evidence

_LEARNED = 12  # grown nodes of each joint whose weights go on learning online
_PRIOR_SECONDS = 2.0  # the least information that each of those weights keeps
_RECENT_ROWS = 200  # the fewest that a new network's online weights are started from


def _errors(dynamics: Dynamics, rows: np.ndarray, torque: np.ndarray) -> np.ndarray:
    rows, rigid = with_rigid_load(rows, dynamics.chain, dynamics.inertia, dynamics.rigid)
    return torque - rigid - dynamics.network.outputs_at(rows)


def grow(
    job: RefitJob, progress: Callable[[float], object] | None = None, threads: int = 1
) -> Refit | None:
    """New dynamics, or None if they would be no better. The same job gives the same result."""
    # The matrices are too small to share out, so each thread takes whole joints.
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        return _grow(job, progress or (lambda share: None), pool)


def _grow(job: RefitJob, progress: Callable[[float], object], pool: Executor) -> Refit | None:
    n = job.incumbent.network.n_outputs
    signals = Signals(n)
    table = without_strays(job.rows.astype(float), signals)
    stored, torque, carried, times = signals.split_stored(table)
    known, refuted = job.incumbent, False
    if known.chain is not None and carried.any():
        refuted = not payload_is_real(stored, torque, carried, known.chain, known.gains)
    before = _errors(known, *less_payload(stored, torque, carried))
    stored, torque = less_payload(stored, torque, carried * (not refuted))

    # A payload's parameters mean nothing on another chain.
    search = refuted or not job.carrying
    chain, inertia, rigid, weighs = choose_rigid_part(stored, torque, known, job.robot, search)
    rows, rigid_torque = with_rigid_load(stored, chain, inertia, rigid)
    target, joints, held_out = torque - rigid_torque, [], []
    fits = pool.map(lambda j: select_nodes(signals, rows, target[:, j], j, job.seed), range(n))
    for done, fit in enumerate(fits, start=1):
        progress((done + 2) / (n + 2))  # the rigid part took about as long as two joints
        sizes = nodes.magnitudes(fit.nodes[: fit.n_base + _LEARNED], signals, rows)
        joints.append((fit.nodes, fit.weights, _PRIOR_SECONDS * (0.3 * sizes) ** 2))
        held_out.append(fit.held_out)
    dynamics = Dynamics(nodes.assemble(signals, joints), chain, inertia, rigid)

    errors = _errors(dynamics, stored, torque)
    ratios = ((errors**2).sum(axis=0) + 1e-30) / ((before**2).sum(axis=0) + 1e-30)
    error_left = float(np.exp(np.log(ratios).mean()))
    if error_left > 1 and job.tracking and not refuted:
        return None

    # On a stream the weights follow the stored rows too, so that the new network is as up to date
    # as the one that it replaces.
    target = target if job.tracking else target - errors
    learned = np.column_stack([rows, target, times])
    growth = ready(job, dynamics, learned, torque, np.array(held_out).T, weighs)
    same_chain = chain is known.chain
    return replace(growth, same_chain=same_chain, payload_refuted=refuted, error_left=error_left)


def ready(
    job: RefitJob,
    dynamics: Dynamics,
    learned: np.ndarray,
    torque: np.ndarray,
    error: np.ndarray,
    weighs: bool,
) -> Refit:
    """Start the covariance as these rows of signals, network targets and times would leave it.

    `error` holds each row's held-out error.
    """
    signals, times = Signals(len(torque.T)), learned[:, -1:]
    seconds = np.gradient(times[:, 0])
    seconds = seconds.clip(1e-9, 5 * np.median(seconds) + 1e-9)
    if job.tracking:  # late in a long stream, few stored rows lie within the memory
        ages = times[-1, 0] - times[:, 0]
        span = max(job.memory, ages[-_RECENT_ROWS:][0])
        seconds *= np.exp(-ages / span)
        seconds *= (job.memory / span) ** 1.5 if span > job.memory else 1.0
    else:
        seconds *= min(1.0, job.memory / seconds.sum())
    packed = pack(dynamics, job.dtype)
    packed.weighs = weighs
    evidence = Evidence(packed.learner)
    evidence.add(np.column_stack([learned[:, :-1], seconds]))
    evidence.apply()
    packed.learner.standstill.expect(learned[:, : signals.size], signals.least_magnitudes())
    floor = 1e-8 * (torque**2).mean(axis=0) + 1e-18
    variance = (error**2).mean(axis=0) + floor
    packed.learner.squared_error[...] = variance * packed.learner.mass
    lasting = np.maximum((error[1:] * error[:-1]).mean(axis=0), 0.05 * variance)
    typical = np.abs(torque).mean(axis=0).max()
    return Refit(dynamics, packed.state(), variance, lasting, typical)
