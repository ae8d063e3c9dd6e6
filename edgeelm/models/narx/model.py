"""A forward model of any plant: its next outputs, from its recent inputs and outputs."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from edgeelm.errors import InputError
from edgeelm.kernels.narx import shift_register
from edgeelm.kernels.runtime.compiler import bind
from edgeelm.kernels.runtime.structs import zeros
from edgeelm.models import checks
from edgeelm.models.base import Model, Signal, rebuild
from edgeelm.models.belm.model import BELM
from edgeelm.models.narx import batch_update
from edgeelm.models.narx.free_run import MOST_WEIGHTS, PlantScaling, Weights
from edgeelm.models.narx.lag_search import identify
from edgeelm.models.narx.lags import LaggedRuns, n_regressors
from edgeelm.models.online import table_scaling
from edgeelm.network.description import require

MAX_REGRESSORS = 1024
_UNFITTED_LAGS = 3

Run = tuple[ArrayLike, ArrayLike]


class NARX(Model):
    """Predicts y[k] from u[k], ..., u[k - lags] and y[k - 1], ..., y[k - lags].

    Rows must come at a steady rate. Until `fit` is called, the model learns online on random
    nodes, with 3 lags if they are "auto". One model serves one thread at a time.

    Args:
        n_inputs: Length of u.
        n_outputs: Length of y.
        lags: How many past rows are read; or "auto", for `fit` to choose by free-run error.
        memory: Roughly how many samples are remembered once `fit` is over. None forgets nothing.
        dtype: "float64" or "float32", for the network. The lags are always float64.
        seed: Chooses the candidate nodes.

    Attributes:
        lags: The number in use.
        inner: Maps the regressors of `edgeelm.models.narx.lags` to the change in y.
        start: The inputs, then the outputs, that a run begins from until it is told better.
        curve: Held-out free-run mean squared error, in output variances, for each number of lags.
        period: Seconds between rows, if a log has told; the commands then refuse other rates.
    """

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int = 1,
        lags: int | str = "auto",
        *,
        memory: float | None = None,
        dtype: Any = "float64",
        seed: int = 0,
    ) -> None:
        self.n_inputs = checks.count("n_inputs", n_inputs, MAX_REGRESSORS // 10)
        self.n_outputs = checks.count("n_outputs", n_outputs, MAX_REGRESSORS // 10)
        most = (MAX_REGRESSORS - self.n_inputs) // (self.n_inputs + self.n_outputs)
        self._given = None if lags == "auto" else checks.count('lags, if not "auto",', lags, most)
        self._lags = self._given or _UNFITTED_LAGS
        width = n_regressors(self.n_inputs, self.n_outputs, self.lags)
        self.inner = BELM(width, n_outputs, 64, memory=memory, dtype=dtype, seed=seed)
        self._seed = int(seed)
        self.inputs = tuple(Signal(f"u{i + 1}") for i in range(self.n_inputs))
        self.outputs = tuple(Signal(f"y{i + 1}") for i in range(self.n_outputs))
        self.start, self._widths = np.zeros((2, self.n_inputs + self.n_outputs))
        self.curve: dict[int, float] = {}
        self.period: float | None = None
        self._frame: PlantScaling | None = None
        self._curvature: np.ndarray | None = None  # of free-run error, in the output weights
        self._begin(0, 0)

    def _empty_register(self) -> shift_register.ShiftRegister:
        u, y = np.s_[: self.n_inputs], np.s_[self.n_inputs :]
        return shift_register.ShiftRegister(
            u=shift_register.DelayLine(self.start[u], self.lags + 1, self._widths[u]),
            y=shift_register.DelayLine(self.start[y], self.lags, self._widths[y]),
            prediction=zeros(self.n_outputs),
        )

    def _begin(self, samples: int, skipped: int) -> None:
        self._register = self._empty_register()
        self._register.samples, self._register.skipped = samples, skipped
        self._u, self._y = self._register.u.new, self._register.y.new
        self._step = bind(shift_register.step, self._register, self.inner.core)

    def new_run(self) -> "NARX":
        """Say that the next `step` does not follow the last one, so that no lag spans the gap."""
        self._begin(self._register.samples, self._register.skipped)
        return self

    def _tables(self, U: ArrayLike, Y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        U = _doubles(checks.table("U", U, self.n_inputs))
        return U, _doubles(checks.table("Y", Y, self.n_outputs, len(U)))

    def _record(self, runs: Iterable[Run]) -> LaggedRuns:
        if self.frozen:
            raise InputError("this model is frozen; call unfreeze() first")
        tables = [self._tables(U, Y) for U, Y in runs]
        if not tables:
            raise InputError("there are no runs to learn from; give at least one (U, Y) pair")
        U, Y = (np.concatenate(part) for part in zip(*tables, strict=True))
        starts = np.cumsum([len(U) for U, _ in tables])
        return LaggedRuns(
            U, Y, starts, table_scaling.without_outliers((U, Y), np.arange(len(U)))[0]
        )

    def fit(self, U: ArrayLike, Y: ArrayLike) -> "NARX":
        """Start afresh on one run: inputs (rows, n_inputs) and outputs (rows, n_outputs)."""
        return self.fit_runs([(U, Y)])

    def fit_runs(
        self, runs: Iterable[Run], *, progress: Callable[[float], None] | None = None
    ) -> "NARX":
        """Start afresh on several (U, Y) runs: choose the lags, and minimise free-run error.

        Non-finite and absurd rows are counted in `skipped`, and split their run in two.
        `progress` is called with the share of the work done.
        """
        recording, report = self._record(runs), progress or (lambda _: None)
        needed = self._given or 1
        if not len(recording.rows(needed)):
            raise InputError(
                f"fitting needs {needed + 1} rows of finite numbers one after another, and no run "
                "has them; record for longer, or use fewer lags"
            )
        rng = np.random.default_rng(self._seed)
        with threadpool_limits(1, "blas"):
            frame, weights, self.curve = identify(
                recording, batch_update.frame_for(recording), self._given, rng, report
            )
        self._start_from(recording, frame, weights)
        report(1.0)
        return self

    def _start_from(self, recording: LaggedRuns, frame: PlantScaling, weights: Weights) -> None:
        """Take up `weights`, knowing no rows but the recording's."""
        sound = recording.rows(0)
        self._frame, self._lags, self._curvature = frame, frame.lags, None
        signals = table_scaling.gather((recording.U, recording.Y), sound)
        self.start, self._widths = signals[0].copy(), np.ptp(signals, axis=0)
        network = frame.network(weights, ridge=1e-6 * len(sound))
        self.inner = BELM(network.n_inputs, self.n_outputs, memory=self.memory, dtype=self.dtype)
        self.inner._start(network, False)
        if weights.output.size <= MOST_WEIGHTS:
            self._curvature = np.zeros((weights.output.size,) * 2)
        self._begin(0, 0)
        self._absorb(recording, frame, weights)

    def _absorb(self, recording: LaggedRuns, frame: PlantScaling, weights: Weights) -> None:
        """Take up `weights`, and grow as sure of them as the recording warrants."""
        if len(recording.rows(self.lags)):
            batch_update.learn_rows(self.inner, recording, frame)
            if self._curvature is not None:
                error = None if self.samples else self.curve.get(self.lags, 1e-6)
                self._curvature += batch_update.anchor(self.inner, recording, frame, weights, error)
        batch_update.set_weights(self.inner, frame, weights)
        sound = len(recording.rows(0))
        self._begin(self.samples + sound, self.skipped + len(recording.U) - sound)
        # A `step` that carries straight on is predicted well; no lag across the join is learned.
        last = recording.rows(0)[-1 - self.lags :]
        self._run(self._register, recording.U[last], recording.Y[last], echo=False)

    def partial_fit(self, U: ArrayLike, Y: ArrayLike) -> "NARX":
        """Learn one more run, keeping the lags and the nodes.

        After `fit`, this too minimises free-run error, over the old rows and the new, but never so
        far that the model strays under other inputs. Before `fit`, or with a `memory`, it calls
        `step` on each row.
        """
        recording, frame, core = self._record([(U, Y)]), self._frame, self.inner.core
        if frame is None or self._curvature is None or self.memory:
            recording.Y[np.delete(np.arange(len(recording.Y)), recording.rows(0))] = np.nan
            shift_register.step_rows(self.new_run()._register, core, recording.U, recording.Y)
            return self
        weights = batch_update.weights_of(self.inner, frame)
        if len(recording.rows(self.lags)):
            is_steady = batch_update.steadiness(recording.U, recording.Y, [self])
            trials = batch_update.corrections(recording, frame, weights, self._curvature)
            for weights in trials:
                batch_update.set_weights(self.inner, frame, weights)
                if is_steady(self):
                    break
        self._absorb(recording, frame, weights)
        return self

    def step(self, u: Any, y: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """Predict this row's outputs, then learn that they were `y`. Never compiles or blocks.

        Bad inputs are replaced by the last good ones, and bad outputs by the prediction. Such a
        row is counted in `skipped`, and learning resumes once it has left the lags.
        """
        checks.stage("u", self._u, u)
        checks.stage("y", self._y, y)
        self._step()
        return checks.deliver(self._register.prediction, out)

    def predict(self, U: ArrayLike, Y: ArrayLike) -> np.ndarray:
        """One step ahead through a run: row k is predicted from U up to k and Y before k."""
        return self._run(self._empty_register(), *self._tables(U, Y), echo=False)

    def free_run(self, U: ArrayLike, first_outputs: ArrayLike = ()) -> np.ndarray:
        """Simulate a run: one finite row of outputs for each row of U.

        The result begins with `first_outputs`, the measured outputs of the first rows. If they
        are fewer than the lags, the plant is taken to have rested before them; with none, it
        begins where the first training run did.
        """
        U, first = _doubles(checks.table("U", U, self.n_inputs)), np.zeros((0, self.n_outputs))
        if checks.floats("first_outputs", first_outputs).size:
            first = _doubles(checks.table("first_outputs", first_outputs, self.n_outputs))
        return self._run(self._empty_register(), U, first, echo=True)

    def _run(
        self, lines: shift_register.ShiftRegister, U: np.ndarray, Y: np.ndarray, echo: bool
    ) -> np.ndarray:
        self.inner._settle()
        core, out = self.inner.core, np.empty((len(U), self.n_outputs))
        scratch = np.zeros_like(core.work), np.zeros_like(core.sample)
        shift_register.run_rows(lines, core.network, *scratch, U, Y, echo, out)
        return out

    def freeze(self) -> "NARX":
        """Stop learning: `step` then only predicts."""
        self.inner.freeze()
        return self

    def unfreeze(self) -> "NARX":
        """Learn again."""
        self.inner.unfreeze()
        return self

    @property
    def lags(self) -> int:
        """How many past inputs and outputs the model reads."""
        return self._lags

    @property
    def frozen(self) -> bool:
        return self.inner.frozen

    @property
    def memory(self) -> float | None:
        return self.inner.memory

    @property
    def dtype(self) -> str:
        return self.inner.dtype

    @property
    def samples(self) -> int:
        """How many rows have been used, counting those that only filled the lags."""
        return self._register.samples

    @property
    def skipped(self) -> int:
        """How many rows were not used because they were non-finite or absurd."""
        return self._register.skipped

    def __repr__(self) -> str:
        return (
            f"<NARX: {self.n_inputs} inputs, {self.n_outputs} outputs, {self.lags} lags, "
            f"{self.samples} samples>"
        )

    def _dump(self) -> dict[str, Any]:
        return {
            "lags": self.lags,
            "auto": self._given is None,
            "seed": self._seed,
            "period": self.period,
            "inner": self.inner.snapshot(),
            "signals": np.array([self.start, self._widths]),
            "curve": list(self.curve.items()),
            "frame": self._frame and asdict(self._frame),
            "curvature": None if self._curvature is None else self._curvature.copy(),
            "state": self._register.state(),
        }

    def _restore(self, content: dict[str, Any]) -> None:
        self.n_inputs, self.n_outputs = len(content["inputs"]), len(content["outputs"])
        self.inputs, self.outputs = content["inputs"], content["outputs"]
        self._lags = checks.count("lags", content["lags"], MAX_REGRESSORS)
        self._given, self._seed = None if content["auto"] else self.lags, int(content["seed"])
        self.inner, self.curve = rebuild(content["inner"]), dict(content["curve"])
        self.start, self._widths = content["signals"].reshape(2, self.n_inputs + self.n_outputs)
        self._frame = content["frame"] and PlantScaling(**content["frame"])
        self._curvature, period = content["curvature"], content.get("period")
        self.period = None if period is None else checks.positive("period", period)
        sizes = n_regressors(self.n_inputs, self.n_outputs, self.lags), self.n_outputs
        require((self.inner.n_inputs, self.inner.n_outputs) == sizes, "misshapen lags")
        if frame := self._frame:
            sizes = self.n_inputs + 2 * self.n_outputs, self.n_outputs
            require((len(frame.scale), frame.n_outputs) == sizes, "misshapen scaling")
            require(frame.lags == self.lags, "misshapen lags")
        self._begin(0, 0)
        self._register.restore(content["state"])


def _doubles(table: np.ndarray) -> np.ndarray:
    return np.require(table, float, ["C", "A", "W", "E"])
