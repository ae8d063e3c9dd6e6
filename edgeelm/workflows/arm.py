"""Learn, test and predict with an `ArmModel`, from log files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import LogError, MissingSignalError
from edgeelm.kernels.runtime.compiler import when_compiling
from edgeelm.logs import JointLog, read_joints
from edgeelm.logs.parts import signal_in_name
from edgeelm.models.arm import ArmModel, trial_fit, turns
from edgeelm.models.arm.conventions import departures
from edgeelm.models.arm.external import felt_along
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.motion.view import MOVED
from edgeelm.models.scores import nmse
from edgeelm.models.transfer import Transfer, transfer
from edgeelm.robot.chain import Chain
from edgeelm.robot.joint_order import from_the_base
from edgeelm.robot.urdf_mjcf import read_chain
from edgeelm.workflows.course import Course, Progress, errors
from edgeelm.workflows.notes import note
from edgeelm.workflows.verdict import PARKED, Trial, Verdict, judge

_IN_TURNS = "q.unit=rev", "qd.unit=rev/s", "qdd.unit=rev/s^2"


def robot_for(names: Sequence[str], robot: str | None) -> tuple[Sequence[str], Chain | None]:
    """A log's joints from the base outwards, and their chain if there is a robot file."""
    chain: Chain | None = None
    if robot is None:
        names = from_the_base(names)
    else:
        from edgeelm_sim import robot_path

        chain = read_chain(robot_path(robot), names)
        names = chain.names if set(chain.names) == set(names) else from_the_base(names)
    return names, chain


def new_model(names: Sequence[str], robot: str | None, seed: int = 0) -> ArmModel:
    """An untrained model for a log's joints, in the order of the chain."""
    names, chain = robot_for(names, robot)
    return ArmModel(len(names), chain, joint_names=names, seed=seed)


def _read(
    paths: Sequence[Path], columns: str | None, model: ArmModel | None, **options: Any
) -> JointLog:
    joints, reach = (None, None) if model is None else (model.joint_names, model.reach)
    log = read_joints(paths, columns=columns, joints=joints, reach=reach, whole=False, **options)
    path = paths[0]
    note(log.notes, about=path)
    if model is not None and log.tau is not None:
        units = {signal.unit.replace("Nm", "N") for signal in model.outputs}
        if units != {log.torque_unit.replace("Nm", "N")}:
            raise LogError(
                f"{path} has torque in {log.torque_unit}, and the model in "
                f"{model.outputs[0].unit}. Convert it with tau.gain in --columns."
            )
    return log


def _logs(
    paths: Sequence[Path], columns: str | None, model: Callable[[], ArmModel | None]
) -> Iterator[tuple[Path, JointLog]]:
    """Each log once, though it may be in several of the files. `model` gives the one so far."""
    joined: set[Path] = set()
    for path in sorted(paths, key=lambda path: signal_in_name(path)[0] not in ("", "q")):
        if path.resolve() in joined:
            continue
        try:
            held = [_read([path], columns, model())]
        except MissingSignalError as error:
            try:
                held = [_read([path, *(p for p in paths if p != path)], columns, model())]
            except MissingSignalError:
                raise error from None
        joined |= {file.resolve() for file in held[0].files}
        yield path, held.pop()  # so that only one is in memory at a time


def _recording(log: JointLog, order: Any = slice(None)) -> CheckedLog:
    signals = log.q, log.tau, log.qd, log.qdd, log.prior
    q, tau, qd, qdd, prior = (x if x is None else x[:, order] for x in signals)
    return CheckedLog(len(log.joint_names), log.t, q, tau, qd, qdd, prior, log.repeats)  # type: ignore[arg-type]


def _recording_for(model: ArmModel, log: JointLog, path: Path) -> CheckedLog:
    """With the prior torque if the model uses one, and otherwise without."""
    if model.uses_prior and log.prior is None:
        raise LogError(
            f"The model learned what is left over a prior torque, and {path} has none. "
            "Add columns prior1.., or name them with prior= in --columns."
        )
    return _recording(log if model.uses_prior else replace(log, prior=None))


