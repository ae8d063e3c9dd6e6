"""Test rows over a model's working range, with the Python model's own answers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgeelm_export.blueprint import Blueprint

ROWS = 256
_PERIOD = 0.01  # of an arm's rows [s]
_STRETCH = 16  # rows


@dataclass(frozen=True)
class Vectors:
    """Tables of `ROWS` rows.

    Attributes:
        x: The inputs.
        known: The outputs that a NARX model is told, and NaN where it runs free.
        frozen: What the frozen model predicts.
        path: The inputs while learning: `x`, or an arm's calm motion.
        measured: The outputs of a slightly different plant along it.
        weight: Of each row: 1, or an arm's sample period.
        learning: What the model predicts while it learns `measured`.
        spread: Each output's standard deviation, in which differences are counted.
        learning_spread: The same while learning. It is less where little is learned.
    """

    x: np.ndarray
    known: np.ndarray
    frozen: np.ndarray
    path: np.ndarray
    measured: np.ndarray
    weight: float
    learning: np.ndarray
    spread: np.ndarray
    learning_spread: np.ndarray

    @classmethod
    def of(cls, plan: Blueprint) -> "Vectors":
        rng, model = np.random.default_rng(0), plan.model
        known = np.full((ROWS, len(plan.outputs)), np.nan)
        if plan.kind == "arm":
            x = _motion(plan, rng)
            frozen = _torques(model, x)
        elif plan.kind == "narx":
            x = _inputs(plan, rng)[np.arange(ROWS) // _STRETCH]
            told = np.arange(ROWS) // (2 * _STRETCH) % 2 == 1
            known[told] = model.free_run(x)[told]
            frozen = model.predict(x, known)
        else:
            x = _inputs(plan, rng)
            frozen = model.predict(x)
        spread, drift = _spread(plan, frozen), np.linspace(0, 1, ROWS)[:, None]
        if plan.kind != "arm":
            measured = (model.free_run(x) if plan.kind == "narx" else frozen) + 0.3 * spread * drift
            learning = _learn(plan, x, measured)
            return cls(x, known, frozen, x, measured, 1.0, learning, spread, spread)
        # Errors of the usual size, which neither the supervisor nor the graph's guard withholds.
        path, (raw, lasting) = _calm_motion(plan, x, rng), np.sqrt(plan.usual_errors)
        usual = _torques(model, path)
        measured = (
            usual + 2 * np.minimum(raw, lasting) * drift + rng.normal(0, raw / 4, usual.shape)
        )
        learning = _learn(plan, path, measured)
        learned = 20 * np.sqrt(((learning - usual) ** 2).mean(axis=0)) / spread
        return cls(
            x,
            known,
            frozen,
            path,
            measured,
            _PERIOD,
            learning,
            spread,
            spread * learned.clip(0.1, 1),
        )


def acceleration_spread(qdd: np.ndarray) -> np.ndarray:
    """Wider than a torque's, as an inverse mass matrix magnifies rounding."""
    return 10 * qdd.std(axis=0) + 1e-3


def _torques(model: Any, x: np.ndarray) -> np.ndarray:
    q, qd, qdd, *prior = np.hsplit(x, x.shape[1] // model.n_joints)
    return model.predict(None, q, qd, qdd, prior=prior[0] if prior else None)


def _calm_motion(plan: Blueprint, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each joint swings about the middle of the poses in `x`."""
    n = len(plan.outputs)
    rates, size = rng.uniform(1.5, 3.0, n), np.clip(0.5 * x[:, :n].std(axis=0), 0.06, 0.3)
    phase = rates * _PERIOD * np.arange(ROWS)[:, None] + rng.uniform(0, 6, n)
    swing = [size * rates**order * np.sin(phase + order * np.pi / 2) for order in range(3)]
    middle = np.median(x, axis=0) * np.repeat([1, 0, 0, 1], n)[: x.shape[1]]
    return middle + np.hstack([*swing, 0 * phase])[:, : x.shape[1]]


def _spread(plan: Blueprint, frozen: np.ndarray) -> np.ndarray:
    """The model's outputs may vary less than the plant's, or not at all."""
    n, seen = len(plan.outputs), (plan.outlier_gate.high - plan.outlier_gate.low).clip(0)
    seen = seen[3 * n : 4 * n] if plan.kind == "arm" else seen[-n:]
    floor = np.maximum(0.1 * seen, 1e-3 * np.abs(frozen).mean(axis=0))
    spread = np.maximum(frozen.std(axis=0), floor)
    return np.where(spread > 0, spread, 1.0)


def _inputs(plan: Blueprint, rng: np.random.Generator) -> np.ndarray:
    n, network = len(plan.inputs), plan.network
    reach = np.divide(1, network.scale[:n], out=np.zeros(n), where=network.scale[:n] > 0)
    low, high = network.centre[:n] - reach, network.centre[:n] + reach
    if plan.outlier_gate.passed > 1 and not network.layers:
        low, high = plan.outlier_gate.low[:n], plan.outlier_gate.high[:n]
    return low + (high - low) * rng.beta(2, 2, (ROWS, n))


def _motion(plan: Blueprint, rng: np.random.Generator) -> np.ndarray:
    """Short moves that begin at samples which the arm has stored."""
    n, core, count = len(plan.outputs), plan.model.core, ROWS // _STRETCH
    starts = rng.normal(0, 0.5, (count, 4 * n))
    if core.sample_buffer.count >= count:
        stored = core.sample_buffer.rows[
            np.linspace(0, core.sample_buffer.count - 1, count).astype(int)
        ]
        starts = stored[:, np.r_[: 3 * n, core.n_signals - n : core.n_signals]].astype(float)
    q, qd, qdd, prior = np.hsplit(np.repeat(starts, _STRETCH, axis=0), 4)
    t = _PERIOD * (np.arange(ROWS) % _STRETCH)[:, None]
    qdd = qdd * (1 - t / (_PERIOD * _STRETCH))
    columns = q + t * (qd + t * qdd / 2), qd + t * qdd, qdd, prior
    return np.hstack(columns)[:, : len(plan.inputs)]


def board_twin(plan: Blueprint) -> Any:
    """A copy of the model that only learns: no refits, rescaling or supervisor."""
    model = plan.copy().model.unfreeze()
    if plan.kind != "arm":
        inner = model.new_run().inner if plan.kind == "narx" else model
        inner.core.standstill.still = inner.core.outlier_gate.n_held = 0
        return model
    core = model.core
    core.poll_at_time = core.poll_at_excitation = math.inf
    core.supervisor.armed, core.dynamics.delay = False, 0.0
    core.dynamics.learner.standstill.still = core.outlier_gate.n_held = 0
    core.window.count = core.window.periods = 0
    for track in core.measured, core.delayed, core.desired:
        track.signals[: core.n], track.offset[...] = np.nan, 0.0
    return model


def _learn(plan: Blueprint, x: np.ndarray, measured: np.ndarray) -> np.ndarray:
    model = board_twin(plan)
    if plan.kind != "arm":
        return np.array([model.step(*row) for row in zip(x, measured, strict=True)])
    model.core.window.period, out = _PERIOD, np.empty_like(measured)
    q, qd, qdd, *prior = np.hsplit(x, x.shape[1] // model.n_joints)
    model.partial_fit(None, q, measured, qd, qdd, prior=prior[0] if prior else None, out=out)
    return out
