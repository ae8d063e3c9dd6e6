"""Subnetwork nodes: groups of neurons, each group aimed at what the earlier ones left."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, logit

from edgeelm.network.description import Layer
from edgeelm.network.orthogonal_least_squares import select
from edgeelm.network.random_units import random_layer

_CANDIDATES = 4  # for each neuron kept
_PARTNERS = 24


def with_ones(Z: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(Z)), Z])


def ridge_solve(A: np.ndarray, T: np.ndarray, ridge: float) -> np.ndarray:
    return np.linalg.solve(A.T @ A + ridge * np.eye(A.shape[1]), A.T @ T)


def pull_back(E: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The least change in a layer's inputs that changes its outputs by about E."""
    gram = weights.T @ weights
    damping = 1e-3 * np.trace(gram) / len(gram) + 1e-12
    return E @ np.linalg.solve(gram + damping * np.eye(len(gram)), weights.T)


def orthonormal(n_inputs: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Random (n_inputs, width) slopes, with orthonormal columns or rows, whichever are fewer."""
    left, _, right = np.linalg.svd(rng.normal(size=(n_inputs, width)), full_matrices=False)
    return left @ right


class Squash:
    """The papers' map of each column's range onto [0.1, 0.9], where a sigmoid can be inverted."""

    def __init__(self, E: np.ndarray) -> None:
        self.stretch = np.maximum(np.ptp(E, axis=0), 1e-12) / 0.8
        self.base = E.min(axis=0) - 0.1 * self.stretch

    def before_sigmoid(self, E: np.ndarray) -> np.ndarray:
        return logit(np.clip((E - self.base) / self.stretch, 0.01, 0.99))

    def after_sigmoid(self, z: np.ndarray) -> np.ndarray:
        return self.base + self.stretch * expit(z)


class PublishedNodes:
    """Yang and Wu (2016): a node has a sigmoid neuron for each output, solved from the residual.

    Later chunks update each node's input weights in turn, after Paul et al. (2021).
    """

    def __init__(self, n_nodes: int, n_inputs: int, n_outputs: int, ridge: float) -> None:
        self._gram = ridge * np.eye(1 + n_inputs)
        self._weights = np.zeros((n_nodes, 1 + n_inputs, n_outputs))
        self._squashes: list[Squash] = []
        self._gains = np.zeros(n_nodes)

    def learn(self, Z: np.ndarray, T: np.ndarray, weights: np.ndarray) -> None:
        """The first chunk also fixes each node's range and gain."""
        A, E, first = with_ones(Z), T.copy(), not self._squashes
        self._gram += (A.T * weights) @ A
        solver = np.linalg.solve(self._gram, A.T * weights)
        for k, W in enumerate(self._weights):
            if first:
                self._squashes.append(Squash(E))
            W += solver @ (self._squashes[k].before_sigmoid(E) - A @ W)
            H = self._squashes[k].after_sigmoid(A @ W)
            if first:
                self._gains[k] = np.vdot(E, H) / max(np.vdot(H, H), 1e-300)
            E -= self._gains[k] * H

    def layer(self, first_source: int = 1) -> Layer:
        W = np.hstack(list(self._weights))
        return Layer("sigmoid", first_source + np.arange(len(W) - 1), W[1:], W[0])

    def output_weights(self) -> np.ndarray:
        """(outputs, 1 + neurons) weights of a constant and the layer's neurons."""
        pairs = list(zip(self._gains, self._squashes, strict=True))
        constant = sum(gain * squash.base for gain, squash in pairs)
        return np.column_stack([constant, *(np.diag(gain * s.stretch) for gain, s in pairs)])


def selected_nodes(
    Z: np.ndarray, T: np.ndarray, n_nodes: int, width: int, rng: np.random.Generator
) -> Layer:
    """Our form: each node is the `width` ReLU neurons, of many, that most lower the residual.

    Half the candidates are random. The rest separate a badly fitted row from a nearby row with
    another error. All output weights are solved again after each node; nothing is iterated.
    """
    T = T - T.mean(axis=0)
    T = T / (T.std(axis=0) + 1e-300)
    A, ridge, kept = with_ones(Z), 1e-3 * len(Z), []
    # Columns of Q span the nodes so far, shrunk as ridge regression shrinks them.
    Q = _whitened(A, A.T @ A + ridge * np.eye(A.shape[1]))
    E = T - Q @ (Q.T @ T)
    for _ in range(n_nodes):
        drawn = _candidates(Z, E, _CANDIDATES * width, rng)
        H = np.maximum(A @ drawn, 0)
        shared = Q.T @ H
        gram = H.T @ H - shared.T @ shared
        chosen = select(gram, H.T @ E, width, ridge=ridge)[0]
        if not len(chosen):
            break
        gram = gram[np.ix_(chosen, chosen)] + ridge * np.eye(len(chosen))
        new = _whitened(H[:, chosen] - Q @ shared[:, chosen], gram)
        E -= new @ (new.T @ T)
        Q = np.hstack([Q, new])
        kept.append(drawn[:, chosen])
    W = np.hstack(kept or [drawn[:, :1]])
    return Layer("relu", 1 + np.arange(Z.shape[1]), W[1:], W[0])


def _whitened(columns: np.ndarray, gram: np.ndarray) -> np.ndarray:
    return solve_triangular(np.linalg.cholesky(gram), columns.T, lower=True).T


def _candidates(Z: np.ndarray, E: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Columns of a bias and input weights."""
    odds = (E**2).sum(axis=1) + 1e-300
    rows = rng.choice(len(Z), count // 2, p=odds / odds.sum())
    others = rng.integers(len(Z), size=(len(rows), _PARTNERS))
    distances = np.linalg.norm(Z[others] - Z[rows, None], axis=2)
    steepness = np.linalg.norm(E[others] - E[rows, None], axis=2) / (distances + 1e-3)
    others = others[np.arange(len(rows)), steepness.argmax(axis=1)]
    slopes = Z[rows] - Z[others]
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-12
    bends = Z[others] + rng.random((len(rows), 1)) * (Z[rows] - Z[others])
    aimed = np.vstack([-(slopes * bends).sum(axis=1), slopes.T])
    blind = random_layer("relu", Z.shape[1], count - len(rows), rng)
    return np.hstack([aimed, np.vstack([blind.bias, blind.weights])])
