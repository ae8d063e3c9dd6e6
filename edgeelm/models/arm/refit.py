"""Identify an arm anew from its stored rows: kinematics, delay, physical core, and then nodes."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from edgeelm.kernels.arm.residual_statistics import SLIDING
from edgeelm.models.arm import drives, nodes
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.identification.delay import find_delay
from edgeelm.models.arm.identification.gear_ripple import ripple_nodes
from edgeelm.models.arm.identification.geometry_choice import choose_geometry
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.identification.node_selection import JointFit, select_nodes
from edgeelm.models.arm.identification.physical_fit import Core, identify
from edgeelm.models.arm.packing import pack
from edgeelm.models.arm.refit_process import Refit, RefitJob
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.stored_rows import less_payload, payload_is_real, without_strays
from edgeelm.models.arm.time_shift import advanced
from edgeelm.models.online.information_form import Evidence

_LEARNED = 12  # grown nodes of each joint whose weights go on learning online
_PRIOR_SECONDS = 2.0  # the least information that each of those weights keeps
_RECENT_ROWS = 200  # the fewest that a new network's online weights are started from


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
    rows, target = less_payload(stored, torque, carried)
    before = target - known.torque_at(advanced(signals, rows, times[:, 0], known.delay))
    stored, torque = less_payload(stored, torque, carried * (not refuted))

    # A payload's parameters mean nothing on another chain.
    incumbent, search = (
        Geometry(known.chain, known.gains) if known.chain else None,
        refuted or not job.carrying,
    )
    geometry, weighs = choose_geometry(stored, torque, incumbent, job.robot, search)
    progress(0.3)

    def identified(
        delay: float, progress: Callable[[float], object]
    ) -> tuple[Dynamics, np.ndarray]:
        rows = advanced(signals, stored, times[:, 0], delay)
        core = identify(geometry, rows, torque, signed=job.uses_prior)
        dynamics, held_out = _with_nodes(core, rows, torque, job.seed, progress, pool)
        varies = torque.std(axis=0) > 1e-9 * np.abs(torque).max()
        squares = ((held_out + core.optimism) ** 2).mean(axis=0)
        nmse = squares / np.where(varies, torque.var(axis=0), np.nan)
        return replace(dynamics, delay=delay, held_out_nmse=nmse), held_out

    dynamics, held_out = identified(0.0, progress)
    # To a rigid body, much else looks like a delay. It must still pay once the nodes have grown.
    if delay := find_delay(geometry, stored, torque, times[:, 0]):
        delayed, errors = identified(delay, lambda share: None)
        sliding = np.abs(stored[:, n : 2 * n]) > SLIDING  # any delay foresees a breakaway
        after, without = ((e**2 * sliding).sum(axis=0) + 1e-30 for e in (errors, held_out))
        if np.log(after / without).mean() < -0.01:
            dynamics, held_out = delayed, errors
    stored = advanced(signals, stored, times[:, 0], dynamics.delay)

    rows, rigid = dynamics.with_load(stored)
    fitted = dynamics.network.outputs_at(rows)
    ratios = (((torque - rigid - fitted) ** 2).sum(axis=0) + 1e-30) / (
        (before**2).sum(axis=0) + 1e-30
    )
    error_left = float(np.exp(np.log(ratios).mean()))
    if error_left > 1 and job.tracking and not refuted and known.held_out_nmse is not None:
        return None

    # On a stream the weights follow the stored rows too, so that the new network is as up to date
    # as the one that it replaces.
    learned = np.column_stack([rows, torque - rigid if job.tracking else fitted, times])
    refit = ready(job, dynamics, learned, torque, held_out, weighs)
    same_chain = dynamics.chain is known.chain and np.array_equal(dynamics.gains, known.gains)
    return replace(refit, same_chain=same_chain, payload_refuted=refuted, error_left=error_left)


def _with_nodes(
    core: Core,
    rows: np.ndarray,
    torque: np.ndarray,
    seed: int,
    progress: Callable[[float], object],
    pool: Executor,
) -> tuple[Dynamics, np.ndarray]:
    """The core and nodes for what it leaves, with each row's error when it is held out."""
    n, (chain, gains) = torque.shape[1], (core.geometry.chain, core.geometry.gains)
    signals, ones = Signals(n), np.ones(1)
    own = [drives.nodes_of(signals, core.terms, core.weights * gains[j], j) for j in range(n)]
    network = nodes.assemble(signals, [([*w], np.array([*w.values()]), ones) for w in own])
    rotors = drives.rotor_matrix(signals, core.terms, core.weights)
    dynamics = Dynamics(network, chain, core.inertia.ravel(), gains, rotors, core.gravity_share)
    rows, rigid = dynamics.with_load(rows)
    left = torque - rigid - network.outputs_at(rows)
    for joint in np.flatnonzero(~chain.prismatic).tolist():
        ripple, left[:, joint] = ripple_nodes(signals, rows, left[:, joint], joint)
        own[joint] |= ripple

    telling = signals.without_idle_loads(rows, torque)

    def select(joint: int) -> JointFit:
        arm = np.flatnonzero(chain.arms == chain.arms[joint]).tolist()
        return select_nodes(signals, telling, left[:, joint], joint, arm, seed)

    joints, held_out = [], []
    for joint, fit in enumerate(pool.map(select, range(n))):
        progress(0.4 + 0.6 * (joint + 1) / n)
        load = nodes.load_node(signals, joint)
        friction = nodes.friction_nodes(signals, joint)
        # A faded copy of a friction node would only trade weight with the node itself.
        grown = [node for node in fit.nodes if node[:-1] not in friction][:_LEARNED]
        learned = [*friction, load, *grown]
        weights = dict.fromkeys(learned, 0.0) | own[joint]
        for node, weight in zip(fit.nodes, fit.weights, strict=True):
            weights[node] = weights.get(node, 0.0) + weight
        sizes = nodes.magnitudes(learned, signals, rows)
        # An upright joint's load is nothing but rounding, until a payload adds its inertia to it.
        place = learned.index(load)
        sizes[place] = max(sizes[place], np.sqrt(np.mean(torque[:, joint] ** 2)))
        joints.append(
            ([*weights], np.array([*weights.values()]), _PRIOR_SECONDS * (0.3 * sizes) ** 2)
        )
        held_out.append(fit.held_out)
    return replace(dynamics, network=nodes.assemble(signals, joints, rows)), np.array(held_out).T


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
    # The supervisor allows for static friction itself, so it starts from the errors while sliding.
    sliding = 0.01 + (np.abs(learned[:, signals.n_joints : 2 * signals.n_joints]) > SLIDING)
    variance = np.average(error**2, axis=0, weights=sliding) + floor
    lasting = np.average(error[1:] * error[:-1], axis=0, weights=sliding[1:]).clip(0.05 * variance)
    typical = np.abs(torque).mean(axis=0).max()
    return Refit(dynamics, packed.state(), variance, lasting, typical)
