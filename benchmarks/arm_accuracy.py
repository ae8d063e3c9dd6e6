"""Frozen test nMSE on ten real arms, beside the best rival on each. Needs EDGEELM_DATA.

`python benchmarks/arm_accuracy.py [PART..]`, of: rivals, fits, seeds, streams, live, poor, payload.
The rivals take some minutes the first time, and are then remembered.
"""

import sys
import warnings
from dataclasses import replace
from itertools import zip_longest

import numpy as np
from arm_logs import ARMS, fit, print_table, read, remembered, robot_file
from arm_rivals import motion, ridge, rival_scores

import edgeelm
from edgeelm.models.scores import nmse


def score(model, test):
    return nmse(model.predict(test.t, test.q, test.qd, test.qdd), test.tau)


def figure(value):
    return "-" if value is None else f"{value:#.3g}"


def rivals():
    scores = {arm: remembered(rival_scores, arm) for arm in ARMS}
    names = sorted({name for each in scores.values() for name in each})
    rows = [[ARMS[arm], *(figure(scores[arm].get(name)) for name in names)] for arm in ARMS]
    print_table(["", *names], rows)


def fits():
    """With the robot file, where there is one, for us and the rivals alike; then with none."""
    rows, ratios = [], []
    for arm, title in ARMS.items():
        log, test, path = read(arm, "train"), read(arm, "test"), robot_file(arm)
        every = remembered(rival_scores, arm)
        blind = {name: value for name, value in every.items() if not name.startswith("rigid")}
        without = score(fit(log), test)
        rows.append([title])
        for ours, theirs in (
            (score(fit(log, path), test) if path else without, every),
            (without, blind),
        ):
            best = min(theirs, key=theirs.get)
            ratios.append(ours / theirs[best])
            rows[-1] += [best, figure(theirs[best]), figure(ours), f"**{ratios[-1]:.2f}**"]
    means = np.exp(np.log(ratios).reshape(-1, 2).mean(axis=0))
    rows.append(["geometric mean", *(c for mean in means for c in ("", "", "", f"**{mean:.2f}**"))])
    header = ["best rival", "its nMSE", "edgeelm", "ratio"]
    print_table(
        ["", *header, "best with no file", "its nMSE", "edgeelm with no file", "ratio"], rows
    )


def seeds():
    rows = []
    for arm, title in ARMS.items():
        log, test = read(arm, "train"), read(arm, "test")
        scores = [score(fit(log, robot_file(arm), seed=seed), test) for seed in range(5)]
        rows.append([title, figure(min(scores)), figure(max(scores))])
    print_table(["", "best of five seeds", "worst"], rows)


def streamed(log, standstill):
    """Sample by sample with no qdd, after some seconds at the first pose with sensor noise."""
    model, rng = edgeelm.ArmModel(log.q.shape[1]), np.random.default_rng(0)
    dt, size = np.median(np.diff(log.t)), log.tau.std(axis=0)
    t = np.arange(log.t[0] - standstill, log.t[0] - dt / 2, dt)
    q, qd, tau = rng.normal(size=(3, len(t), model.n_joints))
    if len(t):
        speeds = None if log.qd is None else 1e-3 * qd
        model.partial_fit(t, log.q[0] + 2e-5 * q, log.tau[0] + 0.02 * size * tau, speeds)
    return model.partial_fit(log.t, log.q, log.tau, log.qd)


def streams():
    rows = []
    for arm, title in ARMS.items():
        log, test = read(arm, "train"), read(arm, "test")
        rows.append([title, *(figure(score(streamed(log, wait), test)) for wait in (0, 60))])
    print_table(["", "streamed from nothing", "after a minute at a standstill"], rows)


def live():
    """A frozen model's own `step`, which sees no later sample. Neither call is given qdd."""
    rows = []
    for arm, title in ARMS.items():
        log, test = (replace(read(arm, part), qdd=None) for part in ("train", "test"))
        model = fit(log, robot_file(arm)).freeze()
        frozen, stepped = score(model, test), []
        for t, q, tau, qd in zip_longest(
            test.t, test.q, test.tau, [] if test.qd is None else test.qd
        ):
            stepped.append(model.step(t, q, tau, qd))
        error = nmse(np.array(stepped), test.tau)
        rows.append([title, figure(frozen), figure(error), f"{error / frozen:.2f}"])
    print_table(["", "`predict`", "`step`", "ratio"], rows)


def poor():
    """Our nMSE over linear ridge's, where there is little to learn."""
    rows, rng = [], np.random.default_rng(0)
    for arm, title in ARMS.items():
        log, test = read(arm, "train"), read(arm, "test")
        (q, qd, qdd), held_out = motion(log, 0.1), motion(test, 0.1)
        size, n, moving = log.tau.std(axis=0), len(log.t), len(log.t) // 10
        still = np.r_[np.zeros(n - moving, int), np.arange(moving)]
        resting = [np.where(still[:, None] > 0, x[still], 0) for x in (qd, qdd)]
        cases = {
            "only noise": (q, qd, qdd, 0 * log.tau, 0 * test.tau, 1),
            "noise 3x the torque": (q, qd, qdd, log.tau, test.tau, 3),
            "90% at a standstill": (q[still], *resting, log.tau[still], test.tau, 0.02),
        }
        rows.append([title])
        for *given, learned, tested, noise in cases.values():
            tau, truth = (x + noise * size * rng.normal(size=x.shape) for x in (learned, tested))
            ours = edgeelm.ArmModel(len(size)).fit(log.t, given[0], tau, *given[1:])
            theirs = ridge().fit(np.hstack(given), tau).predict(np.hstack(held_out))
            ratio = nmse(ours.predict(test.t, *held_out), truth) / nmse(
                theirs.reshape(truth.shape), truth
            )
            rows[-1].append(f"{ratio:.3f}")
    print_table(["", *cases], rows)


def payload():
    model, log = fit(read("ur10e", "train"), robot_file("ur10e")), read("ur10e", "payload")
    frozen, predicted, late = score(model, log), np.empty_like(log.tau), log.t >= 10
    model.partial_fit(log.t, log.q, log.tau, log.qd, out=predicted)
    repeat = nmse(log.tau[late][:-1], log.tau[late][1:])
    print(
        f"Payload: {model.payload.mass:.2f} kg (true 2.805). nMSE {frozen:.3f} unadapted; from "
        f"the tenth second {nmse(predicted[late], log.tau[late]):.4f} (repeat-last {repeat:.4f})"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (rivals, fits, seeds, streams, live, poor, payload)}
    for name in sys.argv[1:] or parts:
        parts[name]()
