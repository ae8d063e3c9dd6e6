"""How closely an arm's C follows Python, with the supervisor and the compensator on.

python benchmarks/export_fidelity.py DATA [--hours 24] [--rate 200] [--mishaps 40]

No mishaps leaves the table out, and no hours the day.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import edgeelm
import edgeelm_sim as sim
from edgeelm.kernels.arm.supervisor_state import LEARNING, RESTING, STATES
from edgeelm.logs import read_joints
from edgeelm_sim.mishaps import Mishap, Rows

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/export"))
from arm_loop import CLoop, PythonLoop

EVENTS = [sim.Payload(at=3, kg=2), sim.Push(at=8, force=40.0, seconds=1), sim.Payload(at=12, kg=0)]


def with_desired(log: Rows, clean: Rows) -> tuple[np.ndarray, ...]:
    """The clean log's motion stands for the desired one."""
    qdd = np.gradient(clean.qd, axis=0) / np.median(np.diff(clean.t))
    desired = np.hstack([clean.q, clean.qd, qdd])
    return *log, np.resize(desired, (len(log.t), desired.shape[1]))


def rows_of(log: sim.Recording) -> Rows:
    return Rows(log.t, log.q, log.tau, log.qd)


def events(states: np.ndarray) -> list[str]:
    return [STATES[int(code)] for code in states[np.r_[True, np.diff(states) != 0]]]


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def compare(name: str, loops: list[CLoop], logs: list[tuple[np.ndarray, ...]]) -> None:
    worst, same, ratios = 0.0, np.zeros(2, int), []
    for log in logs:
        python = PythonLoop(loops[0].build).run(*log)
        double, single = (loop.reset().run(*log) for loop in loops)
        worst = max(worst, *(np.abs(a - b).max() for a, b in zip(double, python, strict=True)))
        same += (double.state == python.state).all(), events(single.state) == events(python.state)
        ratios.append(abs(rms(single.residual) / rms(python.residual) - 1))
    count = len(logs)
    print(f"| {name} | {worst:.0e} |", *(f"{x} of {count} |" for x in same), f"{max(ratios):.3%} |")


def table(data: Path, mishaps: int, root: Path) -> None:
    arm, train = sim.Simulation("arm6").arm, sim.simulate("arm6", seconds=40)
    model = edgeelm.ArmModel(6, arm.path, joint_names=arm.names).fit(*rows_of(train))
    loops = [CLoop(model, root / str(double), "-O3", double=double) for double in (True, False)]
    print("| run | double: largest difference | double: same states | float32: same events "
          "| float32: RMS error differs by |\n" + "|---" * 5 + "|")  # fmt: skip
    eventful = rows_of(sim.simulate(sim.Scenario("arm6", events=EVENTS), seconds=15, seed=1))
    compare("`arm6`: a pick, a push, a release", loops, [with_desired(eventful, eventful)])
    calm, rng = rows_of(sim.simulate("arm6", seconds=10, seed=2)), np.random.default_rng(0)
    logs = []
    for _ in range(mishaps):
        late = Mishap.drawn(rng, 6, 4000).inject(calm.between(2000, 10_000), calm, rng)
        logs.append(
            with_desired(
                Rows(*map(np.concatenate, zip(calm.between(0, 2000), late, strict=True))), calm
            )
        )
    compare("`arm6`: mishaps drawn at random", loops, logs)

    train, laden = (read_joints(data / f"ur10e/{name}.csv.gz") for name in ("train", "payload"))
    real = edgeelm.ArmModel(6, data / "ur10e/robot.urdf").fit(train.t, train.q, train.tau, train.qd)
    both = [CLoop(real, root / f"ur{double}", "-O3", double=double) for double in (True, False)]
    log = Rows(laden.t, laden.q, laden.tau, laden.qd)
    compare("real UR10e, carrying 2.8 kg", both, [with_desired(log, log)])
    found, refitting = both[1].reset().run(*with_desired(log, log)), np.empty_like(log.tau)
    for k, row in enumerate(zip(*log, strict=True)):
        real.step(*row)
        refitting[k] = real.residual
    print(f"\nUR10e: the C weighs {found.mass[-1]:.2f} kg. RMS residual in C, and in `ArmModel`:")
    print(f"{rms(found.residual):.3f} and {rms(refitting):.3f} Nm")


def day(hours: int, rate: float, root: Path) -> None:
    """Float32 beside double, which the table shows to be Python's. Each hour ends with `EVENTS`."""
    scenario = sim.Scenario("arm2", rate=rate)
    arm, calm = sim.Simulation(scenario).arm, rows_of(sim.simulate(scenario, seconds=300, seed=3))
    model = edgeelm.ArmModel(2, arm.path, joint_names=arm.names)
    model.fit(*rows_of(sim.simulate(scenario, seconds=40)))
    loops = [CLoop(model, root / f"day{double}", "-O3", double=double) for double in (True, False)]
    eventful = rows_of(sim.simulate(replace(scenario, events=EVENTS), seconds=15, seed=1))
    hour = [with_desired(calm, calm)] * 12 + [with_desired(eventful, eventful)]
    print("\n| hour | events | the same | samples in another state | RMS: calm | eventful |")
    for count in range(1, hours + 1):
        pairs = [[loop.run(*log) for loop in loops] for log in hour]  # the clock restarts each time
        double, single = np.hstack([[run.state for run in pair] for pair in pairs])
        # Whether a turning joint was still for just long enough to be resting is no event.
        told = [events(np.where(x == RESTING, LEARNING, x)) for x in (double, single)]
        ratios = [f"{rms(b.residual) / rms(a.residual) - 1:.3%}" for a, b in pairs[-2:]]
        cells = count, len(told[0]), told[0] == told[1], (double != single).sum(), *ratios
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--rate", type=float, default=200, help="of the day's samples [Hz]")
    parser.add_argument("--mishaps", type=int, default=40)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.mishaps:
            table(args.data, args.mishaps, Path(scratch))
        if args.hours:
            day(args.hours, args.rate, Path(scratch))
