"""Explicit vectors for Numba, which LLVM lowers to AVX, AVX-512 or NEON.

Vectors support + - * / and take plain numbers on either side. Unlike `fastmath`, nothing here
lets the compiler assume that values are finite.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import lower_builtin, models, register_model, type_callable

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import ONE_LANE, Reals

Vector = Any
Lanes = Any  # a pointer to vectors
intrinsic: Any = numba.extending.intrinsic  # its own annotations describe the typer, not the call

_FEATURES = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
if _FEATURES is None:
    _FEATURES = codegen.get_host_cpu_features()
# On NEON, 32 bytes is a pair of registers, of which it has plenty.
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32


def lanes_for(dtype: Any) -> int:
    """What `lanes` will give in the kernels, for laying out an array."""
    return 1 if ONE_LANE.get() else VECTOR_BYTES // np.dtype(dtype).itemsize


class VectorType(types.Type):
    """One register's worth of float32 or float64."""

    def __init__(self, real: types.Float) -> None:
        self.real = real
        self.lanes = 8 * VECTOR_BYTES // real.bitwidth
        super().__init__(f"v{self.lanes}f{real.bitwidth}")


_DOUBLES = VectorType(types.float64)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.real).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    number = context.cast(builder, value, given, vector.real)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), vector.lanes)(None))


def _vector_among(*given: Any) -> VectorType | None:
    return next((each for each in given if isinstance(each, VectorType)), None)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = signature.return_type
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, vector, *(_broadcast(context, builder, *p, vector) for p in pairs))

    return lower


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    type_callable(symbol)(lambda context: lambda a, b: _vector_among(a, b))
    lower = _lanewise(lambda builder, _, a, b: getattr(builder, instruction)(a, b))
    for pair in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(symbol, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, pointer: Any, index: Any, vector: VectorType) -> Any:
    element = builder.gep(pointer, [index])
    return builder.bitcast(element, context.get_value_type(vector).as_pointer())


@intrinsic
def lanes(typing: Any, pointer: Any) -> Any:
    """How many of `pointer`'s elements a vector holds; a constant to the compiler."""
    count = VectorType(pointer.dtype).lanes
    return types.int64(pointer), lambda *_: ir.IntType(64)(count)


@intrinsic
def is_double(typing: Any, vector: Any) -> Any:
    """Whether the lanes are float64; a constant to the compiler."""
    return types.boolean(vector), lambda *_: ir.IntType(1)(vector.real.bitwidth == 64)


@intrinsic
def shift(typing: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""
    return pointer(pointer, types.int64), lambda _, builder, __, a: builder.gep(a[0], [a[1]])


@intrinsic
def vectors(typing: Any, pointer: Any) -> Any:
    """An aligned array as one of vectors, which can be indexed like numbers."""
    target = types.CPointer(VectorType(pointer.dtype))

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(pointer), lower


@intrinsic
def load(typing: Any, pointer: Any, index: Any) -> Any:
    """The vector that starts at `pointer[index]`."""
    vector = VectorType(pointer.dtype)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, arguments[0], arguments[1], vector), align=4)

    return vector(pointer, types.int64), lower


@intrinsic
def store(typing: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `pointer[index]` on."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, arguments[0], arguments[1], vector)
        builder.store(arguments[2], address, align=4)

    return types.none(pointer, types.int64, VectorType(pointer.dtype)), lower


def _doubles_at(context: Any, builder: Any, arguments: Any, real: Any) -> Any:
    """The address of as many numbers of this precision as a vector has doubles."""
    kind = ir.VectorType(context.get_value_type(real), _DOUBLES.lanes)
    return builder.bitcast(builder.gep(arguments[0], [arguments[1]]), kind.as_pointer())


@intrinsic
def load_doubles(typing: Any, pointer: Any, index: Any) -> Any:
    """`load` a vector of float64, whatever the array's precision."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_doubles_at(context, builder, arguments, pointer.dtype), align=4)
        return builder.fpext(values, context.get_value_type(_DOUBLES))

    return _DOUBLES(pointer, types.int64), lower


@intrinsic
def store_doubles(typing: Any, pointer: Any, index: Any, vector: Any) -> Any:
    """`store` a vector of float64, rounded to the array's precision."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _doubles_at(context, builder, arguments, pointer.dtype)
        kind = ir.VectorType(context.get_value_type(pointer.dtype), _DOUBLES.lanes)
        builder.store(builder.fptrunc(arguments[2], kind), address, align=4)

    return types.none(pointer, types.int64, _DOUBLES), lower


@intrinsic
def splat(typing: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, in the precision of the pointer or vector `like`."""
    vector = _vector_among(like) or VectorType(like.dtype)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[1], value, vector)

    return vector(like, value), lower


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor can."""

    def emit(builder: Any, vector: VectorType, *values: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.{vector}", values[0].type, *values)

    vector: Any = _vector_among(a, b, c)
    return vector(a, b, c), _lanewise(emit)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The larger of each pair of lanes."""
    return a(a, b), _lanewise(lambda ir, _, x, y: ir.select(ir.fcmp_ordered(">", x, y), x, y))


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair of lanes."""
    return a(a, b), _lanewise(lambda ir, _, x, y: ir.select(ir.fcmp_ordered("<", x, y), x, y))


@intrinsic
def is_positive(typing: Any, vector: Any) -> Any:
    """1 in each lane that is above zero, and 0 in the others."""

    def emit(builder: Any, kind: VectorType, x: Any) -> Any:
        return builder.uitofp(builder.fcmp_ordered(">", x, x.type(None)), x.type)

    return vector(vector), _lanewise(emit)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, as float64."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_value_type(vector.real)
        name = f"llvm.vector.reduce.fadd.{vector}"
        result = _call(builder, name, element, element(-0.0), arguments[0], fastmath=("reassoc",))
        return context.cast(builder, result, vector.real, types.float64)

    return types.float64(vector), lower


def _lanes_from(builder: Any, a: Any, b: Any, places: Iterable[int]) -> Any:
    """These lanes of `a` followed by `b`."""
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), a.type.count)([*places]))


