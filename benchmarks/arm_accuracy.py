"""Frozen test nMSE on four real arms, beside general learners. Needs EDGEELM_DATA."""

import os
import warnings
from pathlib import Path

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import edgeelm
from edgeelm.logs import read_joints
from edgeelm.models.scores import nmse

DATA = Path(os.environ["EDGEELM_DATA"])
ARMS = "ur10e", "wam", "baxter", "panda"


def read(arm, part):
    return read_joints(DATA / arm / f"{part}.csv.gz")


def motion(log):
    return np.hstack([log.q, log.qd, log.qdd])


def ridge():
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 6, 9)))


def trees():
    return MultiOutputRegressor(HistGradientBoostingRegressor(max_iter=150, random_state=0))


def mlp():
    network = MLPRegressor(hidden_layer_sizes=(128, 128), max_iter=60, random_state=0)
    return TransformedTargetRegressor(
        make_pipeline(StandardScaler(), network), transformer=StandardScaler()
    )


def score(model, test):
    return nmse(model.predict(test.t, test.q, test.qd, test.qdd), test.tau)


def fit(log, robot=None, **options):
    model = edgeelm.ArmModel(log.q.shape[1], robot, **options)
    return model.fit(log.t, log.q, log.tau, log.qd, log.qdd)


def streamed(log, rest):
    """Sample by sample with no qdd, after `rest` seconds at the first pose with sensor noise."""
    model, rng, dt = (
        edgeelm.ArmModel(log.q.shape[1]),
        np.random.default_rng(0),
        np.median(np.diff(log.t)),
    )
    for t in np.arange(log.t[0] - rest, log.t[0] - dt / 2, dt):
        q, qd, tau = rng.normal(size=(3, model.n_joints))
        model.step(t, log.q[0] + 2e-5 * q, log.tau[0] + 0.02 * log.tau.std(axis=0) * tau, 1e-3 * qd)
    return model.partial_fit(log.t, log.q, log.tau, log.qd)


def table(rows):
    print("| | " + " | ".join(ARMS) + " |\n" + "|---" * 5 + "|")
    for name, cells in rows.items():
        print(f"| {name} | " + " | ".join(cells) + " |")


def real_arms():
    rows, ratios = {}, []
    for arm in ARMS:
        log, test = read(arm, "train"), read(arm, "test")
        peers = {"linear ridge": ridge(), "MLP, 128 x 128": mlp(), "boosted trees": trees()}
        peers = {name: peer.fit(motion(log), log.tau) for name, peer in peers.items()}
        peers["`OSELM`, 256 nodes"] = edgeelm.OSELM(3 * log.q.shape[1], log.q.shape[1]).partial_fit(
            motion(log), log.tau
        )
        scores = {name: nmse(peer.predict(motion(test)), test.tau) for name, peer in peers.items()}
        seeds = [score(fit(log, seed=seed), test) for seed in range(5)]
        ratios.append(seeds[0] / min(scores.values()))
        cells = {name: f"{value:.3f}" for name, value in scores.items()} | {
            "**`ArmModel`**": f"**{seeds[0]:.4f}**",
            "over the best peer": f"{ratios[-1]:.2f}",
            "five seeds": f"{min(seeds):.4f}-{max(seeds):.4f}",
            "with `--robot`": f"{score(fit(log, DATA / arm / 'robot.urdf'), test):.4f}",
            "streamed from nothing": f"{score(streamed(log, 0), test):.4f}",
            "after a minute at rest": f"{score(streamed(log, 60), test):.4f}",
        }
        for name, cell in cells.items():
            rows.setdefault(name, []).append(cell)
    table(rows)
    print(f"Geometric mean over the best peer: {np.exp(np.log(ratios).mean()):.2f}\n")


def poor_logs():
    """Our nMSE over linear ridge's, where there is little to learn."""
    rows, rng = {}, np.random.default_rng(0)
    for arm in ARMS:
        log, test = read(arm, "train"), read(arm, "test")
        size, n, moving = log.tau.std(axis=0), len(log.t), len(log.t) // 10
        still = np.r_[np.zeros(n - moving, int), np.arange(moving)]
        resting = [np.where(still[:, None] > 0, x[still], 0) for x in (log.qd, log.qdd)]
        cases = {
            "only noise": (log.q, log.qd, log.qdd, 0 * log.tau, 0 * test.tau, 1),
            "noise 3x the torque": (log.q, log.qd, log.qdd, log.tau, test.tau, 3),
            "90% at rest": (log.q[still], *resting, log.tau[still], test.tau, 0.02),
        }
        for name, (q, qd, qdd, *clean, noise) in cases.items():
            tau, truth = (x + noise * size * rng.normal(size=x.shape) for x in clean)
            ours = edgeelm.ArmModel(len(size)).fit(log.t, q, tau, qd, qdd)
            theirs = ridge().fit(np.hstack([q, qd, qdd]), tau).predict(motion(test))
            ratio = nmse(ours.predict(test.t, test.q, test.qd, test.qdd), truth) / nmse(
                theirs, truth
            )
            rows.setdefault(name, []).append(f"{ratio:.3f}")
    table(rows)


def payload():
    model, log = fit(read("ur10e", "train"), DATA / "ur10e/robot.urdf"), read("ur10e", "payload")
    frozen, predicted, late = score(model, log), np.empty_like(log.tau), log.t >= 10
    model.partial_fit(log.t, log.q, log.tau, log.qd, out=predicted)
    repeat = nmse(log.tau[late][:-1], log.tau[late][1:])
    print(
        f"\nPayload: {model.payload.mass:.2f} kg (true 2.805). nMSE {frozen:.3f} unadapted; from "
        f"the tenth second {nmse(predicted[late], log.tau[late]):.4f} (repeat-last {repeat:.4f})"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    real_arms()
    poor_logs()
    payload()
