"""One step of recursive least squares as a graph, in float64, for all blocks at once.

The covariance is P = root root', updated by Potter's method: matrix products only, and never
indefinite. Smaller blocks are padded with zeros.
"""

import math
from typing import Any

import numpy as np

from edgeelm_export.blueprint import Blueprint
from edgeelm_export.graphs import arm_guard, guards
from edgeelm_export.graphs.builder import Graph, State, Tensor, join
from edgeelm_export.graphs.network import Forward
from edgeelm_export.guard import HASTE


def _stacked(arrays: list[np.ndarray]) -> np.ndarray:
    shape = np.max([array.shape for array in arrays], axis=0)
    return np.array([np.pad(a, [(0, more) for more in shape - a.shape]) for a in arrays])


def _parts(plan: Blueprint, x: Tensor) -> tuple[Tensor, Tensor | None]:
    """The learned nodes of all blocks side by side, and any outputs of the other nodes."""
    blocks, forward = plan.network.blocks, Forward(plan.network, x)
    tables = _stacked([block.nodes[: len(block.prior)] for block in blocks])
    real = _stacked([np.ones(len(block.prior)) for block in blocks])
    fixed = [b.weights * (np.arange(len(b.nodes)) >= len(b.prior)) for b in blocks]
    rest = forward.weighted(fixed) if any(weights.any() for weights in fixed) else None
    return forward.nodes(tables.reshape(-1, 3)) * real.ravel(), rest


def with_given_weights(graph: Graph, plan: Blueprint, x: Tensor) -> Tensor:
    """An arm's network on a batch, under the `weights` that `Update` has learned.

    Those of several moments may be stacked, one for each row.
    """
    n, size = len(plan.outputs), max(plan.n_learned)
    weights = graph.input("weights", ("joints", 1, size), np.float64)
    weights = weights.cast(np.float32).reshape(-1, n * size)
    h, fixed = _parts(plan, x)
    fit = (h * weights).reshape(-1, n, size).sum(2).reshape(-1, n)
    return fit if fixed is None else fit + fixed


