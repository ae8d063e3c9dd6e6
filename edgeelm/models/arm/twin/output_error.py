"""Fit a simulator's parameters so that, given an arm's torques, it follows that arm's path.

A simulator cannot hold all of the torque, and the parameters that leave the least torque over are
not those that drift the least. So this is the output-error method: Gauss-Newton on the position
error of short simulations. With u the speed's departure from the path, each solves

    M(q) du/dt = tau - Y(q, qd, qdd) p - armature qdd - damping (qd + u) - friction sign(qd + u)

by implicit Euler steps. The departure is small, so M and the regressor Y are those on the path.
"""

from dataclasses import replace

import numpy as np

from edgeelm.models.arm.identification.log_det_newton import Prior, minimise
from edgeelm.robot.chain import Chain

STEP, STEPS = 0.02, 15  # [s]; about as far ahead as a planner looks
_SCORED_EVERY = 5  # steps
_CREEP = 0.002  # the speed at which dry friction has 70% of its size [rad/s or m/s]
_ITERATIONS, _FRICTION_ITERATIONS = 6, 6
_PRIOR_STRENGTH = 0.01  # of a cost that starts at 1 for each joint
_TORQUE_WEIGHT = 0.3  # of the torque's own error, which keeps the values near the physical ones
_OFFSET_SIZE = 0.3  # likely, as a share of its torque's standard deviation
_SETTLED = 0.005  # an iteration that lowers the squared error by less than this share is the last


def smooth_sign(speed: np.ndarray) -> np.ndarray:
    return speed / np.hypot(speed, _CREEP)


def _columns(links: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
    """The torque's derivatives by the links' parameters, armature, damping, friction and offset."""
    drives = [
        np.eye(qd.shape[-1]) * x[..., None] for x in (qdd, qd, smooth_sign(qd), np.ones_like(qd))
    ]
    return np.concatenate([links, *drives], axis=-1)


class _Paths:
    """Arrays of (STEPS, paths, joints), each at the middle of its step."""

    def __init__(
        self, chain: Chain, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray, tau: np.ndarray
    ):
        self.qd, self.qdd, self.tau, self.n = qd, qdd, tau, q.shape[-1]
        self.links = np.array([chain.regressor(*motion) for motion in zip(q, qd, qdd, strict=True)])
        weightless, middle = replace(chain, gravity=np.zeros(3)), q[STEPS // 2]
        still = np.zeros_like(middle)
        units = [weightless.regressor(middle, still, still + unit) for unit in np.eye(self.n)]
        self.inertial = np.stack(units, axis=2)  # times p, the links' mass matrix

    def errors(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(scored steps, paths, joints) position errors, and their derivatives by x."""
        p, (armature, damping, friction, offset) = x[: 10 * self.n], x[10 * self.n :].reshape(4, -1)
        eye, mass = np.eye(self.n), (self.inertial @ p + np.diag(armature)) / STEP
        u, du = np.zeros(self.qd.shape[1:]), np.zeros((*self.qd.shape[1:], len(x)))
        departures, slopes = [], []
        for links, qd, qdd, tau in zip(self.links, self.qd, self.qdd, self.tau, strict=True):
            speed = qd + u
            push = mass @ speed[..., None] + (tau - links @ p - armature * qdd - offset)[..., None]
            for _ in range(_FRICTION_ITERATIONS):  # dry friction, as damping that is reweighted
                drag = damping + friction / np.hypot(speed, _CREEP)
                speed = np.linalg.solve(mass + eye * drag[:, None], push)[..., 0]
            extra, u = (speed - qd - u) / STEP, speed - qd
            columns = _columns(
                links + (extra[:, None, None] @ self.inertial)[:, :, 0], speed, qdd + extra
            )
            drag = damping + friction * _CREEP**2 / np.hypot(speed, _CREEP) ** 3
            du = np.linalg.inv(mass + eye * drag[:, None]) @ (mass @ du - columns)
            departures.append(u)
            slopes.append(du)
        scored = slice(_SCORED_EVERY - 1, None, _SCORED_EVERY)
        return STEP * np.cumsum(departures, axis=0)[scored], STEP * np.cumsum(slopes, axis=0)[
            scored
        ]


def _values(chain: Chain) -> tuple[np.ndarray, np.ndarray]:
    return np.asarray(chain.inertia), np.asarray(chain.drives).T.ravel()


def simulator_torque(chain: Chain, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> np.ndarray:
    """(rows, n) under the chain's own `inertia` and `drives`."""
    links, drives = _values(chain)
    values = np.concatenate([links, drives, np.zeros(q.shape[1])], axis=None)
    return _columns(chain.regressor(q, qd, qdd), qd, qdd) @ values


def fit_simulator(
    chain: Chain, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray, tau: np.ndarray
) -> tuple[Chain, np.ndarray]:
    """Improve on the chain's `inertia` and `drives`, which are also the prior.

    The other arguments are (STEPS, paths, joints), at the middle of each step. Also returns each
    torque's offset, as of a sensor. No simulator holds that, but inertia would grow to resist it.
    """
    paths, n, middle = _Paths(chain, q, qd, qdd, tau), len(chain.names), STEPS // 2
    columns = _columns(paths.links[middle], qd[middle], qdd[middle])
    links, drives = _values(chain)
    numbers = np.append(drives, _OFFSET_SIZE * tau[middle].std(axis=0) + 1e-9)
    positive = np.arange(4 * n) < 3 * n
    prior = Prior(links, _PRIOR_STRENGTH, numbers, positive, _PRIOR_STRENGTH)

    def linearised(x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The cost, a sum of logarithms of squared errors, and its Gauss-Newton equations."""
        (drift, slopes), misfit = paths.errors(x), columns @ x - tau[middle]
        drifts, misfits = (drift**2).sum() + 1e-18, (misfit**2).sum(axis=0) + 1e-18
        own, others = np.sqrt(n / drifts), np.sqrt(_TORQUE_WEIGHT / misfits)
        J = np.vstack(
            [part.reshape(-1, len(x)) for part in (own * slopes, others[:, None] * columns)]
        )
        e = np.append(own * drift, others * misfit)
        cost = n * np.log(drifts) + _TORQUE_WEIGHT * np.log(misfits).sum()
        return cost, J.T @ J, J.T @ (J @ x - e)

    cost, gram, moments = linearised(x := prior.centre)
    for _ in range(_ITERATIONS):
        before, step = cost, minimise(gram, moments, prior, x) - x
        for length in 1, 0.5, 0.1:
            if (trial := linearised(x + length * step))[0] < cost:
                x, (cost, gram, moments) = x + length * step, trial
                break
        if cost > before - _SETTLED * n:
            break
    links, drives, offsets = np.split(x, [10 * n, 13 * n])
    return replace(chain, inertia=links.reshape(n, 10), drives=drives.reshape(3, n).T), offsets
