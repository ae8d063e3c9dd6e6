"""What it takes to *keep a joint moving*, beyond the torque that the model expects.

A model learns every sample, and a joint that sticks shows any torque at no speed. So near zero
speed the model says too little, and a joint fed with it starts late and stops short. The trim is
fitted to the model's error on moving samples alone. Its terms span Coulomb and Stribeck friction,
and the bristles of the Dahl and LuGre models, dz/dx = (steady friction - z) / length.
One more term is the output of the model's nodes, which lets the trim discount them.
"""

import numpy as np

from edgeelm.kernels.rls.small_regression import SmallRegression, predict, update
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros

MOVING = 0.003  # a measured speed above this is more than noise [rad/s or m/s]
RELAXING = 5.0  # a joint that should stand lets go of its friction, or it would creep [s]
_STRIBECK_SPEEDS = (0.01, 0.025, 0.06)
_BRISTLES, _PLAYS = (2e-4, 1e-3, 5e-3), (3e-4, 2e-3, 1e-2)  # [rad or m]
_OFFSET, _SPEED, _ACCELERATION, _NETWORK, _COULOMB, _STRIBECK = range(6)
_BRISTLE, _LUGRE, _PLAY, _N_TERMS = 8, 11, 12, 15
_PRIOR, _LONGEST_MEMORY = 0.001, 20.0  # [s]


class Trim(Struct):
    """One joint's weights, and its terms along the measured and the desired motion."""

    fit: SmallRegression
    measured: Doubles
    desired: Doubles

    saved = ("fit", "measured", "desired")

    def __init__(self) -> None:
        super().__init__(fit=SmallRegression(np.full(_N_TERMS, _PRIOR)))
        self.measured, self.desired = zeros((2, _N_TERMS))


@routine
def follow(terms: Doubles, qd: float, qdd: float, network: float, travel: float) -> None:
    """Bring `terms` to this motion, reached by `travel`. `network` is what the nodes give."""
    sign = min(max(qd / MOVING, -1.0), 1.0)
    terms[_OFFSET], terms[_SPEED], terms[_ACCELERATION] = 1.0, qd, qdd
    terms[_NETWORK], terms[_COULOMB] = network, sign
    for i, speed in enumerate(_STRIBECK_SPEEDS):
        terms[_STRIBECK + i] = sign * np.exp(-min((qd / speed) ** 2, 30.0))
    distance = abs(travel)
    for i, length in enumerate(_BRISTLES):
        terms[_BRISTLE + i] += (sign - terms[_BRISTLE + i]) * distance / (distance + length)
    terms[_LUGRE] += (terms[_STRIBECK + 1] - terms[_LUGRE]) * distance / (distance + _BRISTLES[1])
    for i, play in enumerate(_PLAYS):  # the model's own hysteresis, so that it can be undone
        terms[_PLAY + i] = min(max(terms[_PLAY + i] + travel / play, -1.0), 1.0)


@routine
def learn_trim(trim: Trim, model_error: float, dt: float, experience: float) -> None:
    """Learn the model's error at `trim.measured`, as `dt` seconds of data."""
    memory = min(1.0 + experience / 10.0, _LONGEST_MEMORY)  # a young model's errors soon change
    update(trim.fit, trim.measured, model_error - predict(trim.fit, trim.measured), dt, memory)


@routine
def relax(terms: Doubles, dt: float) -> None:
    """Let go of the friction that the terms remember."""
    for i in range(_BRISTLE, _N_TERMS):
        terms[i] = terms[i] * (1.0 - dt / RELAXING) if abs(terms[i]) > 1e-6 else 0.0
