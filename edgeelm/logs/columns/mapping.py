"""The value of `--columns`: the user's own word on columns, units, signs and gains."""

import fnmatch
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgeelm.errors import LogError
from edgeelm.logs.columns.encodings import Encoding, parse_encoding
from edgeelm.logs.columns.names import find, fold, listed
from edgeelm.logs.columns.units import split_unit

EXAMPLE = '--columns "t=1 q=2-7 qd=8-13 tau=14-19"'
_MAX_CHARACTERS = 100_000
_TOKEN = re.compile(r"""#[^\n]*|"[^"\n]*"|'[^'\n]*'|=|[^\s,;="']+""")
_RANGE = re.compile(r"(\d{1,4})(?:(?:-|\.\.)(\d{1,4}))?")


@dataclass(frozen=True)
class Mapping:
    """A parsed `--columns`. The dictionaries are keyed by signal, in lower case."""

    sources: dict[str, list[str]] = field(default_factory=dict)
    units: dict[str, list[str]] = field(default_factory=dict)
    gains: dict[str, list[float]] = field(default_factory=dict)
    offsets: dict[str, list[float]] = field(default_factory=dict)
    signs: Sequence[float] = ()
    joints: Sequence[str] = ()
    rate: float | None = None
    topic: str | None = None
    encodings: dict[str, list[Encoding]] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)

    @property
    def signals(self) -> list[str]:
        """Every signal that the mapping speaks of."""
        return list({**self.sources, **self.units, **self.gains, **self.offsets, **self.encodings})


Columns = str | os.PathLike[str] | Mapping | None


def parse_mapping(columns: Columns) -> Mapping:
    """Parse inline text such as `t=1 q=2-7 q.unit=deg`, or the file that holds such text."""
    if columns is None or isinstance(columns, Mapping):
        return columns or Mapping()
    entries = _entries(_text(columns))
    rate, topic = entries.pop("rate", None), entries.pop("topic", None)
    for key, values in (("rate", rate), ("topic", topic)):
        if values and len(values) > 1:
            raise LogError(f"--columns: {key} takes one value; got {listed(values)}.")
    mapping = Mapping(
        signs=_numbers("sign", entries.pop("sign", [])),
        joints=[name for token in entries.pop("joints", []) for name in _spelled_out(token)],
        rate=_numbers("rate", [rate[0].lower().removesuffix("hz")])[0] if rate else None,
        topic=topic[0] if topic else None,
    )
    if mapping.rate is not None and not 1e-9 < mapping.rate < 1e12:
        raise LogError("--columns: rate is in samples a second, and must be above zero.")
    if any(abs(sign) != 1 for sign in mapping.signs):
        raise LogError("--columns: each sign is 1 or -1. Use q.gain or tau.gain for other factors.")
    for key, values in entries.items():
        signal, _, setting = key.rpartition(".")
        if key in ("qd", "qdd", "prior") and values == ["none"]:
            mapping.unused.append(key)
        elif not signal:
            mapping.sources[key] = values
        elif setting == "unit":
            mapping.units[signal] = values
        elif setting == "gain":
            mapping.gains[signal] = _numbers(key, values)
        elif setting == "offset":
            mapping.offsets[signal] = _numbers(key, values)
        elif setting == "encoding":
            mapping.encodings[signal] = list(map(parse_encoding, values))
        else:
            raise LogError(f"--columns: {key!r} must end in .unit, .gain, .offset or .encoding.")
    if any(0 in gains for gains in mapping.gains.values()):
        raise LogError("--columns: a gain of zero would erase the signal. Give its true gain.")
    return mapping


def _text(columns: str | os.PathLike[str]) -> str:
    if isinstance(columns, str) and "=" in columns and not os.path.isfile(columns):  # noqa: PTH113
        text = columns
    else:
        try:
            with Path(columns).open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_MAX_CHARACTERS + 1)
        except (OSError, ValueError):
            raise LogError(
                f"--columns: {os.fspath(columns)!r} is neither a readable file nor a list of "
                f"signals such as {EXAMPLE}."
            ) from None
        if not text.strip():
            raise LogError(f"--columns: {os.fspath(columns)} is empty. Save the mapping again.")
    if len(text) > _MAX_CHARACTERS:
        raise LogError(f"--columns is over {_MAX_CHARACTERS:,} characters. Is it the log itself?")
    return text


def _entries(text: str) -> dict[str, list[str]]:
    tokens = [token for token in _TOKEN.findall(text) if not token.startswith("#")]
    entries: dict[str, list[str]] = {}
    key = None
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token == "=" and before not in ("", "="):
            continue
        if after == "=":
            key = token.strip("\"'").lower()
            if key in entries:
                raise LogError(f"--columns gives {key!r} twice. Keep one.")
            entries[key] = []
        elif key is None or token == "=":
            raise LogError(f"--columns: {token[:40]!r} is not NAME=VALUE, as in {EXAMPLE}.")
        else:
            entries[key].append(token.strip("\"'"))
    for key, values in entries.items():
        if not values:
            raise LogError(f"--columns: {key!r} has no value. Write it as in {EXAMPLE}.")
    return entries


def _numbers(key: str, values: list[str]) -> list[float]:
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)):
        raise LogError(f"--columns: {key} takes numbers; got {listed(values)}.")
    return numbers


def _spelled_out(token: str) -> list[str]:
    """`2-4` as 2, 3, 4; anything else as it is."""
    if not (span := _RANGE.fullmatch(token)) or not span[2]:
        return [token]
    first, last = int(span[1]), int(span[2])
    step = 1 if last >= first else -1
    return [str(number) for number in range(first, last + step, step)]


def resolve(tokens: Sequence[str], names: Sequence[str]) -> list[int]:
    """The columns that `tokens` point to: by number from 1, range, name, stem or `*` pattern."""
    found = [index for token in tokens for index in _resolve(token, names)]
    if len(set(found)) < len(found):
        raise LogError(f"--columns: {listed(tokens)} takes a column twice. Give each once.")
    return found


def _resolve(token: str, names: Sequence[str]) -> list[int]:
    if _RANGE.fullmatch(token):
        numbers = [int(number) for number in _spelled_out(token)]
        if not all(1 <= number <= len(names) for number in numbers):
            raise LogError(f"--columns: {token} is outside this log's columns, 1 to {len(names)}.")
        return [number - 1 for number in numbers]
    bare = [split_unit(name)[0].casefold() for name in names]
    if "*" in token:
        pattern = token.casefold().replace("[", "[[]")
        found = [
            index
            for index, name in enumerate(names)
            if any(fnmatch.fnmatchcase(form, pattern) for form in (name.casefold(), bare[index]))
        ]
    elif (index := find(names, token)) is not None:
        return [index]
    else:
        stem = re.compile(re.escape(fold(token)) + r"\d+")
        found = [index for index, name in enumerate(bare) if stem.fullmatch(fold(name))]
        whole = [index for index, name in enumerate(names) if stem.fullmatch(fold(name))]
        found, bare = (whole, list(names)) if len(whole) > len(found) else (found, bare)
    if not found:
        raise LogError(f"--columns: no column is called {token!r}. The log has {listed(names)}.")
    if len({re.sub(r"\d+", "", bare[index]) for index in found}) == 1:
        found.sort(key=lambda index: [int(part) for part in re.findall(r"\d{1,9}", bare[index])])
    return found
