"""Learn many rows at once, in the information form R = inverse(P), by level-3 BLAS.

For nodes H, and errors E under the present weights B: R <- R + H'H, then B <- B + inverse(R) H'E.
That is what recursive least squares gives row by row. R's Cholesky factor gives P's UD factors.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from scipy.linalg import blas, lapack

from edgeelm.kernels.rls.batch import admit_rows, regressors, stored_rows
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.rls.outlier_gate import PATIENCE
from edgeelm.kernels.rls.ud_factor import UDFactor

_ROWS_AT_ONCE = 256


def information(factor: UDFactor) -> np.ndarray:
    """The upper triangle of R."""
    root = lapack.dtrtri(factor.upper, unitdiag=1)[0] / np.sqrt(factor.diagonal)[:, None]
    return blas.dsyrk(1.0, root, trans=1)


def add_evidence(
    learner: Learner, index: int, gram: np.ndarray, moments: np.ndarray, squares: np.ndarray
) -> None:
    """Update block `index` with H'H (upper triangle), H'E and the diagonal of E'E.

    H holds the new rows' nodes, and E their errors under the present weights.
    """
    block, factor = learner.network.blocks[index], learner.factors[index]
    total = information(factor) + gram
    root, failed = lapack.dpotrf(total)
    jitter = 1e-15
    while failed and jitter < 1:  # rounding swallowed the ridge of collinear nodes
        jitter *= 10
        root, failed = lapack.dpotrf(total + np.diag(jitter * total.diagonal()))
    change = lapack.dpotrs(root, moments)[0]
    block.weights[:, : factor.size] += change.T
    outputs = slice(block.first_output, block.first_output + block.n_outputs)
    learner.squared_error[outputs] += np.maximum(squares - (change * moments).sum(axis=0), 0)
    pivots = root.diagonal()
    factor.upper = lapack.dtrtri(root / pivots[:, None], unitdiag=1)[0]
    factor.diagonal[:] = pivots**-2


class Evidence:
    """Sums of products of each block's nodes and errors, over rows not yet learned."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        blocks = zip(learner.network.blocks, learner.factors, strict=True)
        widths = [factor.size + block.n_outputs for block, factor in blocks]
        self._edges = np.cumsum([0, *widths]).tolist()
        self._grams = [np.zeros((width, width), order="F") for width in widths]
        self._buffer = np.empty((_ROWS_AT_ONCE, self._edges[-1]))
        self._mass = 0.0

    def add(self, rows: np.ndarray) -> None:
        """Take in rows of inputs, outputs and weight."""
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = np.ascontiguousarray(rows[start : start + _ROWS_AT_ONCE])
            columns = self._buffer[: len(some)]
            regressors(self._learner, some, columns)
            for gram, (first, end) in zip(self._grams, pairwise(self._edges), strict=True):
                blas.dsyrk(1.0, columns[:, first:end].T, beta=1.0, c=gram, overwrite_c=1)
        self._mass += rows[:, -1].sum()

    def apply(self) -> None:
        """Learn it all, along with any stored rows that new scaling has queued."""
        learner = self._learner
        if learner.autoscaling and learner.autoscale.pending:
            rows = np.zeros((learner.autoscale.pending, learner.autoscale.width - 1))
            stored_rows(learner, rows)
            self.add(rows)
        for index, gram in enumerate(self._grams if self._mass else ()):
            size = learner.factors[index].size
            squares = gram.diagonal()[size:]
            add_evidence(learner, index, gram[:size, :size], gram[:size, size:], squares)
        learner.mass += self._mass


def learn_pieces(learner: Learner, pieces: Iterable[np.ndarray]) -> None:
    """Give a learner that forgets nothing the same state as stepping through the rows would."""
    evidence = Evidence(learner)
    try:
        for rows in pieces:
            admitted = np.empty((len(rows) + PATIENCE, rows.shape[1]))
            n_admitted, restarted = admit_rows(learner, rows, admitted)
            if restarted:
                evidence = Evidence(learner)
            evidence.add(admitted[:n_admitted])
    finally:
        evidence.apply()  # on Ctrl-C too, as the rows have been counted


def merge(learner: Learner, other: Learner) -> None:
    """Add the rows behind `other`, which has the same nodes and the same prior."""
    for index, theirs in enumerate(other.factors):
        block = other.network.blocks[index]
        mine = learner.network.blocks[index].weights[:, : theirs.size].T.astype(float)
        weights = block.weights[:, : theirs.size].T.astype(float)
        upper, prior, gap = information(theirs), theirs.prior[:, None], weights - mine
        pull = blas.dsymm(1.0, upper, gap)
        # Their cost at my weights, less the prior that both of us have counted.
        squares = other.squared_error[block.first_output :][: block.n_outputs]
        squares = squares + (gap * pull - prior * mine**2).sum(axis=0)
        add_evidence(learner, index, upper - np.diag(theirs.prior), pull + prior * mine, squares)
    learner.mass += other.mass
    np.minimum(learner.outlier_gate.low, other.outlier_gate.low, out=learner.outlier_gate.low)
    np.maximum(learner.outlier_gate.high, other.outlier_gate.high, out=learner.outlier_gate.high)
    learner.outlier_gate.passed += other.outlier_gate.passed
    learner.outlier_gate.skipped += other.outlier_gate.skipped
