"""Join a stream's channels to an `ArmModel`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import LogError
from edgeelm.kernels.arm.residual_statistics import EXPERIENCED
from edgeelm.kernels.arm.supervisor_state import UNREADABLE
from edgeelm.logs.columns.channels import Channel
from edgeelm.logs.columns.mapping import Mapping
from edgeelm.logs.columns.names import read_name
from edgeelm.logs.columns.units import split_unit
from edgeelm.logs.formats.detection import naming
from edgeelm.logs.joints import assemble, name_torques, remark_on
from edgeelm.logs.layout import WORDS, Layout, match_columns
from edgeelm.logs.parts import load_parts
from edgeelm.logs.unit_checks import check_measured, check_units
from edgeelm.models.arm import ArmModel, refit_process
from edgeelm.models.arm.external import External
from edgeelm.models.motion.stamps import usual_step
from edgeelm.models.motion.view import MeasuredMotion
from edgeelm.streams.adapter import ASSUMED_RATE, Adapter, Match

LATE = "growth_late"  # the column of a record that marks where a growth was put off
_TRIAL, _MOVED = 30.0, 0.1  # units are checked for this long [s] after moving this far [rad]
_MOTION = ("q", "qd", "qdd")
_LONG_NAMES = {"q": "position", "qd": "velocity", "qdd": "acceleration", "tau": "effort"}


class ArmLearner(Adapter):
    """`model` may be a function that makes one, once the joints' names are known.

    A growth that is due but unfinished is waited for if the source can wait. Otherwise it is put
    off, and the sample is flagged. Samples that come with such flags repeat those decisions.
    """

    def __init__(
        self,
        model: ArmModel | Callable[[Sequence[str]], ArmModel],
        reply: bool,
        can_wait: bool,
        external: str | None = None,
    ) -> None:
        self.model = model if isinstance(model, ArmModel) else None
        self._make: Any = model
        self._reach = None if self.model is None else self.model.reach
        self._replying, self._can_wait, self._flagged = reply, can_wait, False
        self._external_kind = external
        self._external: External | None = None
        self._ready = False  # to send feed-forward
        self._moved_at = np.inf  # a count of samples
        self._signals: list[str] = []  # of `sample`, after the time

    def prepare(self) -> None:
        refit_process.start()
        ArmModel(1).partial_fit([0.0], [[0.0]], [[0.0]])  # loads the kernels

    @property
    def _joints(self) -> Sequence[str] | None:
        return None if self.model is None else self.model.joint_names

    def match(self, names: Sequence[str], mapping: Mapping, notes: list[str]) -> Match:
        layout = match_columns(names, mapping, joints=self._joints)
        notes += [*layout.notes, *remark_on(layout)]
        self._layout = layout
        targets = _targets(names, layout) if self._replying and not self._external_kind else {}
        layout = replace(layout, signals={**layout.signals, **targets})
        self._order = order = self._adopt(layout, names)
        channels = [layout.signals[signal][j] for signal in self._signals for j in order]
        return layout.t, channels + ([Channel(names.index(LATE), LATE)] if self._flagged else [])

    def check(self, samples: np.ndarray, final: bool) -> bool:
        parts = {signal: samples[:, place] for signal, place in self._places.items()}
        t, q = samples[:, 0], parts["q"]
        signals = {s: tuple(c[j] for j in self._order) for s, c in self._layout.signals.items()}
        motion = MeasuredMotion(t, q, parts.get("qd"), parts.get("qdd"), parts["tau"])
        check_units(replace(self._layout, signals=signals), motion, self._reach)
        if (np.abs(q[::16] - q[0]) > _MOVED).any():
            self._moved_at = min(self._moved_at, self.history.count)
        trusted = (self.history.count - self._moved_at) * (usual_step(t[:100]) or 0.0) > _TRIAL
        if (trusted or final) and len(samples) > 1:
            check_measured(signals["tau"], [parts["tau"]])
        return trusted

    def read_log(self, path: Path, mapping: Mapping, notes: list[str]) -> np.ndarray:
        with naming(path):
            table = load_parts([path], mapping)[0]
            names = table.names.copy()
            flags = [table.columns[names.index(LATE)]] if LATE in names else []
            log, layout = assemble(table, mapping, self._joints, need_torque=True)
            check_units(layout, log.motion, self._reach)
            order = self._adopt(layout, names)
        notes += log.notes
        t = np.arange(len(log.q)) / ASSUMED_RATE if log.t is None else log.t
        return np.column_stack([t, *(getattr(log, s)[:, order] for s in self._signals), *flags])

    def _adopt(self, layout: Layout, columns: Sequence[str]) -> list[int]:
        """Check a layout against the model, made now if need be. Returns its joints' order."""
        order = list(range(len(layout.joint_names)))
        if self.model is None:
            self.model = self._make(layout.joint_names)
            order = [layout.joint_names.index(name) for name in self.model.joint_names]
        model, unit = self.model, layout.torque_unit
        used = model.samples or self._signals
        if not used:
            units = [signal.unit if unit == "Nm" else unit for signal in model.outputs]
            names = name_torques(layout)
            model.label(model.inputs, [(names[j], units[i]) for i, j in enumerate(order)])
        if any(signal.unit not in (unit, "N" if unit == "Nm" else "") for signal in model.outputs):
            raise LogError(
                f"The stream has torque in {unit}, and the model in {model.outputs[0].unit}. "
                "Convert it with tau.gain in --columns."
            )
        signals = [s for s in layout.signals if s != "prior" or model.uses_prior or not used]
        needed = self._signals or ["prior"] * model.uses_prior
        if lacking := [WORDS.get(signal, signal) for signal in needed if signal not in signals]:
            raise LogError(f"The stream lacks the {lacking[0]} that the model has been using.")
        if self._flagged and LATE not in columns:
            raise LogError(f"The stream has lost its column {LATE}. Replay one record at a time.")
        if not self._signals:
            self._flagged = LATE in columns
            self._start(signals)
        return order

    def _start(self, signals: list[str]) -> None:
        model, n = self.model, self.model.n_joints
        self._signals, self.needs_time = signals, not set(_MOTION) <= set(signals)
        self._external = External(model, self._external_kind) if self._external_kind else None
        felt = self._external.names if self._external else []
        self._allocate(n * len(signals) + len(felt), n)
        self._places = {s: slice(1 + n * i, 1 + n * (i + 1)) for i, s in enumerate(signals)}
        self._parts = {signal: self.row[place] for signal, place in self._places.items()}
        self._arguments = [self._parts.get(signal) for signal in ("q", "tau", "qd", "qdd")]
        self._prior, self.measured = self._parts.get("prior"), self._places["tau"]
        self._target = [self._parts[f"target {s}"] for s in _MOTION if f"target {s}" in signals]
        self.reply = np.zeros(n)
        if self._target:
            self.replies_with = "the feed-forward torque for the target"
            self._ready = bool(model.samples)
            self.replies_with += "" if self._ready else ", once the new model has learned"
        self.columns = ["t", *(self._column(s, j) for s in signals for j in range(n))]
        self._keep_torque_names()
        self._flag = 1 + n * len(signals)
        self.sample = self.row[: self._flag + self._flagged]
        self.columns += [LATE] * (self._flagged or not self._can_wait or bool(felt)) + felt
        if self._external:  # its values lie between the flag and the prediction
            self.reply = self.row[self._flag + 1 :][: len(felt)]
            self.replies_with = self._external.words
        self._first_row, self._learning = model.core.rows_seen, self.row[None]
        self._one_row = self._learning
        model.postpone_growth(self._postpone)

    def _column(self, signal: str, joint: int) -> str:
        name, unit = self.model.joint_names[joint], self.model.outputs[joint].unit
        unit = f" [{unit}]" if signal == "tau" and unit not in ("Nm", "N") else ""
        if name.isdecimal() or signal not in _LONG_NAMES:
            return f"{signal.replace(' ', '_')}{joint + 1}{unit}"
        return f"{name}/{_LONG_NAMES[signal]}{unit}"

    def _keep_torque_names(self) -> None:
        """Record torques under the model's own names, provided that they read back alike."""
        columns = self.columns.copy()
        columns[self.measured] = [signal.name for signal in self.model.outputs]
        with suppress(LogError):
            if _reading(columns) == _reading(self.columns):
                self.columns = columns

    def _postpone(self, unready: bool) -> bool:
        row = self._learning[self.model.core.rows_seen - 1 - self._first_row - self.history.count]
        if not self._flagged:
            row[self._flag] = unready and not self._can_wait
        return bool(row[self._flag] == 1)

    def step(self) -> None:
        model, row = self.model, self._values
        q, tau, qd, qdd = self._arguments
        model.step(row[0], q, tau, qd, qdd, prior=self._prior, out=self.prediction)
        if self._target:
            model.torque(*self._target, prior=self._prior, out=self.reply)
            self._ready = self._ready or model.core.supervisor.statistics.experience >= EXPERIENCED
        if self._external:
            self._external.read(self.reply)
        elif self._replying:
            self._bound_reply()
        self.history.add(row)
        row[self._flag] = 0.0

    def _bound_reply(self) -> None:
        """A reply may drive a motor, so it stays within what the arm has needed."""
        supervisor = self.model.core.supervisor
        peak = supervisor.statistics.peak_torque
        np.minimum(self.reply if self._target else self.prediction, peak, out=self.reply)
        np.maximum(self.reply, -peak, out=self.reply)
        self.may_reply = not self._target or (self._ready and supervisor.fault <= UNREADABLE)

    def steps(self, samples: np.ndarray) -> None:
        if self._target or self._external or self.model.frozen:
            return super().steps(samples)
        self._learning = rows = np.zeros((len(samples), len(self.row)))
        rows[:, : len(self.sample)] = samples
        parts = {signal: rows[:, place] for signal, place in self._places.items()}
        self.model.partial_fit(rows[:, 0], **parts, out=rows[:, self._flag + 1 :])
        self._learning = self._one_row
        return self.history.extend(rows)

    @property
    def is_provisional(self) -> bool:
        return self.model is not None and self.model.core.supervisor.provisional

    def settle(self) -> None:
        self.model.settle()

    def finish(self) -> bool:
        self.model.postpone_growth(None)
        return not self.model.frozen and bool(self.model.grow())


def _reading(columns: Sequence[str]) -> object:
    layout = match_columns(columns)
    return (
        layout.joint_names,
        layout.torque_unit,
        [(c.index, c.scale) for c in layout.signals["tau"]],
    )


def _targets(names: Sequence[str], layout: Layout) -> dict[str, tuple[Channel, ...]]:
    """The commanded motion, if the stream holds all of it for each joint."""
    meanings = list(map(read_name, names))
    commands = {(m.signal, m.joint): i for i, m in enumerate(meanings) if m and m.commanded}
    joints = [(q, getattr(meanings[q.index], "joint", "")) for q in layout.signals["q"]]
    if not all((signal, joint) in commands for signal in _MOTION for _, joint in joints):
        return {}

    def target(position: Channel, index: int, signal: str) -> Channel:
        return position.command(index, names[index], split_unit(names[index])[1], signal)

    return {
        f"target {signal}": tuple(target(q, commands[signal, j], signal) for q, j in joints)
        for signal in _MOTION
    }
