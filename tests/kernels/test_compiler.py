"""What the kernels take from Numba's internals. Run these before raising its upper bound."""

import os
import subprocess
import sys

import pytest
from numba.core.codegen import CPUCodeLibrary

from edgeelm.kernels.runtime.compiler import kernel, routine

PACKAGE = {
    "__init__": "",
    "constants": "FACTOR = 2",
    "unrelated": "",
    "callee": """
from edgeelm.kernels.runtime.compiler import routine
from package.constants import (
    FACTOR,
)

@routine
def scaled(x):
    return FACTOR * x
""",
    "caller": """
from edgeelm.kernels.runtime.compiler import kernel
from package import callee as other

@kernel
def run(x):
    return other.scaled(x)
""",
}
PROGRAM = """
from package import unrelated
from package.caller import run
print(run(21), "cached" if run.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "package").mkdir()
    for name, source in PACKAGE.items():
        (tmp_path / "package" / f"{name}.py").write_text(source)

    def python(**environment):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | environment
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    return python


@pytest.mark.slow
def test_the_cache_follows_the_sources_that_a_kernel_reaches_and_no_others(run, tmp_path):
    assert run() == "42 compiled"
    (tmp_path / "package/unrelated.py").write_text("FACTOR = 5")
    assert run() == "42 cached"
    (tmp_path / "package/constants.py").write_text("FACTOR = 3")
    assert run() == "63 compiled"


@pytest.mark.slow
def test_the_cache_survives_damage(run, tmp_path):
    run()
    (entry,) = (tmp_path / "cache").rglob("*.nbc")
    content = entry.read_bytes()
    for damaged in content[:100], content[:2000] + b"?" * 50 + content[2050:]:
        entry.write_bytes(damaged)
        assert run() == "42 compiled"
    assert run() == "42 cached"


def test_nowhere_to_write_a_cache_is_no_error(run, tmp_path):
    blocked = tmp_path / "package/__pycache__"
    blocked.touch()  # a file in the folder's place stops even root from writing there
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert run(**places) == "42 compiled"


def test_a_routine_is_compiled_once_and_optimised_only_in_its_kernel(monkeypatch):
    @routine
    def add(x, y):
        return x + y

    @kernel
    def both(x):
        return add(x, 1) * add(x, 2)

    optimised, optimise = [], CPUCodeLibrary._optimize_final_module
    monkeypatch.setattr(
        CPUCodeLibrary,
        "_optimize_final_module",
        lambda self: optimised.append(self) or optimise(self),
    )
    assert both(1.0) == 6
    (compiled,) = add.overloads.values()
    assert compiled.library not in optimised
    assert both.overloads[both.signatures[0]].library in optimised
