"""What an arm does not learn where there is no room for its supervisor: in ONNX, or on an Uno.

An error far beyond the usual is a push or a sensor's fault, and is not learned. If it lasts, the
arm has changed, and is learned with a shorter memory. The weights from before are kept until the
new ones fit as well as they did, and come back as soon as they fit better: when a payload is put
down, or the fault ends. A parked arm teaches nothing, nor does a torque reading that is stuck.
"""

from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.friction_hysteresis import wrapped
from edgeelm.kernels.arm.rows import tau_of
from edgeelm.kernels.rls.learner import update
from edgeelm.kernels.runtime.compiler import kernel, routine
from edgeelm.kernels.runtime.structs import Doubles, Struct, aligned, zeros
from edgeelm_export.blueprint import Blueprint

SMOOTHING = 0.02  # of the error, against noise [s]
RECENT = 0.25  # over which the new weights are compared with the old [s]
HABIT = 10.0  # over which the usual error is averaged [s]
SURPRISE = 25.0  # a squared error this many times the usual is not learned
PATIENCE = 3.0  # until surprise has lasted this long [s]
CALM = 0.25  # how much of that a calm second takes back
BETTER = 4.0  # the old weights come back when their squared error is this much less
AS_GOOD = 2.0  # and are dropped when the usual error is within this factor of theirs
SETTLING = 600.0  # time constant with which that factor grows [s]
HASTE = 10.0  # how much shorter the memory is meanwhile
PARKED = 1.5  # without a `Blueprint.least_move` for this long [s]


class Guard(Struct):
    """It learns for an arm that is itself frozen."""

    cautious: bool
    least_move: float
    least_usual: Doubles
    errors: Doubles  # for each joint: smoothed, recent and usual; then those of the old weights
    old_weights: Doubles
    stride: int
    changed: bool
    lasted: float  # of surprise [s]
    anchor: Doubles
    still_for: float
    tau: Doubles

    def __init__(self, plan: Blueprint) -> None:
        n, stride = len(plan.outputs), max(plan.n_learned)
        super().__init__(cautious=plan.cautious, least_move=plan.least_move, stride=stride)
        self.errors, self.old_weights = zeros(6 * n), zeros(n * stride)
        self.errors[2::6] = self.errors[5::6] = plan.usual_errors[0]
        self.least_usual, self.anchor, self.tau = aligned(plan.usual_errors[1]), zeros(n), zeros(n)


@routine
def _exchange(guard: Guard, arm: ArmCore, back: bool) -> None:
    """Keep the weights and their errors as the old ones, or go `back` to those."""
    learner, errors, old = arm.dynamics.learner, guard.errors, guard.old_weights
    for j in range(arm.n):
        weights, first = learner.network.blocks[j].weights, j * guard.stride
        for i in range(learner.factors[j].size):
            weights[i] = old[first + i] = old[first + i] if back else weights[i]
        for i in range(6 * j, 6 * j + 3):
            errors[i] = errors[i + 3] = errors[i + 3] if back else errors[i]
    guard.changed, guard.lasted = not back, 0.0


@routine
def _old_weights_lead(guard: Guard, arm: ArmCore, dt: float) -> bool:
    learner, errors, lead = arm.dynamics.learner, guard.errors, 0.0
    for j in range(arm.n):
        block, error = learner.network.blocks[j], arm.residual[j]
        for k in range(6 * j, 6 * j + 6, 3):
            errors[k] += (error - errors[k]) * dt / (dt + SMOOTHING)
            errors[k + 1] += (errors[k] ** 2 - errors[k + 1]) * dt / (dt + RECENT)
            for i in range(learner.factors[j].size if k == 6 * j else 0):
                change = block.weights[i] - guard.old_weights[j * guard.stride + i]
                error += change * learner.work[block.offset + i]
        lead += (errors[6 * j + 1] - BETTER * errors[6 * j + 4]) / errors[6 * j + 5]
    return guard.changed != 0 and lead > 0.0


@routine
def _is_trusted(guard: Guard, arm: ArmCore, dt: float) -> bool:
    n, row, errors = arm.n, arm.delayed.row, guard.errors
    guard.still_for = min(guard.still_for + dt, PARKED)
    for j in range(n):
        if abs(wrapped(row[j] - guard.anchor[j])) > guard.least_move:
            guard.still_for = 0.0
    for j in range(n if guard.still_for == 0.0 else 0):
        guard.anchor[j] = row[j]
    if _old_weights_lead(guard, arm, dt):
        _exchange(guard, arm, True)
        return False
    if guard.still_for >= PARKED:
        return False
    surprised = alive = False
    for j in range(n):
        if errors[6 * j] ** 2 > SURPRISE * errors[6 * j + 2]:
            surprised, alive = True, alive or tau_of(row, n)[j] != guard.tau[j]
        guard.tau[j] = tau_of(row, n)[j]
    guard.lasted = max(guard.lasted + (dt if alive else 0.0 if surprised else -CALM * dt), 0.0)
    if guard.lasted > PATIENCE:
        if not guard.changed:
            _exchange(guard, arm, False)
        for j in range(n):
            errors[6 * j + 2], guard.lasted = max(errors[6 * j + 2], errors[6 * j + 1]), 0.0
    if surprised:
        return False
    worse, peak = 0.0, arm.supervisor.statistics.peak_torque
    for j in range(n):
        usual = errors[6 * j + 2] + (errors[6 * j] ** 2 - errors[6 * j + 2]) * dt / (dt + HABIT)
        errors[6 * j + 2] = max(usual, guard.least_usual[j])
        errors[6 * j + 5] *= 1.0 + dt / SETTLING if guard.changed else 1.0
        worse += errors[6 * j + 2] / errors[6 * j + 5]
        peak[j] = max(peak[j], abs(guard.tau[j]))
    guard.changed &= worse >= AS_GOOD * n
    return True


@kernel(_nrt=False)
def learn(guard: Guard, arm: ArmCore) -> None:
    """Learn the sample that the arm's step has just judged, if it is to be trusted."""
    dt = max(arm.window.period, 1e-6)
    if not guard.cautious or _is_trusted(guard, arm, dt):
        arm.delayed.signals[arm.n_signals + arm.n] = dt
        memory = arm.memory / (HASTE * dt if guard.changed else dt)
        update(arm.dynamics.learner, arm.delayed.signals, max(memory, 2.0))
        arm.learned += 1
