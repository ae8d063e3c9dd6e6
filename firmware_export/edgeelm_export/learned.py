"""Bring what a board has learned back into a model."""

import io
import os
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import rq

from edgeelm.errors import ExportError
from edgeelm.models.file.archive import DAMAGE, MAX_BYTES
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c.build import Build, Target

Learned = list[tuple[np.ndarray, np.ndarray, np.ndarray]]  # each block's weights, U and D


def _from_onnx(plan: Blueprint, content: bytes) -> tuple[int, Learned]:
    if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).filelist) > MAX_BYTES:
        raise ValueError("it is too large")
    saved, blocks = np.load(io.BytesIO(content), allow_pickle=False), []
    if saved["fingerprint"] == plan.fingerprint:
        for size, weights, root in zip(
            plan.n_learned, saved["weights"], saved["root"], strict=True
        ):
            upper = rq(root[:size, :size], mode="r")
            blocks.append((weights[:, :size], upper / upper.diagonal(), upper.diagonal() ** 2))
    return int(saved["fingerprint"]), blocks


def _from_c(plan: Blueprint, content: bytes) -> tuple[int, Learned]:
    """The struct's bytes, or the last of them that a serial monitor has shown in hexadecimal."""
    marks = [(plan.fingerprint + new) % 2**32 for new in (0, 1)]
    if content.isascii():
        lines = b"".join(re.findall(rb"^((?:[0-9A-Fa-f]{8})+)\s*$", content, re.MULTILINE))
        content = bytes.fromhex(lines.decode())
        content = content[max(0, *(content.rfind(x.to_bytes(4, "little")) for x in marks)) :]
    fingerprint = np.frombuffer(content, "<u4")[0]
    if fingerprint == marks[0]:
        return fingerprint, _from_release_0_2(plan, np.frombuffer(content, "<f4")[1:])
    if fingerprint != marks[1]:
        return fingerprint, []
    build = Build(plan, Target())
    arrays = [getattr(*place) for place in list(build.learned)[1:]]
    count = 1 + sum(array.size for array in arrays)
    if len(content) not in (4 * count, 8 * count):
        raise ValueError("it has the wrong length")
    numbers = np.frombuffer(content, f"<f{len(content) // count}")[1:]
    for array in arrays:
        array.flat, numbers = numbers[: array.size], numbers[array.size :]
    pairs = zip(build.learner.network.blocks, build.learner.factors, strict=False)
    if not np.isfinite(sum(array.sum() for array in arrays)):
        raise ValueError("it holds impossible numbers")
    return plan.fingerprint, [(b.weights[:, : f.size], f.upper, f.diagonal) for b, f in pairs]


def _from_release_0_2(plan: Blueprint, numbers: np.ndarray) -> Learned:
    """The learned weights, then D, then U's columns down to above the diagonal."""
    sizes, outputs = np.array(plan.n_learned), [len(b.weights) for b in plan.network.blocks]
    ends = np.cumsum([sizes @ outputs, sizes.sum(), max(1, sizes @ (sizes - 1) // 2)])
    if len(numbers) != ends[-1]:
        raise ValueError("it has the wrong length")
    weights, diagonal, columns = np.split(numbers, ends[:2])
    blocks = []
    for block, n in zip(plan.network.blocks, plan.n_learned, strict=True):
        lower, counts = np.eye(n), (len(block.weights) * n, n, n * (n - 1) // 2)
        lower[np.tri(n, k=-1, dtype=bool)] = columns[: counts[2]]
        blocks.append((weights[: counts[0]].reshape(-1, n), lower.T, diagonal[:n]))
        weights, diagonal, columns = weights[counts[0] :], diagonal[n:], columns[counts[2] :]
    return blocks


def adopt(model: Any, learned: str | os.PathLike[str]) -> Any:
    """A copy of `model` with the weights and the covariance that its export has learned.

    Args:
        model: The model that was exported.
        learned: A file from `run.py --learn`, or the bytes of the C struct `learned`.
    """
    plan, path = Blueprint.of(model).copy(), Path(learned)
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise ExportError(f"There is no file of learned weights at {path}. Check the path.")
    content = path.read_bytes()
    try:
        with np.errstate(all="ignore"):
            fingerprint, blocks = (_from_onnx if content[:4] == b"PK\3\4" else _from_c)(
                plan, content
            )
        for index, (weights, upper, diagonal) in enumerate(blocks):
            if not np.isfinite(weights.sum() + upper.sum() + diagonal.sum()) or diagonal.min() < 0:
                raise ValueError("it holds impossible numbers")
            factor = plan.learner.factors[index]
            plan.learner.network.blocks[index].weights[:, : factor.size] = weights
            factor.upper, factor.diagonal[:] = upper, diagonal
    except DAMAGE as error:
        raise ExportError(
            f"{path} is cut short, damaged or no board's state ({error}). Copy it again."
        ) from None
    if fingerprint != plan.fingerprint:
        raise ExportError(
            f"{path} is not from this model. Give the model file that was exported; if that was "
            "made to fit a budget, it is the one in the export's folder."
        )
    plan.learner.standstill.still = 0
    return plan.model
