"""Learn, test and predict with a `ServoModel`, from log files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import LogError, MissingSignalError
from edgeelm.logs import read_joints
from edgeelm.logs.columns.mapping import parse_mapping
from edgeelm.logs.formats import lerobot
from edgeelm.logs.setpoints import TARGET, SetpointLog, read_setpoints
from edgeelm.models.servo import ServoModel, units
from edgeelm.workflows.arm import robot_for
from edgeelm.workflows.course import Course, Progress, errors
from edgeelm.workflows.notes import note
from edgeelm.workflows.verdict import UNSCORED, Verdict, graded

Run = tuple[np.ndarray, np.ndarray, np.ndarray]  # t, q and target_q
_BETWEEN_LOGS = 10.0  # [s], so that no stretch of motion is taken to span two
_LIKELIEST_CAUSE = (
    "too little motion, or an arm that touched things; `edgeelm calibrate` records a good log"
)


def is_asked_for(path: Path, columns: str | None) -> bool:
    """Whether a log is a servo arm's, whatever else it holds."""
    return TARGET in parse_mapping(columns).sources or lerobot.is_dataset(path)


def has_setpoints(path: Path, columns: str | None) -> bool:
    try:
        read_setpoints(path, columns=columns)
    except LogError:
        return False
    return True


def has_only_setpoints(path: Path, columns: str | None) -> bool:
    """Whether a log has setpoints and no effort."""
    if is_asked_for(path, columns):
        return True
    if not has_setpoints(path, columns):
        return False
    try:
        read_joints(path, columns=columns)
    except LogError as error:
        return isinstance(error, MissingSignalError)
    return False


def new_model(
    names: Sequence[str], robot: str | None, seed: int = 0, unit: str | None = None
) -> ServoModel:
    """An untrained model for a log's joints, in the order of the chain."""
    names, chain = robot_for(names, robot)
    return ServoModel(len(names), chain, joint_names=names, unit=unit, seed=seed)


def _unit_of(log: SetpointLog) -> str:
    if any(channel.stated for channel in log.channels):
        lines = [(channel.scale, channel.offset) for channel in log.channels]
        return "deg" if np.allclose(lines, [units.UNITS["deg"], 0.0]) else "rad"
    unit = units.likely_unit(log.q)
    if unit == "deg" and log.format == lerobot.FORMAT and np.nanmax(np.abs(log.q)) <= 100:
        return "normalised"
    return unit


def _line(log: SetpointLog, model: ServoModel, path: Path) -> tuple[Any, Any]:
    """The gain and offset that take a log's numbers to the model's."""
    unit = model.unit or "rad"
    scale, zero = units.UNITS[unit], units.zero_of(unit)
    if any(channel.stated for channel in log.channels):
        gain, offset = np.transpose([(channel.scale, channel.offset) for channel in log.channels])
        return gain / scale, (offset - zero) / scale
    if units.UNITS[seen := _unit_of(log)] != scale:
        raise LogError(
            f"{path} seems to have positions in {seen}, and the model has them in {unit}. "
            'Give the log\'s unit, as in --columns "q.unit=deg".'
        )
    return 1.0, 0.0


def _read(path: Path, columns: str | None, model: ServoModel | None, **options: Any) -> SetpointLog:
    joints = None if model is None else model.joint_names
    log = read_setpoints(path, columns=columns, joints=joints, **options)
    note(log.notes, about=path)
    return log


def run_of(model: ServoModel, path: Path, columns: str | None) -> Run:
    """A log in the model's unit and order of joints."""
    return _in_unit(_read(path, columns, model), model, path)


def _in_unit(log: SetpointLog, model: ServoModel, path: Path) -> Run:
    gain, offset = _line(log, model, path)
    return log.t, gain * log.q + offset, gain * log.target_q + offset


def joined(runs: Sequence[Run]) -> Run:
    """Several logs as one."""
    times, end = [], None
    for t, _, _ in runs:
        times.append(t if end is None else t - np.nanmin(t) + end + _BETWEEN_LOGS)
        end = np.nanmax(times[-1])
    return np.concatenate(times), np.vstack([r[1] for r in runs]), np.vstack([r[2] for r in runs])


def predict(model: ServoModel, path: Path, columns: str | None) -> np.ndarray:
    """Setpoints for each row of a log, in its own unit. Its own setpoints are not read."""
    log = _read(path, columns, model, need_targets=False)
    gain, offset = _line(log, model, path)
    return (model.predict(log.t, gain * log.q + offset) - offset) / gain


def unexplained(predicted: np.ndarray, measured: np.ndarray) -> float:
    """The RMS tracking error that a model leaves, over the whole of it."""
    usable = np.isfinite(predicted + measured).all(axis=1)
    left, whole = (np.linalg.norm(x[usable]) for x in (predicted - measured, measured))
    return float(left / whole) if whole else np.nan


class ServoCourse(Course):
    """An old model goes on as on a stream. Errors are those of the setpoint less the position."""

    _learned: Run
    _tested: Run | None = None

    def learn(self, old: ServoModel | None, progress: Progress) -> ServoModel:
        paths, columns = self.request.logs, self.request.columns
        if old is not None:
            self._learned = joined([run_of(old, path, columns) for path in paths])
            old.unfreeze().partial_fit(*self._learned).arm.grow(progress)
            old.held_out_share = None
            return old
        first = _read(paths[0], columns, None)
        model = new_model(first.joint_names, self.request.robot, self.request.seed, _unit_of(first))
        note([f"The log has setpoints, so this models position servos. Unit: {model.unit}."])
        order = [first.joint_names.index(name) for name in model.joint_names]
        t, q, target_q = _in_unit(first, model, paths[0])
        others = (run_of(model, path, columns) for path in paths[1:])
        self._learned = joined([(t, q[:, order], target_q[:, order]), *others])
        return model.fit(*self._learned, progress=progress)

    def test(self, model: ServoModel, path: Path) -> dict[str, Any]:
        self._tested = t, q, target_q = run_of(model, path, self.request.columns)
        pair = model.predict(t, q) - q, target_q - q
        return {"unexplained": unexplained(*pair), **errors(model, *pair)}

    def verdict(
        self, model: ServoModel, held_out: np.ndarray | None, figures: dict[str, Any]
    ) -> Verdict:
        share, where = figures.get("unexplained"), "the test log"
        if share is None and model.held_out_share is not None:
            share, where = float(np.sqrt((model.held_out_share**2).mean())), "held-out motion"
        if share is None or np.isnan(share):
            return UNSCORED
        score = f"it leaves {share:.2g} of the RMS tracking error on {where}"
        found = graded(share**2, score, lambda: _LIKELIEST_CAUSE)
        idle = [
            name for name, trust in zip(model.joint_names, model.trust, strict=True) if not trust
        ]
        untrusted = f" It does not yet correct joint {', '.join(idle)}." if idle else ""
        return found._replace(text=found.text.replace("the mean", "none") + untrusted)

    def report(self, model: ServoModel, page: Path, verdict: Verdict) -> None:
        from edgeelm.report.servo import write_servo_report

        runs, continued = (self._learned, self._tested), bool(self.request.start)
        write_servo_report(page, model, *runs, continued, verdict.text, verdict.usable)
