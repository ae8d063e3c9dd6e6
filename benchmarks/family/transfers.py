"""`learn --from`: a simulator's model moved to a changed arm, and a real one to a payload."""

import copy

import numpy as np
import sets

import edgeelm
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.scores import nmse
from edgeelm.models.transfer import transfer
from edgeelm_sim import Physics, Scenario, robot_path, simulate
from edgeelm_sim.settings import Drift


def recording(log):
    return CheckedLog(log.q.shape[1], log.t, log.q, log.tau, log.qd)


def errors(old, new, test, *others):
    """Frozen nMSE of the old model, of one from nothing, of the transfer, and of the others."""
    models = old, copy.deepcopy(old).fit_runs([new]), transfer(old, [new]).model, *others
    return [nmse(model.predict_run(test), test.positions_and_torques[1]) for model in models]


def show(name, results):
    gains = ", ".join(f"{afresh / moved:.1f}x" for _, afresh, moved, *_ in results)
    cells = [f"{error:.2g}" for error in np.median(results, axis=0)]
    sets.row(name, *cells, *[""] * (4 - len(cells)), gains)


def simulated(robot, with_file):
    """The changed arm's masses differ by 20%, and it has 1.6 times the friction."""
    nominal = simulate(Scenario(robot=robot, physics=Physics(model_error=0)), seconds=60)
    old = edgeelm.ArmModel(nominal.q.shape[1], robot_path(robot) if with_file else None)
    old.fit_runs([recording(nominal)])
    for build in 1, 2, 3:
        physics, events = Physics(build=build, model_error=0.2), [Drift(at=0, friction=1.6)]
        changed = Scenario(robot=robot, physics=physics, events=events)
        new, test, long = (
            recording(simulate(changed, seconds=seconds, seed=build + offset))
            for seconds, offset in ((5, 0), (30, 10), (60, 20))
        )
        yield errors(old, new, test, copy.deepcopy(old).fit_runs([long]))


def ur10e(part):
    t, motion, tau = sets.arm(part)
    q, qd, qdd = np.hsplit(motion, 3)
    return CheckedLog(6, t, q, tau, qd, qdd)


def unloaded_ur10e():
    model = edgeelm.ArmModel(6, sets.path("ur10e/train").with_name("robot.urdf"))
    return model.fit_runs([ur10e("train")])


def main():
    sets.heading(
        "", "Old model", "Afresh", "Transfer", "Afresh on 60 s", "Gain on afresh, each arm"
    )
    for robot, with_file in ("arm6", True), ("arm6", False), ("arm7", True):
        name = f"`{robot}`, {'with' if with_file else 'no'} robot file"
        show(name, list(simulated(robot, with_file)))
    log = ur10e("payload")
    show("Real UR10e, 10 s of a payload", [errors(unloaded_ur10e(), log[:1000], log[1000:])])
