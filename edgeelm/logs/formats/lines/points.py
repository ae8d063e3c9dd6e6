"""Rows from named values: `a:1,b:2`, `a = 1 deg | b = 2`, and Teleplot's `>a:time:1`.

Nothing marks the end of a sample, so a row is complete when each name has come once.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from edgeelm.logs.columns.names import read_name
from edgeelm.logs.columns.units import is_unit
from edgeelm.logs.formats.lines.columns import number
from edgeelm.logs.formats.lines.parser import LONGEST_LINE, Candidate, Events, Parser

_LABELLED = re.compile(rb"[,;|\s]*([^:=,;|\s][^:=,;|\t]{0,200})[:=]\s*([^:=,;|\s]+)")
_WITH_UNIT = re.compile(rb"([-+]?[\d.]+)(\D.*)")
_WORD_AFTER = re.compile(rb" +([^:=,;|\s]+)(?![^,;|\s])(?! *[:=])")
_TELEPLOT = re.compile(rb">|[^:=]*:[^:,|\s]*(?::|\|[a-z,]*$|\xc2\xa7)")
_TO_SPACES = bytes.maketrans(b":=,;|", b"     ")
_PLAIN = rb"[-+.0-9eE]{1,40}"
_STAMP = "time [ms]"


class Points(NamedTuple):
    """A name's values on one line. `stamps` is empty if they came without times."""

    name: bytes
    values: list[float]
    stamps: list[float]


def _teleplot(line: bytes) -> list[Points]:
    line, _, flags = line.removeprefix(b">").partition(b"|")
    line, _, unit = line.partition("§".encode())
    name, _, series = line.partition(b":")
    try:
        points = [
            list(map(float, point.split(b":"))) for point in series.removesuffix(b";").split(b";")
        ]
    except ValueError:
        return []
    sizes = set(map(len, points))
    if b"t" in flags or b"xy" in flags or b"_" in series or (sizes != {2} and points[1:]):
        return []
    name = _named(name.partition(b",")[0], unit)
    stamps = [point[0] for point in points] if sizes == {2} else []
    return [Points(name, [point[-1] for point in points], stamps)] if max(sizes) < 3 else []


def read_points(line: bytes) -> list[Points]:
    """The named values of a line; none if any part of it is garbled."""
    if len(line) > LONGEST_LINE:
        return []
    if _TELEPLOT.match(line):
        return _teleplot(line)
    found, end = [], 0
    while match := _LABELLED.match(line, end):
        name, cell, unit, end = match[1].strip(), match[2], b"", match.end()
        if number(cell) is None and (split := _WITH_UNIT.match(cell)) and _is_unit(split[2]):
            cell, unit = split.groups()
        elif (word := _WORD_AFTER.match(line, end)) and _is_unit(word[1]):
            unit, end = word[1], word.end()
        if (value := number(cell)) is not None:
            found.append(Points(_named(name, unit), [value], []))
    return [] if line[end:].strip(b",;| \t") else found


@lru_cache(maxsize=256)
def _is_unit(word: bytes) -> bool:
    return is_unit(word.decode(errors="replace"))


def _named(name: bytes, unit: bytes) -> bytes:
    return b"%s [%s]" % (name, unit) if unit else name


def _is_clock(name: str) -> bool:
    meaning = read_name(name)
    return meaning is not None and meaning.signal == "t"


class PointParser(Parser):
    """`labels` are in the order of sending. Teleplot's own times become one more channel.

    Subclasses add a quick way for lines that are just as expected.
    """

    def __init__(self, labels: list[bytes], stamped: bool) -> None:
        names = tuple(label.decode(errors="replace") for label in labels)
        self._stamped = stamped and not any(map(_is_clock, names))
        super().__init__((*names, _STAMP) if self._stamped else names)
        self._labels, self._wanted = labels, set(labels)
        self._open: dict[bytes, Points] = {}

    def _find(self, line: bytes) -> list[Points]:
        return [points for points in read_points(line) if points.name in self._wanted]

    def _complete(self, cells: Sequence[bytes], events: Events) -> bool:
        """Add a row, if all of its cells are numbers."""
        try:
            row = list(map(float, cells))
        except ValueError:
            return False
        self._abandon()
        self.close_gap(events)
        events.append(row)
        return True

    def _abandon(self) -> None:
        if self._open:
            self._damaged += len(next(iter(self._open.values())).values)
            self._open.clear()

    def _add(self, points: Points, events: Events) -> None:
        if points.name in self._open or points.name == self._labels[0]:
            self._abandon()
        self._open[points.name] = points
        if len(self._open) < len(self._labels):
            return
        series = [self._open[label] for label in self._labels]
        columns, stamps = [one.values for one in series], series[0].stamps
        if self._stamped:
            columns.append(stamps)
        if len(set(map(len, columns))) > 1:
            return self._abandon()
        self._open.clear()
        self.close_gap(events)
        events += map(list, zip(*columns, strict=True))


