"""What an arm feels, as named columns for replies, records and files."""

import copy

import numpy as np

from edgeelm.errors import InputError
from edgeelm.models.arm.model import ArmModel
from edgeelm.models.arm.recording import CheckedLog

_WRENCH = [f"external_{part}_{axis}" for part in ("force", "moment") for axis in "xyz"]


class External:
    """Reads `external_torque` or `wrench` from a model, as `kind` "torque" or "wrench" says."""

    def __init__(self, model: ArmModel, kind: str) -> None:
        if kind not in ("torque", "wrench"):
            raise InputError(f'external must be "torque" or "wrench", not {kind!r}')
        if kind == "wrench" and model.wrench is None:
            raise InputError(
                "A wrench needs a model with a robot file, and torques in Nm. Learn with --robot, "
                "or ask for the external torque."
            )
        self._model, self._is_wrench = model, kind == "wrench"
        self.words = f"the external {kind}"
        joints = [f"external_tau{joint + 1}" for joint in range(model.n_joints)]
        self.names = _WRENCH if self._is_wrench else joints

    def read(self, out: np.ndarray) -> None:
        """Copy the present values."""
        supervisor = self._model.core.supervisor
        if self._is_wrench:
            self._model._estimate_wrench()
        out[...] = supervisor.wrench.fit.estimate if self._is_wrench else supervisor.external


def felt_along(model: ArmModel, log: CheckedLog, kind: str) -> tuple[list[str], np.ndarray]:
    """Names and columns of what a frozen copy feels at each row, and of whether it is a contact."""
    model = copy.deepcopy(model).freeze()
    external, core = External(model, kind), model.core
    model._input_buffers.expect(*log.given)
    core.window.count = 0
    felt = np.empty((len(log), len(external.names) + 1))
    for where, rows, _ in log.pieces():
        for row, out in zip(rows, felt[where], strict=True):
            core.sample[...] = row
            model._step()
            external.read(out[:-1])
            out[-1] = core.supervisor.contact.touching
    return [*external.names, "contact"], felt
