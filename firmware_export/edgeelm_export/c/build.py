"""One model, laid out for a board and translated."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from edgeelm.errors import ExportError
from edgeelm.kernels.arm.savitzky_golay import MOST_REACH
from edgeelm.kernels.runtime.structs import one_lane
from edgeelm.models.base import rebuild
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c import avr
from edgeelm_export.c.arm_calls import ArmBoard
from edgeelm_export.c.plant_calls import PlantBoard
from edgeelm_export.translator.layout import StateLayout, c_struct
from edgeelm_export.translator.program import Program

_USUAL_RATE = 1000.0  # a window has room for a loop this fast, or for the log's if faster [Hz]
_TAKEN = "replay self_test private math string stdio stdlib stdint stddef stdbool ctype"


@dataclass(frozen=True)
class Target:
    """The options of a C export, as `edgeelm_export.export` describes them."""

    name: str = "model"
    board: str | None = None
    double: bool = False
    rate: float | None = None
    adds_gravity: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z]\w{0,30}", self.name, re.ASCII) or (
            self.name.lower() in _TAKEN.split()
        ):
            raise ExportError(
                f"{self.name!r} cannot name a C model. Use a word of your own, of up to 31 "
                "letters, digits and underscores."
            )
        if self.board is not None and avr.find(self.board) and self.double:
            raise ExportError(f"The {self.board} has no double precision. Leave that option out.")
        if self.rate is not None and not 0 < self.rate < np.inf:
            raise ExportError(f"The rate must be a positive number of hertz, not {self.rate}.")

    @property
    def real(self) -> str:
        return "double" if self.double else "float"

    @property
    def small(self) -> bool:
        return self.board is not None


class Build:
    """Nothing is translated until it is asked for.

    Sizing the state needs no translation beside a build `like` this one but for its nodes.
    """

    def __init__(self, plan: Blueprint, target: Target, like: "Build | None" = None) -> None:
        self.plan, self.target, self._like = plan, target, like
        self.wide = not target.double and plan.input_type is np.float64
        self.origin = plan.network.centre * self.wide
        # Release 0.2 laid `learned` out in another way, under the model's own fingerprint.
        self.fingerprint = (plan.fingerprint + 1) % 2**32

    @property
    def half_window(self) -> float:
        """Seconds, for the signals that the arm was learned from."""
        return self.plan.half_windows[self.plan.model.core.window.has_speed]

    @property
    def rate(self) -> float:
        """Of an arm's fastest loop [Hz]."""
        rate = max(1 / max(self.plan.model.core.window.period, 1e-9), _USUAL_RATE)
        return self.target.rate or (1 / avr.ARM_PERIOD if self.target.small else rate)

    @property
    def most_reach(self) -> int:
        """How many samples an arm's window holds on each side. It also holds delayed torques."""
        reach = max(round(self.half_window * self.rate), 2)
        delayed = math.ceil((reach + self.plan.model.delay * self.rate) / 2)
        return min(max(reach, delayed), MOST_REACH)

    @cached_property
    def board(self) -> Any:
        content = self.plan.copy().model.snapshot() | {"job": None}
        with one_lane():
            if self.plan.kind == "arm":
                board: Any = ArmBoard(rebuild(content), self.most_reach, self.target.adds_gravity)
                board.cautious = self.plan.cautious  # which a snapshot does not hold
            else:
                board = PlantBoard(rebuild(content), self.origin)
        board.fingerprint = self.fingerprint
        return board

    @property
    def learner(self) -> Any:
        return self.board.arm.dynamics.learner if self.plan.kind == "arm" else self.board.learner

    @cached_property
    def learned(self) -> dict[Any, tuple[str, str]]:
        """The fields that make up the C struct `learned`."""
        homes: Any = {(self.board, "fingerprint"): ("learned", "fingerprint")}
        factors = self.learner.factors
        blocks = self.learner.network.blocks[: len(factors)]
        for structs, field in (blocks, "weights"), (factors, "diagonal"), (factors, "panels"):
            homes |= {(s, field): ("learned", f"{field}_{i}") for i, s in enumerate(structs)}
        return homes

    @cached_property
    def program(self) -> Program:
        prefix = "private" if self.wide else self.target.name
        return Program(
            self.board,
            {f"{prefix}_{name}": call for name, call in self.board.calls().items()},
            self.target.real,
            public=[*self.learned, *((self.board, field) for field in self.board.describe())],
            homes=self.learned,
            replaced=getattr(self.board, "replaced", None),
            absent=[] if self.plan.kind == "arm" and self.plan.model.uses_prior else ["prior"],
            specialises=not self.target.small,
        )

    @cached_property
    def parts(self) -> dict[str, Any]:
        return self.program.parts()

    def state_type(self, avr: bool = False) -> Any:
        """The C state as a ctypes Structure."""
        if self._like is None:
            return c_struct(self.program.members, avr)
        known, layout = self._like.program, StateLayout(self.board, self.target.real, self.learned)
        own = {path: struct for struct, path in layout.paths.items()}
        places = [need[1] for need in known.needs if need[0] == "state"]
        needs = {("state", (own[known.layout.paths[struct]], field)) for struct, field in places}
        return c_struct(layout.members(needs), avr)
