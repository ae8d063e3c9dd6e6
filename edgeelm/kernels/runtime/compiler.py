"""The two decorators that kernels are written with.

Numba has no public way to do three things, which are marked "internal" here: to give a function
another cache, to compile it once whatever constants it is passed, and to keep it as LLVM code.
pyproject.toml therefore bounds Numba's version, and tests/kernels checks that each takes effect.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types import unliteral

from edgeelm.kernels.runtime.cache import KernelCache
from edgeelm.kernels.runtime.structs import ONE_LANE, Address, Struct

_ON_USE = ContextVar("compiled_on_use", default=False)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Like `numba.njit(cache=True)`, for a function that Python calls."""
    if function is None:
        return partial(kernel, **options)
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, **options}
    dispatcher = numba.njit(pipeline_class=_KernelCompiler, **options)(function)
    if function.__closure__ is None:  # the sources do not tell what a closure holds
        with suppress(RuntimeError):  # with nowhere to write, each process compiles for itself
            dispatcher._cache = KernelCache(function)  # internal
    return dispatcher


def routine(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a part of a kernel. Without Numba's runtime, any allocation fails to compile."""
    if function is None:
        return partial(routine, **options)
    options.update(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    dispatcher: Any = numba.njit(pipeline_class=_FragmentCompiler, **options)(function)
    # Numba would otherwise compile it again for each constant argument.
    template = dispatcher.get_call_template  # internal
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    return dispatcher


@contextmanager
def collector_paused() -> Iterator[None]:
    """The garbage collector's passes would add an eighth to the time of compiling."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _KernelCompiler(Compiler):
    @collector_paused()
    def compile_extra(self, func: Any) -> Any:
        return super().compile_extra(func)


class _Fragment(JITCodeLibrary):  # internal
    """A routine's LLVM code, which is linked, optimised and made machine code only in a kernel.

    Numba would do all three at every level of calls, and kernels would then call those copies.
    """

    _linking_libraries: list[Any]
    codegen: Any = SimpleNamespace(set_env=lambda *_: None)  # which would write to machine code

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _get_module_for_linking(self) -> Any:
        if self._shared_module is None:
            reached, module = [self], self._final_module.clone()
            for library in reached:
                if isinstance(library, _Fragment):
                    callees = dict.fromkeys(library._linking_libraries)
                    reached += [other for other in callees if other not in reached]
            for library in reached[1:]:
                is_fragment = isinstance(library, _Fragment)
                own = library._final_module if is_fragment else library._get_module_for_linking()
                module.link_in(own, preserve=True)
            for function in module.functions:
                if not function.is_declaration and function.linkage == Linkage.external:
                    function.linkage = "linkonce_odr"  # so that it goes, once it is inlined
            self._shared_module = module
        return self._shared_module


class _FragmentCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Fragment(target.codegen(), "routine"), *rest)


@contextmanager
def compiled_on_use() -> Iterator[None]:
    """Within this, `bind` leaves compiling to the first call: for jobs that are no control loop."""
    token = _ON_USE.set(True)
    try:
        yield
    finally:
        _ON_USE.reset(token)


@contextmanager
def when_compiling(action: Callable[[], object]) -> Iterator[None]:
    """Within this, call `action` once, as soon as some kernel is not found in the cache."""
    once = cache(action)

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            once()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def bind(dispatcher: Any, *arguments: Any, objects: Sequence[Any] = ()) -> Callable[..., Any]:
    """Compile now for these arguments, and return a call that skips Numba's type dispatch.

    `objects` are Numba's types for any further arguments, which the call is to give.
    """

    def compiled() -> Callable[..., Any]:
        entry = dispatcher.compile((*map(numba.typeof, arguments), *objects))
        return partial(entry, *(Address.of(x) if isinstance(x, Struct) else x for x in arguments))

    if ONE_LANE.get() or _ON_USE.get():  # the Structs of one lane are only for translating
        once = cache(compiled)
        return lambda *more: once()(*more)
    return compiled()
