"""A link's ten inertial parameters, and the test of whether any real body could have them.

The parameters are m, m cx, m cy, m cz, Ixx, Ixy, Iyy, Ixz, Iyz, Izz, about the link's origin. The
pseudo-inertia J, the integral of [r 1]' [r 1] over the mass, is linear in them, and a body is
physically consistent exactly when J is positive definite (Wensing, Kim and Slotine 2018).
"""

import numpy as np

_TENSOR = [[4, 5, 7], [5, 6, 8], [7, 8, 9]]
_ROWS, _COLUMNS = np.tril_indices(3)


def _trace_complement(matrix: np.ndarray, share: float) -> np.ndarray:
    return share * np.trace(matrix, axis1=-2, axis2=-1)[..., None, None] * np.eye(3) - matrix


def pseudo_inertia(parameters: np.ndarray) -> np.ndarray:
    """(..., 4, 4) J for (..., 10) parameters."""
    J = np.empty((*parameters.shape[:-1], 4, 4))
    J[..., :3, :3] = _trace_complement(parameters[..., _TENSOR], 0.5)
    J[..., 3, :] = J[..., :, 3] = parameters[..., [1, 2, 3, 0]]
    return J


def inertial_parameters(J: np.ndarray) -> np.ndarray:
    """The inverse of `pseudo_inertia`."""
    tensor = _trace_complement(J[..., :3, :3], 1.0)
    return np.concatenate([J[..., 3, [3, 0, 1, 2]], tensor[..., _ROWS, _COLUMNS]], axis=-1)


def moved(J: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """The pseudo-inertia after each point [r 1] of the body has been multiplied by `transform`."""
    return transform @ J @ transform.swapaxes(-1, -2)


def placed(parameters: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """The same bodies in another frame, in which their own has the (..., 4, 4) `pose`."""
    return inertial_parameters(moved(pseudo_inertia(parameters), pose))


def made_consistent(parameters: np.ndarray, like: np.ndarray) -> np.ndarray:
    """(links, 10) bodies with a mass and a spread of at least a thousandth of those `like` them.

    First moments stay as they are, and with them the torque of gravity.
    """

    def spread(J: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        point = J[:, :3, 3:] * J[:, 3:, :3] / J[:, 3:, 3:]
        return J[:, :3, :3] - point, point

    J, usual = pseudo_inertia(parameters), pseudo_inertia(like)
    J[:, 3, 3] = np.maximum(J[:, 3, 3], 1e-3 * usual[:, 3, 3])
    central, point = spread(J)
    sizes, axes = np.linalg.eigh(central)
    sizes = np.maximum(sizes, 1e-3 * np.linalg.eigvalsh(spread(usual)[0])[:, :1])
    J[:, :3, :3] = point + axes * sizes[:, None] @ axes.swapaxes(1, 2)
    return inertial_parameters(J)
