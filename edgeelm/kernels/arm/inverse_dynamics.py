"""An arm's rigid body as its log sees it: in the log's own coordinates and torque units."""

from edgeelm.kernels.arm.rigid_body import PackedChain, fill_regressor
from edgeelm.kernels.arm.rows import qd_of, qdd_of
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import dot, shift
from edgeelm.kernels.runtime.structs import Doubles, Struct


class PackedDynamics(Struct):
    """What a refit replaces: `edgeelm.models.arm.dynamics.Dynamics`, ready to learn."""

    learner: Learner
    has_chain: bool
    weighs: bool  # whether the chain is good enough to estimate a payload on
    links: PackedChain
    tool: int
    inertia: Doubles
    rigid: Doubles

    saved = ("learner", "weighs")


@routine
def fill_link_regressor(dynamics: PackedDynamics, motion: Doubles) -> None:
    """Make `regressor_row` hold for `motion`, which begins with q, qd, qdd."""
    n = dynamics.links.size
    fill_regressor(dynamics.links, motion, qd_of(motion, n), qdd_of(motion, n))


@routine(forceinline=True)
def regressor_row(dynamics: PackedDynamics, joint: int) -> Doubles:
    """A joint's torque for each inertial parameter of each link, before `torque_gain`."""
    return shift(dynamics.links.regressor, joint * dynamics.links.width)


@routine(forceinline=True)
def torque_gain(dynamics: PackedDynamics, joint: int) -> float:
    """What the log shows for each Nm at a joint."""
    return dynamics.rigid[joint] or 1.0


@routine
def add_rigid_torque(dynamics: PackedDynamics, motion: Doubles, load: Doubles) -> None:
    """Add the bare arm's torque for `motion`. This need not fill the regressor."""
    n = dynamics.links.size
    fill_link_regressor(dynamics, motion)
    for j in range(n):
        load[j] += dynamics.rigid[j] * dot(dynamics.inertia, regressor_row(dynamics, j), 10 * n)
