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


_CONTACT_IN_4 = (
    *("contact/level", "contact/impulse", "contact/gross_impulse", "contact/slack"),
    *("contact/measured", "contact/middle", "rest/resolution", "rest/slipped", "rest/trend"),
    *("rest/rising", "rest/crest", "rest/ringing", "rest/largest_level"),
)


def _from_3(content: dict[str, Any]) -> None:
    """A learner spreads its work over its steps, and an arm looks out for drifting sensors."""
    for model in content, content.get("inner"):
        if model is not None and "autoscaling" in model:
            _pace(model["state"], model["memory"] or np.inf)
    if content["kind"] in ("ArmModel", "ServoModel"):
        arm = content.get("arm", content)
        new = (
            "supervisor/diagnosis/sensor",
            "supervisor/checks/steady_slip",
            "supervisor/zero_search/drift_error",
            "supervisor/zero_search/evidence",
            "supervisor/zero_search/line",
            "window/lead/",
            *(f"supervisor/{path}" for path in _CONTACT_IN_4),
        )
        arm["new_state"] = (*arm.get("new_state", ()), *new)


def _pace(state: dict[str, Any], memory: float) -> None:
    """Released rows get a queue, and rows to relearn lie unweighted in the slots they came from."""
    state["queue/rows"] = np.zeros((34, state["outlier_gate/held"].shape[1]))
    state["queue/first"] = state["queue/count"] = np.array(0)
    if "autoscale/backlog" not in state:
        return
    backlog, pending = state["autoscale/backlog"], int(state["autoscale/pending"])
    rows, kept, count = backlog[:pending].copy(), len(backlog) // 2, int(backlog[:, -1].max()) + 1
    sampled = min(max(count - kept, 0), kept)
    rows[:, -2] /= np.exp((rows[:, -1] + 1 - count) / memory).clip(1e-300)
    rows[:sampled, -2] *= sampled / max(count - kept, 1)
    places = np.arange(pending)
    slots = np.where(places < sampled, kept + places, rows[:, -1].astype(int) % kept)
    state["autoscale/backlog"] = np.zeros_like(backlog)
    state["autoscale/backlog"][slots], state["autoscale/rescaled_at"] = rows, np.array(count)


def _from_4(content: dict[str, Any]) -> None:
    """A force may act off the tool, so its estimate starts afresh. A dead speed is timed."""
    if content["kind"] in ("ArmModel", "ServoModel"):
        arm, force = content.get("arm", content), "supervisor/diagnosis/force/"
        arm["state"] = {path: x for path, x in arm["state"].items() if not path.startswith(force)}
        arm["new_state"] = (*arm.get("new_state", ()), force, "supervisor/checks/dead_for")


_STEPS = (_from_1, _from_2, _from_3, _from_4)
VERSION = 1 + len(_STEPS)


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """The same content, changed in place."""
    for step in _STEPS[content["version"] - 1 :]:
        step(content)
    return content
