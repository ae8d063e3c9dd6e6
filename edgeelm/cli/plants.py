"""Join logs with named inputs and outputs to the models of any plant."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.cli import terminal
from edgeelm.errors import InputError
from edgeelm.logs import SignalLog, read_signals
from edgeelm.models.narx import NARX
from edgeelm.models.plant import learn_plant
from edgeelm.models.scores import held_out_outputs
from edgeelm.models.transfer import transfer

Run = tuple[np.ndarray, np.ndarray]


def _read(path: Path, names: Sequence[str], columns: str | None) -> SignalLog:
    log = read_signals(path, names, columns=columns)
    terminal.note_once(path.name, log.notes)
    return log


def _runs(log: SignalLog, n_inputs: int) -> list[Run]:
    """Inputs and outputs, cut wherever the clock restarts."""
    t = np.zeros(0) if log.t is None else log.t
    timed = np.flatnonzero(np.isfinite(t))
    runs = np.split(log.values, timed[1:][np.diff(t[timed]) < 0])
    return [(run[:, :n_inputs], run[:, n_inputs:]) for run in runs]


def _names(signals: Sequence[Any]) -> list[str]:
    return [signal.name for signal in signals]


def learn(
    model: Any,
    paths: Sequence[Path],
    inputs: list[str] | None,
    outputs: list[str] | None,
    lags: int | str | None,
    columns: str | None,
    seed: int,
    progress: Callable[[float], None],
) -> Any:
    """A new model, or the `Transfer` from `model`."""
    if model is not None:
        inputs, outputs = inputs or _names(model.inputs), outputs or _names(model.outputs)
    if not inputs or not outputs:
        raise InputError("Name both --inputs and --outputs. `edgeelm info LOG` lists the columns.")
    logs = [_read(path, inputs + outputs, columns) for path in paths]
    signals = list(zip(logs[0].names, logs[0].units, strict=True))
    if len(set(signals)) < len(signals):
        raise InputError("A column is named twice. To predict from its own past, use --lags.")
    split = len(inputs)
    runs = [run for log in logs for run in _runs(log, split)]
    if model is None:
        model = learn_plant(runs, lags=lags, seed=seed, progress=progress)
        return model.label(signals[:split], signals[split:])
    return transfer(model, runs, progress)


def predict(model: Any, path: Path, columns: str | None, start: int) -> np.ndarray:
    """Outputs for each row. A NARX model runs free from the first `start` true ones of each run."""
    log = _read(path, _names(model.inputs + model.outputs if start else model.inputs), columns)
    if not isinstance(model, NARX):
        return model.predict(log.values)
    runs = _runs(log, len(model.inputs))
    return np.concatenate([model.free_run(U, Y[:start] if start else ()) for U, Y in runs])


def _runs_for(model: Any, paths: Sequence[Path], columns: str | None) -> list[Run]:
    logs = (_read(path, _names(model.inputs + model.outputs), columns) for path in paths)
    return [run for log in logs for run in _runs(log, len(model.inputs))]


def test(model: Any, path: Path, columns: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Predicted and measured outputs."""
    runs = _runs_for(model, [path], columns)
    return held_out_outputs(model, runs), np.concatenate([Y for _, Y in runs])


def report(
    model: Any,
    page: Path,
    paths: Sequence[Path],
    test: Path | None,
    columns: str | None,
    continued: bool,
) -> None:
    """Write the HTML report."""
    from edgeelm.report.plant import write_plant_report

    held = None if test is None else _runs_for(model, [test], columns)
    write_plant_report(page, model, _runs_for(model, paths, columns), held, continued)
