"""Grow a hidden layer block by block, for as long as held-out error falls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from edgeelm.models.belm.incremental import RULES, incremental_units
from edgeelm.models.belm.pullback import Fit, Samples, refine
from edgeelm.network.description import Layer
from edgeelm.network.orthogonal_least_squares import select

METHODS = ("pullback", *RULES)

_CANDIDATES = 64
_MOST_FREE = 768  # weights refined together; a step costs their number squared for each row
_MOST_DIRECTIONS = 95
_FEWEST_ROWS = 10  # to spare some for the decision to stop
_PATIENCE = 3  # blocks in a row that may fail to help
_STIFFNESS = 2.0  # penalty for each unit of noise variance
_LEAST_PENALTY = 1e-10  # for each row; keeps the normal equations solvable


@dataclass(frozen=True)
class GrownLayer:
    """What `grow_layer` found.

    Attributes:
        layer: The units, or None if none helped.
        ridge: The penalty on squared output weights that suits these rows, at a mean weight of 1.
        curve: Held-out mean squared error, in output variances, at each size tried.
    """

    layer: Layer | None
    ridge: float
    curve: dict[int, float]


def grow_layer(
    Z: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    *,
    max_hidden: int,
    rng: np.random.Generator,
    activation: str = "tanh",
    method: str = "pullback",
    start: Layer | None = None,
    progress: Callable[[float], None] | None = None,
) -> GrownLayer:
    """Find units that, beside a constant and direct links, explain Y from Z.

    Args:
        Z: (rows, inputs) in time order, finite and scaled to about unit variance.
        Y: (rows, outputs), finite, in any units.
        weights: (rows,), positive.
        max_hidden: The most units.
        rng: Draws the candidates.
        activation: One of `pullback.ACTIVATIONS`.
        method: One of `METHODS`.
        start: A dense layer on Z to refine and add to. Its activation is kept.
        progress: Called with the share of the work done.
    """
    activation = start.activation if start else activation
    weights = weights / weights.mean()
    T = Y - np.average(Y, axis=0, weights=weights)
    std = np.sqrt(np.average(T**2, axis=0, weights=weights))
    T = np.divide(T, std, out=np.zeros_like(T), where=std > 1e-13 * np.abs(Y).max(axis=0))
    basis = _directions(Z, T, start)
    inputs = np.ascontiguousarray(np.vstack([np.ones(len(Z)), basis.T @ Z.T]))
    samples = Samples(inputs, np.ascontiguousarray(T.T), np.sqrt(weights), activation)
    units = np.zeros((0, len(inputs)))
    if start:
        units = np.column_stack([start.bias, start.weights.T @ basis])
    if len(Z) < _FEWEST_ROWS:
        return GrownLayer(start, 1e-3, {})

    held = held_out(np.hstack([Z, T]))
    early, late = samples.take(~held), samples.take(held)
    curve: dict[int, float] = {}
    best, least, failures = None, np.zeros(0), 0
    for fit in _stages(early, late, units, max_hidden, method, rng):
        size, losses = len(fit.weights), fit.losses(late)
        curve[size] = min(float(losses.mean()), curve.get(size, np.inf))
        failures += 1
        if best is None or clearly_lower(losses, least):
            best, least, failures = fit, losses, 0
        if progress:
            progress(0.9 * min(size / max_hidden, 1.0))
        # A few units often cannot show what many can, so small layers are always tried.
        if (failures >= _PATIENCE and size >= 16) or least.mean() < 1e-12:
            break
    assert best is not None
    if method == "pullback" and len(best.weights):
        best = _stiffened(best, late)
        curve[len(best.weights)] = float(best.losses(late).mean())
    units = best.weights
    if method == "pullback" and len(units):
        units = _polish(Fit(samples, units, best.penalty), 8).weights
    sources = 1 + np.arange(Z.shape[1])
    layer = Layer(activation, sources, basis @ units[:, 1:].T, units[:, 0]) if len(units) else None
    return GrownLayer(layer, best.penalty, curve)


def clearly_lower(losses: np.ndarray, before: np.ndarray) -> bool:
    """Whether held-out losses fell by more than a trifle, and more than luck would explain."""
    gains = before - losses
    return bool(gains.mean() > max(0.01 * before.mean(), 1.5 * gains.std() / np.sqrt(len(gains))))


def held_out(table: np.ndarray) -> np.ndarray:
    """Marks the last fifth of the rows, or of each of ten stretches if that is no fair test.

    The end of a ramp or of a sorted table lies outside all that came before, and no model that
    is judged there would seem worth having. Nor would one that is judged only at a standstill.
    """
    position = (np.arange(len(table)) + 0.5) / len(table)
    late = position > 0.8
    before, after = table[~late], table[late]
    outside = (after < before.min(axis=0)) | (after > before.max(axis=0))
    resting = (after.var(axis=0) <= 0.01 * before.var(axis=0)).all()
    if outside.any(axis=1).mean() < 0.9 and not resting:
        return late
    return position * min(10, len(table) // 5) % 1 > 0.8


def _directions(Z: np.ndarray, T: np.ndarray, start: Layer | None) -> np.ndarray:
    """An orthonormal basis for the input weights: of all inputs, unless they are very many."""
    if Z.shape[1] <= _MOST_DIRECTIONS:
        return np.eye(Z.shape[1])
    # Subspace iteration from fixed mixtures finds the directions in which the inputs vary most.
    main = Z[np.linspace(0, len(Z) - 1, _MOST_DIRECTIONS).astype(int)].T
    for _ in range(3):
        main = np.linalg.qr(Z.T @ (Z @ main))[0]
    # Targets enter through the earlier rows only, or held-out error would flatter.
    early = ~held_out(np.hstack([Z, T]))
    gram = Z[early].T @ Z[early] + 0.01 * len(Z) * np.eye(Z.shape[1])
    linear = np.linalg.solve(gram, Z[early].T @ T[early, : _MOST_DIRECTIONS // 3])
    wanted = np.hstack([linear, main])[:, :_MOST_DIRECTIONS]
    return np.linalg.qr(np.hstack([start.weights, wanted]) if start else wanted)[0]


def _stages(
    early: Samples,
    late: Samples,
    units: np.ndarray,
    max_hidden: int,
    method: str,
    rng: np.random.Generator,
) -> Iterator[Fit]:
    """Ever larger fits to the early samples."""
    fit = Fit(early, units, 1e-3)
    fit = Fit(early, units, _penalty(fit, late))
    yield fit
    if len(units) and method == "pullback":
        yield (fit := _polish(fit, 15))
    published = incremental_units(early, method, rng)
    while (size := len(fit.weights)) < max_hidden:
        count = min(max(2, min(size, 8), size // 3), max_hidden - size)
        added = _choose(fit, count, rng) if method == "pullback" else [*islice(published, count)]
        if not len(added):
            return
        fit = Fit(early, np.vstack([fit.weights, added]), _penalty(fit, late))
        if method == "pullback":
            fit = _polish(fit, 10, first=size)
            grown = len(fit.weights)
            if size and (grown.bit_length() > size.bit_length() or grown == max_hidden):
                fit = _polish(Fit(early, fit.weights, _penalty(fit, late)), 10)
        yield fit


def _likeness(errors: np.ndarray) -> float:
    """The correlation between neighbouring samples' errors."""
    return (errors[:, 1:] * errors[:, :-1]).sum() / max(float(np.vdot(errors, errors)), 1e-300)


