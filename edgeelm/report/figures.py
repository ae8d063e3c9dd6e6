"""Plots in one style, drawn without a display."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edgeelm.report.page import Picture

MEASURED, PREDICTED, ACCENT = "#8c959f", "#0969da", "#cf5a00"
_MOST_POINTS = 3000


def panels(count: int, columns: int, height: float, **options: object) -> tuple[Figure, list[Axes]]:
    """A page-wide figure of `count` axes, each `height` inches tall."""
    figure = Figure(figsize=(10, 0.5 + -(-count // columns) * height), layout="constrained")
    return figure, _axes(figure, count, columns, **options)


def grid(
    count: int, columns: int, height: float, between: float = 0.8, **options: object
) -> tuple[Figure, list[Axes]]:
    """`panels` with fixed margins and inches `between` the rows, which draws in half the time."""
    rows = -(-count // columns)
    inches = 0.5 + rows * height
    own = (inches - 1.1 + between) / rows - between
    figure = Figure(figsize=(10, inches))
    figure.subplots_adjust(0.08, 0.5 / inches, 0.99, 1 - 0.6 / inches, 0.1 * columns, between / own)
    return figure, _axes(figure, count, columns, **options)


def _axes(figure: Figure, count: int, columns: int, **options: object) -> list[Axes]:
    rows = -(-count // columns)
    axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)  # type: ignore
    for spare in axes[count:]:
        spare.remove()
    for ax in axes[:count]:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#eaeef2")
        ax.set_axisbelow(True)
        ax.tick_params(labelsize=8)
    return axes[:count]


def label(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Users' names are shown as they are, never parsed as maths."""
    ax.set_title(title, fontsize=10, loc="left", y=1, parse_math=False)  # else y is searched for
    ax.set_xlabel(x, fontsize=9, parse_math=False)
    ax.set_ylabel(y, fontsize=9, parse_math=False)


def trace(ax: Axes, x: np.ndarray, y: np.ndarray, **style: object) -> None:
    """A line that keeps its peaks however many points it has."""
    stride = len(x) // _MOST_POINTS
    if stride > 1:
        bins = y[: len(y) // stride * stride].reshape(-1, stride)
        y = np.column_stack([np.fmin.reduce(bins, axis=1), np.fmax.reduce(bins, axis=1)]).ravel()
        x = np.repeat(x[: bins.size : stride], 2)
    ax.plot(x, y, **{"linewidth": 0.8, **style})  # type: ignore[arg-type]


def picture(figure: Figure, description: str) -> Picture:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script
        figure.savefig(buffer, format="png", dpi=100)
    return Picture(description, buffer.getvalue())


def comparison(
    names: Sequence[str], x: np.ndarray, x_name: str, measured: np.ndarray, predicted: np.ndarray
) -> Picture:
    """For each output: measured and predicted on the left, their difference on the right."""
    figure, axes = grid(2 * len(names), 2, 1.5, 0.35, sharex=True, width_ratios=[3, 2])
    for i, name in enumerate(names):
        left, right = axes[2 * i : 2 * i + 2]
        trace(left, x, measured[:, i], color=MEASURED, label="measured")
        trace(left, x, predicted[:, i], color=PREDICTED, label="predicted")
        trace(right, x, measured[:, i] - predicted[:, i], color=ACCENT, linewidth=0.5)
        below = x_name if i == len(names) - 1 else ""
        label(left, name, below)
        label(right, "measured less predicted" if i == 0 else "", below)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="upper left", ncols=2, frameon=False)
    return picture(figure, "Measured and predicted outputs, and the residuals")
