"""Error over the workspace before and after a million noisy samples at one pose."""

import numpy as np

import edgeelm

rng = np.random.default_rng(0)
MIX = rng.normal(0, 0.15, (21, 7))
WORKSPACE = rng.uniform(-1, 1, (5000, 21))


def plant(X):
    return np.sin(X @ MIX) + X[:, :7]


def learn(model, X, input_noise):
    Y = plant(X) + rng.normal(0, 0.01, (len(X), 7))
    model.partial_fit(X + rng.normal(0, input_noise, X.shape), Y)
    return np.sqrt(((model.predict(WORKSPACE) - plant(WORKSPACE)) ** 2).mean())


print("| precision | input noise | RMS error before | after |\n|---|---|---|---|")
for dtype in "float64", "float32":
    for noise in 0.001, 0.05:
        model = edgeelm.OSELM(21, 7, memory=1000, dtype=dtype)
        before = learn(model, rng.uniform(-1, 1, (10_000, 21)), noise)
        after = learn(model, np.broadcast_to(WORKSPACE[0], (1_000_000, 21)), noise)
        print(f"| {dtype} | {noise} | {before:.4f} | {after:.4f} ({after / before:.2f}x) |")
