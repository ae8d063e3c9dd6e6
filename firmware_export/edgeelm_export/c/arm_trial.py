"""An arm's self-test in C, as it is shipped: through calm motion, a push and a broken signal."""

from dataclasses import replace
from typing import Any

import numpy as np

from edgeelm.models.arm.compensator import Compensator
from edgeelm_export import guard
from edgeelm_export.c.arm_calls import settle_on_board
from edgeelm_export.c.build import Build
from edgeelm_export.vectors import Vectors, acceleration_spread

_PUSHED, _BROKEN = slice(190, 210), slice(240, 244)  # rows
_OFF_ROUND = 0.9973  # at a round period, timers would expire on a sample, and rounding decide
_STATE_SPREAD = 100.0  # rounding may move each change of state by a row, and no more


def twin_of(build: Build) -> Any:
    """The Python model, set up as the C starts: with no refits, and in a new run."""
    model = build.plan.copy().model.unfreeze()
    settle_on_board(model, build.most_reach)
    model.core.frozen = model.core.guarded = not build.board.supervised
    model.core.supervisor.armed = build.board.supervised and build.board.cautious
    model._refit_scheduler.poll = lambda: None  # a moved zero would ask for it too
    return model


def with_trial(build: Build, vectors: Vectors) -> Vectors:
    """`frozen` gains the acceleration under half its torque. `learning` becomes the prediction, the
    feed-forward, the external torque and the state."""
    model, n, board = twin_of(build), len(build.plan.outputs), build.board
    vectors = replace(vectors, weight=_OFF_ROUND * vectors.weight)

    def motion(row: np.ndarray) -> tuple[Any, dict[str, Any]]:
        return row[: 3 * n].reshape(3, n), {"prior": row[3 * n :] if model.uses_prior else None}

    frozen = np.array([model.torque(*path, **prior) for path, prior in map(motion, vectors.x)])
    spread = vectors.spread
    if "forward" in board.calls():
        qdd = model.forward(*np.hsplit(vectors.x, 3)[:2], frozen / 2)
        frozen, spread = np.hstack([frozen, qdd]), np.r_[spread, acceleration_spread(qdd)]
    model, measured, rows = twin_of(build), vectors.measured.copy(), []
    measured[_PUSHED] += 60 * np.sqrt(build.plan.usual_errors[0]) * board.cautious
    measured[_BROKEN] = np.nan
    compensator = Compensator(model, board.limit, build.target.adds_gravity)
    own_guard, gate = guard.Guard(build.plan), model.core.outlier_gate
    for k, ((q, qd, qdd), prior) in enumerate(map(motion, vectors.path)):
        judged = gate.passed
        model.step(k * vectors.weight, q, measured[k], qd, **prior)
        if not board.supervised and gate.passed > judged:
            guard.learn(own_guard, model.core)
        if "compensate" in board.calls():
            sent = compensator.torque(k * vectors.weight, q, qd, qdd, **prior)
        else:
            sent = model.torque(q, qd, qdd, **prior)
        felt = [*model.external_torque, model.core.supervisor.state_code] * board.supervised
        rows.append([*model.core.delayed.torque, *sent, *felt])
    gauge = np.r_[vectors.learning_spread, vectors.spread, vectors.spread, _STATE_SPREAD]
    learning = np.array(rows)
    return replace(
        vectors,
        frozen=frozen,
        measured=measured,
        learning=learning,
        spread=spread,
        learning_spread=gauge[: learning.shape[1]],
    )
