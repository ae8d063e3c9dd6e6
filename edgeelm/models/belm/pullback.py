"""Pull the residual back to a layer's input weights, through the activation's slope.

This is damped Gauss-Newton with variable projection (Golub and Pereyra 1973, Kaufman 1975): the
output weights are solved again for every trial. Arrays hold one signal a row, one sample a column.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgeelm.network.levenberg_marquardt import descend

ACTIVATIONS = ("tanh", "sigmoid", "sine")
_SAMPLES_AT_ONCE = 512  # keeps the Jacobian in cache


def activate(activation: str, z: np.ndarray) -> np.ndarray:
    if activation == "sigmoid":
        return 0.5 + 0.5 * np.tanh(0.5 * z)
    return np.sin(z) if activation == "sine" else np.tanh(z)


@dataclass(frozen=True)
class Samples:
    """Standardised data. `inputs` begins with a row of ones; `root` is the root of each weight."""

    inputs: np.ndarray
    targets: np.ndarray
    root: np.ndarray
    activation: str

    def take(self, which: np.ndarray) -> "Samples":
        parts = (part.compress(which, axis=-1) for part in (self.inputs, self.targets, self.root))
        return Samples(next(parts), next(parts), next(parts), self.activation)

    @cached_property
    def weighted_inputs(self) -> np.ndarray:
        return self.inputs * self.root

    @cached_property
    def weighted_targets(self) -> np.ndarray:
        return self.targets * self.root

    def nodes(self, weights: np.ndarray) -> np.ndarray:
        """The direct links, then the units with these (units, inputs) weights; all weighted."""
        nodes = np.empty((len(self.inputs) + len(weights), len(self.root)))
        direct, units = np.split(nodes, [len(self.inputs)])
        direct[...] = self.weighted_inputs
        np.multiply(activate(self.activation, weights @ self.inputs), self.root, out=units)
        return nodes


class Fit:
    """Input weights with the best output weights for them.

    The cost is the squared error plus `penalty` times every squared weight but the biases.
    """

    def __init__(self, samples: Samples, weights: np.ndarray, penalty: float) -> None:
        self.samples, self.weights, self.penalty = samples, weights, penalty
        self.nodes = samples.nodes(weights)
        self.gram = self.nodes @ self.nodes.T
        links = np.arange(1, len(self.gram))
        self.gram[links, links] += penalty
        self.output = np.linalg.solve(self.gram, self.nodes @ samples.weighted_targets.T)
        self.errors = samples.weighted_targets - self.output.T @ self.nodes
        size = (self.output[1:] ** 2).sum() + (weights[:, 1:] ** 2).sum()
        self.cost = float(np.vdot(self.errors, self.errors) + penalty * size)

    def losses(self, samples: Samples) -> np.ndarray:
        """Each sample's share of the weighted mean squared error, times their number."""
        errors = samples.weighted_targets - self.output.T @ samples.nodes(self.weights)
        return (errors**2).mean(axis=0) / (samples.root**2).mean()

    def normal_equations(self, free: slice, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """Half the cost's curvature (summed in `dtype`) and downhill slope in `weights[free]`."""
        samples, weights = self.samples, self.weights[free]
        inputs, (count, width) = samples.weighted_inputs, weights.shape
        if samples.activation == "sine":
            slopes = np.cos(weights @ samples.inputs)
        else:
            units = self.nodes[width:][free] / samples.root
            slopes = 1 - units**2 if samples.activation == "tanh" else units * (1 - units)
        output = self.output[width:][free]
        decay = np.tile(self.penalty * (np.arange(width) > 0), count)
        downhill = ((slopes * (output @ self.errors)) @ inputs.T).ravel() - decay * weights.ravel()

        size = weights.size
        products: np.ndarray = np.zeros((size + len(self.nodes),) * 2, dtype)
        slopes, inputs = slopes.astype(dtype, copy=False), inputs.astype(dtype, copy=False)
        for start in range(0, len(samples.root), _SAMPLES_AT_ONCE):
            some = np.s_[..., start : start + _SAMPLES_AT_ONCE]
            stack = np.empty((len(products), inputs[some].shape[1]), products.dtype)
            jacobian = stack[:size].reshape(count, width, -1)
            np.multiply(slopes[:, None][some], inputs[some], out=jacobian)
            stack[size:] = self.nodes[some]
            products += stack @ stack.T
        # What the output weights can do by themselves is no reason to move the input weights.
        shared = np.linalg.inv(np.linalg.cholesky(self.gram)) @ products[size:, :size]
        curvature = products[:size, :size] - shared.T @ shared
        curvature.reshape(count, width, count, width)[...] *= (output @ output.T)[:, None, :, None]
        curvature.flat[:: size + 1] += decay
        return curvature, downhill


def refine(fit: Fit, free: slice, steps: int) -> Fit:
    """Move the units in `free` downhill, in at most `steps` steps."""

    def equations(fit: Fit, damping: float) -> tuple[np.ndarray, np.ndarray]:
        # While the damping hides its rounding, single precision is as good and twice as fast.
        return fit.normal_equations(free, np.float32 if damping > 1e-4 else float)

    def moved(fit: Fit, step: np.ndarray) -> Fit:
        weights = fit.weights.copy()
        weights[free] += step.reshape(-1, weights.shape[1])
        return Fit(fit.samples, weights, fit.penalty)

    return descend(fit, equations, moved, steps, damping=1e-2)
