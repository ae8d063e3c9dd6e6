"""Join a stream's channels to a `ServoModel`, and read a `Device` as a stream."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgeelm.devices import Device
from edgeelm.errors import LogError
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.mapping import Mapping
from edgeelm.logs.setpoints import TARGET, match_setpoints, read_setpoints
from edgeelm.models.arm import refit_process
from edgeelm.models.servo import ServoModel, units
from edgeelm.streams.adapter import Adapter, Match
from edgeelm.streams.sources import Source


class NewServos(NamedTuple):
    """Stands for the model that `make` gives, once a stream has named its joints."""

    make: Callable[[Sequence[str]], ServoModel]


class ServoLearner(Adapter):
    """Samples are converted to the model's unit where the stream states its own."""

    needs_time, replies_with = True, "the setpoint that the model expected"

    def __init__(self, model: ServoModel | NewServos) -> None:
        self.model = model if isinstance(model, ServoModel) else None
        self._given: Any = model
        self.columns = []

    def prepare(self) -> None:
        refit_process.start()
        ServoModel(1)  # loads the kernels

    def _adopt(self, names: Sequence[str], channels: Sequence[Channel]) -> list[int]:
        """Make the model if there is none. Returns the places of its joints among `names`."""
        order = list(range(len(names)))
        if self.model is None:
            self.model = self._given.make(names)
            order = [names.index(name) for name in self.model.joint_names]
        if self.model.unit is None and any(channel.stated for channel in channels):
            self.model._use("rad")
        if not self.columns:
            n = len(names)
            self._allocate(2 * n, n)
            self._q, self.measured = self.row[1 : 1 + n], slice(1 + n, 1 + 2 * n)
            joints = [name if name.isdecimal() else f"_{name}" for name in self.model.joint_names]
            self.columns = ["t", *(kind + joint for kind in ("q", TARGET) for joint in joints)]
        return order

    def _converting(self, channel: Channel) -> Channel:
        """The channel with its gain and offset to the model's unit, and not to radians."""
        if not channel.stated:
            return channel
        scale, zero = units.UNITS[self.model.unit], units.zero_of(self.model.unit)
        return replace(channel, scale=channel.scale / scale, offset=(channel.offset - zero) / scale)

    def match(self, names: Sequence[str], mapping: Mapping, notes: list[str]) -> Match:
        layout = match_setpoints(names, mapping, self.model and self.model.joint_names)
        notes += layout.notes
        order = self._adopt(layout.joint_names, layout.signals["q"])
        return layout.t, [
            self._converting(own[j]) for own in layout.signals.values() for j in order
        ]

    def read_log(self, path: Path, mapping: Mapping, notes: list[str]) -> np.ndarray:
        log = read_setpoints(path, columns=mapping, joints=self.model and self.model.joint_names)
        notes += log.notes
        order = self._adopt(log.joint_names, log.channels)
        gain, offset = np.transpose(
            [(c.scale, c.offset) for c in map(self._converting, log.channels)]
        )
        q, target_q = ((gain * block + offset)[:, order] for block in (log.q, log.target_q))
        if self.model.unit is None:
            self.model._use(units.likely_unit(q))
        return np.column_stack([log.t, q, target_q])

    def step(self) -> None:
        self.model.step(self._values[0], self._q, self.row[self.measured], out=self.prediction)
        self.history.add(self._values)

    def finish(self) -> bool:
        return not self.model.frozen and bool(self.model.arm.grow())


class DeviceSource(Source):
    """A device's positions and setpoints, as lines of text. Nothing is ever sent to it."""

    def __init__(self, name: str, device: Device, joint_names: Sequence[str]) -> None:
        self.name, self._device = name, device
        joints = [joint if joint.isdecimal() else f"_{joint}" for joint in joint_names]
        columns = [f"{kind}{joint} [rad]" for kind in ("q", TARGET) for joint in joints]
        self._header = ",".join(["t", *columns]) + "\n"

    def read(self, timeout: float) -> bytes:
        if (reading := self._device.step(None)) is None:
            return b""
        if reading.target_q is None:
            raise LogError(f"{self.name} does not tell its setpoints. Give them in its readings.")
        header, self._header = self._header, ""
        values = np.r_[reading.t, reading.q, reading.target_q].tolist()
        return f"{header}{','.join(map(repr, values))}\n".encode()

    def write(self, data: bytes) -> int:
        return 0

    def close(self) -> None:
        self._device.close()
