"""`partial_fit` that does not depend on its first chunk being typical."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.estimators.base import Classifier, NetworkEstimator, Rows

Self = TypeVar("Self", bound="Streaming")

_MOST_KEPT = 8192
_STRAY_SHARE = 0.02  # of rows outside the scaling, beyond which it is redone


class Reservoir:
    """An even random sample of a stream: all of it, until that would be too many rows."""

    def __init__(self, rows: Rows) -> None:
        self._parts: list[Rows] = []
        self._rng = np.random.default_rng(0)
        self.seen, self.share, self.strays, self.tuned_at = 0, 1.0, 0, len(rows.X)
        self.add(rows)

    def add(self, rows: Rows) -> None:
        self.seen += len(rows.X)
        if (chosen := self._rng.random(len(rows.X)) < self.share).any():
            self._parts.append(rows.take(chosen))
        while self.seen * self.share > _MOST_KEPT:
            kept, self.share = self.rows(), self.share / 2
            self._parts = [kept.take(self._rng.random(len(kept.X)) < 0.5)]

    def rows(self) -> Rows:
        return Rows(*map(np.concatenate, zip(*self._parts, strict=True)))


class Streaming(NetworkEstimator):
    """Adds each chunk to the sums, so the result is ridge regression on every row seen."""

    _reservoir: Reservoir | None = None

    def _learn(self, rows: Rows) -> None:
        self._reservoir = None
        super()._learn(rows.merged())

    def partial_fit(
        self: Self, X: ArrayLike, y: ArrayLike, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn more rows, in chunks of any size. A classifier's first call names all `classes`.

        After `fit`, the nodes, scaling and ridge stay. Otherwise up to 8,192 rows are kept, from
        which those are chosen again as the stream doubles in length or leaves its range.
        """
        first = not hasattr(self, "network_")
        if first and classes is None and isinstance(self, Classifier):
            raise InputError("classes must be passed on the first call to partial_fit")
        rows = self._rows(X, y, sample_weight, first, classes)
        if first:
            self._learn(rows)
            self._reservoir = Reservoir(rows)
        else:
            self._learn_more(rows)
        return self

    def _learn_more(self, rows: Rows) -> None:
        reservoir, network, doubled = self._reservoir, self.network_, False
        if reservoir is not None:
            reservoir.add(rows)
            gaps = np.abs(rows.X - network.centre)
            outside = (self._bounds[0] > rows.X) | (self._bounds[1] < rows.X)
            lost = (gaps * network.scale > network.limit) | (outside & (network.scale == 0))
            reservoir.strays += lost.any(axis=1).sum()
            doubled = reservoir.seen >= 2 * reservoir.tuned_at
            if reservoir.strays > _STRAY_SHARE * reservoir.seen or (
                doubled and reservoir.share == 1
            ):
                kept = reservoir.rows()
                self._learn(kept._replace(weights=kept.weights / reservoir.share))
                self._reservoir, reservoir.strays, reservoir.tuned_at = reservoir, 0, reservoir.seen
                return
        self._absorb(rows, reservoir if doubled else None)

    def _absorb(self, rows: Rows, retune_on: Reservoir | None) -> None:
        self._sums.dtype = np.float64  # a long stream must not pile up rounding
        self._sums.add(self.network_, *rows)
        if retune_on is not None:
            self._tune(retune_on.rows(), self.ridge_ if self._on_a_log else self.ridge)
            retune_on.tuned_at = retune_on.seen
        self._solve()
