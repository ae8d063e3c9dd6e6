"""A robot arm's inverse dynamics, learned from its own motion."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.kernels.arm import step as kernels
from edgeelm.kernels.arm.core import ArmCore, Track
from edgeelm.kernels.arm.residual_statistics import EXPERIENCED
from edgeelm.kernels.runtime.compiler import bind
from edgeelm.models import checks
from edgeelm.models.arm.batch_fit import fit_sound_rows
from edgeelm.models.arm.dynamics import MOST_SEARCHED_JOINTS, Dynamics
from edgeelm.models.arm.faulty_stretches import Timeline, describe
from edgeelm.models.arm.input_buffers import InputBuffers
from edgeelm.models.arm.packing import pack
from edgeelm.models.arm.recording import CheckedLog
from edgeelm.models.arm.refit_scheduler import RefitScheduler
from edgeelm.models.arm.simulation import ArmSimulation
from edgeelm.models.base import Signal
from edgeelm.robot.chain import Chain
from edgeelm.robot.urdf_mjcf import read_chain

MAX_JOINTS = 32
Progress = Callable[[float], object] | None


class ArmModel(ArmSimulation):
    """Joint torques as a function of motion: rigid body, friction, and nodes grown from the data.

    All quantities are SI, with one value for each joint from the base outwards. One model serves
    one thread at a time.

    Args:
        n_joints: How many joints there are.
        robot: A URDF or MJCF file; kinematics are enough, and its masses are the prior. Without
            it kinematics are found from the data, and a payload is adapted to but not weighed.
        joint_names: Picks joints from the robot file, and names them in logs.
        memory: Roughly how many seconds the online weights remember. None forgets nothing.
        grow: Whether `step` grows new nodes in the background.
        dtype: "float64" or "float32", for the network and its covariance.
        seed: Chooses the candidate nodes.
        sensitivity: The least force at the tool that counts as a contact [N]; it needs `robot`.
            By default, whatever stands out from the model's usual error does.
    """

    left_off_boards: tuple[str, ...] = ()  # what `edgeelm_export.shrink` found no room for in C

    def __init__(
        self,
        n_joints: int,
        robot: str | os.PathLike[str] | Chain | None = None,
        *,
        joint_names: Sequence[str] | None = None,
        memory: float | None = 60.0,
        grow: bool = True,
        dtype: Any = "float64",
        seed: int = 0,
        sensitivity: float | None = None,
    ) -> None:
        n = checks.count("n_joints", n_joints, MAX_JOINTS)
        names = tuple(map(str, joint_names or range(1, n + 1)))
        if len(set(names)) != n or len(names) != n:
            raise InputError(f"joint_names must hold {n} different names, not {list(names)}")
        chain = robot if robot is None or isinstance(robot, Chain) else read_chain(robot, names)
        if chain is not None and set(chain.names) == set(names) and chain.names != names:
            raise InputError(f"give the joints from the base outwards: {', '.join(chain.names)}")
        self.joint_names = names
        self._start(Dynamics.untrained(n, chain), chain, memory, dtype, seed, bool(grow))
        sliding = np.zeros(n, bool) if chain is None else chain.prismatic
        lengths = ["m" if slides else "rad" for slides in sliding]
        self.inputs = tuple(
            Signal(f"{kind}{j + 1}", lengths[j] + per)
            for kind, per in (("q", ""), ("qd", "/s"), ("qdd", "/s^2"))
            for j in range(n)
        )
        self.outputs = tuple(Signal(f"tau{j + 1}", "N" if sliding[j] else "Nm") for j in range(n))
        self.sensitivity = sensitivity

    def _start(
        self,
        dynamics: Dynamics,
        robot: Chain | None,
        memory: Any,
        dtype: Any,
        seed: int,
        online: bool,
    ) -> None:
        self.n_joints = n = dynamics.network.n_outputs
        self._memory = None if memory is None else checks.positive("memory", memory)
        packed = pack(dynamics, checks.precision(dtype))
        inferred = robot is None and n <= MOST_SEARCHED_JOINTS
        knows_tool = robot is not None and robot.tip is not None and bool(robot.tip.any())
        self.core = core = ArmCore(
            packed, self._memory or math.inf, n if inferred else 1, knows_tool
        )
        seed = checks.count("seed", seed, 2**64, least=0)
        self._refit_scheduler = RefitScheduler(
            core, dynamics, online=online, robot=robot, seed=seed
        )
        self._input_buffers = InputBuffers(core, self._refit_scheduler.forget_masses)
        self.left_out, self._predicted = (), core.measured.torque
        self._step, self._torque = bind(kernels.step, core), bind(kernels.torque, core)
        self._estimate_wrench = bind(kernels.estimate_wrench, core)

    def step(
        self,
        t: float,
        q: Any,
        tau: Any,
        qd: Any = None,
        qdd: Any = None,
        *,
        prior: Any = None,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """Predict the torque of measured motion, then learn from it. Never compiles.

        A bad sample is counted in `skipped`, and the last prediction is returned again. The call
        waits for background growth only when samples come at over twice the pace of `t`, so that
        a fast replay learns what the live stream would.

        Args:
            t: Time of the sample [s]. It may jitter, skip and restart.
            q, tau: Measured positions and torques.
            qd, qdd: Speeds and accelerations; derived from the latest samples if left out.
            prior: Your own model's torque for this sample. Only the rest is then learned.
            out: Receives the prediction. Without it, a new array is returned.
        """
        self._input_buffers.measured(t, q, tau, qd, qdd, prior)
        if self._step():
            self._refit_scheduler.poll()
        return self._predicted.copy() if out is None else checks.deliver(self._predicted, out)

    def torque(
        self, q: Any, qd: Any, qdd: Any, *, prior: Any = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Feed-forward torque for desired motion. Never compiles, blocks or learns.

        Call it along the path in order: friction depends on how a pose was reached. That state
        is apart from `step`'s. For non-finite motion the last torque is returned again. Tables
        of (rows, n_joints) are passed on to `predict`.

        The result goes no further than twice the largest torque that each joint has been seen to
        need, or than `prior`. `predict` has no such bound.
        """
        if getattr(q, "ndim", 1) == 2:
            torques = self.predict(None, q, qd, qdd, prior=prior)
            return torques if out is None else checks.deliver(torques, out)
        self._input_buffers.desired(q, qd, qdd, prior)
        self._torque()
        return checks.deliver(self.core.desired.torque, out)

    def predict(
        self,
        t: ArrayLike | None,
        q: ArrayLike,
        qd: ArrayLike | None = None,
        qdd: ArrayLike | None = None,
        *,
        prior: ArrayLike | None = None,
    ) -> np.ndarray:
        """Frozen (rows, n_joints) torques along a log. Rows with non-finite motion give NaN.

        Missing derivatives come from a window centred on each row. `t` may be None if none are
        missing.
        """
        return self.predict_run(CheckedLog(self.n_joints, t, q, None, qd, qdd, prior).screened())

    def predict_run(self, log: CheckedLog, live: bool = False) -> np.ndarray:
        """`predict` on a checked log, whose torques are not read; or, `live`, as `step` would."""
        self._input_buffers.check_prior(log.given[2])
        track = Track(self.n_joints, self.core.n_signals)
        result = np.full((len(log), self.n_joints), np.nan)
        for where, rows in (log.live if live else log.completed)(self.core.window):
            kernels.predict_rows(self.core, track, rows, result[where])
        return result if live else log.later(result, self.delay)

    def fit(
        self,
        t: ArrayLike | None,
        q: ArrayLike,
        tau: ArrayLike,
        qd: ArrayLike | None = None,
        qdd: ArrayLike | None = None,
        *,
        prior: ArrayLike | None = None,
        progress: Progress = None,
    ) -> "ArmModel":
        """Learn from nothing on a whole log of (rows, n_joints) arrays, all of it weighing alike.

        Stretches that the rest of the log contradicts are left out, with a warning, and listed in
        `left_out`. `progress` is called with the share done.
        """
        from edgeelm.models.arm.turns import warn_of_turns  # which loads SciPy

        log = CheckedLog(self.n_joints, t, q, tau, qd, qdd, prior).screened()
        warn_of_turns(self.fit_runs([log], progress), log)
        return self

    def fit_runs(
        self, logs: Iterable[CheckedLog], progress: Progress = None, *, all_rows: bool = False
    ) -> "ArmModel":
        """`fit` on several logs, taken one at a time. `all_rows` keeps what looks like a fault."""
        fresh = self._blank()  # a refused log, or Ctrl-C, leaves this model as it was
        timeline = Timeline()
        for log in logs:
            fresh._feed(log, online=False, progress=None, timeline=timeline)
            fresh.core.window.count, timeline.log = 0, timeline.log + 1
        stretches = timeline.stretches(
            *fit_sound_rows(fresh.core, fresh._refit_scheduler, progress, all_rows)
        )
        if stretches:
            logging.getLogger("edgeelm").warning(describe(stretches, timeline.log > 1))
        fresh.left_out = tuple(stretches)
        vars(self).update(vars(fresh))
        return self

    def partial_fit(
        self,
        t: ArrayLike | None,
        q: ArrayLike,
        tau: ArrayLike,
        qd: ArrayLike | None = None,
        qdd: ArrayLike | None = None,
        *,
        prior: ArrayLike | None = None,
        out: np.ndarray | None = None,
        progress: Progress = None,
    ) -> "ArmModel":
        """`step` through rows at compiled speed. `out` receives what each step would return."""
        if self.frozen:
            raise InputError("this model is frozen; call unfreeze() before partial_fit()")
        log = CheckedLog(self.n_joints, t, q, tau, qd, qdd, prior)
        if not self.samples:
            log.check_time()
        if out is not None:
            checks.deliver(np.broadcast_to(0.0, (len(log), self.n_joints)), out)
        self._feed(log, online=True, progress=progress, out=out)
        return self

    def _feed(
        self,
        log: CheckedLog,
        online: bool,
        progress: Progress,
        out: np.ndarray | None = None,
        timeline: Timeline | None = None,
    ) -> None:
        if not (online and self.core.supervisor.statistics.experience >= EXPERIENCED):
            log.check_speeds()  # later, speeds that disagree are a fault to ride out
        self._input_buffers.expect(*log.given)
        for where, rows, _ in log.pieces():
            torques, done = np.empty((len(rows), self.n_joints)), 0
            while done < len(rows):
                end = (
                    len(rows)
                    if timeline is None
                    else done + timeline.mark(self.core.elapsed, rows[done:, -1])
                )
                if not online:
                    kernels.store_rows(self.core, rows[done:end])
                    done = end
                    continue
                taken, poll = kernels.step_rows(self.core, rows[done:end], torques[done:])
                done += taken
                if poll:
                    self._refit_scheduler.poll()
            if out is not None:
                out[where] = torques
            if progress is not None:
                progress(where.stop / len(log))

    def grow(self, progress: Progress = None) -> "ArmModel":
        """Grow now on all that is stored, as at the end of a stream. Blocks for a second or two."""
        if self.frozen:
            raise InputError("this model is frozen; call unfreeze() before grow()")
        self.settle()._refit_scheduler.refit_now(True, progress)
        return self

    def postpone_growth(self, decide: Callable[[bool], bool] | None) -> None:
        """Overrule whether a growth that is due is waited for, or put off by 50 ms.

        `decide` is told whether the growth is still running, and returns whether to put it off.
        The same answers on the same samples give the same model. None restores `step`'s own rule.
        """
        self._refit_scheduler.postpone(decide)

    def settle(self) -> "ArmModel":
        """End provisional learning now: keep it if it has explained the arm, and else undo it."""
        kernels.settle(self.core)
        return self

    def accept_change(self) -> "ArmModel":
        """Say that the lasting force now felt is part of the arm, such as a new cable or spring.

        It is learned from the next motion on. Without a contact or an alarm, nothing happens.
        """
        self.core.supervisor.diagnosis.unexplained = 2.0  # past any patience
        return self

    def freeze(self) -> "ArmModel":
        """Stop learning: `step` then only predicts, and flags contacts."""
        self.settle().core.frozen = True
        return self

    def unfreeze(self) -> "ArmModel":
        """Learn again."""
        self.core.frozen = False
        return self

    def _blank(self) -> "ArmModel":
        blank = object.__new__(type(self))
        vars(blank).update(vars(self))
        return blank.reset()

    def reset(self) -> "ArmModel":
        """Forget every sample."""
        scheduler = self._refit_scheduler
        dynamics, sensitivity = Dynamics.untrained(self.n_joints, scheduler.robot), self.sensitivity
        self._start(
            dynamics, scheduler.robot, self._memory, self.dtype, scheduler.seed, scheduler.online
        )
        self.core.supervisor.contact.sensitivity = sensitivity or 0.0
        return self

    def _dump(self) -> dict[str, Any]:
        return {
            "joint_names": self.joint_names,
            "uses_prior": self._input_buffers.uses_prior,
            "left_off_boards": self.left_off_boards,
            "memory": self._memory,
            "dtype": self.dtype,
            **self._refit_scheduler.dump(),
            "state": self.core.state(),
        }

    def _restore(self, content: dict[str, Any]) -> None:
        settings = {k: content[k] for k in ("memory", "dtype", "seed", "online")}
        robot = Chain.from_dict(content["robot"])
        self._start(Dynamics.from_dict(content["dynamics"]), robot, **settings)
        self.joint_names, self._input_buffers.uses_prior = (
            tuple(content["joint_names"]),
            content["uses_prior"],
        )
        self.inputs, self.outputs = (Signal(""),) * 3 * self.n_joints, (Signal(""),) * self.n_joints
        self.left_off_boards = tuple(map(str, content.get("left_off_boards", ())))
        new = tuple(content.get("new_state", ()))  # what an older file could not hold
        unsaved = {path: value for path, value in self.core.state().items() if path.startswith(new)}
        self.core.restore(unsaved | content["state"])
        self.core.expect_loads(self.core.payload.trial.scale)
        self._refit_scheduler.resume(content["job"])
