from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from edgeelm import estimators as est
from edgeelm.errors import InputError
from edgeelm.estimators.perceptron import viterbi


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[::2], y[::2], X[1::2], y[1::2]


def test_supervised_codes_separate_classes_better_than_pca(digits):
    X, y, X_test, y_test = digits
    pca, published, ours, stacked = (
        make_pipeline(*layers, RidgeClassifier(1e-3)).fit(X, y).score(X_test, y_test)
        for layers in (
            [PCA(10)],
            [est.SubnetworkEncoder(method="published")],
            [est.SubnetworkEncoder()],
            [est.SubnetworkEncoder(30), est.SubnetworkEncoder(n_nodes=1)],
        )
    )
    assert pca + 0.02 < published < min(ours, stacked) - 0.02


def test_spare_components_are_uncorrelated_with_the_supervised_ones(digits):
    X, y, *_ = digits
    encoder = est.SubnetworkEncoder(4, n_nodes=1).set_output(transform="pandas")
    code = encoder.fit_transform(pd.DataFrame(X), y % 2)
    assert code.corr().to_numpy() == pytest.approx(np.eye(4), abs=1e-6)


def test_the_autoencoder_matches_pca_as_published_and_beats_it_by_default(digits):
    X, _, X_test, _ = digits
    pca, published, ours = (
        np.std(model.fit(X).inverse_transform(model.transform(X_test)) - X_test)
        for model in (PCA(10), est.InvertibleAutoencoder(n_hidden=0), est.InvertibleAutoencoder())
    )
    assert published == pytest.approx(pca, rel=0.1)
    assert ours < 0.9 * pca


@pytest.mark.parametrize("seed", range(5))
def test_viterbi_finds_the_best_of_all_sequences(seed):
    rng = np.random.default_rng(seed)
    scores, transitions = rng.normal(size=(seed + 1, 3)), rng.normal(size=(3, 3))

    def total(path):
        return scores[np.arange(len(path)), path].sum() + transitions[path[:-1], path[1:]].sum()

    paths = map(np.array, product(range(3), repeat=len(scores)))
    assert viterbi(scores, transitions).tolist() == max(paths, key=total).tolist()


def test_the_perceptron_beats_labelling_each_row_alone():
    rng = np.random.default_rng(0)
    phases = np.repeat(rng.integers(3, size=200), 30)
    X = np.eye(3)[phases] + 0.8 * rng.normal(size=(len(phases), 3))
    y = np.array(["free", "contact", "carrying"])[phases]
    model = est.StructuredPerceptron(50).fit(X[:4000], y[:4000], lengths=[1500, 2500])
    alone = est.ELMClassifier(50).fit(X[:4000], y[:4000]).score(X[4000:], y[4000:])
    assert model.score(X[4000:], y[4000:]) > max(alone + 0.15, 0.9)
    apart = np.concatenate([model.predict(X[:7]), model.predict(X[-7:])])
    assert (model.predict(np.vstack([X[:7], X[-7:]]), [7, 7]) == apart).all()
    with pytest.raises(InputError, match="add up"):
        model.predict(X, [3])
