"""Closed-loop tracking beside tuned rivals, on every plant; and faults, payloads and hand-guiding.

Every controller has the same PD gains and the same minute to learn, and is then scored on new
paths. Name parts to run only those; all of them take about half an hour of CPU time. The second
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
ONSET, FAULT_ROUNDS = 1.5, {"arm2": 24, "arm6": 12}  # [s], and how often each fault is drawn
NUDGES = 10, 25  # [N]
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


def mishaps(rng: np.random.Generator, n_joints: int) -> dict[str, list[sim.settings.Event]]:
    """Each kind, of one random length, joint and size. The brakes close while the path goes on."""
    seconds = round(float(np.exp(rng.uniform(np.log(0.02), np.log(15)))), 2)
    joint = None if rng.random() < 0.3 else int(rng.integers(1, n_joints + 1))
    size = float(rng.choice([-1, 1]) * np.exp(rng.uniform(-1, 1)))
    when = {"at": ONSET, "seconds": seconds, "joint": joint}

    def false(signal: str, **sizes: float) -> list[sim.settings.Event]:
        return [sim.Fault(kind=k, signal=signal, size=size * s, **when) for k, s in sizes.items()]

    return {
        "Torques stuck, zero or clipped": false("tau", stuck=1, value=0, clipped=6),
        "Torques NaN, or an error code": false("tau", nan=1, value=32767),
        "Torques drifting or offset": false("tau", drifting=1, offset=3),
        "Positions stuck or offset": false("q", stuck=1, offset=0.03),
        "Positions drifting": false("q", drifting=0.01),
        "Speeds stuck, zero or clipped": false("qd", stuck=1, value=0, clipped=0.3),
        "Speeds drifting or offset": false("qd", drifting=0.05, offset=0.1),
        "No samples, or NaN motion": [*false("q", dropout=1, nan=1), *false("qd", nan=1)],
        "Brakes, or a hard stop": [sim.Brake(**when), sim.HardStop(**when)],
    }


def over_no_model(learned: sim.Learning, scenario: sim.Scenario, seed: int) -> np.ndarray:
    """The links' error over that with no model: during a fault, 2 s after, and the next 2 s."""
    end, errors = ONSET + max(scenario.events[0].seconds, 0.5), []
    for build in partial(resumed, learned), sim.GravityPD:
        simulation = sim.Simulation(scenario, seed=seed)
        trace = simulation.run(build(simulation, integral=INTEGRAL * (seed % 3 == 0)), end + 4)
        errors.append([trace.rms_error(*s) for s in itertools.pairwise((ONSET, end, end + 2, 99))])
    return np.divide(*errors)


def faults(only: Sequence[str]) -> None:
    """The feedback gets the false signals too. Every third loop is a PID."""
    for robot in only or FAULT_ROUNDS:
        plain, ratios, seeds = sim.Scenario(robot, rate=500), {}, itertools.count(100)
        learners = [trained(plain, has_file) for has_file in (True, False)]
        for turn in range(FAULT_ROUNDS.get(robot, 2)):
            learned, rng = learners[turn % 2], np.random.default_rng(turn)
            motion = [sim.Motion(("wander", "point_to_point")[turn // 2 % 2], 30)]
            for name, events in mishaps(rng, learned.model.n_joints).items():
                for event in events:
                    scenario = replace(plain, motion=motion, events=[event])
                    ratios.setdefault(name, []).append(
                        over_no_model(learned, scenario, next(seeds))
                    )
        header(robot, ["runs", "over 1.2", "worst: during", "the 2 s after", "the next 2 s"])
        for name, each in ratios.items():
            row(name, [len(each), int((np.max(each, axis=1) > 1.2).sum()), *np.max(each, axis=0)])


def payloads(only: Sequence[str]) -> None:
    columns = ["median [mrad]", "over the same path without it: median", "worst of eight"]
    header("error 2 to 4 s after picking up 2 kg", columns)
    for robot, has_file in itertools.product(only or ("arm6", "arm2"), (True, False)):
        learned, errors = trained(sim.Scenario(robot), has_file), []
        for seed, events in itertools.product(range(100, 108), ([sim.Payload(at=3, kg=2)], [])):
            simulation = sim.Simulation(sim.Scenario(robot, events=events), seed=seed)
            errors.append(simulation.run(resumed(learned, simulation), 7).rms_error(5, motor=True))
        ratios = np.divide(errors[::2], errors[1::2])
        name = f"{robot}, {'with' if has_file else 'without'} the robot file"
        row(name, [1e3 * np.median(errors[::2]), np.median(ratios), ratios.max()])


def loops(only: Sequence[str]) -> None:
    """Other rates, gains, delays and gears. Where the encoders are on the links, those count."""
    physics, sensing = sim.Physics, sim.Sensing
    on_links = {"sensing": sensing(encoder_side="link"), "bandwidth": 1.5}
    settings = {
        "100 Hz": {"rate": 100},
        "250 Hz": {"rate": 250},
        "100 Hz, samples 20 ms late": {"rate": 100, "sensing": sensing(delay=0.02)},
        "Samples 8 ms late": {"bandwidth": 1, "sensing": sensing(delay=0.008)},
        "A current loop of 15 ms": {"bandwidth": 2, "physics": physics(current_lag=0.015)},
        "Feedback of 1 Hz": {"bandwidth": 1},
        "Feedback of 12 Hz": {"rate": 1000, "bandwidth": 12},
        "Gears ten times as soft": {"physics": physics(elasticity=0.03)},
        "Encoders behind soft gears": on_links | {"physics": physics(elasticity=0.01)},
        "Encoders behind 4 mrad of play": on_links | {"physics": physics(backlash=0.004)},
        "12-bit encoders": {"sensing": sensing(encoder_step=1.5e-3, velocity_noise=0.03)},
    }
    header("RMS error [mrad]: smooth, stop-and-go", ["PD, gravity", "own model", "edgeelm"])
    for robot, (name, each) in itertools.product(only or ["arm2"], settings.items()):
        scenario = sim.Scenario(robot, motion=MOTION, **{"rate": 500} | each)
        start, side = partial(sim.Simulation, scenario, seed=SEED), scenario.sensing.encoder_side
        builds = sim.GravityPD, sim.TrueModel, learning
        row(f"{robot}: {name}", [score(start, build)[int(side == "link")] for build in builds])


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
    header("six nudges", [*columns, "last to stop [s]", "drift untouched [mrad]"])
    for name in only or ("arm2", "arm6", "arm7", *sim.VARIANTS):
        scenario = sim.variant("arm6", name) if name in sim.VARIANTS else sim.Scenario(name)
        learned = trained(scenario)
        for newtons in NUDGES:
            results = []
            for force in newtons * np.vstack([np.eye(3), -np.eye(3)]):
                ours, plain = (nudged(scenario, learned, force, guided) for guided in (True, False))
                far, usual = (
                    np.linalg.norm(each.motor_q[-1] - each.motor_q[0]) for each in (ours, plain)
                )
                if usual < 1e-3:  # friction holds it, or it is across a planar arm
                    continue
                moving = np.abs(ours.motor_q - ours.motor_q[-1]).max(axis=1) > 1e-3
                drift = 1e3 * np.ptp(ours.motor_q[:1000], axis=0).max()
                results.append([far / usual, far, ours.t[moving].max(initial=1.3) - 1.3, drift])
            most = np.max(results, axis=0)
            row(f"{name}, {newtons} N", [[np.min(results, axis=0)[0], most[0]], *most[1:]])


def main() -> None:
    parts = {
        "tracking": tracking,
        "tuning": tuning,
        "loops": loops,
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
