"""A C expression, with its type, its value if that is known, and what it needs to be emitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from edgeelm.kernels.runtime.structs import Struct

# INT is for sizes and indices. What kernels count for ever is a COUNT, as wide as Numba's.
NUMBERS = BOOL, INT, COUNT, REAL = "bool", "int", "int64_t", "real"
VOID, INDEX_ELEMENT = "void", "int16_t"
ROM, GIVEN, RAM = "ROM ", "const ", ""  # where a pointer points: flash, the caller's input, state
TERNARY, LOGICAL, BITWISE, COMPARISON, SUM, PRODUCT, UNARY, ATOM = range(8)  # C's precedence
READS, WRITES, STATE = ("reads",), ("writes",), ("local", "*model")

Place = tuple[Struct, str]  # one field of one struct
Need = tuple[Any, ...]


class Refusal(Exception):
    """Python that has no faithful translation. The message gets its file and line on the way up."""


@dataclass(frozen=True)
class Pointer:
    """`origins` are the arrays that it may point into; None stands for the caller's."""

    element: str
    space: str
    origins: frozenset[Place | None]


@dataclass(frozen=True)
class Handle:
    """One of `members`. With `lists`, it is the first item of one of those lists."""

    cls: type[Struct]
    members: frozenset[Struct]
    lists: frozenset[Place] | None = None


class Code(NamedTuple):
    text: str
    type: Any  # one of NUMBERS, a Pointer, a Handle, or a tuple of types
    rank: int = ATOM
    value: Any = None
    needs: frozenset[Need] = frozenset()
    parts: tuple["Code", ...] = ()  # of a tuple that is written out
    outcome: bool | None = None  # of a test that must still be evaluated, for what it writes

    def within(self, rank: int) -> str:
        return self.text if self.rank >= rank else f"({self.text})"

    def needing(self, *needs: Need) -> "Code":
        return Code(*self[:4], self.needs.union(needs), *self[5:])  # `_replace` is slow


def combined(text: str, kind: Any, rank: int, operands: Sequence[Code], value: Any = None) -> Code:
    """An expression whose operands C may evaluate in any order."""
    needs = frozenset().union(*(operand.needs for operand in operands))
    if WRITES in needs and sum(bool(x.needs & {READS, WRITES}) for x in operands) > 1:
        needs |= {("refusal", "a call that writes stands beside a read; C gives them no order")}
    known = value is not None and WRITES not in needs and not math.isnan(value)
    return Code(text, kind, rank, value if known else None, needs)


def widest(*kinds: Any) -> Any:
    """The one type that holds them all."""
    first = kinds[0]
    if len(kinds) == 2 and first is kinds[1] and first in NUMBERS:  # the usual case
        return first
    if all(kind in NUMBERS for kind in kinds):
        return max(kinds, key=NUMBERS.index)
    if all(isinstance(kind, tuple) and len(kind) == len(first) for kind in kinds):
        return tuple(map(widest, *kinds))
    if all(isinstance(kind, Pointer) and kind.element == first.element for kind in kinds):
        space = min((kind.space for kind in kinds), key=[GIVEN, RAM, ROM].index)
        return Pointer(first.element, space, frozenset().union(*(k.origins for k in kinds)))
    if all(isinstance(kind, Handle) and kind.cls is first.cls for kind in kinds):
        lists = first.lists and frozenset().union(*(kind.lists for kind in kinds))
        return replace(first, members=frozenset().union(*(k.members for k in kinds)), lists=lists)
    raise Refusal("one name or expression has two types")


def truth(code: Code) -> Code:
    if code.type == BOOL:
        return code
    if code.type not in NUMBERS:
        raise Refusal("only a number is true or false")
    value = None if code.value is None else bool(code.value)
    return Code(f"{code.within(SUM)} != 0", BOOL, COMPARISON, value, code.needs)
