"""One model, laid out for a board and translated."""

import ctypes
import re
from functools import cached_property
from typing import Any

import numpy as np

from edgeelm.kernels.runtime.structs import one_lane
from edgeelm.models.base import rebuild
from edgeelm_export import text
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c import plant_calls
from edgeelm_export.translator.layout import c_struct
from edgeelm_export.translator.program import Program


class Build:
    """`real` is "float" or "double", and `small` is for an 8-bit AVR."""

    def __init__(
        self, plan: Blueprint, name: str = "model", real: str = "float", small: bool = False
    ) -> None:
        self.plan, self.name, self.real, self.small = plan, name, real, small
        self.wide = real == "float" and plan.input_type is np.float64
        self.origin = plan.network.centre * self.wide
        content = plan.copy().model.snapshot()
        with one_lane():
            self.board = plant_calls.PlantBoard(rebuild(content), self.origin)
        self.calls: dict[str, Any] = plant_calls.NARX if plan.kind == "narx" else plant_calls.STATIC
        self.learner = self.board.learner
        # Release 0.2 laid `learned` out in another way, under the model's own fingerprint.
        self.board.fingerprint = self.fingerprint = (plan.fingerprint + 1) % 2**32

    @cached_property
    def learned(self) -> dict[Any, tuple[str, str]]:
        """The fields that make up the C struct `learned`."""
        homes: Any = {(self.board, "fingerprint"): ("learned", "fingerprint")}
        blocks, factors = self.learner.network.blocks, self.learner.factors
        for structs, field in (blocks, "weights"), (factors, "diagonal"), (factors, "panels"):
            homes |= {(s, field): ("learned", f"{field}_{i}") for i, s in enumerate(structs)}
        return homes

    @cached_property
    def program(self) -> Program:
        prefix = "private" if self.wide else self.name
        return Program(
            self.board,
            {f"{prefix}_{name}": call for name, call in self.calls.items()},
            self.real,
            public=[*self.learned, *((self.board, field) for field in self.board.describe())],
            homes=self.learned,
        )

    @cached_property
    def parts(self) -> dict[str, Any]:
        return self.program.parts()

    @property
    def prototypes(self) -> list[str]:
        lines = []
        for name, function in zip(self.calls, self.program.entries.values(), strict=True):
            line = self.program.signature(function, f"{self.name}_{name}")
            line = line.replace("real *x", "double *x") if self.wide else line
            line = re.sub(r"\breal\b", self.real, line.replace("(state", f"({self.name}_state"))
            lines.append(f"{text.block_comment(function.doc or '', '/**')}\n{text.folded(line)};")
        return lines

    def state_type(self, avr: bool = False) -> Any:
        """The C state as a ctypes Structure."""
        return c_struct(self.program.members, avr)

    @property
    def state_bytes(self) -> int:
        return ctypes.sizeof(self.state_type(self.small))

    @property
    def table_bytes(self) -> int:
        sizes = {"int16_t": 2, "float": 4, "double": 8}
        total = sum(sizes[element] * len(values) for _, element, values in self.parts["tables"])
        total += sum(sizes[self.real] * len(values) for *_, values in self.parts["constants"])
        total += sum(sizes[self.real] * np.size(rows) for *_, rows in self.parts["descriptors"])
        return total + 8 * len(self.origin) * self.wide

    @property
    def operations(self) -> int:
        """How many operators, subscripts and calls the code has: a measure of its size."""
        code = "".join(self.parts["functions"] + self.parts["starts"])
        return len(re.findall(r" [-+*/<>=&|!?]+ |\w[\[(]", re.sub(r"(?s)/\*.*?\*/", "", code)))
