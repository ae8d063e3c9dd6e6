"""Replay error: from a measured state, apply the measured torques open loop for 0.3 s."""

from typing import NamedTuple

import mujoco
import numpy as np
from arm_logs import runs
from scipy.signal import savgol_filter

SECONDS, STEP = 0.3, 0.002
STEPS = round(SECONDS / STEP)
mujoco.set_mju_user_warning(lambda _: None)  # or each divergence is written to a file here


class Stretches(NamedTuple):
    q: np.ndarray  # (count, joints) at the start
    qd: np.ndarray
    tau: np.ndarray  # (count, steps, joints)
    path: np.ndarray  # (count, steps, joints) measured after each step

    def error(self, ends):
        """RMS over starts and joints, in mrad."""
        return 1e3 * float(np.sqrt(((ends - self.path[:, -1]) ** 2).mean()))


def stretches(log, count=150):
    """Evenly spaced, each within one run. Missing speeds come from 20 ms of positions."""
    whole = [(run, i) for run in runs(log.t) for i in range(run.start, run.stop)]
    whole = [(run, i) for run, i in whole if log.t[i] + SECONDS <= log.t[run.stop - 1]]
    period, qd, parts = np.median(np.diff(log.t)), log.qd, []
    if qd is None:
        qd = savgol_filter(log.q, max(5, int(0.02 / period) | 1), 2, deriv=1, delta=period, axis=0)
    for place in np.linspace(0, len(whole) - 1, count).astype(int):
        run, i = whole[place]
        times = log.t[i] + STEP * np.arange(STEPS + 1)
        tau, q = ([np.interp(times, log.t[run], x) for x in s[run].T] for s in (log.tau, log.q))
        parts.append((log.q[i], qd[i], np.transpose(tau)[:-1], np.transpose(q)[1:]))
    return Stretches(*map(np.array, zip(*parts, strict=True)))


def in_mujoco(model, tests, joints=slice(None)):
    """Where each stretch ends, with actuators off. `joints` are the log's; others start at zero."""
    model.opt.timestep = STEP
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    data, ends = mujoco.MjData(model), []
    for q, qd, torques in zip(tests.q, tests.qd, tests.tau, strict=True):
        mujoco.mj_resetData(model, data)
        data.qpos[joints], data.qvel[joints] = q, qd
        for data.qfrc_applied[joints] in torques:
            mujoco.mj_step(model, data)
        ends.append(data.qpos[joints].copy())
    return np.array(ends)
