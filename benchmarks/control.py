"""Closed-loop tracking beside tuned rivals, on every plant; and faults, payloads and hand-guiding.

Every controller has the same PD gains and the same minute to learn, and is then scored on new
paths. Name parts to run only those; all of them take about 12 minutes of CPU time. The second
plant needs EDGEELM_DATA.
"""

import argparse
import copy
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from mujoco_plant import MujocoPlant, MujocoTrueModel

import edgeelm
import edgeelm_sim as sim

LEARNING, TEST = 60, 15  # seconds of each, the test once smooth and once stop-and-go
MOTION = [
    *[sim.Motion("wander", 20.0), sim.Motion("point_to_point", 10.0)] * 2,
    *(sim.Motion("wander", TEST), sim.Motion("point_to_point", TEST)),
]
INTEGRAL = 0.5  # edgeelm's, where it has one
SEED, TUNING_SEED = 1, 0
VENDOR_FILES = {"UR10e": "ur10e/vendor.xml", "TX40": "tx40/robot.urdf"}

Build = Callable[[sim.Simulation], sim.Controller]


def learning(
    simulation: sim.Simulation, model: edgeelm.ArmModel | None = None, *, integral: float = 0.0
) -> sim.Learning:
    """A learner that waits for its refits, so that a busy machine changes nothing."""
    controller = sim.Learning(simulation, model, integral=integral)
    controller.model.postpone_growth(lambda running: False)
    return controller


