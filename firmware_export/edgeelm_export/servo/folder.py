"""The files of a `ServoModel`'s C or ONNX export."""

import copy
import json
from ctypes import sizeof
from typing import NamedTuple

import numpy as np

from edgeelm.errors import ExportError
from edgeelm.kernels.runtime.structs import one_lane
from edgeelm.models.base import rebuild
from edgeelm.models.servo import ServoModel
from edgeelm_export import text
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c import folder as c_folder
from edgeelm_export.c.build import Build, Target
from edgeelm_export.servo import calls, graph
from edgeelm_export.translator.layout import c_members, c_struct
from edgeelm_export.translator.program import Program

_ROWS = 200


class Trial(NamedTuple):
    """A path, and the model's setpoints along it: frozen, and while it learns `measured` ones."""

    x: np.ndarray
    frozen: np.ndarray
    measured: np.ndarray
    learning: np.ndarray
    spread: np.ndarray  # of the corrections


def _trial(model: ServoModel, most_reach: int) -> Trial:
    n, gate, dt = model.n_joints, model.arm.core.outlier_gate, model.arm.core.window.period
    scale, zero, pace = model.each("scale"), model.each("zero"), np.linspace(1.5, 2.5, n)
    middle, reach = (gate.high[:n] + gate.low[:n]) / 2, (gate.high[:n] - gate.low[:n]) / 4
    phase, reach = pace * dt * np.arange(_ROWS)[:, None] + 0.3, np.minimum(reach, 0.4)
    wave = reach * np.array([np.sin(phase), pace * np.cos(phase), -(pace**2) * np.sin(phase)])
    motion = (wave + np.array([middle - zero, 0 * zero, 0 * zero])[:, None]) / scale
    motion = motion.astype(np.float32).astype(float)

    def started() -> ServoModel:
        calls.start_run(twin := copy.deepcopy(model).unfreeze(), most_reach)
        twin.arm._refit_scheduler.poll = lambda: None  # type: ignore[method-assign]
        return twin

    frozen = started().setpoint(*motion)
    twin, measured, learning = started(), frozen + 0.02 * (frozen - motion[0]), []
    for k, row in enumerate(motion.swapaxes(0, 1)):
        twin.step(k * dt, row[0], measured[k])
        learning.append(twin.setpoint(*row))
    spread = np.maximum((frozen - motion[0]).std(axis=0), 1e-3 / scale)
    return Trial(np.hstack(motion), frozen, measured, np.array(learning), spread)


def _onnx(model: ServoModel, trial: Trial) -> tuple[dict[str, bytes], list[float]]:
    import onnxruntime

    facts = {"kind": "servo", "joint_names": model.joint_names, "unit": model.unit}
    built = graph.setpoints(model)
    content = built.finish({key: json.dumps(value) for key, value in facts.items()})
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    state, found = built.initial["state"], []
    for x in trial.x.astype(np.float32):
        y, state = session.run(["y", "next_state"], {"x": x[None], "state": state})
        found.append(y[0])
    difference = np.sqrt((((found - trial.frozen) / trial.spread) ** 2).mean(axis=0)).max()
    readme = text.render("servo/onnx.md", model=model, n_states=state.size)
    return {"model.onnx": content, "README.md": readme}, [float(difference), 0.0]


def _c(model: ServoModel, trial: Trial, target: Target, most_reach: int) -> dict[str, bytes]:
    content, name = model.snapshot(), target.name
    content["arm"]["job"] = None
    with one_lane():
        board = calls.ServoBoard(rebuild(content), most_reach)
    entries = {f"{name}_{key}": call for key, call in calls.CALLS.items()}
    public = [(board, field) for field in calls.FIELDS]
    program = Program(board, entries, target.real, public=public, replaced=board.replaced)
    context = c_folder.header_context(program, target) | program.parts()
    context |= {"model": model, "trial": trial, "programs": ["self_test"]}
    context["members"] = c_members(program.members, calls.FIELDS)
    context["ram"] = sizeof(c_struct(program.members, False))
    return c_folder.rendered(["servo/model.h", "servo/model.c", "servo/self_test.c"], context)


def files(model: ServoModel, to: str, target: Target) -> tuple[dict[str, bytes], list[float]]:
    """With the graph's differences from the model, over the corrections' spread."""
    if target.board or target.adds_gravity or to == "arduino":
        raise ExportError(
            "Position servos export to onnx, or to c for a 32-bit board, with no --board or "
            "--adds-gravity. For an Arduino sketch, put the .c and .h files in its folder."
        )
    if not model.samples or not model.arm.core.outlier_gate.passed:
        raise ExportError("This model has seen no motion. Calibrate the arm, or learn a log first.")
    rate = target.rate or 1 / model.arm.core.window.period
    most_reach = Build(Blueprint.of(model.arm), Target(rate=rate)).most_reach
    trial = _trial(model, most_reach)
    graph_files, found = _onnx(model, trial)
    return _c(model, trial, target, most_reach) if to == "c" else graph_files, found
