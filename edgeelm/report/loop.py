"""Pictures of an arm that learns in closed loop."""

import io
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from edgeelm.report import figures
from edgeelm.report.page import Picture

_FRAME_MS = 60
_TRAIL = 12  # frames
_PUSH = "#cf222e"
_TURN, _TILT = np.radians([-30, 20])
# From the base's axes to right and up on the page.
_VIEW = np.array(
    [
        [np.cos(_TURN), -np.sin(_TURN), 0],
        [np.sin(_TURN) * np.sin(_TILT), np.cos(_TURN) * np.sin(_TILT), np.cos(_TILT)],
    ]
).T


@dataclass(frozen=True)
class Story:
    """A run, with a row for each frame of the animation.

    Attributes:
        rival: The name of the controller that the learner is compared with.
        t: The end of each frame [s].
        skeleton: (frames, points, 3) the joints and the tool [m].
        error, rival_error: RMS tracking error over the frame [mrad].
        trust: (frames, joints) the compensator's.
        payload_kg, weighed_kg: What the tool holds, and what the model believes.
        push: (frames, 3) force on the tool [N].
        contact: Whether the model flags one.
    """

    rival: str
    t: np.ndarray
    skeleton: np.ndarray
    error: np.ndarray
    rival_error: np.ndarray
    trust: np.ndarray
    payload_kg: np.ndarray
    weighed_kg: np.ndarray
    push: np.ndarray
    contact: np.ndarray


def _plot_errors(ax: Axes, story: Story) -> None:
    ax.semilogy(story.t, story.rival_error, color=figures.MEASURED, label=story.rival)
    ax.semilogy(story.t, story.error, color=figures.PREDICTED, label="with edgeelm")
    events = [(row, "push") for row in np.flatnonzero(np.diff(1 * story.push.any(axis=1)) > 0)]
    for row in np.flatnonzero(change := np.diff(story.payload_kg)):
        events.append((row, f"{change[row]:+g} kg"))
    for row, name in events:
        ax.text(story.t[row], 0.96, name, transform=ax.get_xaxis_transform(), ha="center", size=9)
    ax.set_xlim(0, story.t[-1])
    both = np.array([story.error, story.rival_error])
    ax.set_ylim(0.3 * both[:, 1:-1].min(), 2.5 * both.max())
    ax.yaxis.set_major_formatter("{x:g}")
    ax.legend(loc="lower left", ncols=2, frameon=False, fontsize=9)


def timeline(story: Story) -> Picture:
    """Trust, and the payload and contacts, against time."""
    figure, (trust, load) = figures.panels(2, 1, 1.5, sharex=True)
    trust.plot(story.t, story.trust, color=figures.PREDICTED, linewidth=0.8)
    figures.label(trust, "share of the model's correction that is applied, for each joint")
    load.plot(story.t, story.payload_kg, color=figures.MEASURED, label="held")
    load.plot(story.t, story.weighed_kg, color=figures.PREDICTED, label="weighed")
    load.fill_between(
        story.t,
        0,
        1,
        story.contact,
        step="mid",
        label="contact flagged",
        color=_PUSH,
        alpha=0.2,
        linewidth=0,
        transform=load.get_xaxis_transform(),
    )
    load.legend(loc="upper left", ncols=3, frameon=False, fontsize=9)
    figures.label(load, "payload [kg]", "time [s]")
    return figures.picture(figure, "Trust and payload against time")


def _caption(story: Story, row: int) -> str:
    if story.contact[row]:
        return "contact: learning paused"
    if story.weighed_kg[row]:
        return f"weighed {story.weighed_kg[row]:.2f} kg"
    return "tracking" if story.trust[row:].min() > 0.99 else "learning from nothing"


def _stage(story: Story, points: np.ndarray) -> tuple[Figure, Axes, Axes]:
    """All that stands still: the floor, and the plot of the errors."""
    figure, (scene, plot) = figures.panels(2, 2, 2.9, width_ratios=[2, 3])
    figure.set_figwidth(8.4)
    reach = np.linalg.norm(story.skeleton[..., :2], axis=-1).max()
    turn = np.linspace(0, 2 * np.pi, 90)
    rim = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn]) @ _VIEW
    scene.fill(*(0.6 * reach * rim).T, color="#eaeef2")
    scene.fill(*(0.12 * reach * rim).T, color=figures.MEASURED)
    scene.update_datalim(1.05 * points.reshape(-1, 2))
    scene.set_aspect("equal", "datalim")
    scene.set_axis_off()
    figures.label(scene, " ")
    _plot_errors(plot, story)
    figures.label(plot, "tracking error [mrad]", "time [s]")
    return figure, scene, plot


def animation(story: Story) -> Picture:
    """A GIF of the arm beside its tracking error."""
    points = np.pad(story.skeleton, ((0, 0), (1, 0), (0, 0))) @ _VIEW
    figure, scene, plot = _stage(story, points)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    round_ends = {"solid_capstyle": "round", "markerfacecolor": "white", "markersize": 6}
    (trail,) = scene.plot([], color=figures.PREDICTED, linewidth=1)
    (arm,) = scene.plot([], "o-", color="#424a53", linewidth=7, **round_ends)  # type: ignore[arg-type]
    (load,) = scene.plot([], "o", color=figures.ACCENT, markersize=14)
    (push,) = scene.plot([], "o-", color=_PUSH, linewidth=3, markevery=[1], clip_on=False)
    caption, cursor = scene.text(0, 1.03, "", transform=scene.transAxes), plot.axvline(color="k")
    cursor.set_linewidth(0.7)

    frames = []
    for row, (t, line) in enumerate(zip(story.t, points, strict=True)):
        trail.set_data(*points[max(row - _TRAIL, 0) : row + 1, -1].T)
        arm.set_data(*line.T)
        load.set_data(*line[-1:].T)
        load.set_visible(story.payload_kg[row] > 0)
        push.set_data(*np.array([line[-1] - 0.03 * story.push[row] @ _VIEW, line[-1]]).T)
        push.set_visible(story.push[row].any())
        caption.set(text=_caption(story, row), color=_PUSH if story.contact[row] else "k")
        cursor.set_xdata([t, t])
        canvas.restore_region(background)
        for artist in trail, arm, load, push, caption, cursor:
            figure.draw_artist(artist)
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))

    # One palette for all frames lets the file hold only what changes between them.
    palette = frames[int(np.abs(story.push).sum(axis=1).argmax())].quantize(
        32, Image.Quantize.FASTOCTREE
    )
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    buffer = io.BytesIO()
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=_FRAME_MS, loop=0)
    return Picture("An arm that learns, beside its tracking error", buffer.getvalue(), "image/gif")
