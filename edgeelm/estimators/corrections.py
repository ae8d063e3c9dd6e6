"""Least-squares corrections to a run of dense layers, and their losses on other rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import log_softmax

from edgeelm.estimators.calibration import calibrate
from edgeelm.estimators.nodes import pull_back
from edgeelm.models import checks

Weights = list[np.ndarray]

_STIFFNESSES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)  # of a layer's inputs' mean energy
_ROWS_AT_ONCE = 2048


class Split:
    """Inputs A of the first layer and targets T of the last, of which the `late` rows only judge.

    `std` is the unit of each output's error, or None if T holds one-hot classes.
    """

    def __init__(
        self,
        activations: list[Callable[[np.ndarray], np.ndarray]],
        A: np.ndarray,
        T: np.ndarray,
        late: np.ndarray,
        std: np.ndarray | None,
    ) -> None:
        self._activations, self._std, self._classifies = activations, std, std is None
        self._A, self._T, self._late_A, self._late_T = A[~late], T[~late], A[late], T[late]

    def _forward(self, weights: Weights, A: np.ndarray) -> tuple[Weights, Weights]:
        """Each layer's inputs, and its outputs before the activation."""
        inputs, outputs = [A], [_affine(A, weights[0])]
        for activation, W in zip(self._activations, weights[1:], strict=True):
            inputs.append(activation(outputs[-1]))
            outputs.append(_affine(inputs[-1], W))
        return inputs, outputs

    def _late_outputs(self, weights: Weights) -> np.ndarray:
        out = self._forward(weights, self._late_A)[1][-1]
        lone_logit = out.shape[1] < self._T.shape[1]
        return np.hstack([0 * out, out]) if lone_logit else out

    def losses(self, weights: Weights) -> np.ndarray:
        """(late rows, outputs) squared errors, or one column of log losses."""
        out, T = self._late_outputs(weights), self._late_T
        if self._classifies:
            return -(log_softmax(out, axis=1) * T).sum(axis=1, keepdims=True)
        return ((out - T) / self._std) ** 2

    def mistakes(self, weights: Weights) -> int:
        return (self._late_outputs(weights).argmax(axis=1) != self._late_T.argmax(axis=1)).sum()

    @staticmethod
    def shallow(published: bool) -> int:
        """How many of the trials change only the last layer."""
        return 0 if published else 1 + len(_STIFFNESSES)

    def trials(self, weights: Weights, published: bool) -> Iterator[Weights]:
        """The weights, then the `shallow` corrections, then the rest; each ever stiffer."""
        yield list(weights)
        T = self._T[:, -weights[-1].shape[1] :]
        if self._classifies or not published:
            weights = [*weights[:-1], self._rescaled(weights, T)]
        inputs, outputs = self._forward(weights, self._A)
        changes, error = [_Change(H) for H in inputs], T - outputs[-1]
        if not published:
            yield self._as_logits(weights)
            for stiffness in _STIFFNESSES:
                last = weights[-1] + changes[-1].solve(error, stiffness)
                yield self._as_logits([*weights[:-1], last])
        pairs = zip(self._activations, outputs[:-1], strict=True)
        slopes = [(f(z + 0.01) - f(z - 0.01)) / 0.02 for f, z in pairs]
        for stiffness in _STIFFNESSES if slopes or published else ():
            new, Q = list(weights), error
            for index in reversed(range(len(weights))):
                change = changes[index].solve(Q, stiffness)
                new[index] = weights[index] + change
                if index and published:
                    Q = np.maximum(pull_back(Q, new[index][1:]), 0)
                elif index:
                    Q = pull_back(Q - _affine(inputs[index], change), new[index][1:])
                    Q *= slopes[index - 1]
            if not published:
                H = self._forward(new, self._A)[0][-1]
                new[-1] = new[-1] + _Change(H).solve(T - _affine(H, new[-1]), stiffness)
            yield self._as_logits(new)

    def _rescaled(self, weights: Weights, T: np.ndarray) -> np.ndarray:
        """The last layer under the best gain and offset for each output. Logits share a gain."""
        W, logits = weights[-1].copy(), self._forward(weights, self._A)[1][-1]
        if self._classifies and W.shape[1] > 1:
            W, logits = (part - part.mean(axis=1, keepdims=True) for part in (W, logits))
        centred = logits - logits.mean(axis=0)
        axis = None if self._classifies else 0
        gain = ((centred * (T - T.mean(axis=0))).sum(axis) + 1e-30) / (
            (centred**2).sum(axis) + 1e-30
        )
        W *= gain
        W[0] += T.mean(axis=0) - gain * logits.mean(axis=0)
        return W

    def _as_logits(self, weights: Weights) -> Weights:
        """Least squares gives scores, but whatever follows the network expects logits."""
        W = weights[-1].copy()
        if self._classifies:
            lone = W.shape[1] == 1
            W[0] -= 0.5 * lone
            scores = self._late_outputs([*weights[:-1], W])
            calibration = calibrate(scores, self._late_T, np.ones(len(scores)))
            W *= calibration.gain
            W[0] += np.diff(calibration.bias) if lone else calibration.bias
        return [*weights[:-1], W]


def _affine(H: np.ndarray, W: np.ndarray) -> np.ndarray:
    return H @ W[1:].astype(H.dtype) + W[0]


class _Change:
    """Solves for the change in a layer's weights that best adds Q to its outputs."""

    def __init__(self, H: np.ndarray) -> None:
        self._H, self._mean, self._wide = H, H.mean(axis=0, dtype=float), H.shape[1] > len(H)
        checks.count("a layer's inputs, or else the rows,", min(H.shape), checks.MAX_FEATURES)
        if self._wide:  # the same solution, from the smaller of the two Gram matrices
            self._gram = (H - self._mean) @ (H - self._mean).T
        else:
            self._gram = sum(rows.T @ rows for _, rows in self._batches())

    def _batches(self) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, len(self._H), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            yield some, self._H[some] - self._mean

    def solve(self, Q: np.ndarray, stiffness: float) -> np.ndarray:
        ridge = stiffness * np.trace(self._gram) / len(self._mean) + 1e-12
        gram, level = self._gram + ridge * np.eye(len(self._gram)), Q.mean(axis=0)
        Q = np.linalg.solve(gram, Q - level) if self._wide else Q - level
        slopes: Any = sum(rows.T @ Q[some] for some, rows in self._batches())
        slopes = slopes if self._wide else np.linalg.solve(gram, slopes)
        return np.vstack([level - self._mean @ slopes, slopes])
