"""Learn any plant from recorded runs."""

from collections.abc import Callable, Sequence

import numpy as np

from edgeelm.errors import InputError
from edgeelm.models import checks
from edgeelm.models.belm.model import BELM
from edgeelm.models.narx.model import NARX, Run


def learn_plant(
    runs: Sequence[Run],
    *,
    lags: int | str | None,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> BELM | NARX:
    """A static map if `lags` is None, and otherwise a forward model.

    Args:
        runs: (U, Y) pairs of tables, with one row for each sample and one column for each signal.
        lags: None, "auto" or how many past rows the model reads.
        seed: Chooses the candidate nodes.
        progress: Called with the share of the work done.
    """
    if not runs:
        raise InputError("there are no runs to learn from; give at least one (U, Y) pair")
    n_inputs, n_outputs = (np.shape(part)[1] if np.ndim(part) > 1 else 1 for part in runs[0])
    if lags is not None:
        return NARX(n_inputs, n_outputs, lags, seed=seed).fit_runs(runs, progress=progress)
    inputs = [checks.table("U", U, n_inputs) for U, _ in runs]
    outputs = [checks.table("Y", run[1], n_outputs, len(inputs[i])) for i, run in enumerate(runs)]
    model = BELM(n_inputs, n_outputs, seed=seed)
    return model.fit(np.concatenate(inputs), np.concatenate(outputs), progress=progress)
