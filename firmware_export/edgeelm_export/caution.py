"""What an arm on a board does not learn. Both back ends follow this one rule.

An error far beyond the usual is a push or a sensor's fault, and is not learned. If it lasts, the
arm has changed, and is learned with a shorter memory. The weights from before are kept until the
new ones fit as well as they did, and come back as soon as they fit better: when a payload is put
down, or the fault ends. A parked arm teaches nothing, nor does a torque reading that is stuck.
"""

from typing import NamedTuple


class Caution(NamedTuple):
    smoothing: float = 0.02  # of the error, against noise [s]
    recent: float = 0.25  # over which the new weights are compared with the old [s]
    habit: float = 10.0  # over which the usual error is averaged [s]
    surprise: float = 25.0  # a squared error this many times the usual is not learned
    patience: float = 3.0  # until surprise has lasted this long [s]
    pardon: float = 0.25  # how much of that a calm second takes back
    better: float = 4.0  # the old weights come back when their squared error is this much less
    as_good: float = 2.0  # and are dropped when the usual error is within this factor of theirs
    resigned: float = 600.0  # time constant with which that factor grows [s]
    haste: float = 10.0  # how much shorter the memory is meanwhile
    parked: float = 1.5  # without a `Blueprint.least_move` for this long [s]


CAUTION = Caution()
