"""Translate expressions. Nothing here emits: a `Code` only lists what it would need."""

import ast
import inspect
import math
import operator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from edgeelm_export import text
from edgeelm_export.translator import code as c
from edgeelm_export.translator.code import Code, Handle, Pointer, Refusal, combined, truth, widest
from edgeelm_export.translator.layout import declared, snake_case

OPERATORS: dict[type, tuple[str, int, Any]] = {
    ast.Mult: ("*", c.PRODUCT, operator.mul),
    ast.Div: ("/", c.PRODUCT, operator.truediv),
    ast.Add: ("+", c.SUM, operator.add),
    ast.Sub: ("-", c.SUM, operator.sub),
    ast.RShift: (">>", c.BITWISE, operator.rshift),
    ast.BitAnd: ("&", c.BITWISE, operator.and_),
    ast.BitOr: ("|", c.BITWISE, operator.or_),
    ast.Lt: ("<", c.COMPARISON, operator.lt),
    ast.LtE: ("<=", c.COMPARISON, operator.le),
    ast.Gt: (">", c.COMPARISON, operator.gt),
    ast.GtE: (">=", c.COMPARISON, operator.ge),
    ast.Eq: ("==", c.COMPARISON, operator.eq),
    ast.NotEq: ("!=", c.COMPARISON, operator.ne),
    # C rounds these towards zero, or lacks them, so they are functions of the prelude.
    ast.FloorDiv: ("quotient", c.ATOM, operator.floordiv),
    ast.Mod: ("modulo", c.ATOM, operator.mod),
    ast.Pow: ("pow", c.ATOM, operator.pow),
}


def folded(function: Any, *operands: Code) -> Any:
    """The result, if all operands are known."""
    with suppress(ArithmeticError, ValueError):
        if all(operand.value is not None for operand in operands):
            return function(*(operand.value for operand in operands))
    return None


