"""The longest `step` of each learner over its median, by each step's least time over several runs.

python benchmarks/longest_step.py [NAME..] runs only the learners whose names hold one of these.
"""

import copy
import gc
import sys
import time
from functools import partial

import numpy as np

import edgeelm
import edgeelm_sim
from edgeelm import timing

ROWS, RUNS = 7000, 7


def eventful(n_inputs, n_outputs):
    """From rest, with a range that grows early and late, a leap that the gate holds, and a rest."""
    rng, k = np.random.default_rng(0), np.arange(ROWS)[:, None]
    X = np.sin(np.minimum(k, 6300) * rng.uniform(0.005, 0.05, n_inputs))
    X[4300:, 0] *= 5
    Y = np.sin(X @ rng.normal(0, 0.3, (n_inputs, n_outputs))) + rng.normal(0, 0.01, (ROWS, 1))
    Y[5500:] += 500
    return X, Y


def learners():
    """Names, each with a call that makes a model, and the rows for its `step`."""
    X, Y = eventful(timing.N_INPUTS, timing.N_OUTPUTS)
    shape, rows = (timing.N_INPUTS, timing.N_OUTPUTS), list(zip(X, Y, strict=True))
    for features in 64, 128, 256, 1024:
        for memory in None, 1000:
            model = partial(edgeelm.OSELM, *shape, features - shape[0] - 1, memory=memory)
            yield f"`OSELM`, {features} features, `memory={memory}`", model, rows
    yield "`RLS`", partial(edgeelm.RLS, *shape, memory=1000), rows
    fitted = edgeelm.BELM(*shape, memory=1000).fit(X[:2000], Y[:2000])
    yield "`BELM`, fitted", partial(copy.deepcopy, fitted), rows
    U, Y = eventful(2, 2)
    rows = list(zip(U, Y, strict=True))
    yield "`NARX`", partial(edgeelm.NARX, 2, 2), rows
    fitted = edgeelm.NARX(2, 2, lags=3).fit(U[:1000], Y[:1000])
    yield "`NARX`, fitted", partial(copy.deepcopy, fitted), rows


def servos():
    """Growth is off: `arm_speed.py` times a refit's start and swap."""
    run = edgeelm_sim.simulate(edgeelm_sim.Scenario("arm6", rate=100), seconds=40)
    columns = run.t, run.q, run.q + run.tau / (20 * run.tau.std(axis=0))
    fitted = edgeelm.ServoModel(6, edgeelm_sim.robot_path("arm6"), grow=False)
    fitted.fit(*(x[:2000] for x in columns))
    rows = list(zip(run.t.tolist(), *columns[1:], strict=True))[2000:]
    yield "`ServoModel`, fitted", partial(copy.deepcopy, fitted), rows


def least_times(make, rows):
    least, clock = np.full(len(rows), np.inf), time.perf_counter_ns
    for _ in range(RUNS):
        taken, step = [0] * len(rows), make().step
        for index, row in enumerate(rows):
            start = clock()
            step(*row)
            taken[index] = clock() - start
        least = np.minimum(least, np.array(taken) / 1e3)
    return least


if __name__ == "__main__":
    gc.disable()
    print("| us | Median | Longest | Ratio | At step | First |\n" + "|---" * 6 + "|")
    for name, make, rows in (case for cases in (learners, servos) for case in cases()):
        if not sys.argv[1:] or any(part in name for part in sys.argv[1:]):
            first, *times = least_times(make, rows)
            median, longest, place = np.median(times), max(times), 2 + np.argmax(times)
            ratio = f"{longest / median:.1f}x"
            print(f"| {name} | {median:.1f} | {longest:.1f} | {ratio} | {place} | {first:.1f} |")
            gc.collect()
