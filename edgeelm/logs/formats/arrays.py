"""Read NPZ, NPY and MAT files: one variable a signal. Nothing is ever unpickled."""

import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.columns.names import listed, read_name
from edgeelm.logs.table import Table, check_shape, check_size

_MAT_HEADER, _MAT_COMPRESSED = 128, 15


def read_npy(file: BinaryIO) -> Table:
    """Read one array: a table with no header, or a record array."""
    return tabulate_variables("NPY", {"column": np.load(file, allow_pickle=False)}, [])


def read_npz(file: BinaryIO, size: int) -> Table:
    """Read every array that is not made of Python objects."""
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if not members:
            raise LogError("The log is a spreadsheet or a zip archive. Save or unpack it as CSV.")
        check_size(sum(member.file_size for member in members), size)
        variables, notes = {}, []
        for member in members:
            name = member.filename.removesuffix(".npy")
            try:
                with archive.open(member) as stored:
                    variables[name] = np.lib.format.read_array(stored, allow_pickle=False)
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                notes.append(f"{listed([name])} holds Python objects, which are never loaded.")
    if notes and not variables:
        raise LogError(f"{notes[0]} Save plain arrays: np.savez(path, t=t, q=q, tau=tau).")
    return tabulate_variables("NPZ", variables, notes)


def read_mat(file: BinaryIO, size: int) -> Table:
    """Read a MATLAB file of version 7 or earlier."""
    from scipy.io import loadmat

    header = file.read(_MAT_HEADER)
    if header.startswith(b"MATLAB 7.3"):
        raise LogError("MAT version 7.3 cannot be read. In MATLAB, save it again with '-v7'.")
    if header.startswith(b"MATLAB"):
        _check_unpacked_size(file, "<" if header.endswith(b"IM") else ">", size)
    file.seek(0)
    variables = loadmat(file, simplify_cells=True)
    return tabulate_variables(
        "MAT", {k: v for k, v in variables.items() if not k.startswith("__")}, []
    )


def _check_unpacked_size(file: BinaryIO, byte_order: str, size: int) -> None:
    """Inflate each compressed variable without keeping it, since scipy sets no limit."""
    total = 0
    while len(tag := file.read(8)) == 8:
        kind, length = struct.unpack(f"{byte_order}II", tag)
        end = min(file.tell() + length, size)
        inflater = zlib.decompressobj()
        while kind == _MAT_COMPRESSED and (piece := file.read(min(1 << 14, end - file.tell()))):
            total += len(inflater.decompress(piece))
            check_size(total, size)
        file.seek(end)


def _flatten(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names:
            value = {field: value[field] for field in value.dtype.names}
        if isinstance(value, dict):
            alone = sum(1 for other in variables.values() if not np.isscalar(other)) == 1
            yield from _flatten(value, prefix if alone else f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | int | float | str):
            yield prefix + name, np.asarray(value)


def tabulate_variables(format_name: str, variables: dict[str, Any], notes: list[str]) -> Table:
    arrays = dict(_flatten(variables))
    numeric = {k: v.squeeze() for k, v in arrays.items() if v.dtype.kind in "fiub" and v.size}
    if scalars := [f"{name} = {value:g}" for name, value in numeric.items() if value.ndim == 0]:
        notes.append(f"Single values, not used: {listed(scalars, 10)}.")
    series = {name: value for name, value in numeric.items() if value.ndim in (1, 2)}
    rows = _count_rows(series)
    series = {
        name: (value if len(value) == rows else value.T).reshape(rows, -1)
        for name, value in series.items()
        if rows in value.shape
    }
    if misfits := [name for name, value in numeric.items() if value.ndim and name not in series]:
        notes.append(f"Not one row for each of the {rows} samples, so not used: {listed(misfits)}.")
    check_shape(rows, sum(value.shape[1] for value in series.values()))
    labels = next(
        (
            [x.decode(errors="replace") if isinstance(x, bytes) else str(x).strip() for x in value]
            for name, value in arrays.items()
            if name.lower() in ("joint_names", "joints", "names", "columns", "header")
            and value.dtype.kind in "USO"
            and value.ndim == 1
        ),
        [],
    )
    texts = {k: str(v.item()) for k, v in arrays.items() if v.dtype.kind == "U" and v.size == 1}
    names, units = [], []
    for name, value in series.items():
        width = value.shape[1]
        units += [stated_unit(name, texts)] * width
        if width == len(labels):
            names += labels if len(series) == 1 else [f"{label}/{name}" for label in labels]
        elif width == 1:
            names.append(name)
        else:
            names += [f"{name}{'_' * name[-1:].isdecimal()}{i + 1}" for i in range(width)]
    columns = [np.asarray(c, dtype=np.float64) for value in series.values() for c in value.T]
    return Table(format_name, names, columns, units, notes=notes)


def stated_unit(name: str, texts: dict[str, str]) -> str:
    """The unit that a text beside a variable gives, as in `q_unit` or `units.q`."""
    keys = f"{name}_unit", f"{name}_units", f"units.{name}", f"unit.{name}"
    return next((texts[key] for key in keys if key in texts), "")


def _count_rows(series: dict[str, np.ndarray]) -> int:
    """The length of the time vector, or else the length that most of the data has."""
    weight: Counter[int] = Counter()
    for name, value in series.items():
        meaning = read_name(name)
        if value.ndim == 1 and meaning and meaning.signal == "t":
            return len(value)
        weight[max(value.shape)] += value.size
    return max(weight, key=weight.__getitem__, default=0)
