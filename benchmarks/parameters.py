"""Identified parameters against a simulated truth: `python benchmarks/parameters.py [N]`.

Each of N runs for each row has another build of the arm, another path and other noise.
"""

import sys
from dataclasses import replace

import numpy as np

import edgeelm
import edgeelm_sim as sim
from edgeelm.models.arm.estimates import estimate_parameters
from edgeelm.robot.base_parameters import base_parameters, brisk_motion, standard_regressor
from edgeelm_sim import drives as rows

CASES = [
    ("arm2", "gentle"),
    ("arm6", "gentle"),
    ("arm6", "sticking"),
    ("arm7", "sticking"),
    ("arm6", "worn"),
]
SECONDS, SHARP = 30, 0.02


def truth(plant, chain):
    """The plant's friction, and the base parameters that give MuJoCo's torques for it."""
    motion, base = brisk_motion(chain), base_parameters(chain)
    torque = np.array([plant.bodies.torque(*state).copy() for state in zip(*motion, strict=True)])
    torque += motion[2] * (plant.drives[rows.ROTOR] if plant.drives[rows.STIFFNESS].any() else 0)
    columns = standard_regressor(chain, *motion)[..., base.kept].reshape(torque.size, -1)
    values = dict(zip(base.names, np.linalg.lstsq(columns, torque.ravel())[0], strict=True))
    for symbol, row in ("FV", rows.VISCOUS), ("FC", rows.COULOMB):
        values |= {f"{symbol}{j + 1}": value for j, value in enumerate(plant.drives[row])}
    return values


def run(robot, variant, seed):
    """For each parameter: its truth, error and margin, and the error of the model's own value."""
    scenario = sim.variant(robot, variant)
    scenario = replace(scenario, physics=replace(scenario.physics, build=seed, warm_drop=0.0))
    log = sim.simulate(scenario, seconds=SECONDS, seed=seed)
    model = edgeelm.ArmModel(log.q.shape[1], sim.robot_path(robot)).fit(
        log.t, log.q, log.tau, log.qd
    )
    dynamics = model.dynamics
    true, base = (
        truth(sim.Simulation(scenario).plant, dynamics.chain),
        base_parameters(dynamics.chain),
    )
    standard = np.append(dynamics.inertia, dynamics.rotors.diagonal())
    own = dict(zip(base.names, base.grouping @ standard, strict=True))
    return [
        (true[name], value - true[name], margin, own.get(name, value) - true[name])
        for name, _, _, value, margin, *_ in estimate_parameters(model).parameters
        if name in true
    ]


if __name__ == "__main__":
    header = "Arm | Plant | Values | In their interval | Margin under 2% | Their worst | Model's"
    print(f"| {header} |\n" + "|---" * 7 + "|")
    for robot, variant in CASES:
        runs = [run(robot, variant, seed) for seed in range(int(*sys.argv[1:] or [4]))]
        true, error, margin, own = np.abs(np.concatenate(runs)).T
        sharp = margin < SHARP * true
        cells = [
            f"`{robot}`",
            variant,
            f"{len(true)}",
            f"{(error < margin).mean():.0%}",
            f"{sharp.mean():.0%}",
        ]
        cells += [f"{(each[sharp] / true[sharp]).max():.1%}" for each in (error, own)]
        print("| " + " | ".join(cells) + " |", flush=True)
