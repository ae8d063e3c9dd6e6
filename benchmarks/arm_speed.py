"""Time `ArmModel` and `learn`, beside Pinocchio with a NumPy RLS, and boosted trees.

python benchmarks/arm_speed.py [steps] [longest] [learning]. Needs EDGEELM_DATA.
"""

import copy
import gc
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import pinocchio as pin
from arm_logs import DATA, fit, print_table, read, robot_file
from arm_rivals import pinocchio_model, rigid_regressor, trees
from commands import command
from scipy.linalg import qr
from scipy.linalg.lapack import dpotrf, dtrtri

import edgeelm
from edgeelm import timing

ARMS = "panda", "wam", "baxter"


def pinocchio_step(path, log, qdd):
    """RLS on the base parameters, rotors and friction. It is given qdd, and checks nothing."""
    n, some = log.q.shape[1], slice(None, None, 50)
    stacked = rigid_regressor(path, log.q[some], log.qd[some], qdd[some]).reshape(-1, 14 * n)
    _, triangle, order = qr(stacked, mode="economic", pivoting=True)
    base = order[np.abs(triangle.diagonal()) > 1e-8 * abs(triangle[0, 0])]
    model, whole, noise = pinocchio_model(path, n), np.zeros((n, 14 * n)), np.eye(n)
    data, own = model.createData(), np.einsum("jkj->kj", whole[:, 10 * n :].reshape(n, 4, n))
    own[3], P, theta = 1.0, 100 * np.eye(len(base)), np.zeros(len(base))
    rows = cycle(zip(log.q, log.qd, qdd, log.tau, strict=True))

    def step(*_):
        q, qd, qdd, tau = next(rows)
        whole[:, : 10 * n] = pin.computeJointTorqueRegressor(model, data, q, qd, qdd)
        own[0], own[1], own[2] = qdd, qd, np.sign(qd)
        Y = whole[:, base]
        prediction, YP = Y @ theta, Y @ P
        whiten = dtrtri(dpotrf(YP @ Y.T + noise, lower=1)[0], lower=1)[0]
        gain = whiten @ YP  # in this form P stays symmetric; in the textbook's it diverges
        theta[...] += whiten @ (tau - prediction) @ gain
        P[...] -= gain.T @ gain
        return prediction

    return step


def steps():
    table = []
    for arm in ARMS:  # growth is off, as a flat-out loop would wait for it
        log, robot = read(arm, "train"), robot_file(arm)
        qdd = np.gradient(log.qd, axis=0) / np.median(np.diff(log.t))

        def stepper(model, log=log):
            rows = cycle(zip(log.t.tolist(), log.q, log.tau, log.qd, strict=True))
            return lambda *_: model.step(*next(rows))

        model, path = fit(log, robot, grow=False), cycle(zip(log.q, log.qd, qdd, strict=True))
        calls = {
            "step": stepper(copy.deepcopy(model)),
            "torque": lambda *_, model=model, path=path: model.torque(*next(path)),
            "rival": pinocchio_step(robot, log, qdd),
        }
        times = list(timing.time_steps(calls, seconds=1.0).values())
        cells = [f"{np.median(taken):.1f} / {np.percentile(taken, 99.9):.0f}" for taken in times]
        table.append([arm, *cells, f"{np.median(times[2]) / np.median(times[0]):.1f}x"])
    print_table(["p50 / p99.9 in us", "`step`", "`torque`", "Pinocchio and RLS", "ratio"], table)


def timed_run(model, rows, pause):
    """Microseconds for each step, whether it began a refit, and whether it ended one.

    A live stream gives a refit time. This one waits for it, `pause` steps after its start, which
    leaves the next step cold. Each run pauses elsewhere, so that no least time holds that.
    """
    scheduler, clock, taken, age = model._refit_scheduler, time.perf_counter_ns, [], 0
    for row in rows:
        idle, start = scheduler._job is None, clock()
        model.step(*row)
        elapsed, busy = clock() - start, scheduler._job is not None
        taken.append((elapsed / 1e3, idle and busy, not (idle or busy)))
        age = age + 1 if busy else 0
        if age == pause:
            scheduler._future.exception()
    return taken


def longest(runs=4):
    """Each step's least time over the runs, on the last fifth of a log and then on its test log."""
    table = []
    for arm in ARMS:
        train, test = read(arm, "train"), read(arm, "test")
        columns = [(log.t.tolist(), log.q, log.tau, log.qd) for log in (train, test)]
        known = 4 * len(train.t) // 5
        model = edgeelm.ArmModel(7, robot_file(arm)).fit(*(x[:known] for x in columns[0]))
        rows = [row for log in columns for row in zip(*log, strict=True)][known:]
        gc.disable()
        found = np.array([timed_run(copy.deepcopy(model), rows, 10 + 10 * k) for k in range(runs)])
        gc.enable()
        times = found[..., 0].min(axis=0)
        starts, swaps = (np.convolve(x, np.ones(9), "same") > 0 for x in found[0, :, 1:].T)
        cold = np.arange(len(times)) < 100  # of a copy that has just been made
        longest = (times[some].max() for some in (~(starts | swaps | cold), starts, swaps, cold))
        table.append([arm, *(f"{x:.1f}" for x in (np.median(times), *longest))])
    heads = "longest other", "around a refit's start", "around its swap", "the first 100"
    print_table(["us", "median", *heads], table)


def learning():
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
        with tempfile.TemporaryDirectory() as folder:
            whole = command("learn", DATA / arm / "train.csv.gz", "-o", Path(folder, "m.elm"))[0]
        print(f"| {arm} | {taken[0]:.1f} | {whole:.1f} | {taken[1]:.1f} |")


if __name__ == "__main__":
    for part in steps, longest, learning:
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
