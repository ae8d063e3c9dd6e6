"""What the user of a C export should be told about it."""

from collections.abc import Iterator
from typing import Any

from edgeelm_export.avr import BOARDS
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.footprint import Footprint


def advice(model: Any, any_arduino: bool) -> Iterator[str]:
    """Its units, and for `any_arduino`, the boards that it does not fit."""
    plan = Blueprint.of(model)
    if plan.kind == "arm":
        parts = plan.inputs[: len(plan.outputs)], plan.outputs
        q, tau = (" or ".join(dict.fromkeys(signal.unit for signal in part)) for part in parts)
        yield f"The C takes positions in {q} and torques in {tau}, whatever the log held."
    if any_arduino and (small := [k for k, v in BOARDS.items() if not Footprint(plan).fits(v)]):
        yield f"It is too large for: {', '.join(small)}. To make it fit, add --board {small[0]}."
