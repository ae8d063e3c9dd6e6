"""The extreme learning machine, with random nodes, and B-ELM, with grown ones."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from edgeelm.estimators.base import Hidden, NetworkClassifier, NetworkEstimator, NetworkRegressor
from edgeelm.estimators.rows import WeightedRows
from edgeelm.estimators.streaming import Streaming
from edgeelm.models import checks
from edgeelm.models.belm import pullback
from edgeelm.models.belm.hidden_layer import METHODS, grow_layer
from edgeelm.models.belm.model import MAX_HIDDEN
from edgeelm.models.online import table_scaling
from edgeelm.network import random_units

_GROWING_ROWS = 8192


class _ELM(Streaming):
    def __init__(
        self,
        n_hidden: int = 500,
        *,
        activation: str = "tanh",
        ridge: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_hidden, self.activation = n_hidden, activation
        self.ridge, self.random_state = ridge, random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None) -> Any:
        """Start afresh on these rows. A weight of 2 counts as two copies of its row."""
        self._learn(self._rows(X, y, sample_weight))
        return self

    def _hidden(self, rows: WeightedRows, scaled: Any, rng: np.random.Generator) -> Hidden:
        size = checks.count("n_hidden", self.n_hidden, checks.MAX_FEATURES)
        activation = checks.choice("activation", self.activation, random_units.ACTIVATIONS)
        layer = random_units.random_layer(activation, rows.X.shape[1], size, rng)
        if activation != "rbf":
            layer.weights[...] *= _emphasis(rows, self._bounds)[:, None]
        return Hidden((layer,))


def _emphasis(rows: WeightedRows, bounds: np.ndarray) -> np.ndarray:
    """Each input's gain, so that all of a category's one-hot columns weigh about as one input."""
    flags = np.ones(rows.X.shape[1], bool)
    for X in rows.X[:16], rows.X:  # a few rows rule out most columns
        flags[flags] = (X[:, None, flags] == bounds[:, flags]).any(axis=1).all(axis=0)
    on = np.average(rows.X[:, flags] > bounds[0, flags], axis=0, weights=rows.weights)
    shares = np.ones(len(flags))
    shares[flags] = 2 * on * (1 - on)
    return np.sqrt(shares / shares.mean()) if shares.any() else shares


class ELMRegressor(NetworkRegressor, _ELM):
    """Ridge regression on the inputs and a layer of random nodes. Inputs may be in any units.

    Args:
        n_hidden: Random nodes.
        activation: "tanh", "sigmoid", "sine", "relu" or "rbf".
        ridge: Penalty on the squared output weights. By default it is chosen from the data.
        random_state: Chooses the nodes.

    Attributes:
        network_: The model as plain arrays.
        ridge_: The penalty in use.
    """


class ELMClassifier(NetworkClassifier, _ELM):
    """`ELMRegressor` on one-hot classes, with the same arguments and calibrated probabilities."""


class _BELM(NetworkEstimator):
    def __init__(
        self,
        max_hidden: int = 32,
        *,
        activation: str = "tanh",
        method: str = "pullback",
        ridge: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.max_hidden, self.activation, self.method = max_hidden, activation, method
        self.ridge, self.random_state = ridge, random_state

    def _grow(self, rows: WeightedRows, scaled: Any, rng: np.random.Generator) -> Hidden:
        settings: dict[str, Any] = {
            "max_hidden": checks.count("max_hidden", self.max_hidden, MAX_HIDDEN),
            "activation": checks.choice("activation", self.activation, pullback.ACTIVATIONS),
            "method": checks.choice("method", self.method, METHODS),
        }
        some = rows.take(table_scaling.thin(np.arange(len(rows.X)), _GROWING_ROWS, rng))
        with threadpool_limits(1, "blas"):  # the matrices are too small for threads to pay
            growth = grow_layer(scaled(some.X), some.T, some.weights, rng=rng, **settings)
        layers = (growth.layer,) if growth.layer else ()
        return Hidden(layers, ridge=growth.ridge * len(rows.X) / len(some.X))


class BELMRegressor(NetworkRegressor, _BELM):
    """A small network grown from the residual, as by `edgeelm.BELM`. Keep rows in time order.

    Args:
        max_hidden: The most nodes. Growth stops sooner if held-out error stops falling.
        activation: "tanh", "sigmoid" or "sine".
        method: "pullback", our iterative refinement; or the published "b-elm", "eb-elm", "i-elm".
        ridge: Penalty on the squared output weights. By default it follows the noise.
        random_state: Chooses the candidate nodes.
    """

    _hidden = _BELM._grow


class BELMClassifier(NetworkClassifier, _BELM):
    """`BELMRegressor` on one-hot classes, with the same arguments and calibrated probabilities."""

    def _hidden(self, rows: WeightedRows, scaled: Any, rng: np.random.Generator) -> Hidden:
        # Grown nodes fit their own rows too well for those to say how sure the model may be.
        unseen, seen = np.split(rng.permutation(len(rows.X)), [min(len(rows.X) // 7, 2048)])
        layers = self._grow(rows.take(seen), scaled, rng).layers
        return Hidden(layers, unseen if len(unseen) else None)
