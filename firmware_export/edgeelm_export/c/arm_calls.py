"""The public C calls of an arm. Their docstrings go into the header."""

import math
from typing import Any

import numpy as np
from numpy.linalg import eigvalsh

from edgeelm.kernels.arm import compensator, hand_guiding, step
from edgeelm.kernels.arm.compensator import Blend
from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.forward_dynamics import ForwardDynamics
from edgeelm.kernels.arm.hand_guiding import Guide
from edgeelm.kernels.arm.inverse_dynamics import add_rigid_torque
from edgeelm.kernels.arm.rows import prior_of, qd_of, qdd_of, row_size, tau_of
from edgeelm.kernels.arm.savitzky_golay import Window, is_plausible
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import copy
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, zeros
from edgeelm.models.arm.compensator import LEAST_EXPERIENCE, LIMITS_A_SECOND, Compensator
from edgeelm.models.arm.packing import node_slots
from edgeelm.robot.pseudo_inertia import pseudo_inertia
from edgeelm_export import guard
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c import dynamics_calls, pendulum
from edgeelm_export.guard import Guard
from edgeelm_export.translator.program import Given

_FIELDS = {
    "samples": "Learned since init.",
    "skipped": "Unreadable or absurd samples since init.",
    "withheld": "Samples that a contact, a fault or parking kept from being learned.",
    "predicted": "The torque for the sample last judged,",
    "residual": "and the measured torque less that.",
    "frozen": "Set it to stop learning.",
    "cautious": "Clear it to learn every sample, pushes and faults too.",
}
_SUPERVISED = {
    "activity": "What is going on: one of the enum above.",
    "contacts": "Since init, less those that proved to be a payload or a fault.",
    "contact_joint": "The joint that felt the last one most, from 0.",
    "external": "The torque that the surroundings apply, smoothed over 20 ms.",
}


def settle_on_board(model: Any, most_reach: int) -> None:
    """Begin a new run, with a window of this reach, counts of zero, and no refits."""
    arm = model.core
    learned, arm.window = arm.window, Window(arm.n, most_reach)
    arm.window.go_on_from(learned)
    arm.window.has_acceleration = learned.has_acceleration
    arm.unreadable = arm.outlier_gate.skipped = arm.supervisor.contact.count = 0
    arm.poll_at_time = arm.poll_at_excitation = math.inf
    for track in arm.measured, arm.delayed, arm.desired:
        track.signals[: arm.n], track.offset[...] = np.nan, 0.0


