"""Loops over many rows, which release the GIL."""

import numpy as np

from edgeelm.kernels.network.forward_pass import evaluate, is_sane
from edgeelm.kernels.rls.autoscale import next_stored
from edgeelm.kernels.rls.learner import Learner, deviations
from edgeelm.kernels.rls.outlier_gate import accept, released
from edgeelm.kernels.rls.pacing import restart_if_outgrown, step
from edgeelm.kernels.runtime.compiler import kernel
from edgeelm.kernels.runtime.simd import pointer, shift


@kernel(nogil=True)
def step_rows(learner: Learner, rows: np.ndarray) -> None:
    """Learn each row in turn."""
    for row in rows:
        for i in range(len(row)):
            learner.sample[i] = row[i]
        step(learner, np.bool_(True))


@kernel(nogil=True)
def admit_rows(learner: Learner, rows: np.ndarray, admitted: np.ndarray) -> tuple[int, bool]:
    """Gate and store rows as `step` would, and copy out those left to learn.

    Returns their number, and whether the model was emptied on the way; see `autoscale`.
    """
    n_admitted, restarted = 0, False
    for row in rows:
        for i in range(len(row)):
            learner.sample[i] = row[i]
        count = accept(learner.outlier_gate, learner.sample) if row[-1] > 0.0 else 0
        for index in range(count):
            sample = released(learner.outlier_gate, learner.sample, count, index)
            for i in range(len(row)):
                admitted[n_admitted, i] = sample[i]
            n_admitted += 1
            if restart_if_outgrown(learner, sample):
                n_admitted, restarted = 0, True
    return n_admitted, restarted


@kernel(nogil=True)
def stored_rows(learner: Learner, out: np.ndarray) -> None:
    """Take all the rows that a rescaling has queued. Those that are forgotten leave `out` alone."""
    for target in out:
        if learner.autoscale.pending:
            row = next_stored(learner.autoscale, learner.memory)
            for i in range(len(target)):
                target[i] = row[i]


@kernel(nogil=True)
def regressors(learner: Learner, rows: np.ndarray, out: np.ndarray) -> None:
    """For each row and block in turn: learned nodes, then errors, times the root of the weight."""
    network = learner.network
    for r in range(len(rows)):
        x, target = pointer(rows[r]), pointer(out[r])
        y = shift(x, network.n_inputs)
        root = np.sqrt(y[network.n_outputs])
        evaluate(network, x, learner.work, learner.fit)
        for index in range(network.n_blocks):
            block, size = network.blocks[index], learner.factors[index].size
            h = shift(learner.work, block.offset)
            for i in range(size):
                target[i] = root * h[i]
            for i in range(block.n_outputs):
                output = block.first_output + i
                target[size + i] = root * (y[output] - learner.fit[output])
            target = shift(target, size + block.n_outputs)


@kernel(nogil=True)
def deviation_rows(learner: Learner, X: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """Predictive standard deviations. Rows that are not sane are left as they are."""
    for row in range(len(X)):
        if is_sane(pointer(X[row]), learner.network.n_inputs):
            evaluate(learner.network, pointer(X[row]), pointer(work), pointer(out[row]))
            deviations(learner, pointer(work), pointer(out[row]))
