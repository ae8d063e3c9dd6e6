"""Closed-loop tracking, payloads, contacts, parking and speed, on the built-in arms.

A model learns from nothing for a minute in the loop. Each test then gives a copy of it a path that
it has never seen. Name parts to run only those; all of them take about 25 minutes of CPU time.
The `real` part needs EDGEELM_DATA.
"""

import argparse
import copy
import os
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import numpy as np

import edgeelm
import edgeelm_sim as sim
from edgeelm.logs import read_joints
from edgeelm.models.arm import refit, refit_process

ARMS = ("arm2", "arm6", "arm7")
CLASSICAL = (sim.GravityPD, sim.ComputedTorque, sim.SlotineLi, sim.TrueModel)
LEARNING, SETTLING, UNSEEN = 60, 3, 1000  # seconds, seconds, and added to the seed of a new path
HOUR = 3600
WANDER = [sim.Motion("wander", 60.0)]


class Run(NamedTuple):
    """One arm, seed and learner. Errors are RMS [mrad]."""

    worst_second: float  # error over that of GravityPD, while learning from nothing
    speed: float  # simulated over CPU time, for that minute
    frozen: float
    online: float
    recovery: float
    latencies: list[float]
    false_alarms: int


def grow_here(job: refit_process.RefitJob | None, finish=bool) -> Future:
    """Stands in for the worker process, with the same result, so that CPU time counts growth."""
    future, result = Future(), job and refit.grow(job)
    future.set_result(result and finish(result))
    return future


def each_second(simulation: sim.Simulation, controller: sim.Controller, seconds: int) -> np.ndarray:
    return np.array([1e3 * trace.rms_error() for trace in simulation.chunks(controller, seconds)])


def rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def restart(
    model: edgeelm.ArmModel, scenario: sim.Scenario, seed: int
) -> tuple[sim.Simulation, sim.Learning]:
    """A copy of the model on a new path, once its compensator has faded in."""
    simulation = sim.Simulation(scenario, seed=UNSEEN + seed)
    controller = sim.Learning(simulation, copy.deepcopy(model))
    simulation.run(controller, SETTLING)
    return simulation, controller


def classical(robot: str, kind: type, seed: int) -> float:
    """The adaptive controller has the same minute to learn, and goes on adapting."""
    simulation = sim.Simulation(robot, seed=UNSEEN + seed)
    controller = kind(simulation)
    if kind is sim.SlotineLi:
        sim.Simulation(robot, seed=seed).run(controller, LEARNING)
    return rms(each_second(simulation, controller, 30)[SETTLING:])


def recovery(model: edgeelm.ArmModel | None, robot: str, seed: int) -> float:
    """Error from 2 s to 4 s after picking up 2 kg, over that of the 10 s before."""
    scenario = sim.Scenario(robot, motion=WANDER, events=[sim.Payload(at=SETTLING + 10, kg=2)])
    if model is None:
        simulation = sim.Simulation(scenario, seed=UNSEEN + seed)
        errors = each_second(simulation, sim.TrueModel(simulation), SETTLING + 14)[SETTLING:]
    else:
        errors = each_second(*restart(model, scenario, seed), 14)
    return rms(errors[12:]) / rms(errors[:10])


def latencies(model: edgeelm.ArmModel, robot: str, seed: int) -> list[float]:
    """Seconds from each 10 N push, in a random direction, to a new contact; infinite for none."""
    simulation, controller = restart(model, sim.Scenario(robot), seed)
    model, found = controller.model, []
    for _ in range(27):
        start, before = simulation.desired.t + simulation.period, model.contacts
        simulation.schedule(sim.Push(at=start, force=10))
        found.append(np.inf)
        for _ in range(round(1 / simulation.period)):
            torque = controller(simulation.measured, simulation.desired)
            if model.contacts > before and found[-1] == np.inf:
                found[-1] = simulation.desired.t - start
            simulation.step(torque)
    return found


def from_nothing(robot: str, has_file: bool, seed: int) -> tuple[sim.Simulation, sim.Learning]:
    simulation = sim.Simulation(robot, seed=seed)
    model = edgeelm.ArmModel(len(simulation.arm.names), simulation.arm.path if has_file else None)
    return simulation, sim.Learning(simulation, model)


def learn(robot: str, has_file: bool, seed: int, plain: np.ndarray) -> Run:
    simulation, controller = from_nothing(robot, has_file, seed)
    model, start = controller.model, time.process_time()
    worst = (each_second(simulation, controller, LEARNING) / plain).max()
    speed = LEARNING / (time.process_time() - start)
    errors = []
    for tested in copy.deepcopy(model).freeze(), model:
        simulation, controller = restart(tested, sim.Scenario(robot), seed)
        errors.append(rms(each_second(simulation, controller, 30 - SETTLING)))
    alarms = controller.model.contacts
    tests = recovery(model, robot, seed), latencies(model, robot, seed)
    return Run(worst, speed, *errors, *tests, alarms)


