"""Find a plant's lags and its network, by free-run error on held-out later rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgeelm.features.free_run import (
    LONGEST,
    MOST_WEIGHTS,
    Frame,
    Stretches,
    Weights,
    affordable,
    refine_run,
)
from edgeelm.features.grower import grow_layer, held_out
from edgeelm.features.lags import Recording, n_regressors
from edgeelm.features.pullback import Fit, Samples

_LAGS = (1, 2, 3, 5, 8, 12, 20, 32)
_ALWAYS_TRIED = 5  # with hidden units; more lags only if a linear model wants them
_MOST_REGRESSORS = 256  # when the lags are ours to choose
_FEWEST_ROWS = 40  # to spare some for the choice
_HORIZONS = (32, 512, LONGEST)  # a short run's error is smooth, and leads the way for a long one's
_STIFFNESS = 4.0  # penalty for each unit of held-out variance
_TIE = 1.15  # mean squared errors this close are a tie, which the simpler model wins
_EXACT = 1e-14
_LOST = 0.5  # a free run with this share of the variance as its error has lost the plant
_SHORT = 4
_MOST_FREE = 500  # weights; a larger network keeps the hidden ones that one-step error gave it
_WORK = 1e10  # multiply-adds to spend on one horizon, roughly


@dataclass(frozen=True)
class Trial:
    """A way to model the plant, with the held-out mean squared error that it reached."""

    frame: Frame
    units: int
    error: float
    early_error: float
    members: tuple[Weights, ...]
    refined: bool = True


def identify(
    recording: Recording,
    frame: Frame,
    lags: int | None,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> tuple[Frame, Weights, dict[int, float]]:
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
        return frame, _one_step(frame.stretches(recording, recording.rows(frame.lags)), 0, rng), {}

    search = _Search(recording, rows, rng)
    best, curve = _choose(search, frame, options, lambda share: progress(0.6 * share))
    if best.error > _LOST:  # chaos, or a drifting oscillation: try for a short forecast instead
        short = _choose(search, replace(frame, horizon=_SHORT), options, lambda _: progress(0.6))
        if short[0].error < best.error / 4:
            best, curve = short
    return best.frame, search.finish(best, lambda share: progress(0.6 + 0.35 * share)), curve


def retrain(
    recording: Recording, frame: Frame, weights: Weights, error: float, keep_output: bool
) -> Weights:
    """Fit another plant from these weights, whose held-out `error` on their own plant is known.

    All are refined, or else a new output layer is put on the hidden ones.
    """
    rows = affordable(recording.rows(frame.lags), frame.n_outputs, _MOST_FREE, LONGEST)
    data = frame.stretches(recording, rows)
    if keep_output:
        return _train(data, weights, error)
    Z = np.clip(data.Z, -data.limits, data.limits)
    samples = Samples(Z.T, data.changes.T, np.ones(len(Z)), "tanh")
    output = Fit(samples, weights.hidden, 1e-6 * len(Z)).output.T
    return _train(data, Weights(output, weights.hidden), error, outputs_only=True)


def _choose(
    search: "_Search", frame: Frame, options: list[int], progress: Callable[[float], None]
) -> tuple[Trial, dict[int, float]]:
    """The best trial, and the least error at each number of lags. Lines narrow the search."""
    frames = [replace(frame, lags=n, integrating=flag) for n in options for flag in (True, False)]
    lines = [trial for frame in frames for trial in search.lines(frame)]
    line = _simplest(lines).frame
    tried = [n for n in options if n <= _ALWAYS_TRIED or n == line.lags]
    trials: list[Trial] = []
    for done, n in enumerate(options):
        progress((1 + done) / (1 + len(options)))
        # Lags are also added for as long as the last ones helped.
        if n in tried or (trials and _simplest(trials).frame.lags == options[done - 1]):
            trials.append(search.network(replace(line, lags=n)))
    best = _simplest(trials)
    trials.append(search.network(replace(best.frame, integrating=not best.frame.integrating)))
    # A line that cannot follow the early rows has only been lucky on the late ones.
    trials += [trial for trial in lines if trial.early_error <= 3 * best.early_error + _EXACT]
    best = _simplest(trials)
    trials += lines
    curve = {n: min(trial.error for trial in trials if trial.frame.lags == n) for n in options}
    return best, curve


def _simplest(trials: list[Trial]) -> Trial:
    least = min(trial.error for trial in trials)
    tied = [trial for trial in trials if trial.error <= _TIE * least + _EXACT]
    return min(
        tied, key=lambda t: (t.units > 0, t.frame.lags, max(t.error + t.early_error, _EXACT))
    )


class _Search:
    """Fits to the early rows, judged on the late ones."""

    def __init__(self, recording: Recording, rows: np.ndarray, rng: np.random.Generator) -> None:
        self._recording, self._rng = recording, rng
        held = held_out(np.hstack([recording.U[rows], recording.Y[rows]]))
        self._early, self._late = rows[~held], rows[held]

    def _data(self, frame: Frame, rows: np.ndarray, units: int, most: int) -> Stretches:
        size = self._size(frame, units)
        return frame.stretches(self._recording, affordable(rows, frame.n_outputs, size, most))

    def _size(self, frame: Frame, units: int) -> int:
        width = 1 + n_regressors(self._recording.U.shape[1], frame.n_outputs, frame.lags)
        return _free(frame.n_outputs * (width + units), units * width)

    def lines(self, frame: Frame) -> list[Trial]:
        """Linear models, refined and not: with many lags, refining can overfit."""
        early, late = self._split(frame, 0)
        start = _one_step(early, 0, self._rng)
        trials = [Trial(frame, 0, late.error(start), early.error(start), (start,), refined=False)]
        if frame.lags <= _ALWAYS_TRIED:
            end = _train(early, start, late)
            trials.append(Trial(frame, 0, late.error(end), early.error(end), (end,)))
        return trials

    def network(self, frame: Frame) -> Trial:
        """A small committee of networks."""
        units = min(4 + frame.n_outputs * (2 if len(self._early) < 2000 else 8), 48)
        early, late = self._split(frame, units)
        members = tuple(
            _train(early, _one_step(early, units, self._rng, grown=not index % 2), late)
            for index in range(_committee_size(early, self._size(frame, units), 4))
        )
        mean = _average(early, members)
        return Trial(frame, units, late.error(mean), early.error(mean), members)

    def _split(self, frame: Frame, units: int) -> tuple[Stretches, Stretches]:
        early = self._data(frame, self._early, units, LONGEST)
        return early, self._data(frame, self._late, 0, 2 * LONGEST)

    def finish(self, trial: Trial, progress: Callable[[float], None]) -> Weights:
        """Fit the trial's way to all the rows."""
        frame, units = trial.frame, trial.units
        data = self._data(frame, self._recording.rows(frame.lags), units, 3 * LONGEST)
        if not trial.refined:
            return _one_step(data, 0, self._rng)
        count = _committee_size(data, self._size(frame, units), 16) if units else 1
        members = [_train(data, start, trial.error, _HORIZONS[1:]) for start in trial.members]
        for index in range(len(members), count):
            progress(index / count)
            start = _one_step(data, units, self._rng, grown=not index % 2)
            members.append(_train(data, start, trial.error))
        return _average(data, tuple(members))


