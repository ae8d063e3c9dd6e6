"""Run by boards.py on an emulated Cortex-A72: the Numba learner against batch ridge."""

import json
import platform
import re

import numba
import numpy as np
from numba.types import CPointer

import edgeelm
from edgeelm.kernels.rls import ud_factor

rng = np.random.default_rng(0)
X, Y = rng.uniform(-1, 1, (300, 4)), rng.normal(size=(300, 2))
model = edgeelm.OSELM(4, 2, 30).calibrate(X)
for x, y in zip(X, Y, strict=True):
    model.step(x, y)

network = model.network
layer, block, Z = network.layers[0], network.blocks[0], (X - network.centre) * network.scale
H = np.column_stack([np.ones(len(X)), Z, np.tanh(Z @ layer.weights + layer.bias)])
ridge = np.linalg.solve(H.T @ H + np.diag(block.prior), H.T @ Y)
update = numba.njit(_nrt=False)(ud_factor.bierman_update.py_func)  # a routine has no machine code
real = numba.float64
update.compile((numba.typeof(model.core.factors[0]), CPointer(real), real, real, numba.int64))
assembly = "".join(update.inspect_asm().values())
report = {
    "machine": platform.machine(),
    "difference": np.abs(H @ (ridge - block.weights.T)).max(),
    "neon": len(re.findall(r"fmla\s+v\d+\.2d", assembly)),
}
print(json.dumps(report))
