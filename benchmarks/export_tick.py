"""A whole tick of an arm's C on this computer: learn a sample, then give the feed-forward.

python benchmarks/export_tick.py [OTHER_EXPORT...]

Other exports of `arm7`, as of an earlier release, are timed in turn with it on the same rows.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import edgeelm
import edgeelm_sim as sim
from edgeelm_export import export, shrink

PROGRAM = """
#include <stdio.h>
#include <time.h>
#include "model.h"
enum { N = MODEL_JOINTS, ROWS = 5000 };
static float rows[ROWS][4 * N], out[N];
static model_state m;
int main(void) {
    if (!fread(rows, sizeof rows, 1, stdin)) return 1;
    model_init(&m);
    clock_t start = clock();
    for (int k = 0; k < ROWS; k++) {
        const float *q = rows[k];
        model_learn(&m, 0.001f, q, q + 3 * N, q + N, 0);
#if MODEL_HAS_COMPENSATOR
        model_compensate(&m, 0.001f, q, q + N, q + 2 * N, 0, 0, out);
#else
        model_torque(&m, q, q + N, q + 2 * N, out);
#endif
    }
    printf("%g", 1e6 * (double)(clock() - start) / CLOCKS_PER_SEC / ROWS);
}
"""


def main(root: Path, others: list[str]) -> None:
    arm, train = sim.Simulation("arm7").arm, sim.simulate("arm7", seconds=40)
    model = edgeelm.ArmModel(7, arm.path, joint_names=arm.names)
    model.fit(train.t, train.q, train.tau, train.qd)
    log = sim.simulate("arm7", seconds=20, seed=1)
    rows = np.hstack([log.q, log.qd, np.gradient(log.qd, log.t, axis=0), log.tau])[-5000:]
    folders = {"as exported": root / "whole", "`--instructions 70000`": root / "turns"}
    export(model, root / "whole", "c")
    export(shrink(model, instructions=70_000), root / "turns", "c")
    (root / "tick.c").write_text(PROGRAM)
    programs = {}
    for label, folder in (folders | {other: Path(other) for other in others}).items():
        for flags in "-O2", "-O3 -fno-math-errno -fno-trapping-math":
            programs[label, flags] = program = root / f"tick{len(programs)}"
            sources = [f"-I{folder}", root / "tick.c", folder / "model.c", "-lm"]
            subprocess.run(["cc", *flags.split(), *sources, "-o", program], check=True)
    data = rows.astype(np.float32).tobytes()
    times = [
        [float(subprocess.check_output([program], input=data)) for program in programs.values()]
        for _ in range(7)
    ]
    for (label, flags), least in zip(programs, np.min(times, axis=0), strict=True):
        print(f"| {label} | `{flags}` | {least:.1f} µs |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
