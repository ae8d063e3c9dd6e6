"""Join logs with named inputs and outputs to the models of any plant."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.cli import terminal
from edgeelm.errors import InputError, LogError
from edgeelm.logs import SignalLog, read_signals
from edgeelm.models.narx import NARX
from edgeelm.models.plant import learn_plant

_TEST_START = 50  # true outputs that start the free run of --test


def _read(path: Path, names: Sequence[str], columns: str | None) -> SignalLog:
    log = read_signals(path, names, columns=columns)
    terminal.note(f"{path.name}: {text}" for text in log.notes)
    return log


def _runs(log: SignalLog) -> list[np.ndarray]:
    """The rows, cut wherever the clock restarts."""
    if log.t is None:
        return [log.values]
    timed = np.flatnonzero(np.isfinite(log.t))
    return np.split(log.values, timed[1:][np.diff(log.t[timed]) < 0])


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
    """A new model, or `model` after learning more."""
    if model is not None:
        inputs, outputs = inputs or _names(model.inputs), outputs or _names(model.outputs)
    if not inputs or not outputs:
        raise InputError("Name both --inputs and --outputs. `edgeelm info LOG` lists the columns.")
    logs = [_read(path, inputs + outputs, columns) for path in paths]
    signals = list(zip(logs[0].names, logs[0].units, strict=True))
    if len(set(signals)) < len(signals):
        raise InputError("A column is named twice. To predict from its own past, use --lags.")
    split = len(inputs)
    runs: Any = [(run[:, :split], run[:, split:]) for log in logs for run in _runs(log)]
    if model is None:
        model = learn_plant(runs, lags=lags, seed=seed, progress=progress)
        return model.label(signals[:split], signals[split:])
    for done, run in enumerate(runs):
        model.unfreeze().partial_fit(*run)
        progress((done + 1) / len(runs))
    return model


def _predict(model: Any, log: SignalLog, start: int) -> np.ndarray:
    split = len(model.inputs)
    if not isinstance(model, NARX):
        return model.predict(log.values[:, :split])
    runs = [model.free_run(r[:, :split], r[:start, split:] if start else ()) for r in _runs(log)]
    return np.concatenate(runs)


def predict(model: Any, path: Path, columns: str | None, start: int) -> np.ndarray:
    """Outputs for each row. A NARX model runs free from the first `start` true ones of each run."""
    names = _names(model.inputs + model.outputs if start else model.inputs)
    return _predict(model, _read(path, names, columns), start)


def test(model: Any, path: Path, columns: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Predicted and measured outputs, less the rows that start a free run."""
    log = _read(path, _names(model.inputs + model.outputs), columns)
    start = _TEST_START if isinstance(model, NARX) else 0
    scored = np.concatenate([np.arange(len(run)) >= start for run in _runs(log)])
    if not scored.any():
        raise LogError(f"{path} is too short to test on: a free run starts from {start} rows.")
    return _predict(model, log, start)[scored], log.values[scored, len(model.inputs) :]
