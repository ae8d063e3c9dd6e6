"""Find a plant's lags and its network, by free-run error on held-out later rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgeelm.models.belm.hidden_layer import held_out
from edgeelm.models.narx import training
from edgeelm.models.narx.free_run import LONGEST, PlantScaling, Stretches, Weights, affordable
from edgeelm.models.narx.lags import LaggedRuns, n_regressors
from edgeelm.models.narx.training import HORIZONS, SMALL, average, one_step, train

_LAGS = (1, 2, 3, 5, 8, 12, 20, 32)
_ALWAYS_TRIED = 5  # with hidden units; more lags only if a linear model wants them
_MOST_REGRESSORS = 256  # when the lags are ours to choose
_FEWEST_ROWS = 40  # to spare some for the choice
_TIE = 1.15  # mean squared errors this close are a tie, which the simpler model wins
_EXACT, _CLOSE = 1e-14, 1e-3
_LOST = 0.5  # a free run with this share of the variance as its error has lost the plant
_SHORT = 4
_MOST_UNITS = 96
_MOST_WORK = 50_000_000  # a large network's rows times its weights
_KINDS = ("line", "refined line", "mechanical", "network")  # simplest first


@dataclass(frozen=True)
class LagTrial:
    """A way to model the plant, with the held-out mean squared error that it reached."""

    frame: PlantScaling
    kind: str
    error: float
    early_error: float
    members: tuple[Weights, ...]


def identify(
    recording: LaggedRuns,
    frame: PlantScaling,
    lags: int | None,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> tuple[PlantScaling, Weights, dict[int, float]]:
    """The best frame, weights fitted to all the rows, and held-out error at each number of lags.

    `lags` is None to choose them.
    """
    n_inputs, n_outputs = recording.U.shape[1], frame.n_outputs
    plenty = max(len(recording.rows(1)) // 2, _FEWEST_ROWS)
    options = [
        n
        for n in _LAGS
        if len(recording.rows(n)) >= max(plenty, 10 * n)
        and n_regressors(n_inputs, n_outputs, n) <= _MOST_REGRESSORS
    ]
    options = [lags] if lags else options or [1]
    rows = recording.rows(options[-1])
    if len(rows) < _FEWEST_ROWS:
        frame = replace(frame, lags=options[0])
        return frame, one_step(frame.stretches(recording, recording.rows(frame.lags))), {}

    search = _Search(recording, rows, rng)
    best, curve = _choose(search, frame, options, lambda share: progress(0.6 * share))
    if best.error > _LOST:  # chaos, or a drifting oscillation: try for a short forecast instead
        short = _choose(search, replace(frame, horizon=_SHORT), options, lambda _: progress(0.6))
        if short[0].error < best.error / 4:
            best, curve = short
    return best.frame, search.finish(best, lambda share: progress(0.6 + 0.35 * share)), curve


def _choose(
    search: "_Search", frame: PlantScaling, options: list[int], progress: Callable[[float], None]
) -> tuple[LagTrial, dict[int, float]]:
    """The best trial, and the least error at each number of lags. Lines narrow the search."""
    frames = [replace(frame, lags=n, integrating=flag) for n in options for flag in (True, False)]
    lines = [trial for frame in frames for trial in search.lines(frame)]
    line = _simplest(lines).frame
    tried = [n for n in options if n <= _ALWAYS_TRIED or n == line.lags]
    trials: list[LagTrial] = []
    for done, n in enumerate(options):
        progress((1 + done) / (1 + len(options)))
        # Lags are also added for as long as the last ones helped.
        if n in tried or (trials and _simplest(trials).frame.lags == options[done - 1]):
            trials.append(search.network(replace(line, lags=n)))
    best = _simplest(trials)
    trials.append(search.network(replace(best.frame, integrating=not best.frame.integrating)))
    orders = {2, 3}.intersection(options) or options[:1]
    springs = [t for frame in frames if frame.lags in orders for t in search.mechanical(frame)]
    # A simple model that cannot follow the early rows has only been lucky on the late ones.
    trials += [trial for trial in lines if trial.early_error <= 3 * best.early_error + _EXACT]
    trials += [trial for trial in springs if trial.early_error <= 3 * best.early_error + _CLOSE]
    best = _simplest(trials)
    trials += lines
    curve = {n: min(trial.error for trial in trials if trial.frame.lags == n) for n in options}
    return best, curve


def _simplest(trials: list[LagTrial]) -> LagTrial:
    least = min(trial.error for trial in trials)
    tied = [trial for trial in trials if trial.error <= _TIE * least + _EXACT]
    return min(
        tied,
        key=lambda t: (
            max(_KINDS.index(t.kind), 1),
            t.frame.lags,
            max(t.error + t.early_error, _EXACT),
        ),
    )


class _Search:
    """Fits to the early rows, judged on the late ones."""

    def __init__(self, recording: LaggedRuns, rows: np.ndarray, rng: np.random.Generator) -> None:
        self._recording, self._rng = recording, rng
        held = held_out(np.hstack([recording.U[rows], recording.Y[rows]]))
        self._early, self._late = rows[~held], rows[held]

    def _width(self, frame: PlantScaling) -> int:
        return 1 + n_regressors(self._recording.U.shape[1], frame.n_outputs, frame.lags)

    def _size(self, frame: PlantScaling, units: int) -> int:
        """How many weights a network of this many units has."""
        return frame.n_outputs * (self._width(frame) + units) + units * self._width(frame)

    def _data(self, frame: PlantScaling, rows: np.ndarray, size: int, most: int) -> Stretches:
        """As many of the rows as refining `size` weights can afford."""
        size, most = (size, most) if size <= SMALL else (1, min(most, _MOST_WORK // size))
        return frame.stretches(self._recording, affordable(rows, frame.n_outputs, size, most))

    def _split(
        self, frame: PlantScaling, size: int, most: int = LONGEST
    ) -> tuple[Stretches, Stretches]:
        late = self._data(frame, self._late, 1, 2 * LONGEST)
        return self._data(frame, self._early, size, most), late

    def lines(self, frame: PlantScaling) -> list[LagTrial]:
        """Linear models, refined and not: with many lags, refining can overfit."""
        early, late = self._split(frame, size := self._size(frame, 0))
        found = {"line": one_step(early)}
        if frame.lags <= _ALWAYS_TRIED:
            found["refined line"] = train(early, found["line"], late, _searching(size))
        return [LagTrial(frame, k, late.error(w), early.error(w), (w,)) for k, w in found.items()]

    def mechanical(self, frame: PlantScaling) -> list[LagTrial]:
        """A line with springs and friction, if the frame has room for any and they are few."""
        hidden = training.mechanical_units(frame, self._width(frame))
        size = frame.n_outputs * sum(hidden.shape)
        if not len(hidden) or size > SMALL // 2:
            return []
        early, late = self._split(frame, size, 3 * LONGEST)
        weights = train(early, one_step(early, hidden, 1e-9 * len(early.Z)), late, HORIZONS, True)
        return [
            LagTrial(frame, "mechanical", late.error(weights), early.error(weights), (weights,))
        ]

    def network(self, frame: PlantScaling) -> LagTrial:
        """A small committee of networks."""
        early, late = self._split(frame, size := self._size(frame, self._units(frame)))
        members = tuple(
            train(early, self._start(frame, early, index), late, _searching(size))
            for index in range(_committee_size(early, size, 4))
        )
        mean = average(early, members)
        return LagTrial(frame, "network", late.error(mean), early.error(mean), members)

    def _units(self, frame: PlantScaling) -> int:
        return min(4 + frame.n_outputs * (2 if len(self._early) < 2000 else 8), _MOST_UNITS)

    def _start(self, frame: PlantScaling, data: Stretches, index: int) -> Weights:
        """A committee's members begin with grown and with random units in turn."""
        units, rng = self._units(frame), self._rng
        start = one_step(data) if index % 2 else training.grown(data, units, rng)
        return training.filled(start, units, rng)

    def finish(self, trial: LagTrial, progress: Callable[[float], None]) -> Weights:
        """Fit the trial's way to all the rows."""
        frame, first, fixed = trial.frame, trial.members[0], trial.kind == "mechanical"
        size = first.output.size if fixed else first.size
        data = self._data(frame, self._recording.rows(frame.lags), size, 3 * LONGEST)
        if trial.kind == "line":
            return one_step(data)
        count = _committee_size(data, size, 16) if trial.kind == "network" else 1
        horizons = HORIZONS[size <= SMALL :]
        members = [train(data, start, trial.error, horizons, fixed) for start in trial.members]
        for index in range(len(members), count):
            progress(index / count)
            members.append(train(data, self._start(frame, data, index), trial.error))
        return average(data, tuple(members))


def _searching(size: int) -> tuple[int, ...]:
    """The horizons on which to train a trial of this many weights."""
    return HORIZONS if size <= SMALL else HORIZONS[:1]


def _committee_size(data: Stretches, n_weights: int, most: int) -> int:
    """Few rows leave much to chance, and make each member cheap."""
    if n_weights > SMALL:
        return 1
    return int(np.clip(most * 1.5e5 // (data.levels.size * n_weights), 1 + most // 16, most))
