"""Registers that were logged as they came off the wire, and positions that wrap."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeelm.errors import LogError

_SPELLING = re.compile(r"plain|(int|sign)([1-9]\d?)|(wrap)(\d{1,15}(?:\.\d*)?)")
_ABSURD = 1e12
_GLANCE = 20_000  # rows
_ORDINARY = 5  # a step of up to this many RMS steps is no jump


class Encoding(NamedTuple):
    """`int` is two's complement of `size` bits, and `sign` has the sign in bit `size`.

    `wrap` is the value modulo `size`: a position is made continuous, and any other signal is
    brought within half of `size` of zero.
    """

    kind: str = "plain"
    size: float = 0

    def __str__(self) -> str:
        return self.kind if self.kind == "plain" else f"{self.kind}{self.size:.10g}"

    @property
    def modulus(self) -> float:
        return self.size if self.kind == "wrap" else 2.0**self.size

    def decode(self, value: np.ndarray | float, near: float = 0.0) -> np.ndarray | float:
        """The true value of a number or an array; of those that it may be, the nearest `near`."""
        if self.kind == "sign":
            return value - (value >= self.modulus) * (2 * value - self.modulus)
        return value - self.modulus * (((value - near) / self.modulus + 0.5) // 1)

    def follows(self, signal: str) -> bool:
        """Whether a value is decoded as the nearest to the one before, and not to zero."""
        return self.kind == "wrap" and signal == "q"


def parse_encoding(text: str) -> Encoding:
    found = _SPELLING.fullmatch(text.lower())
    if not found or (found[4] and not float(found[4])):
        raise LogError(
            f"--columns: {text!r} is no encoding. Use int16 for a signed 16-bit register that was "
            "logged as unsigned, sign10 for a sign in bit 10, wrap4096 for a value that wraps at "
            "4096, or plain."
        )
    return Encoding(found[1] or found[3] or "plain", float(found[2] or found[4] or 0))


def decoded(
    column: np.ndarray, encoding: Encoding | None, signal: str, runs: np.ndarray
) -> np.ndarray:
    """A whole column's true values. `runs` numbers the run that each row belongs to."""
    if encoding is None or encoding.kind == "plain":
        return column
    if not encoding.follows(signal):
        return np.asarray(encoding.decode(column))
    rows, result = np.flatnonzero(np.abs(column) < _ABSURD), column.copy()
    for run in np.split(rows, np.flatnonzero(np.diff(runs[rows])) + 1):
        result[run] = np.unwrap(column[run], period=encoding.size)
    return result


def find_encodings(
    signal: str, names: Sequence[str], columns: Sequence[np.ndarray], runs: np.ndarray
) -> list[Encoding]:
    """For each of a signal's columns, the encoding that its jumps prove, or plain.

    Raises:
        LogError: A column looks encoded, but nothing proves how.
    """
    series = []
    for column in columns:
        if _is_plain_at_a_glance(column, signal):
            series.append((column[:0], runs[:0] == 0))
            continue
        there = np.abs(column) < _ABSURD
        values, own_runs = (column, runs) if there.all() else (column[there], runs[there])
        series.append((values, own_runs[1:] == own_runs[:-1]))
    found = [_register(*one) or (_wrap(*one) if signal == "q" else None) for one in series]
    # A joint whose sign never changes is stored as the others are.
    shared = next((one for one in found if one and one.kind != "wrap"), None)
    for place, (name, (values, joined)) in enumerate(zip(names, series, strict=True)):
        if found[place] or len(values) < 2 or values.min() < 0:
            continue
        if shared and (signal != "q" or shared.size >= 16) and _is_whole(values):
            found[place] = shared
        elif guess := _suspicion(values, joined, signal):
            raise LogError(
                f"Column {name!r} is never negative, and has values near {values.max():.6g}, as a "
                "signed register has if it is logged as unsigned. State what is true: "
                f'--columns "{signal}.encoding={guess}", or {signal}.encoding=plain.'
            )
    return [one or Encoding() for one in found]


