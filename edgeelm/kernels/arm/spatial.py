"""Spatial vector algebra (Featherstone 2008) on tuples, of numbers or of whole vectors of them.

A motion is (angular, linear) velocity, and a force is (moment, force), both about one origin.
"""

from typing import Any

from edgeelm.kernels.runtime.compiler import routine

Triple = tuple[Any, Any, Any]
Spatial = tuple[Triple, Triple]
Numbers = Any  # a pointer to numbers, or to vectors


@routine(forceinline=True)
def get(values: Numbers, i: int) -> Triple:
    return values[i], values[i + 1], values[i + 2]


@routine(forceinline=True)
def put(values: Numbers, i: int, v: Triple) -> None:
    values[i], values[i + 1], values[i + 2] = v


@routine(forceinline=True)
def add(a: Triple, b: Triple) -> Triple:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@routine(forceinline=True)
def times(a: Triple, scale: Any) -> Triple:
    return scale * a[0], scale * a[1], scale * a[2]


@routine(forceinline=True)
def plus_times(a: Triple, b: Triple, scale: Any) -> Triple:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@routine(forceinline=True)
def inner(a: Triple, b: Triple) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@routine(forceinline=True)
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@routine(forceinline=True)
def plus_cross(base: Triple, a: Triple, b: Triple) -> Triple:
    return add(base, cross(a, b))


@routine(forceinline=True)
def into(axes: tuple[Triple, Triple, Triple], v: Triple) -> Triple:
    """The components of v along the axes."""
    return inner(axes[0], v), inner(axes[1], v), inner(axes[2], v)


@routine(forceinline=True)
def out_of(axes: tuple[Triple, Triple, Triple], v: Triple) -> Triple:
    """The vector with the components v along the axes."""
    return plus_times(plus_times(times(axes[0], v[0]), axes[1], v[1]), axes[2], v[2])


@routine(forceinline=True)
def get_axes(values: Numbers, i: int) -> tuple[Triple, Triple, Triple]:
    return get(values, i), get(values, i + 3), get(values, i + 6)


@routine(forceinline=True)
def get_spatial(values: Numbers, i: int) -> Spatial:
    return get(values, i), get(values, i + 3)


@routine(forceinline=True)
def put_spatial(values: Numbers, i: int, v: Spatial) -> None:
    put(values, i, v[0])
    put(values, i + 3, v[1])


@routine(forceinline=True)
def plus_spatial(a: Spatial, b: Spatial, scale: Any) -> Spatial:
    return plus_times(a[0], b[0], scale), plus_times(a[1], b[1], scale)


@routine(forceinline=True)
def power(motion: Spatial, force: Spatial) -> Any:
    return inner(motion[0], force[0]) + inner(motion[1], force[1])


@routine(forceinline=True)
def cross_motion(v: Spatial, motion: Spatial) -> Spatial:
    """How fast a motion changes that is carried along at the velocity v."""
    return cross(v[0], motion[0]), plus_cross(cross(v[0], motion[1]), v[1], motion[0])


@routine(forceinline=True)
def cross_force(v: Spatial, force: Spatial) -> Spatial:
    """How fast a force changes that is carried along at the velocity v."""
    return plus_cross(cross(v[0], force[0]), v[1], force[1]), cross(v[0], force[1])


@routine(forceinline=True)
def tensor_of(body: Numbers) -> tuple[Triple, Triple, Triple]:
    """The rotational inertia among a body's ten parameters."""
    return (body[4], body[5], body[7]), (body[5], body[6], body[8]), (body[7], body[8], body[9])


@routine(forceinline=True)
def momentum(body: Numbers, v: Spatial) -> Spatial:
    """A body's spatial inertia, given as its ten parameters, times a motion."""
    moment = get(body, 1)
    spin = plus_cross(into(tensor_of(body), v[0]), moment, v[1])
    return spin, plus_cross(times(v[1], body[0]), v[0], moment)
