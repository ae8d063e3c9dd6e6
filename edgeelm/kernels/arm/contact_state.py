"""What contact detection keeps."""

from edgeelm.kernels.runtime.structs import Doubles, Struct, zeros


class ContactDetector(Struct):
    """Arrays have a value for each joint. Levels are shares of the threshold."""

    sensitivity: float  # the least force to flag [N]; 0 for all that stands out
    touching: bool
    from_rest: bool
    lasted: float
    quiet: float
    level: float  # of the external torque
    peak: float  # its highest in this contact, near this pose
    unsettled: float  # seconds left in which a restarted stream is not judged
    tail: float  # the highest level that free motion has lately reached
    highest: float  # in the present stretch and the one before, which may yet prove a contact
    highest_before: float
    stretch: float
    watched: float  # seconds behind `tail`
    above: float  # seconds for which a force has stood out, and is not flagged yet
    impulse: float  # on `joint` as this contact began, and the same without its sign
    gross_impulse: float
    count: int
    joint: int  # where and when the last contact began
    time: float
    felt: Doubles  # the residual that is judged, and its variance
    variance: Doubles
    slack: Doubles  # travel that may yet prove to be an encoder's flicker
    measured: Doubles  # 1 where the external torque was read while the joint slid, to 0
    middle: Doubles  # of the external torques that the friction cone allows

    saved = (
        *("sensitivity", "touching", "from_rest", "lasted", "quiet", "level", "peak", "unsettled"),
        *("tail", "highest", "highest_before", "stretch", "watched", "above", "count", "joint"),
        *("time", "impulse", "gross_impulse", "slack", "measured", "middle"),
    )

    def limits(self) -> dict[str, int]:
        return {"joint": len(self.felt) - 1}

    def __init__(self, n: int) -> None:
        super().__init__()
        self.felt, self.variance, self.slack, self.measured, self.middle = zeros((5, n))
