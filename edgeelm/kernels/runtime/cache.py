"""A cache of compiled kernels that survives damage, upgrades and edits to a callee.

Numba's own has no checksum, and looks only at the file that holds the kernel.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys

from edgeelm.atomic import replacing

# Parsing each module would take longer than loading its kernels. Ruff bans relative imports.
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """A loaded module's digest, and the loaded modules of this project that it imports."""
    path = getattr(sys.modules.get(module), "__file__", None)
    source = Path(path).read_bytes() if path else b""
    ours, imported = ("edgeelm", module.partition(".")[0]), []
    for parent, names in _IMPORT.findall(source.decode(errors="replace")):
        for name in re.findall(r"[\w.]+", names):
            imported += [parent, f"{parent}.{name}"] if parent else [name]
    found = [name for name in imported if name.startswith(ours) and name in sys.modules]
    return hashlib.sha256(source).digest(), found


@cache
def _digest_reachable(module: str) -> bytes:
    """One digest of a module and all that it imports, directly or not."""
    reached = [module]
    for name in reached:
        reached += [other for other in dict.fromkeys(_read(name)[1]) if other not in reached]
    return hashlib.sha256(b"".join(_read(name)[0] for name in reached)).digest()


class KernelCache:
    """What a dispatcher asks of its cache. Each signature has a file, which starts with a checksum.

    Raises RuntimeError when no folder is writable.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._results: Any = caching.CompileResultCacheImpl(function)
        self.cache_path = self._results.locator.get_cache_path()
        self._name = f"{function.__module__}.{function.__name__}"
        # Read now: by the time of the first call, the files may no longer be what was imported.
        self._sources = _digest_reachable(function.__module__)

    def _path(self, signature: Any, context: Any) -> Path:
        key = repr((signature, context.codegen().magic_tuple(), sys.version_info[:2])).encode()
        return Path(self.cache_path, f"{self._name}.{hashlib.sha256(key).hexdigest()[:16]}.nbc")

    def _checksum(self, signature: Any, payload: bytes) -> bytes:
        # A kernel can be passed a Struct whose module it never imports.
        structs = [kind.struct for kind in signature if hasattr(kind, "struct")]
        layouts = b"".join(_digest_reachable(struct.__module__) for struct in structs)
        versions = f"{numba.__version__} {sys.version}".encode()
        return hashlib.sha256(self._sources + layouts + versions + payload).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first load its whole compiler, and SciPy with it: half a second for nothing.
        rtsys.initialize(context)
        with suppress(OSError):
            content = self._path(signature, context).read_bytes()
            if content[:32] == self._checksum(signature, content[32:]):
                return self._results.rebuild(context, pickle.loads(content[32:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._results.check_cachable(compiled):
            payload = serialize.dumps(self._results.reduce(compiled))
            with suppress(OSError):
                self._results.locator.ensure_cache_path()
                with replacing(self._path(signature, compiled.target_context)) as file:
                    file.write(self._checksum(signature, payload) + payload)

    def flush(self) -> None:
        for path in Path(self.cache_path).glob(f"{self._name}.*.nbc"):
            path.unlink()
