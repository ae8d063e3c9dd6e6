"""Put a log's joints in order from the base outwards, by their names."""

import re
from collections.abc import Sequence

import numpy as np

# From the base outwards: body parts, Baxter's letters for them, and Yaskawa's.
_NAMINGS = (
    ("base|waist|shoulder.?pan", "shoulder", "upper.?arm", "elbow", "forearm", "wrist"),
    tuple(rf"(^|_){part}\d$" for part in "sew"),
    tuple(rf"(^|_){letter}$" for letter in "sleurbt"),
)


def from_the_base(names: Sequence[str]) -> tuple[str, ...]:
    """ROS lists joints in any order, often by alphabet. Sort them if all are named body parts."""
    for naming in _NAMINGS:
        parts = [
            next((i for i, part in enumerate(naming) if re.search(part, name, re.I)), -1)
            for name in names
        ]
        if -1 not in parts:
            return tuple(names[i] for i in np.argsort(parts, kind="stable"))
    return tuple(names)
