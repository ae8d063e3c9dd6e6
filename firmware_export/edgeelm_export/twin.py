"""Export an arm as a URDF or MJCF file, for simulators and planners."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgeelm.errors import ExportError
from edgeelm.models.arm import ArmModel
from edgeelm.models.arm.twin import Twin, reduce_to_twin
from edgeelm.models.servo import ServoModel
from edgeelm.robot.chain import Chain
from edgeelm.robot.twin.document import twin_document
from edgeelm.robot.urdf_mjcf import read_chain
from edgeelm_export.folder import write
from edgeelm_export.servo.twin import Actuators, with_actuators, with_servos

FILES = {"mjcf": "robot.xml", "urdf": "robot.urdf"}
_POOR = 0.8  # share of a torque's variance, below which a joint is named
_FAITHFUL = 1e-3  # share of the torque by which the file, read back, may differ


class ExportedTwin(NamedTuple):
    """What `export_twin` wrote.

    Attributes:
        path: The file.
        twin: Its values, how its joints relate to the log's, and how much torque it explains.
        notes: What its user should know.
    """

    path: Path
    twin: Twin
    notes: list[str]


def export_twin(
    model: Any,
    folder: str | os.PathLike[str],
    to: str = "mjcf",
    *,
    robot: str | os.PathLike[str] | None = None,
) -> ExportedTwin:
    """Write the model's robot file with the arm's own inertials, armature, damping and friction.

    A model that was learned without a robot file gives one of the kinematics that it found.

    Args:
        model: An `ArmModel` that has seen motion, or a `ServoModel`, whose MJCF takes setpoints.
        folder: Made if need be. An earlier export there is replaced; no other file is.
        to: "mjcf" for robot.xml, or "urdf" for robot.urdf.
        robot: Another file of the same kinematics, to edit in place of the model's own copy.

    Raises:
        EdgeELMError: The model is no whole arm, or a file is in the way. Nothing was written.
    """
    if to not in FILES:
        raise ExportError(f"A twin cannot be written as {to!r}. Choose {' or '.join(FILES)}.")
    servos, model = (model, model.arm) if isinstance(model, ServoModel) else (None, model)
    if not isinstance(model, ArmModel):
        raise ExportError(
            "A twin needs the model of an arm's torques, and this one is of the kind "
            f"{type(model).__name__}. Export it to onnx or c."
        )
    twin = reduce_to_twin(model, _own_file(model) if robot is None else _same_arm(model, robot))
    twin, actuators = (twin, None) if servos is None else with_servos(servos, twin)
    path = Path(folder, FILES[to])
    content = twin_document(twin.chain, to, path.parent)
    notes = [*_notes(model, twin, to), *_read_back(twin.chain, path, content)]
    if servos is not None and actuators is not None:
        content = with_actuators(path, content, twin, actuators) if to == "mjcf" else content
        notes += _servo_notes(servos, actuators, to)
    write(path.parent, {path.name: content})
    return ExportedTwin(path, twin, notes)


def _own_file(model: ArmModel) -> Chain | None:
    """The model's robot in the file's own zeros, from which a re-homed encoder has moved it."""
    if (own := model.robot) is None or own.source is None:
        return own
    stated = read_chain(own.source["path"], own.names, own.source["content"].tobytes())
    return replace(own, rotation=stated.rotation, translation=stated.translation)


def _same_arm(model: ArmModel, path: str | os.PathLike[str]) -> Chain:
    fix = f"Learn it again with --robot {path}."
    if (own := _own_file(model)) is None:
        raise ExportError(f"This model was learned without a robot file. {fix}")
    other = read_chain(path, own.names)
    parts = "parent", "prismatic", "rotation", "translation"
    if not all(np.allclose(getattr(own, x), getattr(other, x), atol=1e-4) for x in parts):
        raise ExportError(f"{path} has other kinematics than this model was learned with. {fix}")
    return other


def _read_back(chain: Chain, path: Path, content: bytes) -> Iterator[str]:
    """MuJoCo parses the file, and the links that it finds there must need the same torques."""
    found = read_chain(path, chain.names, content)
    order = [chain.names.index(name) for name in found.names]
    motion = np.random.default_rng(0).normal(size=(3, 50, len(order)))
    meant, written = (
        each.regressor(*states) @ np.ravel(each.inertia)  # type: ignore[arg-type]
        for each, states in ((chain, motion), (found, motion[..., order]))
    )
    if (share := np.linalg.norm(meant[:, order] - written) / np.linalg.norm(meant)) > _FAITHFUL:
        yield (
            f"The file's torques differ from the twin's by {share:.1%}. It gives one body several "
            "joints, or bounds masses and inertias from below."
        )


def _servo_notes(model: ServoModel, actuators: Actuators, to: str) -> Iterator[str]:
    if actuators.replay_error is not None:
        errors = ", ".join(f"{1e3 * error:.2g}" for error in actuators.replay_error)
        yield f"On the log's setpoints, the twin follows the arm within {errors} mrad RMS."
    if model.stiffness is None:
        yield (
            "The servos' stiffness is unknown, so the twin moves as the arm does, but its masses "
            "and torques share an unknown factor. Use `learn` with a --robot file that has masses."
        )
    if model.unit != "rad":
        yield f"The twin takes radians, and the model's unit is {model.unit}."
    if to == "urdf":
        stiffness, delay = (", ".join(f"{x:.3g}" for x in values) for values in actuators[:2])
        yield f"URDF has no actuators. Give them the gains {stiffness} and the delays {delay} s."


def _notes(model: ArmModel, twin: Twin, to: str) -> Iterator[str]:
    names = np.array(model.joint_names)
    if model.robot is None:
        yield (
            "The model has no robot file, so the twin's lengths and masses are only one choice "
            "that gives the arm's torques. For its true shape, learn with --robot."
        )
    elif twin.chain.source is None:
        yield "The model keeps no copy of its robot file. To keep the meshes, give --robot."
    yield from twin.joints.notes(model.joint_names)
    if (unit := model.outputs[0].unit) not in ("Nm", "N", ""):
        yield f"The log's effort is in {unit}, and so is the twin's: its masses are not in kg."
    if not model.dynamics.gravity_share:
        yield "The log leaves gravity to the robot's firmware. Add it to what you apply."
    if model.core.payload.active:
        yield "The twin carries the payload that the arm last had."
    if len(poor := names[twin.explained < _POOR]):
        yield (
            f"The twin explains under {_POOR:.0%} of the torque of joint {', '.join(poor)}. A "
            "simulator holds no offsets, hysteresis, couplings or nodes; `ArmModel.rollout` does."
        )
    if twin.offsets.any():
        offsets = ", ".join(f"{offset:.3g}" for offset in twin.offsets)
        yield f"The log's torques have offsets, which the twin lacks. Subtract them: {offsets}."
    if to == "urdf":
        yield (
            "URDF has no rotor inertia, so it stands as `armature` in each joint's <dynamics>. "
            "Most readers skip that: in Pinocchio, set model.armature from it."
        )
