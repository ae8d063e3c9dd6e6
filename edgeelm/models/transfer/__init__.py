"""Transfer learning: go on from a model with the logs of a changed plant."""

from edgeelm.models.transfer.selection import Transfer, transfer

__all__ = ["Transfer", "transfer"]
