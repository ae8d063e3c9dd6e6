"""The data sets of the family's benchmarks. All but digits come from EDGEELM_DATA."""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits

TRAINING_ROWS = {
    **{"auto_mpg": 320, "abalone": 3000, "california": 8000},
    **{"segment": 1500, "satimage": 4435, "digits": 1198},
}
CLASSIFICATION = ("segment", "satimage", "digits")


def path(name):
    return Path(os.environ["EDGEELM_DATA"], f"{name}.csv.gz")


@cache
def table(name):
    """Inputs and target. Regression sets are scaled to [0, 1], as in the OS-ELM paper."""
    if name == "digits":
        return load_digits(return_X_y=True)
    frame = pl.read_csv(path(f"tabular/{name}"), null_values="?", infer_schema_length=None)
    frame = frame.drop_nulls().with_columns(pl.col(pl.String).rank("dense"))
    values = frame.to_numpy().astype(float)
    if name in CLASSIFICATION:
        return values[:, :-1], np.unique(values[:, -1], return_inverse=True)[1]
    values = (values - values.min(axis=0)) / np.ptp(values, axis=0)
    return values[:, :-1], values[:, -1]


def split(name, seed):
    """Training inputs and targets, then test ones. Satimage has a split of its own."""
    X, y = table(name)
    order = np.arange(len(X))
    if name != "satimage":
        order = np.random.default_rng(seed).permutation(order)
    train, test = np.split(order, [TRAINING_ROWS[name]])
    return X[train], y[train], X[test], y[test]


@cache
def arm(part):
    """Times, motion and torques of a UR10e log."""
    return np.hsplit(np.loadtxt(path(f"ur10e/{part}"), delimiter=",", skiprows=1), [1, 19])


def score(predicted, y):
    """Accuracy in percent for labels, and otherwise RMSE."""
    if y.dtype.kind == "i":
        return 100 * np.mean(predicted == y)
    return np.sqrt(np.mean((predicted - y) ** 2))


def heading(*titles):
    """Begin a Markdown table."""
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def timed(function, *arguments):
    """The result, and CPU seconds."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start
