"""Say in words where a log departs from its robot file, or from what is usual."""

from collections.abc import Iterator, Sequence

import numpy as np

from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.identification.kinematic_calibration import Geometry
from edgeelm.robot.chain import Chain


def departures(dynamics: Dynamics, robot: Chain | None, names: Sequence[str]) -> list[str]:
    """A sentence for each thing that identification had to find. `names` are the log's joints."""
    found = list(_departures(dynamics, robot, np.array(names)))
    return found + ["The model takes and gives values as the log has them."] * bool(found)


def _departures(dynamics: Dynamics, robot: Chain | None, names: np.ndarray) -> Iterator[str]:
    if (chain := dynamics.chain) is None:
        return
    if robot is None and chain.roots.any():
        arms = (", ".join(names[chain.arms == arm]) for arm in np.unique(chain.arms))
        yield f"The log holds separate arms: joints {'; and '.join(arms)}."
    driven, order = chain.transmission != 0, chain.order
    if (np.diff(order) < 0)[np.diff(chain.roots) == 0].any():
        yield f"The joints are out of order. From the base they are {', '.join(names[order])}."
    for pair in dict.fromkeys(" and ".join(names[row]) for row in driven if row.sum() > 1):
        yield f"Joints {pair} are coupled, as by a parallelogram, a belt or a differential."
    if (reversed_ := dynamics.gains < 0).any():
        which = "every joint" if reversed_.all() else f"joint {', '.join(names[reversed_])}"
        yield f"The torque of {which} is reversed: it counts against the position."
    geometry = Geometry(chain, dynamics.gains)
    if geometry.is_loose(robot):
        usual = "is usual" if robot is None else "the robot file has"
        what = "The joints' zeros, directions or torque units"
        yield f"{what} are not as {usual}, so they were fitted too."
    elif geometry.is_shifted(robot):
        yield "The torques do not bear out the robot file's lengths, so those were fitted too."
    if not dynamics.gravity_share:
        yield "The torques leave gravity out, as if the robot added it itself."
    if dynamics.delay:
        side = "follows" if dynamics.delay > 0 else "leads"
        yield f"The motion {side} the torque by {1e3 * abs(dynamics.delay):.0f} ms."
