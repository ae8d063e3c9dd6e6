"""Learn, test and predict with the model of any plant, from log files with named columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import InputError
from edgeelm.logs import SignalLog, read_signals
from edgeelm.logs.columns.names import find
from edgeelm.models.motion.stamps import restarts
from edgeelm.models.narx.model import NARX
from edgeelm.models.plant import learn_plant
from edgeelm.models.scores import held_out_error, held_out_outputs
from edgeelm.models.transfer import transfer
from edgeelm.workflows.course import Course, Progress, errors
from edgeelm.workflows.notes import note
from edgeelm.workflows.verdict import Verdict, graded

Run = tuple[np.ndarray, np.ndarray]

_SPAN = 8  # rows


def _read(path: Path, names: Sequence[str], columns: str | None, model: Any = None) -> SignalLog:
    log = read_signals(path, names, columns=columns)
    note(log.notes, about=path)
    _check_rate(path, log, getattr(model, "period", None))
    return log


def _period(log: SignalLog) -> float | None:
    """Seconds from row to row, unless the stamps are missing, coarse or made in bursts."""
    if (t := log.t) is None:
        return None

    def over(rows: int) -> float:
        spans = t[rows:] - t[:-rows]
        return float(np.median(spans[spans >= 0])) / rows if (spans >= 0).any() else 0.0

    period = over(_SPAN)  # one step alone may jitter
    return period if 3 * period > over(16 * _SPAN) else None


def _check_rate(path: Path, log: SignalLog, period: float | None) -> None:
    if period and (own := _period(log)) and not 0.8 < own / period < 1.25:
        raise InputError(
            f"{path.name} has a row every {own:.3g} s, and the model's lags are {period:.3g} s "
            "apart. Resample the log; or, if its time is misread, give the unit with --columns."
        )


def _gaps(log: SignalLog) -> np.ndarray:
    """Rows that follow missing ones. After a stamp that is merely late, the clock catches up."""
    if log.t is None or (period := _period(log)) is None:
        return np.zeros(0, int)
    lateness = log.t / period - np.arange(len(log.t))
    jumps = 1 + np.flatnonzero(np.diff(lateness) > 0.7)
    around = lateness[(jumps[:, None] + np.arange(-_SPAN, _SPAN)).clip(0, len(lateness) - 1)]
    gaps = jumps[around[:, _SPAN:].min(axis=1) - around[:, :_SPAN].min(axis=1) > 0.7]
    # So many would be a coarse clock's doing, and would leave no run to learn from.
    return gaps if len(gaps) < len(lateness) / 20 else gaps[:0]


def _runs(log: SignalLog, n_inputs: int, at_gaps: bool) -> list[Run]:
    """Inputs and outputs, cut wherever the clock restarts, and if asked where rows are missing."""
    cuts = restarts(np.zeros(0) if log.t is None else log.t)
    runs = np.split(log.values, np.union1d(cuts, _gaps(log)) if at_gaps else cuts)
    return [(run[:, :n_inputs], run[:, n_inputs:]) for run in runs]


def _names(signals: Sequence[Any]) -> list[str]:
    return [signal.name for signal in signals]


def _standing_for(signals: Sequence[Any], given: list[str] | None, option: str) -> list[str]:
    """The columns for an old model's signals: its own, in any order, or others in its order."""
    own = _names(signals)
    if given and len(given) != len(own):
        raise InputError(f"{option} must name a column for each of the model's: {', '.join(own)}.")
    return own if not given or {find(own, name) for name in given} == {*range(len(own))} else given


class PlantCourse(Course):
    _learned: list[Run]
    _tested: list[Run] | None = None

    def learn(self, old: Any, progress: Progress) -> Any:
        request = self.request
        inputs, outputs = request.inputs, request.outputs
        if old is not None:
            inputs = _standing_for(old.inputs, inputs, "--inputs")
            outputs = _standing_for(old.outputs, outputs, "--outputs")
        if not inputs or not outputs:
            raise InputError(
                "Name both --inputs and --outputs. `edgeelm info LOG` lists the columns."
            )
        logs = [_read(path, inputs + outputs, request.columns, old) for path in request.logs]
        signals = list(zip(logs[0].names, logs[0].units, strict=True))
        if len(set(signals)) < len(signals):
            raise InputError("A column is named twice. To predict from its own past, use --lags.")
        split, has_lags = len(inputs), request.lags is not None or isinstance(old, NARX)
        self._learned = runs = [run for log in logs for run in _runs(log, split, has_lags)]
        if old is not None:
            if inputs + outputs != _names(old.inputs + old.outputs):
                old.label(signals[:split], signals[split:])
            return transfer(old, runs, progress)
        period = _period(logs[0]) if has_lags else None
        for path, log in zip(request.logs, logs, strict=True):
            _check_rate(path, log, period)
        model = learn_plant(runs, lags=request.lags, seed=request.seed, progress=progress)
        if isinstance(model, NARX):
            model.period = period
        return model.label(signals[:split], signals[split:])

    def test(self, model: Any, path: Path) -> dict[str, Any]:
        log = _read(path, _names(model.inputs + model.outputs), self.request.columns, model)
        self._tested = runs = _runs(log, len(model.inputs), isinstance(model, NARX))
        return errors(model, held_out_outputs(model, runs), np.concatenate([Y for _, Y in runs]))

    def verdict(self, model: Any, held_out: np.ndarray | None, figures: dict[str, Any]) -> Verdict:
        own = held_out_error(model) if held_out is None else float(held_out[0])
        tested = figures.get("nmse")
        error, where = (own, "held-out rows") if tested is None else (tested, "the test log")
        if error is None or not np.isfinite(error):
            return Verdict(
                "Nothing was scored: the rows are too few, or their outputs never change."
            )
        score = f"nMSE {error:.2g} on {where}"
        cause = "the outputs also depend on the past; add --lags auto"
        if isinstance(model, NARX):
            score += f", in a free run with {model.lags} lags"
            cause = "an input is missing, or the outputs drift; add the columns that drive them"
        if tested is not None and own is not None and tested > 5 * own:
            cause = "the test log goes beyond the inputs that were learned, or is in other units"
        return graded(error, score, lambda: cause, explained=0.2)

    def report(self, model: Any, page: Path, verdict: Verdict) -> None:
        from edgeelm.report.plant import write_plant_report

        runs = self._learned, self._tested
        write_plant_report(
            page, model, *runs, bool(self.request.start), verdict.text, verdict.usable
        )


def predict(model: Any, path: Path, columns: str | None, start: int) -> np.ndarray:
    """Outputs for each row. A NARX model runs free from the first `start` true ones of each run."""
    signals = model.inputs + model.outputs if start else model.inputs
    log = _read(path, _names(signals), columns, model)
    if not isinstance(model, NARX):
        return model.predict(log.values)
    runs = _runs(log, len(model.inputs), at_gaps=False)
    return np.concatenate([model.free_run(U, Y[:start] if start else ()) for U, Y in runs])
