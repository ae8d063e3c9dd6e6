"""Rows from a JSON object on each line, and the columns that such a record has."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from edgeelm.logs.formats.lines.parser import LONGEST_LINE, Candidate, Events, Parser

_LONGEST_LIST = 200
_NAMES = ("name", "names", "joint_names")


def read_record(line: str | bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        record = json.loads(line)
        return record if isinstance(record, dict) else None
    return None


def flatten(record: dict[str, Any], longest: int = _LONGEST_LIST) -> dict[str, float | str]:
    """A record's values by column name. Lists of more than `longest` are left out.

    Lists are spread over `position_1`.., or over `elbow/position`.. beside a list of names, as in
    a JointState. A ROS stamp's two parts become one time.
    """
    cells: dict[str, float | str] = {}

    def add(name: str, value: Any) -> None:
        if isinstance(value, float | int):
            cells[name] = float(value) if abs(value) < 1e300 else math.nan
        elif isinstance(value, str):
            cells[name] = _from_text(value)
        elif isinstance(value, list) and len(value) <= longest:
            for number, part in enumerate(value, 1):
                if isinstance(part, dict) and isinstance(part.get("name"), str):
                    add_all(f"{part['name']}/", {k: v for k, v in part.items() if k != "name"})
                else:
                    add(f"{name}_{number}", part)
        elif isinstance(value, dict):
            parts = [value.get(key, value.get(f"{key}s")) for key in ("sec", "nanosec", "nsec")]
            whole, fraction = parts[0], parts[2] if parts[1] is None else parts[1]
            if isinstance(whole, int) and isinstance(fraction, int):
                return add("stamp", min(whole, 10**20) + 1e-9 * min(fraction, 10**20))
            add_all(f"{name}.", value)

    def add_all(prefix: str, fields: dict[str, Any]) -> None:
        joints = next((x for key in _NAMES if isinstance(x := fields.get(key), list)), [])
        for key, value in fields.items():
            if not (joints and isinstance(value, list) and len(value) == len(joints)):
                add(prefix + key, value)
            elif value is not joints:
                for joint, part in zip(joints, value, strict=True):
                    add(f"{str(joint).lstrip('/')}/{key}", part)

    with suppress(RecursionError):
        add_all("", record)
    return cells


def _from_text(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        date = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()
    return text


def _numbers(line: bytes) -> dict[str, float]:
    record = read_record(line) if line[:1] == b"{" and len(line) <= LONGEST_LINE else None
    return {k: v for k, v in flatten(record or {}).items() if not isinstance(v, str)}


class JsonParser(Parser):
    """A name that a record lacks is NaN."""

    format = "JSON lines"

    def parse(self, pieces: list[bytes], events: Events) -> int:
        used = 0
        for index, line in enumerate(pieces):
            cells = _numbers(line)
            if len(cells.keys() & self.names) > 1:
                self.close_gap(events)
                events.append([cells.get(name, math.nan) for name in self.names])
                used = index + 1
            elif line.strip():
                self._damaged += b'":' in line and not cells
                self._text += b'":' not in line
        return used


def candidates(lines: list[bytes]) -> Iterator[Candidate]:
    """The names that have come twice, so that a record of settings is no sample."""
    records = {index: cells for index, line in enumerate(lines) if (cells := _numbers(line))}
    counts = Counter(name for cells in records.values() for name in cells)
    names = tuple(name for name, count in counts.items() if count > 1)
    if len(names) > 1:
        yield Candidate(JsonParser(names), min(records))
