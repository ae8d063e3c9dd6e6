"""CPU time and peak memory of `export`, `run.py` and `replay`, and the cost of a served sample.

python benchmarks/export_commands.py
"""

import importlib
import os
import runpy
import subprocess
import sys
import tempfile
import time

import numpy as np

import edgeelm
import edgeelm_sim
from edgeelm.logs import write_joints
from edgeelm.streams import frames

# A child's peak memory starts at its parent's, so a bare interpreter launches each command.
_LAUNCH = """import os, subprocess, sys
_, status, used = os.wait4(subprocess.Popen(sys.argv[1], shell=True, stdout=-3).pid, 0)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""
EDGEELM, RUN = f"{sys.executable} -m edgeelm", f"{sys.executable} onnx/run.py"


def measure(label: str, command: str) -> None:
    shown = subprocess.run([sys.executable, "-c", _LAUNCH, command], capture_output=True, text=True)
    status, seconds, megabytes = map(float, shown.stdout.split())
    if status:
        raise RuntimeError(shown.stderr)
    print(f"| {label} | {seconds:.2g} s | {megabytes:.0f} MB |", flush=True)


def serve(log: edgeelm_sim.Recording, learning: bool) -> np.ndarray:
    """Seconds for each of 3,000 samples with a target, from its bytes to the end of its step."""
    script, times = runpy.run_path("onnx/run.py"), []
    model = script["Learner" if learning else "Model"]("onnx")
    server = importlib.import_module("edgeelm_board.serve").Server(model, learning)
    kinds = "q", "qd", "tau", "target_q", "target_qd", "target_qdd"
    server.feed(frames.encode_names([f"{k}{j + 1}" for k in kinds for j in range(6)]), len)
    for k, row in enumerate(np.hstack([log.q, log.qd, log.tau, log.q, log.qd, log.qd])[:3000]):
        data, start = frames.encode_values(frames.SAMPLE, k, 1000 * k, row), time.process_time()
        server.feed(data, len)
        times.append(time.process_time() - start)
    return np.array(times)


def main() -> None:
    log, rng = edgeelm_sim.simulate("arm6", seconds=60), np.random.default_rng(0)
    edgeelm.ArmModel(6).fit(log.t, log.q, log.tau, log.qd).save("arm.elm")
    X = rng.normal(size=(2000, 21))
    edgeelm.OSELM(21, 7, 1024).partial_fit(X, np.sin(X[:, :7])).save("large.elm")
    for name, count in ("usual", 1), ("long", 10):
        t, q, qd, tau = (np.concatenate([x] * count) for x in (log.t, log.q, log.qd, log.tau))
        write_joints(f"{name}.csv", t, q, qd, None, tau)

    print("| command | CPU time | peak memory |\n|---|---|---|")
    for to in "onnx", "c":
        measure(f"`export --to {to}`, 6 joints", f"{EDGEELM} export arm.elm --to {to} -o {to}")
        measure("the same, 1,024 nodes", f"{EDGEELM} export large.elm --to {to} -o large_{to}")
    subprocess.run(["make", "-sC", "c"], check=True)
    for program, command in ("run.py", f"{RUN} -o out.csv"), ("replay", "c/replay <"):
        measure(f"`{program}`, 60,000 rows", f"{command} usual.csv")
        measure("the same, 600,000 rows", f"{command} long.csv")
    measure("`run.py --learn`, 60,000 rows", f"{RUN} --learn learned.npz usual.csv")
    measure("`replay --learn`, 60,000 rows", "c/replay --learn learned.bin < usual.csv")

    print("\n| a sample at 1 kHz | mean | p99 |\n|---|---|---|")
    for label, learning in ("`run.py --serial`", False), ("with `--learn`", True):
        times = 1e6 * serve(log, learning)
        print(f"| {label} | {times.mean():.0f} µs | {np.quantile(times, 0.99):.0f} µs |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
