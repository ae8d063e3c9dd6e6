"""Move an arm's model to a changed arm: solve for the change, with the old model as the prior."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.arm.payload_estimation import PayloadFilter
from edgeelm.kernels.arm.sample_buffer import CAPACITY
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.identification.log_det_newton import Prior, minimise, solve
from edgeelm.models.arm.identification.physical_fit import likely_links, link_regressors
from edgeelm.models.arm.identification.validation import FOLDS
from edgeelm.models.arm.model import ArmModel
from edgeelm.models.arm.nodes import friction_nodes
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.arm.refit import ready
from edgeelm.models.arm.refit_scheduler import FEWEST_ROWS
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.stored_rows import less_payload, store
from edgeelm.models.arm.time_shift import advanced
from edgeelm.network.description import Block

_POWERS = range(-5, 3)  # of ten, that the prior's strengths may be
_MOST_ROWS = 2000


def adapt_arm(
    model: ArmModel, logs: Sequence[CheckedLog], watcher: ArmModel, keep_grown: bool
) -> ArmModel:
    """A copy of the model, fitted to the logs of a changed arm.

    `watcher` is a copy that has streamed the logs, since a payload is only told from a change in
    the arm by watching it arrive. The stored rows are relabelled as the new arm would have
    measured them, so that later growth neither forgets the old workspace nor undoes the change.
    """
    model, blank = copy.deepcopy(model), model._blank()
    if model.held_out_nmse is None:  # it has never been identified as a physical arm
        model._refit_scheduler.refit_now(False, None)
    if not model.dynamics.physical:
        raise InputError("the model has learned too little to be adapted")
    core, n, size = model.core, model.n_joints, model.core.n_signals
    old, past = model.dynamics, core.sample_buffer.rows[: core.sample_buffer.count].astype(float)
    chains = old.chain, watcher.dynamics.chain  # a payload means nothing on another chain
    if model.has_robot and np.array_equal(*(chain and chain.rotation for chain in chains)):  # type: ignore[arg-type]
        core.payload.restore(watcher.core.payload.state())
    store(model, logs)  # for its counts and its clock
    if len(table := store(blank, logs)) < FEWEST_ROWS:
        raise InputError("there are too few rows to fit a changed arm")
    table = table[:: 1 + len(table) // _MOST_ROWS]
    table[:, -1] += core.elapsed - blank.core.elapsed
    table[:, -1 - n : -1] = _carried(old, table, core.payload)

    rows, torque = _less_payload(table, Signals(n))
    rows, new = (
        advanced(Signals(n), rows, table[:, -1], old.delay),
        old if keep_grown else _without_grown(old),
    )
    powers = -2, -2
    for _ in range(2):  # friction reads the load, which the new inertias move
        new, error, powers = _solve(new, rows, torque, model.uses_prior, powers)
    loaded = new.with_load(rows)[0]
    learned = np.column_stack([loaded, new.network.outputs_at(loaded), table[:, -1]])
    scheduler = model._refit_scheduler
    growth = ready(scheduler._new_job(False), new, learned, torque, error, core.dynamics.weighs)
    scheduler.expect_errors(growth)
    scheduler.adopt(growth)
    scheduler._schedule()

    past = past[:: 1 + len(past) // (CAPACITY - len(table))]
    if len(past):
        before = _less_payload(past, Signals(n))[0]
        past[:, size : size + n] += new.torque_at(before) - old.torque_at(before)
    core.sample_buffer.count = len(past) + len(table)
    core.sample_buffer.rows[: core.sample_buffer.count] = np.vstack([past, table])
    return model


def _carried(dynamics: Dynamics, table: np.ndarray, payload: PayloadFilter) -> np.ndarray:
    chain, n = dynamics.chain, len(dynamics.rigid)
    if chain is None or not payload.active:
        return np.zeros((len(table), n))
    regressor = chain.regressor(*np.hsplit(table[:, : 3 * n], 3))
    return regressor @ payload.by_link(chain.tool).ravel() * dynamics.gains


def _less_payload(table: np.ndarray, signals: Signals) -> tuple[np.ndarray, np.ndarray]:
    return less_payload(*signals.split_stored(table)[:3])


def _without_grown(dynamics: Dynamics) -> Dynamics:
    """Rigid body and friction alone, which is what unlike arms of one shape have in common."""
    general, blocks = len(friction_nodes(Signals(len(dynamics.rigid)), 0)), dynamics.network.blocks
    blocks = tuple(
        replace(b, weights=b.weights * (np.arange(len(b.nodes)) < general)) for b in blocks
    )
    return replace(dynamics, network=replace(dynamics.network, blocks=blocks))


def _solve(
    dynamics: Dynamics, rows: np.ndarray, torque: np.ndarray, signed: bool, powers: tuple[int, int]
) -> tuple[Dynamics, np.ndarray, tuple[int, int]]:
    """Dynamics that fit the rows, and the errors of each stretch when it is left out.

    What may change: the links, the rotors, the weights that learn online, and gains on groups of
    weights. How far the links and the rest may move is chosen on the stretches left out: by a
    search from these `powers` of their priors' strengths, whose end is returned too.
    """
    chain, network, n = dynamics.chain, dynamics.network, len(dynamics.rigid)
    assert chain is not None and dynamics.rotors is not None
    loaded, residual = dynamics.with_load(rows)[0], torque - dynamics.torque_at(rows)
    spread = torque.std(axis=0) + 1e-4 * np.abs(torque).max() + 1e-12
    whole, gravity = link_regressors(chain, rows)
    rigid = (whole - (1 - dynamics.gravity_share) * gravity) * dynamics.rigid[:, None]
    columns, sizes = [], []
    for joint, block in enumerate(network.blocks):
        H, k = replace(network, blocks=(block,)).nodes_at(loaded), len(block.prior)
        # Friction tends to change as a whole, so each weight may move by a share of itself.
        usual = 0.01 * spread[joint] / np.sqrt(block.prior) + 0.2 * np.abs(block.weights[0, :k])
        sizes.append(np.append(usual, [3.0, 1.0, 3.0]))
        rotor = rows[:, 2 * n + joint] * dynamics.rigid[joint]
        columns.append(np.column_stack([rigid[:, joint], rotor, H[:, :k], H @ _groups(block).T]))
    edges = 11 * n + np.cumsum([0, *map(len, sizes)])
    places = [
        np.r_[: 10 * n, 10 * n + j, start:stop] for j, (start, stop) in enumerate(pairwise(edges))
    ]
    folds = np.array_split(np.arange(len(rows)), FOLDS)

    # The unknowns are changes where any sign will do, and otherwise the values themselves.
    own_rotors = 2 * dynamics.rotors.diagonal() - np.abs(dynamics.rotors).sum(axis=1)
    links = likely_links(replace(chain, inertia=None), torque / dynamics.rigid)
    old = np.concatenate([dynamics.inertia, own_rotors, np.zeros(edges[-1] - 11 * n)]) * (
        not signed
    )
    links = links if signed else dynamics.inertia.reshape(n, 10) + 0.02 * links
    numbers = np.concatenate([np.abs(own_rotors) + 0.01 * links[:, 4], *sizes])
    positive = (np.arange(len(numbers)) < n) & (not signed)
    found: list[np.ndarray] = []

    def fit(grams: np.ndarray, moments: np.ndarray, powers: Any) -> tuple[np.ndarray, np.ndarray]:
        prior, gram = (
            Prior(links, 10.0 ** powers[0], numbers, positive, 10.0 ** powers[1], signed),
            grams.sum(axis=0),
        )
        start = found[-1] if found else prior.centre  # the last fit's prior was much the same
        found.append(x := minimise(gram, moments.sum(axis=0) + gram @ old, prior, start))
        hessian, error = gram + prior.derivatives(x)[1], residual.copy()
        for fold, own_gram, own_moment in zip(folds, grams, moments, strict=True):
            change = x - old + solve(hessian - own_gram, own_gram @ (x - old) - own_moment)
            for joint, (H, place) in enumerate(zip(columns, places, strict=True)):
                error[fold, joint] -= H[fold] @ change[place]
        return x - old, error

    error = residual
    for _ in range(2):
        # Joints are trusted as far as their errors allow, and spikes hardly at all.
        noise = 1.5 * np.median(np.abs(error), axis=0) + 1e-4 * spread
        weights = np.minimum(1, 3 * noise / (np.abs(error) + 1e-30)) ** 2 / noise**2 / len(rows)
        grams, moments = np.zeros((FOLDS, edges[-1], edges[-1])), np.zeros((FOLDS, edges[-1]))
        for fold, gram, moment in zip(folds, grams, moments, strict=True):
            for joint, (H, place) in enumerate(zip(columns, places, strict=True)):
                weighted = H[fold].T * weights[fold, joint]
                gram[np.ix_(place, place)] += weighted @ H[fold]
                moment[place] += weighted @ residual[fold, joint]
        trials = cache(partial(fit, grams, moments))
        for _ in _POWERS:
            a, b = before = powers
            near = (a, b), (a - 1, b), (a + 1, b), (a, b - 1), (a, b + 1)
            options = [pair for pair in near if set(pair) <= set(_POWERS)]
            powers = min(options, key=lambda pair: _score(trials(pair)[1], weights))
            if powers == before:
                break
        change, error = trials(powers)

    blocks = []
    for block, own in zip(network.blocks, np.split(change, edges)[1:], strict=False):
        step, gains = np.split(own, [len(block.prior)])
        new = block.weights + gains @ _groups(block)
        new[0, : len(step)] += step
        blocks.append(replace(block, weights=new))
    inertia, rotors = (
        dynamics.inertia + change[: 10 * n],
        dynamics.rotors + np.diag(change[10 * n : 11 * n]),
    )
    network = replace(network, blocks=tuple(blocks))
    return replace(dynamics, network=network, inertia=inertia, rotors=rotors), error, powers


def _groups(block: Block) -> np.ndarray:
    """Rows of weights that change together: dry friction, fixed nodes, and viscous friction."""
    place = np.arange(len(block.nodes))  # a block begins with a constant, and then the speed
    return block.weights * [place > 1, place >= len(block.prior), place == 1]


def _score(error: np.ndarray, weights: np.ndarray) -> float:
    return float(np.log((weights * error**2).sum(axis=0) + 1e-30).sum())
