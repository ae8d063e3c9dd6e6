"""Time `ArmModel` and `learn`, beside the BLAS step and boosted trees. Needs EDGEELM_DATA."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
from arm_accuracy import ARMS, DATA, fit, motion, read, trees

from edgeelm import timing


def steps():
    print("| p50 / p99.9 in us | `step` | with `--robot` | `torque` | BLAS, 256 features |")
    print("|---" * 5 + "|")
    for arm in "panda", "wam", "baxter":  # growth is off, as a flat-out loop would wait for it
        log = read(arm, "train")

        def stepper(model, log=log):
            rows = cycle(zip(log.t.tolist(), log.q, log.tau, log.qd, strict=True))
            return lambda *_: model.step(*next(rows))

        model, path = fit(log), cycle(zip(log.q, log.qd, log.qdd, strict=True))
        calls = {
            "step": stepper(fit(log, grow=False)),
            "robot": stepper(fit(log, DATA / arm / "robot.urdf", grow=False)),
            "torque": lambda *_, model=model, path=path: model.torque(*next(path)),
            "blas": timing.blas_step(256),
        }
        times = timing.time_steps(calls, seconds=1.0).values()
        cells = [f"{np.median(taken):.1f} / {np.percentile(taken, 99.9):.0f}" for taken in times]
        print(f"| {arm} | " + " | ".join(cells) + " |")


def command(*arguments):
    """Seconds and peak megabytes of one command."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "edgeelm", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"edgeelm {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def learning(folder):
    print(
        "\n| seconds | `ArmModel.fit` | `edgeelm learn` | fitting the trees |\n" + "|---" * 4 + "|"
    )
    for arm in ARMS:
        log, taken = read(arm, "train"), []
        for job in lambda log=log: fit(log), lambda log=log: trees().fit(motion(log), log.tau):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
        whole = command("learn", DATA / arm / "train.csv.gz", "-o", folder / "m.elm")[0]
        print(f"| {arm} | {taken[0]:.1f} | {whole:.1f} | {taken[1]:.1f} |")


def scaling(folder):
    print("\n| simulated arm7, rows | `learn` | `predict` |\n" + "|---" * 3 + "|")
    log, model = folder / "log.csv", folder / "m.elm"
    for seconds in 10, 100, 1000:
        command("simulate", "arm7", "--seconds", seconds, "-o", log)
        runs = (
            command("learn", log, "-o", model),
            command("predict", model, log, "-o", folder / "p.csv"),
        )
        print(
            f"| {1000 * seconds:,} | "
            + " | ".join(f"{s:.1f} s, {mb:.0f} MB" for s, mb in runs)
            + " |"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        scaling(Path(scratch))  # first, as a child's peak memory starts from its parent's
        learning(Path(scratch))
    steps()
