"""A simulated day at 1 kHz, as day.toml plans it. It needs Linux and `cc`, and about an hour.

A float64 model with the robot file drives the arm. A float32 one without the file, and the C export
of the first one's first two minutes, learn from the same samples.
"""

import argparse
import copy
import ctypes
import itertools
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import edgeelm
import edgeelm_export
import edgeelm_sim as sim

BATCH, BEFORE_EXPORT = 20, 120  # [s]
ROWS = """
#include "model.h"
static model_state model, frozen;
void start(void) { model_init(&model); }
/* A row is dt, q, qd, tau. */
void learn(const float *row, long count, float *out) {
    const int n = MODEL_JOINTS;
    for (; count--; row += 1 + 3 * n, out += n) {
        model_learn(&model, row[0], row + 1, row + 1 + 2 * n, row + 1 + n, 0);
        for (int j = 0; j < n; j++) out[j] = model.predicted[j];
    }
}
/* A row is q, qd, qdd. */
void predict(const float *row, long count, float *out) {
    const int n = MODEL_JOINTS;
    frozen = model;
    for (; count--; row += 3 * n, out += n) model_torque(&frozen, row, row + n, row + 2 * n, out);
}
"""


class Exported:
    """The C export behind the two calls of `ArmModel` that the soak uses."""

    def __init__(self, model, folder):
        edgeelm_export.export(model, folder, to="c")
        (folder / "rows.c").write_text(ROWS)
        build = ["cc", "-O2", "-shared", "-fPIC", "rows.c", "model.c", "-o", "rows.so", "-lm"]
        subprocess.run(build, cwd=folder, check=True)
        self._library, self._last = ctypes.CDLL(folder / "rows.so"), 0.0
        self._library.start()

    def _call(self, name, *columns):
        rows = np.column_stack(columns).astype(np.float32)
        out = np.empty(columns[-1].shape, np.float32)
        self._library[name](rows.ctypes, ctypes.c_long(len(rows)), out.ctypes)
        return out

    def partial_fit(self, t, q, tau, qd, out):
        out[...] = self._call("learn", np.diff(t, prepend=self._last), q, qd, tau)
        self._last = t[-1]

    def predict(self, t, q, qd, qdd):
        return self._call("predict", q, qd, qdd)


def held_out_error(models, simulation, seed):
    """Frozen RMS torque error on a path of its own, from the arm as it now is."""
    aside = sim.Simulation(simulation.scenario.robot, seed=seed)
    aside.plant.drives[...] = simulation.plant.drives
    trace = aside.run(sim.TrueModel(aside), 30)
    t, q, qd, tau = columns(trace.measured[trace.fresh])
    qdd = np.gradient(np.gradient(trace.desired, trace.t, axis=0), trace.t, axis=0)[trace.fresh]
    return [np.sqrt(np.mean((model.predict(t, q, qd, qdd) - tau) ** 2)) for model in models]


def columns(rows):
    return rows[:, 0], *np.hsplit(rows[:, 1:], 3)


def megabytes():
    """Resident in this process, and in the growth process."""
    children = " ".join(p.read_text() for p in Path("/proc/self/task").glob("*/children")).split()
    pages = [int(Path(f"/proc/{p}/statm").read_text().split()[1]) for p in ["self", *children]]
    return pages[0] / 256, sum(pages[1:]) / 256


def ride(models, t, q, qd, tau):
    for model in models:
        model.partial_fit(t, q, tau, qd, out=(out := np.empty_like(tau)))
        if not np.isfinite(out).all():  # the plant itself refuses such a torque from the driver
            raise SystemExit(f"{model} gave a torque that is not finite, by {t[-1]:.0f} s")


def soak(scenario, seed, period, folder):
    simulation = sim.Simulation(scenario, seed=seed)
    controller, n = sim.Learning(simulation), len(simulation.arm.names)
    driver, riders = controller.model, [edgeelm.ArmModel(n, dtype="float32")]
    for model in driver, *riders:
        model.postpone_growth(lambda running: False)  # so that a busy machine changes nothing
    print("hour,tracking [mrad],float64 [Nm],float32 [Nm],C [Nm],contacts,MB,growth MB", flush=True)
    squares, contacts, chunks = [], 0, simulation.chunks(controller)
    beside = ThreadPoolExecutor(1)
    riding = beside.submit(int)
    for now in range(BATCH, round(simulation.scenario.seconds) + 1, BATCH):
        traces = list(itertools.islice(chunks, BATCH))
        squares += [trace.rms_error() ** 2 for trace in traces]
        riding.result()
        rows = np.vstack([trace.measured[trace.fresh] for trace in traces])
        riding = beside.submit(ride, list(riders), *columns(rows))
        if now == BEFORE_EXPORT:
            riders.append(Exported(copy.deepcopy(driver), folder))
        if now % period == 0:
            riding.result()
            errors = (
                1e3 * np.sqrt(np.mean(squares)),
                *held_out_error([driver, *riders], simulation, 99),
            )
            counts = driver.contacts - contacts, *map(round, megabytes())
            print(now // period, *(f"{e:.4f}" for e in errors), *counts, sep=",", flush=True)
            squares, contacts = [], driver.contacts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default=Path(__file__).with_name("day.toml"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--period", type=int, default=3600, help="seconds between rows")
    with tempfile.TemporaryDirectory() as scratch:
        soak(**vars(parser.parse_args()), folder=Path(scratch))
