"""Each method beside ridge, an ELM and an MLP; and the transformers beside PCA."""

import warnings

import numpy as np
import sets
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from edgeelm import estimators
from edgeelm.models.scores import nmse

SEEDS = range(3)
NAMES = (*sets.CLASSIFICATION, "ur10e")
OURS = {
    "ELM": ("ELM", {}),
    "B-ELM": ("BELM", {}),
    "Subnetwork": ("Subnetwork", {}),
    "Subnetwork, published": ("Subnetwork", {"method": "published"}),
    "Hierarchical": ("Hierarchical", {}),
    "Hierarchical, published": ("Hierarchical", {"method": "published"}),
}


def data(name, seed):
    if name != "ur10e":
        return sets.split(name, seed)
    (_, X, Y), (_, X_test, Y_test) = sets.arm("train"), sets.arm("test")
    return X[::4], Y[::4], X_test, Y_test


def build(method, labels, seed):
    if method in OURS:
        family, settings = OURS[method]
        kind = getattr(estimators, family + ("Classifier" if labels else "Regressor"))
        return kind(random_state=seed, **settings)
    if method == "Ridge":
        return make_pipeline(StandardScaler(), RidgeClassifierCV() if labels else RidgeCV())
    mlp = (MLPClassifier if labels else MLPRegressor)(random_state=seed)
    mlp = mlp if labels else TransformedTargetRegressor(mlp, transformer=StandardScaler())
    return make_pipeline(StandardScaler(), mlp)


def size(model):
    """Weights that a prediction reads."""
    if network := getattr(model, "network_", None):
        hidden = sum(layer.weights.size + layer.size for layer in network.layers)
        return hidden + network.blocks[0].weights.size
    last = getattr(model[-1], "regressor_", model[-1])
    parts = last.coefs_ + last.intercepts_ if hasattr(last, "coefs_") else [last.coef_]
    return sum(part.size for part in parts)


def score(predicted, y):
    return nmse(predicted, y) if y.ndim == 2 else sets.score(predicted, y)


def calibration_error(model, X, y):
    """Mean gap in points between confidence and accuracy, over ten bins of confidence."""
    P = model.predict_proba(X)
    gaps = np.bincount((P.max(axis=1) * 9.999).astype(int), P.max(axis=1) - (P.argmax(axis=1) == y))
    return 100 * np.abs(gaps).sum() / len(y)


def supervised():
    sets.heading("Score, weights, seconds", *NAMES, "Gap")
    for method in "Ridge", "MLP", *OURS:
        cells, gaps = [], []
        for name in NAMES:
            rows = []
            for seed in SEEDS:
                X, y, X_test, y_test = data(name, seed)
                model, seconds = sets.timed(build(method, y.ndim == 1, seed).fit, X, y)
                rows.append([score(model.predict(X_test), y_test), size(model), seconds])
                if hasattr(model, "predict_proba"):
                    gaps.append(calibration_error(model, X_test, y_test))
            result, weights, seconds = np.mean(rows, axis=0)
            cells.append(f"{result:.3g}, {weights / 1e3:.1f}k, {seconds:.2f}")
        sets.row(method, *cells, f"{np.mean(gaps):.1f}" if gaps else "")


def transformers():
    sets.heading("Ridge, ELM, RMSE, seconds", *NAMES)
    for name, encoder in {
        "PCA": PCA(10),
        "Encoder": estimators.SubnetworkEncoder(),
        "Encoder, published": estimators.SubnetworkEncoder(method="published"),
        "Autoencoder": estimators.InvertibleAutoencoder(),
        "Autoencoder, published": estimators.InvertibleAutoencoder(n_hidden=0),
    }.items():
        cells = []
        for set_name in NAMES:
            rows = []
            for seed in SEEDS:
                X, y, X_test, y_test = data(set_name, seed)
                X, X_test = map(MinMaxScaler().fit(X).transform, (X, X_test))
                model, seconds = sets.timed(clone(encoder).set_params(random_state=seed).fit, X, y)
                code, code_test, lost = model.transform(X), model.transform(X_test), np.nan
                heads = (build(head, y.ndim == 1, seed).fit(code, y) for head in ("Ridge", "ELM"))
                if hasattr(model, "inverse_transform"):
                    lost = sets.score(model.inverse_transform(code_test), X_test)
                rows.append([*(score(h.predict(code_test), y_test) for h in heads), lost, seconds])
            cells.append("{:.3g}, {:.3g}, {:.3f}, {:.2f}".format(*np.mean(rows, axis=0)))
        sets.row(name, *(cell.replace("nan", "-") for cell in cells))


def main():
    warnings.simplefilter("ignore")  # the MLP's, on reaching its 200 epochs
    estimators.ELMClassifier().fit(*data("digits", 0)[:2])  # loads the kernels
    supervised()
    transformers()
