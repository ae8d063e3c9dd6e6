"""How many random nodes does it take to match BELM? Set EDGEELM_DATA for the real data."""

import argparse
import os
from pathlib import Path

import numpy as np

import edgeelm
from edgeelm.models.belm.hidden_layer import METHODS

RANDOM_SIZES = (32, 512)
ARMS = ("ur10e", "wam", "baxter", "panda")


def two_link_arm(rows, noise, rng):
    """Torques of unit links with unit masses at their ends, and friction."""
    X = rng.uniform(-1, 1, (rows, 6)) * [np.pi, np.pi, 2, 2, 4, 4]
    q1, q2, v1, v2, a1, a2 = X.T
    c, s, tip = np.cos(q2), np.sin(q2), 9.81 * np.cos(q1 + q2)
    t1 = (3 + 2 * c) * a1 + (1 + c) * a2 - s * (2 * v1 * v2 + v2**2) + 19.62 * np.cos(q1) + tip
    t2 = (1 + c) * a1 + a2 + s * v1**2 + tip
    Y = np.column_stack([t1, t2]) + 0.5 * X[:, 2:4] + 0.5 * np.tanh(10 * X[:, 2:4])
    return X, Y + noise * Y.std(axis=0) * rng.normal(size=Y.shape)


def datasets():
    """Name, training inputs and outputs, test inputs and outputs, and how many are angles."""
    rng = np.random.default_rng(0)
    yield "two-link arm", *two_link_arm(5000, 0.01, rng), *two_link_arm(4000, 0.0, rng), 2
    if folder := os.environ.get("EDGEELM_DATA"):
        table = np.loadtxt(Path(folder, "tabular/kin8nm.csv.gz"), delimiter=",", skiprows=1)
        yield "kin8nm", *np.hsplit(table[:6000], [8]), *np.hsplit(table[6000:], [8]), 0
        for arm in ARMS:
            train, test = (
                np.loadtxt(Path(folder, arm, f"{part}.csv.gz"), delimiter=",", skiprows=1)[:, 1:]
                for part in ("train", "test")
            )
            joints = train.shape[1] // 4
            yield arm, *np.hsplit(train, [-joints]), *np.hsplit(test, [-joints]), joints


def score(predicted, Y):
    """RMSE in standard deviations of each output."""
    return np.sqrt((((predicted - Y) ** 2).mean(axis=0) / Y.var(axis=0)).mean())


def random_elms(X, Y, X_test, Y_test, angles, seed):
    """Test error at each size, with the slopes and the ridge tuned on the last fifth of the rows.

    Angles get a slope of their own. The winner is solved again on all the rows.
    """
    rng = np.random.default_rng(seed)
    Z, Z_test = ((part - X.mean(axis=0)) / X.std(axis=0) for part in (X, X_test))
    width, split, mean = X.shape[1], len(X) * 4 // 5, Y.mean(axis=0)
    W, bias = rng.normal(size=(width, 512)) / np.sqrt(width), rng.normal(size=512)

    def nodes(Z, slopes):
        return np.hstack([np.ones((len(Z), 1)), Z, np.tanh(Z * slopes @ W + slopes.max() * bias)])

    def solve(gram, moments, n, ridge):
        return np.linalg.solve(gram[:n, :n] + ridge * np.eye(n), moments[:n])

    trials = {size: [] for size in (0, *RANDOM_SIZES)}
    for slope in (0.25, 0.5, 1.0, 2.0):
        for others in (1.0, 0.3, 0.1) if angles else (1.0,):
            slopes = slope * np.where(np.arange(width) < (angles or width), 1.0, others)
            early, late = np.vsplit(nodes(Z, slopes), [split])
            gram, moments = early.T @ early, early.T @ (Y[:split] - mean)
            for size, tried in trials.items():
                for ridge in len(X) * np.logspace(-9, -1, 5):
                    B = solve(gram, moments, 1 + width + size, ridge)
                    tried.append((score(late[:, : len(B)] @ B + mean, Y[split:]), ridge, slopes))
    errors = {}
    for size, tried in trials.items():
        _, ridge, slopes = min(tried, key=lambda trial: trial[0])
        H, H_test = (nodes(part, slopes)[:, : 1 + width + size] for part in (Z, Z_test))
        errors[size] = score(
            H_test @ solve(H.T @ H, H.T @ (Y - mean), H.shape[1], ridge) + mean, Y_test
        )
    return errors


def grown(X, Y, X_test, Y_test, size, seed, method="pullback"):
    """Test error of a BELM of up to this size."""
    activation = "tanh" if method == "pullback" else "sigmoid"
    model = edgeelm.BELM(
        X.shape[1], Y.shape[1], size, method=method, activation=activation, seed=seed
    )
    return score(model.fit(X, Y).predict(X_test), Y_test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    titles = "Linear", "Random 32", "Random 512", "BELM 8", "BELM 16", "BELM 32", *METHODS[1:]
    print("| Data |", " | ".join(titles), "| Fewer nodes |")
    print("|---" * (len(titles) + 2) + "|")
    for name, *data, angles in datasets():
        random = np.median([list(random_elms(*data, angles, s).values()) for s in seeds], axis=0)
        ours = {n: np.median([grown(*data, n, s) for s in seeds]) for n in (2, 4, 8, 16, 32)}
        published = [np.median([grown(*data, 32, s, m) for s in seeds]) for m in METHODS[1:]]
        cells = (f"{error:.3f} |" for error in (*random, ours[8], ours[16], ours[32], *published))
        enough = [size for size, error in ours.items() if error <= random[-1]]
        print(f"| {name} |", *cells, f"{512 // enough[0]}x |" if enough else "none |", flush=True)


if __name__ == "__main__":
    main()
