"""The fault campaign: seeded mishaps, written into simulated and real logs.

A model is fitted to one log and streams another, with pushes and payloads in it. Each sequence
gives a copy of it one mishap. Five seconds after that has ended, the copy's frozen error on a
held-out log is compared with that of the model that never met it. The real arms need EDGEELM_DATA.
"""

import argparse
import copy
import functools
import itertools
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import edgeelm
import edgeelm_sim as sim
from edgeelm.logs import read_joints
from edgeelm_sim.mishaps import Mishap, Rows

SIMULATED = "arm2", "arm6", "arm6/worn"
REAL = "ur10e", "wam", "baxter"
RATE = 500  # [Hz]
LONGEST, AFTER = 60, 5  # [s]
PAYLOADS = (20, 1.5), (44, 0.0), (70, 1.5), (90, 0.0)  # [s] and [kg]
BOUND = 1.2


class Logs(NamedTuple):
    robot: Path
    train: Rows
    stream: Rows
    tests: dict[float, Rows]  # for each payload
    payloads: tuple[tuple[float, float], ...] = ()


def simulate(name, motion, events, seed):
    robot, _, variant = name.partition("/")
    scenario = sim.Scenario(robot, rate=RATE, motion=motion, events=events)
    log = sim.simulate(sim.variant(scenario, variant) if variant else scenario, seed=seed)
    return Rows(log.t, log.q, log.tau, log.qd)


@functools.cache
def logs_of(name):
    if name in REAL:
        folder = Path(os.environ["EDGEELM_DATA"], name)
        logs = (read_joints(folder / f"{part}.csv.gz") for part in ("train", "test"))
        train, test = (Rows(log.t, log.q, log.tau, log.qd) for log in logs)
        cut = len(train.t) * 2 // 5
        parts = train.between(0, cut), train.between(cut, len(train.t))
        return Logs(folder / "robot.urdf", *parts, {0.0: test})
    mixed = [sim.Motion("wander", 45), sim.Motion("point_to_point", 15)]
    events = [sim.Payload(at=at, kg=kg) for at, kg in PAYLOADS]
    events += [sim.Push(at=7, every=13, force=15), sim.Push(at=55, force=25, seconds=4)]
    tests = {
        kg: simulate(name, [sim.Motion("wander", 12)], [sim.Payload(at=0, kg=kg)], 2)
        for kg in {kg for _, kg in PAYLOADS}
    }
    stream = simulate(name, [*mixed, sim.Motion("wander", 70)], events, 1)
    robot = sim.robot_path(name.partition("/")[0])
    return Logs(robot, simulate(name, mixed, [], 0), stream, tests, PAYLOADS)


def fitted(name, has_file, dtype, grow):
    logs = logs_of(name)
    robot = logs.robot if has_file else None
    return edgeelm.ArmModel(logs.train.q.shape[1], robot, dtype=dtype, grow=grow).fit(*logs.train)


def frozen_error(model, log, shift=0.0):
    return np.sqrt(np.nanmean((model.predict(log.t, log.q + shift, log.qd) - log.tau) ** 2))


