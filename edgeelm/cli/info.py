"""`edgeelm info`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import options, terminal


def _describe_model(path: Path) -> dict[str, Any]:
    from edgeelm.models.arm import ArmModel
    from edgeelm.models.base import load
    from edgeelm.models.narx.model import NARX
    from edgeelm.models.servo import ServoModel

    model = load(path)
    result: dict[str, Any] = {"kind": type(model).__name__}
    for key, signals in ("inputs", model.inputs), ("outputs", model.outputs):
        result[key] = [f"{n} [{u}]" if u and not n.endswith(("]", ")")) else n for n, u in signals]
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
    return result | {"nodes": sum(len(block.nodes) for block in network.blocks)}


def info(
    path: Annotated[Path, typer.Argument(metavar="MODEL|LOG", help="The file to describe.")],
    columns: options.Columns = None,
    as_json: options.Json = False,
) -> None:
    """Describe a model, or show what is understood of a log."""
    from edgeelm.logs import describe
    from edgeelm.models.file.archive import is_model

    if path.suffix == ".elm" or (path.is_file() and is_model(path)):
        terminal.show(_describe_model(path), as_json)
    else:
        terminal.show(describe(path, columns=columns), as_json)
