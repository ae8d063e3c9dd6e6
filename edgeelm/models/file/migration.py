"""Bring the content of an older model file up to today's format."""

from typing import Any

import numpy as np


def _from_1(content: dict[str, Any]) -> None:
    """An arm now keeps its robot file apart from the chain in use, and remembers its last load."""
    if content["kind"] != "ArmModel":
        return
    content["robot"] = content["dynamics"]["chain"] if content.pop("has_robot") else None
    if content["job"] is not None:
        del content["job"]["has_robot"]
    state = content["state"]
    state["payload/familiar"] = np.zeros_like(state["payload/applied"])


_RENAMED_IN_3 = {
    "brain": "dynamics",
    "progress": "excitation",
    "rest": "standstill",
    "screen": "outlier_gate",
    "spread": "variance_at_rest",
    "store": "sample_buffer",
    "tend_at_progress": "poll_at_excitation",
    "tend_at_time": "poll_at_time",
}


def _from_2(content: dict[str, Any]) -> None:
    """The parts of a state have the field's names, and an arm has a supervisor."""
    for model in content, content.get("inner"):
        if model is not None:
            model["state"] = {
                "/".join(_RENAMED_IN_3.get(part, part) for part in path.split("/")): value
                for path, value in model["state"].items()
            }
    if content["kind"] == "ArmModel":
        _supervise(content)
        rows = content["state"]["window/rows"]  # which held each row twice
        content["state"]["window/rows"] = rows[: len(rows) // 2]


def _supervise(content: dict[str, Any]) -> None:
    """An arm's supervisor takes over what its monitor knew. An alarm under way starts again."""
    state = content["state"]
    content["new_state"] = (
        *("supervisor/", "undo/", "payload/trial/", "payload/tracker/"),
        *(
            "sample_buffer/thinnings",
            "payload/previous_proof",
            "undos_at_launch",
            "most_turns",
            "zero",
            "rehomed",
        ),
    )
    moved = {
        "monitor/usual_sliding": "supervisor/statistics/variance",
        "monitor/contacts": "supervisor/contact/count",
        "payload/familiar": "payload/previous",
        "payload/travelled": "payload/excitation",
        "payload/kilograms": "payload/trial/scale",
    }
    for path in [path for path in state if path.startswith("payload/factor/")]:
        moved[path] = path.replace("/factor/", "/tracker/factor/")
    state |= {new: state[old] for old, new in moved.items()}
    n = len(content["outputs"])
    rows = state["sample_buffer/rows"][: int(state["sample_buffer/count"])].astype(float)
    torque = np.abs(rows[:, -1 - 3 * n : -1 - 2 * n] + rows[:, -1 - 2 * n : -1 - n])
    peak = np.quantile(torque, 0.999, axis=0) if len(rows) else np.zeros(n)
    state["supervisor/statistics/peak_torque"] = peak
    state["supervisor/statistics/largest"] = peak.max()
    travelled = state["monitor/travelled"]  # below 25, a monitor did not watch yet
    for name in "experience", "age":
        state[f"supervisor/statistics/{name}"] = travelled * (travelled >= 25)


_STEPS = (_from_1, _from_2)
VERSION = 1 + len(_STEPS)


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """The same content, changed in place."""
    for step in _STEPS[content["version"] - 1 :]:
        step(content)
    return content
