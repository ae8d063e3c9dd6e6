"""The files of an ONNX export."""

import ast
import inspect
import io
import json
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.kernels import derivatives
from edgeelm.streams import frames
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board import run
from edgeelm_export.graphs import pipelines
from edgeelm_export.text import render
from edgeelm_export.vectors import Vectors


def _metadata(plan: Blueprint) -> dict[str, str]:
    facts: dict[str, Any] = {"kind": plan.kind, "fingerprint": plan.fingerprint}
    for side, signals in ("input", plan.inputs), ("output", plan.outputs):
        facts[f"{side}_names"], facts[f"{side}_units"] = zip(*signals, strict=True)
    if plan.kind == "arm":
        facts["joint_names"], facts["half_windows"] = plan.model.joint_names, plan.half_windows
        facts["plausible"], facts["most_reach"] = derivatives.PLAUSIBLE, derivatives.MOST_REACH
    return {key: json.dumps(value) for key, value in facts.items()}


def _archive(**arrays: Any) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def _frames() -> bytes:
    """Our frame module for Python 3.6, which cannot read its annotations or import edgeelm."""
    tree = ast.parse(inspect.getsource(frames))
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    source = ast.unparse(tree) + "\n"
    return source.replace(
        "from edgeelm.errors import InputError", "InputError = ValueError"
    ).encode()


def files(plan: Blueprint, vectors: Vectors) -> dict[str, bytes]:
    metadata, learning = _metadata(plan), pipelines.learning(plan)
    board = resources.files("edgeelm_export.board")
    return {
        "model.onnx": pipelines.inference(plan).finish(metadata),
        "learn.onnx": learning.finish(metadata),
        "start.npz": _archive(fingerprint=plan.fingerprint, **learning.initial),
        "vectors.npz": _archive(**asdict(vectors)),
        **{name: (board / name).read_bytes() for name in ("run.py", "serve.py")},
        "frames.py": _frames(),
        "edgeelm.service": render("onnx/edgeelm.service"),
        "README.md": render("onnx/README.md", plan=plan),
    }


def differences(folder: Path) -> list[float]:
    """Run the self-test in `folder`."""
    return run.differences(folder, "cpu")
