"""A picture of a log beside its open-loop replays in a simulator."""

from collections.abc import Mapping, Sequence

import numpy as np

from edgeelm.report import figures
from edgeelm.report.page import Picture


def replays(
    names: Sequence[str], t: np.ndarray, measured: np.ndarray, paths: Mapping[str, np.ndarray]
) -> Picture:
    """For each joint, the measured angle and two simulators' `paths`, the better one last.

    `t` is (stretches, steps), and the others are (stretches, steps, joints).
    """
    figure, axes = figures.panels(len(names), min(len(names), 3), 2.1, sharex=True)
    for j, (ax, name) in enumerate(zip(axes, names, strict=True)):
        style = {"color": "#c9d1d9", "linewidth": 6, "label": "measured"}
        lines = ax.plot(t.ravel(), measured[..., j].ravel(), **style)  # type: ignore[arg-type]
        ax.margins(0.01, 0.35)
        ax.set_ylim(*ax.get_ylim())  # a poor model's replays may leave the page
        colours = figures.ACCENT, figures.PREDICTED
        for (label, path), colour in zip(paths.items(), colours, strict=True):
            lines += ax.plot(t.T, path[..., j].T, color=colour, linewidth=1.3, label=label)[:1]
        figures.label(ax, f"{name} [rad]", "time [s]" if j >= len(names) - 3 else "")
    figure.legend(handles=lines, loc="outside upper left", ncols=3, frameon=False)
    return figures.picture(figure, "Measured angles, and their open-loop replays")
