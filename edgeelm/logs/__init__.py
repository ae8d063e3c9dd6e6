"""Read the logs that people have, and write our own.

Polars loads only when a file is read or written, so streams can use `layout` without it.
"""

from edgeelm.logs.joints import JointLog, read_joints
from edgeelm.logs.setpoints import SetpointLog, read_setpoints
from edgeelm.logs.signals import SignalLog, read_signals
from edgeelm.logs.summary import describe
from edgeelm.logs.write import write_joints, write_table

__all__ = [
    "JointLog",
    "SetpointLog",
    "SignalLog",
    "describe",
    "read_joints",
    "read_setpoints",
    "read_signals",
    "write_joints",
    "write_table",
]
