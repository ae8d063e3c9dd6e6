"""What it takes to *keep a joint moving*, beyond the torque that the model expects.

A model learns every sample, and a joint that sticks shows any torque at no speed. So near zero
speed the model says too little, and a joint fed with it starts late and stops short. The trim is
fitted to the model's error on moving samples alone. Its terms span Coulomb and Stribeck friction,
also in proportion to the whole load on the gear, and the bristles of the Dahl and LuGre models,
dz/dx = (steady friction - z) / length. The model's two parts, rigid body and nodes, are terms too,
which lets the trim discount either.
"""

import numpy as np

from edgeelm.kernels.rls.small_regression import SmallRegression, update
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros

MOVING = 0.003  # a measured speed above this is more than noise [rad/s or m/s]
RELAXING = 5.0  # a joint that should stand lets go of its friction, or it would creep [s]
_SLOW = 0.1  # friction is level from this speed on [rad/s or m/s]
_BRISTLE_LENGTH, _PLAY_LENGTH = 1e-3, 3e-4  # [rad or m]
_OFFSET, _SPEED, _ACCELERATION, _COULOMB, _STRIBECK = range(5)
_NETWORK, _LOAD, _LOADED, _SLOW_LOADED, _DAHL, _LUGRE, _PLAY, _N_TERMS = range(7, 15)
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


@routine(forceinline=True)
def slowness(qd: float) -> float:
    """1 at rest, and 0 where friction is level. Its 4th power is near exp(-(2 qd / _SLOW)^2)."""
    return max(1.0 - (qd / _SLOW) ** 2, 0.0)


@routine
def follow(
    terms: Doubles, qd: float, qdd: float, torque: float, network: float, travel: float
) -> None:
    """Bring `terms` to this motion, `travel` and `torque`. `network` is the nodes' part of it."""
    sign, bell = min(max(qd / MOVING, -1.0), 1.0), slowness(qd)
    terms[_OFFSET], terms[_SPEED], terms[_ACCELERATION], terms[_COULOMB] = 1.0, qd, qdd, sign
    for i in range(_STRIBECK, _NETWORK):  # each is half as wide as the last
        bell = (bell * bell) ** 2 if bell > 1e-3 else 0.0
        terms[i] = sign * bell
    load, stribeck = torque - network, terms[_STRIBECK + 1]
    terms[_NETWORK], terms[_LOAD] = network, load
    terms[_LOADED], terms[_SLOW_LOADED] = sign * abs(load), stribeck * abs(load)
    share = abs(travel) / (abs(travel) + _BRISTLE_LENGTH)
    terms[_DAHL] += share * (sign - terms[_DAHL])
    terms[_LUGRE] += share * (stribeck + 1e-30 - terms[_LUGRE])
    # The model's own finest hysteresis, so that it can be undone.
    terms[_PLAY] = min(max(terms[_PLAY] + travel / _PLAY_LENGTH, -1.0), 1.0)


@routine
def learn_trim(trim: Trim, error: float, dt: float, experience: float) -> None:
    """Learn from what model and trim miss at `trim.measured`, as `dt` seconds of data."""
    memory = min(1.0 + experience / 10.0, _LONGEST_MEMORY)  # a young model's errors soon change
    update(trim.fit, trim.measured, error, dt, memory)


@routine(forceinline=True)
def trimmed_inertia(trim: Trim, inertia: float) -> float:
    """A joint's inertia, with what the model's lacks: the rotor, if its torque is not measured."""
    return max(inertia * (1.0 + trim.fit.weights[_LOAD]) + trim.fit.weights[_ACCELERATION], 0.0)


@routine
def relax(terms: Doubles, dt: float) -> None:
    """Let go of the friction that the terms remember."""
    for i in range(_DAHL, _N_TERMS):
        terms[i] = terms[i] * (1.0 - dt / RELAXING) if abs(terms[i]) > 1e-6 else 0.0