class Expressions:
    """The half of a `Function` that reads."""

    program: Any  # the `Program`, which imports this
    scope: dict[str, Any]
    module: str
    locals: set[str]
    spent: set[str]  # loop variables after their loop, where C and Python disagree
    unrolled: dict[str, int]  # and those of the loops that are being written out

    def value(self, node: ast.expr) -> Code:
        if (known := self.global_object(node)) is not None:
            name = node.id if isinstance(node, ast.Name) else node.attr  # type: ignore[attr-defined]
            return self.constant(known, f"{self.module}_{name}" if name.isupper() else None)
        if not hasattr(self, method := f"of_{type(node).__name__}"):
            raise Refusal(f"`{ast.unparse(node)}` is outside the subset")
        return getattr(self, method)(node)

    def condition(self, node: ast.expr) -> Code:
        if isinstance(node, ast.BoolOp):
            return self.logic(isinstance(node.op, ast.And), map(self.condition, node.values))
        return truth(self.value(node))

    def global_object(self, node: ast.expr) -> Any:
        """What a name such as `np.sqrt` stands for, unless it is local."""
        if isinstance(node, ast.Attribute):
            owner = self.global_object(node.value)
            return getattr(owner, node.attr, None) if inspect.ismodule(owner) else None
        is_global = isinstance(node, ast.Name) and node.id not in self.locals
        return self.scope.get(node.id) if is_global else None  # type: ignore[attr-defined]

    def constant(self, value: Any, name: str | None = None) -> Code:
        program = self.program
        if isinstance(value, tuple):
            return self.pack([self.constant(item) for item in value])
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, int | float):
            raise Refusal(f"a {type(value).__name__} is outside the subset")
        kind = {bool: c.BOOL, float: c.REAL}.get(
            type(value), c.INT if abs(value) < 2**15 else c.COUNT
        )
        if program.real == "float" and 0 < abs(value) < math.inf and not 1e-37 < abs(value) < 1e38:
            return Code("0", kind).needing(("refusal", f"float32 cannot hold {value!r}"))
        literal = text.literal(value, program.real)
        code = combined(literal, kind, c.UNARY if value < 0 else c.ATOM, [], value)
        if name is None:
            return code
        macro = program.unique(name.replace("__", "_").upper(), literal)
        return Code(macro, kind, c.ATOM, code.value).needing(("macro", macro, code.within(c.ATOM)))

    def variable(self, name: str) -> Code:
        fact = self.program.recall(("local", self, name))
        if fact is None or name in self.spent:
            raise Refusal(f"`{name}` is read after its loop, or before it is set")
        kind, value = fact
        return Code(text.identifier(name), kind, c.ATOM, value).needing(("local", name))

    def pack(self, parts: list[Code], kind: Any = None) -> Code:
        kind = kind or tuple(part.type for part in parts)
        parts = list(map(self.converted, parts, kind))
        call = (
            f"make_{self.program.layout.spelled(kind).strip()}({', '.join(p.text for p in parts)})"
        )
        return (
            combined(call, kind, c.ATOM, parts).needing(("tuple", kind))._replace(parts=(*parts,))
        )

    def converted(self, code: Code, kind: Any) -> Code:
        """For a place of a wider type. C converts numbers itself."""
        spelled = self.program.layout.spelled
        if not isinstance(kind, tuple) or spelled(code.type) == spelled(kind):
            return code
        if code.parts:
            return self.pack(list(code.parts), kind)
        return code.needing(("refusal", "a tuple has integers here and floats elsewhere"))

    def of_Constant(self, node: ast.Constant) -> Code:
        return self.constant(node.value)

    def of_Name(self, node: ast.Name) -> Code:
        known = self.unrolled.get(node.id)
        return self.variable(node.id) if known is None else self.constant(known)

    def of_Tuple(self, node: ast.Tuple) -> Code:
        return self.pack([self.value(item) for item in node.elts])

    def of_Attribute(self, node: ast.Attribute) -> Code:
        return self.field(self.value(node.value), node.attr)

    def field(self, owner: Code, name: str) -> Code:
        """A field is in the state if a kernel writes it, in any of the structs `owner` may be."""
        if not isinstance(owner.type, Handle) or owner.type.lists is not None:
            raise Refusal(f"only a Struct has a field `{name}`")
        program, layout, cls = self.program, self.program.layout, owner.type.cls
        structs = [s for s in layout.instances[cls] if s in owner.type.members]
        places, kind = [(s, name) for s in structs if hasattr(s, name)], declared(cls, name)
        if not places or len(places) < len(structs):
            return Code("0", kind).needing(("refusal", f"{cls.__name__}.{name} is not set"))
        values = [getattr(*place) for place in places]
        if isinstance(kind, Pointer):
            kind = replace(kind, origins=frozenset(places))
        elif isinstance(kind, Handle):
            members = frozenset(values if kind.lists is None else [s for v in values for s in v])
            kind = Handle(kind.cls, members, None if kind.lists is None else frozenset(places))

        if any(program.recall(("written", place)) for place in places):
            program.note_written(places)
            needs: list[Any] = [c.STATE, *(("state", place) for place in places)]
            if isinstance(kind, Pointer):
                kind = replace(kind, space=c.RAM)
            else:
                kind = declared(*places[0])
                needs += [c.READS, *(("read", place) for place in places)]
            if len(places) == 1:
                return Code("model->" + ".".join(layout.path(places[0])), kind).needing(*needs)
            form = "ARRAY" if isinstance(kind, Pointer) else "FIELD"
            offset = f"{getattr(kind, 'element', kind)}, {owner.within(c.ATOM)}->{name}_at"
            return Code(f"{form}({offset})", kind).needing(
                *needs, *owner.needs, ("offset", cls, name)
            )

        if kind in c.NUMBERS and len(set(values)) == 1:
            alike = len({getattr(s, name) for s in layout.instances[cls]}) == 1
            return self.constant(values[0], f"{snake_case(cls)}_{name}" if alike else None)
        needs = [("table", place) for place in places if isinstance(kind, Pointer)]
        needs += [("descriptors", kind.cls)] if isinstance(kind, Handle) else []
        if len(places) > 1:
            kind = layout.setting_type(cls, name) if kind in c.NUMBERS else kind
            code = Code(f"{owner.within(c.ATOM)}->{text.identifier(name)}", kind)
            return code.needing(*needs, *owner.needs, ("setting", cls, name))
        if isinstance(kind, Pointer):
            return Code(layout.table_name(places[0]), kind).needing(*needs)
        first = values[0] if kind.lists is None else next(iter(values[0]), None)
        return Code(layout.descriptor(first) if first else "0", kind, c.UNARY).needing(*needs)

    def of_Subscript(self, node: ast.Subscript) -> Code:
        index = self.value(node.slice)
        return self.item(self.value(node.value), index, node.value)

    def item(self, owner: Code, index: Code, source: ast.expr | None = None) -> Code:
        kind = owner.type
        if index.type not in (c.BOOL, c.INT, c.COUNT):
            raise Refusal("an index must be an integer")
        if isinstance(kind, Pointer):
            element = c.REAL if kind.element == c.REAL else c.INT
            code = combined(
                f"{owner.within(c.ATOM)}[{index.text}]", element, c.ATOM, [owner, index]
            )
            reads = [("read", place) for place in kind.origins] + [c.READS]
            return code if kind.space == c.ROM else code.needing(*reads)
        if isinstance(kind, Handle) and kind.lists is not None:
            members = kind.members
            if index.value is not None:
                rows = [getattr(*place)[index.value : index.value + 1] for place in kind.lists]
                members = frozenset(struct for row in rows for struct in row)
            address = f"{owner.within(c.SUM)} + {index.within(c.PRODUCT)}"
            return combined(address, Handle(kind.cls, members), c.SUM, [owner, index])
        if not isinstance(kind, tuple):
            raise Refusal("only an array, a list or a tuple has items")
        if index.value is not None and owner.parts:
            return owner.parts[index.value]
        if index.value is not None:
            i = range(len(kind))[index.value]
            member = f"at[{i}]" if self.program.layout.is_array(kind) else f"at{i}"
            return combined(f"{owner.within(c.ATOM)}.{member}", kind[i], c.ATOM, [owner])
        if source and isinstance(values := self.global_object(source), tuple):
            name = self.program.unique(f"{self.module}_{ast.unparse(source)}".upper(), values)
            need = "constants", name, widest(*kind), tuple(part.text for part in owner.parts)
            refusals = [need for need in owner.needs if need[0] == "refusal"]
            return Code(f"{name}[{index.text}]", need[2]).needing(need, *index.needs, *refusals)
        if not self.program.layout.is_array(kind):
            raise Refusal("a tuple of mixed types needs a constant index")
        return combined(
            f"{owner.within(c.ATOM)}.at[{index.text}]", widest(*kind), c.ATOM, [owner, index]
        )

    def of_UnaryOp(self, node: ast.UnaryOp) -> Code:
        if isinstance(node.op, ast.Not):
            x = self.condition(node.operand)
            return combined("!" + x.within(c.ATOM), c.BOOL, c.UNARY, [x], folded(operator.not_, x))
        if not isinstance(node.op, ast.USub):
            raise Refusal(f"`{ast.unparse(node)}` is outside the subset")
        x = self.value(node.operand)
        kind = widest(x.type, c.INT)
        return combined("-" + x.within(c.ATOM), kind, c.UNARY, [x], folded(operator.neg, x))

    def of_BinOp(self, node: ast.BinOp) -> Code:
        return self.binary(type(node.op), self.value(node.left), self.value(node.right))

    def binary(self, op: type, a: Code, b: Code) -> Code:
        if op not in OPERATORS or a.type not in c.NUMBERS or b.type not in c.NUMBERS:
            raise Refusal(f"{op.__name__} of these operands is outside the subset")
        (sign, rank, function), kind = OPERATORS[op], widest(a.type, b.type)
        value = folded(function, a, b)
        if rank == c.BITWISE and kind == c.REAL:
            raise Refusal("a float has no bits")
        if rank == c.COMPARISON:
            if a.type == c.BOOL and op is ast.NotEq and b.value == 0:
                return a
            code = f"{a.within(c.SUM)} {sign} {b.within(c.SUM)}"
            return combined(code, c.BOOL, rank, [a, b], value)
        if rank == c.BITWISE:
            return combined(
                f"{a.within(c.UNARY)} {sign} {b.within(c.UNARY)}", kind, rank, [a, b], value
            )
        kind = widest(kind, c.INT)
        if op is ast.Mult and kind != c.REAL and 0 in (a.value, b.value):
            value = 0
        if value is not None and (rank == c.ATOM or (kind != c.REAL and abs(value) >= 2**15)):
            return self.constant(value)
        if op is ast.Pow and kind != c.REAL:
            if b.value != 2:
                raise Refusal("an integer may only be squared")
            return self.binary(ast.Mult, a, a)
        if op is ast.Pow:
            return self.call("squared", c.REAL, a) if b.value == 2 else self.libm("pow", a, b)
        if rank == c.ATOM:
            return self.call(f"{sign}_{kind}", kind, a, b)
        if op is ast.Div and kind != c.REAL:
            a, kind = self.real(a), c.REAL
        return combined(f"{a.within(rank)} {sign} {b.within(rank + 1)}", kind, rank, [a, b], value)

    def real(self, x: Code) -> Code:
        if x.type == c.REAL:
            return x
        if x.text.isdigit():
            return self.constant(float(x.text))
        return combined(f"(real){x.within(c.UNARY)}", c.REAL, c.UNARY, [x], folded(float, x))

    def call(self, name: str, kind: Any, *operands: Code, value: Any = None) -> Code:
        """Of a function in the prelude or in libm."""
        code = f"{name}({', '.join(operand.text for operand in operands)})"
        return combined(code, kind, c.ATOM, operands, value)

    def libm(self, name: str, *operands: Code) -> Code:
        return self.call(name + "f" * (self.program.real == "float"), c.REAL, *operands)

    def of_Compare(self, node: ast.Compare) -> Code:
        left = self.value(node.left)
        if isinstance(left.type, Pointer) and ast.unparse(node).endswith(" None"):
            sign = "==" if isinstance(node.ops[0], ast.Is) else "!="
            return combined(f"{left.text} {sign} NULL", c.BOOL, c.COMPARISON, [left])
        values = [left, *map(self.value, node.comparators)]
        if any(c.WRITES in middle.needs for middle in values[1:-1]):
            raise Refusal("C would make this call twice")
        return self.logic(True, map(self.binary, map(type, node.ops), values, values[1:]))

    def logic(self, is_and: bool, tests: Any) -> Code:
        """Takes from `tests` only those that Python would evaluate."""
        kept: list[Code] = []
        for test in tests:
            if test.value is None:
                kept.append(test)
            elif bool(test.value) != is_and:
                if not any(c.WRITES in each.needs for each in kept):
                    return self.constant(not is_and)
                settled = self.constant(not is_and)._replace(value=None)
                return self.logic(is_and, [*kept, settled])._replace(outcome=not is_and)
        if len(kept) < 2:
            return kept[0] if kept else self.constant(is_and)
        code = (" && " if is_and else " || ").join(test.within(c.COMPARISON) for test in kept)
        return Code(code, c.BOOL, c.LOGICAL).needing(*(n for test in kept for n in test.needs))

    def of_BoolOp(self, node: ast.BoolOp) -> Code:
        is_and, values = isinstance(node.op, ast.And), []
        for item in node.values:
            values.append(last := self.value(item))
            if last.value is not None and bool(last.value) != is_and:
                break
        if all(value.type == c.BOOL for value in values):
            return self.logic(is_and, values)
        for first in values[-2::-1]:  # as in `gain or 1.0`
            if c.WRITES in first.needs:
                raise Refusal("C would make this call twice")
            last = self.choice(truth(first), *((last, first) if is_and else (first, last)))
        return last

    def of_IfExp(self, node: ast.IfExp) -> Code:
        test = self.condition(node.test)
        if test.value is not None:
            return self.value(node.body if test.value else node.orelse)
        return self.choice(test, self.value(node.body), self.value(node.orelse))

    def choice(self, test: Code, a: Code, b: Code) -> Code:
        if test.value is not None:
            return a if test.value else b
        kind = self.program.unified(a.type, b.type)
        a, b = self.converted(a, kind), self.converted(b, kind)
        code = f"{test.within(c.LOGICAL)} ? {a.within(c.LOGICAL)} : {b.within(c.LOGICAL)}"
        return Code(code, kind, c.TERNARY).needing(*test.needs, *a.needs, *b.needs)
