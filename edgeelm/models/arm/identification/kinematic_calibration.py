"""Adjust a chain's offsets, angles and torque gains until it explains an arm's torques."""

from dataclasses import dataclass, replace

import numpy as np

from edgeelm.models.arm.identification.inertial_parameters import RigidProblem
from edgeelm.robot.chain import Chain

# What can change about a joint, in its own frame. The last is the logarithm of its gain.
SHIFTS, SLIDE, TILTS, ZERO, GAIN = [0, 1], 2, [3, 4], 5, 6
# Costs of each square metre of offset and each squared log gain settle what the torques do not.
_COSTS = np.repeat([0.2, 0.0, 0.02], [3, 3, 1])
_NUDGE = 1e-4


@dataclass(frozen=True)
class Geometry:
    """A chain, and what each joint's logged torque is for every Nm that it really exerts."""

    chain: Chain
    gains: np.ndarray
    stated: np.ndarray | float = 0.0  # the offsets from which a departure costs

    @classmethod
    def joined(
        cls, parts: list["Geometry"], arms: list[np.ndarray], robot: Chain | None
    ) -> "Geometry":
        """Separate arms as one. `arms` has the numbers of each one's joints."""
        if len(parts) == 1:
            return parts[0]
        gains = np.concatenate([part.gains for part in parts])[np.argsort(np.concatenate(arms))]
        whole = robot or Chain.stacked(len(gains))
        return cls(whole.with_parts([part.chain for part in parts], arms), gains)

    def regressor(self, problem: RigidProblem) -> np.ndarray:
        return problem.regressor(self.chain, self.gains)

    def cost(self, problem: RigidProblem) -> float:
        """The sum of the logarithms of the joints' errors, plus the costs above."""
        errors = problem.solve(problem.without_friction(self.regressor(problem)))[1]
        return float(np.log(problem.sizes(errors)).sum() + (self.excess() ** 2 @ _COSTS).sum() / 2)

    def is_loose(self, robot: Chain | None) -> bool:
        """Whether it has gains, or angles that are not the robot file's, or with none, square."""
        usual = self.chain.rotation.round() if robot is None else robot.rotation
        return not (np.array_equal(self.chain.rotation, usual) and (np.abs(self.gains) == 1).all())

    def is_shifted(self, robot: Chain | None) -> bool:
        """Whether an axis lies elsewhere than the robot file has it."""
        return robot is not None and not np.array_equal(self.chain.translation, robot.translation)

    def moved(self, change: np.ndarray) -> "Geometry":
        """After a (joints, 7) change. Each joint takes all that it carries with it."""
        rotation = self.chain.rotation
        shifted = self.chain.translation + (rotation @ change[:, :3, None])[:, :, 0]
        half = np.cross(np.eye(3), change[:, None, 3:GAIN] / 2)
        turned = rotation @ np.linalg.solve(np.eye(3) - half, np.eye(3) + half)  # Cayley's rotation
        chain = replace(self.chain, rotation=turned, translation=shifted)
        return replace(self, chain=chain, gains=self.gains * np.exp(change[:, GAIN]))

    def excess(self) -> np.ndarray:
        """(joints, 7) the offsets and log gains, which have a cost."""
        offsets = ((self.chain.translation - self.stated)[:, None] @ self.chain.rotation)[:, 0]
        return np.column_stack([offsets, 0 * offsets, np.log(np.abs(self.gains[: len(offsets)]))])


def calibrate(
    problem: RigidProblem, geometry: Geometry, free: np.ndarray, rounds: int
) -> tuple[float, Geometry]:
    """Levenberg-Marquardt on the changes marked in `free` (joints, 7). Returns the cost too."""
    units = np.eye(free.size)[free.ravel()].reshape(-1, *free.shape)
    costs = np.broadcast_to(_COSTS, free.shape)[free]
    cost, damping = geometry.cost(problem), 0.1
    for _ in range(rounds if len(units) else 0):
        regressor = geometry.regressor(problem)
        parameters, errors = problem.solve(problem.without_friction(regressor))
        problem.reweigh(errors)
        nudged = [geometry.moved(_NUDGE * unit).regressor(problem) @ parameters for unit in units]
        slopes = (np.stack(nudged, axis=2) - (regressor @ parameters)[:, :, None]) / _NUDGE
        columns = problem.without_friction(np.concatenate([regressor, slopes], axis=2))
        gram, moments = problem.normal_equations(columns)
        moved, rows = np.arange(len(parameters), len(moments)), errors.shape[1]
        moments[moved] -= rows * costs * geometry.excess()[free]
        undamped = gram[moved, moved] + rows * costs
        for _ in range(3):
            gram[moved, moved] = undamped + rows * damping
            trial = geometry.moved(np.tensordot(np.linalg.solve(gram, moments)[moved], units, 1))
            trial_cost = trial.cost(problem)
            if trial_cost < cost:
                break
            damping *= 10
        else:
            break
        geometry, cost, gain, damping = trial, trial_cost, cost - trial_cost, damping / 5
        if gain < 0.01:
            break
    return cost, replace(geometry, gains=geometry.gains / np.median(np.abs(geometry.gains)))
