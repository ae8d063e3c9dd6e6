"""The parts of a report that arms and other plants share."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import nnls

from edgeelm.models.base import Signal
from edgeelm.models.online.rls import RLS
from edgeelm.models.scores import nmse, rmse
from edgeelm.report import figures
from edgeelm.report.page import HtmlTable, Section

HELD_OUT = 0.25  # of the last log, when there is no test log
_WORTH_RECORDING = 0.2  # share of the nMSE that twice the data would take away


def basis(has_test: bool, continued: bool) -> str:
    """What the errors were measured on."""
    if has_test:
        return "The model is frozen, and has not seen the test log."
    if continued:
        return "These rows were learned, so the errors flatter. Give a test log to hold rows out."
    return "With no test log, these are for a model that left out the last quarter of the log."


def titles(signals: Sequence[Signal]) -> list[str]:
    return [f"{name} [{unit}]" if unit and "[" not in name else name for name, unit in signals]


def linear_baseline(X: np.ndarray, Y: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Ridge regression on standardised inputs."""
    finite = X[np.isfinite(X).all(axis=1)]
    centre, spread = finite.mean(axis=0), finite.std(axis=0)
    spread[spread == 0] = np.inf

    def regressors(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([(rows - centre) / spread, np.full(len(rows), 1e3)])

    model = RLS(X.shape[1] + 1, Y.shape[1], ridge=1.0).partial_fit(regressors(X), Y)
    return model.predict(regressors(test))


def errors(
    names: Sequence[str], measured: np.ndarray, predictions: Mapping[str, np.ndarray], basis: str
) -> Section:
    """A table of each predictor's error, with repeating the last measurement below."""
    repeat = np.vstack([np.full_like(measured[:1], np.nan), measured[:-1]])
    rows: list[list[str | float]] = [
        [name, nmse(guess, measured), *rmse(guess, measured).tolist()]
        for name, guess in {**predictions, "repeat the last measurement": repeat}.items()
    ]
    explanation = (
        "nMSE is the mean squared error over the variance, averaged over the outputs: 0 is "
        "perfect, and 1 is no better than the mean. The other columns are RMS errors. Repeating "
        "the last measurement needs that measurement, so it cannot give feed-forward; on a smooth "
        "log its error is about that of the sensor's noise."
    )
    return Section("Error", [basis, HtmlTable(["", "nMSE", *names], rows), explanation])


def extrapolate(amounts: np.ndarray, scores: np.ndarray, amount: float) -> float:
    """The error at `amount` of data, on the best curve floor + a m^-b through the points."""
    fits = []
    for power in np.linspace(0.1, 3, 30):
        terms = np.column_stack([np.ones(len(amounts)), (amounts / amounts[-1]) ** -power])
        (floor, size), misfit = nnls(terms / scores[:, None], np.ones(len(scores)))
        fits.append((misfit, (floor + size * (amount / amounts[-1]) ** -power) / (floor + size)))
    return float(scores[-1] * min(fits)[1])


def opening(verdict: str, steps: Sequence[str], use: str | None) -> Section:
    """The verdict, and what to do next. `use` is None for a model that is of none."""
    last = use or "Do not use this model. Mend the cause, and learn again."
    return Section("Verdict", [verdict, *([*steps, last] if use else [last, *steps])])


def smaller_amounts(total: int) -> tuple[int, ...]:
    """The numbers of rows for a learning curve's other points."""
    return total // 8, total // 4, total // 2


def learning_curve(points: Mapping[int, float]) -> tuple[Section, list[str]]:
    """Held-out nMSE against rows learned. Also returns the advice to record more, if that pays."""
    usable = sorted((rows, score) for rows, score in points.items() if 0 < score < np.inf)
    if len(usable) < 3:
        return Section("Learning curve", ["There is too little data to draw one."]), []
    amounts, scores = np.array(usable).T
    figure, (ax,) = figures.panels(1, 1, 2.6)
    ax.loglog(amounts, scores, "o-", color=figures.PREDICTED)
    ticks, method, gain = [*amounts], "Each point is a new model on the first rows.", 0.0
    finding = "The error does not fall steadily, so nothing can be said of more data of this kind."
    if (np.diff(scores) < 0).all() and scores[-1] < 1:
        ticks.append(2 * amounts[-1])
        doubled = extrapolate(amounts, scores, ticks[-1])
        ax.loglog(ticks[-2:], [scores[-1], doubled], "--", color=figures.PREDICTED)
        method, gain = f"{method} The dashes extend a fitted power law.", 1 - doubled / scores[-1]
        finding = (
            f"Twice the data should lower nMSE by about {gain:.0%}, from {scores[-1]:.3g} to "
            f"{doubled:.3g}."
            if gain >= 0.05
            else "More data of the same kind would buy little: under 5% for twice as much."
        )
    elif scores[-1] >= 1:
        finding = "The model is no better than the mean, so more of the same data will not mend it."
    ax.set_xticks(ticks, [f"{tick:,.0f}" for tick in ticks])
    ax.set_xticks([], minor=True)
    ax.yaxis.set_major_formatter("{x:.3g}")
    ax.yaxis.set_minor_formatter("{x:.3g}" if scores.max() < 10 * scores.min() else "")
    ax.tick_params(which="minor", labelsize=8)
    figures.label(ax, x="rows learned", y="held-out nMSE")
    section = Section(
        "Learning curve", [finding, figures.picture(figure, "Learning curve"), method]
    )
    return section, [f"Record more. {finding}"] * bool(gain >= _WORTH_RECORDING)
