"""Choose the identification's settings leaving one arm out. Needs EDGEELM_DATA and 15 minutes.

A value is judged on training logs alone: fit the first 70% of each, and score the rest. Each arm
then gets the values that were best on the other nine, and only then is its test log read.
"""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from arm_accuracy import score
from arm_logs import ARMS, fit, print_table, read, remembered, robot_file
from arm_rivals import rival_scores

from edgeelm.models.arm import refit
from edgeelm.models.arm.identification import node_selection, physical_fit, regression, validation

# Each setting's module, where the search starts, and the values tried from there.
SETTINGS = {
    "_TOLERATED": (physical_fit, 0.004, [0.0008, 0.02]),
    "_NEEDED": (physical_fit, 0.05, [0.02, 0.12]),
    "_WEAKEST": (physical_fit, 0.3, [0.1, 1.0]),
    "_MIMICKED": (physical_fit, 0.2, [0.05, 0.5]),
    "_PROFILE_SIZE": (regression, 3.0, [1.0, 9.0]),
    "_SPARSE": (regression, 0.2, [0.07, 0.6]),
    "_STRETCHES": (validation, 1, [2, 4]),
    "_CHANCE": (node_selection, 1.0, [0.0, 2.0]),
    "_BASE_RIDGE": (node_selection, 1e-4, [1e-5, 1e-3]),
    "_GROWN_RIDGE": (node_selection, 0.01, [0.003, 0.03]),
}


def fitted(log, arm, values):
    with ExitStack() as stack:
        for name, (module, start, _) in SETTINGS.items():
            stack.enter_context(patch.object(module, name, values.get(name, start)))
        return fit(log, robot_file(arm))


def rows_of(log, rows):
    signals = {name: getattr(log, name) for name in ("t", "q", "qd", "qdd", "tau")}
    return replace(log, **{name: x[rows] for name, x in signals.items() if x is not None})


def rises_on(arm):
    """For each setting, the log of each other value's error over the starting value's."""
    log, known, choose = read(arm, "train"), {}, refit.choose_geometry
    cut = int(0.7 * len(log.t))
    early, late = rows_of(log, slice(cut)), rows_of(log, slice(cut, None))

    def chosen_once(rows, *rest):  # no setting here bears on it
        if (key := rows.tobytes()) not in known:
            known[key] = choose(rows, *rest)
        return known[key]

    with patch.object(refit, "choose_geometry", chosen_once):
        start = score(fitted(early, arm, {}), late)
        return {
            name: [np.log(score(fitted(early, arm, {name: v}), late) / start) for v in values]
            for name, (*_, values) in SETTINGS.items()
        }


def main():
    errors, rows, ratios = {arm: rises_on(arm) for arm in ARMS}, [], []
    for arm, title in ARMS.items():
        values = {}
        for name, (*_, others) in SETTINGS.items():
            rise = np.mean([errors[other][name] for other in ARMS if other != arm], axis=0)
            if rise.min() < 0:
                values[name] = others[rise.argmin()]
        log, test = read(arm, "train"), read(arm, "test")
        best = min(remembered(rival_scores, arm).values())
        ratios.append([score(fitted(log, arm, each), test) / best for each in (values, {})])
        rows.append([title, *(f"{ratio:.2f}" for ratio in ratios[-1]), str(values)])
    means = np.exp(np.log(ratios).mean(axis=0))
    rows.append(["geometric mean", *(f"{mean:.2f}" for mean in means), ""])
    print_table(["", "left out", "at the start", "values that differ"], rows)
    rises = {name: np.mean([errors[arm][name] for arm in ARMS], axis=0) for name in SETTINGS}
    print_table(
        ["", "first value", "second"],
        [[name, *(f"{np.expm1(r):+.1%}" for r in rise)] for name, rise in rises.items()],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
