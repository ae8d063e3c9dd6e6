"""Position actuators for a twin, fitted so that MuJoCo replays the arm's logged setpoints.

The model's own values are only the start. It is an inverse, which cannot tell a delay from
damping as well as a replay can, and whose friction is richer than a simulator's.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import least_squares

from edgeelm.models.arm.twin import Twin
from edgeelm.models.servo import ServoModel
from edgeelm.robot.mjcf import mjcf_spec, strip_mjcf
from edgeelm.robot.twin.document import twin_document
from edgeelm.robot.urdf_mjcf import open_robot
from edgeelm.robot.xml_file import read_xml
from edgeelm.robot.xml_text import XmlText

_STICKING = 0.99, 0.999  # MuJoCo's default lets dry friction creep
_DELAY_UNIT, _PULL = 0.02, 1e-3  # [s]; and how firmly each value is held to its start
_ITERATIONS = 15


class Actuators(NamedTuple):
    """(n,) in the chain's order: `stiffness` [Nm/rad] and `delay` [s].

    `replay_error` is the RMS error of the positions on the model's own log [rad], if it kept one.
    """

    stiffness: np.ndarray
    delay: np.ndarray
    replay_error: np.ndarray | None = None


class Replay:
    """Plays setpoints on a copy of the twin that has only the driven joints."""

    def __init__(self, twin: Twin, excerpt: np.ndarray) -> None:
        import mujoco

        path = Path(twin.chain.source["path"] if twin.chain.source else "arm").with_suffix(".xml")
        content = twin_document(twin.chain, "mjcf", path.parent)
        tree = open_robot(path, content=content).joints
        self.names = [tree.names[joint] for joint in tree.numbers(twin.chain.names)]
        spec = mjcf_spec(read_xml(path, content), path)
        strip_mjcf(spec, masses=True)
        for joint in spec.joints:
            if joint.name not in self.names:
                spec.delete(joint)
        for name in self.names:
            spec.joint(name).solimp_friction[:2] = _STICKING
            spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_position(1.0)
        self.model = spec.compile()
        self._data = mujoco.MjData(self.model)
        self._dofs = [self.model.joint(name).dofadr[0] for name in self.names]
        self._runs, n = [], len(self.names)
        for run in np.split(excerpt, np.flatnonzero(excerpt[1:, 0] == 0) + 1):
            q, target_q = (twin.joints.motion(x, x, x)[0] for x in np.hsplit(run[:, 1:], [n]))
            self._runs += [(run[:, 0], q, target_q)] * (len(run) > 2)

    def errors(self, stiffness: np.ndarray, drives: np.ndarray, delay: np.ndarray) -> np.ndarray:
        """(rows, n) replayed less measured positions."""
        import mujoco
        from mujoco import rollout

        model, dofs, errors = self.model, self._dofs, []
        model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1] = stiffness, -stiffness
        model.dof_armature[dofs], model.dof_damping[dofs], model.dof_frictionloss[dofs] = drives.T
        mujoco.mj_setConst(model, self._data)
        for t, q, target_q in self._runs:
            steps = np.arange(0, t[-1], model.opt.timestep)
            # Held setpoints act as the line through them does half a period later.
            late = delay + t[-1] / (len(t) - 1) / 2
            ctrl = np.transpose(
                [np.interp(steps - d, t, x) for d, x in zip(late, target_q.T, strict=True)]
            )
            start = np.zeros(1 + 2 * model.nv)
            start[1:][dofs], start[1 + model.nv :][dofs] = q[0], (q[2] - q[0]) / max(t[2], 1e-6)
            path = rollout.rollout(model, self._data, start, ctrl)[0][0][:, 1:][:, dofs]
            after = steps + model.opt.timestep
            errors.append(np.transpose([np.interp(t, after, joint) for joint in path.T]) - q)
        return np.nan_to_num(np.vstack(errors)).clip(-10, 10)


def with_servos(model: ServoModel, twin: Twin) -> tuple[Twin, Actuators]:
    """The twin of `model.arm` with its drives refitted, and its actuators.

    Its links are the model's or the robot file's, whichever replay the log better.
    """
    twin, robot = twin._replace(offsets=0 * twin.offsets), model.arm.robot
    twins = [twin]
    if model.excerpt is not None and robot is not None and robot.inertia is not None:
        twins.append(twin._replace(chain=replace(twin.chain, inertia=robot.inertia)))
    fits = [_fitted(model, twin) for twin in twins]
    return min(fits, key=lambda fit: np.asarray(fit[1].replay_error).sum()) if fits[1:] else fits[0]


def _fitted(model: ServoModel, twin: Twin) -> tuple[Twin, Actuators]:
    stiffness = np.abs(twin.joints.torque(np.diag(model.each("stiffness")))).sum(axis=0)
    delay = np.full(
        len(stiffness), max(model.delay + model.arm.delay - model.arm.core.window.period / 2, 0)
    )
    if model.excerpt is None:
        return twin, Actuators(stiffness, delay)
    replay, n = Replay(twin, model.excerpt.astype(float)), len(stiffness)
    # Damping and rotor inertia start from no less than a servo's usual 20 ms of lag would give.
    drives = np.maximum(np.asarray(twin.chain.drives), np.outer(stiffness, [2e-4, 0.02, 1e-3]))

    def values(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x = x.reshape(n, 5)
        return stiffness * np.exp(x[:, 0]), drives * np.exp(x[:, 1:4]), _DELAY_UNIT * x[:, 4]

    start = np.column_stack([np.zeros((n, 4)), delay / _DELAY_UNIT + 0.1]).ravel()
    scale = np.linalg.norm(replay.errors(*values(start)), axis=0) + 1e-12

    def residuals(x: np.ndarray) -> np.ndarray:
        pulled = _PULL * (x - start).reshape(n, 5).T * [[30], [10], [1], [1], [1]]
        return np.vstack([replay.errors(*values(x)) / scale, pulled]).T

    def jacobian(x: np.ndarray) -> np.ndarray:
        """A joint hardly feels the others' values, so one replay nudges a value of every joint."""
        level = residuals(x)
        slopes = [(residuals(x + 0.02 * np.tile(one, n)) - level) / 0.02 for one in np.eye(5)]
        return block_diag(*np.stack(slopes, axis=2))

    bounds = np.tile([-3, -5, -5, -5, 0], n), np.tile([3, 5, 5, 5, np.inf], n)
    found = least_squares(
        lambda x: residuals(x).ravel(), start, jacobian, bounds, ftol=1e-3, max_nfev=_ITERATIONS
    )
    stiffness, drives, delay = (fitted := values(found.x))
    error = np.sqrt((replay.errors(*fitted) ** 2).mean(axis=0))
    return twin._replace(chain=replace(twin.chain, drives=drives)), Actuators(
        stiffness, delay, error
    )


