"""Rows that the outlier gate released all at once, which wait to be learned in their order."""

from edgeelm.kernels.rls.outlier_gate import PATIENCE
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, padded, resident

# The gate holds back for as many steps as it releases rows, and each of those takes one from here.
SLOTS = PATIENCE + 2


class RowQueue(Struct):
    """A ring of `count` rows, the oldest in slot `first`."""

    stride: int
    rows: Doubles
    first: int
    count: int

    saved = ("rows", "first", "count")

    def __init__(self, width: int) -> None:
        super().__init__(stride=padded(width), rows=resident((SLOTS, width)))

    def limits(self) -> dict[str, int]:
        return {"first": SLOTS - 1, "count": SLOTS}


@routine
def put(queue: RowQueue, row: Doubles) -> None:
    copy(shift(queue.rows, (queue.first + queue.count) % SLOTS * queue.stride), row, queue.stride)
    queue.count += 1


@routine
def take(queue: RowQueue) -> Doubles:
    """The oldest row, which stays valid for the rest of the step."""
    row = shift(queue.rows, queue.first * queue.stride)
    queue.first, queue.count = (queue.first + 1) % SLOTS, queue.count - 1
    return row
