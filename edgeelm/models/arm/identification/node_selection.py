"""Grow one joint's nodes: a committee of greedy selections, each checked on poses it never saw."""

import random
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from edgeelm.kernels.network.orthogonal_least_squares import eliminate
from edgeelm.kernels.runtime.structs import padded
from edgeelm.models.arm import nodes as arm_nodes
from edgeelm.models.arm.identification.node_candidates import Proposer, preference
from edgeelm.models.arm.identification.validation import (
    folds_by_pose,
    folds_by_time,
    robust_weights,
)
from edgeelm.models.arm.nodes import Node
from edgeelm.models.arm.signals import Signals
from edgeelm.network.orthogonal_least_squares import imitation

_CANDIDATES = 600  # new ones in each round
_MEMBERS = 2  # for each fold
_SHARE = 0.4  # of the candidates, that one member may choose from
_MOST = 50  # grown nodes in one member
_CHANCE = 1.0  # standard errors within which fewer nodes are as good as the best number
_KEPT = 48  # nodes of all the members, in the end
_BASE_RIDGE, _GROWN_RIDGE = 1e-3, 1e-2  # relative to a node's own energy


@dataclass(frozen=True)
class JointFit:
    """Nodes, the base ones first and the rest by importance, with their weights."""

    nodes: list[Node]
    n_base: int
    weights: np.ndarray
    importance: np.ndarray  # RMS of each node's part in the torque
    held_out: np.ndarray  # each row's error under the members that did not learn it


