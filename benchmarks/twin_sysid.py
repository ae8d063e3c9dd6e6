"""`mujoco.sysid` on an arm's `vendor.xml`: whole inertias, armature, damping and friction."""

import time

import mujoco
import numpy as np
from arm_logs import DATA, read
from mujoco import sysid

from edgeelm_sim.replay import STEP, STEPS, in_mujoco, stretches

N_STRETCHES, MOST_SECONDS = 60, 600
PATIENCE, LEAST_GAIN = 5, 0.002  # converged when this many iterations gain less than this share


def torque_driven(path):
    spec = mujoco.MjSpec.from_file(str(path))
    for actuator in spec.actuators:
        spec.delete(actuator)
    for joint in spec.joints:
        drive = spec.add_actuator(
            name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT
        )
        drive.set_to_motor()
        sensor = {"type": mujoco.mjtSensor.mjSENS_JOINTPOS, "objtype": mujoco.mjtObj.mjOBJ_JOINT}
        spec.add_sensor(name=joint.name, objname=joint.name, **sensor)
    return spec


def parameters(spec, model, peak_torques):
    found = sysid.ParameterDict()
    for body in spec.bodies[1:]:
        wide = {"stretch_bound_mult": np.array([0.1, 10.0])}
        found.add(
            sysid.body_inertia_param(spec, model, body.name, sysid.InertiaType.Pseudo, **wide)
        )
    for joint, torque in zip(map(model.joint, range(model.njnt)), peak_torques, strict=True):
        # A geared arm's likely sizes. From the file's, which has no dry friction, it stalls.
        starts = {"armature": 0.05 * torque, "damping": 0.2 * torque, "frictionloss": 0.2 * torque}
        for key, start in starts.items():

            def modify(spec, parameter, name=joint.name, key=key):
                value, old = parameter.value[0], getattr(spec.joint(name), key)
                setattr(spec.joint(name), key, [value, *old[1:]] if np.ndim(old) else value)

            found.add(
                sysid.Parameter(f"{joint.name}_{key}", start, 1e-3, 10 * start, modifier=modify)
            )
    return found


def position_errors(_, predicted, measured, *__, state, **___):
    """In mrad, as they are scored. The default would divide each by the joint's mean position."""
    return (
        1e3 * (state[:, 1 : 1 + measured.data.shape[1]] - measured.data)[4::5],
        measured,
        measured,
    )


def sysid_history(arm):
    """After each iteration: CPU seconds so far, the cost, and the replay error on the test log."""
    spec, train = (
        torque_driven(DATA / arm / "vendor.xml"),
        stretches(read(arm, "train"), N_STRETCHES),
    )
    model, times = spec.compile(), STEP * np.arange(STEPS + 1)
    sequences = sysid.ModelSequences(
        arm,
        spec,
        [str(number) for number in range(N_STRETCHES)],
        [
            sysid.create_initial_state(model, *state)
            for state in zip(train.q, train.qd, strict=True)
        ],
        [sysid.TimeSeries(times, np.vstack([tau, tau[-1:]])) for tau in train.tau],
        [sysid.TimeSeries.from_names(times[1:], path, model) for path in train.path],
    )
    residual = sysid.build_residual_fn(
        models_sequences=[sequences],
        modify_residual=position_errors,
        resample_true=False,
        n_threads=1,
    )
    unknowns, visited = parameters(spec, model, np.abs(train.tau).max(axis=(0, 1))), []

    def watch(intermediate_result):
        seconds, cost = time.process_time() - start, float(intermediate_result.cost)
        visited.append((seconds, cost, intermediate_result.x.copy()))
        print(f"mujoco.sysid: {seconds:.0f} s, cost {cost:.5g}", flush=True)
        settled = len(visited) > PATIENCE and cost > (1 - LEAST_GAIN) * visited[-1 - PATIENCE][1]
        if settled or seconds > MOST_SECONDS:
            raise StopIteration

    def guarded(x, values):
        try:
            return residual(x, values)
        except ValueError:  # a trial step so bold that the simulation diverged
            return [np.full(train.path[:, 4::5].size, 1e6)], None, None

    # SciPy's trust region makes headway here, where the default optimiser's line search does not.
    start, settings = time.process_time(), {"callback": watch, "x_scale": "jac"}
    sysid.optimize(unknowns, guarded, "scipy_parallel_fd", verbose=False, **settings)
    tests, history = stretches(read(arm, "test")), []
    for seconds, cost, candidate in visited:
        unknowns.update_from_vector(candidate)
        fitted = sysid.apply_param_modifiers(unknowns, spec.copy())
        history.append((seconds, cost, tests.error(in_mujoco(fitted, tests))))
    return history
