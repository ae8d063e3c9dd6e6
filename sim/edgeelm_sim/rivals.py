"""The learning controllers that an engineer would build instead, and how they are tuned."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d

from edgeelm_sim.controllers import USUAL_BANDWIDTH, GravityPD
from edgeelm_sim.moves import random_loop
from edgeelm_sim.regressor import Regressor
from edgeelm_sim.sensors import Measurement
from edgeelm_sim.simulation import Desired, Simulation, Trace

_SMOOTHING = 0.01  # standard deviation of the zero-phase filter on a log [s]
_SLIDING = 0.05  # slower samples say little about a joint's sliding friction [rad/s]


class LeastSquares(GravityPD):
    """PD feedback plus the inverse dynamics that weighted least squares finds in a log.

    It fits every link's inertial parameters, rotor inertia, an offset, and viscous, Coulomb and
    load-dependent friction. What the log leaves open stays as in the robot file.

    Args:
        log: An earlier run of this arm, of which only the measurements are read.
        friction_speed: The sign of the desired speed is smoothed over this much [rad/s].
    """

    def __init__(
        self,
        simulation: Simulation,
        log: Trace,
        *,
        friction_speed: float = 0.002,
        integral: float = 0.0,
    ) -> None:
        super().__init__(simulation, integral=integral)
        arm, n = simulation.arm, len(simulation.arm.names)
        self._regressor, self._friction_speed = Regressor(arm, friction_speed), friction_speed
        self._motion = np.empty((3, 1, n))
        width = max(_SMOOTHING / simulation.period, 1.0)
        signals = log.measured[:, 1:].reshape(-1, 3, n).swapaxes(0, 1)
        q, qd, tau = gaussian_filter1d(signals, width, axis=1)
        qdd = np.gradient(qd, simulation.period, axis=0)
        q, qd, qdd, tau = (signal[:: round(2 * width)] for signal in (q, qd, qdd, tau))
        rows = self._regressor(np.array([q, qd, qdd]))
        loaded = np.abs(rows @ self._regressor.nominal) * np.sign(qd)
        own = [values[:, :, None] * np.eye(n) for values in (np.ones_like(q), loaded)]
        rows = np.concatenate([rows, *own], axis=2)
        start = np.concatenate([self._regressor.nominal, np.zeros(2 * n)])
        weight = (np.abs(qd) > _SLIDING) / arm.size
        errors = ((tau - rows @ start) * weight).ravel()
        rows = (rows * weight[:, :, None]).reshape(len(errors), -1)
        gram = rows.T @ rows
        ridge = np.diag(1e-6 * gram.diagonal() + 1e-12 * gram.diagonal().max() + 1e-30)
        found = start + np.linalg.solve(gram + ridge, rows.T @ errors)
        self.parameters, self._offset, self._load_friction = np.split(found, [-2 * n, -n])

    def feed_forward(self, measured: Measurement, desired: Desired) -> np.ndarray:
        self._motion[:, 0] = desired[1:]
        regressor = self._regressor(self._motion)[0]
        load = np.abs(regressor @ self._regressor.nominal)
        friction = self._load_friction * load * np.tanh(desired.qd / self._friction_speed)
        return regressor @ self.parameters + self._offset + friction


class SlotineLi(GravityPD):
    """The adaptive controller of Slotine and Li (1987), starting from the nominal model.

    It adapts every link's inertial parameters, rotor inertia, and viscous and Coulomb friction:
    torque = Y p + kd s, and dp/dt = G Y' s, where s = error_rate + (kp / kd) error, plus
    the integral's share if there is one.

    Args:
        rate: Roughly how fast parameter errors decay at a bandwidth of 4 Hz [1/s]. It follows the
            bandwidth's square. From about 10 the loop can ring.
        friction_speed: The sign of the desired speed is smoothed over this much [rad/s].
    """

    def __init__(
        self,
        simulation: Simulation,
        *,
        rate: float = 4.0,
        friction_speed: float = 0.02,
        integral: float = 0.0,
    ) -> None:
        super().__init__(simulation, integral=integral)
        arm, feedback = simulation.arm, self.feedback
        self._regressor = Regressor(arm, friction_speed)
        self.parameters = self._regressor.nominal.copy()
        self._slope = feedback.kp / feedback.kd
        rate *= (self._slope[0] / math.pi / USUAL_BANDWIDTH) ** 2
        self._reference = np.empty((3, 1, len(arm.names)))
        # G undoes the regressor's spread over typical motion, so that all directions adapt alike.
        typical = random_loop(100.0, arm.bounds, 0.9, np.random.default_rng(0))
        rows = self._regressor(typical.sample(np.linspace(0, 100, 1000)))
        spread = np.tensordot(rows / feedback.kd[:, None], rows, ([0, 1], [0, 1])) / len(rows)
        ridge = np.diag(0.01 * spread.diagonal() + 1e-9 * spread.diagonal().max() + 1e-12)
        self._gain = rate * simulation.period * np.linalg.inv(spread + ridge)

    def feed_forward(self, measured: Measurement, desired: Desired) -> np.ndarray:
        feedback, reference = self.feedback, self._reference
        sliding = feedback.torque / feedback.kd
        # At the mean of the actual and reference velocities, the ordinary regressor gives
        # C(q, qd) times the reference velocity, up to a term in s squared.
        reference[0, 0] = feedback.q
        reference[1, 0] = desired.qd - feedback.error_rate + sliding / 2
        reference[2, 0] = desired.qdd + self._slope * feedback.error_rate
        # A measured speed's noise would make the friction term chatter.
        regressor = self._regressor(reference, desired.qd)[0]
        if measured.fresh:
            self.parameters += self._gain @ (sliding @ regressor)
        return regressor @ self.parameters


def tuned_rivals(log: Trace) -> list[tuple[str, Callable[[Simulation], GravityPD]]]:
    """The rivals by name, with and without an integrator. `log` is what least squares fits.

    `benchmarks/control.py --parts tuning` shows the search for these settings. Slotine-Li is best
    just short of the rate at which it rings, which depends on the plant, so it comes at four.
    """
    adaptive = [partial(SlotineLi, rate=rate, friction_speed=0.002) for rate in (7, 10, 14, 20)]
    return [
        ("PID and gravity", partial(GravityPD, integral=0.5)),
        ("least squares", partial(LeastSquares, log=log)),
        ("least squares, PID", partial(LeastSquares, log=log, integral=0.5)),
        *(("Slotine-Li", build) for build in adaptive),
        *(("Slotine-Li, PID", partial(build, integral=0.25)) for build in adaptive),
    ]
