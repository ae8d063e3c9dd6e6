"""Recompute a trained network's dense layers by least squares (Yang, Wu, Feng and Akilan 2020)."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from edgeelm.errors import InputError
from edgeelm.estimators import graphs
from edgeelm.estimators.corrections import Split
from edgeelm.estimators.dense import Head
from edgeelm.estimators.ridge import is_a_log
from edgeelm.estimators.rows import one_hot
from edgeelm.models import checks
from edgeelm.models.belm.hidden_layer import clearly_lower

_WORTHWHILE = 0.9  # of the error, that a bolder change must get below
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Recomputed:
    """The outcome of `recompute_dense`.

    Attributes:
        network: The ONNX model to use.
        changed: False if that is the original, because nothing did clearly better.
        before, after: Validation loss of the original and of `network`: log loss for a classifier,
            and otherwise mean squared error in target variances.
    """

    network: onnx.ModelProto
    changed: bool
    before: float
    after: float

    def save(self, path: str | os.PathLike[str]) -> None:
        graphs.save(self.network, path)


def recompute_dense(
    network: graphs.Source,
    X: Any,
    y: Any = None,
    *,
    validation: Any = None,
    n_layers: int | None = None,
    method: str = "residual",
    only_if_better: bool = True,
) -> Recomputed:
    """Adapt an MLP, or the dense head of any network, to these rows, with no backpropagation.

    Args:
        network: An ONNX file or model with one input.
        X: Rows of inputs; or, without `y`, any iterable of (X, y) batches.
        y: Targets in the units of the network's output, or class labels.
        validation: (X, y) to judge on. By default a classifier sets a fifth of the rows
            aside, and a regressor must do better on each third in turn.
        n_layers: How many of the last dense layers may change. By default, all.
        method: "residual", our form, in which a layer corrects only what those above it left; or
            "published", in which every layer corrects the same error.
        only_if_better: Return the original unless the validation loss is clearly lower, with no
            more wrong labels.
    """
    model = graphs.load(network)
    published = checks.choice("method", method, ("residual", "published")) == "published"
    head = Head(model, None if n_layers is None else checks.count("n_layers", n_layers, 1000))
    A, y = _features(head, X if y is None else [(X, y)])
    late = None
    if validation is not None:
        late = np.arange(len(A) + len(validation[1])) >= len(A)
        A, y = map(np.concatenate, zip((A, y), _features(head, [validation]), strict=True))
    if len(A) < _FEWEST_ROWS:
        raise InputError(f"recomputing needs at least {_FEWEST_ROWS} rows, not {len(A)}")
    T, classifies = _targets(head, y)
    folds = [late] if late is not None else _folds(A, T, classifies)
    std = None if classifies else np.where(np.ptp(T, axis=0) > 0, T.std(axis=0), 1.0)
    original = [layer.weights.astype(float) for layer in head.layers]
    splits = [Split(head.activations, A, T, fold, std) for fold in folds]
    # Rows of losses: the original, then those that change the last layer, then the deeper ones.
    losses = [np.array([s.losses(w) for w in s.trials(original, published)]) for s in splits]
    # A short log shows little of the workspace, and a modest gain on it is often a loss elsewhere.
    bar = 0.5 if len(folds) > 1 and is_a_log(A) else _WORTHWHILE
    shallow = Split.shallow(published) if only_if_better and not classifies else 0
    choice = _choose(losses, shallow, bar if only_if_better else np.inf)
    outputs = np.arange(losses[0].shape[2])
    before = np.concatenate([part[0].mean(axis=1) for part in losses])
    after = np.concatenate([part[choice, :, outputs].mean(axis=0) for part in losses])

    if len(folds) > 1:  # every row has been judged, so every row may be learned
        splits = [Split(head.activations, A, T, np.zeros(len(A), bool), std)]
    wanted = {i: w for i, w in enumerate(splits[0].trials(original, published)) if i in choice}
    best = wanted[choice.max()]
    if not classifies:
        best[-1] = np.column_stack([wanted[i][-1][:, j] for j, i in enumerate(choice)])
    better = clearly_lower(after, before) and all(
        part[choice, :, outputs].mean() < part[0].mean() for part in losses
    )
    if classifies:
        better &= splits[0].mistakes(best) <= splits[0].mistakes(original)
    if only_if_better and not better:
        return Recomputed(model, False, float(before.mean()), float(before.mean()))
    return Recomputed(head.rewritten(best), True, float(before.mean()), float(after.mean()))


def _choose(losses: list[np.ndarray], shallow: int, bar: float) -> np.ndarray:
    """Each output's trial, by the share of the loss that it leaves in its worst fold.

    The first `shallow` trials can be mixed, output by output. Trial 0, the original, stands
    unless another gets below `bar`.
    """
    means = np.array([part.mean(axis=1) for part in losses]) + 1e-300  # (folds, trials, outputs)
    totals, ratios = means.sum(axis=2), (means / means[:, :1]).max(axis=0)[: 1 + shallow]
    mixed = np.where(ratios.min(axis=0) < bar, ratios.argmin(axis=0), 0)
    left = (means[:, mixed, np.arange(len(mixed))].sum(axis=1) / totals[:, 0]).max()
    worst = (totals / totals[:, :1]).max(axis=0)[1:]
    if worst.min() < bar and not (mixed.any() and _WORTHWHILE * left < worst.min()):
        return np.full(len(mixed), 1 + worst.argmin())
    return mixed


def _targets(head: Head, y: np.ndarray) -> tuple[np.ndarray, bool]:
    """What the last layer should give, and whether those are one-hot classes."""
    width = head.layers[-1].weights.shape[1]
    # PyTorch's classifiers end in bare logits, so there the targets have to tell.
    classifies = head.classifies
    if y.shape[1] == 1 and (classifies or width > 1 or set(np.unique(y).tolist()) == {0, 1}):
        T, classifies = one_hot(y[:, 0], head.classes()), True
    else:
        T = checks.table("y", y, width).astype(float)
    if not np.isfinite(T).all():
        raise InputError("y holds NaN or infinity; remove those rows")
    if not classifies:
        gain, offset = head.output_scaling()
        return (T - offset) / gain, False
    if not T.any(axis=0).all():
        raise InputError(
            f"y has no row of the classes {head.classes()[~T.any(axis=0)].tolist()}, and the "
            "network would forget them; add some, or put a new head on a Bottleneck"
        )
    return T, True


def _folds(A: np.ndarray, T: np.ndarray, classifies: bool) -> list[np.ndarray]:
    """The last fifth of each class; or, as rows of a log resemble their neighbours, each third."""
    if not classifies:
        # Thirds of the way travelled, because a standstill would test nothing.
        steps = np.linalg.norm(A - np.roll(A, 4, axis=0), axis=1)
        travel = np.cumsum(np.minimum(steps, np.quantile(steps, 0.9)) + 1e-12, dtype=float)
        cuts = np.searchsorted(travel, travel[-1] * np.array([1, 2]) / 3)
        return list(np.digitize(np.arange(len(A)), cuts) == np.arange(3)[:, None])
    late, labels = np.zeros(len(T), bool), T.argmax(axis=1)
    for label, count in enumerate(np.bincount(np.sort(labels)[4::5])):
        late[np.flatnonzero(labels == label)[::-1][:count]] = True
    return [late]


def _features(head: Head, batches: Any) -> tuple[np.ndarray, np.ndarray]:
    """What the head reads, and the targets. Only these are kept of each batch."""
    run, parts = head.features(), []
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise InputError("give y too, or give X as an iterable of (X, y) batches")
        A, y = run(batch[0]), np.atleast_1d(batch[1])
        if A.ndim != 2:
            raise InputError(f"the dense layers must read flat rows, and these read {A.shape[1:]}")
        if len(A) != len(y):
            raise InputError(f"X has {len(A)} rows and y has {len(y)}; they must match")
        parts.append((A, y.reshape(len(y), -1)))
    if not parts:
        raise InputError("there are no batches to learn from")
    return np.concatenate([A for A, _ in parts]), np.concatenate([y for _, y in parts])
