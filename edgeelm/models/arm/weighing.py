"""Say what mass an arm carries, with its uncertainty, or why that was not measured."""

from typing import NamedTuple

import numpy as np

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.payload_estimation import PER_KG
from edgeelm.kernels.arm.residual_statistics import EXPERIENCED, LONG, RAW
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.time_shift import advanced
from edgeelm.robot.chain import Chain

_BLOCKS = 8  # of the jackknife: few, as a model's errors last for seconds
_USEFUL = 0.25  # the largest uncertainty, as a share of the mass or of a typical load
_EXPLAINED = 25.0  # squared error that a mass may leave, over the model's usual one
_TORQUE_SCALE = 0.05  # how well a torque constant is known, and what load adds to friction
_LIGHTEST = 1.0  # first moment over length cubed; a UR10e has about 5 [kg/m^2]
_TOO_LITTLE = "the motion shows too little of it; move the arm through more poses"
_NO_MASS = "no mass on the tool explains how the torques have changed"


class Weighing(NamedTuple):
    """The mass added to the tool and its standard uncertainty [kg], or else a reason."""

    kg: float | None = None
    uncertainty: float | None = None
    reason: str | None = None

    def summary(self) -> dict[str, float | str | None]:
        """What the commands print."""
        if self.kg is None:
            return {"payload_not_weighed": self.reason}
        return {"payload_kg": self.kg, "payload_uncertainty_kg": self.uncertainty}


def why_not_kilograms(dynamics: Dynamics, robot: Chain) -> str | None:
    """Torques that are all in one unstated unit show as an arm too light for its length."""
    chain = dynamics.chain
    if chain is None or robot.inertia is not None or not dynamics.physical:
        return None
    lengths, links = np.zeros(len(chain.names)), dynamics.inertia.reshape(-1, 10)
    for link, parent in enumerate(chain.parent):
        if parent >= 0:
            lengths[link] = lengths[parent] + np.linalg.norm(chain.translation[link])
    moment = links[:, 0] @ lengths + np.linalg.norm(links[:, 1:4], axis=1).sum()
    if moment >= _LIGHTEST * lengths.max() ** 3:
        return None
    return (
        f"these torques make an arm of {links[:, 0].sum():.2g} kg, too light for its length, so "
        "they are hardly in Nm; give tau.gain in --columns, or a robot file with masses"
    )


def _if_useful(kg: float, uncertainty: float, typical: float) -> Weighing:
    uncertainty = np.hypot(uncertainty, _TORQUE_SCALE * kg)
    if uncertainty < _USEFUL * max(abs(kg), typical):
        return Weighing(float(kg), float(uncertainty))
    return Weighing(reason=_TOO_LITTLE)


def _tool_regressor(chain: Chain, gains: np.ndarray, rows: np.ndarray) -> np.ndarray:
    regressor = chain.regressor(*np.hsplit(rows[:, : 3 * len(gains)], 3))
    return regressor[:, :, 10 * chain.tool : 10 * chain.tool + 10] * gains[:, None]


def weigh_online(core: ArmCore, chain: Chain, gains: np.ndarray) -> Weighing:
    """What the payload filter holds. No load is a mass of zero, to within the model's error."""
    supervisor, payload = core.supervisor, core.payload
    if supervisor.statistics.experience < EXPERIENCED or not core.sample_buffer.count:
        return Weighing(reason="the model has seen too little motion of the bare arm")
    if core.frozen or supervisor.fault or supervisor.alarmed or supervisor.reopened:
        return Weighing(reason="the model is frozen" if core.frozen else _NO_MASS + " so far")
    rows = core.sample_buffer.rows[: core.sample_buffer.count]
    per_kg = _tool_regressor(chain, gains, rows[:: 1 + len(rows) // 8].astype(float))[:, :, 0]
    variance = 1 / ((per_kg**2).mean(axis=0) @ (1 / supervisor.statistics.variance[LONG]) + 1e-12)
    if payload.active:
        factor = payload.tracker.factor
        variance += payload.tracker.scale**2 * factor.upper[0] ** 2 @ factor.diagonal
    return _if_useful(payload.applied[0], np.sqrt(variance), payload.tracker.scale)


def weigh_rows(core: ArmCore, dynamics: Dynamics, table: np.ndarray) -> Weighing:
    """The mass that explains how a sample buffer's rows differ from the bare arm.

    This is weighted least squares on the tool's ten parameters. Each joint's offset and friction
    are fitted beside them, as they change with the day and the load. The uncertainty is that of a
    block jackknife (Kuensch 1989).
    """
    n, chain, typical = core.n, dynamics.chain, core.payload.tracker.scale
    if chain is None or len(table) < 4 * _BLOCKS:
        return Weighing(reason=_TOO_LITTLE)
    rows, torque, _, times = Signals(n).split_stored(table)
    rows = advanced(Signals(n), rows, times[:, 0], dynamics.delay)
    residual, speeds = torque - dynamics.torque_at(rows), rows[:, n : 2 * n]
    usual = np.sqrt(core.supervisor.statistics.variance[RAW])
    own = [usual * np.ones_like(speeds), 10 * usual * np.tanh(speeds / 0.03), 10 * usual * speeds]
    load = _tool_regressor(chain, dynamics.gains, rows) * PER_KG * 10 * typical
    H = np.concatenate([load, *(column[:, :, None] * np.eye(n) for column in own)], axis=2)
    blocks, error = np.array_split(np.arange(len(rows)), _BLOCKS), residual
    for _ in range(3):
        noise = np.maximum(1.5 * np.median(np.abs(error), axis=0), 0.5 * usual)
        weights = np.minimum(1, 2 * noise / (np.abs(error) + 1e-30)) / noise**2 / len(rows) * 30
        grams = [np.einsum("rj,rja,rjb->ab", weights[b], H[b], H[b], optimize=True) for b in blocks]
        moments = [np.einsum("rj,rja->a", weights[b] * residual[b], H[b]) for b in blocks]
        gram, moment = sum(grams) + np.eye(H.shape[2]), sum(moments)
        estimate = np.linalg.solve(gram, moment)
        error = residual - H @ estimate
    if np.median(np.median(error**2, axis=0) / usual**2) > _EXPLAINED:
        return Weighing(reason=_NO_MASS)
    left_out = [
        np.linalg.solve(gram - g, moment - m)[0] for g, m in zip(grams, moments, strict=True)
    ]
    variance = (_BLOCKS - 1) * np.var(left_out) + np.linalg.inv(gram)[0, 0]
    return _if_useful(10 * typical * estimate[0], 10 * typical * np.sqrt(variance), typical)
