"""What a log says of an arm's base parameters and friction, and how sure that is.

The values are from the stored rows alone, with no prior, so that what the log leaves open shows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edgeelm.models.arm.identification.jackknife import STUDENTS_T, fit_with_intervals
from edgeelm.models.arm.model import ArmModel
from edgeelm.models.arm.stored_rows import as_learned
from edgeelm.robot.base_parameters import base_parameters, brisk_motion, standard_regressor
from edgeelm.robot.chain import Chain

_MATTERS = 0.05  # share of a joint's torque in brisk motion
_DRIVES = "FV", "FC", "FL", "OFF"
MEANINGS = {
    "M": "mass",
    **dict.fromkeys(["MX", "MY", "MZ"], "first moment"),
    **dict.fromkeys(["XX", "YY", "ZZ"], "moment of inertia"),
    **dict.fromkeys(["XY", "XZ", "YZ"], "product of inertia"),
    "IA": "rotor inertia",
    "FV": "viscous friction",
    "FC": "Coulomb friction",
    "FL": "friction for each unit of load",
    "OFF": "torque offset",
}
_REMEDIES = (
    ("gravity load", {MEANINGS[s] for s in ("M", "MX", "OFF")}, "move over a wider range of poses"),
    ("inertia", {MEANINGS[s] for s in ("XX", "XY", "IA")}, "accelerate harder, all joints at once"),
    ("friction", {MEANINGS[s] for s in ("FV", "FC", "FL")}, "move both ways, at several speeds"),
)


class Estimate(NamedTuple):
    """One parameter. The truth lies within `margin` of `value` with 95% confidence.

    Attributes:
        joint: The log's column that it belongs to, from 0.
        determined: False if the margin is over half of the value, and enough to matter.
        formula: A regrouped parameter as a sum of standard ones; otherwise empty.
    """

    name: str
    joint: int
    meaning: str
    value: float
    margin: float
    unit: str
    determined: bool
    formula: str

    def text(self) -> str:
        """The value and margin, to the digits that the margin allows."""
        if not self.determined:
            return "not determined"
        digits = max(1 - math.floor(math.log10(self.margin + 1e-12)), 0)
        return f"{round(self.value, digits) + 0.0:.{digits}f} +/- {self.margin:.{digits}f}"


@dataclass(frozen=True)
class Estimates:
    """An arm's identified values.

    Attributes:
        parameters: The base parameters from the base outwards, and then the drives'.
        torque_margin: (n,) the share of each joint's torque, in brisk motion at any pose, that the
            parameters' margins leave open. It measures the log's excitation.
    """

    parameters: list[Estimate]
    torque_margin: np.ndarray

    def advice(self, joint_names: Sequence[str]) -> Iterator[str]:
        """What the log could not determine, and the motion that would."""
        for what, meanings, motion in _REMEDIES:
            left = (p for p in self.parameters if p.meaning in meanings and not p.determined)
            if joints := [joint_names[j] for j in sorted({each.joint for each in left})]:
                which = f"the {what} of joint {', '.join(joints)}"
                yield f"The log does not determine {which}: {motion}."


def estimate_parameters(model: ArmModel) -> Estimates | None:
    """None if the model has no whole physical arm yet."""
    dynamics, n = model.dynamics, model.n_joints
    if (
        model.uses_prior
        or dynamics.chain is None
        or dynamics.rotors is None
        or dynamics.held_out_nmse is None
    ):
        return None
    rows, torque, _, times = as_learned(model.core.sample_buffer, dynamics)
    chain = dynamics.chain
    felt = replace(chain, gravity=dynamics.gravity_share * chain.gravity)
    base = base_parameters(felt)

    def regressor(q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
        load = np.abs(chain.regressor(q, qd, qdd) @ dynamics.inertia)
        drives = qd, np.sign(qd), np.sign(qd) * load, np.ones_like(qd)
        links = standard_regressor(felt, q, qd, qdd)[..., base.kept]
        return np.concatenate([links, *(np.eye(n) * x[..., None] for x in drives)], axis=2)

    exerted, brisk = torque / dynamics.gains, regressor(*brisk_motion(chain))
    scale = np.abs(brisk).max(axis=(0, 1)) / (np.abs(exerted).mean() + 1e-12)
    values, covariance = fit_with_intervals(regressor, rows[:, : 3 * n], exerted, times, scale)

    # An error that the path repeats can pass for a parameter. The model's own values are possible
    # ones, and friction cannot be negative, so each interval is widened to reach those.
    links = base.grouping @ np.append(dynamics.inertia, np.diagonal(dynamics.rotors))
    possible = np.concatenate([links, values[len(links) : -n].clip(0), values[-n:]])
    margins = np.maximum(STUDENTS_T * np.sqrt(covariance.diagonal()), np.abs(values - possible))
    rigid = chain.regressor(*brisk_motion(chain)) @ dynamics.inertia
    sizes = np.hypot(np.sqrt((rigid**2).mean(axis=0)), exerted.std(axis=0)) + 1e-12
    effects = (margins * np.sqrt((brisk**2).mean(axis=0)) / sizes[:, None]).max(axis=0)
    determined = (margins < np.abs(values) / 2) | (effects < _MATTERS)
    open_torque = STUDENTS_T * np.sqrt((brisk @ covariance * brisk).sum(axis=2).mean(axis=0))

    names = [*base.names, *(f"{symbol}{j + 1}" for symbol in _DRIVES for j in range(n))]
    parameters = []
    for i, name in enumerate(names):
        symbol, joint, unit = _described(name, chain, model.outputs[0].unit)
        formula = base.formula(i) if symbol + "R" in name else ""
        found = float(values[i]), float(margins[i]), unit, bool(determined[i])
        parameters.append(Estimate(name, joint, MEANINGS[symbol], *found, formula))
    return Estimates(parameters, open_torque / sizes)


def _described(name: str, chain: Chain, effort_unit: str) -> tuple[str, int, str]:
    """A parameter's symbol, the log's column that it belongs to, and its unit."""
    letters = name.rstrip("0123456789")
    symbol, joint = letters.removesuffix("R"), int(name[len(letters) :]) - 1
    moved = np.abs(chain.transmission)
    if symbol not in (*_DRIVES, "IA"):  # it is numbered by link
        joint = int(len(moved) - 1 - moved[joint, ::-1].argmax())
    slides = chain.prismatic[moved[:, joint].argmax()]
    effort = "N" if slides else "Nm"
    units = {"M": "kg", "FC": effort, "OFF": effort, "FL": ""}
    units |= dict.fromkeys(["MX", "MY", "MZ"], "kg m")
    units |= {"FV": "N s/m", "IA": "kg"} if slides else {"FV": "Nm s/rad"}
    unit = units.get(symbol, "kg m^2")
    return (
        symbol,
        joint,
        unit if effort_unit in ("Nm", "N", "") or not unit else f"{unit} x {effort_unit}/{effort}",
    )