def _member(
    gram: np.ndarray, moments: np.ndarray, ridge: np.ndarray, liking: np.ndarray, n_base: int
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes chosen, and in column k the weights of the model that stops after k + 1."""
    size, steps = len(gram), n_base + _MOST
    factor, solved = np.zeros((steps, padded(size))), np.zeros((steps, 1))
    chosen, left = np.zeros(steps, np.int64), np.empty(size)
    n = eliminate(gram, ridge, liking, n_base, moments[None], left, factor, chosen, solved)
    inverse = lapack.dtrtri(np.triu(factor[:n, chosen[:n]]))[0]
    path = np.cumsum(inverse * solved[:n].T, axis=1)
    return chosen[:n], path[:, np.minimum(np.arange(steps), n - 1)]


def _committee(
    nodes: list[Node],
    n_base: int,
    signals: Signals,
    rows: np.ndarray,
    target: np.ndarray,
    row_weights: np.ndarray,
    fold: np.ndarray,
    rng: np.random.Generator,
) -> JointFit:
    """Average the selections made without each fold, stopped where those folds say."""
    size, mass = len(nodes), row_weights.sum()
    order = np.argsort(fold, kind="stable")
    H = arm_nodes.node_values(nodes, signals, rows[order], np.float32)
    mean = H.mean(axis=0)
    mean[0] = 0  # the constant
    H -= mean
    root, offset = np.sqrt(row_weights[order]), np.average(target, weights=row_weights)
    H *= root.astype(np.float32)[:, None]
    y, edges = (target[order] - offset) * root, np.cumsum(np.bincount(fold))[:-1]
    parts = list(zip(np.split(H, edges), np.split(y, edges), strict=True))
    grams = [h.T @ h for h, _ in parts]
    moments = [(t.astype(np.float32) @ h).astype(float) for h, t in parts]
    gram, moment = sum(grams[1:], grams[0]), sum(moments[1:], moments[0])

    # A node that is nearly flat on these rows must not get a weight that is huge elsewhere.
    energy = gram.diagonal() + mass * (0.2 * arm_nodes.magnitudes(nodes, signals, rows)) ** 2
    ridge = np.where(np.arange(size) < n_base, _BASE_RIDGE, _GROWN_RIDGE) * energy
    liked = np.array([*map(preference, nodes)])
    members, errors = [], []
    for (h, t), own_gram, own_moment in zip(parts, grams, moments, strict=True):
        learned, error = gram - own_gram, t[:, None]
        for liking in liked * (rng.random((_MEMBERS, size)) < _SHARE):
            chosen, path = _member(learned, moment - own_moment, ridge, liking, n_base)
            members.append((chosen, path))
            error = error - h[:, chosen] @ path.astype(np.float32) / _MEMBERS
        errors.append(error)
    error = np.concatenate(errors)
    # Absolute errors, so that no one bad stretch decides; and a node has to buy something.
    stop = int((np.abs(error).sum(axis=0) * (1 + 2.5e-4 * np.arange(error.shape[1]))).argmin())
    rise = np.abs(error[:, : stop + 1]) - np.abs(error[:, [stop]])
    stop = int((rise.mean(axis=0) <= _CHANCE * rise.std(axis=0) / len(rise) ** 0.5).argmax())

    weights, held_out = np.zeros(size), np.empty(len(rows))
    for chosen, path in members:
        weights[chosen] += path[:, stop] / len(members)
    held_out[order] = error[:, stop] / root
    importance = np.abs(weights) * np.sqrt(gram.diagonal() / mass)
    weights[0] += offset - weights @ mean
    return _ranked(nodes, n_base, weights, importance, held_out)


def _ranked(
    nodes: list[Node],
    n_base: int,
    weights: np.ndarray,
    importance: np.ndarray,
    held_out: np.ndarray,
) -> JointFit:
    ranked = n_base + np.argsort(-importance[n_base:], kind="stable")
    kept = np.concatenate([np.arange(n_base), ranked[weights[ranked] != 0]])
    return JointFit([nodes[i] for i in kept], n_base, weights[kept], importance[kept], held_out)


def _search(
    signals: Signals,
    rows: np.ndarray,
    target: np.ndarray,
    joint: int,
    arm: list[int],
    fold: np.ndarray,
    rng: random.Random,
) -> JointFit:
    """One committee on random candidates, then another on those near the nodes that it chose."""
    proposer, member_rng = (
        Proposer(signals, rows, joint, arm, rng),
        np.random.default_rng(rng.getrandbits(64)),
    )
    base = arm_nodes.friction_nodes(signals, joint)

    def choose(known: list[Node], n_fresh: int, row_weights: np.ndarray) -> JointFit:
        fresh = (proposer.fresh() for _ in range(n_fresh))
        nodes = list(dict.fromkeys([*base, *proposer.simple(), *known, *fresh]))
        return _committee(nodes, len(base), signals, rows, target, row_weights, fold, member_rng)

    fit = choose([], _CANDIDATES, np.ones(len(rows)))
    odds = (np.sqrt(fit.importance[1:]) + 1e-30).tolist()
    near = map(proposer.near, rng.choices(fit.nodes[1:], odds, k=_CANDIDATES * 4 // 5))
    return choose([*fit.nodes, *near], _CANDIDATES // 5, robust_weights(fit.held_out, 3.0, 1.5))


def select_nodes(
    signals: Signals, rows: np.ndarray, target: np.ndarray, joint: int, arm: list[int], seed: int
) -> JointFit:
    """Fit `target` on rows of signals in time order.

    Two searches are averaged. One holds out regions, which a repeated path cannot fool; the other
    holds out stretches of time, which a quirk of one run cannot.
    """
    rng, fits = random.Random(f"{seed} {joint}"), []
    for fold in folds_by_pose(rows[:, : signals.n_joints]), folds_by_time(len(rows)):
        fits.append(_search(signals, rows, target, joint, arm, fold, rng))
        if len(fits[0].nodes) == fits[0].n_base:
            break  # nothing is left to find
    place = {node: i for i, node in enumerate(dict.fromkeys(n for fit in fits for n in fit.nodes))}
    weights, importance = np.zeros((2, len(place)))
    for fit in fits:
        where = [place[node] for node in fit.nodes]
        weights[where] += fit.weights / len(fits)
        importance[where] += fit.importance
    held_out = np.mean([fit.held_out for fit in fits], axis=0)
    return _faded(
        _ranked(list(place), fits[0].n_base, weights, importance, held_out), signals, rows, joint
    )


def _faded(fit: JointFit, signals: Signals, rows: np.ndarray, joint: int) -> JointFit:
    """The few nodes that best imitate the whole committee, made to vanish beyond these rows."""
    H = arm_nodes.node_values(fit.nodes, signals, rows)
    kept, weights = imitation(H.T @ H, fit.weights, _KEPT, 1, len(H))
    parts = H[:, kept] * weights
    faded: dict[Node, float] = {(): parts.mean(axis=0).sum()}
    means: defaultdict[Node, float] = defaultdict(float)  # a node fades to its mean, not to zero
    for i in 1 + np.argsort(-parts[:, 1:].std(axis=0), kind="stable"):
        fade = arm_nodes.fade_of(signals, node := fit.nodes[kept[i]], joint)
        faded[(*node, fade)] = weights[i]
        means[(fade,)] -= parts[:, i].mean()
    faded |= means
    return replace(fit, nodes=[*faded], n_base=1, weights=np.array([*faded.values()]))
