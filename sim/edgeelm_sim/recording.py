"""Whole jobs: a log to learn from, and an excitation trajectory to run on a real arm."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgeelm.errors import InputError
from edgeelm_sim.arm import Arm, per_joint
from edgeelm_sim.controllers import ComputedTorque
from edgeelm_sim.excitation import excitation_loops
from edgeelm_sim.planning.clearance import Clearance, Surroundings
from edgeelm_sim.planning.free_space import (
    approach,
    clear_paths,
    free_bounds,
    room,
    sample,
    through,
)
from edgeelm_sim.scenario_file import load_scenario
from edgeelm_sim.settings import PerJoint, Scenario
from edgeelm_sim.simulation import Simulation, random_streams

MAX_ROWS = 5_000_000


@dataclass(frozen=True)
class Recording:
    """Time (rows,) from zero, and signals (rows, n) in SI units, or None where there are none.

    Attributes:
        notes: What the user should know, such as masses that had to be made up.
    """

    t: np.ndarray
    q: np.ndarray
    qd: np.ndarray
    qdd: np.ndarray | None
    tau: np.ndarray | None
    joint_names: tuple[str, ...]
    notes: tuple[str, ...]


def simulate(
    robot_or_scenario: str | os.PathLike[str] | Scenario,
    *,
    seconds: float | None = None,
    seed: int = 0,
    progress: Callable[[float], object] | None = None,
) -> Recording:
    """Drive an arm by computed torque, and return what its sensors measured.

    Args:
        robot_or_scenario: A built-in name, a URDF or MJCF file, a scenario file or a `Scenario`.
        seconds: By default the scenario's duration, which for a bare robot is 60 s.
        seed: Another seed gives another path and other noise on the same arm.
        progress: Called after each simulated second with the share done, up to 1.
    """
    simulation = Simulation(robot_or_scenario, seed=seed)
    total = _row_count(simulation.scenario, seconds)
    rows, kept, done, saturated = np.empty((total, len(simulation.measured.row))), 0, 0, 0
    for trace in simulation.chunks(ComputedTorque(simulation), seconds):
        arrived = trace.measured[trace.fresh]
        rows[kept : kept + len(arrived)] = arrived
        kept, done = kept + len(arrived), done + len(trace.t)
        saturated += (np.abs(trace.command) > simulation.arm.torque_limit).any(axis=1).sum()
        if progress is not None:
            progress(done / total)
    notes = list(simulation.arm.notes)
    if saturated > 0.01 * total:
        notes.append(
            f"A drive was at its torque limit {saturated / total:.0%} of the time, so the arm left "
            "its path. Lighten the payload, slow the motion or raise torque_limit."
        )
    q, qd, tau = np.split(rows[:kept, 1:], 3, axis=1)
    t = rows[:kept, 0] - rows[0, 0]
    return Recording(t, q, qd, None, tau, simulation.arm.names, tuple(notes))


def excite(
    robot_or_scenario: str | os.PathLike[str] | Scenario,
    *,
    seconds: float = 20.0,
    seed: int = 0,
    surroundings: Surroundings | None = None,
    start: PerJoint = None,
) -> Recording:
    """Plan a trajectory for identification, within the scenario's limits and at its rate.

    It keeps clear of the arm itself and of its `surroundings`, by default the mounting plane. It
    starts and ends at rest: at `start`, by a slow way there and back that adds to `seconds`, or
    else in the middle of the range that it covers.
    """
    scenario = load_scenario(robot_or_scenario)
    seconds, arm = _row_count(scenario, seconds) / scenario.rate, Arm(scenario)
    rng, clearance = random_streams(seed)[0], Clearance(arm, surroundings)
    bounds = free_bounds(clearance, arm.bounds, room(arm, scenario.limits))
    moves = clear_paths(clearance, list(excitation_loops(seconds, arm, bounds, rng)), bounds.home)
    if start is not None:
        way = approach(clearance, per_joint("start", start, bounds.home), bounds.home)
        moves = [*through(way, bounds), *moves, *through(way[::-1], bounds)]
    t, (q, qd, qdd) = sample(moves, 1 / scenario.rate)
    return Recording(t, q, qd, qdd, None, arm.names, tuple(clearance.notes))


def _row_count(scenario: Scenario, seconds: float | None) -> int:
    rows = scenario.ticks(seconds)
    if rows > MAX_ROWS:
        most = MAX_ROWS / scenario.rate
        raise InputError(f"That is over {MAX_ROWS:,} rows. Ask for {most:g} seconds or fewer.")
    return rows
