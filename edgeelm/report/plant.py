"""The report on a model of any plant."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from edgeelm.errors import InputError
from edgeelm.models.narx.model import NARX
from edgeelm.models.plant import learn_plant
from edgeelm.models.scores import held_out_outputs, nmse
from edgeelm.report import figures, sections
from edgeelm.report.page import HtmlTable, Section, write_page

Runs = Sequence[tuple[np.ndarray, np.ndarray]]


def _split(runs: Runs, rows: int) -> tuple[Runs, Runs]:
    """The runs of the first rows, and those of the rest."""
    starts = np.cumsum([0, *(len(U) for U, _ in runs)])[:-1]
    cuts = list(zip(runs, np.maximum(rows - starts, 0), strict=True))
    first = [(U[:cut], Y[:cut]) for (U, Y), cut in cuts if cut]
    return first, [(U[cut:], Y[cut:]) for (U, Y), cut in cuts if cut < len(U)]


def _refit(model: Any, runs: Runs) -> Any:
    return learn_plant(runs, lags=model.lags if isinstance(model, NARX) else None)


def _ranges(model: Any, U: np.ndarray, test: np.ndarray) -> Section:
    low, high = np.nanmin(U, axis=0), np.nanmax(U, axis=0)
    outside = [f"{share:.0%}" for share in ((test < low) | (test > high)).mean(axis=0)]
    rows = list(zip(sections.titles(model.inputs), low, high, outside, strict=True))
    return Section(
        "Excitation", [HtmlTable(["input", "lowest", "highest", "held-out rows outside"], rows)]
    )


def write_plant_report(
    path: str | os.PathLike[str],
    model: Any,
    runs: Runs,
    test: Runs | None,
    continued: bool,
    verdict: str,
    usable: bool,
) -> None:
    """Report on a model that learned the (U, Y) `runs`; `continued` if it had learned before."""
    scored, basis = model, sections.basis(test is not None, continued)
    if test is None and continued:
        test = runs
    elif test is None:
        runs, test = _split(runs, int(sum(len(U) for U, _ in runs) * (1 - sections.HELD_OUT)))
        scored = _refit(model, runs)
    U, Y, test_U, measured = (
        np.concatenate([run[i] for run in r]) for r in (runs, test) for i in (0, 1)
    )
    predicted = held_out_outputs(scored, test)
    name = "edgeelm, free run" if isinstance(model, NARX) else "edgeelm"
    predictions = {name: predicted, "linear, static": sections.linear_baseline(U, Y, test_U)}
    names, rows = sections.titles(model.outputs), np.arange(len(measured))
    page = [
        sections.errors(names, measured, predictions, basis),
        Section("Outputs", [figures.comparison(names, rows, "row", measured, predicted)]),
        _ranges(model, U, test_U),
    ]

    steps: list[str] = []
    if not continued:
        scores = {len(U): nmse(predicted, measured)}
        for amount in sections.smaller_amounts(len(U)):
            with suppress(InputError):  # too few rows
                less = _refit(model, _split(runs, amount)[0])
                scores[amount] = nmse(held_out_outputs(less, test), measured)
        curve, steps = sections.learning_curve(scores)
        page.append(curve)
    use = "Use it: the export command writes it for a board."
    page.insert(0, sections.opening(verdict, steps, use if usable else None))
    write_page(path, f"edgeelm report: {model.samples:,} samples", page)
