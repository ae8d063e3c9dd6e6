"""Time and peak memory of reading a seven-joint log: `python benchmarks/log_reading.py [ROWS]`.

Each reading runs in a fresh process, imports included. Linux only.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOINTS = 7
READERS = {
    "read_joints": "from edgeelm.logs import read_joints as read",
    "numpy.loadtxt": "import numpy; read = lambda p: numpy.loadtxt(p, delimiter=',', skiprows=1)",
    "polars.read_csv": "from polars import read_csv as read",
}


def make_logs(folder: Path, rows: int) -> None:
    import numpy as np
    import polars as pl

    from edgeelm.logs import write_joints

    t = np.arange(rows) / 1000
    q, qd, qdd, tau = np.random.default_rng(0).normal(size=(4, rows, JOINTS)).round(6)
    for name in ("log.csv", "log.csv.gz"):
        start = time.perf_counter()
        write_joints(folder / name, t, q, qd, qdd, tau)
        print(f"{name:12} {'write_joints':16} {time.perf_counter() - start:6.2f} s")
    np.savez(folder / "log.npz", t=t, q=q, qd=qd, qdd=qdd, tau=tau)
    pl.read_csv(folder / "log.csv").write_parquet(folder / "log.parquet")


def measure(reader: str, path: Path) -> None:
    code = f"import sys; {READERS[reader]}; read(sys.argv[1])"
    start = time.perf_counter()
    child = os.posix_spawn(sys.executable, [sys.executable, "-c", code, str(path)], os.environ)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise SystemExit(f"{reader} failed on {path.name}")
    print(
        f"{path.name:12} {reader:16} {time.perf_counter() - start:6.2f} s, "
        f"{usage.ru_utime + usage.ru_stime:6.2f} s of CPU, {usage.ru_maxrss * 1024 / 1e6:5.0f} MB"
    )


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    if len(sys.argv) > 2:
        make_logs(Path(sys.argv[2]), rows)
        return
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts from its parent's, so this process stays small.
        subprocess.run([sys.executable, __file__, str(rows), folder], check=True)
        for path in sorted(Path(folder).iterdir()):
            for reader in READERS if ".csv" in path.name else ["read_joints"]:
                measure(reader, path)


if __name__ == "__main__":
    main()
