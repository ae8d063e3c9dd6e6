"""The verbs shared by learners that map one vector of inputs to one of outputs."""

import copy
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.kernels.network.forward_pass import predict_rows
from edgeelm.kernels.rls import batch, learner, pacing
from edgeelm.kernels.rls.autoscale import Autoscale
from edgeelm.kernels.runtime.objects import bind_buffers
from edgeelm.models import checks
from edgeelm.models.base import Model, Signal
from edgeelm.network.description import Network, require

Self = TypeVar("Self", bound="OnlineModel")

_PIECE = 8192  # rows converted at a time, which bounds memory


class OnlineModel(Model):
    """A network whose output weights follow recursive least squares.

    Inputs may be any real array-likes; results are float64. One model serves one thread at a
    time, except that several may call `predict` on tables at once.

    Attributes:
        core: The compiled state, for `edgeelm.jit`.
    """

    # A jump smaller than 30 of these is never taken for a glitch in an input.
    _least_input_width = 0.0

    def __init__(
        self, network: Network, *, memory: float | None, dtype: Any, autoscaling: bool = False
    ) -> None:
        if memory is not None and checks.positive("memory", memory) < 2:
            raise InputError(f"memory counts samples, and must be at least 2 or None, not {memory}")
        self.n_inputs, self.n_outputs = network.n_inputs, network.n_outputs
        self.inputs = tuple(Signal(f"x{i + 1}") for i in range(self.n_inputs))
        self.outputs = tuple(Signal(f"y{i + 1}") for i in range(self.n_outputs))
        self._memory = None if memory is None else float(memory)
        self._dtype = checks.precision(dtype)
        self._start(network, autoscaling)

    def _start(self, network: Network, autoscaling: bool) -> None:
        """Begin learning on `network`, and compile the step."""
        n_inputs, n_outputs = self.n_inputs, self.n_outputs
        self._network = network
        self.core = learner.Learner(
            network.pack(self._dtype),
            priors=[block.prior for block in network.blocks],
            memory=self._memory or math.inf,
            least_width=np.repeat([self._least_input_width, 0.0], [n_inputs, n_outputs]),
            watched=np.ones(n_inputs),
        )
        require(len(network.blocks) == 1, "the outputs do not share their nodes")
        self.core.pace()
        if autoscaling:
            self.core.autoscale, self.core.autoscaling = Autoscale(network.pack(self._dtype)), True
        self._x, self._y, weight = np.split(self.core.sample, [n_inputs, n_inputs + n_outputs])
        self._weight: Any = weight.data  # a memoryview takes one number faster than an array
        self._prediction, self._fit = self.core.prediction, self.core.fit
        self._checked_out: np.ndarray | None = None
        self._step = bind_buffers(pacing.step_on, (self.core, True), (self._x, self._y))
        self._predict = bind_buffers(pacing.step_on, (self.core, False), (self._x, self._y))

    def step(
        self, x: Any, y: Any, *, weight: float = 1.0, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Predict for `x`, then learn that the answer was `y`. Never compiles or blocks.

        A non-finite or absurd sample is counted in `skipped` and not learned. If `x` is not
        finite, the last prediction is returned again, so NaN never reaches a motor.

        Args:
            x: (n_inputs,) inputs, in any units.
            y: (n_outputs,) measured outputs.
            weight: How many ordinary samples this one is worth.
            out: Receives the prediction. Without it, a new array is returned.
        """
        try:
            self._weight[0] = weight
        except (TypeError, ValueError):
            self._weight[0] = checks.vector("weight", weight, 1).astype(float)[0]
        if out is not None and out is not self._checked_out:
            self._checked_out = checks.deliver(self._prediction, out)
        if not self._step(x, y):
            checks.stage("x", self._x, x)
            checks.stage("y", self._y, y)
            self._step(self._x, self._y)
        if out is None:
            return self._prediction.copy()
        out[...] = self._prediction
        return out

    def predict(self, x: ArrayLike, *, out: np.ndarray | None = None) -> np.ndarray:
        """Outputs for one sample (n_inputs,) or a table (rows, n_inputs). Non-finite rows give NaN.

        One sample never compiles or blocks.
        """
        if self._predict(x, self._y):
            return checks.deliver(self._fit, out)
        x = checks.floats("x", x)
        if x.ndim < 2 and x.size == self.n_inputs:
            self._x[...] = x
            self._predict(self._x, self._y)
            return checks.deliver(self._fit, out)
        result = self._map_rows(predict_rows, self.core.network, x)
        return result if out is None else checks.deliver(result, out)

    def predict_std(self, x: ArrayLike) -> np.ndarray:
        """Standard deviation of a new measurement about `predict(x)`: noise and doubt together."""
        result = self._map_rows(batch.deviation_rows, self.core, x)
        return result[0] if np.ndim(x) < 2 and np.size(x) == self.n_inputs else result

    def _map_rows(self, kernel: Any, struct: Any, x: ArrayLike) -> np.ndarray:
        X = checks.table("x", x, self.n_inputs)
        self._settle()
        result = np.full((len(X), self.n_outputs), np.nan)
        work = np.zeros_like(self.core.work)
        for start in range(0, len(X), _PIECE):
            rows = slice(start, start + _PIECE)
            kernel(struct, np.require(X[rows], float, ["C", "A", "W", "E"]), work, result[rows])
        return result

    def partial_fit(self: Self, X: ArrayLike, Y: ArrayLike, weights: ArrayLike = 1.0) -> Self:
        """Learn rows in order, with the result of calling `step` on each. Releases the GIL.

        Args:
            X: (rows, n_inputs).
            Y: (rows, n_outputs).
            weights: (rows,) or one number: how many ordinary samples each row is worth.
        """
        columns = self._columns(X, Y, weights)
        X = columns[0]

        def pieces() -> Iterator[np.ndarray]:
            for start in range(0, len(X), _PIECE):
                rows = np.hstack([part[start : start + _PIECE] for part in columns], dtype=float)
                yield np.ascontiguousarray(rows)

        # Changing to the information form and back costs about as much as a step for each node.
        if self._memory is None and len(X) >= 128 + max(f.size for f in self.core.factors):
            from edgeelm.models.online.information_form import learn_pieces

            self._catch_up()
            learn_pieces(self.core, pieces())
        else:
            for rows in pieces():
                batch.step_rows(self.core, rows)
        return self

    def _columns(self, X: ArrayLike, Y: ArrayLike, weights: ArrayLike) -> tuple[np.ndarray, ...]:
        """Checked tables of inputs, outputs and weights to learn from."""
        X = checks.table("X", X, self.n_inputs)
        Y = checks.table("Y", Y, self.n_outputs, len(X))
        weights = checks.floats("weights", weights)
        if weights.size and not 0 <= weights.min() <= weights.max() <= 1e15:
            raise InputError("weights must be finite and not negative")
        weights = np.broadcast_to(weights, len(X)) if weights.ndim == 0 else weights
        columns = X, Y, checks.table("weights", weights, 1, len(X))
        if self.frozen:
            raise InputError("this model is frozen; call unfreeze() first")
        return columns

    def _finish_update(self) -> None:
        """`step` leaves the end of each update to the next call. No result depends on which."""
        if self.core.unfinished or self.core.owed.any():
            self._predict(self._x, self._y)

    def _catch_up(self) -> None:
        """Learn the rows that the outlier gate has released, by steps that have no sample."""
        while self.core.queue.count and not self.frozen:
            self._x[0], self._weight[0] = np.nan, 0.0
            self._step(self._x, self._y)
        self._finish_update()

    def _settle(self) -> None:
        """Do now all that `step` would spread over the steps to come."""
        self._catch_up()
        if self.core.autoscaling and self.core.autoscale.pending:
            from edgeelm.models.online.information_form import Evidence

            Evidence(self.core).apply()

    def freeze(self: Self) -> Self:
        """Stop learning: `step` then only predicts."""
        self._settle()
        self.core.frozen = True
        return self

    def unfreeze(self: Self) -> Self:
        """Learn again."""
        self.core.frozen = False
        return self

    def reset(self: Self) -> Self:
        """Forget every sample. The hidden layer stays, and so does scaling that was fixed."""
        self._start(self._network.untrained(), self.core.autoscaling)
        return self

    def spawn(self: Self) -> Self:
        """An untrained model to learn on another robot or shard, and then `merge` with this one.

        Both keep the present input scaling from here on.
        """
        if self.core.autoscaling and not self.core.network.scale.any():
            raise InputError("the inputs' ranges are not known yet; call calibrate(X) first")
        self._fix_scaling()
        return copy.deepcopy(self).reset()

    def _fix_scaling(self) -> None:
        self._network = self.network
        self.core.autoscaling = False

    def merge(self: Self, other: "OnlineModel") -> Self:
        """Add all that `other` has learned: exactly as if this model had seen its rows too."""
        from edgeelm.models.online.information_form import merge

        if not isinstance(other, OnlineModel) or not self.network.shares_nodes(other.network):
            raise InputError(
                "only models with the same hidden layer, input scaling and ridge can be merged; "
                "make them with spawn(), or calibrate() them on the same rows"
            )
        self._fix_scaling()
        merge(self.core, copy.deepcopy(other).core if other is self else other.core)
        return self

    @property
    def network(self) -> Network:
        """A snapshot of the model as plain arrays."""
        self._settle()
        return self._network.as_learned(self.core.network)

    @property
    def memory(self) -> float | None:
        """Roughly how many samples are remembered; None for all."""
        return self._memory

    @property
    def dtype(self) -> str:
        """The precision of the weights and their covariance."""
        return self._dtype

    @property
    def frozen(self) -> bool:
        return self.core.frozen

    @property
    def samples(self) -> int:
        """How many samples have been learned."""
        return self.core.outlier_gate.passed

    @property
    def skipped(self) -> int:
        """How many samples were not learned because they were non-finite or absurd."""
        return self.core.outlier_gate.skipped

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.n_inputs} inputs, {self.n_outputs} outputs, "
            f"{self.samples} samples>"
        )

    def _dump(self) -> dict[str, Any]:
        self._finish_update()
        return {
            "network": asdict(self._network),
            "memory": self._memory,
            "dtype": self._dtype,
            "autoscaling": self.core.autoscaling,
            "state": self.core.state(),
        }

    def _restore(self, content: dict[str, Any]) -> None:
        settings = {name: content[name] for name in ("memory", "dtype", "autoscaling")}
        OnlineModel.__init__(self, Network.from_dict(content["network"]), **settings)
        self.core.restore(content["state"])