def _stiffened(fit: Fit, late: Samples) -> Fit:
    """Raise the penalty for as long as that helps. A log says less than its many rows suggest."""
    while _likeness(fit.errors) > 0.5:
        stiffer = _polish(Fit(fit.samples, fit.weights, 6 * fit.penalty), 10)
        if not clearly_lower(stiffer.losses(late), fit.losses(late)):
            break
        fit = stiffer
    return fit


def _penalty(fit: Fit, late: Samples) -> float:
    """A Gaussian prior's penalty: the noise variance, times the rows that one error lasts."""
    errors = fit.errors
    alike = np.clip(_likeness(errors), 0.0, 0.9)
    # Errors also look alike where the fit is merely poor, which must not stifle a short table.
    lasting = min((1 + alike) / (1 - alike), max(1.0, errors.shape[1] / 300))
    noise = min(float(fit.losses(late).mean()), 1.0)
    # Few inputs are covered densely by the rows, and bear steep units.
    stiffness = _STIFFNESS * min((fit.weights.shape[1] - 1) / 8, 1.0) ** 3
    return max(stiffness * noise * lasting, _LEAST_PENALTY * errors.shape[1])


def _choose(fit: Fit, count: int, rng: np.random.Generator) -> np.ndarray:
    """The best `count` of some random units, each at a slope of its own."""
    samples, (_, width) = fit.samples, fit.weights.shape
    steepest = max(2.0, 12.0 / (width - 1))  # few inputs leave nodes to spare for fine detail
    slopes = np.exp(rng.uniform(np.log(0.3), np.log(steepest), (max(_CANDIDATES, 2 * count), 1)))
    drawn = slopes * rng.normal(size=(len(slopes), width))
    drawn[:, 1:] /= np.sqrt(width - 1)
    if samples.activation == "sine":
        drawn[:, 0] = rng.uniform(-np.pi, np.pi, len(drawn))
    if samples.activation == "sigmoid":
        drawn *= 2
    nodes, known = samples.nodes(np.vstack([fit.weights, drawn])), len(fit.nodes)
    ridge = fit.penalty * (np.arange(len(nodes)) > 0)
    moments = nodes @ samples.weighted_targets.T
    return drawn[select(nodes @ nodes.T, moments, count, known=known, ridge=ridge)[0] - known]


def _polish(fit: Fit, steps: int, first: int = 0) -> Fit:
    """Refine the units from `first` on: together if that is affordable, else in groups."""
    count, width = fit.weights[first:].shape
    groups = min(-(-count * width // _MOST_FREE), count)
    for group in np.array_split(first + np.arange(count), groups):
        fit = refine(fit, slice(group[0], group[-1] + 1), max(steps // groups, 3))
    return fit
