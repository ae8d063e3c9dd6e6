"""The day of day.toml, replayed: minutes for each seed, where soak.py takes an hour in closed loop.

A few hours are simulated once, with their pushes and payloads. Each seed plays them in an order of
its own, adds the day's growth of friction, and writes the fault campaign's mishaps into them.
"""

import argparse
import functools
from dataclasses import replace
from pathlib import Path

import numpy as np

import edgeelm
import edgeelm_sim as sim
from edgeelm_sim.mishaps import Mishap, Rows

SIMULATED_RATE, RATE, HOUR, DISTINCT_HOURS = 200, 100, 3600, 4
GROWTH = 0.33  # of friction, over the day
SLOT, LONGEST = 180, 60  # one mishap in each slot [s]
PLAN = sim.load_scenario(Path(__file__).with_name("day.toml"))


@functools.cache
def simulated(seed, is_test=False):
    events = [event for event in PLAN.events if isinstance(event, sim.Payload | sim.Push)]
    scenario = replace(PLAN, rate=SIMULATED_RATE, seconds=HOUR, events=events)
    if is_test:
        scenario = replace(scenario, seconds=30, events=[])
    scenario = replace(scenario, physics=replace(scenario.physics, warm_drop=0.0))
    log = sim.simulate(scenario, seed=seed)
    return Rows(*(x[:: SIMULATED_RATE // RATE] for x in (log.t, log.q, log.tau, log.qd)))


@functools.cache
def friction():
    """Each joint's Coulomb and viscous coefficient."""
    arm = sim.Simulation(PLAN).arm
    return arm.coulomb, arm.viscous


def worn(log, hours):
    """The log with the friction that has been added by these hours of the day."""
    coulomb, viscous = friction()
    added = coulomb * np.tanh(log.qd / 0.01) + viscous * log.qd
    return log._replace(tau=log.tau + GROWTH * np.reshape(hours, (-1, 1)) / 24 * added)


def frozen_error(model, hours):
    t, q, tau, qd = worn(simulated(99, is_test=True), hours)
    return np.sqrt(np.mean((model.predict(t, q, qd) - tau) ** 2))


def day(seed, hours):
    rng = np.random.default_rng(seed)
    models = (
        edgeelm.ArmModel(6, sim.robot_path("arm6"), seed=seed),
        edgeelm.ArmModel(6, dtype="float32", seed=seed),
    )
    errors = []
    for hour in range(hours):
        log = simulated(int(rng.integers(DISTINCT_HOURS)))
        log = worn(log, hour + log.t / HOUR)
        log = log._replace(t=log.t + hour * HOUR)
        for start in range(0, len(log.t), SLOT * RATE):
            first = start + RATE * int(rng.integers(30, SLOT - LONGEST - 5))
            mishap, rest = (
                Mishap.drawn(rng, 6, LONGEST * RATE),
                log.between(first, start + SLOT * RATE),
            )
            if mishap.kind != "rehoming":  # which would last for the rest of the day
                rest = mishap.inject(rest, log, rng)
            for model in models:
                model.partial_fit(*log.between(start, first)).partial_fit(*rest)
        errors.append([frozen_error(model, hour + 1) for model in models])
        print(seed, hour + 1, *(f"{error:.4f}" for error in errors[-1]), sep=",", flush=True)
    return np.array(errors)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--hours", type=int, default=24)
    arguments = parser.parse_args()
    print("seed,hour,float64 with the file [Nm],float32 without [Nm]")
    for seed in arguments.seeds:
        errors = day(seed, arguments.hours)
        print(f"# worst hour over the second: {(errors[1:] / errors[1]).max(axis=0).round(2)}")
