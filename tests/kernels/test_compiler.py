"""What the kernels take from Numba's internals. Run these before raising its upper bound."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.codegen import CPUCodeLibrary

from edgeelm.kernels.runtime.compiler import bind, compiled_on_use, kernel, routine, when_compiling
from edgeelm.kernels.runtime.objects import bind_buffers, copy_vector
from edgeelm.kernels.runtime.structs import Doubles, Struct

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


def test_a_routine_is_compiled_once_and_becomes_machine_code_only_in_its_kernel(monkeypatch):
    @routine
    def add(x, y):
        return x + y

    @routine
    def twice(x):
        return add(x, 1)

    @kernel
    def both(x):
        return add(x, 1) * add(x, 2) * twice(x)

    made, make = [], CPUCodeLibrary._finalize_final_module
    monkeypatch.setattr(
        CPUCodeLibrary, "_finalize_final_module", lambda self: made.append(self) or make(self)
    )
    assert both(1.0) == 12
    (compiled,) = add.overloads.values()
    assert compiled.library not in made
    assert both.overloads[both.signatures[0]].library in made


def test_binding_compiles_at_once_unless_it_is_put_off():
    @kernel
    def double(x):
        return 2 * x

    with compiled_on_use():
        call = bind(double, 4)
    assert not double.signatures
    assert call() == 8
    bind(double, 0.5)
    assert len(double.signatures) == 2


def test_an_action_is_taken_once_when_compiling_begins():
    calls, twice = [], numba.njit(lambda x: 2 * x)
    twice(1)
    with when_compiling(lambda: calls.append("compiling")):
        twice(2)
        assert not calls
        twice(2.0), twice(2j)
    assert calls == ["compiling"]


def test_a_kernel_may_not_change_a_pointer():
    class Pair(Struct):
        a: Doubles
        b: Doubles

    def alias(pair):
        pair.a = pair.b

    with pytest.raises(TypeError, match="only a Struct's numbers"):
        numba.njit(alias)(Pair(a=np.zeros(1), b=np.ones(1)))


def test_only_a_plain_vector_of_the_right_size_is_copied_in_compiled_code():
    @kernel(_nrt=False)
    def copy(target, source):
        return copy_vector(target, source)

    target, table = np.zeros(3), np.arange(18.0).reshape(6, 3)
    take = bind_buffers(copy, (), (target,))
    for source in table[1], table[::2, 1], table[2, ::-1], np.broadcast_to(7.0, 3):
        assert take(source)
        np.testing.assert_array_equal(target, source)
    row, unaligned = table[0], np.zeros(25, np.uint8)[1:].view(float)
    others = row.astype("f4"), row.astype(">f8"), row.astype(int), np.ma.array(row), unaligned
    for source in (*others, row[:2], table[:3], np.array(1.0), [1.0, 2.0, 3.0], "abc", None):
        assert not take(source)
    assert (target == 7).all()
