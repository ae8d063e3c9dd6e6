"""The files of an ONNX export."""

import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.kernels.arm import friction_hysteresis, savitzky_golay
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board import runtime
from edgeelm_export.bundle import run_script
from edgeelm_export.graphs import arm, pipelines
from edgeelm_export.plain_log import columns_of
from edgeelm_export.text import render
from edgeelm_export.vectors import Vectors


def _metadata(plan: Blueprint) -> dict[str, str]:
    facts: dict[str, Any] = {"kind": plan.kind, "fingerprint": plan.fingerprint}
    facts |= columns_of(plan)
    for side, signals in ("input", plan.inputs), ("output", plan.outputs):
        facts[f"{side}_names"], facts[f"{side}_units"] = zip(*signals, strict=True)
    if plan.kind == "arm":
        facts |= {
            "joint_names": plan.model.joint_names,
            "half_windows": plan.half_windows,
            "most_reach": savitzky_golay.MOST_REACH,
            "plausible": arm.bounds(plan).tolist(),
            "axes": arm.friction_axes(len(plan.outputs)).tolist(),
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
    learned = (
        {"learned.onnx": pipelines.inference(plan, True).finish({})} if plan.kind == "arm" else {}
    )
    return {
        **learned,
        "model.onnx": pipelines.inference(plan).finish(metadata),
        "learn.onnx": learning.finish(metadata),
        "start.npz": _archive(fingerprint=plan.fingerprint, **learning.initial),
        "vectors.npz": _archive(**asdict(vectors)),
        "run.py": run_script(),
        "edgeelm.service": render("onnx/edgeelm.service"),
        "README.md": render("onnx/README.md", plan=plan),
    }


def differences(folder: Path) -> list[float]:
    """Run the self-test in `folder`."""
    return runtime.differences(folder, "cpu")
