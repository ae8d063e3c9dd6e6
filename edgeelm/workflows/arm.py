"""Learn, test and predict with an `ArmModel`, from log files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs import JointLog, read_joints
from edgeelm.models.arm import ArmModel
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.models.arm.recording import Recording
from edgeelm.models.transfer import Transfer, transfer
from edgeelm.robot.chain import Chain
from edgeelm.robot.joint_order import from_the_base
from edgeelm.robot.urdf_mjcf import read_chain
from edgeelm.workflows.notes import note

_ADJUSTED = (
    "The joints' zeros, directions or torque units are not as {}, so they were fitted too. "
    "The model takes and gives values as the log has them."
)


def new_model(names: Sequence[str], robot: str | None, seed: int = 0) -> ArmModel:
    """An untrained model for a log's joints, in the order of the chain."""
    chain: Chain | None = None
    if robot is None:
        names = from_the_base(names)
    else:
        from edgeelm_sim import robot_path

        chain = read_chain(robot_path(robot), names)
        names = chain.names if set(chain.names) == set(names) else from_the_base(names)
    return ArmModel(len(names), chain, joint_names=names, seed=seed)


def _read(path: Path, columns: str | None, model: ArmModel | None, **options: Any) -> JointLog:
    joints, reach = (None, None) if model is None else (model.joint_names, model.reach)
    log = read_joints(path, columns=columns, joints=joints, reach=reach, **options)
    note(log.notes, about=path)
    if model is not None and log.tau is not None:
        units = {signal.unit.replace("Nm", "N") for signal in model.outputs}
        if units != {log.torque_unit.replace("Nm", "N")}:
            raise LogError(
                f"{path} has torque in {log.torque_unit}, and the model in "
                f"{model.outputs[0].unit}. Convert it with tau.gain in --columns."
            )
    return log


def _prior(model: ArmModel, log: JointLog, path: Path) -> np.ndarray | None:
    if model.uses_prior and log.prior is None:
        raise LogError(
            f"The model learned what is left over a prior torque, and {path} has none. "
            "Add columns prior1.., or name them with prior= in --columns."
        )
    return log.prior if model.uses_prior else None


def _recording(log: JointLog, order: Any = slice(None)) -> Recording:
    parts = [None if x is None else x[:, order] for x in (log.tau, log.qd, log.qdd, log.prior)]
    return Recording(len(log.joint_names), log.t, log.q[:, order], *parts)


def learn(
    paths: Sequence[Path],
    robot: str | None,
    columns: str | None,
    seed: int,
    progress: Callable[[float], None],
) -> ArmModel:
    """A new model from all the logs."""
    waiting = [_read(paths[0], columns, None)]
    names, outputs, unit = waiting[0].joint_names, waiting[0].torque_names, waiting[0].torque_unit
    model = new_model(names, robot, seed)
    robot_chain = model.dynamics.chain
    order = [names.index(name) for name in model.joint_names]
    units = [signal.unit if unit == "Nm" else unit for signal in model.outputs]
    model.label(model.inputs, [(outputs[i], own) for i, own in zip(order, units, strict=True)])

    def recordings() -> Iterator[Recording]:  # one log in memory at a time
        yield _recording(waiting.pop(), slice(None) if order == sorted(order) else order)
        for path in paths[1:]:
            yield _recording(_read(path, columns, model))

    found = model.fit_runs(recordings(), progress).dynamics
    if found.chain and Geometry(found.chain, found.gains).is_loose(robot_chain):
        note([_ADJUSTED.format("the robot file has" if robot else "is usual")])
    return model


def learn_more(
    model: ArmModel, paths: Sequence[Path], columns: str | None, progress: Callable[[float], None]
) -> Transfer:
    """The best way to go on from a model with these logs."""
    return transfer(model, [_recording_for(model, path, columns) for path in paths], progress)


def _recording_for(model: ArmModel, path: Path, columns: str | None) -> Recording:
    log = _read(path, columns, model)
    return _recording(replace(log, prior=_prior(model, log, path)))


def predict(model: ArmModel, path: Path, columns: str | None) -> np.ndarray:
    """Frozen torques for each row of a log, whose own torques are not read."""
    return _predict(model, _read(path, columns, model, need_torque=False), path)


def test(model: ArmModel, path: Path, columns: str | None) -> tuple[np.ndarray, Any]:
    """Predicted and measured torques."""
    log = _read(path, columns, model)
    return _predict(model, log, path), log.tau


def _predict(model: ArmModel, log: JointLog, path: Path) -> np.ndarray:
    return model.predict(log.t, log.q, log.qd, log.qdd, prior=_prior(model, log, path))


def report(
    model: ArmModel,
    page: Path,
    paths: Sequence[Path],
    test: Path | None,
    columns: str | None,
    continued: bool,
) -> None:
    """Write the HTML report."""
    from edgeelm.report.arm import write_arm_report

    held = None if test is None else _recording_for(model, test, columns)
    learned = [_recording_for(model, path, columns) for path in paths]
    write_arm_report(page, model, learned, held, continued)
