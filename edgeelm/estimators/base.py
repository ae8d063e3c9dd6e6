"""What the estimators share: hidden layers of their own choosing, under one ridge solver."""

import os
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from edgeelm.errors import InputError
from edgeelm.estimators import graphs
from edgeelm.estimators import ridge as solver
from edgeelm.estimators.calibration import calibrate
from edgeelm.estimators.rows import TableEstimator, WeightedRows, one_hot, standardised
from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models import checks
from edgeelm.models.online import table_scaling
from edgeelm.models.online.information_form import add_evidence
from edgeelm.models.online.oselm import OSELM
from edgeelm.network.description import Block, Layer, Network

Self = TypeVar("Self", bound="NetworkEstimator")

_SINGLE_PRECISION_FROM = 2e7  # multiplications in H'H
_LEAST_LIKELY = 5e-5  # a ridge, as a share of the rows' weight
_FEWEST_JUDGED, _MOST_JUDGED = 512, 4096


class Hidden(NamedTuple):
    """Hidden layers, and what their maker knows about solving the output weights.

    Attributes:
        unseen: The rows that had no part in the layers, if the others would flatter them.
        ridge: Replaces the search for one.
    """

    layers: tuple[Layer, ...]
    unseen: np.ndarray | None = None
    ridge: float | None = None


def generator(random_state: Any) -> np.random.Generator:
    """scikit-learn's `random_state`, as a NumPy generator."""
    if not isinstance(random_state, Integral):
        random_state = check_random_state(random_state).randint(2**31)
    return np.random.default_rng(int(random_state))


