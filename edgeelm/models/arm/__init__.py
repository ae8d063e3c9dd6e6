"""`ArmModel`, and the growth of its network."""

from edgeelm.models.arm.model import ArmModel

__all__ = ["ArmModel"]
