"""What a controller is told about the arm: late, noisy, quantised and sometimes not at all."""

import numpy as np

from edgeelm.kernels.runtime.compiler import kernel
from edgeelm_sim.arm import Arm, per_joint
from edgeelm_sim.plant import Plant
from edgeelm_sim.settings import Fault, Sensing

_BLOCK = 1024


class Measurement:
    """The latest sample. It is updated in place, so copy what you keep.

    Attributes:
        q, qd: (n,) position and velocity.
        tau: (n,) torque over the period before the sample.
        row: All of it as one array: t, q, qd, tau.
        fresh: False when this tick's sample was lost, and the values are the previous ones.
    """

    __slots__ = ("fresh", "q", "qd", "row", "tau")

    def __init__(self, n: int) -> None:
        self.row = np.zeros(1 + 3 * n)
        self.q, self.qd, self.tau = self.row[1:].reshape(3, n)
        self.fresh = True

    @property
    def t(self) -> float:
        """When the sample was taken, by its own timestamp [s]."""
        return self.row.item(0)


@kernel
def _sample(
    t: float,
    q: np.ndarray,
    qd: np.ndarray,
    tau: np.ndarray,
    encoder_step: np.ndarray,
    row: np.ndarray,
) -> None:
    """Add the true signals to `row`, which holds their noise."""
    n = len(q)
    row[0] += t
    for j in range(n):
        position, step = row[1 + j] + q[j], encoder_step[j]
        row[1 + j] = np.rint(position / step) * step if step > 0 else position
        row[1 + n + j] += qd[j]
        row[1 + 2 * n + j] += tau[j]


class Sensors:
    """Samples a plant once a tick into `measured`."""

    def __init__(
        self, arm: Arm, plant: Plant, sensing: Sensing, period: float, rng: np.random.Generator
    ) -> None:
        n = len(arm.names)
        self.measured = Measurement(n)
        self._sensing, self._period, self._rng = sensing, period, rng
        self._noise = np.concatenate(
            [
                [sensing.jitter],
                per_joint("position_noise", sensing.position_noise, np.zeros(n)),
                per_joint("velocity_noise", sensing.velocity_noise, np.zeros(n)),
                per_joint("torque_noise", sensing.torque_noise, 0.002 * arm.size),
            ]
        )
        encoder_step = per_joint("encoder_step", sensing.encoder_step, np.zeros(n))
        on_link = sensing.encoder_side == "link"
        motion = (plant.q, plant.qd) if on_link else (plant.motor_q, plant.motor_qd)
        torque = plant.link_torque if sensing.torque_side == "link" else plant.motor_torque
        self._signals = *motion, torque, encoder_step
        self._faults: list[tuple[Fault, np.ndarray, np.ndarray, float]] = []
        self._delay = round(sensing.delay / period)
        self._rows = np.zeros((self._delay + _BLOCK, 1 + 3 * n))
        self._refill()
        # The arm stood still before the start, so the samples already on their way show that.
        for tick in range(self._delay):
            _sample((tick - self._delay) * period, *self._signals, self._rows[tick])
        self._lost[0] = False
        self.sample(0.0)

    def sample(self, t: float) -> None:
        """Take a sample, and deliver the one whose delay is over."""
        if self._next == _BLOCK:
            self._refill()
        index, measured = self._next, self.measured
        self._next += 1
        _sample(t, *self._signals, self._rows[index + self._delay])
        row, measured.fresh = self._rows[index], not self._lost[index]
        for fault, columns, before, began in self._faults:
            if fault.kind == "dropout":
                measured.fresh = False
            elif fault.kind == "offset":
                row[columns] += fault.size
            elif fault.kind == "drifting":
                row[columns] += fault.size * (t - began)
            elif fault.kind == "clipped":
                row[columns] = row[columns].clip(-abs(fault.size), abs(fault.size))
            elif fault.kind == "value":
                row[columns] = fault.size
            else:
                row[columns] = before if fault.kind == "stuck" else np.nan
        if measured.fresh:
            measured.row[:] = row

    def start(self, fault: Fault, t: float) -> None:
        """Spoil the samples delivered from the time `t` until `stop`."""
        by_signal = np.arange(1, len(self._noise)).reshape(3, -1)
        columns = by_signal[("q", "qd", "tau").index(fault.signal)]
        if fault.joint is not None:
            columns = columns[fault.joint - 1 : fault.joint]
        self._faults.append((fault, columns, self.measured.row[columns], t))

    def stop(self, fault: Fault) -> None:
        """End a fault that `start` began."""
        del self._faults[[active for active, *_ in self._faults].index(fault)]

    def _refill(self) -> None:
        noise = self._rng.standard_normal((_BLOCK, len(self._noise))) * self._noise
        noise[:, 0] = noise[:, 0].clip(-0.4 * self._period, 0.4 * self._period)
        self._rows = np.vstack([self._rows[_BLOCK:], noise])
        self._lost = (self._rng.random(_BLOCK) < self._sensing.dropouts).tolist()
        self._next = 0