class NetworkEstimator(TableEstimator):
    """Subclasses choose the hidden layers, and read the targets as a regressor or a classifier."""

    ridge: float | None
    random_state: Any
    _output_names: list[str] | None

    def _hidden(self, rows: WeightedRows, scaled: Any, rng: np.random.Generator) -> Hidden:
        """Layers for these rows. `scaled` maps raw inputs to those that the layers read."""
        raise NotImplementedError

    def _read(self, X: Any, y: Any, reset: bool, classes: Any) -> Any:
        """Checked inputs, and targets as columns of numbers."""
        raise NotImplementedError

    def _calibrate(self, held_out: np.ndarray, rows: WeightedRows) -> None:
        """Only classifiers have a use for predictions of rows that were left out."""

    def _rows(
        self, X: ArrayLike, y: ArrayLike, weights: Any, reset: bool = True, classes: Any = None
    ) -> WeightedRows:
        X, T = self._read(X, y, reset, classes)
        if weights is None:
            return WeightedRows(X, T, np.ones(len(X)))
        weights = checks.floats("sample_weight", weights).astype(float)
        weights = np.full(len(X), weights) if weights.ndim == 0 else weights
        if weights.shape != (len(X),) or not 0 <= weights.min() <= weights.max() <= LARGEST:
            raise InputError(f"sample_weight must hold {len(X)} finite numbers, none negative")
        if not weights.any():
            raise InputError("every sample_weight is zero; give some rows a weight above zero")
        return WeightedRows(X, T, weights).take(weights > 0)

    def fit(self: Self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh on these rows."""
        self._learn(self._rows(X, y, None))
        return self

    def _learn(self, rows: WeightedRows) -> None:
        ridge = None if self.ridge is None else checks.positive("ridge", self.ridge)
        rng = generator(self.random_state)
        centre, scale, self._bounds = standardised(rows)
        hidden = self._hidden(rows, lambda X: (X - centre) * scale, rng)
        size = 1 + len(centre) + sum(layer.size for layer in hidden.layers)
        checks.count("the number of inputs and nodes", size, checks.MAX_FEATURES)
        # Until it is solved the network is only asked for its nodes, so one output is enough.
        block = Block.over(np.arange(size), 1, 1.0)
        self.network_ = Network(centre, scale, table_scaling.LIMIT, hidden.layers, (block,))
        pool = np.arange(len(rows.X)) if hidden.unseen is None else hidden.unseen
        quick = len(rows.X) > max(2 * size, _SINGLE_PRECISION_FROM / size**2)
        count = np.clip(len(rows.X) // 8, _FEWEST_JUDGED, _MOST_JUDGED) if quick else _MOST_JUDGED
        judged = rows.take(table_scaling.thin(pool, count, rng))
        offset = rows.weights @ rows.T / rows.weights.sum()
        ridge = ridge or hidden.ridge
        self._on_a_log = (
            ridge is None and isinstance(self, NetworkRegressor) and solver.is_a_log(rows.X)
        )
        # Single precision is twice as fast, and serves unless the data bear a very small ridge.
        for dtype in (np.float32, np.float64)[not quick :]:
            self._sums = solver.NormalEquations(size, offset, dtype)
            self._sums.add(self.network_, *rows)
            if self._on_a_log:
                ridge = solver.ridge_for_log(self._sums, self.network_, *rows)
            likeliest = None
            if ridge is None and dtype is np.float32 and hidden.unseen is None:
                likeliest = solver.evidence_ridge(self._sums)
            # A small ridge means fine detail, which the likelihood's smooth prior underrates.
            trusted = likeliest and likeliest > _LEAST_LIKELY * self._sums.mass
            self._tune(judged, likeliest if trusted else ridge)
            if self.ridge_ > 1.01 * self._sums.least_ridge:
                break
        self._solve()

    def _tune(self, judged: WeightedRows, ridge: float | None) -> None:
        if ridge is None or isinstance(self, NetworkClassifier):
            H = self.network_.nodes_at(judged.X, self._sums.dtype)
            left_out = solver.LeaveOneOut(self._sums, H, judged.T, judged.weights)
            ridge = ridge or left_out.best_ridge()
            if isinstance(self, NetworkClassifier):
                self._calibrate(left_out.predictions(ridge), judged)
        self.ridge_ = ridge

    def _solve(self) -> None:
        weights = self._sums.solve(self.ridge_)
        prior = np.append(min(self.ridge_, 1e-6), np.full(weights.shape[1] - 1, self.ridge_))
        block = Block(self.network_.blocks[0].nodes, weights, prior)
        self.network_ = replace(self.network_, blocks=(block,))

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        X = np.require(self._inputs(X), requirements=["C", "W"])
        return self.network_.outputs_at(X)

    def to_online(self, memory: float | None = None) -> OSELM:
        """A real-time model that goes on from this fit: it can `step`, `save` and be exported.

        A classifier's model has one score for each of `classes_`, of which the largest is the
        class that `predict` gives. It learns from one-hot rows.

        Args:
            memory: Roughly how many samples it remembers. None forgets nothing.
        """
        check_is_fitted(self)
        network, sums = self.network_, self._sums
        model = OSELM(network.n_inputs, network.n_outputs, 1, memory=memory)
        model._start(network, False)
        core, errors = model.core, sums.squared_error(network.blocks[0].weights)
        add_evidence(core, 0, sums.gram.T, np.zeros_like(sums.moments), errors)
        core.mass, core.outlier_gate.passed = sums.mass, sums.rows
        reach = 3 * np.sqrt(sums.squares / sums.mass)
        if isinstance(self, NetworkClassifier):
            reach = np.ones_like(reach)  # a rare class is no glitch
            core.network.blocks[0].weights[:, 0] += self.calibration_.bias / self.calibration_.gain
        core.outlier_gate.low[:] = np.append(self._bounds[0], sums.offset - reach)
        core.outlier_gate.high[:] = np.append(self._bounds[1], sums.offset + reach)
        names = list(getattr(self, "feature_names_in_", model.inputs))
        return model.label(names, self._output_names or model.outputs)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write a graph from rows of inputs to predictions, or to a classifier's probabilities."""
        graphs.save(self._graph(), path)

    def _graph(self) -> Any:
        return graphs.forward_graph(self.to_online())


class NetworkRegressor(RegressorMixin, NetworkEstimator):
    """Targets are one column of numbers, or several."""

    def _read(self, X: Any, y: Any, reset: bool, classes: Any) -> Any:
        names = list(getattr(y, "columns", [getattr(y, "name", None)]))
        X, y = self._examples(X, y, reset, multi_output=True)
        T = checks.floats("y", y).astype(float).reshape(len(X), -1)
        if not (np.abs(T) <= 1e100).all():
            raise InputError("y holds missing or absurdly large values; remove those rows")
        if reset:
            self._flat = np.ndim(y) == 1
            named = all(name and isinstance(name, str) for name in names)
            self._output_names = names if named and len(set(names)) == T.shape[1] else None
            return X, T
        return X, checks.table("y", T, self.network_.n_outputs)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Targets for these rows, shaped as they were in `fit`."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._flat else outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class NetworkClassifier(ClassifierMixin, NetworkEstimator):
    """Least squares on one-hot rows, calibrated on predictions of rows that were left out."""

    def _read(self, X: Any, y: Any, reset: bool, classes: Any) -> Any:
        X, labels = self._examples(X, y, reset)
        check_classification_targets(labels)
        if reset:
            self.classes_ = np.unique(labels if classes is None else classes)
            checks.count("the number of classes", len(self.classes_), checks.MAX_SIGNALS)
            self._output_names = list(map(str, self.classes_))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes must stay {self.classes_.tolist()}; call fit to start anew")
        return X, one_hot(labels, self.classes_)

    def _calibrate(self, held_out: np.ndarray, rows: WeightedRows) -> None:
        self.calibration_ = calibrate(held_out, rows.T, rows.weights)

    def _graph(self) -> Any:
        return graphs.forward_graph(self.to_online(), self.classes_, self.calibration_.gain)

    def _logits(self, X: ArrayLike) -> np.ndarray:
        scores = self._outputs(X)
        return self.calibration_.logits(scores)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Logits; with two classes, the log odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """(rows, classes) probabilities, in the order of `classes_`."""
        return softmax(self._logits(X), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each row."""
        best = self._logits(X).argmax(axis=1)
        return self.classes_[best]
