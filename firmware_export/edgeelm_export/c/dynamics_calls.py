"""The public C calls that simulate a physical arm. Their docstrings go into the header."""

from typing import Any

import numpy as np

from edgeelm.kernels.arm import forward_dynamics as kernels
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles
from edgeelm_export.translator.program import Given

_TENSOR = 4, 5, 7, 5, 6, 8, 7, 8, 9  # where a body's ten parameters have its rotational inertia


@routine
def _make_possible(body: Doubles, least: float, spread: Doubles) -> None:
    """`made_consistent` for one body, by Jacobi's method. `spread` is room for 18 numbers."""
    axes, half = shift(spread, 9), 0.5 * (body[4] + body[6] + body[9])
    for k in range(9):  # the second moments of its mass, about its centre
        axes[k] = float(k % 4 == 0)
        spread[k] = half * axes[k] - body[_TENSOR[k]] - body[1 + k // 3] * body[1 + k % 3] / body[0]
    for turn in range(15):
        a, b = turn % 3, (turn + 1) % 3
        angle = 0.5 * np.arctan(2.0 * spread[3 * a + b] / (spread[4 * a] - spread[4 * b] + 1e-30))
        cos, sin = np.cos(angle), np.sin(angle)
        for k in range(9):  # the columns of both matrices, and then the rows of the first
            i, j = (3 * k + a, 3 * k + b) if k < 6 else (3 * a + k - 6, 3 * b + k - 6)
            x, y = spread[i], spread[j]
            spread[i], spread[j] = cos * x + sin * y, cos * y - sin * x
    for k in range(3):
        more = max(least - spread[4 * k], 0.0)
        for i in range(3):
            for j in range(i + 1):
                body[_TENSOR[3 * i + j]] += more * ((i == j) - axes[3 * i + k] * axes[3 * j + k])


@routine
def _stage(board: Any, q: Given) -> None:
    """Take a pose at rest. The payload is added, and made a possible body."""
    arm, sim, n = board.arm, board.simulation, board.arm.n
    for j in range(n):
        sim.inputs[j], sim.inputs[n + j] = q[j] - arm.zero[j], 0.0
    for link in range(arm.payload.links):
        place = 10 * (arm.dynamics.tool - link)
        body, bare = shift(sim.inertia, place), shift(arm.dynamics.inertia, place)
        for i in range(10):
            body[i] = bare[i] + arm.payload.applied[10 * link + i]
        if arm.payload.active:
            body[0] = max(body[0], 1e-3 * bare[0])
            _make_possible(body, board.least_spread[arm.dynamics.tool - link], board.spread)


def mass_matrix(board: Any, q: Given, out: Doubles) -> None:
    """The n x n inertia of links, rotors and payload. This and the next three calls keep no state:
    tau = mass_matrix(q) qdd + C(q, qd) qd + gravity(q) + friction(q, qd), times any torque gain."""
    _stage(board, q)
    kernels.place(board.simulation)
    copy(out, board.simulation.mass, board.arm.n**2)


def gravity(board: Any, q: Given, out: Doubles) -> None:
    """The torque that holds a pose."""
    _stage(board, q)
    kernels.fill_bias(board.simulation, False)
    copy(out, board.simulation.gravity, board.arm.n)


def friction(board: Any, q: Given, qd: Given, out: Doubles) -> None:
    """The torque that friction takes."""
    _stage(board, q)
    copy(shift(board.simulation.inputs, board.arm.n), qd, board.arm.n)
    kernels.fill_bias(board.simulation, False)
    copy(out, board.simulation.friction, board.arm.n)


def forward(board: Any, q: Given, qd: Given, tau: Given, qdd: Doubles) -> None:
    """Forward dynamics: the acceleration that a torque gives."""
    _stage(board, q)
    copy(shift(board.simulation.inputs, board.arm.n), qd, board.arm.n)
    copy(shift(board.simulation.inputs, 2 * board.arm.n), tau, board.arm.n)
    kernels.fill_bias(board.simulation, False)
    kernels.accelerate(board.simulation)
    copy(qdd, board.simulation.qdd, board.arm.n)


CALLS = {call.__name__: call for call in (mass_matrix, gravity, friction, forward)}
