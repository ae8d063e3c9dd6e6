"""The step of RLS, OSELM and BELM on a computer: one pass over U as a rule, and never over two.

An update needs U twice: to project h on it, and then to change it. The change is put off until the
next row's projection, so that U goes through the cache once; the weights' share waits with it.
The arithmetic is the same whenever that is done, so `finish` may do it at any time.

A step's second pass goes to whichever is due: a cyclic reset, a row that the gate released, or a
stored row after a rescaling. A board takes `edgeelm.kernels.rls.learner.step` instead.
"""

import numpy as np

from edgeelm.kernels.network.forward_pass import evaluate, fill_values, is_sane, nodes_of, weigh
from edgeelm.kernels.rls.autoscale import next_stored, observe, previous_serves, rescale
from edgeelm.kernels.rls.learner import Learner, admit, follow_at_standstill, update
from edgeelm.kernels.rls.outlier_gate import released
from edgeelm.kernels.rls.row_queue import put, take
from edgeelm.kernels.rls.standstill import count_still
from edgeelm.kernels.rls.ud_factor import (
    apply,
    apply_and_project,
    begin_reset,
    clear,
    pivot,
    project,
    reset_is_due,
    reset_rate,
    reset_weight,
)
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.objects import PyObject, copy_vector
from edgeelm.kernels.runtime.simd import add_scaled, copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Reals


@routine
def _settle_weights(learner: Learner) -> None:
    block, factor, owed = learner.network.blocks[0], learner.factors[0], learner.owed
    for output in range(block.n_outputs):
        if owed[output] != 0.0:
            weights = shift(block.weights, output * block.stride)
            add_scaled(weights, factor.gain, owed[output], factor.size)
            owed[output] = 0.0
    learner.unfinished = False


@routine
def finish(learner: Learner) -> None:
    """Complete the last update."""
    if learner.unfinished:
        apply(learner.factors[0], 0)
    _settle_weights(learner)


@routine
def _finish_and_project(learner: Learner, h: Reals) -> None:
    if learner.unfinished:
        apply_and_project(learner.factors[0], h)
    else:
        project(learner.factors[0], h, 0)
    _settle_weights(learner)


@routine
def _prepare(learner: Learner, row: Doubles, is_cleared: bool) -> None:
    """Make ready for `update`: project the row's nodes, and leave its outputs in `learner.fit`."""
    block, factor = learner.network.blocks[0], learner.factors[0]
    fill_values(learner.network, row, learner.work)
    h = nodes_of(block, learner.work)
    if is_cleared:  # U is the identity
        for i in range(factor.size):  # and no further, as the padding must stay zero
            factor.push[i] = h[i]
    else:
        _finish_and_project(learner, h)
    weigh(block, h, learner.fit)


@routine
def restart_if_outgrown(learner: Learner, row: Doubles) -> bool:
    """Store the row. If it calls for new scaling, empty the model and queue its rows again."""
    if not learner.autoscaling:
        return False
    if not observe(learner.autoscale, learner.outlier_gate, learner.network, row):
        return False
    rescale(learner.autoscale, learner.outlier_gate, learner.network, learner.memory)
    clear(learner.factors[0])
    for output in range(learner.network.n_outputs):
        learner.squared_error[output] = 0.0
    learner.mass = 0.0
    return True


@routine(forceinline=True)
def _is_relearning(learner: Learner) -> bool:
    return learner.autoscaling and learner.autoscale.pending > 0


@routine
def _relearn(learner: Learner, is_cleared: bool) -> None:
    row = next_stored(learner.autoscale, learner.memory)
    if row[learner.autoscale.width - 2] > 0.0:
        _prepare(learner, row, is_cleared)
        update(learner, row, np.inf)


@routine
def _learn(learner: Learner, row: Doubles) -> bool:
    """Learn a prepared row. Returns whether it was a plain update, which leaves a pass to spare."""
    at_rest = count_still(learner.standstill, row, learner.memory) if learner.memory < np.inf else 0
    if at_rest and not _is_relearning(learner):
        follow_at_standstill(learner, row, at_rest)
        return False
    if at_rest:  # a standstill begins once the stored rows are back, and nothing is forgotten
        learner.standstill.still -= at_rest
        update(learner, row, np.inf)
    elif restart_if_outgrown(learner, row):
        _relearn(learner, np.bool_(True))
        return False
    else:
        update(learner, row, learner.memory)
    return True


@routine
def _reset(learner: Learner) -> bool:
    """`cyclic_reset`, paced. Returns whether the step may take one more pass."""
    factor = learner.factors[0]
    if not reset_is_due(factor):
        return True
    while reset_is_due(factor):
        axis = begin_reset(factor)
        _finish_and_project(learner, factor.axis)
        pivot(factor, reset_weight(factor, axis, learner.memory), 1.0, 0)
        factor.axis[axis], learner.unfinished = 0.0, True
    return reset_rate(factor, learner.memory) > 0.5  # the usual step is this long anyway


@routine
def _previous_serves(learner: Learner) -> bool:
    return _is_relearning(learner) and previous_serves(
        learner.autoscale, learner.sample, learner.memory
    )


@routine
def _predict(learner: Learner, y: Doubles) -> None:
    network = learner.autoscale.previous if _previous_serves(learner) else learner.network
    evaluate(network, learner.sample, learner.work, y)


@routine
def _predict_and_learn(learner: Learner, sane: bool) -> None:
    queue, sample, behind = learner.queue, learner.sample, learner.queue.count > 0
    row = take(queue) if behind else sample
    if sane or behind:
        _prepare(learner, row, np.bool_(False))
    if sane and (behind or _previous_serves(learner)):
        _predict(learner, learner.prediction)
    elif sane:
        copy(learner.prediction, learner.fit, learner.network.n_outputs)
    count = admit(learner)
    for index in range(count if behind or count > 1 else 0):
        put(queue, released(learner.outlier_gate, sample, count, index))
    if (behind or count == 1) and not (_learn(learner, row) and _reset(learner)):
        return
    if queue.count:
        row = take(queue)
        _prepare(learner, row, np.bool_(False))
        _learn(learner, row)
    elif count and _is_relearning(learner):
        _relearn(learner, np.bool_(False))


@routine
def step(learner: Learner, learning: bool) -> None:
    """Predict for `learner.sample` and learn from it; or only predict, into `learner.fit`."""
    sane = is_sane(learner.sample, learner.network.n_inputs)
    if learning and not learner.frozen:
        _predict_and_learn(learner, sane)
        if learner.is_asked:  # a loop that predicts between its steps should not wait for them
            finish(learner)
        learner.is_asked = False
        return
    finish(learner)
    learner.is_asked = True
    if sane:
        _predict(learner, learner.prediction if learning else learner.fit)
    elif not learning:
        for output in range(learner.network.n_outputs):
            learner.fit[output] = np.nan


@kernel(_nrt=False)
def step_on(
    learner: Learner, learning: bool, own_x: PyObject, own_y: PyObject, x: PyObject, y: PyObject
) -> bool:
    """`step` on `x` and `y`, if they can be copied to the two parts of `learner.sample`."""
    is_taken = copy_vector(own_x, x) and copy_vector(own_y, y)
    if is_taken:
        step(learner, learning)
    return is_taken
