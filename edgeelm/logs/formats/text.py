"""Read a text table, plain or gzipped, a few megabytes at a time."""

import gzip
import io
import itertools
import mmap
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from edgeelm.errors import LogError
from edgeelm.logs.columns.names import read_name
from edgeelm.logs.formats import capture, cell_lists, records, rostopic
from edgeelm.logs.formats.dialect import COMMENT, DATE, ERROR_CELL, Dialect, separator_of, sniff
from edgeelm.logs.formats.stacked import as_codes, may_name_joints
from edgeelm.logs.table import Table, check_shape, check_size

MAX_LINE = 1_000_000
_CHUNK = 4_000_000
_SNIFFED_LINES = 300
_LONGEST_PREAMBLE = 5000
_CELLS_PER_PARSE = 2_000_000


class _Limited(io.RawIOBase):
    """A byte stream that stops at the size limit, and ends quietly where a gzip file is cut."""

    def __init__(self, source: io.BufferedIOBase, packed: int) -> None:
        self.source, self.packed, self.count, self.cut = source, packed, 0, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size = self.source.readinto1(buffer)
        except EOFError:
            size, self.cut = 0, True
        self.count += size
        check_size(self.count, self.packed)
        return size


def read_text(file: io.BufferedReader, size: int) -> Table:
    """Read the table in `file`, whose `size` is 0 for a pipe."""
    zipped = file.peek(2).startswith(b"\x1f\x8b")
    raw = _Limited(gzip.GzipFile(fileobj=file) if zipped else file, size)
    chunks = _chunks(raw)
    head = next(chunks, "")
    lines = (line for chunk in itertools.chain([head], chunks) for line in chunk.split("\n"))
    # Instruments write long preambles, so look well past the first two numbers in a row.
    numbers = re.search(r'\d[" ]{0,40}[,;\t| ][" ]{0,40}-?\d', head[: _CHUNK // 8])
    preamble = min(head.count("\n", 0, numbers.start()) if numbers else 0, _LONGEST_PREAMBLE)
    sniffed = preamble + _SNIFFED_LINES
    first = head.split("\n", sniffed)
    if records.is_json(head):
        table = records.read_json(itertools.chain([head], chunks))
    elif header := rostopic.ROS1_HEADER.search(head, 0, 20_000):
        table = rostopic.read_rostopic(lines, header[1])
    elif rostopic.is_ros2_echo(head):
        table = rostopic.read_ros2_echo(lines)
    elif rostopic.YAML_ECHO.search(head, 0, 20_000):
        raise LogError("The log is YAML. Echo the topic with --csv (ROS 1: -p), or record a bag.")
    elif printed := capture.recognise(first[:sniffed]):
        table = capture.read_capture(lines, printed)
    else:
        separator = separator_of(first[:sniffed])
        if spread := cell_lists.spreader(first[:sniffed], separator):
            first, chunks = spread(head).split("\n", sniffed), map(spread, chunks)
            separator = separator_of(first[:sniffed])
        dialect = sniff(first[:sniffed], separator)
        table = _parse(itertools.chain(["\n".join(first[dialect.start :])], chunks), dialect)
    if raw.cut:
        table.notes.append("The gzip file is cut short; the rows before the cut were read.")
    return table


def _chunks(raw: _Limited) -> Iterator[str]:
    """Yield runs of whole lines."""
    text = io.TextIOWrapper(io.BufferedReader(raw, 1 << 18), "utf-8-sig", "replace")
    is_document = None  # JSON, which may be all on one line
    while chunk := text.read(_CHUNK):
        is_document = records.is_json(chunk) if is_document is None else is_document
        rest = text.readline(MAX_LINE)
        if len(rest) == MAX_LINE and not is_document:
            raise LogError(f"A line is over {MAX_LINE:,} characters. Save one sample on each line.")
        chunk = (chunk + rest).replace("\u2212", "-")  # a typographic minus
        if '"' in chunk and not is_document:
            chunk = _join_quoted_lines(chunk, text)
        # Whatever line a cut file ends in may have lost digits.
        yield chunk.rpartition("\n")[0] + "\nnan" if raw.cut and chunk[-1] != "\n" else chunk


def _join_quoted_lines(chunk: str, text: io.TextIOWrapper) -> str:
    """Put a quoted note that spans a few lines on one. A stray quote swallows no rows."""
    for _ in range(8):
        if chunk.count('"') % 2 == 0:
            break
        chunk += text.readline(MAX_LINE)
    note = r'"(?<![^,;\t\n]")[^"\n,;\t][^"\n]*(?:\n[^"\n]*){1,8}"(?![^,;\t\n])'
    return re.sub(note, lambda found: found[0].replace("\n", " "), chunk)


def _tidy(chunk: str, dialect: Dialect) -> pl.Series:
    """The data rows of `chunk`, with bare cells, single separators and decimal points."""
    separator = re.escape(dialect.separator) if dialect.separator == "|" else dialect.separator
    lines = pl.Series([chunk]).str.split("\n")[0]
    keep = ~lines.str.contains(rf'^[\s\x00\x1a"{separator}]*$')
    keep &= ~lines.str.contains(COMMENT) | lines.str.contains(ERROR_CELL)
    if dialect.header is not None:
        keep &= lines.str.strip_prefix("\ufeff") != dialect.header
    lines = lines.filter(keep)
    if '"' in chunk:
        lines = lines.str.replace_all(
            rf'"([^"{separator}]+)"|"[^"]*"', "${1}" if separator != " " else "${1}\x01"
        )
        lines = lines.str.replace_all(r"(\S)\x01", "${1}") if separator == " " else lines
    if dialect.decimal_comma:
        lines = lines.str.replace_all(",", ".", literal=True)
    if separator == " ":
        lines = lines.str.strip_chars().str.replace_all(r"\s{2,}|\t", " ")
    elif " " in chunk or "\xa0" in chunk or (separator != "\t" and "\t" in chunk):
        # The parser itself skips spaces before a number.
        lines = lines.str.replace_all(rf"[\s&&[^{separator}]]+({separator}|$)", "${1}")
    # With cells lost or gained, nothing says which of the others are in their place.
    cells = lines.str.count_matches(dialect.separator, literal=True) + 1
    whole = cells >= dialect.fewest_cells
    if (cells > len(dialect.names)).any():
        filled = lines.str.strip_chars_end(dialect.separator)
        whole &= filled.str.count_matches(dialect.separator, literal=True) < len(dialect.names)
    return lines.zip_with(whole, pl.Series(["nan"]))


def _frames(chunk: str, dialect: Dialect, schema: dict[str, Any]) -> Iterator[pl.DataFrame]:
    """The rows of `chunk`. One that holds nothing but whole rows of numbers needs no tidying."""
    read = partial(pl.read_csv, separator=dialect.separator, schema=schema, quote_char=None)
    if pl.String not in schema.values() and chunk.count("\n") * len(schema) < len(chunk):
        with suppress(pl.exceptions.PolarsError):
            frame = read(chunk.encode(), has_header=False, decimal_comma=dialect.decimal_comma)
            if not any(frame.null_count().row(0)) or _is_only_sparse(frame, chunk, dialect):
                yield frame
                return
    lines, header = _tidy(chunk, dialect), pl.Series([dialect.separator.join(schema)])
    step = max(1, _CELLS_PER_PARSE // len(schema))
    for start in range(0, len(lines), step):
        text = pl.concat([header, lines[start : start + step].rename("")]).str.join("\n")
        data = text.cast(pl.Binary).item() + b"\n"
        yield read(data, ignore_errors=True, truncate_ragged_lines=True)


def _is_only_sparse(frame: pl.DataFrame, chunk: str, dialect: Dialect) -> bool:
    """Whether every row has all its cells, and a number in one of them."""
    whole = chunk.count(dialect.separator) == frame.height * (frame.width - 1)
    whole &= dialect.separator != " "
    return whole and not frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()


def _parse(chunks: Iterable[str], dialect: Dialect) -> Table:
    width, rows = len(dialect.names), 0
    labels: dict[int, list[str]] = {
        index: [] for index in dialect.unreadable if may_name_joints(dialect.names[index])
    }
    texts = {*dialect.clocks, *labels}
    schema = {str(i): pl.String if i in texts else pl.Float64 for i in range(width)}
    columns = [np.empty(0) for _ in range(width)]
    for frame in (frame for chunk in chunks for frame in _frames(chunk, dialect, schema)):
        check_shape(rows + len(frame), width)
        for index, column in enumerate(frame):
            if index in labels:
                values = as_codes(column.str.strip_chars(), labels[index])
            elif index in dialect.clocks:
                values = _seconds(column.str.strip_chars(), dialect.clocks[index]).to_numpy()
            else:
                values = column.to_numpy()
            columns[index] = _append(columns[index], rows, values)
        rows += len(frame)
    columns = [column[:rows] for column in columns]
    notes = []
    if dialect.decimal_comma and any((column % 1 > 0).any() for column in map(_sample, columns)):
        notes.append("Commas were read as decimal marks.")
    units = list(dialect.units)
    for index in dialect.clocks:
        meaning = read_name(dialect.names[index])
        if meaning is None or meaning.signal == "t":
            units[index] = "s"
    names, unreadable = dialect.names, dialect.unreadable
    table = Table(_format(names), names, columns, units, unreadable, notes, labels=labels)
    table.joint_names = dialect.joint_names
    return table


def _append(store: np.ndarray, used: int, values: np.ndarray) -> np.ndarray:
    """Grow in mapped pages: unlike the heap's, they return to the system as soon as freed."""
    end = used + len(values)
    if end > len(store):
        grown = np.frombuffer(mmap.mmap(-1, 4 * end * store.itemsize, access=mmap.ACCESS_COPY))
        grown[:used] = store[:used]
        store = grown
    store[used:end] = values
    return store


def _sample(column: np.ndarray) -> np.ndarray:
    sample = column[:: max(1, len(column) // 997)]
    return sample[np.isfinite(sample)]


def _seconds(cells: pl.Series, form: str) -> pl.Series:
    if form != DATE:
        return cells.str.to_time("%H:%M:%S%.f", strict=False).cast(pl.Int64) / 1e9
    cells = cells.str.replace(" ", "T").str.replace(r"(:\d\d:\d\d(\.\d+)?)Z?$", "${1}+00:00")
    dates = cells.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%z", time_unit="us", strict=False)
    return dates.dt.epoch("us") / 1e6


def _format(names: list[str]) -> str:
    if names[0] == "__time" or (names[0] == "time" and names[-1].startswith("/")):
        return "PlotJuggler CSV"
    return "UR RTDE" if {"actual_q_0", "target_q_0"} & set(names) else "CSV"
