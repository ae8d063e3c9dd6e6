"""The setpoints that make a position-controlled arm follow a motion, learned from its own."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.kernels.runtime.compiler import bind
from edgeelm.kernels.runtime.objects import bind_buffers, copy_three
from edgeelm.kernels.servo import step as kernels
from edgeelm.kernels.servo.core import ServoCore
from edgeelm.models import checks
from edgeelm.models.arm.input_buffers import stage_time
from edgeelm.models.arm.model import ArmModel, Progress
from edgeelm.models.arm.recording import CheckedLog, check_seconds
from edgeelm.models.base import Signal, rebuild
from edgeelm.models.checks import stage
from edgeelm.models.servo import units
from edgeelm.models.servo.fitting import fit_servos, play_along
from edgeelm.models.servo.runs import Runs
from edgeelm.models.servo.status import ServoStatus
from edgeelm.robot.chain import Chain


class ServoModel(ServoStatus):
    """Sag, lag, deadband and backlash of position servos, from positions and setpoints alone.

    It holds an `ArmModel`, whose torque is the servos' stiffness times their error. Positions,
    setpoints and `limit` are all in one `unit`. One model serves one thread at a time.

    Args:
        n_joints: How many joints there are.
        robot: A URDF or MJCF file. Its masses give the stiffness in Nm/rad, and a twin.
        joint_names: Picks joints from the robot file, and names them in logs.
        unit: "rad", "deg", "count" (4096 a turn) or LeRobot's "normalised". By default it is told
            from the size of the first positions.
        limit: The largest correction, as one number or one for each joint. By default it is 1.5
            times the largest that the arm has needed.
        memory, grow, seed: As for `ArmModel`.
    """

    def __init__(
        self,
        n_joints: int,
        robot: str | os.PathLike[str] | Chain | None = None,
        *,
        joint_names: Sequence[str] | None = None,
        unit: str | None = None,
        limit: ArrayLike | None = None,
        memory: float | None = 60.0,
        grow: bool = True,
        seed: int = 0,
    ) -> None:
        self._settings: dict[str, Any] = {"memory": memory, "grow": bool(grow), "seed": seed}
        arm = ArmModel(n_joints, robot, joint_names=joint_names, **self._settings)
        self.n_joints, self.joint_names = arm.n_joints, arm.joint_names
        self._robot, self._given_unit = arm._refit_scheduler.robot, units.checked(unit)
        self._limit = None if limit is None else checks.per_joint("limit", limit, self.n_joints)
        self.reset()

    def reset(self) -> "ServoModel":
        """Forget every sample."""
        self._adopt(ServoCore((arm := self._new_arm(masses=False)).core), arm, self._given_unit)
        self.held_out_share = self.excerpt = None
        return self

    def _new_arm(self, masses: bool) -> ArmModel:
        """A robot file's masses are of no use until the stiffness is known."""
        robot = self._robot
        if robot is not None and not masses:
            robot = replace(robot, inertia=None, drives=None)
        return ArmModel(self.n_joints, robot, joint_names=self.joint_names, **self._settings)

    def _adopt(self, core: ServoCore, arm: ArmModel, unit: str | None) -> None:
        self.core, self.arm, n = core, arm, self.n_joints
        arm._input_buffers.expect(False, False, False)
        self._q, self._target_q = core.sample[:-1].reshape(2, n)
        self._time: Any = core.sample[-1:].data
        self._wanted = tuple(core.wanted.reshape(3, n))
        self._copy_measured = bind_buffers(copy_three, (), (self._q, *[self._target_q] * 2))
        self._copy_wanted = bind_buffers(copy_three, (), self._wanted)
        self._step, self._setpoint = bind(kernels.step, core), bind(kernels.setpoint, core)
        self._use(unit)

    def _use(self, unit: str | None) -> None:
        self.unit, scale = unit, units.UNITS[unit or "rad"]
        for j, joint in enumerate(self.core.joints):
            joint.scale, joint.zero = scale, units.zero_of(unit or "rad")
            joint.limit = 0.0 if self._limit is None else scale * self._limit[j]
        numbers, name = range(1, self.n_joints + 1), unit or ""
        self.inputs = tuple(
            Signal(f"{kind}{j}", name and name + per)
            for kind, per in (("q", ""), ("qd", "/s"), ("qdd", "/s^2"))
            for j in numbers
        )
        self.outputs = tuple(Signal(f"target_q{j}", name) for j in numbers)

    def step(self, t: float, q: Any, target_q: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """Learn from a measured position and the setpoint sent with it. Never compiles.

        Returns the setpoint that the model would have expected. A bad sample is counted in
        `skipped`, and the last result is returned again.
        """
        stage_time(self._time, t)
        if not self._copy_measured(q, target_q, target_q):
            stage("q", self._q, q)
            stage("target_q", self._target_q, target_q)
        if self.unit is None and (np.abs(self._q) < 1e6).all():
            self._use(units.likely_unit(self._q[None]))
        if self._step():
            self.arm._refit_scheduler.poll()
        return checks.deliver(self.core.explained, out)

    def setpoint(self, q: Any, qd: Any, qdd: Any, *, out: np.ndarray | None = None) -> np.ndarray:
        """What to send now, so that the arm follows this motion. Never compiles, blocks or learns.

        Call it once a tick, along the path in order, at the rate of the samples that were learned.
        It is `q` itself until the model has earned trust. For non-finite motion the last setpoint
        is returned again. Tables of (rows, n_joints) are taken row by row.
        """
        if getattr(q, "ndim", 1) == 2:
            q = checks.table("q", q, n := self.n_joints)
            qd, qdd = checks.table("qd", qd, n, len(q)), checks.table("qdd", qdd, n, len(q))
            rows = np.reshape(
                [self.setpoint(*row) for row in zip(q, qd, qdd, strict=True)], q.shape
            )
            return rows if out is None else checks.deliver(rows, out)
        if not self._copy_wanted(q, qd, qdd):
            stage("q", self._wanted[0], q)
            stage("qd", self._wanted[1], qd)
            stage("qdd", self._wanted[2], qdd)
        self._setpoint()
        return checks.deliver(self.core.setpoint, out)

    def predict(self, t: ArrayLike, q: ArrayLike) -> np.ndarray:
        """Frozen (rows, n_joints) setpoints for a whole path. Unreadable rows give NaN.

        It looks ahead along the path, where `setpoint` has to extrapolate, and is not limited.
        """
        t, q, _ = self._checked(t, q, None)
        scale, zero = self.core.joints[0].scale, self.core.joints[0].zero
        runs, result = Runs(t, scale * q + zero), np.full(q.shape, np.nan)
        torque = self.arm.predict_run(CheckedLog(self.n_joints, runs.t, runs.q, None))
        acting = runs.q + torque / self.each("stiffness") + play_along(self.core, runs)
        result[runs.rows] = (runs.later(acting, self.core.delay) - zero) / scale
        return result

    def fit(
        self, t: ArrayLike, q: ArrayLike, target_q: ArrayLike, *, progress: Progress = None
    ) -> "ServoModel":
        """Learn from nothing on a whole log of (rows, n_joints) arrays. `t` restarts at each run.

        `progress` is called with the share done.
        """
        t, q, target_q = self._checked(t, q, target_q)
        unit = self._given_unit or units.likely_unit(q)
        scale, zero = units.UNITS[unit], units.zero_of(unit)
        runs = Runs(t, scale * q + zero, scale * target_q + zero)
        core, arm, self.held_out_share = fit_servos(runs, self._new_arm, progress)
        arm.core.unreadable += len(q) - len(runs.rows)
        arm.core.rows_seen += len(q) - len(runs.rows)
        self._adopt(core, arm, unit)
        self.excerpt = runs.excerpt()
        return self

    def partial_fit(self, t: ArrayLike, q: ArrayLike, target_q: ArrayLike) -> "ServoModel":
        """`step` through rows."""
        if self.frozen:
            raise InputError("this model is frozen; call unfreeze() before partial_fit()")
        t, q, target_q = self._checked(t, q, target_q)
        if self.unit is None and len(q):
            self._use(units.likely_unit(q))
        for row in zip(t, q, target_q, strict=True):
            self.step(*row)
        return self

    def _checked(self, t: Any, q: Any, target_q: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        q = checks.table("q", q, self.n_joints).astype(float)
        t = checks.table("t", t, 1, len(q))[:, 0].astype(float)
        check_seconds(t, must_derive=True)
        if target_q is not None:
            target_q = checks.table("target_q", target_q, self.n_joints, len(q)).astype(float)
        return t, q, target_q

    def freeze(self) -> "ServoModel":
        """Stop learning: `step` then only flags contacts, and keeps the trust up to date."""
        self.arm.freeze()
        return self

    def unfreeze(self) -> "ServoModel":
        """Learn again."""
        self.arm.unfreeze()
        return self

    def _dump(self) -> dict[str, Any]:
        return {
            "arm": self.arm.snapshot(),
            "robot": self._robot and vars(self._robot).copy(),
            "settings": self._settings,
            "unit": self.unit,
            "given_unit": self._given_unit,
            "limit": self._limit,
            "held_out_share": self.held_out_share,
            "excerpt": self.excerpt,
            "state": self.core.state(),
        }

    def _restore(self, content: dict[str, Any]) -> None:
        arm = rebuild({**content["arm"], "kind": "ArmModel"})
        self.n_joints, self.joint_names = arm.n_joints, arm.joint_names
        self._robot, self._settings = Chain.from_dict(content["robot"]), content["settings"]
        self._given_unit, self._limit = units.checked(content["given_unit"]), content["limit"]
        self.held_out_share, self.excerpt = content["held_out_share"], content["excerpt"]
        self._adopt(ServoCore(arm.core), arm, units.checked(content["unit"]))
        self.core.restore(content["state"])
