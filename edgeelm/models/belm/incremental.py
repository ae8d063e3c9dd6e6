"""The published incremental ELMs, which add one node at a time and never revise the earlier ones.

I-ELM (Huang, Chen and Siew 2006) draws every node. B-ELM (Yang, Wang and Yuan 2012) solves every
second one from the residual. EB-ELM (Cao et al.) also keeps the best of several drawn nodes.
"""

from collections.abc import Callable, Iterator

import numpy as np

from edgeelm.models.belm.pullback import Samples, activate

RULES = ("b-elm", "eb-elm", "i-elm")
_EB_ELM_DRAWS = 10
_INVERSES: dict[str, Callable[..., np.ndarray]] = {
    "sigmoid": lambda y: np.log(y / (1 - y)),
    "tanh": np.arctanh,
    "sine": np.arcsin,
}


def incremental_units(
    samples: Samples, rule: str, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each next unit's bias and input weights. A solved unit aims at the worst output."""
    inputs, root, activation = samples.inputs, samples.root, samples.activation
    errors = samples.weighted_targets.copy()
    solver = np.linalg.pinv(samples.weighted_inputs)
    reach = np.maximum(np.abs(inputs).max(axis=1), 1.0)  # the papers' inputs lie in [-1, 1]

    def gain(nodes: np.ndarray) -> np.ndarray:
        """Output weights (outputs, nodes), each solved with its node alone."""
        return errors @ nodes.T / np.maximum((nodes**2).sum(axis=1), 1e-300)

    while True:
        drawn = rng.uniform(-1, 1, (_EB_ELM_DRAWS if rule == "eb-elm" else 1, len(inputs))) / reach
        drawn[:, 0] = np.abs(drawn[:, 0])
        nodes = activate(activation, drawn @ inputs) * root
        best = ((gain(nodes) ** 2).sum(axis=0) * (nodes**2).sum(axis=1)).argmax()
        errors -= gain(nodes[[best]]) * nodes[best]
        yield drawn[best]
        if rule != "i-elm":
            wanted = errors[(errors**2).sum(axis=1).argmax()] / root
            low, stretch = wanted.min(), max(np.ptp(wanted), 1e-12) / 0.8
            solved = (_INVERSES[activation](0.1 + (wanted - low) / stretch) * root) @ solver
            node = (low + (activate(activation, solved @ inputs) - 0.1) * stretch) * root
            errors -= gain(node[None]) * node
            yield solved
