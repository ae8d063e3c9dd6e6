"""One column read as one signal: its unit, and the factor that takes it to SI."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgeelm.errors import LogError
from edgeelm.logs.columns.encodings import Encoding
from edgeelm.logs.columns.mapping import Mapping, resolve
from edgeelm.logs.columns.names import read_name
from edgeelm.logs.columns.units import scale_of, split_unit


@dataclass(frozen=True)
class Channel:
    """The signal is `column[index] * scale + offset`. `unit` is the one stated, or empty.

    The column is decoded first. `encoding` is None where it is still to be found from the values.
    """

    index: int
    name: str
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0
    encoding: Encoding | None = None

    @property
    def stated(self) -> bool:
        """Whether the file or the user has said what the unit is."""
        return bool(self.unit) or abs(self.scale) != 1

    def command(self, index: int, name: str, unit: str, signal: str = "q") -> "Channel":
        """This position's target, or a derivative of that, in another column.

        It is scaled as the position is, gain included, unless it states another unit.
        """
        scale = self.scale
        if unit and unit != self.unit:
            own = scale_to_si(name, signal, unit, None)
            if not (self.unit and own == scale_of(self.unit, "q")):
                scale = math.copysign(own, scale)
        if signal != "q":
            return Channel(index, name, unit, scale)
        return replace(self, index=index, name=name, unit=unit or self.unit, scale=scale)


def scale_to_si(name: str, signal: str, unit: str, gain: float | None) -> float:
    """The unit's factor times the user's gain. Only a gain can convert a unit we do not know."""
    scale = scale_of(unit, signal) if unit else 1.0
    if scale is None and gain is None:
        counts = ", such as 4096cpr for 4096 counts a revolution" * (signal == "q")
        raise LogError(
            f"Column {name!r} is in {unit!r}, which is no known unit of {signal}. Give the factor "
            f'to SI with --columns "{signal}.gain=FACTOR", or the unit with {signal}.unit={counts}.'
        )
    return (scale or 1.0) * (gain or 1.0)


def match_time(names: Sequence[str], units: Sequence[str], mapping: Mapping) -> Channel | None:
    """The time column; None when there is none, or when the mapping gives a rate instead."""
    if mapping.rate is not None:
        if "t" in mapping.signals:
            raise LogError("--columns gives both t and rate. Keep one.")
        return None
    clocks = {
        index: meaning
        for index, name in enumerate(names)
        if (meaning := read_name(name, units[index])) and meaning.signal == "t"
    }
    if "t" in mapping.sources:
        found = resolve(mapping.sources["t"], names)
    elif clocks:
        found = [min(clocks, key=lambda index: clocks[index].rank)]
    elif "t" in mapping.signals:
        raise LogError('No column is known as time. Name it, as in --columns "t=1".')
    else:
        return None
    settings = (mapping.units, mapping.gains, mapping.offsets)
    if len(found) > 1 or any(len(setting.get("t", ())) > 1 for setting in settings):
        raise LogError("--columns: t takes one column, with one unit, gain and offset.")
    index = found[0]
    stated = clocks[index].unit if index in clocks else split_unit(names[index])[1] or units[index]
    unit = mapping.units.get("t", [stated])[0]
    gain = mapping.gains["t"][0] if "t" in mapping.gains else None
    scale = scale_to_si(names[index], "t", unit, gain)
    return Channel(index, names[index], unit, scale, mapping.offsets.get("t", [0.0])[0])
