"""Rows from Teleplot series that do not come in rounds, joined by their times."""

from collections import Counter, deque
from collections.abc import Iterator

from edgeelm.logs.columns.names import read_name
from edgeelm.logs.formats.lines.parser import Candidate, Events
from edgeelm.logs.formats.lines.points import PointParser, Points, read_points

_MOST_WAITING = 4096  # points of one name


class SeriesParser(PointParser):
    """Teleplot series that are each flushed by themselves, or come at different rates.

    A sample is one point of each name, the nearest in time to the slowest name's.
    """

    format = "Teleplot series"

    def __init__(self, labels: list[bytes]) -> None:
        super().__init__(labels, stamped=True)
        self._queues = {label: deque[tuple[float, float]](maxlen=_MOST_WAITING) for label in labels}
        self._near = 0.0  # points this close in time need no look at the next ones [ms]

    def parse(self, pieces: list[bytes], events: Events) -> int:
        used = 0
        for index, line in enumerate(pieces):
            for points in self._find(line):
                queue = self._queues[points.name]
                if queue and points.stamps and points.stamps[0] < queue[-1][0]:  # a restart
                    for other in self._queues.values():
                        other.clear()
                queue.extend(zip(points.stamps, points.values, strict=False))
                used = index + 1
                while all(self._queues.values()) and self._pair(events):
                    pass
        return used

    def _pair(self, events: Events) -> bool:
        """Give a row, or drop a point that has no partner. False if more must come first."""
        queues = self._queues.values()
        latest = max(queue[0][0] for queue in queues)
        for queue in queues:
            if not latest - queue[0][0] <= self._near:
                if len(queue) < 2:
                    return False
                if not abs(queue[1][0] - latest) > latest - queue[0][0]:
                    queue.popleft()
                    return True
                self._near = (queue[1][0] - queue[0][0]) / 4
        stamps, values = zip(*(queue.popleft() for queue in queues), strict=True)
        events.append([*values, stamps[0]] if self._stamped else list(values))
        return True


def _as_series(every: list[Points]) -> list[bytes]:
    """The names to join by time, if those with times do not simply come in rounds."""
    counts = Counter[bytes]()
    for points in every:
        counts[points.name] += len(points.stamps)
    most = max(counts.values())
    signals = {name for name in counts if read_name(name.decode(errors="replace"))}
    # An arm's signal may be slower than the rest, but not as slow as a battery's current.
    names = [n for n, count in counts.items() if (10 if n in signals else 2) * count > most]
    is_uneven = any(len(points.stamps) > 1 for points in every) or any(
        1 < counts[name] < 0.6 * most - 1 for name in names
    )
    return names if is_uneven and len(names) > 1 else []


def candidates(lines: list[bytes], final: bool) -> Iterator[Candidate]:
    """One, once some name has come on three lines."""
    stamped = ((index, line) for index, line in enumerate(lines) if line.count(b":") > 1)
    read = [(index, points) for index, line in stamped for points in read_points(line)]
    rounds = max(Counter(points.name for _, points in read).values(), default=0)
    if rounds >= (2 if final else 3) and (names := _as_series([points for _, points in read])):
        yield Candidate(SeriesParser(names), read[0][0])
