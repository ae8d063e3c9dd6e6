"""The package as users get it: whole in its wheel, and quick to import."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(*arguments, **environment):
    command, environment = [sys.executable, *map(str, arguments)], {**os.environ, **environment}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_real_time_path_is_light_and_compiles_nothing_in_a_step():
    code = """
import sys, edgeelm
from numba.core import event
model, arm = edgeelm.OSELM(2, 1), edgeelm.ArmModel(1)
with event.install_recorder("numba:compiler_lock") as compiling:
    model.step([1, 2], 3), model.predict([1, 2]), arm.step(0, [0], [0]), arm.torque(0, 0, 0)
heavy = ["scipy.linalg", "polars", "mujoco", "matplotlib", "onnx", "typer", "sklearn"]
print(len(compiling.buffer), *(name for name in heavy if name in sys.modules))
"""
    python("-c", code)  # fills the cache, as compiling itself loads SciPy
    assert python("-c", code) == ["0"]


def test_help_imports_nothing_heavy():
    code = "import sys, edgeelm.cli; print('numpy' in sys.modules)"
    assert python("-c", code) == ["False"]


@pytest.mark.slow
def test_the_wheel_holds_every_source_and_data_file(tmp_path):
    python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
    for package in "edgeelm", "sim/edgeelm_sim", "firmware_export/edgeelm_export":
        folder = ROOT / package
        files = (p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
        assert {path.relative_to(folder.parent).as_posix() for path in files} <= packed
