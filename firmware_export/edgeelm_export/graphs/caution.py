"""The guard of an arm's learning graph, which is too small a place for the supervisor.

An error far beyond the usual is a push or a sensor's fault, and is not learned. If it lasts, the
arm has changed, and is learned with a shorter memory. The weights from before are kept until the
new ones fit as well as they did, and come back as soon as they fit better: when a payload is put
down, or the fault ends. A parked arm teaches nothing, nor does a torque reading that is stuck.
"""

from typing import Any, NamedTuple

import numpy as np

from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs.arm import wrapped
from edgeelm_export.graphs.builder import State, Tensor, join


class Caution(NamedTuple):
    smoothing: float = 0.02  # of the error, against noise [s]
    recent: float = 0.25  # over which the new weights are compared with the old [s]
    habit: float = 10.0  # over which the usual error is averaged [s]
    surprise: float = 25.0  # a squared error this many times the usual is not learned
    patience: float = 3.0  # until surprise has lasted this long [s]
    pardon: float = 0.25  # how much of that a calm second takes back
    better: float = 4.0  # the old weights come back when their squared error is this much less
    as_good: float = 2.0  # and are dropped when the usual error is within this factor of theirs
    resigned: float = 600.0  # time constant with which that factor grows [s]
    haste: float = 10.0  # how much shorter the memory is meanwhile
    parked: float = 1.5  # without a `Blueprint.least_move` for this long [s]


CAUTION = Caution()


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
    rule, n = CAUTION, len(plan.outputs)
    now, then = np.tile(np.arange(n), 2), np.tile(np.arange(n, 2 * n), 2)
    heeded, changed = good & (state["cautious"] > 0.5), state["changed"] > 0.5
    quick, slow, habit = (period / (period + t) for t in (rule.smoothing, rule.recent, rule.habit))

    q, tau = sample[:n], sample[n:]
    moved = (abs(wrapped((q - state["anchor"]).cast(np.float32))) > plan.least_move).any()
    state.set("anchor", q, heeded & moved)
    state.set("still", moved.choose(0, state["still"] + period), heeded)

    smoothed = state["smoothed"] + (errors.clip(1e9) - state["smoothed"]) * quick
    squared, usual = smoothed * smoothed, state["usual"]
    recent = state["recent"] + (squared - state["recent"]) * slow
    lead = (recent / usual[then]) @ np.repeat([1, -rule.better], n)[:, None]
    back = heeded & changed & (lead > 0)

    judged = heeded & ~back & (state["still"] < rule.parked)
    beyond = (squared > usual * rule.surprise)[:n]
    surprised, alive = beyond.any(), (beyond & (abs(tau - state["tau"]) > 0)).any()
    state.set("tau", tau, judged)
    counted = alive.choose(period, surprised.choose(0, period * -rule.pardon))
    lasted = (state["lasted"] + counted).at_least(0)
    lasting = judged & (lasted > rule.patience)
    keep, trusted = lasting & ~changed, judged & ~surprised
    state.set("lasted", (lasting | back).choose(0, judged.choose(lasted, state["lasted"])))

    smoothed, recent, usual = (
        back.choose(both[then], keep.choose(both[now], both)) for both in (smoothed, recent, usual)
    )
    own, old = usual[:n], usual[n:]
    settled = (own + (squared[:n] - own) * habit).at_least(plan.usual_errors[1])
    own = trusted.choose(settled, lasting.choose(own.at_least(recent[:n]), own))
    old = (trusted & changed).choose(old * (period / rule.resigned + 1), old)
    accepted = trusted & ((own / old).sum() < rule.as_good * n)
    state.set("changed", (lasting | (changed & ~back & ~accepted)).cast(np.float64))
    for name, value in ("smoothed", smoothed), ("recent", recent), ("usual", join([own, old])):
        state.set(name, value, heeded)
    withheld = heeded & ~trusted
    state.set("withheld", state["withheld"] + 1, withheld)
    return good & ~withheld, back, keep
