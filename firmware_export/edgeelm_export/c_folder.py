"""The files of a C export, and of the Arduino library around the same two."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from edgeelm.errors import ExportError
from edgeelm.kernels.arm import friction_hysteresis, savitzky_golay
from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.kernels.rls import outlier_gate, standstill
from edgeelm.logs.write import header_line
from edgeelm.network.description import Network
from edgeelm_export.avr import SKETCH_RAM
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board.runtime import TOLERANCES
from edgeelm_export.board.tables import CONVERT
from edgeelm_export.c.build import Build
from edgeelm_export.caution import CAUTION
from edgeelm_export.footprint import GROUP, PIECES, Footprint, padded
from edgeelm_export.plain_log import columns_of
from edgeelm_export.text import render
from edgeelm_export.translator.layout import c_members
from edgeelm_export.vectors import Vectors

_CONSTANTS = {
    "CAUTION": CAUTION,
    "LARGEST": LARGEST,
    "PLAUSIBLE": savitzky_golay.PLAUSIBLE,
    "MOST_REACH": savitzky_golay.MOST_REACH,
    "PLAYS": friction_hysteresis.PLAYS,
    "PER_PLAY": np.reciprocal(friction_hysteresis.PLAYS),
    "LEAP": friction_hysteresis.LEAP,
    "SLIDING": friction_hysteresis.SLIDING,
    "SPINNING": friction_hysteresis.SPINNING,
    "FOLD": friction_hysteresis.FOLD,
    "PATIENCE": outlier_gate.PATIENCE,
    "REACH": outlier_gate.REACH,
    "WARM_UP": outlier_gate.WARM_UP,
    "DRIFT": standstill.DRIFT,
    "QUIET": standstill.QUIET,
}
_TAKEN = ("replay", "self_test", "math", "string", "stdio", "stdlib", "stdint", "stdbool", "ctype")


def _layers(plan: Blueprint) -> list[dict[str, Any]]:
    layers, offset = [], 1 + plan.network.n_inputs
    for layer in plan.network.layers:
        fields = {**vars(layer), "size": layer.size, "dense": layer.dense, "offset": offset}
        if layer.dense:
            weights, bias = layer.affine()
            table = np.pad(np.vstack([bias, weights]), ((0, 0), (0, padded(layer) - layer.size)))
            fields["table"] = table.reshape(len(table), -1, GROUP).swapaxes(0, 1).ravel()
        elif plan.kind == "arm" and layer.activation != "relu":  # gates lie among the cubics
            stretch = {"sigmoid": 2, "tanh": 4}[layer.activation]
            fields |= {
                "weights": stretch * layer.weights,
                "bias": stretch * layer.bias + PIECES / 2,
            }
        layers.append({**fields, "padded": padded(layer)})
        offset += layer.size
    return layers


def _blocks(plan: Blueprint) -> list[dict[str, Any]]:
    blocks, firsts = [], np.zeros(4, int)
    for block, factor in zip(plan.network.blocks, plan.learner.factors, strict=True):
        size, outputs = factor.size, len(block.weights)
        places = size, outputs, *firsts.tolist()
        blocks.append({"places": places, "axis": factor.next_axis, "due": factor.resets_due})
        firsts += outputs, size, outputs * size, size * (size - 1) // 2
    return blocks


def _fixed(network: Network) -> dict[str, np.ndarray]:
    """Each output's nodes that do not learn, without their factors of 1, the shortest first."""
    nodes, weights, counts = [], [], []
    for block in network.blocks:
        table = np.sort(block.nodes)[:, ::-1]
        factors = (table > 0).sum(axis=1).clip(1)
        for row in block.weights:
            kept = len(block.prior) + np.flatnonzero(row[len(block.prior) :])
            kept = kept[np.argsort(factors[kept], kind="stable")]
            nodes.append(table[kept][np.arange(3) < factors[kept, None]])
            weights.append(row[kept])
            counts.append(np.bincount(factors[kept], minlength=4)[1:])
    return {"nodes": np.hstack(nodes), "weights": np.hstack(weights), "counts": np.array(counts)}


def _cubics() -> np.ndarray:
    """For each piece of the sigmoid, the cubic through its Chebyshev points, ends included."""
    u = np.array([0, 0.25, 0.75, 1])
    return np.polyfit(u, expit((u[:, None] + np.arange(PIECES) - PIECES / 2) / 2), 3)[::-1].T


def _start(plan: Blueprint) -> list[np.ndarray]:
    """The arrays of the struct `learned`."""
    weights = [block.weights[:, : len(block.prior)].ravel() for block in plan.network.blocks]
    diagonal = [factor.diagonal for factor in plan.learner.factors]
    upper = [f.upper.T[np.tri(f.size, k=-1, dtype=bool)] for f in plan.learner.factors]
    return [
        part if len(part) else np.zeros(1) for part in map(np.hstack, (weights, diagonal, upper))
    ]


