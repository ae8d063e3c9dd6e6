"""The report on an arm's model."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from edgeelm.errors import InputError
from edgeelm.kernels.arm.friction_hysteresis import PLAYS
from edgeelm.kernels.network.forward_pass import LARGEST
from edgeelm.models.arm import ArmModel
from edgeelm.models.arm.estimates import estimate_parameters
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.arm.signals import Signals
from edgeelm.models.arm.stored_rows import as_learned
from edgeelm.models.arm.trial_fit import trial_fit, trial_fit_aside
from edgeelm.models.online.rls import RLS
from edgeelm.models.scores import nmse
from edgeelm.report import figures, identification, sections
from edgeelm.report.page import Section, write_page
from edgeelm.robot.chain import Chain

_BASELINE_ROWS = 5000  # more than the model itself is fitted to


def _rigid_baseline(
    chain: Chain, motion: np.ndarray, tau: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """The textbook model: rigid links, rotor inertia, Coulomb and viscous friction, offsets."""
    n = len(chain.names)

    def regressors(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the links, and (4, rows, n) each joint's own."""
        q, qd, qdd = np.hsplit(rows, 3)
        return chain.regressor(q, qd, qdd), np.stack([qdd, qd, np.sign(qd), np.ones_like(q)])

    links, own = regressors(motion)
    X = np.concatenate([links, *(np.eye(n) * own[..., None])], axis=2).reshape(-1, 14 * n)
    weights = np.tile(1 / (np.nanvar(tau, axis=0) + 1e-6 * np.nanvar(tau) + 1e-12), len(tau))
    model = RLS(14 * n, ridge=1e-3 * weights.min()).partial_fit(X, tau.ravel(), weights)
    inertia, drives = np.split(model.weights[:, 0], [10 * n])
    pieces = map(regressors, np.array_split(test, 1 + len(test) // _BASELINE_ROWS))
    return np.concatenate(
        [links @ inertia + (own * drives.reshape(4, 1, n)).sum(axis=0) for links, own in pieces]
    )


def _friction(model: ArmModel) -> Section:
    """What the torque owes to each joint's own speed and hysteresis, on the stored rows."""
    n, dynamics, signals = model.n_joints, model.dynamics, Signals(model.n_joints)
    stored, torque, _, _ = as_learned(model.core.sample_buffer, dynamics)
    rows, rigid = dynamics.with_load(stored)
    fitted = dynamics.network.outputs_at(rows)
    figure, axes = figures.grid(n, min(n, 4), 2.0)
    for j, (ax, title) in enumerate(zip(axes, sections.titles(model.outputs), strict=True)):
        still, speed = rows.copy(), rows[:, signals.speed(j)]
        for axis in j, *signals.coupled_axes(j):
            still[
                :, [signals.speed(axis), *(signals.hysteresis(s, axis) for s in range(len(PLAYS)))]
            ] = 0
        other = dynamics.network.outputs_at(still)[:, j]
        measured = (torque - rigid)[:, j] - other
        ax.plot(speed, measured, ".", color=figures.MEASURED, markersize=1.5, alpha=0.5)
        bins = np.array_split(np.argsort(speed), min(40, len(speed)))
        curve = np.array([(speed[b].mean(), (fitted[b, j] - other[b]).mean()) for b in bins])
        ax.plot(*curve.T, color=figures.PREDICTED)
        figures.label(ax, title, f"speed [{model.inputs[n + j].unit}]")
    text = (
        "The part of each torque that depends on the joint's own speed and direction. Grey is "
        "measured torque less the rest of the model; blue is the model's mean at that speed."
    )
    return Section("Friction", [text, figures.picture(figure, "Friction against speed")])


def _fits_to_less(model: ArmModel, logs: Sequence[CheckedLog]) -> dict[int, Callable[[], ArmModel]]:
    """Start models of the same settings and kinematics, each on so many of the first rows."""
    fits, starts = {}, np.cumsum([0, *map(len, logs)]).tolist()
    for rows in sections.smaller_amounts(starts[-1]):
        pairs = zip(logs, starts, strict=False)
        with suppress(InputError):  # too few rows
            first = [log[: rows - start] for log, start in pairs if start < rows]
            fits[rows] = trial_fit_aside(model, first)
    return fits


def write_arm_report(
    path: str | os.PathLike[str],
    model: ArmModel,
    logs: Sequence[CheckedLog],
    test: CheckedLog | None,
    continued: bool,
    verdict: str,
    usable: bool,
) -> None:
    """Report on a model that learned `logs`; `continued` if it had learned others before."""
    basis, is_cut = sections.basis(test is not None, continued), test is None and not continued
    if test is None and continued:
        test = logs[-1]
    elif test is None:
        cut = int(len(logs[-1]) * (1 - sections.HELD_OUT))
        logs, test = [*logs[:-1], logs[-1][:cut]], logs[-1][cut:]
        basis += " It has the kinematics that the whole log gave."
    fits = {} if continued else _fits_to_less(model, logs)
    scored = trial_fit(model, logs) if is_cut else model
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
    estimates = estimate_parameters(model)
    page = [
        sections.errors(names, measured, predictions, basis),
        Section("Torque", [figures.comparison(names, seconds, "time [s]", measured, predicted)]),
        _friction(model),
        *([identification.parameters(model, estimates)] if estimates else []),
        identification.excitation(model, estimates, motion, test_motion),
    ]
    steps = list(estimates.advice(model.joint_names)) if estimates else []
    if steps:
        robot = "" if model.has_robot else " It needs the arm's URDF or MJCF file."
        steps.append(f"The excite command plans a path that moves every joint well.{robot}")
    if not model.has_robot:
        steps.append("Give --robot, to weigh payloads and get the twin of your own file.")
    if not continued:
        scores = {rows: nmse(fit().predict_run(test), measured) for rows, fit in fits.items()}
        curve, more = sections.learning_curve(scores | {total: nmse(predicted, measured)})
        page.append(curve)
        steps += more
    use = "Use it: the export command writes it for a board, or with --to mjcf for a simulator."
    page.insert(0, sections.opening(verdict, steps, use if usable else None))
    write_page(path, f"edgeelm report: {n}-joint arm, {model.samples:,} samples", page)
