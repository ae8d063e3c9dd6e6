"""The online sequential extreme learning machine."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models import checks
from edgeelm.models.online.model import OnlineModel
from edgeelm.models.online.table_scaling import LIMIT
from edgeelm.network.description import Block, Network
from edgeelm.network.random_units import ACTIVATIONS, random_layer


class OSELM(OnlineModel):
    """A fixed random hidden layer under output weights learned online (Liang et al. 2006).

    It is valid from the first sample, and takes inputs in raw units: it scales them by the range
    that it has seen, and relearns from stored rows when that range grows.

    Args:
        n_inputs: Length of x.
        n_outputs: Length of y.
        n_hidden: Random nodes. More fit finer detail; a step costs their number squared.
        activation: "tanh", "sigmoid", "sine", "relu" or "rbf".
        direct_links: Also regress on the inputs themselves and a constant.
        ridge: Penalty on the hidden nodes' squared weights. Raising it smooths the fit. By
            default it grows with `n_inputs`, as data covers ever less of a larger space.
        memory: Roughly how many samples are remembered: the forgetting factor is
            memory / (memory + 1). None forgets nothing, and equals batch ridge regression.
        dtype: "float64", or "float32" for about twice the speed on large models.
        seed: Chooses the hidden layer.
    """

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int = 1,
        n_hidden: int = 256,
        *,
        activation: str = "tanh",
        direct_links: bool = True,
        ridge: float | None = None,
        memory: float | None = None,
        dtype: Any = "float64",
        seed: int = 0,
    ) -> None:
        n_inputs = checks.count("n_inputs", n_inputs, checks.MAX_SIGNALS)
        n_outputs = checks.count("n_outputs", n_outputs, checks.MAX_SIGNALS)
        n_hidden = checks.count("n_hidden", n_hidden, checks.MAX_FEATURES)
        activation = checks.choice("activation", activation, ACTIVATIONS)
        rng = np.random.default_rng(checks.count("seed", seed, 2**64, least=0))
        values = np.arange(0 if direct_links else 1 + n_inputs, 1 + n_inputs + n_hidden)
        ridge = min(n_inputs**2 / 100, 10.0) if ridge is None else checks.positive("ridge", ridge)
        # An offset or a slope is no sign of a rough function, so those are penalised less.
        prior = ridge * np.select([values == 0, values <= n_inputs], [1e-5, 0.1], 1.0)
        layer = random_layer(activation, n_inputs, n_hidden, rng)
        block = Block.over(values, n_outputs, prior)
        network = Network(np.zeros(n_inputs), np.zeros(n_inputs), LIMIT, (layer,), (block,))
        super().__init__(network, memory=memory, dtype=dtype, autoscaling=True)

    def calibrate(self, X: ArrayLike) -> "OSELM":
        """Fix the input scaling from typical rows, or from two rows of lowest and highest values.

        The model then stores no rows and never relearns them, and can be merged with any other
        of the same settings that was calibrated alike. An input that is constant in X is ignored.
        """
        if self.samples:
            raise InputError("calibrate() must come before learning; call reset() first")
        X = checks.table("X", X, self.n_inputs)
        X = X[(np.abs(X) <= LARGEST).all(axis=1)].astype(float)
        if len(X) < 2:
            raise InputError("calibrate() needs at least two rows of finite inputs")
        trim = len(X) // 200  # the rarest values would squeeze all the others together
        low, high = np.partition(X, [trim, -1 - trim], axis=0)[[trim, -1 - trim]]
        low, high = np.where(high > low, [low, high], [X.min(axis=0), X.max(axis=0)])
        scale = np.divide(2, high - low, out=np.zeros_like(low), where=high > low)
        self._start(replace(self._network, centre=(low + high) / 2, scale=scale), False)
        return self