class ArmBoard(Struct):
    """A model with no store of samples, and a window of `most_reach` samples on each side."""

    fingerprint: int
    samples: int
    skipped: int
    withheld: int
    predicted: Doubles
    residual: Doubles
    frozen: bool
    memory: float
    cautious: bool
    activity: int
    contacts: int
    contact_joint: int
    external: Doubles
    sensitivity: float
    limit: Doubles
    forgets: bool
    supervised: bool
    in_newtons: bool
    uses_prior: bool
    tool_frame: Doubles  # the first three rows of its inverse
    arm: ArmCore
    guard: Guard  # where there is no supervisor
    blend: Blend
    guide: Guide
    simulation: ForwardDynamics
    least_spread: Doubles  # for each link, what `made_consistent` leaves of it
    spread: Doubles

    def __init__(self, model: Any, most_reach: int, adds_gravity: bool) -> None:
        arm, n, self._without = model.core, model.n_joints, model.left_off_boards
        super().__init__(arm=arm, memory=arm.memory, forgets=arm.memory < math.inf)
        self.supervised = "supervisor" not in self._without
        if not self.supervised:
            self.guard, arm.frozen, arm.guarded = Guard(Blueprint.of(model)), True, True
        self.uses_prior, self.in_newtons = model.uses_prior, model.payload is not None
        self.predicted, self.residual, self.external = zeros((3, n))
        arm.supervisor.armed, self.sensitivity = self.supervised, arm.supervisor.contact.sensitivity
        settle_on_board(model, most_reach)
        arm.answers, still = False, arm.dynamics.learner.standstill
        for field in "is_input", "is_output", "scatter", "usual", "variance", "anchor":
            setattr(still, field, getattr(still, field)[: still.n_watched])
        self.replaced: dict[Any, Any] = {step.store_sample: None}  # routines, in the C
        alone = n == 1 and not (self.supervised or arm.payload.active)
        if alone and arm.dynamics.physical:
            self.replaced[add_rigid_torque] = pendulum.add_rigid_torque
            arm.dynamics.inertia = pendulum.parameters(model.dynamics)
        if self.in_newtons:
            self.tool_frame = aligned(np.linalg.inv(model.dynamics.chain.tool_frame)[:3].ravel())
        peak = np.maximum(arm.supervisor.statistics.peak_torque, arm.dynamics.likely_peak)
        self.limit = aligned(peak.clip(1e-9))
        parts = Compensator(model, self.limit, adds_gravity)
        self.blend, self.guide = parts._blend, parts._guide
        if arm.dynamics.physical and not self.uses_prior and "dynamics" not in self._without:
            slots = node_slots(model.dynamics.network)
            self.simulation = ForwardDynamics(arm.dynamics, arm.dynamics.inertia, slots)
            J = pseudo_inertia(arm.dynamics.inertia.reshape(n, 10))
            central = J[:, :3, :3] - J[:, :3, 3:] * J[:, 3:, :3] / J[:, 3:, 3:]
            self.least_spread, self.spread = aligned(1e-3 * eigvalsh(central)[:, 0]), zeros(18)

    def describe(self) -> dict[str, str]:
        """The fields that the caller may use."""
        fields = _FIELDS | (_SUPERVISED if self.supervised else {})
        if self.forgets:
            fields["memory"] = "Roughly how many seconds are remembered. You may change it."
        if self.supervised and self.in_newtons:
            fields["sensitivity"] = "The least force that counts as a contact [N]; 0 for any."
        if "compensator" not in self._without:
            fields["limit"] = "The compensator's largest correction. Set it after init."
        return fields

    def calls(self) -> dict[str, Any]:
        calls: dict[str, Any] = {"torque": torque, "learn": learn, "new_run": new_run}
        if "compensator" not in self._without:
            calls["compensate"] = compensate
            known = self.arm.supervisor.statistics.experience >= LEAST_EXPERIENCE
            calls |= {"guide": guide} if known and not self.uses_prior else {}
        if hasattr(self, "simulation"):
            calls |= dynamics_calls.CALLS
        if self.supervised and self.in_newtons:
            calls |= {"payload": payload, "wrench": wrench}
        return calls


@routine
def _put(part: Doubles, values: Given, n: int) -> None:
    for j in range(n):
        part[j] = 0.0 if values is None else values[j]


@routine
def new_time(window: Window, dt: float) -> float:
    """The newest sample is always at time zero, so that float32 resolves time for ever."""
    if not abs(dt) < 1e15:
        return np.nan
    for slot in range(window.slots):
        window.rows[slot * window.stride + row_size(window.n) - 1] -= dt
    return 0.0


@routine
def _stage(board: ArmBoard, row: Doubles, q: Given, qd: Given, qdd: Given, prior: Given) -> None:
    n = board.arm.n
    _put(row, q, n)
    _put(qd_of(row, n), qd, n)
    _put(qdd_of(row, n), qdd, n)
    if board.uses_prior:
        _put(prior_of(row, n), prior, n)


def torque(board: ArmBoard, q: Given, qd: Given, qdd: Given, prior: Given, tau: Doubles) -> bool:
    """Feed-forward torque for desired motion. Call it along the path in order.
    For motion that is not finite it gives the last torque again, and returns false."""
    arm = board.arm
    _stage(board, arm.wanted, q, qd, qdd, prior)
    step.torque(arm)
    copy(tau, arm.desired.torque, arm.n)
    return is_plausible(arm.wanted, arm.n)


