"""Draw the plots of docs/benchmarks/ from its tables."""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

DOCS = Path(__file__).parent.parent / "docs"
OURS, OTHERS = "#0b66d6", ("#30363d", "#8c959f", "#d15704", "#c9d1d9")


def table(heading):
    """The rows of the first table under a heading, without the rule."""
    pages = "".join(page.read_text() for page in DOCS.glob("benchmarks/*.md"))
    text = pages.partition(f"## {heading}\n")[2]
    head, _, *rows = re.search(r"(^\|.*\n)+", text, re.M)[0].splitlines()
    return [
        [cell.strip(" *").replace("`", "") for cell in row.split("|")[1:-1]]
        for row in [head, *rows]
    ]


def number(cell):
    return float(re.search(r"\d[\d,.]*", cell)[0].replace(",", ""))


def save(figure, name):
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="y", color="#eaeef2")
        ax.set_axisbelow(True)
    figure.savefig(DOCS / "images" / f"{name}.png", dpi=90, metadata={"Software": None})


def accuracy():
    _, *rows = table("Accuracy on real arms")
    figure = Figure((9, 3.2), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(rows))
    for shift, column, label, colour in (
        (-0.19, 4, "both with the robot file, if there is one", OURS),
        (0.19, 8, "both without", OTHERS[1]),
    ):
        ratios = [number(row[column]) for row in rows]
        bars = ax.bar(places + shift, ratios, 0.36, label=label, color=colour)
        ax.bar_label(bars, fmt="%.2f", fontsize=8)
    ax.axhline(1, color=OTHERS[0], linewidth=1)
    ax.set(ylabel="test nMSE over the best rival's")
    ax.margins(x=0.01, y=0.1)
    ax.set_xticks(
        places, [row[0].replace(" ", "\n").replace("da\n", "da ") for row in rows], fontsize=9
    )
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    save(figure, "accuracy")


def step():
    head, *rows = table("Speed of the step")
    figure = Figure((8, 3), layout="constrained")
    ax, sizes = figure.subplots(), [number(row[0]) for row in rows]
    lines = {"Fastest library": "fastest library", "BLAS loop": "BLAS loop", "p50": "edgeelm"}
    for (column, label), colour in zip(lines.items(), [*OTHERS[:2], OURS], strict=True):
        times = [number(row[head.index(column)]) for row in rows]
        ax.loglog(sizes, times, "o-", color=colour, label=label)
    ax.minorticks_off()
    ax.set(xticks=sizes, xlabel="features", ylabel="median step [µs]")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(FormatStrFormatter("%g"))
    figure.legend(loc="outside right center", frameon=False)
    save(figure, "step")


if __name__ == "__main__":
    accuracy()
    step()
