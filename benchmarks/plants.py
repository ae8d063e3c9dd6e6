"""Free-run error of NARX, with its defaults, on the real plants in EDGEELM_DATA."""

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
    return table[:, 1], table[:, 2]


def free_run_rmse(model, u, y):
    return np.sqrt(((model.free_run(u, y[:GIVEN])[:, 0] - y)[GIVEN:] ** 2).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("plants", nargs="*", default=PLANTS)
    options, folder = parser.parse_args(), os.environ.get("EDGEELM_DATA")
    if not folder:
        parser.error("set EDGEELM_DATA to the folder of real recordings")
    edgeelm.NARX(1).fit(np.arange(50), np.arange(50)).free_run([0])  # loads the kernels
    for plant in options.plants:
        train = read(folder, plant, "train")
        tests = {part: read(folder, plant, part) for part in PLANTS[plant]}
        for seed in range(options.seeds):
            start = time.process_time()
            model = edgeelm.NARX(1, seed=seed).fit(*train)
            print(
                f"{plant} seed {seed}: {model.lags} lags, {model.inner.n_hidden} nodes,",
                f"fit {time.process_time() - start:.1f} s;",
                *(f"{part} {free_run_rmse(model, *run):.3g}" for part, run in tests.items()),
            )
        U, Y = (np.resize(signal, (100_000, 1)) for signal in train)
        start = time.process_time()
        model.free_run(U)
        middle = time.process_time()
        for u, y in zip(U, Y, strict=True):
            model.step(u, y)
        times = 1e6 * np.diff([start, middle, time.process_time()]) / len(U)
        print(f"{plant}: free run {times[0]:.2f} us a row, step {times[1]:.1f} us")


if __name__ == "__main__":
    main()
