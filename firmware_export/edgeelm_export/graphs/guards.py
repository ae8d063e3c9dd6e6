"""`edgeelm.kernels.rls.outlier_gate` and `edgeelm.kernels.rls.standstill` as graphs."""

from typing import Any

import numpy as np

from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.kernels.rls import outlier_gate, standstill
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs.builder import State, Tensor, join

_REST_FIELDS = ("recent", "scatter", "usual", "variance", "anchor")


def screen_state(name: str, low: np.ndarray, high: np.ndarray, passed: int) -> dict[str, Any]:
    low, high = np.nan_to_num([low, high], posinf=0, neginf=0)
    fields = {"low": low, "high": high, "held": 0, "passed": min(passed, outlier_gate.WARM_UP)}
    return {f"{name}_{key}": value for key, value in fields.items()}


def judge(state: State, name: str, row: Tensor, least_width: np.ndarray, offered: Tensor) -> Tensor:
    """Whether the row may be used. Of a run of outliers, the last ones are let through."""
    low, high, held, passed = (state[f"{name}_{k}"] for k in ("low", "high", "held", "passed"))
    fresh = passed < 0.5
    magnitude = abs(low).at_least(abs(high))
    reach = (high - low).at_least(magnitude * 0.3).at_least(least_width) * outlier_gate.REACH
    known = (reach > 0) & (passed > outlier_gate.WARM_UP - 0.5)
    excess = (row - high).at_least(low - row) / known.choose(reach, magnitude.at_least(1) * 1e4)
    stuck = (excess > 1e3) & (abs(row) > 1e6) & ~fresh
    sane = ((abs(row) < LARGEST) & ~stuck).all() & offered
    good = sane & (fresh | ~(excess > 1).any() | (held > outlier_gate.PATIENCE - 1.5))
    state.set(f"{name}_held", good.choose(0, held + 1), sane)
    state.set(f"{name}_low", fresh.choose(row, low.at_most(row)), good)
    state.set(f"{name}_high", fresh.choose(row, high.at_least(row)), good)
    state.set(f"{name}_passed", (passed + 1).at_most(outlier_gate.WARM_UP), good)
    return good


def rest_state(plan: Blueprint) -> dict[str, Any]:
    source = plan.learner.standstill
    fields = {name: getattr(source, name)[plan.watched] for name in _REST_FIELDS}
    return {**fields, "moving": source.moving, "still": 0}


def watch(plan: Blueprint, state: State, row: Tensor, memory: Tensor, good: Tensor) -> Tensor:
    """For how many samples the stream has counted as at rest."""
    x, source = row[plan.watched], plan.learner.standstill
    masks = np.column_stack([source.is_input, source.is_output])[plan.watched]
    recent, scatter, usual, variance, anchor = (state[name] for name in _REST_FIELDS)
    dwell = (memory / 8).at_least(32).cast(np.int64).cast(x.dtype)
    resting = state["still"] > dwell
    moving = resting.choose(state["moving"], state["moving"] + 1)
    rate = resting.choose(0, 1 / moving.at_most(memory * 50).at_least(1))
    recent = recent + (x - recent) * rate.at_least(1 / 16) + 1e-100
    usual = usual + (x - usual) * rate
    near, far = x - recent, x - usual
    scatter = (scatter + (near * near - scatter) * rate.at_least(1 / 32)).at_least(1e-200)
    variance = (variance + (far * far - variance) * rate).at_least(1e-200)
    inverse, moved = 1 / (variance + 1e-60), recent - anchor
    drift = ((moved * moved - scatter * 2).at_least(0) * inverse) @ masks[:, :1]
    loudness = ((scatter - variance * standstill.QUIET) * inverse) @ masks
    astir = (join([drift, loudness]) > [standstill.DRIFT**2, 1e-9, 1e-9]).any()
    still = astir.choose(0, state["still"] + 1)
    after = recent, scatter, usual, variance, astir.choose(recent, anchor), moving, still
    for name, value in zip((*_REST_FIELDS, "moving", "still"), after, strict=True):
        state.set(name, value, good)
    return (still - dwell).at_least(0)
