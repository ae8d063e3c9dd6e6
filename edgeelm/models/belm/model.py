"""The bidirectional extreme learning machine: a small network, grown to suit the data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from edgeelm.errors import InputError
from edgeelm.models import checks
from edgeelm.models.belm.hidden_layer import METHODS, grow_layer
from edgeelm.models.belm.pullback import ACTIVATIONS
from edgeelm.models.online import table_scaling
from edgeelm.models.online.information_form import learn_pieces
from edgeelm.models.online.oselm import OSELM
from edgeelm.network.description import Block, Layer, Network

MAX_HIDDEN = 1024
_GROWING_ROWS = 8192  # for up to 32 nodes; more rows only sharpen the output weights


class BELM(OSELM):
    """Hidden nodes solved from the residual by `fit`, under output weights learned online.

    Until `fit` is called the nodes are random, and the model is an `OSELM` of `max_hidden` nodes.

    Args:
        n_inputs: Length of x.
        n_outputs: Length of y.
        max_hidden: The most nodes. Growth stops sooner if held-out error stops falling.
        activation: "tanh", "sigmoid" or "sine", which suits angles.
        method: "pullback", our iterative refinement of B-ELM; or, for reference, the published
            rules "b-elm", "eb-elm" and "i-elm", which need far more nodes.
        ridge: Penalty on the squared output weights. By default it follows the noise.
        memory: Roughly how many samples are remembered once `fit` is over. None forgets nothing.
        dtype: "float64" or "float32", for the online weights.
        seed: Chooses the candidate nodes.

    Attributes:
        curve: Held-out mean squared error, in output variances, at each size that `fit` tried.
    """

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int = 1,
        max_hidden: int = 32,
        *,
        activation: str = "tanh",
        method: str = "pullback",
        ridge: float | None = None,
        memory: float | None = None,
        dtype: Any = "float64",
        seed: int = 0,
    ) -> None:
        self._configure(max_hidden, activation, method, ridge, seed)
        self.curve: dict[int, float] = {}
        super().__init__(
            n_inputs,
            n_outputs,
            max_hidden,
            activation=activation,
            ridge=ridge or 1e-2,
            memory=memory,
            dtype=dtype,
            seed=seed,
        )

    def _configure(
        self, max_hidden: int, activation: str, method: str, ridge: float | None, seed: int
    ) -> None:
        self._settings: dict[str, Any] = {
            "max_hidden": checks.count("max_hidden", max_hidden, MAX_HIDDEN),
            "activation": checks.choice("activation", activation, ACTIVATIONS),
            "method": checks.choice("method", method, METHODS),
            "ridge": None if ridge is None else checks.positive("ridge", ridge),
            "seed": checks.count("seed", seed, 2**64, least=0),
        }

    def fit(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        weights: ArrayLike = 1.0,
        *,
        progress: Callable[[float], None] | None = None,
    ) -> "BELM":
        """Start afresh: grow the nodes, then solve ridge regression on all the rows.

        Non-finite and absurd rows are counted in `skipped`. Constant inputs are ignored.

        Args:
            X: (rows, n_inputs) in any units, and in time order if they have one.
            Y: (rows, n_outputs).
            weights: (rows,) or one number: how many ordinary samples each row is worth.
            progress: Called with the share of the work done.
        """
        return self._fit_from(None, X, Y, weights, progress)

    def _fit_from(
        self, old: Network | None, X: ArrayLike, Y: ArrayLike, weights: ArrayLike, progress: Any
    ) -> "BELM":
        """`fit`, beginning with the units of `old` if there is one."""
        X, Y, weights = self._columns(X, Y, weights)
        offered = np.flatnonzero(weights)
        sound, gate = table_scaling.without_outliers((X, Y), offered)
        if not len(sound):
            raise InputError(
                f"fit() needs a row of finite numbers with a weight above 0; none of {len(X)} is"
            )
        settings = dict(self._settings)
        ridge, rng = settings.pop("ridge"), np.random.default_rng(settings.pop("seed"))
        some = table_scaling.thin(
            sound, _GROWING_ROWS * min(1 + settings["max_hidden"] // 64, 4), rng
        )
        x, y, worth = (table[some].astype(float) for table in (X, Y, weights))
        centre, scale = table_scaling.scaling(
            x, gate.low[: self.n_inputs], gate.high[: self.n_inputs]
        )
        if old is not None and old.layers:
            centre, scale, settings["start"] = old.centre, old.scale, old.layers[0]
        # These matrices are too small for threads to pay, and one thread gives one result.
        with threadpool_limits(1, "blas"):
            z = ((x - centre) * scale).clip(-table_scaling.LIMIT, table_scaling.LIMIT)
            growth = grow_layer(z, y, worth[:, 0], rng=rng, progress=progress, **settings)
        ridge = ridge or growth.ridge * weights[sound].sum(dtype=float) / len(some)
        self._start(direct_network(centre, scale, growth.layer, self.n_outputs, ridge), False)
        self.curve = growth.curve
        self.core.outlier_gate.low[:], self.core.outlier_gate.high[:] = gate.low, gate.high
        self.core.standstill.expect(np.hstack([x, y]))
        self.core.outlier_gate.skipped = len(offered) - len(sound)
        learn_pieces(
            self.core,
            (table_scaling.gather((X, Y, weights), p) for p in table_scaling.pieces(sound)),
        )
        if progress:
            progress(1.0)
        return self

    @property
    def n_hidden(self) -> int:
        """How many hidden nodes the model has."""
        return sum(layer.size for layer in self._network.layers)

    def _dump(self) -> dict[str, Any]:
        return {**super()._dump(), "settings": self._settings, "curve": list(self.curve.items())}

    def _restore(self, content: dict[str, Any]) -> None:
        self._configure(**content["settings"])
        self.curve = dict(content["curve"])
        super()._restore(content)


def direct_network(
    centre: np.ndarray, scale: np.ndarray, layer: Layer | None, n_outputs: int, ridge: float
) -> Network:
    """An untrained network on a constant, the scaled inputs and the layer's units."""
    values = np.arange(1 + len(centre) + (layer.size if layer else 0))
    # An offset in y is no sign of a rough function, so the constant is barely penalised.
    block = Block.over(values, n_outputs, np.where(values == 0, min(ridge, 1e-6), ridge))
    return Network(centre, scale, table_scaling.LIMIT, (layer,) if layer else (), (block,))
