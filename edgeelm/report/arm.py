"""The report on an arm's model."""

import copy
import os
from collections.abc import Sequence

import numpy as np

from edgeelm.kernels.arm.friction_hysteresis import PLAYS
from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models.arm import ArmModel
from edgeelm.models.arm.recording import Recording
from edgeelm.models.arm.signals import Signals
from edgeelm.models.online.rls import RLS
from edgeelm.models.scores import nmse
from edgeelm.report import figures, sections
from edgeelm.report.page import Section, Table, write_page
from edgeelm.robot.chain import Chain

_BASELINE_ROWS = 20_000


def _rigid_baseline(
    chain: Chain, motion: np.ndarray, tau: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """The textbook model: rigid links, rotor inertia, Coulomb and viscous friction, offsets."""
    n = len(chain.names)

    def regressors(rows: np.ndarray) -> np.ndarray:
        q, qd, qdd = np.hsplit(rows, 3)
        own = [np.eye(n) * x[:, :, None] for x in (qdd, qd, np.sign(qd), np.ones_like(q))]
        return np.concatenate([chain.regressor(q, qd, qdd), *own], axis=2).reshape(-1, 14 * n)

    weights = np.tile(1 / (np.nanvar(tau, axis=0) + 1e-6 * np.nanvar(tau) + 1e-12), len(tau))
    model = RLS(14 * n, ridge=1e-3 * weights.min()).partial_fit(
        regressors(motion), tau.ravel(), weights
    )
    pieces = np.array_split(test, 1 + len(test) // _BASELINE_ROWS)
    return np.concatenate([model.predict(regressors(piece)).reshape(-1, n) for piece in pieces])


def _friction(model: ArmModel) -> Section:
    """What the torque owes to each joint's own speed and hysteresis, on the stored rows."""
    n, dynamics, signals = model.n_joints, model.dynamics, Signals(model.n_joints)
    table = model.core.sample_buffer.rows[: model.core.sample_buffer.count].astype(float)
    stored, torque, carried, _ = signals.split_stored(table)
    rows, rigid = dynamics.with_load(stored)
    fitted = dynamics.network.outputs_at(rows)
    figure, axes = figures.panels(n, min(n, 4), 2.0)
    for j, (ax, title) in enumerate(zip(axes, sections.titles(model.outputs), strict=True)):
        still, speed = rows.copy(), rows[:, signals.speed(j)]
        for axis in j, *signals.coupled_axes(j):
            still[
                :, [signals.speed(axis), *(signals.hysteresis(s, axis) for s in range(len(PLAYS)))]
            ] = 0
        rest = dynamics.network.outputs_at(still)[:, j]
        measured = (torque - carried - rigid)[:, j] - rest
        ax.plot(speed, measured, ".", color=figures.MEASURED, markersize=1.5, alpha=0.5)
        bins = np.array_split(np.argsort(speed), min(40, len(speed)))
        curve = np.array([(speed[b].mean(), (fitted[b, j] - rest[b]).mean()) for b in bins])
        ax.plot(*curve.T, color=figures.PREDICTED)
        figures.label(ax, title, f"speed [{model.inputs[n + j].unit}]")
    text = (
        "The part of each torque that depends on the joint's own speed and direction. Grey is "
        "measured torque less the rest of the model; blue is the model's mean at that speed."
    )
    return Section("Friction", [text, figures.picture(figure, "Friction against speed")])


def _excitation(model: ArmModel, motion: np.ndarray, test: np.ndarray) -> Section:
    """How much of each joint's range the training data covers."""
    n, rows, warnings = model.n_joints, [], []
    motion, test = (x[np.isfinite(x).all(axis=1)] for x in (motion, test))
    low, high = motion.min(axis=0), motion.max(axis=0)
    margin = 0.05 * (high - low) + 1e-3
    outside = ((test < low - margin) | (test > high + margin)).mean(axis=0)
    figure, axes = figures.panels(n, min(n, 4), 2.0)
    for j, (ax, name) in enumerate(zip(axes, model.joint_names, strict=True)):
        q, qd, qdd = motion[:, j::n].T
        fast, hard = np.quantile(np.abs([qd, qdd]), 0.99, axis=1).tolist()
        rows.append([name, low[j], high[j], fast, hard, f"{outside[j::n].max():.0%}"])
        if np.ptp(q) < 0.1 or fast < 0.05:
            warnings.append(f"Joint {name} barely moved, so little is known of it.")
        elif min((qd > 0.02).mean(), (qd < -0.02).mean()) < 0.02:
            warnings.append(f"Joint {name} moved almost only one way; its friction needs both.")
        elif hard < 0.2:
            warnings.append(f"Joint {name} barely accelerated, so its inertia is a guess.")
        for kind, share in zip(("position", "speed", "acceleration"), outside[j::n], strict=True):
            if share > 0.05:
                warnings.append(
                    f"Joint {name}'s {kind} lies outside the learned range in {share:.0%} of the "
                    "held-out rows."
                )
        for data, colour in (motion, figures.MEASURED), (test, figures.ACCENT):
            some = data[:: 1 + len(data) // 3000]
            ax.plot(some[:, j], some[:, n + j], ".", color=colour, markersize=1)
        units = model.inputs[j].unit, model.inputs[n + j].unit
        figures.label(ax, f"joint {name}", f"position [{units[0]}]", f"speed [{units[1]}]")
    header = ["joint", "lowest", "highest", "speed", "acceleration", "held-out rows outside"]
    return Section(
        "Excitation",
        [
            *(warnings or ["Every joint moved both ways, and the held-out motion is in range."]),
            Table(header, rows),
            "Speed and acceleration are 99th percentiles. Below, grey is learned and orange is "
            "held out. The excite command plans a path that covers more.",
            figures.picture(figure, "Positions and speeds that the data cover"),
        ],
    )


def _refit(model: ArmModel, logs: Sequence[Recording], rows: int) -> ArmModel:
    """A model of the same settings on the first rows only."""
    starts = np.cumsum([0, *map(len, logs)]).tolist()
    first = [log[: rows - start] for log, start in zip(logs, starts, strict=False) if start < rows]
    return copy.deepcopy(model).fit_runs(first)


def write_arm_report(
    path: str | os.PathLike[str],
    model: ArmModel,
    logs: Sequence[Recording],
    test: Recording | None,
    continued: bool = False,
) -> None:
    """Report on a model that learned `logs`; `continued` if it had learned others before."""
    scored, basis = model, sections.basis(test is not None, continued)
    if test is None and continued:
        test = logs[-1]
    elif test is None:
        cut = int(len(logs[-1]) * (1 - sections.HELD_OUT))
        logs, test = [*logs[:-1], logs[-1][:cut]], logs[-1][cut:]
        scored = _refit(model, logs, sum(map(len, logs)))
    total = sum(map(len, logs))
    every, window = 1 + total // _BASELINE_ROWS, scored.core.window
    learned = np.concatenate(
        [rows[::every].copy() for log in logs for _, rows in log.completed(window)]
    )
    held = np.concatenate([rows for _, rows in test.completed(window)])
    n = model.n_joints
    (motion, tau, prior), (test_motion, measured, test_prior) = (
        np.hsplit(np.where(np.abs(x) <= LARGEST, x, np.nan)[:, :-1], [3 * n, 4 * n])
        for x in (learned, held)
    )

    predicted, chain = scored.predict_run(test), scored.dynamics.chain
    predictions = {"edgeelm": predicted}
    predictions["linear"] = test_prior + sections.linear_baseline(motion, tau - prior, test_motion)
    if chain is not None:
        name = "rigid body and friction" + ("" if model.has_robot else " (inferred kinematics)")
        predictions[name] = test_prior + _rigid_baseline(chain, motion, tau - prior, test_motion)
    if model.uses_prior:
        predictions["your prior alone"] = test_prior

    names, seconds = sections.titles(model.outputs), np.arange(len(test)) * test.period
    page = [
        sections.errors(names, measured, predictions, basis),
        Section("Torque", [figures.comparison(names, seconds, "time [s]", measured, predicted)]),
        _friction(model),
        _excitation(model, motion, test_motion),
    ]
    if not continued:
        page.append(
            sections.learning_curve(
                total,
                nmse(predicted, measured),
                lambda rows: nmse(_refit(model, logs, rows).predict_run(test), measured),
            )
        )
    write_page(path, f"edgeelm report: {n}-joint arm, {model.samples:,} samples", page)