def _free(n_output_weights: int, n_hidden_weights: int) -> int:
    """How many weights are refined on the free run."""
    total = n_output_weights + n_hidden_weights
    return total if total <= _MOST_FREE else n_output_weights


def _committee_size(data: Stretches, n_weights: int, most: int) -> int:
    """Few rows leave much to chance, and make each member cheap."""
    return int(np.clip(most * 1.5e5 // (data.levels.size * n_weights), 1 + most // 16, most))


def _one_step(data: Stretches, units: int, rng: np.random.Generator, grown: bool = True) -> Weights:
    """A least-squares start. Units that are not grown are random, and silent for now."""
    Z, T, ones = np.clip(data.Z, -data.limits, data.limits), data.changes, np.ones(len(data.Z))
    width, hidden, ridge = Z.shape[1], np.zeros((0, Z.shape[1])), 1e-11 * len(Z)
    if units and grown:
        some = np.sort(rng.permutation(len(Z))[:4096])
        growth = grow_layer(Z[some, 1:], T[some], ones[some], max_hidden=units, rng=rng)
        if layer := growth.layer:
            hidden, ridge = np.column_stack([layer.bias, layer.weights.T]), growth.ridge
    output = Fit(Samples(Z.T, T.T, ones, "tanh"), hidden, ridge).output.T
    drawn = rng.normal(size=(units - len(hidden), width))
    drawn[:, 1:] /= np.sqrt(width - 1)
    return Weights(np.pad(output, ((0, 0), (0, len(drawn)))), np.vstack([hidden, drawn]))


def _train(
    data: Stretches,
    weights: Weights,
    judge: Stretches | float,
    horizons: tuple[int, ...] = _HORIZONS,
    outputs_only: bool = False,
) -> Weights:
    """Refine on ever longer runs. The penalty follows held-out error, known or found on `judge`."""
    size = _free(weights.output.size, 0 if outputs_only else weights.hidden.size)
    if size > MOST_WEIGHTS:
        return weights
    (n_outputs, n_nodes), (units, width) = weights.output.shape, weights.hidden.shape
    unbiased = np.tile(np.arange(n_nodes) > 0, n_outputs), np.tile(np.arange(width) > 0, units)
    shape = np.diag(np.where(np.concatenate(unbiased)[:size], 1.0, 0.1))
    steps = int(np.clip(_WORK / (data.levels.size * size**2), 4, 20))
    for horizon in horizons:
        horizon = max(horizon, 8 * data.n_state // n_outputs)  # long enough to leave the lags
        runs = data.cut(horizon)
        error = judge.cut(horizon).error(weights) if isinstance(judge, Stretches) else judge
        # A poor start must not stiffen the network so much that it stays poor.
        error = min(error, 25 * runs.error(weights), 0.05)
        weights = refine_run(runs, weights, _STIFFNESS * max(error, 1e-12) * shape, steps)
    return weights


def _average(data: Stretches, members: tuple[Weights, ...]) -> Weights:
    """One network that predicts the mean of those members that fit well."""
    errors = np.array([data.error(member) for member in members])
    kept = [members[index] for index in np.flatnonzero(errors <= 4 * errors.min())]
    width = data.Z.shape[1]
    direct = np.sum([member.output[:, :width] for member in kept], axis=0)
    output = np.hstack([direct, *(member.output[:, width:] for member in kept)]) / len(kept)
    mean = Weights(output, np.vstack([member.hidden for member in kept]))
    # Members that each run well can still disagree so much that their mean does not.
    return mean if data.error(mean) <= 10 * errors.min() else members[errors.argmin()]