@intrinsic
def preceding(typing: Any, before: Any, vector: Any) -> Any:
    """For each lane the one before it, which for the first is the last of `before`."""
    places = range(vector.lanes - 1, 2 * vector.lanes - 1)
    return vector(before, vector), _lanewise(lambda ir, _, a, b: _lanes_from(ir, a, b, places))


@intrinsic
def running_sums(typing: Any, before: Any, vector: Any) -> Any:
    """For each lane the sum of those up to it, added to the last lane of `before`."""
    count = vector.lanes

    def emit(builder: Any, kind: VectorType, start: Any, sums: Any) -> Any:
        for gap in (2**power for power in range(count.bit_length() - 1)):
            earlier = _lanes_from(
                builder, sums.type(None), sums, range(count - gap, 2 * count - gap)
            )
            sums = builder.fadd(sums, earlier)
        return builder.fadd(_lanes_from(builder, start, start, [count - 1] * count), sums)

    return vector(before, vector), _lanewise(emit)


@intrinsic
def last_lane(typing: Any, vector: Any) -> Any:
    """The number in a vector's last lane."""
    place = ir.IntType(32)(vector.lanes - 1)
    return vector.real(vector), lambda _, builder, __, a: builder.extract_element(a[0], place)


@intrinsic
def shift_bits(typing: Any, vector: Any, count: Any) -> Any:
    """Shift each lane's bit pattern left, which moves a rounded integer into the exponent."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = ir.VectorType(ir.IntType(vector.real.bitwidth), vector.lanes)
        shifted = builder.shl(builder.bitcast(arguments[0], bits), bits(count.literal_value))
        return builder.bitcast(shifted, arguments[0].type)

    return (vector(vector, count), lower) if isinstance(count, types.IntegerLiteral) else None


@routine(forceinline=True)
def fma_four(tile: Reals, x: Vector, a: Vector, b: Vector, c: Vector, d: Vector) -> Any:
    """Add x times each of the four vectors at `tile` to its own running sum."""
    width = lanes(tile)
    return (
        fma(load(tile, 0), x, a),
        fma(load(tile, width), x, b),
        fma(load(tile, 2 * width), x, c),
        fma(load(tile, 3 * width), x, d),
    )


@routine(forceinline=True)
def dot(a: Reals, b: Reals, count: int) -> float:
    """The inner product. `a` is padded with zeros, and `b` with anything finite."""
    width, i = lanes(a), 0
    even = odd = splat(a, 0.0)
    while i + width < count:
        even = fma(load(a, i), load(b, i), even)
        odd = fma(load(a, i + width), load(b, i + width), odd)
        i += 2 * width
    if i < count:
        even = fma(load(a, i), load(b, i), even)
    return total(even + odd)


@routine(forceinline=True)
def add_scaled(target: Reals, source: Reals, scale: float, count: int) -> None:
    """target += scale * source, on padded arrays."""
    for i in range(0, count, lanes(target)):
        store(target, i, fma(load(source, i), scale, load(target, i)))


@routine(forceinline=True)
def copy(target: Reals, source: Reals, count: int) -> None:
    """Copy a padded array."""
    for i in range(0, count, lanes(target)):
        store(target, i, load(source, i))


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """The first element of a contiguous array, as a pointer."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return (types.CPointer(array.dtype)(array), lower) if array.layout == "C" else None
