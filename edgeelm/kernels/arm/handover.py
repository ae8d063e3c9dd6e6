"""Start a refit on a stream, and swap its result in, without making any step a long one.

Code that runs once in seconds has left the caches, where a line of Python costs a microsecond. So
`attend` makes the decisions, and the start and the swap each take three steps:

    start   note what the refit starts from; make the worker's call; wake the worker
    swap    run this code; draw the result into the caches; swap it in

The arm's `poll_at_excitation` counts the first three down from zero, and `poll_at_time` the others.
That keeps the steps polling, and a model that is saved between any two goes on exactly.
"""

import numpy as np

from edgeelm.kernels.arm.core import ArmCore, expect_loads
from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics
from edgeelm.kernels.arm.rows import time_of
from edgeelm.kernels.arm.sample_buffer import CAPACITY
from edgeelm.kernels.arm.savitzky_golay import row_ago
from edgeelm.kernels.arm.step import bridge
from edgeelm.kernels.arm.supervisor_state import Undo
from edgeelm.kernels.network.forward_pass import evaluate
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Indices, Struct, padded, resident

FEWEST_ROWS = 30
# In units of the store's progress, which is one to three a second for a moving arm.
# A network grown any sooner predicts new motion worse than the untrained one does.
_FIRST_REFIT, _LONG_WAIT = 12.0, 1000.0
SOON, LATER = 1.2, 2.0  # the next growth's progress over this one's, if it paid and if not
SWAP_DELAY = 2.0  # seconds of the stream from starting a growth to using it
_YOUNG = 30_000  # samples

# What `attend` leaves to Python.
NOTHING, NOTED, CALL, WAKE, SWAP, DROPPED, DUE, ROWS_WANTED, REHOMED, REFUTED = range(10)


class Handover(Struct):
    """What passes between an arm's steps and the worker that refits it."""

    arm: ArmCore
    online: bool
    under_way: bool
    number: int  # of the latest refit

    # What that refit starts from, with `arm.dynamics.lent_weights`.
    order: Indices
    count: int
    carrying: bool
    payload_changes: int
    latest: Doubles  # rows of q, qd and t, whose units are to be checked
    n_latest: int
    stride: int

    # The worker's result, which is not looked at until `cleared` is the refit's number.
    cleared: int
    grown: bool
    dynamics: PackedDynamics
    undo: Undo
    same_chain: bool
    refutes_payload: bool
    kilograms: float
    patience: float
    swapping: bool

    def __init__(self, arm: ArmCore, online: bool) -> None:
        width = 2 * arm.n + 1
        super().__init__(arm.dtype, arm=arm, online=online, stride=padded(width), cleared=-1)
        self.order, self.latest = resident(CAPACITY, np.int32), resident((arm.window.slots, width))


@routine
def schedule(handover: Handover, patience: float) -> None:
    """Drop any refit, and have the next one start at so many times the present progress."""
    arm = handover.arm
    progress = arm.sample_buffer.excitation
    due = max(_FIRST_REFIT, min(patience * progress, SOON * progress + _LONG_WAIT))
    arm.poll_at_excitation, arm.poll_at_time = due if handover.online else np.inf, np.inf
    arm.sample_buffer.lent = handover.under_way = handover.swapping = False


@routine
def _note(handover: Handover) -> int:
    """Copy what the next steps will change. The rows would take a hundred steps' time."""
    arm = handover.arm
    buffer, window, network = arm.sample_buffer, arm.window, arm.dynamics.learner.network
    if buffer.count < FEWEST_ROWS:
        schedule(handover, SOON)
        return NOTHING
    if buffer.count == CAPACITY:  # the next row would thin them
        return NOTHING
    order, lent_order, weights = buffer.order, handover.order, arm.dynamics.lent_weights
    for i in range(buffer.count):
        lent_order[i] = order[i]
    for j in range(arm.n):
        copy(weights, network.blocks[j].weights, network.blocks[j].size)
        weights = shift(weights, network.blocks[j].stride)
    # A wrong unit is a mistake of set-up, so a mature stream is never stopped for one.
    checked = arm.rows_seen < _YOUNG and window.has_speed != 0 and not window.has_acceleration
    handover.n_latest = window.count if checked else 0
    for i in range(handover.n_latest):
        row, target = (
            row_ago(window, window.count - 1 - i),
            shift(handover.latest, i * handover.stride),
        )
        copy(target, row, 2 * arm.n)
        target[2 * arm.n] = time_of(row, arm.n)
    handover.count, handover.carrying = buffer.count, arm.payload.active
    handover.payload_changes, arm.undos_at_launch = arm.payload.changes, arm.supervisor.undos
    handover.number += 1
    arm.poll_at_excitation, arm.poll_at_time = 0.0, arm.elapsed + SWAP_DELAY
    buffer.lent = handover.under_way = True
    return NOTED


@routine
def _conclude(handover: Handover) -> int:
    arm = handover.arm
    if arm.frozen or not handover.grown:
        schedule(handover, LATER)
        return DROPPED
    if arm.payload.changes != handover.payload_changes and not handover.same_chain:
        schedule(handover, 1.0)  # the new payload would mean nothing to this result, so ask again
        return DROPPED
    if handover.refutes_payload:
        return REFUTED
    handover.swapping = not handover.swapping
    if handover.swapping:  # Python changes the pointers, and calls again
        return SWAP
    bridge(arm)
    expect_loads(arm, handover.kilograms)
    schedule(handover, handover.patience)
    return NOTHING


@kernel(_nrt=False)
def attend(handover: Handover) -> int:
    """Do what a step has asked a poll for. Returns what is left to Python."""
    arm, is_cleared = handover.arm, handover.cleared == handover.number
    if arm.sample_buffer.lent and arm.sample_buffer.count == CAPACITY:
        return ROWS_WANTED
    if arm.rehomed:
        return REHOMED
    if not handover.under_way:
        return _note(handover)
    if arm.supervisor.undos != arm.undos_at_launch:
        schedule(handover, 1.0)  # some of its rows were a fault's
        return DROPPED
    if arm.poll_at_excitation == 0.0:
        arm.poll_at_excitation = -1.0
        return CALL
    if arm.poll_at_excitation < 0.0:
        arm.poll_at_excitation = np.inf
        arm.poll_at_time -= 2.0 * arm.window.period  # for the two steps before the swap
        return WAKE
    if arm.poll_at_time >= 0.0:
        if arm.poll_at_time == 0.0 and is_cleared and handover.grown:
            learner = handover.dynamics.learner
            evaluate(learner.network, arm.delayed.signals, learner.work, learner.fit)
        arm.poll_at_time = 0.0 if arm.poll_at_time > 0.0 else -1.0
        return NOTHING
    return _conclude(handover) if is_cleared else DUE
