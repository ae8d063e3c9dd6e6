"""`partial_fit` that does not depend on its first chunk being typical."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.estimators.base import NetworkClassifier, NetworkEstimator
from edgeelm.estimators.ridge import NormalEquations
from edgeelm.estimators.rows import WeightedRows

Self = TypeVar("Self", bound="Streaming")

_MOST_KEPT = 8192
_STRAY_SHARE = 0.02  # of rows outside the scaling, beyond which it is redone


class Reservoir:
    """An even random sample of a stream: all of it, until that would be too many rows."""

    def __init__(self, rows: WeightedRows) -> None:
        self._parts: list[WeightedRows] = []
        self._rng = np.random.default_rng(0)
        self.seen, self.share, self.strays, self.tuned_at = 0, 1.0, 0, len(rows.X)
        self.add(rows)

    def add(self, rows: WeightedRows) -> None:
        self.seen += len(rows.X)
        if (chosen := self._rng.random(len(rows.X)) < self.share).any():
            self._parts.append(rows.take(chosen))
        while self.seen * self.share > _MOST_KEPT:
            kept, self.share = self.rows(), self.share / 2
            self._parts = [kept.take(self._rng.random(len(kept.X)) < 0.5)]

    def rows(self) -> WeightedRows:
        return WeightedRows(*map(np.concatenate, zip(*self._parts, strict=True)))

    def standing_for_all(self) -> WeightedRows:
        """The rows, weighing together as much as the whole stream."""
        rows = self.rows()
        return rows._replace(weights=rows.weights / self.share)


class Streaming(NetworkEstimator):
    """Adds each chunk to the sums, so the result is ridge regression on every row seen."""

    _reservoir: Reservoir | None = None

    def _learn(self, rows: WeightedRows) -> None:
        self._reservoir = None
        super()._learn(rows.merged())

    def partial_fit(
        self: Self, X: ArrayLike, y: ArrayLike, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn more rows, in chunks of any size. A classifier's first call names all `classes`.

        After `fit`, the nodes, scaling and ridge stay. Otherwise up to 8,192 rows are kept, from
        which those are chosen again as the stream doubles in length or leaves its range.
        What the other rows taught is then carried over to the new nodes.
        """
        first = not hasattr(self, "network_")
        if first and classes is None and isinstance(self, NetworkClassifier):
            raise InputError("classes must be passed on the first call to partial_fit")
        rows = self._rows(X, y, sample_weight, first, classes)
        if first:
            self._learn(rows)
            self._reservoir = Reservoir(rows)
        else:
            self._learn_more(rows)
        return self

    def _learn_more(self, rows: WeightedRows) -> None:
        reservoir, network = self._reservoir, self.network_
        if reservoir is None:
            return self._absorb(rows, None)
        gaps = np.abs(rows.X - network.centre)
        outside = (self._bounds[0] > rows.X) | (self._bounds[1] < rows.X)
        lost = (gaps * network.scale > network.limit) | (outside & (network.scale == 0))
        reservoir.strays += lost.any(axis=1).sum()
        seen = reservoir.seen + len(rows.X)
        doubled = seen >= 2 * reservoir.tuned_at
        if reservoir.strays > _STRAY_SHARE * seen or (doubled and reservoir.seen <= _MOST_KEPT):
            return self._rescale(rows, reservoir)
        reservoir.add(rows)
        return self._absorb(rows, reservoir if doubled else None)

    def _rescale(self, rows: WeightedRows, reservoir: Reservoir) -> None:
        """Choose the scaling and nodes again, and carry over what the earlier rows taught."""
        sampled = reservoir.seen + len(rows.X) > _MOST_KEPT
        past = self._stand_ins(reservoir.standing_for_all()) if sampled else None
        reservoir.add(rows)
        self._learn(reservoir.standing_for_all())
        self._reservoir, reservoir.strays, reservoir.tuned_at = reservoir, 0, reservoir.seen
        if past is not None:
            self._sums = self._sums_of(past)
            self._absorb(rows, reservoir)

    def _stand_ins(self, sample: WeightedRows) -> WeightedRows | None:
        """The sample, with its targets moved so that a fit to it is the fit to the whole stream."""
        own = self._sums_of(sample).solve(self.ridge_)
        change = self.network_.blocks[0].weights - own
        return sample._replace(T=sample.T + self.network_.nodes_at(sample.X) @ change.T)

    def _sums_of(self, rows: WeightedRows) -> NormalEquations:
        sums = NormalEquations(len(self._sums.gram), self._sums.offset)
        sums.add(self.network_, *rows)
        return sums

    def _absorb(self, rows: WeightedRows, retune_on: Reservoir | None) -> None:
        self._sums.dtype = np.float64  # a long stream must not pile up rounding
        self._sums.add(self.network_, *rows)
        if retune_on is not None:
            self._tune(retune_on.rows(), self.ridge_ if self._on_a_log else self.ridge)
            retune_on.tuned_at = retune_on.seen
        self._solve()
