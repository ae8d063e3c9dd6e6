"""Transformers that learn a short code for each row."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from edgeelm.estimators import nodes
from edgeelm.estimators.base import generator
from edgeelm.estimators.elm import ELMRegressor
from edgeelm.estimators.rows import TableEstimator, WeightedRows, one_hot, standardised
from edgeelm.estimators.subnetwork import METHODS, SubnetworkRegressor
from edgeelm.models import checks

_RIDGE = 1e-2
_MOST_CLASSES = 100  # more whole numbers than this are a quantity
_REACH = 0.9  # inputs are scaled to within this, where the arcsine is not yet steep


class _Encoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator):
    n_components: int

    def _width(self) -> int:
        self._n_features_out = checks.count("n_components", self.n_components, checks.MAX_SIGNALS)
        return self._n_features_out


def _main_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns along which the rows vary, by falling standard deviation, and those deviations."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    count = int((variances > 1e-9 * variances[-1]).sum())
    return axes[:, ::-1][:, :count], np.sqrt(variances[::-1][:count])


class SubnetworkEncoder(_Encoder):
    """The multilayer network with subnetwork nodes: a code that keeps what predicts y.

    Without y, it keeps what predicts X. To stack layers, put several in a pipeline.

    Args:
        n_components: Width of the code.
        n_nodes: Subnetwork nodes.
        method: "selected", our form: the main axes of a `SubnetworkRegressor`'s outputs, then
            those of the inputs. Or "published" (Yang and Wu 2016), which is all but linear.
        random_state: Chooses the neurons.
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        n_nodes: int = 10,
        method: str = "selected",
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.n_nodes = n_components, n_nodes
        self.method, self.random_state = method, random_state

    def fit(self, X: Any, y: Any = None) -> "SubnetworkEncoder":
        """Learn the code. `y` holds classes, or one or more columns of numbers."""
        if y is None:
            X = self._inputs(X, reset=True)
        else:
            X, y = self._examples(X, y, multi_output=True)
        self.centre_, self.scale_, _ = standardised(WeightedRows(X, X, np.ones(len(X))))
        Z, width = (X - self.centre_) * self.scale_, self._width()
        T = Z if y is None else _targets(y)
        self.nodes_: Any
        if checks.choice("method", self.method, METHODS) == "published":
            self.nodes_ = self._published(nodes.with_ones(Z), T, width)
            return self
        self.nodes_ = SubnetworkRegressor(self.n_nodes, random_state=self.random_state).fit(Z, T)
        fitted = self.nodes_.predict(Z)
        both = np.hstack([fitted, Z])
        self._mean, centred = both.mean(axis=0), both - both.mean(axis=0)
        axes, deviations = _main_axes(centred[:, : T.shape[1]])
        first = np.pad(axes / deviations, ((0, Z.shape[1]), (0, 0)))[:, :width]
        # Any room that is left goes to what those components do not say about the inputs.
        rest = np.eye(len(first))[:, T.shape[1] :] - first @ (centred @ first).T @ Z / len(Z)
        axes, deviations = _main_axes(centred @ rest)
        axes = np.hstack([first, rest @ axes / deviations.max(initial=1.0)])[:, :width]
        self._axes = np.pad(axes, ((0, 0), (0, width - axes.shape[1])))
        return self

    def _published(self, A: np.ndarray, T: np.ndarray, width: int) -> list[Any]:
        start = nodes.orthonormal(A.shape[1], width, generator(self.random_state))
        code, squash = expit(A @ start), nodes.Squash(T)
        found: list[Any] = [start]
        for _ in range(checks.count("n_nodes", self.n_nodes, 1024) - 1):
            F = nodes.with_ones(code)
            head = nodes.ridge_solve(F, squash.before_sigmoid(T), _RIDGE)
            E = T - squash.after_sigmoid(F @ head)
            wanted = nodes.pull_back(nodes.Squash(E).before_sigmoid(E), head[1:])
            own = nodes.Squash(wanted)
            found.append((own, nodes.ridge_solve(A, own.before_sigmoid(wanted), 1.0)))
            code += own.after_sigmoid(A @ found[-1][1])
        return found

    def transform(self, X: Any) -> np.ndarray:
        """(rows, n_components) codes."""
        Z = (self._inputs(X) - self.centre_) * self.scale_
        if isinstance(self.nodes_, SubnetworkRegressor):
            return (np.hstack([self.nodes_.predict(Z), Z]) - self._mean) @ self._axes
        A, (start, *added) = nodes.with_ones(Z), self.nodes_
        return expit(A @ start) + sum(squash.after_sigmoid(A @ W) for squash, W in added)


def _targets(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind in "OUS" or (
        type_of_target(y) in ("binary", "multiclass") and len(np.unique(y)) <= _MOST_CLASSES
    ):
        return one_hot(y.ravel(), np.unique(y))
    T = y.astype(float).reshape(len(y), -1)
    return (T - T.mean(axis=0)) / (T.std(axis=0) + 1e-300)


class InvertibleAutoencoder(_Encoder):
    """The autoencoder with invertible functions (Yang, Wu and Wang 2018).

    The decoder is solved through the arcsine, and its weights become the next pass's encoder.
    The code ends near that of PCA.

    Args:
        n_components: Width of the code.
        n_passes: Times that the decoder is solved.
        n_hidden: Random nodes that decode what the published decoder misses. 0 is as published.
        random_state: Chooses the first encoder, and those nodes.
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        n_passes: int = 5,
        n_hidden: int = 500,
        random_state: Any = 0,
    ) -> None:
        self.n_components, self.n_passes = n_components, n_passes
        self.n_hidden, self.random_state = n_hidden, random_state

    def fit(self, X: Any, y: Any = None) -> "InvertibleAutoencoder":
        """Learn to encode and decode these rows. `y` is ignored."""
        X = self._inputs(X, reset=True)
        self._middle, self._half = _span(X)
        Z = _REACH * (X - self._middle) / self._half
        slopes = nodes.orthonormal(X.shape[1], self._width(), generator(self.random_state))
        for _ in range(checks.count("n_passes", self.n_passes, 1000)):
            middle, half = _span(Z @ slopes)
            self.encoder_ = np.vstack([-middle, slopes]) / half
            code = self._encode(X)
            self.decoder_ = nodes.ridge_solve(nodes.with_ones(code), np.arcsin(Z), _RIDGE)
            slopes = self.decoder_[1:].T
        self.corrector_ = None
        if checks.count("n_hidden", self.n_hidden, checks.MAX_FEATURES, least=0):
            corrector = ELMRegressor(self.n_hidden, random_state=self.random_state)
            self.corrector_ = corrector.fit(code, X - self._decode(code))
        return self

    def _encode(self, X: np.ndarray) -> np.ndarray:
        angles = nodes.with_ones(_REACH * (X - self._middle) / self._half) @ self.encoder_
        return np.sin(angles.clip(-np.pi / 2, np.pi / 2))  # far rows must not fold back inside

    def _decode(self, code: np.ndarray) -> np.ndarray:
        return self._middle + self._half / _REACH * np.sin(nodes.with_ones(code) @ self.decoder_)

    def transform(self, X: Any) -> np.ndarray:
        """(rows, n_components) codes."""
        return self._encode(self._inputs(X))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Rows in their own units, from codes."""
        check_is_fitted(self)
        code = checks.table("X", check_array(X, dtype=np.float64), self._n_features_out)
        return self._decode(code) + (self.corrector_.predict(code) if self.corrector_ else 0)


def _span(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's middle and half its range."""
    low, high = X.min(axis=0), X.max(axis=0)
    return (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
