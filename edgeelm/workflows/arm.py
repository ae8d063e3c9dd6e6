"""Learn, test and predict with an `ArmModel`, from log files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import LogError, MissingSignalError
from edgeelm.logs import JointLog, read_joints
from edgeelm.logs.parts import signal_in_name
from edgeelm.models.arm import ArmModel, turns
from edgeelm.models.arm.conventions import departures
from edgeelm.models.arm.external import felt_along
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.motion.view import MOVED
from edgeelm.models.transfer import Transfer, transfer
from edgeelm.robot.chain import Chain
from edgeelm.robot.joint_order import from_the_base
from edgeelm.robot.urdf_mjcf import read_chain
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


def learn(
    paths: Sequence[Path],
    robot: str | None,
    columns: str | None,
    seed: int,
    progress: Callable[[float], None],
) -> ArmModel:
    """A new model from all the logs."""
    model = None
    logs = _logs(paths, columns, lambda: model)
    waiting = [next(logs)[1]]
    names, outputs, unit = waiting[0].joint_names, waiting[0].torque_names, waiting[0].torque_unit
    model = new_model(names, robot, seed)
    doubted = (
        waiting[0] if not waiting[0].position_unit and turns.is_doubtful(waiting[0].q) else None
    )
    robot_chain = model.dynamics.chain
    order = [names.index(name) for name in model.joint_names]
    units = [signal.unit if unit == "Nm" else unit for signal in model.outputs]
    model.label(model.inputs, [(outputs[i], own) for i, own in zip(order, units, strict=True)])

    def recordings() -> Iterator[CheckedLog]:  # one log in memory at a time
        yield _recording(waiting.pop(), slice(None) if order == sorted(order) else order)
        yield from (_recording(log) for _, log in logs)

    found = model.fit_runs(recordings(), progress).dynamics
    if doubted is not None:
        _check_radians(model, _recording(doubted, order), paths[0])
    note(departures(found, robot_chain, model.joint_names))
    return model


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


def learn_more(
    model: ArmModel, paths: Sequence[Path], columns: str | None, progress: Callable[[float], None]
) -> Transfer:
    """The best way to go on from a model with these logs."""
    return transfer(model, _recordings(model, paths, columns), progress)


def _recordings(model: ArmModel, paths: Sequence[Path], columns: str | None) -> list[CheckedLog]:
    logs = _logs(paths, columns, lambda: model)
    return [_recording_for(model, log, path) for path, log in logs]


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


def test(model: ArmModel, path: Path, columns: str | None) -> Trial:
    """A log with torques, and the frozen model's for it."""
    log = _read([path], columns, model)
    return Trial(log, _predict(model, log, path))


def verdict(
    model: ArmModel,
    held_out: np.ndarray | None,
    trial: Trial | None,
    paths: Sequence[Path],
    columns: str | None,
) -> Verdict:
    """How good the model is that was learned from `paths`."""

    def learned() -> list[JointLog]:
        return [log for _, log in _logs(paths, columns, lambda: model)]

    seen, n = model.core.outlier_gate, model.n_joints
    if (seen.high[:n] - seen.low[:n] <= MOVED).all():
        return Verdict(f"Warning: the model knows one pose and no dynamics: {PARKED}.", False)
    return judge(model.joint_names, held_out, trial, learned)


def _predict(model: ArmModel, log: JointLog, path: Path) -> np.ndarray:
    return model.predict_run(_recording_for(model, replace(log, tau=None), path))


def report(
    model: ArmModel,
    page: Path,
    paths: Sequence[Path],
    test: Path | None,
    columns: str | None,
    continued: bool,
    verdict: Verdict,
) -> None:
    """Write the HTML report."""
    from edgeelm.report.arm import write_arm_report

    held = None if test is None else _recordings(model, [test], columns)[0]
    learned = _recordings(model, paths, columns)
    write_arm_report(page, model, learned, held, continued, verdict.text, verdict.usable)
