"""Refine a NARX network on the error of its free run, where one-step error would mislead.

Noise in the measured outputs biases a one-step (equation-error) fit, and a small bias adds up over
a long run. This is the output-error method, by Levenberg-Marquardt on stretches that each start
from measured outputs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edgeelm.kernels.narx.free_run import roll_out
from edgeelm.models.narx.lags import LaggedRuns
from edgeelm.network.description import Block, Layer, Network
from edgeelm.network.levenberg_marquardt import descend

LONGEST = 8192  # rows simulated without a fresh start
MOST_WEIGHTS = 1500  # refined together
_ROWS_AT_ONCE = 1024
_WORK = 2e9  # multiply-adds for one set of normal equations, unless the rows are very few


class Weights(NamedTuple):
    """A tanh network in scaled units; see `roll_out`."""

    output: np.ndarray
    hidden: np.ndarray

    @property
    def size(self) -> int:
        return self.output.size + self.hidden.size


@dataclass(frozen=True)
class PlantScaling:
    """How a plant's signals are scaled. An `integrating` plant never reads its outputs' levels."""

    centre: np.ndarray  # of the inputs, the outputs, and their changes (0)
    scale: np.ndarray
    n_outputs: int
    limit: float
    lags: int = 1
    integrating: bool = False
    horizon: int = LONGEST  # how far ahead the plant can be followed

    def __post_init__(self) -> None:
        if self.centre.shape != self.scale.shape or not self.scale[-self.n_outputs :].all():
            raise ValueError("misshapen scaling")

    def _per_regressor(self, values: np.ndarray, level: float = 1.0) -> np.ndarray:
        """One value for each regressor."""
        u, y, change = np.split(values, [-2 * self.n_outputs, -self.n_outputs])
        return np.concatenate([*[u] * (self.lags + 1), level * y, *[change] * (self.lags - 1)])

    def stretches(self, recording: LaggedRuns, rows: np.ndarray) -> "Stretches":
        levels, changes = np.s_[-2 * self.n_outputs : -self.n_outputs], np.s_[-self.n_outputs :]
        X = recording.regressors(rows, self.lags)
        Z = np.column_stack([np.ones(len(X)), (X - self._per_regressor(self.centre))])
        Z[:, 1:] *= self._per_regressor(self.scale)
        read = self._per_regressor(np.ones_like(self.scale), level=not self.integrating)
        return Stretches(
            Z=np.ascontiguousarray(Z),
            levels=(recording.Y[rows] - self.centre[levels]) * self.scale[levels],
            changes=recording.changes(rows) * self.scale[changes],
            fresh=np.diff(rows, prepend=-2) != 1,
            limits=self.limit * np.append(1.0, read),
            gains=self.scale[levels] / self.scale[changes],
            n_state=self.lags * self.n_outputs,
        ).cut(self.horizon)

    def network(self, weights: Weights, ridge: float) -> Network:
        """The same map in raw units, with all its output weights still at zero."""
        centre, hidden = self._per_regressor(self.centre), weights.hidden
        scale = self._per_regressor(self.scale, level=not self.integrating)
        sources = 1 + np.arange(len(centre))
        layers = (Layer("tanh", sources, hidden[:, 1:].T, hidden[:, 0]),) if len(hidden) else ()
        block = Block.over(np.arange(weights.output.shape[1]), self.n_outputs, ridge)
        return Network(centre, scale, self.limit, layers, (block,))

    @property
    def change_scale(self) -> np.ndarray:
        """Raw output weights times this are scaled ones."""
        return self.scale[-self.n_outputs :, None]


@dataclass(frozen=True)
class Stretches:
    """Scaled rows to simulate, with their measured `levels` and `changes`; see `roll_out`."""

    Z: np.ndarray
    levels: np.ndarray
    changes: np.ndarray
    fresh: np.ndarray
    limits: np.ndarray
    gains: np.ndarray
    n_state: int

    def cut(self, horizon: int) -> "Stretches":
        """These rows, starting again from measured outputs every `horizon` of them."""
        numbers = np.arange(len(self.fresh))
        age = numbers - np.maximum.accumulate(numbers * self.fresh)
        return replace(self, fresh=age % horizon == 0)

    @property
    def clipped(self) -> np.ndarray:
        """The regressors as the network reads them."""
        return self.Z.clip(-self.limits, self.limits)

    @cached_property
    def batches(self) -> list[slice]:
        starts = np.flatnonzero(self.fresh)
        edges = starts[np.unique(starts // _ROWS_AT_ONCE, return_index=True)[1]]
        return [slice(*pair) for pair in pairwise([*edges, len(self.fresh)])]

    def simulate(self, weights: Weights, rows: slice, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Errors, and the outputs' derivatives by the first `size` weights."""
        levels = np.empty(self.levels[rows].shape)
        jacobian = np.empty((*levels.shape, size))
        output, hidden = map(np.ascontiguousarray, weights)
        settings = self.limits, self.gains, self.n_state
        roll_out(self.Z[rows], self.fresh[rows], *settings, hidden, output, levels, jacobian)
        return (self.levels[rows] - levels).ravel(), jacobian.reshape(levels.size, size)

    def error(self, weights: Weights) -> float:
        """Mean squared error of the free run."""
        return float((self.simulate(weights, slice(None), 0)[0] ** 2).mean())

    def normal_equations(self, weights: Weights, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Half the squared error's curvature and downhill slope in the first `size` weights."""
        curvature, downhill = np.zeros((size, size)), np.zeros(size)
        for rows in self.batches:
            errors, jacobian = self.simulate(weights, rows, size)
            with np.errstate(all="ignore"):
                product = jacobian.T @ jacobian
            if product.trace() < 1e30:  # else the run is chaotic, and teaches nothing
                curvature += product
                downhill += errors @ jacobian
        return curvature, downhill

    def as_one_step(self, weights: Weights, curvature: np.ndarray) -> np.ndarray:
        """What a curvature in the output weights is worth as a Gram matrix of the nodes."""
        n_outputs, n_nodes = weights.output.shape
        errors = self.cut(1).simulate(weights, slice(None), 0)[0].reshape(-1, n_outputs)
        noise = ((errors / np.where(self.gains, self.gains, 1.0)) ** 2).mean()
        blocks = curvature.reshape(n_outputs, n_nodes, n_outputs, n_nodes)
        return blocks.trace(axis1=0, axis2=2) / n_outputs * noise / max(self.error(weights), 1e-14)


def prior_about(weights: Weights, error: float) -> np.ndarray:
    """Penalties that let each output weight move by a fraction of the usual size of its kind."""
    links, units = np.hsplit(weights.output**2, [weights.hidden.shape[1]])
    usual = [np.full(part.shape, part.sum() / max(part.size, 1)) for part in (links, units)]
    return 25 * max(error, 1e-12) / np.maximum(np.hstack(usual), 1e-12)


def affordable(rows: np.ndarray, n_outputs: int, n_weights: int, most: int) -> np.ndarray:
    """`rows`, or if they are too many, four stretches of them spread from first to last."""
    count = max(min(int(_WORK / (n_outputs * n_weights**2)), most), 1024)
    if len(rows) <= count:
        return rows
    # Uneven gaps, or a repeated cycle could show the same phase each time.
    skipped = (len(rows) - count) * np.array([0.0, 0.41, 0.59, 1.0])
    starts = skipped.astype(int) + np.arange(4) * (count // 4)
    return rows[(starts[:, None] + np.arange(count // 4)).ravel()]


@dataclass
class _Point:
    flat: np.ndarray
    weights: Weights
    cost: float


def refine_run(
    data: Stretches, start: Weights, prior: np.ndarray, steps: int, *, anchored: bool = False
) -> Weights:
    """Lower the free run's squared error plus w' prior w.

    The size of `prior` says whether w holds the output weights alone, or the hidden ones after
    them. If `anchored`, w is measured from `start`.
    """
    size, whole = len(prior), np.concatenate([part.ravel() for part in start])
    anchor = whole[:size] * anchored

    def at(flat: np.ndarray) -> _Point:
        output, hidden = np.split(np.append(flat, whole[size:]), [start.output.size])
        weights = Weights(output.reshape(start.output.shape), hidden.reshape(start.hidden.shape))
        penalty = (flat - anchor) @ prior @ (flat - anchor)
        return _Point(flat, weights, data.error(weights) * data.levels.size + penalty)

    def equations(point: _Point, _: float) -> tuple[np.ndarray, np.ndarray]:
        curvature, downhill = data.normal_equations(point.weights, size)
        return curvature + prior, downhill - prior @ (point.flat - anchor)

    def moved(point: _Point, step: np.ndarray) -> _Point:
        return at(point.flat + step)

    return descend(at(whole[:size]), equations, moved, steps, damping=1e-5).weights
