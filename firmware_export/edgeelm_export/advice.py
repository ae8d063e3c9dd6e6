"""What the user of a C export should be told about it."""

from collections.abc import Iterator
from typing import Any

from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c.avr import BOARDS
from edgeelm_export.c.build import Build, Target
from edgeelm_export.c.footprint import Footprint


def advice(model: Any, any_arduino: bool) -> Iterator[str]:
    """Its units, and for `any_arduino`, the boards that it does not fit."""
    plan = Blueprint.of(model)
    if plan.kind == "arm":
        parts = plan.inputs[: len(plan.outputs)], plan.outputs
        q, tau = (" or ".join(dict.fromkeys(signal.unit for signal in part)) for part in parts)
        yield f"The C takes positions in {q} and torques in {tau}, whatever the log held."
    if left_off := getattr(model, "left_off_boards", ()):
        faults = " A simpler guard withholds pushes and sensor faults." * ("supervisor" in left_off)
        yield f"To fit, the C goes without: {', '.join(left_off)}.{faults}"
    size = Footprint(Build(plan, Target()))
    if any_arduino and (small := [k for k, board in BOARDS.items() if not size.fits(board)]):
        yield f"It is too large for: {', '.join(small)}. To make it fit, add --board {small[0]}."
