"""Objects that Python and compiled code share, at the cost of passing one pointer.

Numba takes about 0.2 us to unpack each array argument, which is more than a small model's whole
update. A `Struct` is instead a row of 8-byte slots: numbers, and pointers to arrays that the
Python object keeps alive, and that only Python changes. Kernels index those pointers unchecked, so
sizes are checked in Python.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any, ClassVar, get_args, get_origin

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from edgeelm.errors import ModelFileError

Reals = Annotated[np.ndarray, "the struct's own precision"]
Doubles = Annotated[np.ndarray, np.float64]
Singles = Annotated[np.ndarray, np.float32]
Indices = Annotated[np.ndarray, np.int32]

ALIGNMENT = 64
ONE_LANE = ContextVar("one_lane", default=False)


@contextmanager
def one_lane(wanted: bool = True) -> Iterator[None]:
    """Build Structs as generated C holds them, with no padding. Kernels refuse to take those."""
    token = ONE_LANE.set(wanted)
    try:
        yield
    finally:
        ONE_LANE.reset(token)


def padded(count: int) -> int:
    """Round up to a whole number of the widest vectors, so that no loop needs a tail."""
    return count if ONE_LANE.get() else -(-count // 16) * 16


def zeros(shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """An aligned array whose rows are `padded` long in memory, with one spare vector after it."""
    *rows, width = map(int, shape if isinstance(shape, tuple) else (shape,))
    size = math.prod(rows) * padded(width) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 3 * ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    whole = np.ndarray((*rows, padded(width)), dtype, memory.data, start)
    return whole[..., :width]


def resident(shape: int | tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """`zeros`, with its pages mapped now, so that no step waits for the system to do that."""
    array = zeros(shape, dtype)
    array.fill(0)
    return array


def aligned(values: Any, dtype: Any = np.float64) -> np.ndarray:
    """A copy of `values` in the layout of `zeros`."""
    array = zeros(np.shape(values), dtype)
    array[...] = values
    return array


def _number(slot: int, kind: type) -> property:
    getters = {
        float: lambda struct: struct._floats[slot],
        int: lambda struct: struct._integers[slot],
        bool: lambda struct: struct._integers[slot] != 0,
    }

    def put(struct: Any, value: Any) -> None:
        (struct._floats if kind is float else struct._integers)[slot] = kind(value)

    return property(getters[kind], put)


class Struct:
    """Base class. Annotate fields as int, float, bool, an array kind, a Struct or a list of them.

    `saved` names the fields that change as a model learns. An integer among them must be safe
    for the kernels at any value from 0 up to its entry in `limits`.
    """

    fields: ClassVar[dict[str, Any]]
    saved: ClassVar[tuple[str, ...]] = ()
    _pointer_slots: ClassVar[dict[str, int]]

    def __init_subclass__(cls) -> None:
        cls.fields, cls._pointer_slots = dict(cls.__annotations__), {}
        for slot, (name, kind) in enumerate(cls.fields.items()):
            if kind in (int, float, bool):
                setattr(cls, name, _number(slot, kind))
            else:
                cls._pointer_slots[name] = slot

    def __init__(self, dtype: Any = np.float64, **values: Any) -> None:
        self.dtype = np.dtype(dtype)
        slots = np.zeros(len(self.fields), np.int64)
        self._integers, self._floats = slots.data, slots.view(np.float64).data
        self._tables: dict[str, np.ndarray] = {}
        self.address = slots.ctypes.data
        if not ONE_LANE.get():
            self._numba_type_ = StructType(type(self), numba.from_dtype(self.dtype))
        for name, value in values.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name not in self._pointer_slots:
            return
        if isinstance(value, list):
            value = self._tables[name] = np.array([item.address for item in value], np.int64)
        address = value.address if isinstance(value, Struct) else value.ctypes.data
        self._integers[self._pointer_slots[name]] = address

    def limits(self) -> Mapping[str, int]:
        """The largest safe value of each saved integer that kernels use as an index."""
        return {}

    def _saved_fields(self, prefix: str = "") -> Iterator[tuple[str, "Struct", str]]:
        for name in self.saved:
            value = getattr(self, name)
            if isinstance(value, Struct):
                yield from value._saved_fields(f"{prefix}{name}/")
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    yield from item._saved_fields(f"{prefix}{name}/{index}/")
            else:
                yield prefix + name, self, name

    def state(self) -> dict[str, np.ndarray]:
        """A copy of everything in `saved`, nested structs included."""
        return {key: np.array(getattr(owner, name)) for key, owner, name in self._saved_fields()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take up what `state()` gave for a struct of the same sizes."""
        for key, owner, name in self._saved_fields():
            current, value = getattr(owner, name), state[key]
            if value.shape != np.shape(current):
                raise ModelFileError(f"{key} has shape {value.shape}, not {np.shape(current)}")
            if owner.fields.get(name) is int and not 0 <= value <= owner.limits().get(name, 2**62):
                raise ModelFileError(f"{key} is out of range")
            if isinstance(current, np.ndarray) and name in owner.fields:
                current[...] = value
            else:
                setattr(owner, name, value if value.ndim else type(current)(value))


