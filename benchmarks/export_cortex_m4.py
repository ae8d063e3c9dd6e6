"""Accuracy, instructions and memory of arms on an emulated Cortex-M4F, under several budgets.

python benchmarks/export_cortex_m4.py DATA [ROBOT...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import edgeelm
import edgeelm_sim as sim
from edgeelm.errors import ExportError
from edgeelm.logs import JointLog, read_joints
from edgeelm.models.scores import nmse
from edgeelm_export import cost, shrink

sys.path.insert(0, str(Path(__file__).parents[1] / "firmware_export/boards/cortex_m4"))
from emulator import Firmware, closed_loop

BUDGETS = {
    "none": {},
    "--ram 32K --instructions 100000": {"ram_bytes": 32 * 1024, "instructions": 100_000},
    "--ram 32K --instructions 65000": {"ram_bytes": 32 * 1024, "instructions": 65_000},
    "--ram 32K --instructions 60000": {"ram_bytes": 32 * 1024, "instructions": 60_000},
}
EVENTS = [sim.Payload(at=1.5, kg=2), sim.Push(at=3.5, force=40.0, seconds=0.3)]


def measure(model: edgeelm.ArmModel, log: JointLog) -> str:
    """On samples from all over the log, sent as if at 1 kHz so that the window is full length."""
    if "compensator" in model.left_off_boards:  # the firmware needs it
        return "no compensator | |"
    with tempfile.TemporaryDirectory() as folder, Firmware(model, Path(folder)) as firmware:
        rows = np.linspace(0, len(log.q) - 60, 5).astype(int)[:, None] + np.arange(60)
        for tick, k in enumerate(rows.ravel()):
            q, qd = log.q[k], log.qd[k]
            firmware.step(tick / 1000, np.r_[q, qd, log.tau[k]], 0, np.r_[q, qd, log.qdd[k]])
        ram = firmware.static_ram + firmware.stack
        return f"{max(firmware.instructions):,.0f} | {ram:,} | {firmware.flash:,}"


if __name__ == "__main__":
    print("| arm | budget | nMSE | estimated | longest step | RAM | flash |\n" + "|---" * 7 + "|")
    for robot in sys.argv[2:] or ["ur10e"]:
        train, test = (read_joints(f"{sys.argv[1]}/{robot}/{n}.csv.gz") for n in ("train", "test"))
        whole = edgeelm.ArmModel(train.q.shape[1], f"{sys.argv[1]}/{robot}/robot.urdf")
        whole.fit(train.t, train.q, train.tau, train.qd, train.qdd)
        for name, budget in BUDGETS.items():
            try:
                model = shrink(whole, **budget)
            except ExportError:
                continue
            error = nmse(model.predict(test.t, test.q, test.qd, test.qdd), test.tau)
            estimate = cost(model)["instructions"]
            label = f"`{name}`" if budget else name
            print(f"| {robot} | {label} | {error:.4f} | {estimate:,} | {measure(model, test)} |")

    arm, log = sim.Simulation("arm6").arm, sim.simulate("arm6", seconds=40)
    whole = edgeelm.ArmModel(6, arm.path, joint_names=arm.names).fit(log.t, log.q, log.tau, log.qd)
    model = shrink(whole, ram_bytes=31 * 1024, instructions=60_000)
    print("\narm6 in closed loop, through a pick and a push:", cost(model))
    for name, value in closed_loop(model, sim.Scenario("arm6", events=EVENTS), 5.5).items():
        print(f"{name:24}{value:.6g}")