def learn(
    board: ArmBoard, dt: float, q: Given, tau: Given, qd: Given, qdd: Given, prior: Given
) -> bool:
    """Judge and learn measured motion, `dt` seconds after the last call.

    Give NULL for qdd, or for both qd and qdd, to have them derived. The sample from half a window
    ago is then the one judged. Returns whether it was learned."""
    arm, window, supervisor, n = board.arm, board.arm.window, board.arm.supervisor, board.arm.n
    has_speed, has_acceleration = qd is not None, qdd is not None
    if window.has_speed != has_speed or window.has_acceleration != has_acceleration:
        window.has_speed, window.has_acceleration = has_speed, has_acceleration
        window.count = window.fits = 0
    _stage(board, arm.sample, q, qd, qdd, prior)
    _put(tau_of(arm.sample, n), tau, n)
    arm.sample[row_size(n) - 1] = new_time(window, dt)
    if board.forgets:
        arm.memory = board.memory
    if board.supervised:
        arm.frozen, supervisor.armed = board.frozen, board.cautious
    if board.supervised and board.in_newtons:
        supervisor.contact.sensitivity = board.sensitivity
    judged, before = arm.outlier_gate.passed, arm.learned
    step.step(arm)
    if not (board.supervised or board.frozen) and arm.outlier_gate.passed > judged:
        board.guard.cautious = board.cautious
        guard.learn(board.guard, arm)
    board.samples, board.skipped = arm.learned, arm.unreadable + arm.outlier_gate.skipped
    board.withheld += arm.outlier_gate.passed > judged and arm.learned == before
    copy(board.predicted, arm.delayed.torque, n)
    copy(board.residual, arm.residual, n)
    if board.supervised:
        board.activity, board.contacts = supervisor.state_code, supervisor.contact.count
        board.contact_joint = supervisor.contact.joint
        copy(board.external, supervisor.external, n)
    return arm.learned > before


def new_run(board: ArmBoard) -> None:
    """Say that the next sample does not follow the last one."""
    arm = board.arm
    arm.window.count = arm.window.periods = 0
    arm.measured.signals[0] = arm.delayed.signals[0] = arm.desired.signals[0] = np.nan


@routine
def _take_limits(board: ArmBoard) -> None:
    for j in range(board.arm.n):
        joint = board.blend.joints[j]
        joint.limit = max(0.0, board.limit[j])
        joint.rate = LIMITS_A_SECOND * joint.limit


def compensate(
    board: ArmBoard,
    dt: float,
    q: Given,
    qd: Given,
    qdd: Given,
    nominal: Given,
    feedback: Given,
    tau: Doubles,
) -> None:
    """Your `nominal` feed-forward for desired motion, plus as much of the model's correction to it
    as has earned trust, within `limit`. Call it once a tick in place of torque(), `dt` seconds
    after the last call. The result is always finite.

    `nominal` is NULL for none; a model that learned over a prior takes it as that prior. Give this
    tick's `feedback` if torque is measured after the gears, and otherwise NULL."""
    arm, blend, n = board.arm, board.blend, board.arm.n
    _stage(board, arm.wanted, q, qd, qdd, nominal)
    _put(blend.given, nominal, n)
    _put(qd_of(blend.given, n), feedback, n)
    blend.given[2 * n], blend.has_feedback = dt, feedback is not None
    _take_limits(board)
    compensator.compensate(blend, arm)
    # Only the difference of these two counts, which float32 would lose as they grow.
    arm.supervisor.excitation -= blend.excitation
    blend.excitation = 0.0
    copy(tau, blend.torque, n)


def guide(board: ArmBoard, dt: float, q: Given, qd: Given, tau: Doubles) -> None:
    """The whole torque that makes the arm light to lead by hand, for its measured motion. Call it
    in place of compensate(), and send it with no feedback. Meanwhile nothing is learned."""
    arm = board.arm
    _put(arm.wanted, q, arm.n)
    _put(qd_of(arm.wanted, arm.n), qd, arm.n)
    for j in range(arm.n):
        qdd_of(arm.wanted, arm.n)[j] = 0.0
    board.blend.given[2 * arm.n] = dt
    _take_limits(board)
    hand_guiding.lighten(board.guide, board.blend, arm)
    copy(tau, board.blend.torque, arm.n)


def payload(board: ArmBoard, centre: Doubles) -> float:
    """The mass that has been added to the tool [kg]. Unless it is NULL, `centre` gets the three
    coordinates of its centre in the tool's frame [m]."""
    applied, frame = board.arm.payload.applied, board.tool_frame
    for i in range(0 if centre is None else 3):
        moment = frame[4 * i] * applied[1] + frame[4 * i + 1] * applied[2]
        moment += frame[4 * i + 2] * applied[3] + frame[4 * i + 3] * applied[0]
        centre[i] = moment / applied[0] if applied[0] != 0.0 else 0.0
    return applied[0]


def wrench(board: ArmBoard, out: Doubles) -> None:
    """`external` as six numbers: force [N] and moment [Nm] at the tool, in the base's axes."""
    step.estimate_wrench(board.arm)
    copy(out, board.arm.supervisor.wrench.fit.estimate, 6)
