"""Calibrate simulated SO-101s, and track new paths with the model and with a fitted rival.

python benchmarks/servos.py          # three plants, in simulated time
python benchmarks/servos.py bus      # the whole command over a pseudo-terminal, in real time
"""

import copy
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from mujoco_servos import MujocoServos

import edgeelm
from edgeelm.devices import Command
from edgeelm.logs import read_setpoints
from edgeelm.workflows.calibration import Plan, calibrate
from edgeelm_sim import moves
from edgeelm_sim.planning.free_space import sample
from edgeelm_sim.servos import ServoArm, Servos

ROBOT = Path(os.environ["EDGEELM_DATA"]) / "so101/robot.xml"
START, SECONDS = np.zeros(5), 30
PLANTS = {
    "the simulator's": lambda start: ServoArm(ROBOT, start=start),
    "MuJoCo, play outside the loop": lambda start: MujocoServos(ROBOT, start),
    "the simulator's, no shaft friction": lambda start: ServoArm(
        ROBOT, Servos(shaft_friction=0), start=start
    ),
}


def rivals(log):
    """Least squares for each joint on lag and friction; then also on inertia and gravity."""
    qd = np.gradient(log.q, log.t, axis=0)

    def terms(q, qd, qdd, j, rich):
        angles = np.cumsum(q[:, 1:4], axis=1)
        more = [qdd[:, j], *np.sin(angles).T, *np.cos(angles).T] * rich
        return np.column_stack([qd[:, j], np.tanh(qd[:, j] / 0.02), np.ones(len(q)), *more])

    def rival(rich):
        motion, errors = (log.q, qd, np.gradient(qd, log.t, axis=0)), log.target_q - log.q
        fits = [np.linalg.lstsq(terms(*motion, j, rich), errors[:, j])[0] for j in range(5)]
        return lambda *m: m[0] + np.transpose([terms(*m, j, rich) @ fits[j] for j in range(5)])

    return rival(False), rival(True)


def error(plant, motion, setpoints):
    arm = plant(motion[0, 0])
    sent = np.vstack([setpoints[:1].repeat(20, axis=0), setpoints])
    q = np.array([arm.step(Command(pose, None)).q for pose in sent])[20:]
    return 1e3 * np.sqrt(((q - motion[0]) ** 2).mean())


def compare(name, plant, model, record, bounds):
    correctors = lambda q, *_: q, *rivals(read_setpoints(record)), copy.deepcopy(model).setpoint
    for kind, planner in ("smooth", moves.wander), ("stop and go", moves.point_to_point):
        motion = sample(list(planner(SECONDS, bounds, np.random.default_rng(100))), 0.02)[1]
        *others, ours = errors = [error(plant, motion, correct(*motion)) for correct in correctors]
        cells = [f"{e:.2f}" for e in errors] + [f"{other / ours:.1f}" for other in others]
        print(f"| {name}, {kind} |", " | ".join(cells), "|", flush=True)


def over_the_bus(folder):
    command = [sys.executable, "-m", "edgeelm"]
    with subprocess.Popen(
        [*command, "simulate", ROBOT, "--bus", "feetech"], stdout=subprocess.PIPE
    ) as bus:
        try:
            device = f"feetech:{bus.stdout.readline().decode().strip()}"
            options = ["--robot", ROBOT, "-o", folder / "bus.elm", "--yes"]
            subprocess.run([*command, "calibrate", device, *options], check=True)
        finally:
            bus.terminate()
    plant = PLANTS["the simulator's"]
    bounds = Plan(plant(START), ROBOT).bounds
    compare("over the bus", plant, edgeelm.load(folder / "bus.elm"), folder / "bus.csv", bounds)


def main(folder):
    print("| plant, path | raw | lag, friction | and gravity | edgeelm | times better than each |")
    if "bus" in sys.argv:
        return over_the_bus(folder)
    plan = Plan(ServoArm(ROBOT, start=START), ROBOT)
    for number, (name, plant) in enumerate(PLANTS.items()):
        outcome = calibrate(plant(START), plan, record=(record := folder / f"{number}.csv"))
        compare(name, plant, outcome.model, record, plan.bounds)
    return print(f"{outcome.seconds:.0f} s of the arm's time; proved: {outcome.proved}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