class StructType(types.Type):
    """Numba's type for one Struct class in one precision."""

    def __init__(self, struct: type[Struct], real: types.Type) -> None:
        self.struct, self.real = struct, real
        super().__init__(f"{struct.__name__}_{real}")

    def field_type(self, kind: Any) -> types.Type:
        if kind in (int, float, bool):
            return types.float64 if kind is float else types.int64
        if kind is Reals:
            return types.CPointer(self.real)
        if get_origin(kind) is Annotated:
            return types.CPointer(numba.from_dtype(np.dtype(get_args(kind)[1])))
        if get_origin(kind) is list:
            return types.CPointer(self.field_type(get_args(kind)[0]))
        return StructType(kind, self.real)


register_model(StructType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:  # type: ignore[override]
        kind = owner.struct.fields.get(name)
        return None if kind is None else owner.field_type(kind)


def _slot(context: Any, builder: Any, owner: StructType, value: Any, name: str) -> Any:
    field = owner.field_type(owner.struct.fields[name])
    slots = builder.bitcast(value, ir.IntType(64).as_pointer())
    slot = builder.gep(slots, [ir.IntType(64)(list(owner.struct.fields).index(name))])
    return builder.bitcast(slot, context.get_value_type(field).as_pointer()), field


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, owner: StructType, value: Any, name: str) -> Any:
    field = builder.load(_slot(context, builder, owner, value, name)[0])
    if name in owner.struct._pointer_slots:  # or any store would have it read again
        field.set_metadata("invariant.load", builder.module.add_metadata([]))
    return field


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    if name in signature.args[0].struct._pointer_slots:
        raise TypeError(f"a kernel may change only a Struct's numbers, and {name} is none")
    slot, field = _slot(context, builder, signature.args[0], arguments[0], name)
    builder.store(context.cast(builder, arguments[1], signature.args[1], field), slot)


class Address(int):
    """Stands for a Struct in a call that skips dispatch, and is unboxed with no look-up."""

    struct: Struct

    @classmethod
    def of(cls, struct: Struct) -> "Address":
        address = cls(struct.address)
        address.struct = struct  # which keeps it alive
        return address


@unbox(StructType)
def _unbox(owner: StructType, struct: Any, c: Any) -> NativeValue:
    def call(name: str, result: Any, argument: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type])
        function = cgutils.get_or_insert_function(c.builder.module, signature, name)
        return c.builder.call(function, [argument])

    pointer = cgutils.alloca_once(c.builder, c.pyapi.voidptr)
    is_address = cgutils.is_true(c.builder, call("PyIndex_Check", ir.IntType(32), struct))
    with c.builder.if_else(is_address) as (given, looked_up):
        with given:
            c.builder.store(c.pyapi.long_as_voidptr(struct), pointer)
        with looked_up:
            # Python's attribute cache would keep a new string from every call, unless interned.
            text = c.context.insert_const_string(c.builder.module, "address")
            name = call("PyUnicode_InternFromString", c.pyapi.pyobj, text)
            address = c.pyapi.object_getattr(struct, name)
            c.pyapi.decref(name)
            c.builder.store(c.pyapi.long_as_voidptr(address), pointer)
            c.pyapi.decref(address)
    return NativeValue(c.builder.load(pointer))
