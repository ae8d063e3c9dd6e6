"""Run a log through an export, as `edgeelm predict` does."""
# ruff: noqa: UP006, UP035, UP045

from typing import Any, Optional, Tuple

import numpy as np

from edgeelm.models.motion.stamps import later, runs_between_restarts, stray_rows, usual_step
from edgeelm_export.board.flaws import CHECKED, FLAWS, find_flaw
from edgeelm_export.board.motion import derive, reach_for, run_starts, unwrapped
from edgeelm_export.board.runtime import Mistake, Model
from edgeelm_export.board.tables import CONVERT, Facts, Log


def flaw_of(facts: Facts, log: Any, t: np.ndarray, learning: bool) -> Optional[str]:
    """Why a log is no plain one. It gives its columns by the model's names."""
    names, joints = (
        facts["inputs"] + facts["outputs"],
        len(facts["outputs"]) * ("doubtful" in facts),
    )
    table = np.full((len(t), len(names) + 1), np.nan)
    for place, name in enumerate(names if learning else facts["inputs"]):
        table[:, place] = log[name] if name in log else np.nan  # noqa: SIM401
    table[:, -1], flat = t, (table.ravel().data, len(t), len(names) + 1, len(names))
    found = find_flaw(flat, len(facts["inputs"]), joints, usual_step(t) or 0.01, learning)
    column, flaw = divmod(found, len(FLAWS))
    return None if found < 0 else FLAWS[flaw] % [*names, facts["clock"]][column]


def _check_arm(facts: Facts, log: Log, absent: Tuple[str, ...]) -> None:
    """Refuse a log that `edgeelm predict` would read in another way."""
    n = len(facts["outputs"])
    if "q0" in log or f"q{n + 1}" in log:
        raise Mistake(f"The model has the joints q1 to q{n}, and the log has others. {CONVERT}")
    for kind in absent:
        words = facts["other_words"][kind]
        alike = [x for x in log.others if "target" not in x and any(word in x for word in words)]
        if len(alike) >= n:
            raise Mistake(f"The log seems to hold {kind} under another name. {CONVERT}")
    for column, bound in facts["doubtful"].items():
        bare = column in log and "[" not in log.headings[column]
        if bare and ((np.abs(log[column]) > bound) & (np.abs(log[column]) < 1e12)).mean() > 0.05:
            raise Mistake(f"The column {column} is too large to be in SI units. {CONVERT}")


def _arm_clock(log: Log, deriving: bool) -> Tuple[np.ndarray, float]:
    """Each row's time, and the usual time between rows."""
    t = log["t"] if deriving or "t" in log else 0.01 * np.arange(len(log))
    t = np.where(np.abs(t) < 1e19, t, np.nan)
    period = usual_step(t) or 0.01
    since_1970 = (t > 1e12).mean() > 0.5  # in milliseconds, or finer
    if (since_1970 or (deriving and period >= 1)) and "[" not in log.headings["t"]:
        raise Mistake(f"The log's time t steps too far to be in seconds. {CONVERT}")
    if deriving and len(t) > 10 and (np.diff(t) > 0).mean() < 0.4:
        raise Mistake(
            "The log's time t stands still or runs backwards. Sort it, or add qd and qdd."
        )
    return np.where(np.abs(t) < 1e13, t, np.nan), period


def _check_plain(facts: Facts, log: Log, t: np.ndarray, learning: bool) -> None:
    flaw = CHECKED not in log and flaw_of(facts, log, t, learning)
    if flaw:
        raise Mistake(f"{flaw} {CONVERT}")


def _arm_inputs(facts: Facts, log: Log, learning: bool) -> Tuple[np.ndarray, float]:
    """Rows of q, qd, qdd and any prior, NaN where unreadable, and the time between rows."""
    n, columns, bounds = len(facts["outputs"]), facts["inputs"], facts["plausible"]
    absent = tuple(k for k in ("qd", "qdd") if all(f"{k}{j + 1}" not in log for j in range(n)))
    _check_arm(facts, log, absent)
    X = np.zeros((len(log), len(columns)))
    for place, column in enumerate(columns):
        X[:, place] = 0 if column.rstrip("0123456789") in absent else log[column]
    t, period = _arm_clock(log, bool(absent))
    stray = stray_rows(t, (np.abs(X) > 1e12).sum(axis=1) > 0)
    _check_plain(facts, log, np.where(stray | ("t" not in log), np.nan, t), learning)
    X[np.isnan(t) | stray | ~(np.abs(X) < bounds).all(axis=1)] = np.nan
    usable, has_speed = np.flatnonzero(~np.isnan(X[:, 0])), "qd" not in absent
    if absent and len(usable):
        reach = reach_for(facts, has_speed, period)
        qd = X[usable, n : 2 * n] if has_speed else None
        for run in np.split(usable, run_starts(t[usable], X[usable, :n], qd, period)[1:]):
            base = X[run, n : 2 * n] if has_speed else unwrapped(X[run, :n])
            slope, curvature = derive(t[run], base, reach)
            if not has_speed:
                X[run, n : 2 * n] = slope
            if "qdd" in absent:
                X[run, 2 * n : 3 * n] = slope if has_speed else curvature
        X[~(np.abs(X) < bounds).all(axis=1)] = np.nan
    return X, period


def replay(model: Model, log: Log, free_run: int = 0, learn: bool = False) -> np.ndarray:
    """One row of outputs for each row of the log."""
    facts = model.facts
    t = log[facts["clock"]] if facts["clock"] in log else np.full(len(log), np.nan)
    if model.kind == "arm":
        X, period = _arm_inputs(facts, log, learn)
    else:
        X, period = log.pick(facts["inputs"]), 1.0
        _check_plain(facts, log, t, learn)
    unknown = np.full((len(X), model.n_outputs), np.nan)
    measured = log.pick(facts["outputs"]) if learn or free_run else unknown
    if model.kind != "narx":
        delay = facts.get("delay", 0.0) * ("t" in log)  # of motion after torque
        causes = later(measured, t, period, -delay) if delay else measured
        out = model.run(X, causes, period * learn)
        out[~(np.abs(X) <= 1e15).all(axis=1)] = np.nan
        return later(out, t, period, delay) if delay else out
    runs = []
    for run in runs_between_restarts(t):
        known = measured[run]
        known[len(run) if learn else free_run :] = np.nan
        out = model.run(X[run], known, period * learn)
        told = (np.abs(known) <= 1e15).all(axis=1, keepdims=True) & (not learn)
        runs.append(np.where(told, known, out))
    return np.concatenate(runs)
