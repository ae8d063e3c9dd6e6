"""Between a log's columns and the joints of a robot file, which may count them another way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgeelm.robot.base_parameters import written_sum
from edgeelm.robot.chain import Chain
from edgeelm.robot.pseudo_inertia import placed

_NOTICED = 2e-3  # [rad or m]


@dataclass(frozen=True)
class JointMap:
    """The file's positions are `matrix @ logged + zero`. Logged torques are `gains` times the Nm.

    Attributes:
        chain: The file's geometry, with the identified links.
        misfit: The most by which the identified axes depart from the file's: an angle [rad] and a
            distance [m].
    """

    chain: Chain
    matrix: np.ndarray
    zero: np.ndarray
    gains: np.ndarray
    misfit: tuple[float, float]

    @classmethod
    def between(
        cls, found: Chain, links: np.ndarray, gains: np.ndarray, robot: Chain | None
    ) -> "JointMap":
        """`found` and its (n, 10) `links` were identified, starting from the file's `robot`."""
        n = len(found.names)
        file = robot or replace(found, transmission=np.eye(n), source=None)
        # Reversing a joint turns its link's frame half way round x. The base, last, never turns.
        flips, zero, tilts, shifts = np.ones((n + 1, 4)), np.zeros(n), np.zeros(n), np.zeros(n)
        for j, parent in enumerate(file.parent):
            turn = file.rotation[j].T @ (flips[parent, :3, None] * found.rotation[j])
            shift = file.rotation[j].T @ (
                flips[parent, :3] * found.translation[j] - file.translation[j]
            )
            flips[j, 1:3] = -1 if turn[2, 2] < 0 else 1
            zero[j] = shift[2] if file.prismatic[j] else np.arctan2(turn[1, 0], turn[0, 0])
            tilts[j], shifts[j] = np.hypot(*turn[:2, 2]), np.hypot(*shift[:2])
        links = placed(links, flips[:-1, :, None] * np.eye(4))
        chain = replace(file, inertia=links, drives=np.zeros((n, 3)))
        misfit = float(np.arcsin(min(tilts.max(), 1))), float(shifts.max())
        return cls(chain, flips[:-1, 2:3] * found.transmission, zero, gains, misfit)

    def motion(self, q: np.ndarray, qd: np.ndarray, qdd: np.ndarray) -> list[np.ndarray]:
        return [q @ self.matrix.T + self.zero, qd @ self.matrix.T, qdd @ self.matrix.T]

    def torque(self, logged: np.ndarray) -> np.ndarray:
        """By virtual work, torques go the other way from positions."""
        return logged / self.gains @ np.linalg.inv(self.matrix)

    def logged_torque(self, torque: np.ndarray) -> np.ndarray:
        return torque @ self.matrix * self.gains

    def notes(self, logged: Sequence[str]) -> Iterator[str]:
        """What a user must know to feed the twin with the log's numbers."""
        rows = zip(self.chain.names, self.matrix, np.eye(len(logged)), self.zero, strict=True)
        columns = [f"q[{name}]" for name in logged]
        formulas = [
            f"{name} = {written_sum(row, columns)}" + f" {zero:+.4g}" * bool(abs(zero) > _NOTICED)
            for name, row, own, zero in rows
            if abs(zero) > _NOTICED or not np.allclose(row, own)
        ]
        if formulas:
            yield f"The twin's joints are the file's, and not the log's: {'; '.join(formulas)}."
        if not np.allclose(self.gains, 1, atol=0.01):
            gains = ", ".join(f"{gain:.3g}" for gain in self.gains)
            yield f"Divide the log's torques by {gains} before you apply them to the twin."
        if max(self.misfit) > _NOTICED:
            yield (
                f"The log puts some axes up to {np.degrees(self.misfit[0]):.1f} degrees and "
                f"{1e3 * self.misfit[1]:.0f} mm from where the file has them. The twin keeps the "
                "file's: check its mounting and lengths."
            )
