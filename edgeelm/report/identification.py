"""The sections on an arm's physical parameters: their values, and what the log left open."""

from collections.abc import Sequence

import numpy as np

from edgeelm.models.arm import ArmModel
from edgeelm.models.arm.estimates import Estimates
from edgeelm.report import figures
from edgeelm.report.page import HtmlTable, Section


def parameters(model: ArmModel, estimates: Estimates) -> Section:
    rows = [
        [each.name, model.joint_names[each.joint], each.meaning, each.text(), each.unit]
        for each in estimates.parameters
    ]
    formulas = [[each.name, each.formula] for each in estimates.parameters if each.formula]
    text = (
        "Torques depend on a link's mass and inertia only through these base parameters, so no "
        "log can tell more. Each is the least-squares value from the log alone, with its 95% "
        "interval, which also reaches the model's own value. A link's frame has its origin "
        "on the joint, and z along the axis."
    )
    if not model.has_robot:
        text += " With no robot file, the links are those of the kinematics that were found."
    parts: list[str | HtmlTable] = [
        text,
        HtmlTable(["", "joint", "what", "value", "unit"], rows, "text"),
    ]
    if formulas:
        parts += ["Those with an R are sums, of parameters that only ever act together:"]
        parts += [HtmlTable(["", "is"], formulas, "text")]
    return Section("Identified parameters", parts)


def excitation(
    model: ArmModel, estimates: Estimates | None, motion: np.ndarray, test: np.ndarray
) -> Section:
    """What the motion let the fit determine. `motion` and `test` are rows of q, qd and qdd."""
    n = model.n_joints
    parts: list[str | HtmlTable] = []
    figure, axes = figures.grid(n, min(n, 4), 2.0)
    for j, (ax, name) in enumerate(zip(axes, model.joint_names, strict=True)):
        for data, colour in (motion, figures.MEASURED), (test, figures.ACCENT):
            some = data[:: 1 + len(data) // 3000]
            ax.plot(some[:, j], some[:, n + j], ".", color=colour, markersize=1)
        units = model.inputs[j].unit, model.inputs[n + j].unit
        figures.label(ax, f"joint {name}", f"position [{units[0]}]", f"speed [{units[1]}]")
    if estimates is not None:
        parts = [
            "Motion excites an arm well if it pins the parameters down. The torque left open is "
            "what their intervals allow at any pose, at about 1 rad/s and 2 rad/s^2.",
            _by_joint(model.joint_names, estimates),
        ]
    legend = "Grey is the motion that was learned, and orange was held out."
    picture = figures.picture(figure, "Positions and speeds that the data cover")
    return Section("Excitation", [*parts, legend, picture])


def _by_joint(names: Sequence[str], estimates: Estimates) -> HtmlTable:
    rows = []
    for joint, (name, share) in enumerate(zip(names, estimates.torque_margin, strict=True)):
        own = [each for each in estimates.parameters if each.joint == joint]
        left = [each.name for each in own if not each.determined]
        opened = "all" if share > 1 else f"{share:.1%}"
        rows.append([name, opened, f"{len(own) - len(left)} of {len(own)}", ", ".join(left)])
    return HtmlTable(["joint", "torque left open", "determined", "not determined"], rows, "text")
