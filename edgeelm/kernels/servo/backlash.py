"""Which side of its play a gear bears on, from -1 to 1, and what that asks of a setpoint.

    pull = links' torque / stiffness + inertia qdd + damping qd + friction sign(qd)
    d side / dt = (pull - |pull| side) / impulse
    setpoint += offset side + crossing d side / dt

The second line is Dahl's equation, driven by force: with no pull, a gear stays where it was.
"""

import numpy as np

from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.structs import Struct

SLIDING = 0.02  # the speed over which dry friction changes its sign [rad/s]
SETTLED = 1.0  # how long a pull is taken to have acted before the first sample [s]


class Backlash(Struct):
    """One gear. The first three are what the link's side of the play has, over the stiffness."""

    inertia: float
    damping: float
    friction: float
    impulse: float
    offset: float  # half of the play that the servo's loop does not see
    crossing: float  # the motor's lag times half of the play that it has to cross

    saved = ("inertia", "damping", "friction", "impulse", "offset", "crossing")


@routine
def next_side(gear: Backlash, side: float, load: float, qd: float, qdd: float, dt: float) -> float:
    """The side after `dt`, where `load` is the links' torque over the stiffness."""
    pull = load + gear.inertia * qdd + gear.damping * qd + gear.friction * np.tanh(qd / SLIDING)
    towards = 1.0 if pull > 0.0 else -1.0
    return towards + (side - towards) * np.exp(-min(abs(pull) * dt / gear.impulse, 30.0))


@kernel(nogil=True)
def sides_along(gear: Backlash, rows: np.ndarray, dt: float, out: np.ndarray) -> None:
    """The side for consecutive rows of load, qd and qdd."""
    side = 0.0
    for r in range(len(rows)):
        side = out[r] = next_side(
            gear, side, rows[r, 0], rows[r, 1], rows[r, 2], dt if r else SETTLED
        )
