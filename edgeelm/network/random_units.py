"""Random hidden layers for inputs scaled to about [-1, 1]."""

import numpy as np

from edgeelm.network.description import Layer

ACTIVATIONS = ("tanh", "sigmoid", "sine", "relu", "rbf")


def random_layer(activation: str, n_inputs: int, size: int, rng: np.random.Generator) -> Layer:
    """Units on the scaled inputs, at a mix of slopes so that no one slope has to be tuned."""
    sources = 1 + np.arange(n_inputs)
    # Few inputs leave nodes to spare for fine detail; with many, only gentle ones generalise.
    steepest = min(max(2.0, size ** (1 / n_inputs)), 16.0)
    slopes = np.exp(rng.uniform(np.log(0.7), np.log(steepest), size))
    points = rng.uniform(-1, 1, (n_inputs, size))
    if activation == "rbf":
        return Layer(activation, sources, points, slopes**2 / (2 * n_inputs))
    weights = rng.normal(size=(n_inputs, size)) * slopes / np.sqrt(n_inputs)
    if activation == "sine":
        return Layer(activation, sources, 1.5 * weights, rng.uniform(-np.pi, np.pi, size))
    if activation == "sigmoid":
        weights *= 2
    # Each unit bends at a point inside the data.
    return Layer(activation, sources, weights, -(weights * points).sum(axis=0))
