"""Contacts and external forces: on real recordings, and on the simulator's variants.

Name parts to run only those. `touch` and `free` need EDGEELM_DATA.
"""

import argparse
import copy
import functools
import os
from pathlib import Path

import numpy as np
import polars as pl

import edgeelm
import edgeelm_sim as sim
from edgeelm.logs import read_joints

DATA = Path(os.environ.get("EDGEELM_DATA", "."))
ARMS = "ur10e wam baxter panda lwr4 tiago tx40 dvrk_mtm double_pendulum xl330"
UR10E_PUSHES = (1.7, 2.7), (4.5, 5.7), (8.2, 9.3), (11.8, 13.0)  # model-labelled, from its torques
EARLY = 0.02  # a flag may come this much before the touch sensor's label [s]
MIXED = [sim.Motion("wander", 45), sim.Motion("point_to_point", 15)]


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def onsets(model, t, *signals):
    """The times at which the count of contacts rises, even if it is taken back later."""
    counts = [model.contacts]
    for sample in zip(t, *(x for x in signals if x is not None), strict=True):
        model.step(*sample)
        counts.append(model.contacts)
    return t[np.diff(counts) > 0]


def alarms(model, log, rows=50):
    """As `len(onsets)`, but quicker: no contact is taken back within so few rows."""
    counts = [model.contacts]
    for start in range(0, len(log[0]), rows):
        counts.append(model.partial_fit(*(x[start : start + rows] for x in log)).contacts)
    return np.diff(counts).clip(0).sum()


def real(name, part):
    log = read_joints(DATA / name / f"{part}.csv.gz")
    return log.t, log.q, log.tau, log.qd


def touch():
    table = pl.read_csv(DATA / "contacts/panda_touch.csv.gz")
    t, label = table["t"].to_numpy(), table["label"].to_numpy()
    signals = [table.select(pl.col(f"^{s}\\d$")).to_numpy() for s in ("q", "tau", "qd")]
    moved = edgeelm.ArmModel(7, DATA / "panda/robot.urdf").fit(*real("panda", "train"))
    row("Panda", "Touches", "Flagged", "False", "Median delay [ms]", "Longest")
    for name, model in ("a new model", edgeelm.ArmModel(7)), ("one that saw it move", moved):
        delays, touches, flags = [], 0, 0
        for run in np.split(np.arange(len(t)), np.flatnonzero(np.diff(t) < -1) + 1):
            found = onsets(copy.deepcopy(model), t[run], *(x[run] for x in signals))
            spans = t[run][np.flatnonzero(np.diff(label[run], prepend=0))].reshape(-1, 2)
            hits = [found[(start - EARLY <= found) & (found < end)] - start for start, end in spans]
            delays += [1e3 * hit[0] for hit in hits if len(hit)]
            touches, flags = touches + len(spans), flags + len(found)
        row(name, touches, len(delays), flags - len(delays), np.median(delays), max(delays))
    table = pl.read_csv(DATA / "contacts/ur10e_push.csv.gz", infer_schema_length=None)
    signals = [table.select(pl.col(f"^{s}\\d$")).to_numpy() for s in ("q", "tau", "qd")]
    moved = edgeelm.ArmModel(6, DATA / "ur10e/robot.urdf").fit(*real("ur10e", "train"))
    for name, model in ("a new model", edgeelm.ArmModel(6)), ("one that saw it move", moved):
        found = onsets(model, table["t"].to_numpy(), *signals)
        hits = sum(((start < found) & (found < end)).any() for start, end in UR10E_PUSHES)
        row(f"UR10e, {name}", len(UR10E_PUSHES), hits, len(found) - hits, "", "")


def free():
    row("Arm", "Minutes", "Alarms", "At [s]")
    for name in ARMS.split():
        logs, robot = [real(name, part) for part in ("train", "test")], DATA / name / "robot.urdf"
        model = edgeelm.ArmModel(logs[0][1].shape[1], robot if robot.exists() else None)
        model.postpone_growth(lambda running: False)  # or a busy machine would change the result
        found = np.concatenate([onsets(model, *log) for log in logs])
        row(name, model.core.elapsed / 60, len(found), found.round(2))


@functools.cache
def simulated(variant, motion, events=(), seed=1):
    scenario = sim.Scenario("arm6", motion=list(motion), events=list(events))
    log = sim.simulate(
        scenario if variant == "default" else sim.variant(scenario, variant), seed=seed
    )
    return log.t, log.q, log.tau, log.qd


@functools.cache
def _fitted(variant, has_file):
    robot = sim.robot_path("arm6") if has_file else None
    return edgeelm.ArmModel(6, robot, grow=False).fit(*simulated(variant, tuple(MIXED), seed=0))


def fitted(variant, has_file=True):
    return copy.deepcopy(_fitted(variant, has_file))


def pushes(variant, newtons, count=40):
    """The delay of each flag [s]; infinite for a push that is missed."""
    motion, events = (
        (sim.Motion("wander", 4 + 1.5 * count),),
        (sim.Push(at=3, every=1.5, force=newtons),),
    )
    found = np.append(onsets(fitted(variant), *simulated(variant, motion, events)), np.inf)
    starts = 3 + 1.5 * np.arange(count)
    delays = found[np.searchsorted(found, starts)] - starts
    return np.where(delays < 0.3, delays, np.inf)


def variants():
    row("Variant", "False alarms in 10 min", "10 N within 30 ms", "Least force for 95% [N]")
    for variant in "default", *sim.VARIANTS:
        false = alarms(fitted(variant), simulated(variant, (sim.Motion("point_to_point", 600),)))
        delays = pushes(variant, 10)
        stronger = (f for f in (15, 20, 30, 50) if np.isfinite(pushes(variant, f)).mean() >= 0.95)
        least = "10 or less" if np.isfinite(delays).mean() >= 0.95 else next(stronger, "over 50")
        row(variant, false, f"{np.mean(delays <= 0.03):.1%}", least)
        simulated.cache_clear()


def held():
    """The mean over the minute's last second, for a force along each of three axes."""
    row("Variant", "Motion", "Errors of 20 N [N]", "Sizes", "Uncertainties", "Held as one contact")
    for variant in "link_torque", "sticking", "default":
        for kind in "wander", "park":
            sizes, flagged = [], 0
            for force in (20.0, 0.0, 0.0), (0.0, -20.0, 0.0), (0.0, 0.0, -20.0):
                motion = sim.Motion("wander", 4), sim.Motion(kind, 63)
                log = simulated(variant, motion, (sim.Push(at=6, force=force, seconds=99),))
                cut = np.searchsorted(log[0], 65)
                model, readings = fitted(variant).partial_fit(*(x[:cut] for x in log)), []
                for sample in zip(*(x[cut : cut + 1000] for x in log), strict=True):
                    model.step(*sample)
                    readings.append(model.wrench[:3])
                reading = np.mean(readings, axis=0)
                vectors = reading - force, reading, model.wrench_uncertainty[:3]
                sizes.append(np.linalg.norm(vectors, axis=1))
                flagged += (model.state, model.contacts) == ("contact", 1)
            row(variant, kind, *np.transpose(sizes).round(1), f"{flagged} of 3")
        simulated.cache_clear()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (touch, free, variants, held)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        parts[name]()
        print()
