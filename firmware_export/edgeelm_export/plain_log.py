"""The plain CSV log that exports read: how its columns may be spelled, and how to write one."""

import os
import re
from functools import partial
from typing import Any

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs import read_joints, read_signals, write_table
from edgeelm.logs.columns.units import split_unit
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board.flaws import CHECKED
from edgeelm_export.board.replay import flaw_of

_ROS_WORDS = {"q": "position", "qd": "velocity", "qdd": "acceleration", "tau": "effort"}
# A log that lacks a derivative, and has other columns with these words, may have renamed it.
_OTHER_WORDS = {"qd": ["qd", "dq", "vel", "speed", "omega"], "qdd": ["qdd", "ddq", "acc"]}
_CLOCKS = ("t", "time", "timestamp", "stamp", "elapsed", "seconds", "millis", "micros")
_TWO_TURNS = 13.0


def _with_units(names: list[str], unit: str) -> list[str]:
    return names + [f"{name} [{unit}]" for name in names if unit]


def _arm_columns(plan: Blueprint) -> dict[str, Any]:
    joints, n = plan.model.joint_names, len(plan.outputs)
    spellings: dict[str, list[str]] = {}
    for place, signal in enumerate(plan.inputs + plan.outputs):
        kind, j = plan.kinds[place // n], place % n
        names = [f"{kind}{j + 1}"]
        if kind in _ROS_WORDS and not joints[j].isdecimal():  # as `stream --record` has them
            names.append(f"{joints[j]}/{_ROS_WORDS[kind]}")
        own = [signal.name] * (kind == "tau" and not re.fullmatch(r"(?i)tau\d+", signal.name))
        spellings[names[0]] = _with_units(names, signal.unit) + own
    columns = list(spellings)
    for column in columns[: 3 * n]:
        spellings[f"target_{column}"] = [f"target_{name}" for name in spellings[column]]
    spellings["t"] = _with_units(["t", "time"], "s")
    spellings |= {name: [name] for name in (CHECKED, "q0", f"q{n + 1}")}
    seen = np.nan_to_num([plan.outlier_gate.low, plan.outlier_gate.high], posinf=1e12, neginf=1e12)
    bounds = np.maximum(10 * np.abs(seen).max(axis=0), _TWO_TURNS)
    return {
        "inputs": columns[:-n],
        "outputs": columns[-n:],
        "clock": "t",
        "spellings": spellings,
        "doubtful": dict(zip(columns[: 3 * n], bounds.tolist(), strict=False)),
        "other_words": _OTHER_WORDS,
    }


def columns_of(plan: Blueprint) -> dict[str, Any]:
    """What `run.py` and `replay` need to find their columns.

    `inputs`, `outputs` and `clock` are keys of `spellings`, which lists the best spelling first.
    An arm's column whose unit is not stated is refused if it often exceeds its `doubtful` size.
    """
    if plan.kind == "arm":
        return _arm_columns(plan)
    signals = plan.inputs + plan.outputs
    bare = [split_unit(signal.name)[0] for signal in signals]
    spellings = {
        signal.name: [signal.name, *_with_units([name] * (bare.count(name) == 1), signal.unit)]
        for signal, name in zip(signals, bare, strict=True)
    }
    clock = next(name for name in (*_CLOCKS, "clock of the log") if name not in spellings)
    ends = ("", "[s]", "[ms]", "[us]", "_s", "_ms", "_us")
    spellings[clock] = [name + end for name in _CLOCKS for end in ends]
    spellings[CHECKED] = [CHECKED]
    inputs, outputs = ([signal.name for signal in side] for side in (plan.inputs, plan.outputs))
    return {"inputs": inputs, "outputs": outputs, "clock": clock, "spellings": spellings}


def _write(
    plan: Blueprint, output: Any, headings: list[str], columns: dict[str, Any], t: Any
) -> None:
    """`columns` go by the model's names. They are marked if the exports would still find a flaw."""
    facts, values = columns_of(plan), [t] * (t is not None) + list(columns.values())
    stamps = np.full(len(values[0]), np.nan) if t is None else t
    if any(flaw_of(facts, columns, stamps, learning) for learning in (False, True)):
        headings, values = [*headings, CHECKED], [*values, np.ones(len(stamps))]
    write_table(output, headings, np.column_stack(values))


def write_plain_log(
    model: Any, log: str | os.PathLike[str], output: str | os.PathLike[str], columns: str | None
) -> tuple[str, ...]:
    """Rewrite any log for a model's exports, row for row. Returns the reader's notes."""
    plan = Blueprint.of(model)
    if plan.kind != "arm":
        names = [signal.name for signal in plan.inputs + plan.outputs]
        plant = read_signals(log, names, optional=names[len(plan.inputs) :], columns=columns)
        t, table = None if "t" in names else plant.t, dict(zip(names, plant.values.T, strict=True))
        _write(plan, output, ["t"] * (t is not None) + names, table, t)
        return plant.notes
    read = partial(read_joints, log, columns=columns, joints=model.joint_names, reach=model.reach)
    unit, why = plan.outputs[0].unit, ""
    try:
        arm = read()
    except LogError as error:
        arm, why = read(need_torque=False), f" {error}"
    same = arm.tau is not None and arm.torque_unit.replace("Nm", "N") == unit.replace("Nm", "N")
    lacking = f"With no torques in {unit}, the log can be predicted but not learned.{why}"
    notes = arm.notes + (lacking,) * (not same)
    table, headings, n = {}, ["t [s]"] * (arm.t is not None), len(plan.outputs)
    for place, signal in enumerate(plan.inputs + plan.outputs * same):
        kind = plan.kinds[place // n]
        if (values := getattr(arm, kind)) is not None:
            table[name := f"{kind}{place % n + 1}"] = values[:, place % n]
            headings.append(_with_units([name], signal.unit)[-1])
    _write(plan, output, headings, table, arm.t)
    return notes