def with_actuators(path: Path, content: bytes, twin: Twin, actuators: Actuators) -> bytes:
    """An MJCF with position actuators on the twin's joints, in place of any that they had."""
    import mujoco

    robot, text = open_robot(path, masses=True, content=content), XmlText(content)
    numbers = robot.joints.numbers(twin.chain.names)
    new: list[str] = []
    for number, stiffness, delay in zip(numbers, *actuators[:2], strict=True):
        joint = robot.model.joint(number)
        old = [a for a in text.root.iterfind("actuator/*") if a.get("joint") == joint.name]
        name = old[0].get("name", joint.name) if old else joint.name
        settings: dict[str, Any] = {"name": name, "joint": joint.name, "kp": f"{stiffness:.6g}"}
        settings |= {"kv": 0, "gear": 1, "ctrllimited": "false", "forcelimited": "false"}
        if robot.model.jnt_actfrclimited[number]:
            limits = " ".join(f"{force:.6g}" for force in robot.model.jnt_actfrcrange[number])
            settings |= {"forcelimited": "true", "forcerange": limits}
        # MuJoCo has had delays since version 3.5.
        if (steps := round(delay / robot.model.opt.timestep)) and hasattr(
            mujoco.MjsActuator, "delay"
        ):
            settings |= {"delay": f"{delay:.4g}", "nsample": steps + 2}
        line = f"<position {' '.join(f'{k}={quoteattr(str(v))}' for k, v in settings.items())}/>"
        for place, element in enumerate(old):
            text.replace(element, b"" if place else line.encode())
        new += [] if old else [f"  {line}"]
        for element in text.root.iterfind("worldbody//joint"):
            if element.get("name") == joint.name:
                text.set(element, solimpfriction=" ".join(map(str, _STICKING)))
    if new:
        text.put(text.root, None, "<actuator>", *new, "</actuator>")
    return text.edited()
