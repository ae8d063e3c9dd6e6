"""Whole jobs: a log to learn from, and an excitation trajectory to run on a real arm."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgeelm.errors import InputError
from edgeelm_sim.arm import Arm
from edgeelm_sim.controllers import ComputedTorque
from edgeelm_sim.path import Path
from edgeelm_sim.scenario_file import load_scenario
from edgeelm_sim.settings import Motion, Scenario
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
    robot_or_scenario: str | os.PathLike[str] | Scenario, *, seconds: float = 20.0, seed: int = 0
) -> Recording:
    """Plan a trajectory for identification, within the scenario's limits and at its rate.

    It starts and ends at rest in the middle of the limits. Nothing checks it for collisions.
    """
    scenario = load_scenario(robot_or_scenario)
    rows = _row_count(scenario, seconds)
    stretch, arm = Motion("excitation", rows / scenario.rate), Arm(scenario)
    t = np.arange(rows + 1) / scenario.rate
    for_path = random_streams(seed)[0]
    (q, qd, qdd), _ = Path(arm, [stretch, Motion("park", 1.0)], for_path).sample(t)
    return Recording(t, q, qd, qdd, None, arm.names, ())


def _row_count(scenario: Scenario, seconds: float | None) -> int:
    rows = scenario.ticks(seconds)
    if rows > MAX_ROWS:
        most = MAX_ROWS / scenario.rate
        raise InputError(f"That is over {MAX_ROWS:,} rows. Ask for {most:g} seconds or fewer.")
    return rows
