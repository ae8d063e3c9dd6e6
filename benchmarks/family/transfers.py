"""`learn --from`: a simulator's model moved to a changed arm, and real logs."""

import copy

import numpy as np
import sets

import edgeelm
from edgeelm.models.arm.recording import Recording
from edgeelm.models.scores import held_out_outputs, nmse
from edgeelm.models.transfer import transfer
from edgeelm_sim import Physics, Scenario, robot_path, simulate
from edgeelm_sim.settings import Drift


def recording(log):
    return Recording(log.q.shape[1], log.t, log.q, log.tau, log.qd)


def show(name, old, runs, afresh, error):
    outcome, seconds = sets.timed(transfer, old, runs)
    scores = [error(model) for model in (old, afresh, outcome.model)]
    print(f"| {name} |", *(f"{score:.3g} |" for score in scores), end=" ")
    print(f"{scores[1] / scores[2]:.1f}x | {outcome.case} | {seconds:.1f} s |", flush=True)
    return outcome


def simulated(robot, with_file, builds=(1, 2, 3)):
    """The changed arm's masses differ by 20%, and it has 1.6 times the friction."""
    nominal = simulate(Scenario(robot=robot, physics=Physics(model_error=0)), seconds=60)
    n = nominal.q.shape[1]
    old = edgeelm.ArmModel(n, robot_path(robot) if with_file else None)
    old.fit_runs([recording(nominal)])
    for build in builds:
        physics, events = Physics(build=build, model_error=0.2), [Drift(at=0, friction=1.6)]
        changed = Scenario(robot=robot, physics=physics, events=events)
        new = recording(simulate(changed, seconds=5, seed=build))
        test = simulate(changed, seconds=30, seed=10 + build)
        name = f"{robot}, {'with' if with_file else 'no'} robot file, build {build}"

        def error(model, test=test):
            return nmse(model.predict_run(recording(test)), test.tau)

        yield show(name, old, [new], copy.deepcopy(old).fit_runs([new]), error)


def payload():
    def log(part):
        t, motion, tau = sets.arm(part)
        q, qd, qdd = np.hsplit(motion, 3)
        return Recording(6, t, q, tau, qd, qdd)

    old = edgeelm.ArmModel(6, sets.path("ur10e/train").with_name("robot.urdf"))
    old.fit_runs([log("train")])
    new, rest = log("payload")[:1000], log("payload")[1000:]

    def error(model):
        return nmse(model.predict_run(rest), rest.positions_and_torques[1])

    yield show("UR10e, 10 s of a payload", old, [new], copy.deepcopy(old).fit_runs([new]), error)


def plants():
    for name in "emps", "tanks":
        train, test = (
            np.hsplit(np.loadtxt(sets.path(f"{name}/{part}"), delimiter=",", skiprows=1)[:, -2:], 2)
            for part in ("train", "test")
        )
        old = edgeelm.NARX(1).fit(*train)

        def error(model, test=test):
            return nmse(held_out_outputs(model, [test]), test[1])

        yield show(f"{name}, its own training run again", old, [train], old, error)


def main():
    print("| Frozen nMSE | Old | Afresh | Transfer | Gain on afresh | Case | CPU |")
    for robot, with_file in ("arm6", True), ("arm6", False), ("arm7", True):
        list(simulated(robot, with_file))
    list(payload())
    list(plants())
