"""The translator gives what Numba gives, leaves out what is unused, and refuses the rest."""

import ctypes
import inspect
import itertools
import subprocess

import numpy as np
import pytest

from edgeelm.errors import ExportError
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.simd import pointer, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, one_lane, zeros
from edgeelm_export.text import render
from edgeelm_export.translator.layout import c_members, c_struct
from edgeelm_export.translator.program import Given, Program

STEPS = (0.5, 2.0, -3.0)
STRICT = "-std=c99 -Wall -Wextra -pedantic -Werror -Wshadow -Wdouble-promotion"


class Filter(Struct):
    gain: float
    taps: Doubles
    past: Doubles
    size: int
    calls: int

    def __init__(self, gain, taps):
        super().__init__(gain=gain, taps=aligned(taps), past=zeros(len(taps)), size=len(taps))


class Bank(Struct):
    filters: list[Filter]
    spare: Filter
    loud: bool
    total: float
    unread: Doubles

    def __init__(self):
        super().__init__(filters=[Filter(2.0, [1, -1]), Filter(0.5, [1, 2, 3])], unread=zeros(99))


@routine
def _push(line: Filter, x: float) -> float:
    for i in range(line.size - 1, 0, -1):
        line.past[i] = line.past[i - 1]
    line.past[0], out = x, 0.0
    line.calls += 1
    for i in range(line.size):
        out += line.taps[i] * line.past[i]
    return line.gain * out + line.calls


@routine
def _turned(v: tuple[float, float], by: float) -> tuple[float, float]:
    return v[1] * by, -v[0]


@routine
def _count(bank: Bank) -> int:
    bank.total += 1.0
    return 1


@routine
def _work(bank: Bank, x: Doubles, out: Doubles) -> None:
    a, b = x[0], x[1]
    i, k = int(min(9.0, max(-9.0, a))), int(min(9.0, max(-9.0, b))) or 4
    out[0], out[1], out[2] = i // k, i % k, i / k
    out[3], out[4] = min(a, b), max(a, b, 0.5)
    out[5], out[6] = (a // b, a % b) if b != 0 and abs(a * b) < 1e9 else (0.0, 0.0)
    a, b = b, a
    out[7] = (a or 7.0) + (b and 3.0) + (0 < a <= b) - (not a > b) + np.sign(a) * abs(i) ** 2
    u = v = _turned((a, b), 2.0)
    out[8], out[9] = u[i & 1], v[0] ** 2
    out[10] = out[11] = 0.0
    count = 3
    for _ in range(count):  # the bound is read once
        count += 1
    for place, step in enumerate(STEPS):
        if step * a > 2:
            continue
        out[10] += place * step + count
        if np.isnan(b):
            break
    for index in range(2):
        filtered = _push(bank.filters[index], float(i))
        out[11] += filtered
    if a > 0 and _count(bank) > 0 and bank.loud:
        out[11] = _push(bank.spare, a)
    bank.unread[3] = a
    shift(out, 10)[2] = bank.total + np.rint(2.5 * k) + (i >> 1)


def work(bank: Bank, x: Given, out: Doubles) -> None:
    _work(bank, x, out)


@kernel(_nrt=False)
def _work_in_numba(bank, x, out):
    _work(bank, pointer(x), pointer(out))


def translated(entry, real="double"):
    with one_lane():
        return Program(Bank(), {"t_entry": entry}, real)


@pytest.mark.parametrize("flags", ["-O2", "-Ofast"])
def test_c_gives_what_numba_gives(flags, tmp_path):
    program = translated(work)
    header = f"typedef struct {{\n{c_members(program.members)}\n}} t_state;\n"
    context = {"name": "t", "real": "double", **program.parts()}
    code = b"".join(render(f"c/{part}.c", **context) for part in ("prelude", "program"))
    (tmp_path / "t.c").write_bytes(b"#include <stdint.h>\n" + header.encode() + code)
    for command in f"{STRICT} {flags} -fPIC -c t.c", "-shared t.o -o t.so -lm":
        subprocess.run(["cc", *command.split()], cwd=tmp_path, check=True)
    library, state, bank = ctypes.CDLL(str(tmp_path / "t.so")), c_struct(program.members)(), Bank()
    library.t_init(ctypes.byref(state))
    values = [-7.5, -3.0, -0.1, 0.0, 0.1, 1.0, 2.0, 8.25, np.nan, np.inf]
    for x in map(np.array, itertools.product(values, values)):
        found, expected = np.zeros((2, 13))
        library.t_entry(ctypes.byref(state), x.ctypes, found.ctypes)
        _work_in_numba(bank, x, expected)
        np.testing.assert_allclose(found, expected, rtol=1e-15, err_msg=str(x))


def test_only_what_changes_and_is_read_takes_ram():
    members = translated(work).members
    assert set(members) == {"total", "filters_0", "filters_1"}
    assert members["filters_1"] == {"past": ("double", 3), "calls": ("int64_t", None)}


def allocates(bank: Bank, out: Doubles) -> None:
    out[0] = np.zeros(3)[0]  # outside the subset


def unordered(bank: Bank, out: Doubles) -> None:
    out[0] = bank.total + _count(bank)  # no order


def reads_a_spent_index(bank: Bank, out: Doubles) -> None:
    for i in range(3):
        out[i] = 1.0
    out[i] = 2.0  # after its loop


def underflows(bank: Bank, out: Doubles) -> None:
    out[0] = out[1] + 1e-60  # float32 cannot hold


def reads_what_is_unset(bank: Bank, out: Doubles) -> None:
    out[0] = bank.spare.gain  # is not set


def writes_an_input(bank: Bank, x: Given) -> None:
    x[0] = 1.0  # no input


def has_two_types(bank: Bank, out: Doubles) -> None:
    x = 1.0
    x = out  # two types
    x[0] = 1.0


def raises(bank: Bank, out: Doubles) -> None:
    raise ValueError  # outside the subset


def indexes_by_a_float(bank: Bank, out: Doubles) -> None:
    out[out[0]] = 1.0  # must be an integer


@routine
def _recurs(x: float) -> float:
    return _recurs(x - 1) if x > 0 else x  # does not call itself


def recurs(bank: Bank, out: Doubles) -> None:
    out[0] = _recurs(out[0])


@pytest.mark.parametrize(
    "entry",
    [
        *(allocates, unordered, reads_a_spent_index, underflows, reads_what_is_unset),
        *(writes_an_input, has_two_types, raises, indexes_by_a_float, recurs),
    ],
)
def test_a_refusal_names_the_file_the_line_and_the_cause(entry):
    lines, first = inspect.getsourcelines(_recurs.py_func if entry is recurs else entry)
    number, cause = next((first + i, x.split("# ")[1]) for i, x in enumerate(lines) if "#" in x)
    with pytest.raises(ExportError, match=rf"test_translator\.py:{number}: .*{cause.strip()}"):
        translated(entry, "float")
