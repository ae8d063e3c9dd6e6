"""Fitting time and test score beside hpelm and PyRCN, at equal tanh nodes.

The peers get standardised inputs and one-hot targets for free, and keep their own defaults.
"""

import hpelm
import numpy as np
import sets
from pyrcn import extreme_learning_machine as pyrcn
from sklearn.datasets import make_friedman1

from edgeelm.estimators import ELMClassifier, ELMRegressor

CASES = (
    ("segment", 180),
    ("digits", 500),
    ("satimage", 400),
    ("california", 500),
    ("friedman1", 500),
)
SEEDS = range(7)


def data(name, seed):
    if name != "friedman1":
        return sets.split(name, seed)
    X, y = make_friedman1(110_000, 20, noise=1.0, random_state=seed)
    return X[:100_000], y[:100_000], X[100_000:], y[100_000:]


def trial(name, nodes, seed):
    """Milliseconds and score of ours by default, ours on the peers' job, hpelm and PyRCN."""
    X, y, X_test, y_test = data(name, seed)
    labels = name in sets.CLASSIFICATION
    Z, Z_test = ((part - X.mean(axis=0)) / (X.std(axis=0) + 1e-9) for part in (X, X_test))
    T = np.eye(y.max() + 1)[y] if labels else y[:, None]

    def fit_hpelm():
        np.random.seed(seed)
        model = hpelm.ELM(X.shape[1], T.shape[1])
        model.add_neurons(nodes, "tanh")
        model.train(Z, T)
        return model

    ours = (ELMClassifier if labels else ELMRegressor)(nodes, random_state=seed)
    theirs = pyrcn.ELMRegressor(hidden_layer_size=nodes, input_activation="tanh", random_state=seed)
    model, seconds = sets.timed(ours.fit, X, y)
    results = [(1e3 * seconds, sets.score(model.predict(X_test), y_test))]
    fixed = ELMRegressor(nodes, ridge=1.0, random_state=seed)
    for model, seconds in (
        sets.timed(fixed.fit, Z, T),
        sets.timed(fit_hpelm),
        sets.timed(theirs.fit, Z, T),
    ):
        out = model.predict(Z_test).reshape(len(Z_test), -1)
        results.append((1e3 * seconds, sets.score(out.argmax(1) if labels else out[:, 0], y_test)))
    return results


def main():
    sets.heading("Set, rows, nodes", "Default", "Ridge given", "hpelm", "PyRCN", "Faster by")
    for name, nodes in CASES:
        seeds = SEEDS[:3] if name == "friedman1" else SEEDS
        results = np.median([trial(name, nodes, seed) for seed in seeds], axis=0)
        cells = (f"{ms:,.{int(ms < 10)}f} ms, {score:.3g}" for ms, score in results)
        ratios = "{:.1f}x, {:.1f}x".format(*results[2:, 0].min() / results[:2, 0])
        sets.row(f"{name}, {len(data(name, 0)[0]):,}, {nodes}", *cells, ratios)
