"""`ServoModel` on real logs: the share of tracking error left unexplained, and the XL330's twin.

python benchmarks/servo_logs.py [twin]
"""

import os
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import mujoco
import numpy as np

from edgeelm import ServoModel
from edgeelm.logs import read_setpoints
from edgeelm.models.motion.stamps import runs_between_restarts
from edgeelm_export import export_twin

DATA = Path(os.environ["EDGEELM_DATA"])
PENDULUM = """<mujoco><worldbody><body><joint name="joint1" axis="0 1 0"/>
<inertial pos="0 0 -0.1" mass="0.49" diaginertia="1e-5 1e-5 1e-5"/></body></worldbody></mujoco>"""


def runs_of(path):
    log = read_setpoints(path)
    return [(log.t[run], log.q[run], log.target_q[run]) for run in runs_between_restarts(log.t)]


def joined(runs):
    return [np.concatenate(column) for column in zip(*runs, strict=True)]


def lag_and_friction(train, test):
    """Least squares for each joint on its speed, the sign of that, and a constant."""

    def terms(t, q):
        qd = np.gradient(np.convolve(np.pad(q, 2, "edge"), np.ones(5) / 5, "valid"), t)
        return np.column_stack([qd, np.tanh(qd / (0.05 * qd.std() + 1e-9)), np.ones(len(t))])

    t, q, _ = test
    setpoints = q.copy()
    for j in range(q.shape[1]):
        rows = np.vstack([terms(t, q[:, j]) for t, q, _ in train])
        errors = np.concatenate([target[:, j] - q[:, j] for _, q, target in train])
        setpoints[:, j] += terms(t, q[:, j]) @ np.linalg.lstsq(rows, errors)[0]
    return setpoints


def unexplained(name, train, test, robot=None):
    t, q, target_q = test
    model = ServoModel(q.shape[1], robot).fit(*joined(train))
    guesses = lag_and_friction(train, test), model.predict(t, q)
    shares = (np.linalg.norm(guess - target_q) / np.linalg.norm(q - target_q) for guess in guesses)
    print(f"| {name} |", " | ".join(f"{share:.3f}" for share in shares), f"| {model.delay:.3f} |")
    return model


def replayed(model, run):
    """Positions in stock MuJoCo, with each setpoint held until the next."""
    (t, q, target_q), data = run, mujoco.MjData(model)
    data.qpos[:], path = q[0], []
    for now, setpoint in zip(t - t[0], target_q, strict=True):
        while data.time < now - model.opt.timestep / 2:
            mujoco.mj_step(model, data)
        path.append(data.qpos.copy())
        data.ctrl[:] = setpoint
    return np.array(path)


def by_sysid(train):
    """`mujoco.sysid` on the same five values, from a likely start, with the same sticking."""
    from mujoco import sysid

    spec = mujoco.MjSpec.from_string(PENDULUM)
    spec.joints[0].solimp_friction[:2] = 0.99, 0.999
    servo = spec.add_actuator(name="servo", target="joint1", trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.nsample, servo.interp, servo.delay = 64, 1, 0.01
    sensor = {"type": mujoco.mjtSensor.mjSENS_JOINTPOS, "objtype": mujoco.mjtObj.mjOBJ_JOINT}
    spec.add_sensor(name="joint1", objname="joint1", **sensor)
    setters = {
        "kp": (0.2, lambda spec, x: spec.actuators[0].set_to_position(x)),
        "delay": (0.01, lambda spec, x: setattr(spec.actuators[0], "delay", x)),
        "armature": (0.002, lambda spec, x: setattr(spec.joints[0], "armature", x)),
        "damping": (0.03, lambda spec, x: setattr(spec.joints[0], "damping", [x, 0, 0])),
        "frictionloss": (0.03, lambda spec, x: setattr(spec.joints[0], "frictionloss", x)),
    }
    unknowns = sysid.ParameterDict()
    for name, (start, put) in setters.items():
        put(spec, start)

        def modify(spec, parameter, put=put):
            put(spec, parameter.value[0])

        unknowns.add(sysid.Parameter(name, start, start / 100, 10 * start, modifier=modify))
    model = spec.compile()
    sequences = sysid.ModelSequences(
        "xl330",
        spec,
        [str(number) for number in range(len(train))],
        [sysid.create_initial_state(model, q[0], 0 * q[0]) for _, q, _ in train],
        [sysid.TimeSeries(t - t[0], target_q) for t, _, target_q in train],
        [sysid.TimeSeries.from_names(t - t[0], q, model) for t, q, _ in train],
    )
    residual = sysid.build_residual_fn(models_sequences=[sequences], n_threads=1)
    with redirect_stdout(None):
        found, _ = sysid.optimize(unknowns, residual, "scipy_parallel_fd", x_scale="jac")
    return sysid.apply_param_modifiers(found, spec.copy())


def twins(train, test, folder):
    (robot := folder / "pendulum.xml").write_text(PENDULUM)
    model = unexplained("XL330, with a robot file", train, test, robot)

    def ours():
        return mujoco.MjModel.from_xml_path(str(export_twin(model, folder / "twin").path))

    for name, make in ("edgeelm's twin", ours), ("mujoco.sysid", lambda: by_sysid(train)):
        start = time.process_time()
        twin, seconds = make(), time.process_time() - start
        errors = (np.vstack([replayed(twin, r) - r[1] for r in runs]) for runs in (train, [test]))
        learned, tested = (1e3 * np.sqrt((error**2).mean()) for error in errors)
        print(f"{name}: {tested:.1f} mrad on the test, {learned:.1f} in training, {seconds:.1f} s")


def main():
    xl330 = (
        runs_of(DATA / "xl330_setpoints/train.csv.gz"),
        *runs_of(DATA / "xl330_setpoints/test.csv.gz"),
    )
    print("| log | lag and friction | edgeelm | delay [s] |\n|---|---|---|---|")
    if "twin" not in sys.argv:
        *train, test = runs_of(DATA / "so101/lerobot")
        unexplained("SO-101", train, test)
        unexplained("SO-101, with its robot file", train, test, DATA / "so101/robot.xml")
        unexplained("XL330", *xl330)
    with tempfile.TemporaryDirectory() as folder:
        twins(*xl330, Path(folder))


if __name__ == "__main__":
    main()
