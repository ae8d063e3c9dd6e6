"""Plan a safe path from where an arm stands, play it, learn from it, and test the model."""

from edgeelm.workflows.calibration.opening import open_device
from edgeelm.workflows.calibration.plan import Plan
from edgeelm.workflows.calibration.run import Outcome, calibrate

__all__ = ["Outcome", "Plan", "calibrate", "open_device"]
