"""The OS-ELM paper's table (Liang et al. 2006), at its node counts and with our defaults."""

import numpy as np
import sets

from edgeelm.estimators import ELMClassifier, ELMRegressor

# Nodes, then the test results with sigmoid and with RBF nodes.
PUBLISHED = {
    "auto_mpg": (25, 0.0745, 0.0759),
    "abalone": (25, 0.0777, 0.0783),
    "california": (50, 0.1332, 0.1341),
    "segment": (180, 94.88, 94.53),
    "satimage": (400, 88.93, 89.01),
}
TRIALS = 50


def trial(name, seed, **settings):
    X, y, X_test, y_test = sets.split(name, seed)
    kind = ELMClassifier if name in sets.CLASSIFICATION else ELMRegressor
    return sets.score(kind(random_state=seed, **settings).fit(X, y).predict(X_test), y_test)


def main():
    sets.heading("Set", "Nodes", "Sigmoid: paper", "ours", "RBF: paper", "ours", "Our defaults")
    for name, (nodes, sigmoid, rbf) in PUBLISHED.items():
        settings = [{"n_hidden": nodes, "activation": kind} for kind in ("sigmoid", "rbf")] + [{}]
        ours = [np.mean([trial(name, seed, **own) for seed in range(TRIALS)]) for own in settings]
        cells = sigmoid, ours[0], rbf, ours[1], ours[2]
        sets.row(name, nodes, *(f"{c:.2f}" if c > 1 else f"{c:.4f}" for c in cells))
