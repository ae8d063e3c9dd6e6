"""Check each joint's direction and zero against the robot file, by how the arm sags.

An encoder cannot tell which way its joint really turned, but gravity can. The file's gravity is
set against that of the same arm with one joint reversed, or with its zero elsewhere. Whichever
explains the measured error or torque best is the arm on the table.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgeelm_sim.links import RigidBodies
from edgeelm_sim.planning.clearance import Clearance

_ROWS, _FEWEST_ROWS = 300, 15
_SHIFTS = (45, -45, 90, -90, 180)  # [deg]
_REFUTED, _PROVED = 1.5, 1.15  # by which another arm's error, multiplied over joints, differs
_FIX = "Compare it with the picture, and correct --calibration, --signs or --zeros"
_SLIDING = 0.03  # [rad/s]


class Finding(NamedTuple):
    """The joints that are proved to be as the file has them, and what is wrong, if anything."""

    proved: list[str]
    mistake: str = ""


def check_conventions(
    clearance: Clearance, q: np.ndarray, effort: np.ndarray, desired: np.ndarray, least: np.ndarray
) -> Finding:
    """`effort` is the setpoint error or the torque, and `least` (n,) its finest real detail."""
    arm, some = clearance.arm, slice(None, None, 1 + len(q) // _ROWS)
    q, effort, (_, qd, qdd) = q[some], effort[some], desired[:, some]
    free = clearance.stands_free(q)  # an arm that lies on something does not sag
    if free.sum() < _FEWEST_ROWS or arm.has_made_up_masses:
        return Finding([])
    q, effort, qd, qdd, bodies = q[free], effort[free], qd[free], qdd[free], RigidBodies(arm.links)

    def misfit(signs: np.ndarray, shifts: np.ndarray) -> float:
        gravity = np.array([signs * bodies.torque(signs * pose + shifts) for pose in q])
        total = 0.0
        for j, moving in enumerate(np.abs(qd.T) > _SLIDING):
            if moving.sum() < _FEWEST_ROWS:  # at rest, friction holds any load
                continue
            load, needed, sign = gravity[moving, j], effort[moving, j], np.sign(qd[moving, j])
            drive = np.column_stack([qd[moving, j], qdd[moving, j], sign, sign * np.abs(load)])
            both = np.column_stack([needed, load])
            left, load = (both - drive @ np.linalg.lstsq(drive, both, rcond=None)[0]).T
            left -= load * max(load @ left, 0.0) / (load @ load + 1e-12)  # it cannot sag upwards
            total += math.log((left**2).mean() + least[j] ** 2) / 2
        return total

    def others(j: int) -> Iterator[tuple[float, str]]:
        name, signs, own = arm.names[j], np.ones(len(arm.names)), np.arange(len(arm.names)) == j
        yield misfit(signs - 2 * own, 0 * signs), f"{name} turned the other way"
        for shift in () if arm.links.prismatic[j] else _SHIFTS:
            yield (
                misfit(signs, own * math.radians(shift)),
                f"{name} were {shift} degrees further on",
            )

    as_filed = misfit(np.ones(len(arm.names)), np.zeros(len(arm.names)))
    rivals = {name: min(others(j)) for j, name in enumerate(arm.names)}
    better = [
        text for cost, text in sorted(rivals.values()) if cost < as_filed - math.log(_REFUTED)
    ]
    if better:
        return Finding([], f"the arm sags as if {', or '.join(better)}. {_FIX}")
    return Finding(
        [name for name, (cost, _) in rivals.items() if cost > as_filed + math.log(_PROVED)]
    )
