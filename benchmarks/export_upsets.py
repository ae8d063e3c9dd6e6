"""What a push, a payload and a sensor's fault do to an arm that learns in C.

python benchmarks/export_upsets.py
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

import edgeelm
import edgeelm_sim as sim
from edgeelm.logs import write_joints
from edgeelm_export import export

PAYLOAD = [sim.Payload(at=10, kg=2), sim.Payload(at=40, kg=0)]
STUCK = [sim.Fault(at=30, kind="stuck", seconds=10)]
# What happens, and the seconds over which the error is taken.
UPSETS = {
    "the 10 s after a push of 40 N for 2 s": ([sim.Push(at=20, force=40.0, seconds=2)], 23, 33),
    "the last 10 s of carrying 2 kg for 30 s": (PAYLOAD, 30, 40),
    "from 1 s to 10 s after putting it down": (PAYLOAD, 41, 50),
    "the 10 s after torque readings stuck for 10 s": (STUCK, 40.1, 50),
}


def error(folder: Path, log: sim.Recording, start: float, end: float, learn: bool) -> np.ndarray:
    """Each joint's RMS error before learning, averaged over 30 samples against the noise."""
    (folder / "learned").unlink(missing_ok=True)
    write_joints(folder / "log.csv", log.t, log.q, log.qd, None, log.tau)
    command = "./replay" + " --learn learned" * learn + " < log.csv > out.csv"
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)
    errors = np.loadtxt(folder / "out.csv", delimiter=",", skiprows=1) - log.tau
    errors = uniform_filter1d(errors, 30, axis=0)[(start < log.t) & (log.t < end)]
    return np.sqrt((errors**2).mean(axis=0))


def main(root: Path) -> None:
    train, calm = sim.simulate("arm6", seconds=40), sim.simulate("arm6", seconds=50, seed=1)
    model = edgeelm.ArmModel(6).fit(train.t, train.q, train.tau, train.qd)
    for cautious in True, False:
        model.core.supervisor.armed = cautious
        export(model, root / str(cautious), "c")
        subprocess.run(["make", "-sC", root / str(cautious)], check=True)
    usual = error(root / "True", calm, 1, 50, False)
    print("| error in | default | `cautious` cleared | frozen |\n|---|---|---|---|")
    for label, (events, start, end) in UPSETS.items():
        log = sim.simulate(sim.Scenario("arm6", events=events), seconds=50, seed=1)
        runs = ("True", True), ("False", True), ("True", False)
        ratios = (error(root / name, log, start, end, learn) / usual for name, learn in runs)
        print(f"| {label} |", *(f"{np.sqrt((x**2).mean()):.1f} |" for x in ratios), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
