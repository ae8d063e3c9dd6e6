"""Read the logs that people have, and write our own."""

from edgeelm.logs.joints import JointLog, SignalLog, describe, read_joints, read_signals
from edgeelm.logs.write import write_joints, write_table

__all__ = [
    "JointLog",
    "SignalLog",
    "describe",
    "read_joints",
    "read_signals",
    "write_joints",
    "write_table",
]
