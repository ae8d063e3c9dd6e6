"""How far `run.py` and `replay` are from `edgeelm predict` on real logs.

python benchmarks/export_conformance.py DATA
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

PLANTS = {"tanks": "y", "emps": "q1"}


def compare(data: Path, name: str, folder: Path) -> list[float]:
    """The worst output's RMS difference in its standard deviations, for ONNX and for C."""

    def run(*command: object, **options: object) -> bytes:
        return subprocess.check_output(list(map(str, command)), cwd=folder, **options)

    edgeelm, log = (sys.executable, "-m", "edgeelm"), data / name / "test.csv.gz"
    plant = ["--inputs", "u", "--outputs", PLANTS[name], "--lags", "auto"] if name in PLANTS else []
    start = ["--free-run", "50"] if plant else []
    run(*edgeelm, "learn", data / name / "train.csv.gz", "-o", "m.elm", *plant)
    run(*edgeelm, "predict", "m.elm", log, "-o", "python.csv", *start)
    for to in "onnx", "c":
        run(*edgeelm, "export", "m.elm", "--to", to, "-o", to)
    run(sys.executable, "onnx/run.py", log, "-o", "onnx.csv", *start)
    run("make", "-C", "c")
    (folder / "c.csv").write_bytes(run("c/replay", *start, input=gzip.decompress(log.read_bytes())))
    expected, *found = (
        np.loadtxt(folder / f"{source}.csv", delimiter=",", skiprows=1, ndmin=2)
        for source in ("python", "onnx", "c")
    )
    return [np.sqrt(((y - expected) ** 2).mean(axis=0) / expected.var(axis=0)).max() for y in found]


if __name__ == "__main__":
    print("| log | ONNX | C |\n|---|---|---|")
    for name in "ur10e", "wam", "panda", "baxter", *PLANTS:
        with tempfile.TemporaryDirectory() as folder:
            onnx, c = compare(Path(sys.argv[1]).resolve(), name, Path(folder))
        print(f"| {name} | {onnx:.0e} | {c:.0e} |", flush=True)
