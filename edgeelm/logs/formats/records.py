"""Read JSON: a record for each sample, in a list or on a line each, or an array for each signal."""

import itertools
import json
import math
import re
from array import array
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.formats.arrays import stated_unit, tabulate_variables
from edgeelm.logs.formats.lines.json_lines import flatten, read_record
from edgeelm.logs.formats.stacked import may_name_joints
from edgeelm.logs.table import Table, check_shape

MAX_DOCUMENT = 500_000_000  # characters; it is parsed whole, unlike JSON Lines
_MOST_LABELS = 200
# A document may follow remarks or a code fence; or, if it is indented, any few lines.
_DOCUMENT = re.compile(
    r'(?:\s*(?:#|//|```)[^\n]*\n){0,9}\s*(?=(?:\[\s*)?\{\s*"|\[\s*\[\s*[-\d"])'
    r'|(?:[^\n]{0,200}\n){1,9}?(?=(?:\[\s*)?\{\n\s*")'
)
_LINES = re.compile(r'(?:[^\n]{0,200}\n){1,9}\{"[^\n]*\n\{"')


def is_json(head: str) -> bool:
    return any(start.match(head, 0, 20_000) for start in (_DOCUMENT, _LINES))


def read_json(chunks: Iterator[str]) -> Table:
    """Read a document, or JSON Lines, in which a line that cannot be read is a row of NaN."""
    head = next(chunks)
    chunks, lines = itertools.chain([head], chunks), head.split("\n", 30)[:30]
    if sum(line.startswith("{") and read_record(line) is not None for line in lines) > 1:
        texts = (line for chunk in chunks for line in chunk.split("\n") if "{" in line)
        return _from_records("JSON Lines", (read_record(text) or {} for text in texts), {})
    text = ""
    for chunk in chunks:
        if len(text := text + chunk) > MAX_DOCUMENT:
            raise LogError(f"The JSON is over {MAX_DOCUMENT // 10**6} MB. Save it as JSON Lines.")
    start = found.end() if (found := _DOCUMENT.match(text, 0, 20_000)) else 0
    document = json.loads("\n" * text.count("\n", 0, start) + text[start:].rstrip("`\n "))
    lists = [found for found in _lists(document) if all(isinstance(x, dict) for x in found)]
    if records := max(lists, key=len, default=[]):
        return _from_records("JSON", records, document if isinstance(document, dict) else {})
    variables = document if isinstance(document, dict) else {"column": document}
    return tabulate_variables("JSON", _as_arrays(variables), [])


def _lists(value: Any) -> Iterator[list[Any]]:
    if isinstance(value, list):
        yield value
    for part in value.values() if isinstance(value, dict) else ():
        yield from _lists(part)


def _as_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        if value and all(key.isdecimal() for key in value):  # a column, as pandas writes it
            return _as_arrays(list(value.values()))
        return {key: _as_arrays(part) for key, part in value.items()}
    if not isinstance(value, list):
        return value
    is_text = all(isinstance(part, str) for part in value)
    return np.array(value, dtype=str if is_text else float)


def _from_records(format_name: str, records: Iterable[Any], about: dict[str, Any]) -> Table:
    """`about` is the rest of the document, which may give units and the joints' names."""
    columns: dict[str, array[float]] = {}
    labels: dict[str, list[str]] = {}
    rows, may_name = 0, cache(may_name_joints)
    for rows, record in enumerate(records, 1):
        for name, value in flatten(record).items():
            if name not in columns:
                check_shape(rows, len(columns) + 1)
                columns[name] = array("d")
            if isinstance(value, str):
                known = labels.setdefault(name, [])
                known += [value] * (value not in known and len(known) < _MOST_LABELS)
                value = known.index(value) if value in known and may_name(name) else math.nan
            column = columns[name]
            if len(column) < rows - 1:
                column.extend([math.nan] * (rows - 1 - len(column)))
            column.append(value)
        if not rows % 1024:
            check_shape(rows, len(columns))
    names = list(columns)
    filled = [np.pad(c, (0, rows - len(c)), constant_values=np.nan) for c in columns.values()]
    texts = {name: text for name, text in flatten(about, 0).items() if isinstance(text, str)}
    units = [stated_unit(re.sub(r"_\d+$", "", name), texts) for name in names]
    table = Table(format_name, names, filled, units)
    for name, known in labels.items():
        if may_name(name):
            table.labels[names.index(name)] = known
        if may_name(name) or np.isnan(columns[name]).all():
            table.unreadable[names.index(name)] = known[0]
    listed = (about.get(key) for key in ("joint_names", "joints", "names"))
    table.joint_names = next((list(map(str, x)) for x in listed if isinstance(x, list)), [])
    return table
