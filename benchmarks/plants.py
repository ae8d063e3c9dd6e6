"""Free-run error of NARX, with its defaults, on simulated masses and the plants in EDGEELM_DATA."""

import argparse
import os
import time
from pathlib import Path

import numpy as np

import edgeelm

GIVEN = 50  # true outputs that start each free run, and are not scored
PLANTS = {"silverbox": ("test_multisine", "test_arrow"), "tanks": ("test",), "emps": ("test",)}


def read(folder, plant, part):
    table = np.loadtxt(Path(folder, plant, f"{part}.csv.gz"), delimiter=",", skiprows=1)
    return table[:, 1:2], table[:, 2:]


def free_run_rmse(model, u, y):
    return np.sqrt(((model.free_run(u, y[:GIVEN]) - y)[GIVEN:] ** 2).mean())


def masses(count, rows, seed):
    """Forces on, and positions of, a row of masses joined by stiffening springs."""
    U = np.repeat(np.random.default_rng(seed).uniform(-1, 1, (rows // 8, count)), 8, axis=0)
    Y, speed = [np.zeros(count)], 0
    for u in U:
        stretch = np.diff(Y[-1], prepend=0, append=0)
        speed = speed + 0.25 * (np.diff(stretch + 0.6 * stretch**3) - 0.5 * speed + 1.5 * u)
        Y.append(Y[-1] + 0.25 * speed)
    return U, np.array(Y[1:])


def cases(folder):
    """Name, training run and test runs."""
    for plant, parts in PLANTS.items():
        yield plant, read(folder, plant, "train"), [read(folder, plant, part) for part in parts]
    U, Y = masses(6, 4000, 0)
    noise = 0.02 * np.random.default_rng(0).normal(size=Y.shape)
    yield "six masses", (U, Y + noise), [masses(6, 4000, 1)]


def summary(errors):
    spread = f" ({min(errors):.3g}-{max(errors):.3g})" if len(errors) > 1 else ""
    return f"{np.median(errors):.3g}{spread}"


def timed(function, *arguments):
    """CPU seconds."""
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds, folder = range(parser.parse_args().seeds), os.environ.get("EDGEELM_DATA")
    if not folder:
        parser.error("set EDGEELM_DATA to the folder of real recordings")
    edgeelm.NARX(1).fit(np.arange(50), np.arange(50)).free_run([0])  # loads the kernels
    print("| Plant | RMSE | Lags | Nodes | `fit` [s] | Free run [µs a row] | `step` [µs] |")
    print("|---" * 7 + "|")
    for name, (U, Y), tests in cases(folder):
        some = seeds if name in PLANTS else seeds[:1]
        models = [edgeelm.NARX(U.shape[1], Y.shape[1], seed=seed) for seed in some]
        seconds = np.median([timed(model.fit, U, Y) for model in models])
        errors = [[free_run_rmse(model, *run) for model in models] for run in tests]
        errors = "; ".join(map(summary, errors))
        model, scale = models[0], 1e6 / len(U)
        free, step = timed(model.free_run, U), timed(list, map(model.step, U, Y))
        cells = name, errors, model.lags, model.inner.n_hidden, f"{seconds:.0f}"
        print("|", *(f"{c} |" for c in cells), f"{scale * free:.1f} | {scale * step:.1f} |")


if __name__ == "__main__":
    main()
