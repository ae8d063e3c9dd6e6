"""What the supervisor keeps: its state, the evidence behind it, and the snapshots for an undo."""

from typing import Any

from edgeelm.kernels.arm.contact_state import ContactDetector
from edgeelm.kernels.arm.diagnosis import Diagnosis
from edgeelm.kernels.arm.rehoming import ZeroSearch
from edgeelm.kernels.arm.residual_statistics import ResidualStatistics
from edgeelm.kernels.arm.rest_contact import RestContact
from edgeelm.kernels.arm.signal_checks import SignalChecks
from edgeelm.kernels.arm.wrench import WrenchFit
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.runtime.structs import Doubles, Reals, Struct, padded, zeros

STATES = "resting", "learning", "checking", "contact", "fault", "adapting"
RESTING, LEARNING, CHECKING, CONTACT, FAULT, ADAPTING = range(len(STATES))
FAULTS = "none", "unreadable", "stuck torque", "contradictory speed", "no torque", "absurd torque"
SOUND, UNREADABLE, STUCK, SLIPPING, UNPOWERED, ABSURD = range(len(FAULTS))


class Supervisor(Struct):
    """The state, and the evidence that it follows from."""

    armed: bool  # False learns every sample that passes the outlier gate
    knows_tool: bool  # where it is, as a robot file says
    state_code: int  # an index into STATES
    checks: SignalChecks
    statistics: ResidualStatistics
    rest: RestContact
    contact: ContactDetector
    diagnosis: Diagnosis
    wrench: WrenchFit
    zero_search: ZeroSearch
    external: Doubles  # the torque that the surroundings apply
    excitation: float  # of all sound samples
    guided: float  # seconds for which the arm is led by hand, and so teaches nothing
    fault: int  # an index into FAULTS
    recovery: float  # seconds until a fault whose evidence is gone is over
    alarmed: bool  # a lasting residual is being diagnosed
    calm: float
    provisional: bool  # what is being learned may yet be undone
    reopened: bool  # and it is learned quickly
    biased: bool  # by more than the model's errors ever are
    on_trial: float  # seconds of motion for which it has been provisional
    agreement: float
    drift_variance: Doubles
    undos: int  # of provisional learning

    saved = (
        *(
            "state_code",
            "checks",
            "statistics",
            "rest",
            "contact",
            "diagnosis",
            "zero_search",
            "external",
        ),
        *("excitation", "guided", "fault", "recovery", "alarmed", "calm", "provisional"),
        *("reopened", "biased", "on_trial", "agreement", "drift_variance", "undos"),
    )

    def __init__(self, n: int, knows_tool: bool, dtype: Any) -> None:
        super().__init__(
            dtype, knows_tool=knows_tool, armed=True, checks=SignalChecks(n), rest=RestContact(n)
        )
        self.statistics, self.contact = ResidualStatistics(n), ContactDetector(n)
        self.diagnosis, self.wrench = Diagnosis(n, knows_tool, dtype), WrenchFit(n, dtype)
        self.zero_search = ZeroSearch(n, dtype)
        self.external, self.drift_variance = zeros((2, n))

    def restarted(self) -> "Supervisor":
        """A new one, with the same settings and counts, and what it knows of sound signals."""
        new = Supervisor(self.checks.n, self.knows_tool, self.dtype)
        new.armed, new.excitation, new.undos = self.armed, self.excitation, self.undos
        new.checks = self.checks
        new.contact.sensitivity, new.contact.count = self.contact.sensitivity, self.contact.count
        return new

    def limits(self) -> dict[str, int]:
        return {"state_code": len(STATES) - 1, "fault": len(FAULTS) - 1}


class Snapshot(Struct):
    """The online weights, the payload, the usual errors and ranges, and the stored rows' count."""

    stride: int
    weights: Reals
    payload: Reals
    variance: Doubles
    squared_error: Doubles
    low: Doubles  # the outlier gate's
    high: Doubles
    peak_torque: Doubles
    mass: float
    largest: float
    experience: float
    rows: int
    thinnings: int

    saved = (
        *("weights", "payload", "variance", "squared_error", "low", "high", "peak_torque"),
        *("mass", "largest", "experience", "rows", "thinnings"),
    )

    def __init__(self, learner: Learner, payload_size: int, dtype: Any) -> None:
        n, size = learner.network.n_outputs, max(factor.size for factor in learner.factors)
        super().__init__(dtype, stride=padded(size), weights=zeros((n, size), dtype))
        self.payload, self.variance = zeros(payload_size, dtype), zeros((3, n))
        self.squared_error, self.peak_torque = zeros((2, n))
        self.low, self.high = zeros((2, 5 * n))


class Undo(Struct):
    """Belongs to one network: a refit brings a new one."""

    taken: bool  # False has all snapshots taken at the next sample
    recent: Snapshot
    successor: Snapshot  # the next `trusted`
    trusted: Snapshot
    since_recent: float
    since_successor: float
    smoothed: Doubles  # residuals: live, and trusted with its load, none and the previous one
    vote: float
    drift: Doubles  # the trusted model's residual, smoothed for long
    bias: Doubles  # and the live model's

    saved = (
        *("taken", "recent", "successor", "trusted", "since_recent", "since_successor"),
        *("smoothed", "vote", "drift", "bias"),
    )

    def __init__(self, learner: Learner, payload_size: int, dtype: Any) -> None:
        n = learner.network.n_outputs
        super().__init__(dtype, smoothed=zeros((4, n)), drift=zeros(n), bias=zeros(n))
        self.recent, self.successor, self.trusted = (
            Snapshot(learner, payload_size, dtype) for _ in range(3)
        )
