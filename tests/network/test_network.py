import numpy as np
import pytest

from edgeelm.errors import InputError
from edgeelm.network.description import Block, Layer, Network

FUNCTIONS = {
    "linear": lambda z: z,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "tanh": np.tanh,
    "sine": np.sin,
    "relu": lambda z: np.maximum(z, 0),
}


def network(n_inputs, layers, nodes):
    block = Block(np.array(nodes), np.ones((1, len(nodes))), np.ones(1))
    return Network(np.zeros(n_inputs), np.ones(n_inputs), 1e15, tuple(layers), (block,))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 2e-14), (np.float32, 1e-5)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_activations_match_numpy(name, dtype, tolerance):
    z = np.linspace(-60, 60, 20_001).astype(dtype).astype(float)
    layer = Layer(name, np.array([1]), np.ones(1), np.zeros(1))
    values = network(1, [layer], [[2, 0, 0]]).nodes_at(z[:, None], dtype)
    np.testing.assert_allclose(values[:, 0], FUNCTIONS[name](z), rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(10))
def test_stacked_layers_and_products_match_numpy(seed):
    rng = np.random.default_rng(seed)
    d, a, b, c = rng.integers(1, 70, 4)
    X = rng.uniform(-1, 1, (20, d))
    dense = Layer("tanh", 1 + np.arange(d), rng.normal(size=(d, a)), rng.normal(size=a))
    rbf = Layer("rbf", 1 + d + np.arange(a), rng.normal(size=(a, b)), rng.uniform(0, 1 / a, b))
    gates = Layer("sine", rng.integers(0, 1 + d + a + b, c), *rng.normal(size=(2, c)))
    nodes = rng.integers(0, 1 + d + a + b + c, (50, 3))

    hidden = np.tanh(X @ dense.weights + dense.bias)
    bumps = np.exp(-rbf.bias * ((hidden[:, :, None] - rbf.weights) ** 2).sum(axis=1))
    values = np.hstack([np.ones((20, 1)), X, hidden, bumps])
    values = np.hstack([values, np.sin(values[:, gates.sources] * gates.weights + gates.bias)])
    expected = values[:, nodes].prod(axis=2).sum(axis=1)
    result = network(d, [dense, rbf, gates], nodes).outputs_at(X)
    np.testing.assert_allclose(result[:, 0], expected, atol=1e-11)


@pytest.mark.parametrize("value", [-1, 3])
def test_a_node_cannot_read_outside_the_values(value):
    with pytest.raises(InputError, match="unknown value"):
        network(2, [], [[value, 0, 0]])
