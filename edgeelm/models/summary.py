"""What a model is, as plain values."""

from typing import Any

import numpy as np

from edgeelm.models.arm import ArmModel
from edgeelm.models.arm.estimates import estimate_parameters
from edgeelm.models.narx.model import NARX
from edgeelm.models.servo import ServoModel


def describe_model(model: Any, as_text: bool = False) -> dict[str, Any]:
    """With `as_text`, an arm's parameters are lines for people, and otherwise numbers."""
    result: dict[str, Any] = {"kind": type(model).__name__}
    for key, signals in ("inputs", model.inputs), ("outputs", model.outputs):
        result[key] = [f"{n} [{u}]" if u and not n.endswith(("]", ")")) else n for n, u in signals]
    physical = _identified(model, as_text) if isinstance(model, ArmModel) else {}
    if isinstance(model, ServoModel):
        stiffness = None if model.stiffness is None else model.stiffness.tolist()
        result |= {"delay_s": model.delay, "stiffness_nm_per_rad": stiffness}
        result |= {"trust": model.trust.tolist(), "limit": model.limit.tolist()}
        model = model.arm
    result |= {"samples": model.samples, "skipped": model.skipped, "dtype": model.dtype}
    if isinstance(model, ArmModel):
        dynamics = model.dynamics
        network, found = dynamics.network, "found from the data" if dynamics.chain else "none"
        result |= {
            "joints": list(model.joint_names),
            "kinematics": "from a robot file" if model.has_robot else found,
            "needs_prior": model.uses_prior,
            "memory_s": model.memory,
        }
        if model.has_robot:
            result |= model.weighing.summary()
    else:
        network = (model.inner if isinstance(model, NARX) else model).network
        result["memory_samples"] = model.memory
        if isinstance(model, NARX):
            result["lags"] = model.lags
    return result | {"nodes": sum(len(block.nodes) for block in network.blocks)} | physical


def _identified(model: ArmModel, as_text: bool) -> dict[str, Any]:
    if (estimates := estimate_parameters(model)) is None:
        return {}
    names, found = model.joint_names, estimates.parameters

    def by_joint(values: Any) -> Any:
        values = np.asarray(values).tolist()
        return values if as_text else dict(zip(names, values, strict=True))

    values = {
        each.name: f"{each.text()} {each.unit}".rstrip()
        + f" ({each.meaning}, joint {names[each.joint]})"
        if as_text
        else {**each._asdict(), "joint": names[each.joint]}
        for each in found
        if each.determined or not as_text
    }
    return {
        "held_out_nmse": by_joint(model.held_out_nmse),
        "delay_s": model.delay,
        "parameters": values,
        "not_determined": [each.name for each in found if not each.determined],
        "torque_left_open": by_joint(estimates.torque_margin),
        "advice": list(estimates.advice(names)),
    }
