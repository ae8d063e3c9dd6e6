"""The torque that a force and a moment at the tool give each joint."""

import numpy as np

from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics, torque_gain
from edgeelm.kernels.arm.rigid_body import _add, _get, _into, _plus_cross, _put
from edgeelm.kernels.runtime.compiler import routine
from edgeelm.kernels.runtime.simd import shift
from edgeelm.kernels.runtime.structs import Doubles


@routine
def fill_jacobian(dynamics: PackedDynamics, q: Doubles, out: Doubles) -> None:
    """Six numbers a joint, in the base's axes. Works from the tool's link inwards."""
    links, zero, up, tool = dynamics.links, (0.0, 0.0, 0.0), (0.0, 0.0, 1.0), (0.0, 0.0, 0.0)
    for i in range(links.size * 6):
        out[i] = 0.0
    i = dynamics.tool
    while i >= 0:
        gain = _add(zero, up, torque_gain(dynamics, i))
        _put(out, i * 6, gain if links.prismatic[i] else _plus_cross(zero, gain, tool))
        _put(out, i * 6 + 3, zero if links.prismatic[i] else gain)
        place = shift(links.placement, 12 * i)
        x, y, z, origin = _get(place, 0), _get(place, 3), _get(place, 6), _get(place, 9)
        if links.prismatic[i]:
            origin = _add(origin, z, q[i])
        else:
            cos, sin = np.cos(q[i]), np.sin(q[i])
            x, y = _add(_add(zero, x, cos), y, sin), _add(_add(zero, y, cos), x, -sin)
        axes = ((x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2]))
        tool = _add(origin, _into(axes, tool), 1.0)
        for j in range(i, links.size):
            for part in range(j * 6, j * 6 + 6, 3):
                _put(out, part, _into(axes, _get(out, part)))
        i = links.parent[i]
