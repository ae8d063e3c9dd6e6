"""A position-controlled arm's model."""

from edgeelm.models.servo.model import ServoModel

__all__ = ["ServoModel"]