def _columns(plan: Blueprint) -> dict[str, Any]:
    """The columns that `replay` looks for in a log, and each spelling with its column's number."""
    log = columns_of(plan)
    strangers = ["q0", f"q{len(plan.outputs) + 1}"] * (plan.kind == "arm")
    names = [*log["inputs"], *log["outputs"], log["clock"], *strangers]
    pairs = [(x, i) for i, name in enumerate(names) for x in dict.fromkeys(log["spellings"][name])]
    spellings, meanings = zip(*pairs, strict=True)
    return log | {"names": names, "spellings": spellings, "meanings": meanings, "convert": CONVERT}


def _context(size: Footprint, name: str) -> dict[str, Any]:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,30}", name) or name.lower() in _TAKEN:
        raise ExportError(
            f"{name!r} cannot name a C model. Use a word of your own, of up to 31 letters, digits "
            "and underscores."
        )
    plan = size.plan
    network, wide = plan.network, plan.input_type is np.float64
    if size.values > 2**15:
        raise ExportError("This model has over 32,768 inputs and units. Export it to ONNX.")
    still = plan.learner.standstill
    watched = np.column_stack([still.recent, still.scatter, still.usual, still.variance])
    seen = plan.outlier_gate.low[plan.screened], plan.outlier_gate.high[plan.screened]
    return {
        "name": name,
        "NAME": name.upper(),
        "plan": plan,
        "network": network,
        "size": size,
        "constants": _CONSTANTS,
        "arm": plan.kind == "arm",
        "narx": plan.kind == "narx",
        "prior": plan.kind == "arm" and plan.model.uses_prior,
        "lags": plan.model.lags if plan.kind == "narx" else 0,
        "forgets": plan.forgets,
        "rests": len(plan.watched) > 0,
        "scaled": network.centre.any() or (network.scale != 1).any(),
        "gathered": size.gathered,
        "input": "double" if wide else "float",
        "n_outputs": network.n_outputs,
        "activations": {layer.activation for layer in network.layers},
        "layers": _layers(plan),
        "cubics": _cubics(),
        "blocks": _blocks(plan),
        "learned_nodes": np.concatenate([b.nodes[: len(b.prior)] for b in network.blocks]),
        "priors": np.concatenate([block.prior for block in network.blocks]),
        "fixed": _fixed(network),
        "start": _start(plan),
        "seen": np.nan_to_num(seen, posinf=0, neginf=0),
        "watched": watched[plan.watched],
        "columns": _columns(plan),
        "legend": plan.legend,
        "avr_need": SKETCH_RAM // 2 + Footprint(plan, small=True).stack,
        "headings": [header_line([signal.name])[:-1].decode() for signal in plan.outputs],
        "tolerances": TOLERANCES,
    }


def files(size: Footprint, vectors: Vectors, name: str) -> dict[str, bytes]:
    context = {**_context(size, name), "vectors": vectors}
    templates = "model.h", "model.c", "replay.c", "self_test.c", "Makefile", "README.md"
    if size.plan.kind == "arm":
        return {path.replace("model", name): render(f"c/{path}", **context) for path in templates}
    build = Build(size.plan, name, small=size.small)
    context |= {"build": build, "real": build.real, "small": size.small, **build.parts}
    members = dict(build.program.members)
    context["learned_members"] = c_members(members.pop("learned"))
    context["other_members"] = c_members(members, build.board.describe())
    context["avr_need"] += ctypes.sizeof(build.state_type(avr=True))
    folders = ["generated" if path.startswith("model") else "c" for path in templates]
    return {
        path.replace("model", name): render(f"{folder}/{path}", **context)
        for folder, path in zip(folders, templates, strict=True)
    }


def as_library(size: Footprint, c_files: dict[str, bytes], name: str) -> dict[str, bytes]:
    context = _context(size, name)
    paths = "library.properties", "README.md", "examples/Learn/Learn.ino"
    library = {path: render(f"arduino/{Path(path).name}", **context) for path in paths}
    return library | {f"src/{path}": c_files[path] for path in (f"{name}.h", f"{name}.c")}


def compiler() -> list[str]:
    """The command that builds C for this computer; empty if there is none."""
    installed = [command for command in ("cc", "gcc", "clang") if shutil.which(command)]
    named = shlex.split(os.environ.get("CC", ""))
    return [] if named == ["none"] else named or installed[:1]


def differences(folder: Path, name: str) -> list[float]:
    """Build and run the self-test in `folder`."""
    command = [*compiler(), "-std=c99", "-o", "self_test.exe", "self_test.c", f"{name}.c", "-lm"]
    try:
        subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        report = subprocess.run([folder / "self_test.exe"], capture_output=True, text=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        cause = (getattr(error, "stderr", "") or str(error)).strip().splitlines()[0]
        raise ExportError(
            f"A C export is built and checked before it is written, and that failed: {cause}. "
            "Name a compiler for this computer in the variable CC, or set CC=none to go without."
        ) from None
    found = dict(re.findall(r"(\w+): (\S+)", report))
    return [float(found.get(mode, "nan")) for mode in TOLERANCES]
