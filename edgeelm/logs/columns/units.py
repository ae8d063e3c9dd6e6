"""Units as people write them in column names, and their size in SI."""

import math
import re
import unicodedata
from functools import lru_cache

_TIME = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_TRAVEL = {
    "rad": 1.0,
    "mrad": 1e-3,
    "deg": math.pi / 180,
    "mdeg": math.pi / 180_000,
    "rev": 2 * math.pi,
    "m": 1.0,
    "cm": 1e-2,
    "mm": 1e-3,
}
_SCALES = {
    "t": _TIME,
    "q": _TRAVEL,
    "qd": {f"{unit}/s": scale for unit, scale in _TRAVEL.items()} | {"rpm": math.pi / 30},
    "qdd": {f"{unit}/s2": scale for unit, scale in _TRAVEL.items()} | {"rpm/s": math.pi / 30},
    "tau": {"nm": 1.0, "mnm": 1e-3, "nmm": 1e-3, "ncm": 1e-2, "knm": 1e3, "n": 1.0, "kn": 1e3},
    "current": {"a": 1.0, "ma": 1e-3},
}
_SPELLINGS = [
    (r"[\s.*·⋅^]|(?<=n)[-_](?=[mc])", ""),
    (r"milli", "m"),
    (r"micro|μ", "u"),
    (r"nano", "n"),
    (r"_?per_?|_", "/"),
    (r"sec(ond)?s?", "s"),
    (r"minutes?", "min"),
    (r"hours?", "h"),
    (r"degrees?|°", "deg"),
    (r"radians?", "rad"),
    (r"turns?|rev(olution)?s?", "rev"),
    (r"amp(ere)?s?", "a"),
    (r"met(er|re)s?", "m"),
    (r"/s/s$|/ss$", "/s2"),
    (r"^dps$", "deg/s"),
    (r"^(r|rev)/min$", "rpm"),
]
_BRACKETED = re.compile(r"(.*\S)\s*[\[({\uff08]([^\[\](){}\uff08\uff09]*)[\])}\uff09]")
_OTHER_UNIT = re.compile(r"(?i)%|m?v|counts?|ticks?|steps?|pulses?")
_COUNTS = re.compile(r"([1-9]\d{0,11}(?:\.\d+)?) ?cpr(.*)", re.IGNORECASE)
_GAP = re.compile(r"(?<=[^_ /])[_ /]+|(?<=[a-z])(?=[A-Z][a-z])")
_LONGEST_NAME = 300
# Our own spelling for a joint whose name would be misread: percent-encoded, and with no unit.
EXACT = re.compile(r"(q|qd|qdd|tau|prior)@(\S*)")


@lru_cache(maxsize=1024)
def _spell(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit.replace("º", "°")).lower()
    for pattern, plain in _SPELLINGS:
        unit = re.sub(pattern, plain, unit)
    return unit


def scale_of(unit: str, signal: str) -> float | None:
    """The factor from `unit` to SI, or None when it is no unit of `signal`."""
    if counts := _COUNTS.fullmatch(unit):
        scale = scale_of(f"rev{counts[2]}", signal)
        return scale and scale / float(counts[1])
    return _SCALES[signal].get(_spell(unit))


def signal_of(unit: str) -> str | None:
    """The signal that is measured in `unit`, if any."""
    return next((signal for signal in _SCALES if scale_of(unit, signal)), None)


def is_unit(text: str) -> bool:
    """Whether `text` is a unit, of an arm's signals or of others that are printed beside them."""
    return len(text) < 30 and bool(_OTHER_UNIT.fullmatch(text) or signal_of(text))


def split_unit(name: str) -> tuple[str, str]:
    """Split `Torque 1 [Nm]`, `time_ms` or `angleDeg` into the bare name and the unit, if any."""
    name = name.strip()
    if len(name) > _LONGEST_NAME or EXACT.fullmatch(name):
        return name, ""
    if found := _BRACKETED.fullmatch(name):
        unit = found[2].strip()
        return (name, "") if unit.isdecimal() else (found[1], "" if unit == "-" else unit)
    for gap in list(_GAP.finditer(name))[-3:]:
        bare, unit = name[: gap.start()], name[gap.end() :]
        # One letter more often names a joint (pos_a, pos_m) than a unit.
        if (len(unit) > 1 and unit.lower() != "min") or unit == "s":
            if signal_of(unit):
                return bare, unit
        elif unit == "A" and "cur" in bare.lower():
            return bare, unit
    return name, ""
