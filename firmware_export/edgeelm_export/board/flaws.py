"""Find what makes a log no plain one: what `edgeelm predict` would repair, and an export cannot.

run.py runs this as it stands, and `replay` has it translated, so it keeps to the kernels' subset.
The tests are coarser than edgeelm's own, and err towards a flaw. `convert` has the last word.
"""
# ruff: noqa: UP006, UP035

import math
from typing import Any, Tuple

FLAWS = (
    "The column %s is on other rows than the rest.",
    "The column %s leaps across its range, as if it wraps or has lost its sign.",
    "The column %s drops to zero on every joint, as in an empty message.",
    "The column %s repeats between updates.",
    "The column %s does not follow the positions and the time.",
    "The stamps in the column %s come in bursts.",
)
APART, LEAPS, ZEROS, REPEATS, CONTRADICTS, BURSTS = range(len(FLAWS))
N_FLAWS = len(FLAWS)
CHECKED = "checked by edgeelm"  # the column with which `convert` overrules these tests
_LOOKS, _BLOCK = 2000, 50  # rows that are looked at, and how many of them in a row
_MOVED = 0.05  # [rad or m]
_HALF_SPAN, _MOST_LAG, _LONGEST_HOLD = 0.02, 0.055, 0.25  # [s]

# The values row by row, how many rows and columns those are, and which column is the time.
Table = Tuple[Any, int, int, int]


def _at(table: Table, row: int, column: int) -> float:
    return table[0][row * table[2] + column]


def _place(table: Table, look: int) -> int:
    """Looks are spread over a long log."""
    return look // _BLOCK * max(table[1] // (_LOOKS // _BLOCK), _BLOCK) + look % _BLOCK


def _range(table: Table, column: int) -> Tuple[float, float]:
    low, high = math.inf, -math.inf
    for look in range(min(table[1], _LOOKS)):
        value = _at(table, _place(table, look), column)
        if abs(value) < 1e12:
            low, high = min(low, value), max(high, value)
    return low, high


def _is_apart(table: Table, column: int, most: float) -> bool:
    """Whether it is missing from over this share of the rows that have the first column."""
    rows = missing = 0
    for look in range(min(table[1], _LOOKS)):
        first = _place(table, look) * table[2]
        if math.isfinite(table[0][first]):
            rows, missing = rows + 1, missing + math.isnan(table[0][first + column])
    return missing > most * rows and missing > 3


def _is_one_turn(span: float) -> bool:
    """Whether positions with this range are a wrapped angle, which exports follow as it is."""
    return abs(span - 2 * math.pi + 0.1) < 0.11


def _leaps(table: Table, column: int, is_position: bool, in_counts: bool) -> bool:
    """A position wraps at other than a turn, or a register that touches zero has a sign bit."""
    values, count, width, clock = table
    low, high = _range(table, column)
    least = (0.8 if is_position else 0.45) * (high - low)
    if not (least > _MOVED and (is_position or 0.0 <= low < 0.05 * high)):
        return False
    if is_position and _is_one_turn(high - low):
        return False
    for row in range(2, count - 1):
        i = row * width + column
        step = abs(values[i] - values[i - width])
        if least < step < 3.0 * least and not (is_position and abs(step - 2 * math.pi) < 0.7):
            near = abs(values[i + width] - values[i]) + abs(
                values[i - width] - values[i - 2 * width]
            )
            is_count = high >= 128.0 and step == math.floor(step)
            goes_on = _at(table, row, clock) >= _at(table, row - 1, clock)
            if goes_on and 0.0 < near < step / 3.0 and (is_count or not in_counts):
                return True
    return False


def _change(table: Table, row: int, other: int, first: int, n: int) -> float:
    """The largest of any joint between two rows. Row -1 is zeros."""
    most = 0.0
    for column in range(first, first + n):
        before = 0.0 if other < 0 else _at(table, other, column)
        most = max(abs(_at(table, row, column) - before), most)
    return most


def _steps(table: Table, first: int, n: int) -> Tuple[float, float]:
    """A change between rows that rounding alone can make, and the mean one away from zero."""
    least, total, changes = math.inf, 0.0, 0
    for look in range(1, min(table[1], _LOOKS)):
        row = _place(table, look)
        step = _change(table, row, row - 1, first, n)
        if 0.0 < step < 1e6 and _at(table, row, first) * _at(table, row - 1, first) != 0.0:
            least, total, changes = min(least, step), total + step, changes + 1
    return 4.0 * least, total / max(changes, 1)


def _has_zeros(table: Table, first: int, n: int, least: float) -> bool:
    """Positions that ever jump to zero and back, or another signal that often does so briefly."""
    values, count, width, _ = table
    found = zeros = 0
    for row in range(count):
        if values[row * width + first] == 0.0 and _change(table, row, -1, first, n) == 0.0:
            zeros += 1
        elif zeros:
            edges = _change(table, row, -1, first, n)
            if row > zeros:
                edges = min(edges, _change(table, row - zeros - 1, -1, first, n))
            if edges > max(least, 10.0 * _change(table, row, min(row + 1, count - 1), first, n)):
                found += 3 if first == 0 else int(n > 1 and zeros <= 2)
            zeros = 0
    return found >= 3


