"""The files of an ONNX export."""

import io
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from edgeelm.kernels.arm import friction_hysteresis, savitzky_golay
from edgeelm.models.arm.signals import Signals
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board import runtime
from edgeelm_export.bundle import runtime_files
from edgeelm_export.graphs import arm, forward_dynamics, pipelines
from edgeelm_export.plain_log import columns_of
from edgeelm_export.text import render
from edgeelm_export.vectors import Vectors, acceleration_spread

_TEXTS = "run.py", "requirements.txt", "edgeelm.service", "README.md"


def _metadata(plan: Blueprint) -> dict[str, str]:
    facts: dict[str, Any] = {"kind": plan.kind, "fingerprint": plan.fingerprint}
    facts |= columns_of(plan)
    for side, signals in ("input", plan.inputs), ("output", plan.outputs):
        facts[f"{side}_names"], facts[f"{side}_units"] = zip(*signals, strict=True)
    if plan.kind == "arm":
        n, gate = len(plan.outputs), plan.outlier_gate
        seen = gate.low[3 * n : 4 * n], gate.high[3 * n : 4 * n]
        window = plan.model.core.window
        facts |= {
            "peak_torque": np.nan_to_num(np.abs(seen).max(axis=0), posinf=0).tolist(),
            "delay": plan.model.delay,
            "joint_names": plan.model.joint_names,
            "half_windows": plan.half_windows,
            "leads": [window.lead.gain * (window.has_speed == has) for has in (0, 1)],
            "most_reach": savitzky_golay.MOST_REACH,
            "plausible": arm.bounds(plan).tolist(),
            "axes": Signals(len(plan.outputs)).axes.tolist(),
            "plays": friction_hysteresis.PLAYS,
            "leap": friction_hysteresis.LEAP,
            "sliding": friction_hysteresis.SLIDING,
            "spinning": friction_hysteresis.SPINNING,
            "fold": friction_hysteresis.FOLD,
        }
    return {key: json.dumps(value) for key, value in facts.items()}


def _archive(**arrays: Any) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def files(plan: Blueprint, vectors: Vectors) -> dict[str, bytes]:
    metadata, learning = _metadata(plan), pipelines.learning(plan)
    graphs, arrays = {}, asdict(vectors)
    if plan.kind == "arm":
        graphs["learned.onnx"] = pipelines.inference(plan, True).finish({})
    if plan.simulates:
        graphs["forward.onnx"] = forward_dynamics.step(plan).finish({})
        q, qd, _ = np.hsplit(vectors.x, 3)
        after = plan.model.rollout(q, qd, vectors.frozen[:, None] / 2, runtime.TRIAL_STEP)[1][:, 0]
        qdd = (after - qd) / runtime.TRIAL_STEP
        arrays |= {"acceleration": qdd, "acceleration_spread": acceleration_spread(qdd)}
    return {
        **graphs,
        "model.onnx": pipelines.inference(plan).finish(metadata),
        "learn.onnx": learning.finish(metadata),
        "start.npz": _archive(fingerprint=plan.fingerprint, **learning.initial),
        "vectors.npz": _archive(**arrays),
        **runtime_files(),
        **{name: render(f"onnx/{name}", plan=plan) for name in _TEXTS},
    }