class ArmCourse(Course):
    """Logs are held one at a time, unless a transfer or the report needs them all."""

    _trial: Trial | None = None
    _learned: list[CheckedLog]

    def _logs(self, model: Callable[[], ArmModel | None]) -> Iterator[tuple[Path, JointLog]]:
        return _logs(self.request.logs, self.request.columns, model)

    def learn(self, old: ArmModel | None, progress: Progress) -> ArmModel | Transfer:
        if old is None:
            with when_compiling(trial_fit.compile_aside):  # storing the rows compiles for as long
                return self._fit(progress)
        self._learned = [_recording_for(old, log, path) for path, log in self._logs(lambda: old)]
        return transfer(old, self._learned, progress)

    def _fit(self, progress: Progress) -> ArmModel:
        model, request = None, self.request
        if request.report:
            trial_fit.worker.start()  # it loads its libraries meanwhile
        logs = self._logs(lambda: model)
        first = next(logs)[1]
        model = new_model(first.joint_names, request.robot, request.seed)
        order = [first.joint_names.index(name) for name in model.joint_names]
        robot_chain, unit = model.dynamics.chain, first.torque_unit
        units = [signal.unit if unit == "Nm" else unit for signal in model.outputs]
        names = [first.torque_names[i] for i in order]
        model.label(model.inputs, list(zip(names, units, strict=True)))
        waiting = [_recording(first, slice(None) if order == sorted(order) else order)]
        doubted = waiting[0] if not first.position_unit and turns.is_doubtful(first.q) else None
        del first

        def recordings() -> Iterator[CheckedLog]:
            yield waiting.pop()
            yield from (_recording(log) for _, log in logs)

        self._learned = list(recordings()) if request.report else []
        found = model.fit_runs(self._learned or recordings(), progress).dynamics
        if doubted is not None:
            _check_radians(model, doubted, request.logs[0])
        note(departures(found, robot_chain, model.joint_names))
        return model

    def test(self, model: ArmModel, path: Path) -> dict[str, Any]:
        log = _read([path], self.request.columns, model)
        self._trial = Trial(log, _predict(model, log, path))
        live, measured = _predict(model, log, path, live=True), np.asarray(log.tau)
        return errors(model, self._trial.predicted, measured) | {"live_nmse": nmse(live, measured)}

    def verdict(
        self, model: ArmModel, held_out: np.ndarray | None, figures: dict[str, Any]
    ) -> Verdict:
        def learned() -> list[JointLog]:
            return [log for _, log in self._logs(lambda: model)]

        seen, n = model.core.outlier_gate, model.n_joints
        if (seen.high[:n] - seen.low[:n] <= MOVED).all():
            return Verdict(f"Warning: the model knows one pose and no dynamics: {PARKED}.", False)
        return judge(model.joint_names, held_out, self._trial, learned)

    def report(self, model: ArmModel, page: Path, verdict: Verdict) -> None:
        from edgeelm.report.arm import write_arm_report

        test, continued = self.request.test, bool(self.request.start)
        held = _recording_for(model, self._trial.log, test) if self._trial and test else None
        write_arm_report(page, model, self._learned, held, continued, verdict.text, verdict.usable)


def _check_radians(model: ArmModel, log: CheckedLog, path: Path) -> None:
    """Refuse positions that the physics shows to be turns, and say so if it cannot tell."""
    evidence = turns.evidence_of_turns(model, log)
    fix = " ".join(compress(_IN_TURNS, (True, *log.given)))
    if evidence > turns.CLEAR:
        raise LogError(
            f"{path}: The position has no unit, and is learned better as turns (rev) than as rad. "
            f'State what is true, as in --columns "{fix}".'
        )
    if evidence > -turns.CLEAR:
        doubt = "The position has no unit, and the torque fits turns as well as rad."
        note([f'{doubt} It was read as rad. For turns, give --columns "{fix}".'], about=path)


def predict(model: ArmModel, path: Path, columns: str | None) -> np.ndarray:
    """Frozen torques for each row of a log, whose own torques are not read."""
    return _predict(model, _read([path], columns, model, need_torque=False), path)


def predict_external(
    model: ArmModel, path: Path, columns: str | None, kind: str
) -> tuple[list[str], np.ndarray]:
    """`predict`, then further named columns: what the log's own torques show the arm to feel."""
    log = _read([path], columns, model)
    names, felt = felt_along(model, _recording_for(model, log, path), kind)
    return names, np.hstack([_predict(model, log, path), felt])


def _predict(model: ArmModel, log: JointLog, path: Path, live: bool = False) -> np.ndarray:
    return model.predict_run(_recording_for(model, replace(log, tau=None), path), live)
