"""What an engineer would fit to an arm's log instead. Nothing here uses edgeelm's models."""

import numpy as np
import pinocchio as pin
from arm_logs import read, robot_file
from scipy.signal import lfilter, savgol_filter
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from edgeelm.models.motion.stamps import runs_between_restarts
from edgeelm.models.scores import nmse
from edgeelm.robot.urdf_mjcf import read_chain

WINDOWS = 0.03, 0.1, 0.3  # over which a missing derivative is taken [s]


def by_run(log, signal, operation):
    period = np.median(np.diff(log.t))
    return np.concatenate([operation(signal[run], period) for run in runs_between_restarts(log.t)])


def motion(log, window):
    """q, qd and qdd. What the log lacks comes from a zero-phase Savitzky-Golay filter."""

    def derivative(x, period):
        length = max(5, int(window / period) | 1)
        return savgol_filter(x, length, 2, deriv=1, delta=period, axis=0)

    qd = by_run(log, log.q, derivative) if log.qd is None else log.qd
    return log.q, qd, by_run(log, qd, derivative) if log.qdd is None else log.qdd


def shapes(log, q, qd, qdd):
    return np.hstack([q, qd, qdd, np.sin(q), np.cos(q), np.sign(qd)])


def history(log, q, qd, qdd):
    def smoothed(seconds):
        return by_run(log, qd, lambda x, dt: lfilter([dt], [dt + seconds, -seconds], x, axis=0))

    return np.hstack([q, qd, qdd, smoothed(0.1), smoothed(1.0)])


def ridge():
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 6, 9)))


def trees():
    return MultiOutputRegressor(HistGradientBoostingRegressor(max_iter=150, random_state=0))


def pinocchio_model(path, n):
    """Of the n joints that are logged."""
    text = path.read_text()
    if 'link="world"' in text and 'name="world"' not in text:  # Drake needs no such link stated
        text = text.replace("</robot>", '<link name="world"/></robot>')
    model = pin.buildModelFromXML(text)
    logged = read_chain(path, n).names
    locked = [i for i, name in enumerate(model.names) if i and name not in logged]
    return pin.buildReducedModel(model, locked, pin.neutral(model))


def rigid_regressor(path, q, qd, qdd):
    """Pinocchio's, with each joint's rotor inertia, viscous and Coulomb friction, and offset."""
    model = pinocchio_model(path, n := q.shape[1])
    data, zero = model.createData(), pin.neutral(model)
    links = [
        pin.computeJointTorqueRegressor(model, data, pin.integrate(model, zero, x), v, a).copy()
        for x, v, a in zip(q, qd, qdd, strict=True)
    ]
    own = [np.eye(n) * x[:, :, None] for x in (qdd, qd, np.sign(qd), np.ones_like(q))]
    return np.concatenate([np.reshape(links, (len(q), n, -1)), *own], axis=2)


def weighted_least_squares(Y, tau):
    """Each joint is weighted by the inverse of its own error, found by a first fit."""
    grams, moments = np.einsum("rja,rjb->jab", Y, Y, optimize=True), np.einsum("rja,rj->ja", Y, tau)
    variance = tau.var(axis=0)
    for _ in range(2):
        weights = 1 / variance
        gram = np.tensordot(weights, grams, 1)
        solution = np.linalg.lstsq(gram, weights @ moments, rcond=1e-12)[0]
        variance = ((tau - Y @ solution) ** 2).mean(axis=0)
    return solution


def rival_scores(arm):
    """Each rival's test nMSE. Those whose name starts with "rigid" need the robot file."""
    logs = train, test = read(arm, "train"), read(arm, "test")
    scores, path = {}, robot_file(arm)

    def enter(name, predicted):
        score = nmse(np.reshape(predicted, test.tau.shape), test.tau)
        scores[name] = min(scores.get(name, np.inf), score)

    for window in WINDOWS if train.qdd is None else WINDOWS[:1]:
        motions = [motion(log, window) for log in logs]
        starts = {"": (0.0, 0.0)}
        if path is not None:
            regressors = [rigid_regressor(path, *each) for each in motions]
            solution = weighted_least_squares(regressors[0], train.tau)
            starts["rigid, "] = [Y @ solution for Y in regressors]
            enter("rigid", starts["rigid, "][1])
        enter("ridge", ridge().fit(np.hstack(motions[0]), train.tau).predict(np.hstack(motions[1])))
        for name, features in ("trees", shapes), ("trees, history", history):
            X, test_X = (features(log, *each) for log, each in zip(logs, motions, strict=True))
            if features is shapes:
                enter("ridge", ridge().fit(X, train.tau).predict(test_X))
            for prefix, (learned, held_out) in starts.items():
                rest = trees().fit(X, train.tau - learned).predict(test_X)
                enter(prefix + name, held_out + rest)
    return scores
