"""Turn what scikit-learn's callers pass into checked rows of numbers."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from edgeelm.errors import InputError
from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models import checks
from edgeelm.models.online import table_scaling

_FORMAT = {"accept_sparse": "csr", "dtype": np.float64}
_MIXER = 0x9E3779B97F4A7C15  # odd, so that its powers hash a row


class WeightedRows(NamedTuple):
    """Inputs, numeric targets and positive weights."""

    X: np.ndarray
    T: np.ndarray
    weights: np.ndarray

    def take(self, which: Any) -> "WeightedRows":
        return WeightedRows(self.X[which], self.T[which], self.weights[which])

    def merged(self) -> "WeightedRows":
        """Equal rows as one, so that a row that is left out leaves no copy behind."""
        bits = np.ascontiguousarray(np.hstack([self.X, self.T])).view(np.uint64)
        keys = (bits ^ bits >> 32) @ np.cumprod(np.full(bits.shape[1], _MIXER, np.uint64))
        order = keys.argsort(kind="stable")
        repeats = 1 + np.flatnonzero(np.diff(keys[order]) == 0)
        repeats = repeats[(bits[order[repeats]] == bits[order[repeats - 1]]).all(axis=1)]
        if not len(repeats):
            return self
        starts = np.delete(np.arange(len(order)), repeats)
        weights = np.add.reduceat(self.weights[order], starts)
        firsts = order[starts]
        return WeightedRows(self.X[firsts], self.T[firsts], weights).take(firsts.argsort())


class TableEstimator(BaseEstimator):
    """Reads arrays, data frames and sparse matrices as dense tables of doubles."""

    def _examples(
        self, X: Any, y: Any, reset: bool = True, **options: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, reset=reset, **_FORMAT, **options)
        return _dense(X), y

    def _inputs(self, X: Any, reset: bool = False) -> np.ndarray:
        if not reset:
            check_is_fitted(self)
        return _dense(validate_data(self, X, reset=reset, **_FORMAT))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _dense(X: Any) -> np.ndarray:
    if issparse(X):
        if X.shape[1] > checks.MAX_FEATURES:
            raise InputError(
                f"X has {X.shape[1]} columns, and {checks.MAX_FEATURES} is the most; "
                "reduce them first, as with TruncatedSVD"
            )
        X = X.toarray()
    # The kernels take larger values for error codes, and would give NaN.
    if max(X.max(), -X.min()) > LARGEST:
        raise InputError(f"X holds values beyond {LARGEST:g}; remove those rows, or rescale it")
    return X


def standardised(rows: WeightedRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each input's centre and scale, and the lowest and highest inputs."""
    columns = np.asfortranarray(rows.X)  # reduces several times faster
    bounds = np.array([columns.min(axis=0), columns.max(axis=0)])
    return *table_scaling.scaling(columns, bounds[0], bounds[1], rows.weights), bounds


def one_hot(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    marks = labels[:, None] == classes
    if not (known := marks.any(axis=1)).all():
        raise InputError(
            f"y holds {labels[~known].tolist()[0]!r}, which is not among the classes "
            f"{np.array2string(classes, threshold=20)}"
        )
    return marks.astype(float)
