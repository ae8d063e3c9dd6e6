"""The state of an arm's model, as the kernels hold it."""

import numpy as np

from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics
from edgeelm.kernels.arm.payload_estimation import PayloadFilter
from edgeelm.kernels.arm.sample_buffer import SampleBuffer
from edgeelm.kernels.arm.savitzky_golay import Window
from edgeelm.kernels.arm.supervisor_state import Supervisor, Undo
from edgeelm.kernels.rls.outlier_gate import OutlierGate
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, zeros


class Track(Struct):
    """One motion followed through time."""

    row: Doubles
    signals: Doubles
    torque: Doubles
    offset: Doubles  # the last network's output less this one's, fading

    saved = ("row", "signals", "torque", "offset")

    def __init__(self, n: int, n_signals: int) -> None:
        super().__init__(row=zeros(5 * n + 1), signals=zeros(n_signals + n + 2))
        self.torque, self.offset = zeros((2, n))
        self.signals[:n] = np.nan


class ArmCore(Struct):
    """Everything that an `ArmModel` computes with."""

    n: int
    n_signals: int
    memory: float  # seconds; infinite to forget nothing
    frozen: bool
    guarded: bool  # by a small board's stand-in for the supervisor
    answers: bool  # whether anyone reads the prediction for the newest sample
    most_turns: int  # over how many samples of a fast loop the joints may take turns to learn
    dynamics: PackedDynamics
    window: Window
    outlier_gate: OutlierGate
    supervisor: Supervisor
    undo: Undo
    payload: PayloadFilter
    sample_buffer: SampleBuffer
    measured: Track
    delayed: Track
    desired: Track
    zero: Doubles  # of each encoder, as the dynamics have it
    rehomed: bool  # asks Python to move that into the dynamics
    motion: Doubles  # room for q less that, qd and qdd
    sample: Doubles  # the row that the caller gave to `step`
    wanted: Doubles  # and to `torque`
    residual: Doubles  # of the delayed sample, before it was learned
    kept: Doubles
    travel: Doubles  # room for `advance`
    rows_seen: int
    unreadable: int
    learned: int  # since it was built
    desired_at: int  # `rows_seen` at the last call of `torque`
    elapsed: float
    poll_at_time: float  # when `step` next asks Python to look after refits
    poll_at_excitation: float
    undos_at_launch: int  # of the refit under way

    saved = (
        *("frozen", "dynamics", "window", "outlier_gate", "supervisor", "undo", "payload"),
        *(
            "sample_buffer",
            "measured",
            "delayed",
            "desired",
            "zero",
            "rehomed",
            "residual",
            "rows_seen",
            "unreadable",
        ),
        *(
            "desired_at",
            "elapsed",
            "poll_at_time",
            "poll_at_excitation",
            "undos_at_launch",
            "most_turns",
        ),
    )

    def __init__(
        self, dynamics: PackedDynamics, memory: float, payload_links: int, knows_tool: bool
    ) -> None:
        n, n_signals = dynamics.learner.network.n_outputs, dynamics.learner.network.n_inputs
        super().__init__(dynamics.dtype, n=n, n_signals=n_signals, memory=memory)
        self.answers, self.most_turns = True, 1
        self.window, self.sample_buffer = Window(n), SampleBuffer(n, n_signals)
        self.supervisor = Supervisor(n, knows_tool, self.dtype)
        self.payload = PayloadFilter(n, payload_links, self.dtype)
        self.adopt(dynamics)
        self.outlier_gate = OutlierGate(np.repeat([1.0, 1.0, 10.0, 0.0, 0.0], n), 5 * n + 1)
        self.outlier_gate.holds = False  # no tick has the time to learn 32 rows
        self.measured, self.delayed, self.desired = (Track(n, n_signals) for _ in range(3))
        self.sample, self.wanted = zeros((2, 5 * n + 1))
        self.travel, self.residual = zeros(3 * n), zeros(n)
        self.zero, self.motion = zeros(n), zeros(3 * n)
        self.kept = aligned(self.sample_buffer.rows[0])

    def limits(self) -> dict[str, int]:
        return {"most_turns": self.n}

    def undo_for(self, dynamics: PackedDynamics) -> Undo:
        return Undo(dynamics.learner, len(self.payload.applied), self.dtype)

    def adopt(self, dynamics: PackedDynamics, undo: Undo | None = None) -> None:
        """Use these dynamics from now on. What was learned before can no longer be undone."""
        self.dynamics, self.undo = dynamics, undo or self.undo_for(dynamics)

    def keep_only(self, table: np.ndarray) -> None:
        """Have the sample buffer hold just these of its rows, and the outlier gate their ranges."""
        n, buffer, gate = self.n, self.sample_buffer, self.outlier_gate
        buffer.count = len(table)
        buffer.rows[: len(table)] = table
        prior, rest = np.hsplit(table[:, self.n_signals - n : self.n_signals + n], 2)
        seen = np.hstack([table[:, : 3 * n], prior + rest, prior])
        gate.low[...], gate.high[...] = seen.min(axis=0), seen.max(axis=0)

    def expect_loads(self, kilograms: float) -> None:
        """Say what mass this arm might plausibly pick up, which also sizes forces."""
        expect_loads.py_func(self, kilograms)


@routine
def expect_loads(arm: ArmCore, kilograms: float) -> None:
    arm.payload.trial.scale = arm.payload.tracker.scale = kilograms
    arm.supervisor.diagnosis.force.scale = arm.supervisor.wrench.fit.scale = kilograms
