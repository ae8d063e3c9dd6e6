"""Adapt networks that PyTorch and skl2onnx wrote. Needs torch, onnxscript and skl2onnx."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import sets
import torch
from skl2onnx import to_onnx
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from edgeelm.estimators import Bottleneck, ELMClassifier, recompute_dense
from edgeelm.models.scores import nmse

SEEDS = range(3)


def mlp():
    hidden = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(64, 10))


def cnn():
    maps = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU()
    head = nn.Flatten(), nn.Linear(144, 64), nn.ReLU(), nn.Linear(64, 10)
    return nn.Sequential(*maps, nn.MaxPool2d(2), *head)


def images(seed):
    X, y, X_test, y_test = sets.split("digits", seed)
    X, X_test = ((part / 16).reshape(-1, 1, 8, 8).astype(np.float32) for part in (X, X_test))
    return X, y, X_test, y_test


def train(build, X, y, epochs, seed, path):
    torch.manual_seed(seed)
    network, X, y = build(), torch.from_numpy(X), torch.from_numpy(y)
    optimiser = torch.optim.Adam(network.parameters())
    for _ in range(epochs):
        for batch in torch.randperm(len(X)).split(32):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(X[batch]), y[batch]).backward()
            optimiser.step()
    names = {"input_names": ["x"], "dynamic_axes": {"x": [0]}}
    torch.onnx.export(network.eval(), (X[:1],), path, dynamo=False, **names)
    return path


def run(network, X):
    source = network if isinstance(network, Path) else network.SerializeToString()
    session = onnxruntime.InferenceSession(source)
    return session.run(None, {session.get_inputs()[0].name: X.astype(np.float32)})[0]


def recomputation(path):
    sets.heading("Network, epochs", "Before", "Recomputed", "Published rule, unguarded")
    for build in mlp, cnn:
        for epochs in 1, 5, 60:
            rows = []
            for seed in SEEDS:
                X, y, X_test, y_test = images(seed)
                train(build, X, y, epochs, seed, path)
                ours = recompute_dense(path, X, y)
                paper = recompute_dense(path, X, y, method="published", only_if_better=False)
                outputs = (run(n, X_test).argmax(1) for n in (path, ours.network, paper.network))
                rows.append([sets.score(output, y_test) for output in outputs])
            sets.row(f"{build.__name__.upper()}, {epochs}", *np.mean(rows, axis=0).round(1))


def payload():
    _, X, Y = sets.arm("train")
    t, X_new, Y_new = sets.arm("payload")
    t, mean, spread = t[:, 0], Y.mean(axis=0), Y.std(axis=0)
    stretches = {f"{s}-{s + 10} s": (s <= t) & (t < s + 10) for s in (0, 5, 15, 25, 35, 45)}
    stretches["ten pieces of 1 s"] = t % (t[-1] / 10) < 1
    T, results = (Y_new - mean) / spread, {name: [] for name in stretches}
    for seed in SEEDS:
        learner = MLPRegressor(hidden_layer_sizes=(128, 128), random_state=seed)
        learner = make_pipeline(StandardScaler(), learner).fit(X, (Y - mean) / spread)
        network = to_onnx(learner, X[:1].astype(np.float32))
        for name, given in stretches.items():
            adapted, rest = recompute_dense(network, X_new[given], T[given]).network, ~given
            outputs = [run(n, X_new[rest]).reshape(-1, 6) for n in (network, adapted)]
            squares = [np.mean(((out - T[rest]) * spread) ** 2) for out in outputs]
            results[name].append([*(nmse(out, T[rest]) for out in outputs), *squares])
    sets.heading("Adapted on", "nMSE before", "after", "Nm² before", "after")
    for name, rows in results.items():
        sets.row(name, *(f"{value:.3g}" for value in np.mean(rows, axis=0)))


def bottleneck(path):
    rows = []
    for seed in SEEDS:
        X, y, X_test, y_test = images(seed)
        train(cnn, X[y < 5], y[y < 5], 30, seed, path)
        few, new = np.flatnonzero(y >= 5)[:50], y_test >= 5
        trunk = Bottleneck(path, "/4/MaxPool", pool=False)
        trunk.export(ELMClassifier().fit(trunk.transform(X[few]), y[few]), path.with_stem("both"))
        joined = 5 + run(path.with_stem("both"), X_test[new]).argmax(axis=1)
        pixels = ELMClassifier().fit(X[few].reshape(-1, 64), y[few])
        alone = pixels.predict(X_test[new].reshape(-1, 64))
        rows.append([sets.score(labels, y_test[new]) for labels in (joined, alone)])
    sets.heading("Head on the CNN", "ELM on the pixels")
    sets.row(*np.mean(rows, axis=0).round(1))


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        recomputation(Path(folder, "network.onnx"))
        bottleneck(Path(folder, "network.onnx"))
    payload()
