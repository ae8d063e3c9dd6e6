"""`ArmModel`, the growth of its network, and its `Compensator`."""

from edgeelm.models.arm.compensator import Compensator
from edgeelm.models.arm.model import ArmModel

__all__ = ["ArmModel", "Compensator"]