class Setting:
    """One arm and model, with a copy of the undisturbed run at each second."""

    def __init__(self, name, has_file, dtype, grow):
        self.label = f"{name}, {'with' if has_file else 'no'} file, {dtype}{', refits' * grow}"
        self.logs, model = logs_of(name), fitted(name, has_file, dtype, grow)
        self.second = round(1 / np.median(np.diff(self.logs.stream.t)))  # in rows
        self.clean = []
        for start in range(0, len(self.logs.stream.t) + 1, self.second):
            self.clean.append(copy.deepcopy(model))
            if start + self.second <= len(self.logs.stream.t):
                model.partial_fit(*self.logs.stream.between(start, start + self.second))

    def error(self, model, second, shift=0.0):
        kg = [0.0, *(kg for at, kg in self.logs.payloads if at < second)][-1]
        return frozen_error(model, self.logs.tests[kg], shift)

    def is_new_load(self, second):
        """Whether a load has only just come or gone, and so would be judged, not the fault."""
        return any(at < second <= at + AFTER for at, _ in self.logs.payloads)

    def draw(self, seed):
        """A mishap, its first row, and the second at which it is judged."""
        rng, stream = np.random.default_rng(seed), self.logs.stream
        mishap = Mishap.drawn(rng, stream.q.shape[1], LONGEST * self.second)
        rows = 0 if mishap.kind in ("brake", "rehoming") else mishap.rows
        rows += self.second * AFTER
        ends = np.arange(-(-rows // self.second), len(self.clean))
        end = int(rng.choice([end for end in ends if not self.is_new_load(end)]))
        return mishap, end * self.second - rows, end, rng

    def run(self, seed):
        """The mishap, and the frozen error after it over the error without it.

        One that misses the bound streams on, and the third value is how long it takes to meet it.
        """
        (mishap, first, end, rng), stream = self.draw(seed), self.logs.stream
        model = copy.deepcopy(self.clean[first // self.second])
        if first % self.second:
            model.partial_fit(*stream.between(first - first % self.second, first))
        model.partial_fit(*mishap.inject(stream.between(first, end * self.second), stream, rng))
        shift, ratios = mishap.shift(model.n_joints), []
        for second in range(end, len(self.clean)):
            ratios.append(self.error(model, second, shift) / self.error(self.clean[second], second))
            if ratios[-1] <= BOUND and not self.is_new_load(second):
                return mishap, ratios[0], AFTER + second - end
            t, q, tau, qd = stream.between(second * self.second, (second + 1) * self.second)
            if len(t):
                model.partial_fit(t, q + shift, tau, qd)
        return mishap, ratios[0], np.inf


def changes():
    """Real changes of `arm6`: frozen error over that of a model of the arm as it now is."""
    logs, wander = logs_of("arm6"), [sim.Motion("wander", 60)]
    worn = [sim.Drift(at=0, friction=1.3)]
    stream, test = simulate("arm6", wander, worn, 1), simulate("arm6", wander, worn, 2)
    sound, shift = simulate("arm6", [sim.Motion("wander", 31)], [], 1), 0.1 * np.eye(6)[1]
    print("| Change | File | At once | After 10 s | 30 s |\n|---|---|---|---|---|")
    for has_file in True, False:
        old = fitted("arm6", has_file, "float64", False)
        best = frozen_error(copy.deepcopy(old).fit(*stream), test)
        cases = [("30% more friction", copy.deepcopy(old), stream, test, 0.0, best)]
        for name, pause in ("in a run", 0), ("between runs", 100):
            model, rest = copy.deepcopy(old), sound.between(RATE, 31 * RATE)
            model.partial_fit(*sound.between(0, RATE))
            rest = rest._replace(t=rest.t + pause, q=rest.q + shift)
            best = frozen_error(old, logs.tests[0.0])
            cases.append((f"Re-homed by 0.1 rad {name}", model, rest, logs.tests[0.0], shift, best))
        for name, model, log, held_out, moved, best in cases:
            errors = [frozen_error(model, held_out, moved)]
            for start, end in itertools.pairwise((0, 10 * RATE, 30 * RATE)):
                model.partial_fit(*log.between(start, end))
                errors.append(frozen_error(model, held_out, moved))
            figures = " | ".join(f"{error / best:.2f}" for error in errors)
            print(f"| {name} | {'yes' if has_file else 'no'} | {figures} |", flush=True)


def settings(arms, refits):
    """With the robot file and without. The precisions swap from one arm to the next."""
    for (index, name), has_file in itertools.product(enumerate(arms), (True, False)):
        dtype = ("float64", "float32")[(index + has_file) % 2]
        yield Setting(name, has_file, dtype, refits)


def main(arms, each, refits, seed):
    by_arm, by_kind, seeds = defaultdict(list), defaultdict(list), itertools.count(seed)
    for setting in settings(arms, refits):
        for number in itertools.islice(seeds, each):
            mishap, ratio, seconds = setting.run(number)
            by_arm[setting.label.split(",")[0]].append(ratio)
            by_kind[mishap.kind].append(ratio)
            if not ratio <= BOUND:
                case = f"{setting.label}, seed {number}, {mishap}"
                print(f"{ratio:.2f}, and within the bound after {seconds} s: {case}", flush=True)
    print(f"\n| | Sequences | Median | 99% | Worst | Over {BOUND} |\n|---|---|---|---|---|---|")
    for name, ratios in (by_arm | by_kind | {"all": [*itertools.chain(*by_arm.values())]}).items():
        figures = " | ".join(f"{ratio:.2f}" for ratio in np.quantile(ratios, [0.5, 0.99, 1]))
        print(f"| {name} | {len(ratios)} | {figures} | {np.sum(np.array(ratios) > BOUND)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    available = SIMULATED + REAL * ("EDGEELM_DATA" in os.environ)
    parser.add_argument("--arms", nargs="+", choices=SIMULATED + REAL, default=available)
    parser.add_argument("--each", type=int, default=84, help="sequences for each arm and model")
    parser.add_argument("--refits", action="store_true", help="refit in the background, slowly")
    parser.add_argument("--seed", type=int, default=0, help="of the first sequence")
    parser.add_argument("--changes", action="store_true", help="follow real changes instead")
    arguments = vars(parser.parse_args())
    if arguments.pop("changes"):
        changes()
    else:
        main(**arguments)
