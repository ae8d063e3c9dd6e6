"""One control loop over a log, in an arm's exported C and in Python. Benchmarks use it too."""

import ctypes
import subprocess
from typing import NamedTuple

import numpy as np

import edgeelm
from edgeelm_export import export
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c.arm_trial import twin_of
from edgeelm_export.c.build import Build, Target

DRIVER = """
#include "model.h"
enum { N = MODEL_JOINTS };
/* A row is dt, measured q, qd and tau, and desired q, qd and qdd. */
void run(model_state *m, const model_real *row, long count, model_real *out) {
    for (; count--; row += 1 + 6 * N, out += 4 * N + 3) {
        model_learn(m, row[0], row + 1, row + 1 + 2 * N, row + 1 + N, 0);
        model_compensate(m, row[0], row + 1 + 3 * N, row + 1 + 4 * N, row + 1 + 5 * N, 0, 0, out);
        for (int j = 0; j < N; j++) {
            out[N + j] = m->predicted[j];
            out[2 * N + j] = m->residual[j];
            out[3 * N + j] = m->external[j];
        }
        out[4 * N] = m->activity, out[4 * N + 1] = m->contacts, out[4 * N + 2] = PAYLOAD;
    }
}
"""


class Results(NamedTuple):
    sent: np.ndarray
    predicted: np.ndarray
    residual: np.ndarray
    external: np.ndarray
    state: np.ndarray
    contacts: np.ndarray
    mass: np.ndarray


def _results(out):
    return Results(*np.hsplit(out[:, :-3].astype(float), 4), *out[:, -3:].T)


class CLoop:
    """`state` is the C state as a ctypes Structure."""

    def __init__(self, model, folder, flags="-O2", **options):
        export(model, folder, "c", **options)
        self.folder = folder
        self.build = Build(Blueprint.of(model), Target(**options))
        (folder / "driver.c").write_text(DRIVER)
        payload = "model_payload(m,0)" if model.payload is not None else "0"
        command = f"cc {flags} -DPAYLOAD={payload} -fPIC -c driver.c model.c"
        for step in command, "cc -shared driver.o model.o -o loop.so -lm":
            subprocess.run(step.split(), cwd=folder, check=True)
        self.library, self.state = ctypes.CDLL(str(folder / "loop.so")), self.build.state_type()()
        self.reset()

    def reset(self):
        self.library.model_init(ctypes.byref(self.state))
        self._last = None
        return self

    def rows(self, t, q, tau, qd, desired):
        dt = np.diff(t, prepend=t[0] if self._last is None else self._last)
        dt[0], self._last = -1 if self._last is None else dt[0], t[-1]
        dtype = float if self.build.target.double else np.float32
        return np.column_stack([dt, q, qd, tau, desired]).astype(dtype)

    def run(self, t, q, tau, qd, desired):
        """`desired` is (rows, 3 n): q, qd and qdd."""
        rows = self.rows(t, q, tau, qd, desired)
        out = np.empty((len(t), 4 * q.shape[1] + 3), rows.dtype)
        self.library.run(ctypes.byref(self.state), rows.ctypes, ctypes.c_long(len(t)), out.ctypes)
        return _results(out)


class PythonLoop:
    """The model that was exported, with no refits."""

    def __init__(self, build):
        self.model = twin_of(build)
        self.compensator = edgeelm.Compensator(self.model, build.board.limit)

    def run(self, t, q, tau, qd, desired):
        model, n = self.model, q.shape[1]
        out, supervisor = np.zeros((len(t), 4 * n + 3)), model.core.supervisor
        parts = model.core.delayed.torque, model.core.residual, supervisor.external
        weighs, applied = model.payload is not None, model.core.payload.applied
        for k, row in enumerate(out):
            model.step(t[k], q[k], tau[k], qd[k])
            self.compensator.torque(t[k], *desired[k].reshape(3, n), out=row[:n])
            row[n : 4 * n] = np.concatenate(parts)
            row[-3:] = supervisor.state_code, supervisor.contact.count, applied[0] * weighs
        return _results(out)
