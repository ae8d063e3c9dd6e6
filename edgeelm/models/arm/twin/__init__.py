"""Reduce an arm's model to what a simulator holds: links, armature, damping and dry friction."""

from edgeelm.models.arm.twin.reduction import Twin, reduce_to_twin

__all__ = ["Twin", "reduce_to_twin"]
