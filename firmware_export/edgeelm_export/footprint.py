"""How much memory a model takes in C. Every number in its state is four bytes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import PLAYS
from edgeelm.kernels.arm.savitzky_golay import MOST_REACH
from edgeelm.models.arm.signals import Signals
from edgeelm.network.description import Layer
from edgeelm_export.avr import ARM_PERIOD, Board
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c.build import Build

GROUP = 8  # a dense layer's units are summed this many at a time
PIECES = 56  # of an arm's sigmoid
_USUAL_PERIOD = 1e-3  # the window has room for a loop this fast, or for the log's if faster [s]


def padded(layer: Layer) -> int:
    return layer.size + -layer.size % GROUP * layer.dense


@dataclass(frozen=True)
class Footprint:
    """Lengths of the C model's arrays, and its sizes in bytes. `small` is for an 8-bit AVR."""

    plan: Blueprint
    small: bool = False

    @cached_property
    def build(self) -> Build:
        return Build(self.plan, small=self.small)

    @property
    def learned(self) -> int:
        return sum(self.plan.n_learned)

    @property
    def weights(self) -> int:
        return sum(len(block.weights) * len(block.prior) for block in self.plan.network.blocks)

    @property
    def upper(self) -> int:
        return max(1, sum(size * (size - 1) // 2 for size in self.plan.n_learned))

    @property
    def values(self) -> int:
        network = self.plan.network
        sizes = [layer.size for layer in network.layers]
        starts = 1 + network.n_inputs + np.cumsum([0, *sizes])
        ends = [start + padded(layer) for start, layer in zip(starts, network.layers, strict=False)]
        return int(max(starts[-1], *ends, 0))

    @property
    def gathered(self) -> bool:
        """Whether the learned nodes need an array of their own."""
        blocks = self.plan.network.blocks
        return len(blocks) > 1 or not blocks[0].consecutive

    @property
    def screened(self) -> int:
        return len(self.plan.outlier_gate.low[self.plan.screened])

    @property
    def hysteresis(self) -> int:
        return len(PLAYS) * Signals(len(self.plan.outputs)).n_axes

    @property
    def ring_row(self) -> int:
        return len(self.plan.inputs) + 1

    @property
    def most_reach(self) -> int:
        period = max(min(self.plan.model.core.window.period, _USUAL_PERIOD), 1e-9)
        period = ARM_PERIOD if self.small else period
        return min(max(round(max(self.plan.half_windows) / period), 2), MOST_REACH)

    @property
    def fastest_rate(self) -> int:
        return round(self.most_reach / max(self.plan.half_windows))

    @property
    def state(self) -> int:
        plan, n = self.plan, len(self.plan.outputs)
        if plan.kind != "arm":
            return self.build.state_bytes
        words = 5 + self.weights + (2 + self.gathered) * self.learned + self.upper
        words += 2 * self.screened + self.values
        if plan.forgets:
            words += 1 + 2 * len(plan.n_learned)
        if len(plan.watched):
            words += 2 + 5 * len(plan.watched) + len(plan.n_learned)
        if plan.kind == "arm":
            words += 5 + 8 * n + self.weights  # caution
            words += 11 + 6 * n + 2 * self.hysteresis + (2 * self.most_reach + 1) * self.ring_row
        elif plan.kind == "narx":
            words += 5 + 2 * (len(plan.inputs) + n) + plan.network.n_inputs
        else:
            words += n
        return 4 * words

    @property
    def stack(self) -> int:
        """The arrays on the deepest path of calls, and an allowance for the compiler's own use."""
        n = len(self.plan.outputs)
        if self.plan.kind != "arm":
            return 256 + 4 * (self.plan.network.n_inputs + 3 * n)
        own, rigid = (200, 300 if n > 1 else 150) if self.small else (384, 400)
        rigid = rigid + 108 * n if self.plan.bodies else 0
        return own + 36 * n + rigid + 8 * (2 * self.most_reach + 1)

    @property
    def ram(self) -> int:
        return self.state + self.stack

    @property
    def tables(self) -> int:
        plan, network, n = self.plan, self.plan.network, len(self.plan.outputs)
        if plan.kind != "arm":
            return self.build.table_bytes
        total = 4 * (1 + self.weights + self.learned + self.upper + 3 * self.screened)
        total += 8 + 32 * len(network.blocks) + 6 * self.learned * self.gathered + 6 * n
        total += 10 * sum(b.weights[:, len(b.prior) :].size for b in network.blocks)
        for layer in network.layers:
            rows = 1 + len(layer.affine()[0])
            total += 4 * rows * padded(layer) if layer.dense else 10 * layer.size
        if plan.forgets:
            total += 4 * self.learned + 16 * len(plan.watched)
        if plan.kind == "arm":
            return int(
                total
                + 20
                + 16 * PIECES
                + 8 * n
                + n * (56 + 44 * len(plan.bodies)) * bool(plan.bodies)
            )
        return int(total + 12 * network.n_inputs + 8 * n)

    @property
    def instructions(self) -> int:
        """An estimate of the longest step on a Cortex-M4F, from counts under QEMU.

        An arm's step learns one sample, with derivatives, and gives the torque for another.
        """
        plan, network, n = self.plan, self.plan.network, len(self.plan.outputs)
        forward = 200 + 14 * network.n_inputs + 4 * self.weights + 14 * self.learned * self.gathered
        forward += 11 * sum(b.weights[:, len(b.prior) :].size for b in network.blocks)
        for layer in network.layers:
            forward += padded(layer) * (
                (28 if plan.kind == "arm" else 40) + 3 * len(layer.sources) if layer.dense else 23
            )
        sweeps = [6 * size**2 + 55 * size for size in plan.n_learned]
        learning = sum(sweeps) + 7 * self.weights + 45 * self.screened
        if plan.forgets:
            crowded = len(sweeps) / 8 if plan.kind == "arm" else plan.n_learned[0] / 6 / plan.memory
            learning += max(sweeps) * math.ceil(crowded) + 90 * len(plan.watched)
        if plan.kind != "arm":
            return forward + learning + 60 * network.n_inputs * (plan.kind == "narx")
        learning += 150 * n + 8 * self.weights  # caution
        forward += n * (400 + 200 * len(plan.bodies)) * bool(plan.bodies)
        return 2 * forward + learning + (2 * self.most_reach + 1) * (60 + 10 * n) + 200 * n

    @property
    def code(self) -> int:
        """A bound, for GCC: at -O2 on a Cortex-M4F, or at -Os with an AVR's float routines."""
        if self.plan.kind != "arm":
            return 500 + (14 if self.small else 6) * self.build.operations
        chained = bool(self.plan.bodies) and len(self.plan.outputs) > 1
        return 17_000 + 12_000 * chained if self.small else 11_000

    @property
    def avr_seconds(self) -> float:
        """An estimate of the longest step at 16 MHz, from times in simavr."""
        return self.instructions * (3e-6 if self.plan.kind == "arm" else 4e-6)

    def fits(self, board: Board) -> bool:
        return self.ram <= board.ram and self.tables + self.code <= board.flash
