"""`edgeelm_export.guard` as a graph."""

from typing import Any

import numpy as np

from edgeelm_export import guard
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs.arm import wrapped
from edgeelm_export.graphs.builder import State, Tensor, join


def initial_state(plan: Blueprint, weights: np.ndarray) -> dict[str, Any]:
    """`smoothed`, `recent` and `usual` are of the weights, then of those `before` a change."""
    n = len(plan.outputs)
    sizes = {"smoothed": 2 * n, "recent": 2 * n, "anchor": n, "tau": n}
    sizes |= {"still": 1, "lasted": 1, "changed": 1}
    return {
        "withheld": 0,
        "cautious": plan.cautious,
        "usual": np.tile(plan.usual_errors[0], 2),
        "before": weights,
        **{name: np.zeros(size) for name, size in sizes.items()},
    }


def review(
    plan: Blueprint, state: State, sample: Tensor, errors: Tensor, period: Tensor, good: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Whether to learn a `good` row, to go back to the old weights, and to keep these as such.

    `sample` is q and tau. `errors` are under the weights, then under the old ones.
    """
    n = len(plan.outputs)
    now, then = np.tile(np.arange(n), 2), np.tile(np.arange(n, 2 * n), 2)
    heeded, changed = good & (state["cautious"] > 0.5), state["changed"] > 0.5
    quick, slow, habit = (
        period / (period + t) for t in (guard.SMOOTHING, guard.RECENT, guard.HABIT)
    )

    q, tau = sample[:n], sample[n:]
    moved = (abs(wrapped((q - state["anchor"]).cast(np.float32))) > plan.least_move).any()
    state.set("anchor", q, heeded & moved)
    state.set("still", moved.choose(0, state["still"] + period), heeded)

    smoothed = state["smoothed"] + (errors.clip(1e9) - state["smoothed"]) * quick
    squared, usual = smoothed * smoothed, state["usual"]
    recent = state["recent"] + (squared - state["recent"]) * slow
    lead = (recent / usual[then]) @ np.repeat([1, -guard.BETTER], n)[:, None]
    back = heeded & changed & (lead > 0)

    judged = heeded & ~back & (state["still"] < guard.PARKED)
    beyond = (squared > usual * guard.SURPRISE)[:n]
    surprised, alive = beyond.any(), (beyond & (abs(tau - state["tau"]) > 0)).any()
    state.set("tau", tau, judged)
    counted = alive.choose(period, surprised.choose(0, period * -guard.CALM))
    lasted = (state["lasted"] + counted).at_least(0)
    lasting = judged & (lasted > guard.PATIENCE)
    keep, trusted = lasting & ~changed, judged & ~surprised
    state.set("lasted", (lasting | back).choose(0, judged.choose(lasted, state["lasted"])))

    smoothed, recent, usual = (
        back.choose(both[then], keep.choose(both[now], both)) for both in (smoothed, recent, usual)
    )
    own, old = usual[:n], usual[n:]
    settled = (own + (squared[:n] - own) * habit).at_least(plan.usual_errors[1])
    own = trusted.choose(settled, lasting.choose(own.at_least(recent[:n]), own))
    old = (trusted & changed).choose(old * (period / guard.SETTLING + 1), old)
    accepted = trusted & ((own / old).sum() < guard.AS_GOOD * n)
    state.set("changed", (lasting | (changed & ~back & ~accepted)).cast(np.float64))
    for name, value in ("smoothed", smoothed), ("recent", recent), ("usual", join([own, old])):
        state.set(name, value, heeded)
    withheld = heeded & ~trusted
    state.set("withheld", state["withheld"] + 1, withheld)
    return good & ~withheld, back, keep