def work(model: edgeelm.ArmModel, robot: str, seconds: int) -> tuple[int, float, float]:
    """False alarms, the share of seconds that were watched, and speed, on ever new paths."""
    simulation, controller = restart(model, sim.Scenario(robot), 100)
    start = time.process_time()
    watched = np.mean([controller.model.watching for _ in simulation.chunks(controller, seconds)])
    speed = seconds / (time.process_time() - start)
    return controller.model.contacts - model.contacts, float(watched), speed


def park(model: edgeelm.ArmModel, robot: str, seconds: int) -> tuple[float, int]:
    """Error of a move after parking over that of the same move before, and false alarms."""
    move = sim.Motion("wander", 5.0, seed=7)
    motion = [sim.Motion("wander", 10.0), move, sim.Motion("park", seconds), move]
    simulation, controller = restart(model, sim.Scenario(robot, motion=motion), 0)
    errors = each_second(simulation, controller, 20 + seconds - SETTLING)
    before = errors[10 - SETTLING :][:5]
    return rms(errors[-5:]) / rms(before), controller.model.contacts - model.contacts


def real_logs() -> None:
    header("false alarms", ["minutes", "with the robot file", "without"])
    for robot in sorted(Path(os.environ["EDGEELM_DATA"]).glob("*/robot.urdf")):
        logs = [read_joints(robot.with_name(f"{part}.csv.gz")) for part in ("train", "test")]
        counts = []
        for file in robot, None:
            model = edgeelm.ArmModel(len(logs[0].joint_names), file)
            for log in logs:
                model.partial_fit(log.t, log.q, log.tau, log.qd)
            counts.append(model.contacts)
        row(robot.parent.name, [f"{model.core.elapsed / 60:.1f}", *counts])


def header(title: str, columns: Sequence[str]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")


def row(name: str, cells: Iterable[object]) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {name} | {' | '.join(texts)} |", flush=True)


def short_tests() -> None:
    seeds = range(5)
    runs = {(robot, has_file): [] for robot in ARMS for has_file in (True, False)}
    for robot in ARMS:
        for seed in seeds:
            simulation = sim.Simulation(robot, seed=seed)
            plain = each_second(simulation, sim.GravityPD(simulation), LEARNING)
            for has_file in True, False:
                runs[robot, has_file].append(learn(robot, has_file, seed, plain))

    header("RMS error [mrad]", ARMS)
    for kind in CLASSICAL:
        errors = [np.mean([classical(robot, kind, seed) for seed in seeds]) for robot in ARMS]
        row(f"`{kind.__name__}`", errors)
    header("payload", ARMS)
    row("`TrueModel`", [np.mean([recovery(None, robot, s) for s in seeds]) for robot in ARMS])
    measures = {
        "learning on": lambda r: np.mean(r.online),
        "frozen": lambda r: np.mean(r.frozen),
        "worst second from nothing, over `GravityPD`": lambda r: max(r.worst_second),
        "payload, mean": lambda r: np.mean(r.recovery),
        "payload, worst": lambda r: max(r.recovery),
        "pushes flagged within 30 ms": lambda r: f"{np.mean(np.array(r.latencies) < 0.0305):.1%}",
        "median delay [ms]": lambda r: round(1e3 * np.median(r.latencies)),
        "false alarms in the first 90 s": lambda r: sum(r.false_alarms),
        "times real time, first minute": lambda r: f"{np.median(r.speed):.0f}",
    }
    for has_file in True, False:
        header("with the robot file" if has_file else "without", ARMS)
        for name, measure in measures.items():
            row(name, [measure(Run(*zip(*runs[robot, has_file], strict=True))) for robot in ARMS])


def trained() -> Iterable[tuple[str, edgeelm.ArmModel, str]]:
    for robot, has_file in zip(ARMS, (True, False, True), strict=True):
        simulation, controller = from_nothing(robot, has_file, 0)
        simulation.run(controller, LEARNING)
        yield f"`{robot}` with{'' if has_file else 'out'} the file", controller.model, robot


def hours_at_work() -> None:
    header("an hour at work", ["false alarms", "watched", "times real time"])
    for name, model, robot in trained():
        alarms, watched, speed = work(model, robot, HOUR)
        row(name, [alarms, f"{watched:.1%}", f"{speed:.0f}"])


def hours_parked() -> None:
    header("an hour parked", ["error after, over before", "false alarms"])
    for name, model, robot in trained():
        row(name, park(model, robot, HOUR))


def main() -> None:
    parts = {"short": short_tests, "work": hours_at_work, "park": hours_parked, "real": real_logs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts)
    default = [name for name in parts if name != "real" or "EDGEELM_DATA" in os.environ]
    refit_process.submit = grow_here
    for name in parser.parse_args().parts or default:
        parts[name]()


if __name__ == "__main__":
    main()
