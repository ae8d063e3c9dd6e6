"""Recursive least squares on regressors that the user supplies."""

from typing import Any

import numpy as np

from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models import checks
from edgeelm.models.online.model import OnlineModel
from edgeelm.network.description import Block, Network


class RLS(OnlineModel):
    """The linear model y = weights' x, with no intercept unless x holds a constant.

    >>> model = RLS(n_features=2, n_outputs=1)
    >>> _ = model.partial_fit([[1, 0], [1, 1], [1, 2]], [3, 5, 7])
    >>> model.weights.round(3).ravel().tolist()
    [3.0, 2.0]

    Args:
        n_features: Length of x.
        n_outputs: Length of y.
        ridge: Penalty on the squared weights. Raising it damps directions that the data barely
            excite.
        memory: Roughly how many samples are remembered: the forgetting factor is
            memory / (memory + 1). None forgets nothing, and equals batch ridge regression.
        dtype: "float64", or "float32" for about twice the speed on large models.
    """

    _least_input_width = 1.0  # a regressor may be near zero for long, and then pulse

    def __init__(
        self,
        n_features: int,
        n_outputs: int = 1,
        *,
        ridge: float = 1e-6,
        memory: float | None = None,
        dtype: Any = "float64",
    ) -> None:
        n_features = checks.count("n_features", n_features, checks.MAX_FEATURES)
        n_outputs = checks.count("n_outputs", n_outputs, checks.MAX_SIGNALS)
        block = Block.over(1 + np.arange(n_features), n_outputs, checks.positive("ridge", ridge))
        network = Network(np.zeros(n_features), np.ones(n_features), LARGEST, (), (block,))
        super().__init__(network, memory=memory, dtype=dtype)

    @property
    def weights(self) -> np.ndarray:
        """A copy of the (n_features, n_outputs) weights."""
        return self.network.blocks[0].weights.T
