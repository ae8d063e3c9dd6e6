"""Read a caller's arrays in compiled code, where checking and copying one takes nanoseconds.

Python needs 0.25 us for the same, which is a third of a small model's update. The fields read
here are those of NumPy's `PyArrayObject`, whose layout is part of its binary interface.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from edgeelm.kernels.runtime.compiler import bind, kernel, routine
from edgeelm.kernels.runtime.simd import intrinsic

PyObject = Any  # in a kernel, the words of any Python object

_DATA = object.__basicsize__ // 8  # in words, past the header that every object has
_TYPE, _NDIM, _SHAPE, _STRIDES, _DTYPE = _DATA - 1, _DATA + 1, _DATA + 2, _DATA + 3, _DATA + 5


class _ObjectType(types.CPointer):
    def __init__(self) -> None:
        super().__init__(types.int64)


register_model(_ObjectType)(models.PointerModel)


@unbox(_ObjectType)
def _unbox(kind: _ObjectType, value: Any, c: Any) -> NativeValue:
    return NativeValue(c.builder.bitcast(value, c.context.get_value_type(kind)))


def bind_buffers(
    dispatcher: Any, arguments: tuple[Any, ...], buffers: tuple[np.ndarray, ...]
) -> Callable[..., Any]:
    """Like `bind`. The kernel also takes the buffers, and from the call an object for each."""
    objects = [_ObjectType()] * (2 * len(buffers))
    return partial(bind(dispatcher, *arguments, objects=objects), *buffers)


@intrinsic
def _at(typing: Any, address: Any, kind: Any) -> Any:
    """An address as a pointer to numbers of a kind."""
    target = types.CPointer(kind.instance_type)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(target))

    return target(types.int64, kind), lower


@routine
def copy_vector(target: PyObject, source: PyObject) -> bool:
    """Copy `source`, if it is just such a plain float64 vector as `target` is. Returns whether."""
    if source[_TYPE] != target[_TYPE]:
        return False
    if source[_DTYPE] != target[_DTYPE] or np.int32(source[_NDIM]) != 1:
        return False
    count, stride = _at(source[_SHAPE], np.int64)[0], _at(source[_STRIDES], np.int64)[0]
    if count != _at(target[_SHAPE], np.int64)[0] or (source[_DATA] | stride) & 7:
        return False
    for i in range(count):
        _at(target[_DATA], np.float64)[i] = _at(source[_DATA] + i * stride, np.float64)[0]
    return True


@kernel(_nrt=False)
def copy_three(
    own_a: PyObject, own_b: PyObject, own_c: PyObject, a: PyObject, b: PyObject, c: PyObject
) -> bool:
    return copy_vector(own_a, a) and copy_vector(own_b, b) and copy_vector(own_c, c)