class Update:
    """Adds the inputs `weights`, `root` and `guards` to a graph, and their next values."""

    def __init__(self, graph: Graph, plan: Blueprint) -> None:
        self._graph, self._plan = graph, plan
        blocks, factors, screen = plan.network.blocks, plan.learner.factors, plan.outlier_gate
        self._count, self._size = len(blocks), max(plan.n_learned)
        graph.initial["weights"] = _stacked([b.weights[:, : len(b.prior)] for b in blocks])
        graph.initial["root"] = _stacked([f.upper * np.sqrt(f.diagonal) for f in factors])
        self._weights, self._root = (
            graph.input(name, graph.initial[name].shape, np.float64) for name in ("weights", "root")
        )
        seen = screen.low[plan.screened], screen.high[plan.screened], screen.passed
        fields: dict[str, Any] = {"learned": 0, "skipped": 0}
        if plan.kind == "arm":  # run.py knows the places of the first four fields
            fields |= arm_guard.initial_state(plan, graph.initial["weights"])
        fields |= guards.screen_state("row", *seen)
        if len(plan.watched):
            fields |= guards.rest_state(plan)
            fields["direction"] = np.zeros(self._count * self._size)
            fields["spread"] = np.zeros(self._count)
        if plan.forgets:
            fields["due"] = [factor.resets_due for factor in factors]
            fields["axis"] = [factor.next_axis for factor in factors]
        self._guards = State(graph, "guards", np.float64, fields)

    def predict(self, x: Tensor) -> Tensor:
        """The outputs, in float64, under the weights as they are now."""
        h, fixed = _parts(self._plan, x)
        self._h = h.cast(np.float64)
        self._fit = (self._weights @ self._columns(self._h)).reshape(1, -1)
        if fixed is not None:
            self._fit = self._fit + fixed.cast(np.float64)
        return self._fit

    def screen(self, row: Tensor, weight: Tensor) -> Tensor:
        """Whether a row of this weight is to be learned."""
        least, state = self._plan.outlier_gate.least_width[self._plan.screened], self._guards
        offered = (weight > 0) & (weight < 1e15)
        good = guards.judge(state, "row", row.cast(np.float64), least, offered)
        state.set("skipped", state["skipped"] + 1, ~good & ~(abs(weight) < 1e-30))
        return good

    def learn(self, row: Tensor, weight: Tensor, good: Tensor, tau: Any = None) -> None:
        """Learn the row that `predict` saw: its inputs, then the true outputs. Arms give `tau`."""
        plan, state, root, weights = self._plan, self._guards, self._root, self._weights
        row, weight = row.cast(np.float64), good.choose(weight.cast(np.float64), 1)
        error, memory = row[plan.network.n_inputs :] - self._fit, weight * 0 + plan.memory
        if plan.kind == "arm":  # which counts its memory, and weighs its samples, in seconds
            sample = join([row[: self._count], tau.cast(np.float64)])
            good, weights = self._review(sample, error, weight, good)
            memory = plan.memory / weight / (state["changed"] * (HASTE - 1) + 1)
            memory = memory.at_least(self._size / 6)
        state.set("learned", state["learned"] + 1, good)
        h, error, memory = good.choose(self._h, 0), good.choose(error, 0), memory.at_least(2)
        at_rest = guards.watch(plan, state, row, memory, good) if len(plan.watched) else None
        moving = (good if at_rest is None else good & (at_rest < 0.5)).cast(np.float64)
        if plan.forgets:
            root = root * (moving / memory + 1).apply("Sqrt")
        root, gain, spread = self._sweep(root, h, weight * moving)
        step = gain * (weight / (spread * weight + 1))
        if at_rest is not None:
            held = self._hold_still(gain, spread, weight, memory, at_rest, good)
            step = (at_rest < 0.5).choose(step, held)
        if plan.forgets:
            root = self._restore_prior(root, memory, moving)
        weights = weights + self._columns(error) * step
        for name, value in ("weights", weights), ("root", root):
            self._graph.output(f"next_{name}", value, self._graph.initial[name].shape)
        state.close()

    def _review(
        self, sample: Tensor, error: Tensor, period: Tensor, good: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Whether an arm learns the row, and the weights from which it goes on."""
        state, weights = self._guards, self._weights
        before = self._rows(state["before"])
        gained = ((weights - before) @ self._columns(self._h)).reshape(1, -1)
        errors = join([error, error + gained])
        good, back, keep = arm_guard.review(self._plan, state, sample, errors, period, good)
        state.set("before", weights.reshape(1, -1), keep)
        return good, back.choose(before, weights)

    def _columns(self, flat: Tensor) -> Tensor:
        return flat.reshape(self._count, -1, 1)

    def _rows(self, flat: Tensor) -> Tensor:
        return flat.reshape(self._count, 1, -1)

    def _sweep(self, root: Tensor, h: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The root after adding weight h h' to P's inverse, and P h and h' P h before that."""
        f = self._rows(h) @ root
        gain, spread = root @ self._columns(f), (f * f).sum(2)
        alpha = spread * weight + 1
        shrink = weight / (alpha + alpha.apply("Sqrt"))
        return root - gain * (f * shrink), self._rows(gain), spread

    def _hold_still(
        self,
        gain: Tensor,
        spread: Tensor,
        weight: Tensor,
        memory: Tensor,
        at_rest: Tensor,
        good: Any,
    ) -> Tensor:
        """At rest the weights move along one direction only, which noise cannot turn."""
        state, began = self._guards, good & (at_rest < 1.5)
        spread = spread.at_least(1e-200)
        state.set("direction", (gain / spread).reshape(1, -1), began)
        state.set("spread", spread.reshape(1, -1), began)
        share = weight / (1 / state["spread"].at_least(1e-200) + weight * at_rest)
        return self._rows(state["direction"]) * self._rows(share.at_least(1 / memory))

    def _restore_prior(self, root: Tensor, memory: Tensor, moving: Tensor) -> Tensor:
        """Cyclic resetting, on the schedule of `edgeelm.kernels.rls.ud_factor.cyclic_reset`."""
        plan, state = self._plan, self._guards
        sizes = np.array(plan.n_learned, float)
        priors = _stacked([block.prior for block in plan.network.blocks])[:, None]
        cycle = (memory * 6).at_most(8 * sizes)
        state.set("due", state["due"] + moving * sizes / cycle)
        for _ in range(1 if plan.kind == "arm" else math.ceil(self._size / (6 * plan.memory))):
            now = (~(state["due"] < 1)).cast(np.float64)
            axis = (abs(self._rows(state["axis"]) - np.arange(self._size)) < 0.5).cast(np.float64)
            weight = (axis * priors).sum(2) * self._rows(now * cycle / memory)
            root = self._sweep(root, axis, weight)[0]
            following = state["axis"] + now
            state.set("axis", (following < sizes).choose(following, 0))
            state.set("due", state["due"] - now)
        return root
