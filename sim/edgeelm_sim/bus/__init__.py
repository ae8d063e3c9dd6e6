"""Simulated servos on a pseudo-terminal, speaking Feetech's protocol or Dynamixel's 2.0.

It is written from the makers' protocol pages and control tables, and shares no code or addresses
with `edgeelm.devices`.
"""

from edgeelm_sim.bus.terminal import Flaws, ServoBus

__all__ = ["Flaws", "ServoBus"]
