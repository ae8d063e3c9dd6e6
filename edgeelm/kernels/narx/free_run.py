"""Run a tanh NARX network on its own outputs, and carry the derivatives along.

This is the free run (simulation, or output-error, mode) with forward sensitivities, as in real-time
recurrent learning: d state / d w <- (d f / d state) (d state / d w) + d f / d w.
"""

import numpy as np

from edgeelm.kernels.runtime.compiler import kernel


@kernel(nogil=True, fastmath={"contract", "reassoc"})
def roll_out(
    Z: np.ndarray,
    fresh: np.ndarray,
    limits: np.ndarray,
    gains: np.ndarray,
    n_state: int,
    hidden: np.ndarray,
    output: np.ndarray,
    levels: np.ndarray,
    jacobian: np.ndarray,
) -> None:
    """Simulate in scaled units.

    Args:
        Z: (rows, width): a 1, then the scaled regressors.
        fresh: (rows,): where to take the state from Z. The first row must be fresh.
        limits: (width,): where each regressor is clipped.
        gains: (outputs,): how far a change of 1 moves each level.
        n_state: This many last regressors are the state: the outputs' levels, then their changes.
        hidden: (units, width) input weights.
        output: (outputs, width + units) weights that give the change in each output.
        levels: (rows, outputs) receives the outputs.
        jacobian: (rows, outputs, n) receives their derivatives by no weights, by `output`, or by
            `output` and then `hidden`, as n allows.
    """
    (n_units, width), n_outputs, n_weights = hidden.shape, len(gains), jacobian.shape[2]
    first, n_changes = width - n_state, n_state // n_outputs - 1
    nodes, change, through = np.zeros(width + n_units), np.zeros(n_outputs), np.zeros(n_state)
    state, d_change = np.zeros(n_state), np.zeros((n_outputs, n_weights))
    # The changes' derivatives lie in a ring, as shifting them would cost more than using them.
    d_state, newest = np.zeros((n_state, n_weights)), 0
    for row in range(len(Z)):
        if fresh[row]:
            for i in range(n_state):
                state[i] = Z[row, first + i]
            d_state.fill(0.0)
        for i in range(width):
            nodes[i] = min(max(Z[row, i] if i < first else state[i - first], -limits[i]), limits[i])
        for unit in range(n_units):
            total = 0.0
            for i in range(width):
                total += hidden[unit, i] * nodes[i]
            nodes[width + unit] = 1.0 - 2.0 / (1.0 + np.exp(min(2.0 * total, 80.0)))
        for o in range(n_outputs):
            total = 0.0
            for i in range(len(nodes)):
                total += output[o, i] * nodes[i]
            change[o] = total
        for o in range(n_outputs if n_weights else 0):
            for w in range(n_weights):
                d_change[o, w] = 0.0
            for i in range(len(nodes)):
                d_change[o, o * len(nodes) + i] = nodes[i]
            for i in range(n_state):
                through[i] = output[o, first + i]
            for unit in range(n_units):
                slope = output[o, width + unit] * (1.0 - nodes[width + unit] ** 2)
                for i in range(n_state):
                    through[i] += slope * hidden[unit, first + i]
                for i in range(width if n_weights > output.size else 0):
                    d_change[o, output.size + unit * width + i] = slope * nodes[i]
            for i in range(n_state):
                if abs(state[i]) < limits[first + i]:
                    slot, factor = i + newest * n_outputs * (i >= n_outputs), through[i]
                    slot -= n_changes * n_outputs * (slot >= n_state)
                    for w in range(n_weights):
                        d_change[o, w] += factor * d_state[slot, w]
        if n_changes:
            newest = (newest or n_changes) - 1
            for i in range(n_state - 1, 2 * n_outputs - 1, -1):
                state[i] = state[i - n_outputs]
            for o in range(n_outputs):
                state[n_outputs + o], slot = change[o], (1 + newest) * n_outputs + o
                for w in range(n_weights):
                    d_state[slot, w] = d_change[o, w]
        for o in range(n_outputs):
            gain = gains[o]
            state[o] += gain * change[o]
            levels[row, o] = state[o]
            for w in range(n_weights):
                jacobian[row, o, w] = d_state[o, w] = d_state[o, w] + gain * d_change[o, w]