def _repeats(table: Table, first: int, n: int, brisk: float, period: float) -> bool:
    """A joint at rest repeats too, but comes to rest and leaves it by a count at a time."""
    held = changes = repeats = 0
    before = 0.0
    for look in range(1, min(table[1], _LOOKS)):
        step = _change(table, _place(table, look), _place(table, look) - 1, first, n)
        if step == 0.0:
            held += 1
        elif step > 0.0:
            if min(step, before) > brisk and held * period < _LONGEST_HOLD:
                changes, repeats = changes + 1, repeats + held
            held, before = 0, step
    return changes >= 20 and repeats > 0.45 * changes


def _contradicts(table: Table, joint: int, n: int, period: float) -> bool:
    """Whether a velocity is stuck, unsigned, scaled or late, where the position is smooth."""
    low, high = _range(table, joint)
    if not high - low > _MOVED or _is_one_turn(high - low):
        return False
    gap, every = int(max(1.0, min(_HALF_SPAN / period, 1000.0))), table[1] // 2000 + 1
    squares = cross = bends = errors = 0.0
    places = fast = sure = stopped = wrong = 0
    for judging in range(2):  # first find the usual speed
        for place in range((table[1] - 2 * gap) // every):
            row = gap + place * every
            span = _at(table, row + gap, table[3]) - _at(table, row - gap, table[3])
            before, after = _at(table, row - gap, joint), _at(table, row + gap, joint)
            given, q = _at(table, row, n + joint), _at(table, row, joint)
            if not (0.0 < span < 8 * gap * period and abs(before + after + q + given) < 1e12):
                continue
            speed, bend = (after - before) / span, 4.0 * (after - 2.0 * q + before) / span / span
            is_smooth = abs(bend) * span < abs(speed)
            if not judging:
                places, squares = places + 1, squares + speed * speed * is_smooth
            elif speed * speed * places > 0.25 * squares:
                fast, sure = fast + 1, sure + is_smooth
                if is_smooth:
                    stopped += given / speed < 0.25
                    wrong += not 0.55 < given / speed < 1.75
                    cross, bends = cross + (speed - given) * bend, bends + bend * bend
                    errors += (speed - given) ** 2
    is_late = cross > _MOST_LAG * bends and cross * cross > 0.45 * bends * errors
    is_sure = sure >= max(48.0, 0.6 * fast) and squares > 0.02**2 * places
    return is_sure and (stopped > 0.05 * sure or wrong > 0.3 * sure or is_late)


def _bursts(table: Table) -> bool:
    """Whether a third of the stamps follow right on the one before."""
    total, steps, short = 0.0, 0, 0
    for judging in range(2):  # first find the mean step
        for look in range(1, min(table[1], _LOOKS)):
            row = _place(table, look)
            step = _at(table, row, table[3]) - _at(table, row - 1, table[3])
            if 0.0 <= step < 2.0 * _LONGEST_HOLD and not judging:
                total, steps = total + step, steps + 1
            elif step >= 0.0 and judging:
                short += step * steps < 0.3 * total
    return steps >= 10 and short > 0.3 * steps


def _is_there(table: Table, column: int) -> bool:
    for look in range(min(table[1], _LOOKS)):
        if abs(_at(table, _place(table, look), column)) < 1e12:
            return True
    return False


def _flaw_of_motion(table: Table, n: int, period: float, learning: bool) -> int:
    has_speed, has_acceleration = _is_there(table, n), _is_there(table, 2 * n)
    if has_speed and has_acceleration and not learning:
        return -1  # a plan, which is taken as it is
    if _bursts(table):
        return N_FLAWS * table[3] + BURSTS
    for signal in range(2 + learning):
        first = signal * n if signal < 2 else table[3] - n
        few_counts, usual = _steps(table, first, n)
        if _has_zeros(table, first, n, max(few_counts, 10.0 * usual)):
            return N_FLAWS * first + ZEROS
        if _repeats(table, first, n, max(few_counts, 0.2 * usual), period):
            return N_FLAWS * first + REPEATS
    still = has_acceleration and _steps(table, 2 * n, n)[1] == 0.0
    for joint in range(n):
        if has_speed and _contradicts(table, joint, n, period):
            return N_FLAWS * (n + joint) + CONTRADICTS
        if still and _range(table, joint)[1] - _range(table, joint)[0] > _MOVED:
            return N_FLAWS * (2 * n + joint) + CONTRADICTS
    return -1


def find_flaw(table: Table, inputs: int, joints: int, period: float, learning: bool) -> int:
    """N_FLAWS * its column + its number in FLAWS, or -1 for none.

    The columns are the inputs, the outputs and the time, NaN where absent. A plant has no `joints`.
    """
    for column in range(table[3] if learning else inputs):
        most = 0.3 if joints > 0 and column < inputs else 0.999
        if _is_there(table, column) and _is_apart(table, column, most):
            return N_FLAWS * column + APART
        if _leaps(table, column, column < joints, joints == 0):
            return N_FLAWS * column + LEAPS
    return _flaw_of_motion(table, joints, period, learning) if joints > 0 else -1
