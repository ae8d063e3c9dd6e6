"""The report on a position-controlled arm's model."""

import copy
import os

import numpy as np

from edgeelm.models.servo import ServoModel
from edgeelm.report import figures, sections
from edgeelm.report.page import HtmlTable, Section, write_page

Run = tuple[np.ndarray, np.ndarray, np.ndarray]


def _servos(model: ServoModel, q: np.ndarray) -> Section:
    stiffness = np.full(model.n_joints, np.nan) if model.stiffness is None else model.stiffness
    columns = stiffness, model.trust, model.limit, np.nanmin(q, axis=0), np.nanmax(q, axis=0)
    header = ["joint", "stiffness [Nm/rad]", "trust", "largest correction", "lowest", "highest"]
    delay = f"Setpoints act after {1e3 * model.delay:.0f} ms. Angles are in {model.unit}."
    return Section(
        "Servos", [delay, HtmlTable(header, list(zip(model.joint_names, *columns, strict=True)))]
    )


def write_servo_report(
    path: str | os.PathLike[str],
    model: ServoModel,
    learned: Run,
    test: Run | None,
    continued: bool,
    verdict: str,
    usable: bool,
) -> None:
    """Report on a model that has `learned` t, q and target_q; `continued` if it had before."""
    scored, basis = model, sections.basis(test is not None, continued)
    t, q, target_q = test or learned
    if test is None and not continued:
        cut = int(len(t) * (1 - sections.HELD_OUT))
        scored = copy.deepcopy(model).fit(t[:cut], q[:cut], target_q[:cut])
        t, q, target_q = t[cut:], q[cut:], target_q[cut:]
    measured, predicted = target_q - q, scored.predict(t, q) - q
    names = [f"{name} [{model.unit}]" for name in model.joint_names]
    meaning = "The tracking error is the setpoint less the position."
    use = "Use it: send what setpoint() gives, in place of the motion that you want."
    page = [
        sections.opening(verdict, [], use if usable else None),
        sections.errors(names, measured, {"edgeelm": predicted, "no correction": 0 * q}, basis),
        Section(
            "Tracking error",
            [meaning, figures.comparison(names, np.arange(len(q)), "row", measured, predicted)],
        ),
        _servos(model, learned[1]),
    ]
    write_page(path, f"edgeelm report: {model.samples:,} samples", page)
