"""Numba decorators whose cache survives damage, upgrades and read-only installs."""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.core.types import unliteral

from edgeelm.atomic import replacing


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Like `numba.njit(cache=True)`, for a function that Python calls."""
    if function is None:
        return partial(kernel, **options)
    dispatcher = numba.njit(**{"error_model": "numpy", **options})(function)
    # Numba raises when no folder is writable; each process then compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = _CheckedCache(function)
    return dispatcher


def routine(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a part of a kernel. Without Numba's runtime, any allocation fails to compile."""
    if function is None:
        return partial(routine, **options)
    options.update(error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    dispatcher: Any = numba.njit(pipeline_class=_Unoptimised, **options)(function)
    # Numba would otherwise compile it again for each constant argument.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    return dispatcher


class _Unoptimised(compiler.Compiler):
    """Leaves optimisation to the kernel. Numba would repeat it at every level of calls."""

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        library = target.codegen().create_library("routine")
        library.enable_object_caching()
        library._optimize_final_module = lambda: None
        super().__init__(typing, target, library, *rest)


def bind(dispatcher: Any, *arguments: Any) -> Callable[[], Any]:
    """Compile now for these arguments, and return a call that skips Numba's type dispatch."""
    return partial(dispatcher.compile(tuple(map(numba.typeof, arguments))), *arguments)


@cache
def _digest_sources(folder: Path) -> bytes:
    sources = b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(sources).digest()


class _CheckedFiles:
    """One file a signature, under a checksum that also covers the sources it was built from.

    Numba's own files have no checksum, and miss changes to a callee in another module.
    """

    def __init__(self, stem: Path, source: Path) -> None:
        self._stem = stem
        self._stamp = b"".join(
            [
                _digest_sources(Path(__file__).parents[1]),
                _digest_sources(source.parent),
                f"{numba.__version__} {sys.version}".encode(),
            ]
        )

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._stamp + payload).digest()

    def load(self, key: object) -> Any:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if content[:32] == self._checksum(content[32:]):
                return pickle.loads(content[32:])
        return None

    def save(self, key: object, compiled: Any) -> None:
        payload = serialize.dumps(compiled)
        with replacing(self._path(key)) as file:
            file.write(self._checksum(payload) + payload)

    def flush(self) -> None:
        for path in self._stem.parent.glob(f"{self._stem.name}.*.nbc"):
            path.unlink()


class _CheckedCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, f"{function.__module__}.{function.__name__}")
        self._cache_file: Any = _CheckedFiles(stem, Path(inspect.getfile(function)))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first load its whole compiler, and SciPy with it: half a second for nothing.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