def _is_plain_at_a_glance(column: np.ndarray, signal: str) -> bool:
    """No register is negative, and a position that wraps leaps across its range."""
    glance = column[:: len(column) // _GLANCE + 1]
    if not (np.abs(glance) < _ABSURD).all() or not len(glance):
        return False
    if signal != "q":
        return bool(glance.min() < 0)
    is_smooth = np.abs(np.diff(glance)).max(initial=0) < np.ptp(glance) / 2
    return bool(is_smooth and (glance.min() < 0 or not _is_whole(glance)))


def _is_whole(values: np.ndarray) -> bool:
    return all((part == np.floor(part)).all() for part in (values[:64], values))


def _register(values: np.ndarray, joined: np.ndarray) -> Encoding | None:
    if len(values) < 3 or values.min() < 0 or not _is_whole(values):
        return None
    bits = int(values.max()).bit_length()
    high = values >= 2.0 ** (bits - 1)
    # Two levels, such as a PWM of 0 or 255, would pass for 0 and -1.
    if not 8 <= bits <= 32 or (bits < 16 and not np.ptp(values[high])):
        return None
    both = Encoding("int", bits), Encoding("sign", bits - 1)
    return next((one for one in both if _proves(values, one, high, joined, 1.0)), None)


def _proves(
    values: np.ndarray, encoding: Encoding, high: np.ndarray, joined: np.ndarray, count: float
) -> bool:
    """Whether the jumps between high and low values become ordinary steps once decoded."""
    crossing = (high[1:] != high[:-1]) & joined
    if not crossing.any() or crossing.all():
        return False
    steps = np.abs(np.diff(encoding.decode(values)))
    ordinary = _ORDINARY * math.sqrt(np.mean(steps[~crossing] ** 2)) + 2 * count
    jump, left = np.quantile(np.abs(np.diff(values))[crossing], 0.1), np.median(steps[crossing])
    return bool(left <= ordinary and jump > 4 * left)


def _suspicion(values: np.ndarray, joined: np.ndarray, signal: str) -> Encoding | None:
    top = float(values.max())
    high = values > top / 2
    if top <= 0 or ((values > 0.2 * top) & (values < 0.8 * top)).any():
        return None
    if _is_whole(values):
        bits = next((b for b in (16, 32) if 0.8 * 2**b < top < 2**b), 0)
        is_error_code = values[high].min() == 2**bits - 1
        is_pose = signal == "q" and bits == 16
        return Encoding("int", bits) if bits and not (is_error_code or is_pose) else None
    # Counts times a factor: the modulus is one count above the top, if -1 was ever read.
    levels = np.unique(values)
    if signal == "q" or min((levels > top / 2).sum(), (levels <= top / 2).sum()) < 3:
        return None
    count = float(np.diff(levels).min())
    guess = Encoding("wrap", top + count)
    is_narrow = np.ptp(values[high]) < 0.05 * top and values[~high].max() > 0
    return guess if is_narrow and _proves(values, guess, high, joined, count) else None


def _wrap(values: np.ndarray, joined: np.ndarray) -> Encoding | None:
    """A position that leaves at one end of its range, and comes back at the other at that speed."""
    if len(values) < 5:
        return None
    steps, span = np.diff(values), float(np.ptp(values))
    jumps = np.flatnonzero((np.abs(steps) > span / 2) & joined)
    jumps = jumps[(jumps > 0) & (jumps < len(steps) - 1)]
    if not len(jumps) or 4 * len(jumps) > len(steps):
        return None
    before, after, whole = steps[jumps - 1], steps[jumps + 1], _is_whole(values)
    sizes = np.abs(steps[jumps] - (before + after) / 2)
    usual = math.sqrt(np.mean(np.delete(steps, jumps) ** 2))
    doubt = float(np.median(np.abs(after - before))) + 0.02 * usual + whole
    if not 0 < usual < np.median(sizes) / 8:
        return None
    size = _roundest(float(np.median(sizes)), doubt)
    low, high = (-size / 2, size / 2) if values.min() < 0 else (0, size)
    left = steps[jumps] - size * np.sign(steps[jumps])
    fits = np.abs([left - before, left - after]).max(axis=0) <= 0.5 * np.abs(left) + usual + whole
    is_range = low - doubt <= values.min() and values.max() <= high + doubt
    # A sweep that ends at rest, and is begun again, jumps one way only and at no speed.
    passes = np.ptp(np.sign(steps[jumps])) or np.median(before * after) > (0.1 * usual) ** 2
    return Encoding("wrap", size) if is_range and passes and fits.mean() >= 0.8 else None


def _roundest(size: float, doubt: float) -> float:
    """The modulus that a firmware would have, of those within `doubt` of `size`."""
    usual = [2.0 ** round(math.log2(size)), math.pi * min(round(size / math.pi), 16)]
    usual += [float(f"{size:.{digits}g}") for digits in range(1, 7)]
    near = [one for one in usual if abs(one - size) <= doubt]
    return (
        near[0]
        if near[:1] == usual[:1]
        else min(near[:2], key=lambda one: abs(one - size), default=size)
    )
