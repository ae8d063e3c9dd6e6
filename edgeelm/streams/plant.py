"""Join a stream's channels to the model of any plant."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel, match_time
from edgeelm.logs.columns.mapping import Mapping
from edgeelm.logs.columns.names import find, listed
from edgeelm.logs.columns.units import split_unit
from edgeelm.logs.signals import apply_mapping, read_signals, stated_encoding
from edgeelm.logs.table import Table
from edgeelm.models.narx.model import NARX
from edgeelm.streams.adapter import ASSUMED_RATE, Adapter, Match
from edgeelm.streams.screen import REVIEWED


class PlantLearner(Adapter):
    """Channels are found by the names of the model's inputs and outputs."""

    def __init__(self, model: Any) -> None:
        self.model, split = model, 1 + len(model.inputs)
        self._names = [signal.name for signal in model.inputs + model.outputs]
        self._allocate(len(self._names), len(model.outputs))
        self.measured = slice(split, len(self.sample))
        self._x, self._y = self.row[1:split], self.row[self.measured]
        self._has_lags, self._last, self._period = isinstance(model, NARX), np.nan, np.inf

    def match(self, names: Sequence[str], mapping: Mapping, notes: list[str]) -> Match:
        # The mapping is applied to a one and a zero, which leaves each gain and each offset.
        table = Table("", list(names), [np.ones(1) for _ in names])
        zeros = Table("", list(names), [np.zeros(1) for _ in names])
        apply_mapping(table, replace(mapping, offsets={}))
        apply_mapping(zeros, mapping)
        channels = []
        for name in self._names:
            if (index := find(table.names, name)) is None:
                raise LogError(f"No channel is called {name!r}. Choose from {listed(table.names)}.")
            unit = table.units[index] or split_unit(table.names[index])[1]
            gain, offset = table.columns[index].item(), zeros.columns[index].item()
            encoding = stated_encoding(mapping, name)
            channels.append(Channel(index, table.names[index], unit, gain, offset, encoding))
        self._adopt([(channel.name, channel.unit) for channel in channels])
        return match_time(names, [""] * len(names), mapping), channels

    def check(self, samples: np.ndarray, final: bool) -> bool:
        return self.history.count > REVIEWED  # until then an encoding may still show

    def read_log(self, path: Path, mapping: Mapping, notes: list[str]) -> np.ndarray:
        log = read_signals(path, self._names, columns=mapping)
        self._adopt(list(zip(log.names, log.units, strict=True)))
        notes += log.notes
        t = np.arange(len(log.values)) / ASSUMED_RATE if log.t is None else log.t
        return np.column_stack([t, log.values])

    def _adopt(self, signals: list[tuple[str, str]]) -> None:
        """A new model takes the stream's own spelling of its signals, and their units."""
        if not self.model.samples:
            self.model.label(signals[: len(self._x)], signals[len(self._x) :])
        names = [f"{split_unit(name)[0]} [{unit}]" if unit else name for name, unit in signals]
        self.columns = ["elapsed" if find(names, "t") is not None else "t", *names]

    def step(self) -> None:
        if self._has_lags:
            self._keep_lags_within_a_run(self._values[0])
        self.model.step(self._x, self._y, out=self.prediction)
        self.history.add(self._values)

    def _keep_lags_within_a_run(self, t: float) -> None:
        step, self._last = t - self._last, t
        if not 0 <= step <= 1.8 * self._period:
            self.model.new_run()
        if step > 0:
            near = min(step, 2 * self._period)
            self._period = step if self._period == np.inf else 0.95 * self._period + 0.05 * near
