"""Label the phases of a log with an averaged structured perceptron (Collins 2002)."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from edgeelm.errors import InputError
from edgeelm.estimators.base import generator
from edgeelm.estimators.rows import TableEstimator, WeightedRows, standardised
from edgeelm.kernels.runtime.compiler import kernel
from edgeelm.models import checks
from edgeelm.models.online import table_scaling
from edgeelm.network.description import Block, Network
from edgeelm.network.random_units import random_layer

_PIECE = 24  # rows decoded for one update


class StructuredPerceptron(ClassifierMixin, TableEstimator):
    """Labels whole runs by Viterbi decoding: scores from random nodes, plus label-to-label scores.

    Rows must be in time order and at one rate. Each label depends on later rows too.

    Args:
        n_hidden: Random nodes.
        n_passes: Passes over the training runs.
        random_state: Chooses the nodes, and the order of the updates.

    Attributes:
        network_: Gives each row's score for each class.
        transitions_: The score for following class i by class j.
    """

    def __init__(self, n_hidden: int = 500, *, n_passes: int = 40, random_state: Any = 0) -> None:
        self.n_hidden, self.n_passes, self.random_state = n_hidden, n_passes, random_state

    def fit(self, X: Any, y: Any, lengths: Any = None) -> "StructuredPerceptron":
        """Learn from labelled rows. `lengths` splits them into runs; by default they are one."""
        X, y = self._examples(X, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        n_classes, rng = len(self.classes_), generator(self.random_state)
        checks.count("the number of classes", n_classes, 256)
        centre, scale, _ = standardised(WeightedRows(X, labels, np.ones(len(X))))
        size = checks.count("n_hidden", self.n_hidden, checks.MAX_FEATURES)
        block = Block.over(np.arange(1 + X.shape[1] + size), n_classes, 1.0)
        layer = random_layer("tanh", X.shape[1], size, rng)
        network = Network(centre, scale, table_scaling.LIMIT, (layer,), (block,))

        H = network.nodes_at(X, np.float32)
        # At unit length, a wrong row moves the weights as far as a wrong transition does.
        gain = 1 / np.sqrt(np.einsum("ij,ij->i", H, H).mean(dtype=float))
        H *= gain
        edges = _edges(lengths, len(X))
        pieces = []
        for _ in range(checks.count("n_passes", self.n_passes, 10_000)):
            cuts = np.union1d(edges, np.arange(rng.integers(_PIECE), len(X), _PIECE))
            pieces.append(rng.permutation(np.column_stack([cuts[:-1], cuts[1:]])))
        weights, self.transitions_ = _train(H, labels, np.vstack(pieces), n_classes)
        block.weights[...] = gain * weights
        self.network_ = network
        return self

    def predict(self, X: Any, lengths: Any = None) -> np.ndarray:
        """The best sequence of labels for each run."""
        X = self._inputs(X)
        runs = np.split(self.network_.outputs_at(np.array(X)), _edges(lengths, len(X))[1:-1])
        return self.classes_[np.concatenate([viterbi(run, self.transitions_) for run in runs])]


def _edges(lengths: Any, rows: int) -> np.ndarray:
    lengths = np.ravel(rows if lengths is None else lengths)
    if lengths.dtype.kind not in "iu" or lengths.sum() != rows or (lengths < 1).any():
        raise InputError(f"lengths must be positive whole numbers that add up to X's {rows} rows")
    return np.append(0, np.cumsum(lengths, dtype=int))


@kernel(nogil=True)
def viterbi(scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """The labels with the highest sum of (rows, classes) scores and (from, to) transitions."""
    rows, n_classes = scores.shape
    best, before = scores[0].copy(), np.empty(n_classes)
    origins = np.zeros((rows, n_classes), np.uint8)
    for row in range(1, rows):
        best, before = before, best
        for to in range(n_classes):
            top = -np.inf
            for origin in range(n_classes):
                if before[origin] + transitions[origin, to] > top:
                    top, origins[row, to] = before[origin] + transitions[origin, to], origin
            best[to] = top + scores[row, to]
    path = np.empty(rows, np.int64)
    path[-1] = best.argmax()
    for row in range(rows - 1, 0, -1):
        path[row - 1] = origins[row, path[row]]
    return path


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def _train(
    H: np.ndarray, labels: np.ndarray, pieces: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Node and transition weights, averaged over one update for each (start, stop) piece."""
    size = H.shape[1]
    weights, transitions = np.zeros((2, n_classes, size)), np.zeros((2, n_classes, n_classes))
    for turn in range(len(pieces)):
        start, stop = pieces[turn, 0], pieces[turn, 1]
        scores = np.empty((stop - start, n_classes))
        for row in range(start, stop):
            for label in range(n_classes):
                total = 0.0
                for i in range(size):
                    total += weights[0, label, i] * H[row, i]
                scores[row - start, label] = total
        found, right = viterbi(scores, transitions[0]), labels[start:stop]
        # An update counts in the average for the share of the training that is still to come.
        for copy, step in enumerate((1.0, 1.0 - turn / len(pieces))):
            for row in range(stop - start):
                for i in range(size if found[row] != right[row] else 0):
                    weights[copy, right[row], i] += step * H[start + row, i]
                    weights[copy, found[row], i] -= step * H[start + row, i]
                if row:
                    transitions[copy, right[row - 1], right[row]] += step
                    transitions[copy, found[row - 1], found[row]] -= step
    return weights[1], transitions[1]
