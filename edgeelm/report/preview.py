"""A picture of a path before it is played: the arm as it stands, and where it will go."""

import os
from collections.abc import Sequence

import numpy as np
from matplotlib.patches import Polygon, Rectangle
from scipy.spatial import ConvexHull

from edgeelm.atomic import replacing
from edgeelm.report import figures

_VIEWS = {"from the side": (0, 2), "from the front": (1, 2), "from above": (0, 1)}


def write_preview(
    path: str | os.PathLike[str],
    standing: Sequence[np.ndarray],
    swept: Sequence[np.ndarray],
    floor: float | None,
    boxes: Sequence[np.ndarray],
) -> None:
    """Write a PNG. The arm's shapes are points (k, 3), and a box is two corners (2, 3)."""
    figure, axes = figures.panels(len(_VIEWS), len(_VIEWS), 3.6)
    for ax, (title, (across, up)) in zip(axes, _VIEWS.items(), strict=True):
        for shapes, style in (
            (swept, {"facecolor": "#c8e1ff", "edgecolor": "none"}),
            (standing, {"facecolor": figures.PREDICTED, "edgecolor": "white", "linewidth": 0.5}),
        ):
            for points in shapes:
                flat = points[:, [across, up]]
                ax.add_patch(Polygon(flat[ConvexHull(flat).vertices], **style))
        for low, high in (box[:, [across, up]] for box in boxes):
            ax.add_patch(Rectangle(low, *(high - low), fill=False, edgecolor=figures.ACCENT))
        if floor is not None and up == 2:
            ax.axhline(floor, color="black", linewidth=1)
        ax.autoscale_view()
        ax.set_aspect("equal", "datalim")
        figures.label(ax, title, f"{'xyz'[across]} [m]", f"{'xyz'[up]} [m]")
    figure.suptitle("Dark: the arm as it should look now. Light: where it will go.", fontsize=11)
    with replacing(path) as file:
        file.write(figures.picture(figure, "").content)