def header(title: str, columns: Sequence[str]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")


def row(name: str, cells: Iterable[object]) -> None:
    def text(cell: object) -> str:
        if isinstance(cell, str | int):
            return str(cell)
        return ", ".join(f"{x:.{3 if x < 0.3 else 2}f}" for x in np.atleast_1d(cell))

    print(f"| {name} | {' | '.join(map(text, cells))} |", flush=True)


def score(start: Callable[[], sim.Simulation], build: Build) -> np.ndarray:
    """RMS errors [mrad]: the motors', then the links'; each smooth, then stop-and-go."""
    simulation = start()
    trace = simulation.run(build(simulation))
    tests = (LEARNING, LEARNING + TEST), (LEARNING + TEST, np.inf)
    return 1e3 * np.array([[trace.rms_error(*t, motor=m) for t in tests] for m in (True, False)])


def log_of(start: Callable[[], sim.Simulation]) -> sim.Trace:
    simulation = start()
    return simulation.run(sim.ComputedTorque(simulation), LEARNING)


def plants() -> Iterator[tuple[str, Callable[[], sim.Simulation], Build]]:
    """Each plant's name, how to start it, and its own model."""
    scenarios = {robot: sim.Scenario(robot, motion=MOTION) for robot in ("arm2", "arm6", "arm7")}
    scenarios |= {name: sim.variant(scenarios["arm6"], name) for name in sim.VARIANTS}
    for name, scenario in scenarios.items():
        yield name, partial(sim.Simulation, scenario, seed=SEED), sim.TrueModel
    for name, file in VENDOR_FILES.items() if "EDGEELM_DATA" in os.environ else ():
        scenario = sim.Scenario(str(Path(os.environ["EDGEELM_DATA"], file)), motion=MOTION)
        yield name, partial(sim.Simulation, scenario, seed=SEED, plant=MujocoPlant), MujocoTrueModel


def tracking(only: Sequence[str]) -> None:
    names = ["PID, gravity", "least squares", "with PID", "Slotine-Li", "with PID", "own model"]
    ratios = ["over own model", "over best rival", "the same at the links"]
    header("RMS error [mrad]: smooth, stop-and-go", [*names, "edgeelm", "with PID", *ratios])
    for name, start, own_model in plants():
        if only and name not in only:
            continue
        tried = [(rival, score(start, build)) for rival, build in sim.tuned_rivals(log_of(start))]
        by_rival = itertools.groupby(tried, lambda pair: pair[0])
        rivals = [np.min([errors for _, errors in group], axis=0) for _, group in by_rival]
        own = score(start, own_model)
        ours = [score(start, partial(learning, integral=i)) for i in (0.0, INTEGRAL)]
        over_best = np.min(ours, axis=0) / np.min(rivals, axis=0)
        row(name, [*(each[0] for each in (*rivals, own, *ours)), ours[0][0] / own[0], *over_best])


def tuning(_: Sequence[str]) -> None:
    start = partial(sim.Simulation, sim.Scenario("arm6", motion=MOTION), seed=TUNING_SEED)
    least_squares = partial(sim.LeastSquares, log=log_of(start))
    grids = [
        ("PID", sim.GravityPD, {"integral": (0.5, 1.0, 1.3)}),
        ("least squares", least_squares, {"friction_speed": (5e-4, 0.002, 0.01)}),
        ("least squares", least_squares, {"integral": (0.25, 0.5, 1.0)}),
        (
            "Slotine-Li",
            partial(sim.SlotineLi, friction_speed=0.002),
            {"rate": (7, 10, 14, 20), "integral": (0.0, 0.25, 0.5)},
        ),
        ("edgeelm", learning, {"integral": (0.25, 0.5, 1.0)}),
    ]
    header("controller", ["settings", "RMS error [mrad]: smooth, stop-and-go"])
    for name, build, grid in grids:
        for values in itertools.product(*grid.values()):
            settings = dict(zip(grid, values, strict=True))
            row(name, [str(settings), score(start, partial(build, **settings))[0]])


def trained(scenario: sim.Scenario, has_file: bool = True) -> sim.Learning:
    simulation = sim.Simulation(scenario, seed=SEED)
    model = edgeelm.ArmModel(len(simulation.arm.names), simulation.arm.path if has_file else None)
    controller = learning(simulation, model)
    simulation.run(controller, LEARNING)
    return controller


def resumed(
    learned: sim.Learning, simulation: sim.Simulation, integral: float = 0.0
) -> sim.Learning:
    """A copy of a controller's model and compensator, on another run."""
    model, compensator = copy.deepcopy((learned.model, learned.compensator))
    controller = learning(simulation, model, integral=integral)
    controller.compensator = compensator
    return controller


def mishaps(at: float, seconds: float) -> dict[str, sim.settings.Event]:
    """The faults reach the feedback too, and the brakes close while the path goes on."""
    fault = partial(sim.Fault, at=at, seconds=seconds)
    return {
        "one torque stuck": fault(kind="stuck", joint=2),
        "one torque an error code": fault(kind="value", joint=3, size=32767),
        "all torques zero": fault(kind="value", size=0),
        "one torque clipped": fault(kind="clipped", joint=2, size=20),
        "one torque drifting by 1 Nm/s": fault(kind="drifting", joint=2, size=1),
        "all torques drifting by 0.2 Nm/s": fault(kind="drifting", size=0.2),
        "all torques off by 3 Nm": fault(kind="offset", size=3),
        "one position stuck": fault(kind="stuck", signal="q", joint=5),
        "one position drifting by 10 mrad/s": fault(
            kind="drifting", signal="q", joint=2, size=0.01
        ),
        "one encoder re-homed by 0.1 rad": fault(kind="offset", signal="q", joint=3, size=0.1),
        "one speed zero": fault(kind="value", signal="qd", joint=1, size=0),
        "all speeds clipped": fault(kind="clipped", signal="qd", size=0.5),
        "all positions NaN": fault(kind="nan", signal="q"),
        "no samples": fault(kind="dropout"),
        "brakes": sim.Brake(at=at, seconds=seconds),
        "a hard stop": sim.HardStop(at=at, seconds=seconds, joint=2),
    }


def faults(_: Sequence[str]) -> None:
    """Two lengths of each fault, with and without the robot file; the worst of the four."""
    learners = [trained(sim.Scenario("arm6"), has_file) for has_file in (True, False)]
    ratios: dict[str, list[list[float]]] = {}
    for seed, (learned, seconds) in enumerate(itertools.product(learners, (0.5, 8.0)), 100):
        for name, event in mishaps(2.0, seconds).items():
            errors, end = [], 2.0 + seconds
            for build in partial(resumed, learned), sim.GravityPD:
                simulation = sim.Simulation(sim.Scenario("arm6", events=[event]), seed=seed)
                trace = simulation.run(build(simulation), end + 5)
                spans = (2.0, end), (end, end + 2), (end + 2, end + 5)
                errors.append([trace.rms_error(*span) for span in spans])
            ratios.setdefault(name, []).append(np.divide(*errors))
    header("error over that with no model", ["during", "the 2 s after", "the next 3 s"])
    for name, each in ratios.items():
        row(name, np.max(each, axis=0))


def payloads(_: Sequence[str]) -> None:
    header("error 2 to 4 s after picking up 2 kg, over that before", ["worst of three", "mean"])
    scenario = sim.Scenario("arm6", motion=MOTION, events=[sim.Payload(at=10, kg=2)])
    for has_file in True, False:
        learned, ratios = trained(sim.Scenario("arm6"), has_file), []
        for seed in range(100, 103):
            simulation = sim.Simulation(scenario, seed=seed)
            trace = simulation.run(resumed(learned, simulation), 14)
            ratios.append(trace.rms_error(12, motor=True) / trace.rms_error(2, 10, motor=True))
        row("with the robot file" if has_file else "without", [max(ratios), np.mean(ratios)])


def nudged(
    scenario: sim.Scenario, learned: sim.Learning, force: np.ndarray, guided: bool
) -> sim.Trace:
    """A second at rest, a push of 0.3 s, and the rest of 6 s."""
    simulation = sim.Simulation(replace(scenario, events=[sim.Push(at=1, force=force)]))
    controller, plant = resumed(learned, simulation), simulation.plant

    def guide(measured: sim.Measurement, desired: sim.Desired) -> np.ndarray:
        if measured.fresh:
            controller.model.step(measured.t, measured.q, measured.tau, measured.qd)
        return controller.compensator.guide(desired.t, measured.q, measured.qd)

    def exact_gravity(measured: sim.Measurement, _: sim.Desired) -> np.ndarray:
        firmware = controller.firmware_adds_gravity * controller.nominal.torque(measured.q)
        return plant.bodies.torque(measured.q) - firmware

    return simulation.run(guide if guided else exact_gravity, 6)


def guiding(only: Sequence[str]) -> None:
    columns = ["travel over that under exact gravity alone: least, most", "longest travel [rad]"]
    header("six nudges of 25 N", [*columns, "last to stop [s]", "drift untouched [mrad]"])
    for name in only or sim.VARIANTS:
        scenario = sim.variant("arm6", name)
        learned, results = trained(scenario), []
        for force in 25 * np.vstack([np.eye(3), -np.eye(3)]):
            ours, plain = (nudged(scenario, learned, force, guided) for guided in (True, False))
            far, usual = (
                np.linalg.norm(each.motor_q[-1] - each.motor_q[0]) for each in (ours, plain)
            )
            moving = np.abs(ours.motor_q - ours.motor_q[-1]).max(axis=1) > 1e-3
            drift = 1e3 * np.ptp(ours.motor_q[:1000], axis=0).max()
            results.append([far / usual, far, ours.t[moving].max(initial=1.3) - 1.3, drift])
        most = np.max(results, axis=0)
        row(name, [[np.min(results, axis=0)[0], most[0]], *most[1:]])


def main() -> None:
    parts = {
        "tracking": tracking,
        "tuning": tuning,
        "faults": faults,
        "payloads": payloads,
        "guiding": guiding,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--plants", nargs="+", default=(), help="only these, by name")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.plants)


if __name__ == "__main__":
    main()
