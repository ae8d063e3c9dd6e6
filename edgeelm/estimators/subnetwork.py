"""Networks with subnetwork nodes, and the hierarchical network that fuses several views."""

from typing import Any

import numpy as np

from edgeelm.errors import InputError
from edgeelm.estimators import nodes
from edgeelm.estimators.base import (
    Hidden,
    NetworkClassifier,
    NetworkEstimator,
    NetworkRegressor,
    generator,
)
from edgeelm.estimators.ridge import NormalEquations
from edgeelm.estimators.rows import WeightedRows, standardised
from edgeelm.estimators.streaming import Reservoir, Streaming
from edgeelm.models import checks
from edgeelm.models.online import table_scaling
from edgeelm.network.description import Block, Layer, Network

METHODS = ("selected", "published")
_GROWING_ROWS = 4096
_MOST_NEURONS = 4096
_SUBSPACE_PASSES = 3


class _Subnetworks(NetworkEstimator):
    n_nodes: int
    width: int
    method: str

    def _learn(self, rows: WeightedRows) -> None:
        checks.count("width", self.width, _MOST_NEURONS)
        checks.count("n_nodes", self.n_nodes, _MOST_NEURONS // self.width)
        self._published: nodes.PublishedNodes | None = None
        if checks.choice("method", self.method, METHODS) == "selected":
            return super()._learn(rows)
        self.ridge_ = 1.0 if self.ridge is None else checks.positive("ridge", self.ridge)
        centre, scale, self._bounds = standardised(rows)
        below, Z = self._subspaces((rows.X - centre) * scale, rows.T)
        checks.count("n_nodes times the outputs", self.n_nodes * rows.T.shape[1], _MOST_NEURONS)
        self._published = nodes.PublishedNodes(self.n_nodes, Z.shape[1], len(rows.T.T), self.ridge_)
        self._published.learn(Z, rows.T, rows.weights)
        self._assemble(self._published, centre, scale, below)
        self._sums = NormalEquations(len(self.network_.blocks[0].nodes), rows.T.mean(axis=0))
        self._sums.add(self.network_, *rows)
        # The model is all but linear, so its own rows hardly flatter it.
        return self._calibrate(self.network_.outputs_at(np.array(rows.X)), rows)

    def _subspaces(self, Z: np.ndarray, T: np.ndarray) -> tuple[tuple[Layer, ...], np.ndarray]:
        """The layers below the published nodes, and what those nodes read."""
        return (), Z

    def _assemble(
        self,
        published: nodes.PublishedNodes,
        centre: np.ndarray,
        scale: np.ndarray,
        below: tuple[Layer, ...],
    ) -> None:
        layer, weights = published.layer(1 + len(centre) * len(below)), published.output_weights()
        values = np.append(0, layer.sources[-1] + 1 + np.arange(layer.size))
        block = Block.over(values, len(weights), self.ridge_)
        block.weights[...] = weights
        self.network_ = Network(centre, scale, table_scaling.LIMIT, (*below, layer), (block,))


def _growing_rows(
    rows: WeightedRows, rng: np.random.Generator
) -> tuple[WeightedRows, np.ndarray | None]:
    """Rows to choose neurons on, and the others, on which to choose the ridge and calibrate."""
    spared = max(len(rows.X) // 7, len(rows.X) - _GROWING_ROWS)
    unseen, seen = np.split(rng.permutation(len(rows.X)), [spared])
    return rows.take(seen), unseen if spared else None


class _Subnetwork(_Subnetworks, Streaming):
    def __init__(
        self,
        n_nodes: int = 10,
        *,
        width: int = 50,
        method: str = "selected",
        ridge: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_nodes, self.width, self.method = n_nodes, width, method
        self.ridge, self.random_state = ridge, random_state

    def _learn(self, rows: WeightedRows) -> None:
        self._reservoir = None
        super()._learn(rows)

    def _hidden(self, rows: WeightedRows, scaled: Any, rng: np.random.Generator) -> Hidden:
        some, unseen = _growing_rows(rows, rng)
        layer = nodes.selected_nodes(scaled(some.X), some.T, self.n_nodes, self.width, rng)
        return Hidden((layer,), unseen)

    def _stand_ins(self, sample: WeightedRows) -> WeightedRows | None:
        # The published rule solves no output weights, so it has no sums to carry over.
        return None if self._published else super()._stand_ins(sample)

    def _absorb(self, rows: WeightedRows, retune_on: Reservoir | None) -> None:
        if self._published is None:
            return super()._absorb(rows, retune_on)
        centre, scale, limit = self.network_.centre, self.network_.scale, self.network_.limit
        self._published.learn(((rows.X - centre) * scale).clip(-limit, limit), *rows[1:])
        self._assemble(self._published, centre, scale, ())
        return self._sums.add(self.network_, *rows)


class SubnetworkRegressor(NetworkRegressor, _Subnetwork):
    """A network whose nodes are groups of neurons, each aimed at what the earlier ones left.

    Args:
        n_nodes: Subnetwork nodes.
        width: Neurons in each selected node. A published node has one for each output.
        method: "selected", our form; or "published", which scores about as linear ridge does.
        ridge: Penalty on the squared weights. By default leave-one-out chooses it, or it is 1
            under the published rule.
        random_state: Chooses the candidate neurons.
    """


class SubnetworkClassifier(NetworkClassifier, _Subnetwork):
    """`SubnetworkRegressor` on one-hot classes, with calibrated probabilities."""


class _Hierarchical(_Subnetworks):
    def __init__(
        self,
        views: Any = None,
        *,
        n_subspaces: int = 5,
        n_nodes: int = 10,
        width: int = 50,
        method: str = "selected",
        ridge: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.views, self.n_subspaces, self.n_nodes, self.width = views, n_subspaces, n_nodes, width
        self.method, self.ridge, self.random_state = method, ridge, random_state

    def _columns(self) -> list[np.ndarray]:
        """Each view's column numbers."""
        numbers = np.arange(self.n_features_in_)
        names = {name: i for i, name in enumerate(getattr(self, "feature_names_in_", ()))}
        try:
            views = [
                numbers[view if isinstance(view, slice) else [names.get(c, c) for c in view]]
                for view in ([slice(None)] if self.views is None else self.views)
            ]
        except (IndexError, TypeError):
            views = []
        if not views or not all(map(len, views)):
            raise InputError(
                f"views must be a list of slices, or of lists of X's column names or numbers "
                f"(it has {len(numbers)} columns); not {self.views!r}"
            )
        most = _MOST_NEURONS // (len(views) * self.width)
        checks.count("n_subspaces", self.n_subspaces, max(most, 1))
        if unused := sorted(set(numbers.tolist()) - set(np.concatenate(views).tolist())):
            raise InputError(f"columns {unused} are in no view; add them to one, or drop them")
        return views

    def _side_by_side(self, activation: str, parts: list[tuple[np.ndarray, np.ndarray]]) -> Layer:
        """One layer, from each view's columns and its (bias and slopes, neurons) weights."""
        blocks = [np.zeros((1 + self.n_features_in_, W.shape[1])) for _, W in parts]
        for block, (view, W) in zip(blocks, parts, strict=True):
            np.add.at(block, np.append(0, 1 + view), W)
        W = np.hstack(blocks)
        return Layer(activation, 1 + np.arange(self.n_features_in_), W[1:], W[0])

    def _hidden(self, rows: WeightedRows, scaled: Any, rng: np.random.Generator) -> Hidden:
        some, unseen = _growing_rows(rows, rng)
        Z, parts = scaled(some.X), []
        for view in self._columns():
            own = nodes.selected_nodes(Z[:, view], some.T, self.n_subspaces, self.width, rng)
            parts.append((view, np.vstack([own.bias, own.weights])))
        first = self._side_by_side("relu", parts)
        # The second layer reads inputs and codes, which weigh alike however many codes there are.
        codes = np.maximum(Z @ first.weights + first.bias, 0)
        centre = np.append(np.zeros(Z.shape[1]), codes.mean(axis=0))
        shrink = np.sqrt(Z.var(axis=0).sum() / (codes.var(axis=0).sum() + 1e-300))
        scale = np.append(np.ones(Z.shape[1]), np.full(first.size, shrink))
        both = (np.hstack([Z, codes]) - centre) * scale
        top = nodes.selected_nodes(both, some.T, self.n_nodes, self.width, rng)
        weights = scale[:, None] * top.weights
        return Hidden(
            (first, Layer("relu", top.sources, weights, top.bias - centre @ weights)), unseen
        )

    def _subspaces(self, Z: np.ndarray, T: np.ndarray) -> tuple[tuple[Layer, ...], np.ndarray]:
        """Yang and Wu (2019): random linear codes, corrected by the pulled-back error."""
        rng, parts = generator(self.random_state), []
        for view in self._columns():
            A = nodes.with_ones(Z[:, view])
            for _ in range(self.n_subspaces):
                W = np.vstack([np.zeros(self.width), nodes.orthonormal(len(view), self.width, rng)])
                for _ in range(_SUBSPACE_PASSES):
                    F = nodes.with_ones(A @ W)
                    head = nodes.ridge_solve(F, T, self.ridge_)
                    W += nodes.ridge_solve(A, nodes.pull_back(T - F @ head, head[1:]), self.ridge_)
                W[0] -= (A @ W).mean(axis=0)
                parts.append((view, W / ((A @ W).std(axis=0) + 1e-12)))
        layer = self._side_by_side("linear", parts)
        return (layer,), Z @ layer.weights + layer.bias


class HierarchicalRegressor(NetworkRegressor, _Hierarchical):
    """Subnetwork nodes on each view of the inputs, then more that read all the views' codes.

    Args:
        views: Groups of columns, such as joint signals and a force sensor: each a slice, or a
            list of names or numbers. By default all columns are one view.
        n_subspaces: Subnetwork nodes for each view.
        n_nodes: Subnetwork nodes that fuse them.
        width, method, ridge, random_state: As in `SubnetworkRegressor`.
    """


class HierarchicalClassifier(NetworkClassifier, _Hierarchical):
    """`HierarchicalRegressor` on one-hot classes, with calibrated probabilities."""
