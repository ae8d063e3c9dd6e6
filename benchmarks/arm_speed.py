"""Time `ArmModel` and `learn`, beside the BLAS step and boosted trees. Needs EDGEELM_DATA."""

import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
from arm_logs import DATA, fit, read
from arm_rivals import trees
from commands import command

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


def learning(folder):
    print(
        "\n| seconds | `ArmModel.fit` | `edgeelm learn` | fitting the trees |\n" + "|---" * 4 + "|"
    )
    for arm in "ur10e", "wam", "baxter", "panda":
        log, taken = read(arm, "train"), []
        X = np.hstack([log.q, log.qd, log.qdd])
        for job in lambda log=log: fit(log), lambda log=log, X=X: trees().fit(X, log.tau):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
        whole = command("learn", DATA / arm / "train.csv.gz", "-o", folder / "m.elm")[0]
        print(f"| {arm} | {taken[0]:.1f} | {whole:.1f} | {taken[1]:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        learning(Path(scratch))
    steps()
