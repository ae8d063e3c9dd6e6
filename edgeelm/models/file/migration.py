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
    state["monitor/before"] = np.array(
        [state["monitor/usual_sliding"], state["monitor/usual_slow"]]
    )
    state["monitor/reladen"] = state["monitor/unladen"]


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
    """The parts of a state have the field's names."""
    for model in content, content.get("inner"):
        if model is not None:
            model["state"] = {
                "/".join(_RENAMED_IN_3.get(part, part) for part in path.split("/")): value
                for path, value in model["state"].items()
            }


_STEPS = (_from_1, _from_2)
VERSION = 1 + len(_STEPS)


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """The same content, changed in place."""
    for step in _STEPS[content["version"] - 1 :]:
        step(content)
    return content
