"""Replay a log in stock MuJoCo: from a measured state, apply the measured torques open loop."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from edgeelm.models.motion.stamps import runs_between_restarts
from edgeelm.robot.chain import Chain
from edgeelm.robot.twin.document import twin_document

SECONDS, STEP = 0.3, 0.002
STEPS = round(SECONDS / STEP)
_SPECK = np.array([1e-6, 0, 0, 0, 1e-10, 0, 1e-10, 0, 0, 1e-10])  # a link of one milligram


class Stretches(NamedTuple):
    """Parts of a log, each `SECONDS` long.

    Attributes:
        q, qd: (count, joints) at the start.
        tau: (count, steps, joints) during each step.
        t, path: (count, steps) the time after each step, and (count, steps, joints) the positions.
    """

    q: np.ndarray
    qd: np.ndarray
    tau: np.ndarray
    t: np.ndarray
    path: np.ndarray

    def error(self, paths: np.ndarray) -> float:
        """How far the paths end from the measured ones: the RMS over all joints, in mrad."""
        return 1e3 * float(np.sqrt(((paths[:, -1] - self.path[:, -1]) ** 2).mean()))


def stretches(log: Any, count: int = 150) -> Stretches:
    """Evenly spaced in a log that has t, q, qd and tau. None spans a restart of its clock."""
    whole = [
        (run, row)
        for run in runs_between_restarts(log.t)
        for row in run[log.t[run] + SECONDS <= log.t[run[-1]]]
    ]
    parts = []
    for place in np.linspace(0, len(whole) - 1, count).astype(int):
        run, row = whole[place]
        times = log.t[row] + STEP * np.arange(STEPS + 1)
        tau, q = ([np.interp(times, log.t[run], x) for x in s[run].T] for s in (log.tau, log.q))
        parts.append(
            (log.q[row], log.qd[row], np.transpose(tau)[:-1], times[1:], np.transpose(q)[1:])
        )
    return Stretches(*map(np.array, zip(*parts, strict=True)))


def in_mujoco(model: Any, tests: Stretches, names: Sequence[str] | None = None) -> np.ndarray:
    """The paths of an `MjModel`, with its actuators off. Joints not named start at zero."""
    joints = slice(None) if names is None else [model.joint(name).id for name in names]
    model.opt.timestep = STEP
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    data, paths = mujoco.MjData(model), np.empty_like(tests.path)
    for q, qd, torques, path in zip(tests.q, tests.qd, tests.tau, paths, strict=True):
        mujoco.mj_resetData(model, data)
        data.qpos[joints], data.qvel[joints] = q, qd
        for data.qfrc_applied[joints], pose in zip(torques, path, strict=True):
            mujoco.mj_step(model, data)
            pose[:] = data.qpos[joints]
    return paths


def as_stated(chain: Chain) -> Any:
    """The `MjModel` of a robot file's own values. MuJoCo allows no link without mass."""
    stated = replace(chain, inertia=np.asarray(chain.inertia) + _SPECK)
    return mujoco.MjModel.from_xml_string(twin_document(stated, "mjcf", Path()).decode())
