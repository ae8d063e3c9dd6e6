"""Fit an arm to its stored rows, again and again while some of them prove faulty."""

import logging
from collections.abc import Callable

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.arm.core import ArmCore
from edgeelm.models.arm.faulty_stretches import find_faulty
from edgeelm.models.arm.refit_scheduler import FEWEST_ROWS, RefitScheduler
from edgeelm.models.arm.spans import widened

_SLIP_SEEN = 0.5  # how late a slip may be seen to last [s]
# A search that disputes no more than these shares, of the rows left out and of all, is not worth
# another fit.
_SETTLED = 0.2, 0.01
_MOST_FITS = 4  # gross faults hide lesser ones, and each fit without them shows more


def fit_sound_rows(
    core: ArmCore,
    scheduler: RefitScheduler,
    progress: Callable[[float], object] | None,
    all_rows: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the stored rows, less the faulty. Returns each one's time, and if it was left out."""
    from edgeelm.models.arm.moved_zeros import describe_moves, mended  # which loads SciPy

    buffer = core.sample_buffer
    table = buffer.rows[: buffer.count].astype(float)
    left_out = marked = widened(np.isnan(table[:, 0]), table[:, -1], _SLIP_SEEN)
    logged = table[:, : core.n].copy()
    for attempt in range(1, _MOST_FITS + 1):
        kept = table[~left_out]
        if len(kept) < FEWEST_ROWS:
            usable = core.rows_seen - core.unreadable - core.outlier_gate.skipped
            raise InputError(
                f"there is too little to learn from: {usable} usable rows over "
                f"{core.elapsed:.2g} s. Record at least a few seconds of motion."
            )
        if left_out.any() or attempt > 1:
            core.keep_only(kept)
            scheduler.forget_fit()
        scheduler.refit_now(False, progress)
        if all_rows or attempt == _MOST_FITS or not core.supervisor.armed:
            break
        if (whole := mended(scheduler.dynamics, scheduler.robot, table, ~left_out)) is not None:
            table = whole
            continue
        before, left_out = left_out, marked.copy()
        left_out[~marked] = find_faulty(scheduler.dynamics, table[~marked])
        settled = max(_SETTLED[0] * left_out.mean(), _SETTLED[1]) * (attempt > 1)
        if np.array_equal(left_out, marked) or np.mean(left_out != before) <= settled:
            left_out = before
            break
    if (moves := np.nan_to_num(logged - table[:, : core.n])).any():
        logging.getLogger("edgeelm").warning(describe_moves(moves))
        core.zero[...] = moves[~marked][-1]  # the arm goes on in the zeros that the log ends in
        scheduler.fold_zeros()
        core.keep_only(core.sample_buffer.rows[: core.sample_buffer.count])
    return table[:, -1], left_out
