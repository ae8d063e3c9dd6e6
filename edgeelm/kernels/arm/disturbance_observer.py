"""What the model and its trim miss *just now*, as after picking up a load that is still rough.

This is a disturbance observer (Ohnishi), with a first-order filter on the residual of a sliding
joint. The residual does not depend on the torque sent, so the user's loop is left as it is. The
estimate is scaled by its Wiener gain, the least-squares weight with which it has lately predicted
the next residual. So a sensor's white noise is not sent to the motor.
"""

from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Struct

_SMOOTHING, _MEMORY = 0.03, 1.0  # of the estimate, and of its gain [s]


class Observer(Struct):
    """One joint's."""

    estimate: float
    power: float  # its mean square
    agreement: float  # and its mean product with the next residual

    saved = ("estimate", "power", "agreement")


@routine
def take_residual(observer: Observer, residual: float, dt: float) -> None:
    """Take a residual that shows the model's error."""
    estimate, recent = observer.estimate, dt / (dt + _MEMORY)
    observer.power += recent * (estimate * estimate + 1e-30 - observer.power)
    observer.agreement += recent * (estimate * residual + 1e-30 - observer.agreement)
    observer.estimate += (residual + 1e-15 - estimate) * dt / (dt + _SMOOTHING)


@routine(forceinline=True)
def let_go(observer: Observer, dt: float) -> None:
    """Let the estimate decay, as there is no such residual."""
    observer.estimate += (1e-15 - observer.estimate) * dt / (dt + _SMOOTHING)


@routine(forceinline=True)
def disturbance(observer: Observer) -> float:
    """The residual to expect."""
    return observer.estimate * min(max(observer.agreement / (observer.power + 1e-30), 0.0), 1.0)
