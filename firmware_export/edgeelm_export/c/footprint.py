"""What a model's C costs in memory and in time."""

import math
import re
from ctypes import sizeof
from dataclasses import dataclass

import numpy as np

from edgeelm_export.c.avr import MOST_TABLES, Board
from edgeelm_export.c.build import Build

_BYTES = {"int16_t": 2, "float": 4, "double": 8}
_UNROLLED = 16  # GCC writes out a loop of up to so many turns


def _sweep(size: int) -> int:
    """Instructions for one Bierman update."""
    return 4 * size**2 + 100 * size + 100


@dataclass(frozen=True)
class Footprint:
    """Sizes are in bytes. Those of the state and the tables are exact, and the rest are bounds."""

    build: Build

    @property
    def state(self) -> int:
        return sizeof(self.build.state_type(avr=self.build.target.small))

    @property
    def stack(self) -> int:
        """The code has no array on the stack, and no recursion."""
        plan, target = self.build.plan, self.build.target
        if plan.kind != "arm":
            return (80 + len(plan.inputs) * self.build.wide) * _BYTES[target.real]
        supervised = "supervisor" not in plan.model.left_off_boards
        return (250 if supervised or not target.small else 90) * _BYTES[target.real]

    @property
    def ram(self) -> int:
        return self.state + self.stack

    @property
    def tables(self) -> int:
        parts, real = self.build.parts, _BYTES[self.build.target.real]
        total = sum(_BYTES[element] * len(values) for _, element, values in parts["tables"])
        total += real * sum(len(values) for *_, values in parts["constants"])
        total += real * sum(int(np.size(rows)) for *_, rows in parts["descriptors"])
        return total + 8 * len(self.build.origin) * self.build.wide

    @property
    def code(self) -> int:
        """For GCC: at -O3 on a Cortex-M4F, or at -Os with an AVR's float routines."""
        text = re.sub(r"(?s)/\*.*?\*/", "", "".join(self.build.parts["functions"]))
        operations = len(re.findall(r" [-+*/<>=&|!?]+ |\w[\[(]", text))
        operations += 2 * len(self.build.parts["starts"])
        operations += 700 * ("newton_euler" in text)  # its triples are three operations each
        return 500 + (14 if self.build.target.small else 16) * operations

    @property
    def instructions(self) -> int:
        """An estimate of the longest step in the Cortex-M4F firmware, from counts under QEMU.

        An arm's step judges and learns one sample, with derivatives, and compensates another.
        """
        plan, network, n = self.build.plan, self.build.plan.network, len(self.build.plan.outputs)
        small = self.build.target.small
        forward = 100 + (6 if plan.kind == "arm" else 20) * network.n_inputs
        for block in network.blocks:
            gathering = 6 if len(block.nodes) <= _UNROLLED and not small else 15
            forward += 60 + 5 * block.weights.size
            forward += gathering * len(block.nodes) * (not block.consecutive)
        for layer in network.layers:
            forward += layer.size * ((45 if small else 35) + 3 * len(layer.sources) * layer.dense)
        sweeps = [_sweep(size) for size in plan.n_learned]
        if plan.kind != "arm":
            resets = math.ceil(plan.n_learned[0] / 6 / plan.memory)
            learning = (1 + resets) * sweeps[0] + 5 * n * plan.n_learned[0] + 70 * len(plan.watched)
            return forward + learning + (45 + 60 * (plan.kind == "narx")) * (network.n_inputs + n)
        core, left_off = plan.model.core, plan.model.left_off_boards
        supervised, rigid = "supervisor" not in left_off, 650 * n * (plan.chain is not None)
        rigid = rigid if supervised or n > 1 else 100
        turns = min(core.most_turns, max(int(0.0101 * self.build.rate), 1))
        learning = (1 + plan.forgets) * sum(sorted(sweeps)[-math.ceil(n / turns) :])
        total = 2 * (forward + 200 * n + rigid) + 500 * n + learning + 16 * network.n_inputs
        total += (2 * self.build.most_reach + 1) * (60 + 17 * n)
        total += (1000 * n + 2000 + learning // 4) * ("compensator" not in left_off)
        if supervised:  # the search for a zero, or a payload's fit and the prediction after it
            links = core.payload.links * (plan.chain is not None)
            total += 1400 * n + 300 * n * links + sum(sweeps) // 4 + rigid
            largest = max(10 * links, core.supervisor.diagnosis.force.factor.size * (links > 0))
            searching, weighing = ((n + 1) * _sweep(size) // 2 for size in (n, largest))
            total += max(rigid + searching, forward + weighing)
        return total

    @property
    def avr_seconds(self) -> float:
        """An estimate of the longest step at 16 MHz, from times in simavr."""
        return self.instructions * (3.5e-6 if self.build.plan.kind == "arm" else 4.5e-6)

    def fits(self, board: Board) -> bool:
        flash = min(board.flash - self.code, MOST_TABLES)
        return self.ram <= board.ram and self.tables <= flash