class PlotterParser(PointParser):
    """Several names on a line."""

    format = "Serial Plotter lines"

    def parse(self, pieces: list[bytes], events: Events) -> int:
        used = 0
        for index, line in enumerate(pieces):
            if not line:
                continue
            words = line.translate(_TO_SPACES).split() if len(line) <= LONGEST_LINE else []
            cells, before = words[1::2], len(events)
            expected = words[::2] == self._labels and not len(words) % 2
            if not (expected and b"_" not in b"".join(cells) and self._complete(cells, events)):
                self._carefully(line, events)
            used = index + 1 if len(events) > before else used
        return used

    def _carefully(self, line: bytes, events: Events) -> None:
        found = self._find(line)
        for points in found:
            self._add(points, events)
        if not found and 2 * (line.count(b":") + line.count(b"=")) >= len(self._labels):
            self._damaged += 1
        elif not found and line.strip():
            self._text += 1


class TeleplotParser(PointParser):
    """A line for each name, with the device's log in between. `examples` are one of each."""

    format = "Teleplot lines"

    def __init__(self, labels: list[bytes], stamped: bool, examples: list[bytes]) -> None:
        super().__init__(labels, stamped)
        self._heads = [line.partition(b":")[0] + b":" for line in examples]
        tails = [line[len(re.split(rb"\||\xc2\xa7", line)[0]) :] for line in examples]
        cells = [_PLAIN + b":" + b"(%s)" % _PLAIN if stamped else b"(%s)" % _PLAIN] * len(labels)
        if self._stamped:
            cells[0] = b"(%s):(%s)" % (_PLAIN, _PLAIN)
        forms = zip(map(re.escape, self._heads), cells, map(re.escape, tails), strict=True)
        self._sample = re.compile(b"\n*%s\n" % b"\n+".join(map(b"".join, forms)))
        self._lines: list[bytes] = []  # of a sample that is in order so far

    def parse(self, pieces: list[bytes], events: Events) -> int:
        lines, heads, used, index = self._lines, self._heads, 0, 0
        in_bulk = len(pieces) >= len(heads)
        while index < len(pieces):
            if in_bulk and not lines and not self._open:
                taken, in_bulk = self._whole_samples(pieces[index:], events), False
                used, index = index + taken if taken else used, index + taken
                continue
            line, before, index = pieces[index], len(events), index + 1
            if line.startswith(heads[len(lines)]) and (lines or not self._open):
                lines.append(line)
                if len(lines) < len(heads):
                    continue
                del lines[: self._whole_samples(lines, events)]
                self._carefully(events)
            elif line and self._find(line):
                lines.append(line)
                self._carefully(events)
            used = index if len(events) > before else used
        return used

    def _whole_samples(self, lines: list[bytes], events: Events) -> int:
        """Read samples for as long as they are just as expected. Returns their number of lines."""
        text, end = b"\n".join([*lines, b""]), 0
        while match := self._sample.match(text, end):
            cells = match.groups()
            if not self._complete(cells[1:] + cells[:1] if self._stamped else cells, events):
                break
            end = match.end()
        return text.count(b"\n", 0, end)

    def _carefully(self, events: Events) -> None:
        for line in self._lines:
            for points in self._find(line):
                self._add(points, events)
        self._lines.clear()


def _from_its_start(cycle: list[Points]) -> list[bytes]:
    """Turn one round of names, joined at any point, to begin where the device's sample does."""
    labels = list(dict.fromkeys(points.name for points in cycle))
    clocks = [i for i, label in enumerate(labels) if _is_clock(label.decode(errors="replace"))]
    start = clocks[0] if clocks and clocks[0] < len(labels) - 1 else 0
    if all(points.stamps for points in cycle):
        steps = [b.stamps[0] - a.stamps[0] for a, b in pairwise(cycle[: len(labels) + 1])]
        start = (steps.index(max(steps)) + 1) % len(labels) if max(steps, default=0) > 0 else 0
    return labels[start:] + labels[:start]


def candidates(lines: list[bytes], final: bool) -> Iterator[Candidate]:
    """The names that keep coming. Those that come seldom belong to no sample."""
    read = [(index, found) for index, line in enumerate(lines) if (found := read_points(line))]
    if not read:
        return
    counts = Counter(points.name for _, found in read for points in found)
    lately = Counter(points.name for _, found in read[len(read) // 2 :] for points in found)
    rounds = counts[lately.most_common(1)[0][0]]
    if rounds < (2 if final else 3):
        return
    wanted = {name for name in lately if 2 * counts[name] > rounds}
    # A first line that was cut begins with a name that begins no other line.
    leading = Counter(found[0].name for _, found in read)
    leaders = {name for name in wanted if 2 * leading[name] > rounds}
    start = next((i for i, (_, found) in enumerate(read) if found[0].name in leaders), 0)
    cycle = [points for _, found in read[start:] for points in found if points.name in wanted]
    labels = list(dict.fromkeys(points.name for points in cycle))
    if len(labels) < 2:
        return
    if len(leaders) < len(labels):
        yield Candidate(PlotterParser(labels, stamped=False), read[start][0])
        return
    labels, stamped = _from_its_start(cycle), all(one.stamps for one in cycle[: len(labels)])
    first: dict[bytes, int] = {found[0].name: index for index, found in reversed(read)}
    examples = [lines[first[label]] for label in labels]
    yield Candidate(TeleplotParser(labels, stamped, examples), first[labels[0]])
