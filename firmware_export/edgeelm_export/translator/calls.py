"""Translate calls: of other routines, of libm, and of the vector intrinsics, one lane wide."""

import ast
import functools
import math
from typing import Any

import numpy as np

from edgeelm.kernels.runtime import simd
from edgeelm_export.translator import code as c
from edgeelm_export.translator.code import Code, Pointer, Refusal, combined, truth, widest
from edgeelm_export.translator.expressions import Expressions, folded

_NAMES = "sqrt exp expm1 log log1p sin cos tan tanh floor ceil hypot copysign"
_LIBM = {getattr(module, name): name for name in _NAMES.split() for module in (np, math)}
_LIBM |= {np.arctan2: "atan2", np.arctan: "atan", math.atan2: "atan2", math.atan: "atan"}
_TESTS = {getattr(m, name): name for name in ("isnan", "isinf", "isfinite") for m in (np, math)}


class Calls(Expressions):
    def of_Call(self, node: ast.Call) -> Code:
        called: Any = self.global_object(node.func)
        if node.keywords or not callable(called):
            raise Refusal(f"`{ast.unparse(node.func)}` must be a function, with no keywords")
        x = [self.value(argument) for argument in node.args]
        if hasattr(called, "py_func") or getattr(called, "__module__", "").startswith(
            "edgeelm_export."
        ):
            return self.program.call(self, getattr(called, "py_func", called), x)
        if called in _LIBM:
            value = folded(getattr(math, _LIBM[called]), *x)
            return self.libm(_LIBM[called], *x) if value is None else self.constant(float(value))
        if called in _TESTS:
            return self.call(f"is_{_TESTS[called][2:]}", c.BOOL, *x)
        if called in (min, max):
            return functools.reduce(functools.partial(self._extreme, called), x)
        if called in (abs, np.abs):
            kind = widest(x[0].type, c.INT)
            code = self.libm("fabs", *x) if kind == c.REAL else self.call(f"abs_{kind}", kind, *x)
            return code._replace(value=folded(abs, *x))
        one = self.constant(1)
        forms = {
            int: lambda a: self._whole(a),
            float: self.real,
            bool: truth,
            np.bool_: truth,
            len: lambda a: self.constant(len(a.type)),
            np.rint: lambda a: self.call("nearest_whole", c.REAL, a),
            np.sign: lambda a: self.call("sign_of", c.REAL, a),
            simd.lanes: lambda _: one,
            simd.is_double: lambda _: self.constant(self.program.real == "double"),
            simd.shift: self._shifted,
            simd.load: self.item,
            simd.load_doubles: self.item,
            simd.preceding: lambda a, _: a,
            simd.running_sums: functools.partial(self.binary, ast.Add),
            simd.last_lane: lambda a: a,
            simd.splat: lambda _, a: self.real(a),
            simd.total: lambda a: a,
            simd.vectors: lambda a: a,
            simd.is_positive: lambda a: self.real(self.binary(ast.Gt, a, self.constant(0))),
            simd.fma: lambda a, b, rest: self.binary(ast.Add, self.binary(ast.Mult, a, b), rest),
            simd.maximum: lambda a, b: self._extreme(max, b, a),
            simd.minimum: lambda a, b: self._extreme(min, b, a),
            simd.shift_bits: lambda a, b: self.call("shift_bits", c.REAL, a, b),
        }
        if called not in forms:
            raise Refusal(f"`{ast.unparse(node.func)}` is outside the subset")
        return forms[called](*x)  # type: ignore[operator]

    def _extreme(self, which: Any, a: Code, b: Code) -> Code:
        kind = widest(a.type, b.type, c.INT)
        return self.call(f"{which.__name__}_{kind}", kind, a, b, value=folded(which, a, b))

    def _whole(self, a: Code) -> Code:
        if a.value is not None and math.isfinite(a.value):
            return self.constant(int(a.value))
        return self.call("truncated", c.COUNT, a) if a.type == c.REAL else a

    def _shifted(self, start: Code, count: Code) -> Code:
        if not isinstance(start.type, Pointer) or count.type == c.REAL:
            raise Refusal("`shift` takes a pointer and an integer")
        code = f"{start.within(c.SUM)} + {count.within(c.PRODUCT)}"
        return combined(code, start.type, c.SUM, [start, count])
