"""Forward dynamics for tables of states, a vector's worth of rows at a time."""

import numpy as np

from edgeelm.kernels.arm.forward_dynamics import (
    LANES,
    ForwardDynamics,
    accelerate,
    add_nodes,
    advance_state,
    fill_bias,
    place,
)
from edgeelm.kernels.arm.linearization import differentiate
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import pointer, shift
from edgeelm.kernels.runtime.structs import Doubles

MASS_MATRIX, GRAVITY, FRICTION, ACCELERATION, DERIVATIVES = range(5)


@routine
def _to_lanes(rows: Doubles, stride: int, count: int, size: int, target: Doubles) -> None:
    """Spare lanes repeat the last row."""
    for lane in range(LANES):
        row = shift(rows, min(lane, count - 1) * stride)
        for i in range(size):
            target[i * LANES + lane] = row[i]


@routine
def _from_lanes(source: Doubles, size: int, count: int, stride: int, rows: Doubles) -> None:
    for lane in range(count):
        for i in range(size):
            rows[lane * stride + i] = source[i * LANES + lane]


@kernel(_nrt=False, nogil=True)
def evaluate_rows(sim: ForwardDynamics, quantity: int, states: np.ndarray, out: np.ndarray) -> None:
    """One quantity for each row of q, qd and tau."""
    size = out.shape[1]
    for first in range(0, len(states), LANES):
        count = min(LANES, len(states) - first)
        _to_lanes(
            shift(pointer(states), first * 3 * sim.n), 3 * sim.n, count, 3 * sim.n, sim.inputs
        )
        if quantity >= ACCELERATION:
            fill_bias(sim, quantity == DERIVATIVES)
            accelerate(sim)
        else:
            place(sim)
        if quantity in (GRAVITY, FRICTION):
            add_nodes(sim, np.bool_(False))
        if quantity == DERIVATIVES:
            differentiate(sim)
        result = (sim.mass, sim.gravity, sim.friction, sim.qdd, sim.derivatives)[quantity]
        _from_lanes(result, size, count, size, shift(pointer(out), first * size))


@kernel(nogil=True)
def roll_out(
    sim: ForwardDynamics,
    starts: np.ndarray,
    tau: np.ndarray,
    dt: float,
    q: np.ndarray,
    qd: np.ndarray,
) -> None:
    """From each row of q and qd in `starts`, apply (batch, steps, n) torques."""
    batch, steps, n = tau.shape
    speeds, torques = shift(sim.inputs, n * LANES), shift(sim.inputs, 2 * n * LANES)
    for first in range(0, batch, LANES):
        count = min(LANES, batch - first)
        _to_lanes(shift(pointer(starts), first * 2 * n), 2 * n, count, 2 * n, sim.inputs)
        for step in range(steps):
            place = (first * steps + step) * n
            _to_lanes(shift(pointer(tau), place), steps * n, count, n, torques)
            advance_state(sim, dt)
            _from_lanes(sim.inputs, n, count, steps * n, shift(pointer(q), place))
            _from_lanes(speeds, n, count, steps * n, shift(pointer(qd), place))
