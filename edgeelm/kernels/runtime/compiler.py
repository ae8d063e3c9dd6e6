"""The two decorators that kernels are written with.

Numba has no public way to do three things, which are marked "internal" here: to give a function
another cache, to compile it once whatever constants it is passed, and to put off optimising it.
pyproject.toml therefore bounds Numba's version, and tests/kernels checks that each takes effect.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from numba.core.compiler import Compiler
from numba.core.types import unliteral

from edgeelm.kernels.runtime.cache import KernelCache
from edgeelm.kernels.runtime.structs import ONE_LANE


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Like `numba.njit(cache=True)`, for a function that Python calls."""
    if function is None:
        return partial(kernel, **options)
    dispatcher = numba.njit(**{"error_model": "numpy", **options})(function)
    if function.__closure__ is None:  # the sources do not tell what a closure holds
        with suppress(RuntimeError):  # with nowhere to write, each process compiles for itself
            dispatcher._cache = KernelCache(function)  # internal
    return dispatcher


def routine(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a part of a kernel. Without Numba's runtime, any allocation fails to compile."""
    if function is None:
        return partial(routine, **options)
    options.update(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    dispatcher: Any = numba.njit(pipeline_class=_Unoptimised, **options)(function)
    # Numba would otherwise compile it again for each constant argument.
    template = dispatcher.get_call_template  # internal
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    return dispatcher


class _Unoptimised(Compiler):
    """Leaves optimisation to the kernel. Numba would repeat it at every level of calls."""

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        library = target.codegen().create_library("routine")
        library.enable_object_caching()
        library._optimize_final_module = lambda: None  # internal
        super().__init__(typing, target, library, *rest)


def bind(dispatcher: Any, *arguments: Any) -> Callable[[], Any]:
    """Compile now for these arguments, and return a call that skips Numba's type dispatch."""
    if ONE_LANE.get():  # such Structs are only for translating
        return partial(dispatcher, *arguments)
    return partial(dispatcher.compile(tuple(map(numba.typeof, arguments))), *arguments)
