"""A robot arm's inverse dynamics, learned from its own motion."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.features.arm.dynamics import Dynamics
from edgeelm.features.chain import Chain
from edgeelm.features.robot_file import read_chain
from edgeelm.kernels import arm as kernels
from edgeelm.kernels.compiler import bind
from edgeelm.models import checks
from edgeelm.models.arm.brain import pack
from edgeelm.models.arm.grower import FEWEST_ROWS, Grower
from edgeelm.models.arm.jobs import MOST_INFERRED_JOINTS
from edgeelm.models.arm.recording import Recording
from edgeelm.models.base import Model, Signal

MAX_JOINTS = 32
Progress = Callable[[float], object] | None


class Payload(NamedTuple):
    """Mass added to the last link [kg], and its centre in that link's frame [m]."""

    mass: float
    centre: np.ndarray


class Contact(NamedTuple):
    """The joint that felt a contact most at its start, from 0, and when, on the samples' clock."""

    joint: int
    time: float


class ArmModel(Model):
    """Joint torques as a function of motion: rigid body, friction, and nodes grown from the data.

    All quantities are SI, with one value for each joint from the base outwards. One model serves
    one thread at a time.

    Args:
        n_joints: How many joints there are.
        robot: A URDF or MJCF file; kinematics are enough. Without it they are found from the
            data, and a payload is adapted to but not weighed.
        joint_names: Picks joints from the robot file, and names them in logs.
        memory: Roughly how many seconds the online weights remember. None forgets nothing.
        grow: Whether `step` grows new nodes in the background.
        dtype: "float64" or "float32", for the network and its covariance.
        seed: Chooses the candidate nodes.
    """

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
    ) -> None:
        n = checks.count("n_joints", n_joints, MAX_JOINTS)
        names = tuple(map(str, joint_names or range(1, n + 1)))
        if len(set(names)) != n or len(names) != n:
            raise InputError(f"joint_names must hold {n} different names, not {list(names)}")
        chain = robot if robot is None or isinstance(robot, Chain) else read_chain(robot, names)
        if chain is not None and set(chain.names) == set(names) and chain.names != names:
            raise InputError(f"give the joints from the base outwards: {', '.join(chain.names)}")
        self.joint_names = names
        self._uses_prior: bool | None = None
        settings = {"online": bool(grow), "has_robot": chain is not None}
        self._start(Dynamics.untrained(n, chain), memory, dtype, seed=seed, **settings)
        sliding = np.zeros(n, bool) if chain is None else chain.prismatic
        lengths = ["m" if slides else "rad" for slides in sliding]
        self.inputs = tuple(
            Signal(f"{kind}{j + 1}", lengths[j] + per)
            for kind, per in (("q", ""), ("qd", "/s"), ("qdd", "/s^2"))
            for j in range(n)
        )
        self.outputs = tuple(Signal(f"tau{j + 1}", "N" if sliding[j] else "Nm") for j in range(n))

    def _start(self, dynamics: Dynamics, memory: Any, dtype: Any, seed: int, **growth: Any) -> None:
        self.n_joints = n = dynamics.network.n_outputs
        self._memory = None if memory is None else checks.positive("memory", memory)
        brain = pack(dynamics, checks.precision(dtype))
        inferred = not growth["has_robot"] and n <= MOST_INFERRED_JOINTS
        self.core = core = kernels.Arm(brain, self._memory or math.inf, n if inferred else 1)
        seed = checks.count("seed", seed, 2**64, least=0)
        self._grower = Grower(core, dynamics, seed=seed, **growth)
        self._q, self._qd, self._qdd, self._tau, self._prior = core.sample[:-1].reshape(5, n)
        self._time: Any = core.sample[-1:].data
        self._wanted = tuple(core.wanted[:-1].reshape(5, n))
        self._given: tuple[bool, bool, bool] | None = None
        self._step, self._torque = bind(kernels.step, core, True), bind(kernels.torque, core)

    def _expect(self, has_speed: bool, has_acceleration: bool, has_prior: bool) -> None:
        """Note which signals come with the samples; a change starts the derivatives afresh."""
        self._check_prior(has_prior)
        self._uses_prior, self._given = has_prior, (has_speed, has_acceleration, has_prior)
        window = self.core.window
        if (window.has_speed, window.has_acceleration) != (has_speed, has_acceleration):
            window.has_speed, window.has_acceleration = has_speed, has_acceleration
            window.count = window.fits = 0
        self.core.sample[...] = 0.0

    def _check_prior(self, has_prior: bool) -> None:
        if self._uses_prior not in (None, has_prior):
            raise InputError(
                "this model learned what is left over a prior torque, so it always needs that prior"
                if self._uses_prior
                else "this model learned the whole torque, so it takes no prior"
            )

    def _stage(self, name: str, target: np.ndarray, values: Any) -> None:
        try:
            if len(values) != self.n_joints:
                raise ValueError
            target[...] = values
        except (TypeError, ValueError):
            target[...] = checks.vector(name, values, self.n_joints)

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
        given = qd is not None, qdd is not None, prior is not None
        if given != self._given:
            self._expect(*given)
        try:
            self._time[0] = t
        except (TypeError, ValueError):
            self._time[0] = float(checks.vector("t", t, 1)[0])
        self._stage("q", self._q, q)
        self._stage("tau", self._tau, tau)
        if qd is not None:
            self._stage("qd", self._qd, qd)
        if qdd is not None:
            self._stage("qdd", self._qdd, qdd)
        if prior is not None:
            self._stage("prior", self._prior, prior)
        if self._step():
            self._grower.tend()
        return checks.deliver(self.core.measured.torque, out)

    def torque(
        self, q: Any, qd: Any, qdd: Any, *, prior: Any = None, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Feed-forward torque for desired motion. Never compiles, blocks or learns.

        Call it along the path in order: friction depends on how a pose was reached. That state
        is apart from `step`'s. For non-finite motion the last torque is returned again. Tables
        of (rows, n_joints) are passed on to `predict`.
        """
        if getattr(q, "ndim", 1) == 2:
            torques = self.predict(None, q, qd, qdd, prior=prior)
            return torques if out is None else checks.deliver(torques, out)
        self._want(q, qd, qdd, prior)
        self._torque()
        return checks.deliver(self.core.desired.torque, out)

    def _want(self, q: Any, qd: Any, qdd: Any, prior: Any) -> None:
        if (prior is not None) != self._uses_prior:
            self._check_prior(prior is not None)
        self._stage("q", self._wanted[0], q)
        self._stage("qd", self._wanted[1], qd)
        self._stage("qdd", self._wanted[2], qdd)
        if prior is not None:
            self._stage("prior", self._wanted[4], prior)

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
        return self.predict_run(Recording(self.n_joints, t, q, None, qd, qdd, prior))

    def predict_run(self, log: Recording) -> np.ndarray:
        """`predict` on a checked log, whose torques are not read."""
        self._check_prior(log.given[2])
        track = kernels.Track(self.n_joints, self.core.n_signals)
        result = np.full((len(log), self.n_joints), np.nan)
        for where, rows in log.completed(self.core.window):
            kernels.predict_rows(self.core, track, rows, result[where])
        return result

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

        `progress` is called with the share done.
        """
        return self.fit_runs([Recording(self.n_joints, t, q, tau, qd, qdd, prior)], progress)

    def fit_runs(self, logs: Iterable[Recording], progress: Progress = None) -> "ArmModel":
        """`fit` on several logs, which are taken one at a time."""
        self.reset()
        for log in logs:
            self._feed(log, online=False, progress=None)
            self.core.window.count = 0
        if self.core.store.count < FEWEST_ROWS:
            raise InputError(
                f"there is too little to learn from: {self.samples} usable rows over "
                f"{self.core.elapsed:.2g} s. Record at least a few seconds of motion."
            )
        self._grower.grow_now(False, progress)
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
        log = Recording(self.n_joints, t, q, tau, qd, qdd, prior)
        if out is not None:
            checks.deliver(np.broadcast_to(0.0, (len(log), self.n_joints)), out)
        self._feed(log, online=True, progress=progress, out=out)
        return self

    def _feed(
        self, log: Recording, online: bool, progress: Progress, out: np.ndarray | None = None
    ) -> None:
        self._expect(*log.given)
        for where, rows, _ in log.pieces():
            torques, done = np.empty((len(rows), self.n_joints)), 0
            while done < len(rows):
                taken, tend = kernels.step_rows(self.core, rows[done:], online, torques[done:])
                done += taken
                if tend:
                    self._grower.tend()
            if out is not None:
                out[where] = torques
            if progress is not None:
                progress(where.stop / len(log))

    def grow(self, progress: Progress = None) -> "ArmModel":
        """Grow now on all that is stored, as at the end of a stream. Blocks for a second or two."""
        if self.frozen:
            raise InputError("this model is frozen; call unfreeze() before grow()")
        self._grower.grow_now(True, progress)
        return self

    def postpone_growth(self, decide: Callable[[bool], bool] | None) -> None:
        """Overrule whether a growth that is due is waited for, or put off by 50 ms.

        `decide` is told whether the growth is still running, and returns whether to put it off.
        The same answers on the same samples give the same model. None restores `step`'s own rule.
        """
        self._grower.postpone = decide

    def freeze(self) -> "ArmModel":
        """Stop learning: `step` then only predicts, and flags contacts."""
        self.core.frozen = True
        return self

    def unfreeze(self) -> "ArmModel":
        """Learn again."""
        self.core.frozen = False
        return self

    def reset(self) -> "ArmModel":
        """Forget every sample."""
        grower, self._uses_prior = self._grower, None
        dynamics = Dynamics.untrained(
            self.n_joints, self.dynamics.chain if self.has_robot else None
        )
        settings = {"online": grower.online, "has_robot": grower.has_robot}
        self._start(dynamics, self._memory, self.dtype, grower.seed, **settings)
        return self

    @property
    def payload(self) -> Payload | None:
        """What has been added to the tool since the arm was learned; None without a robot file."""
        chain = self.dynamics.chain
        if chain is None or not self.has_robot:
            return None
        mass, *moment = self.core.payload.applied[:4].tolist()
        if mass == 0:
            return Payload(0.0, np.zeros(3))
        centre = np.linalg.solve(chain.tool_frame, [*np.divide(moment, mass), 1.0])
        return Payload(mass, centre[:3])

    @property
    def contact(self) -> Contact | None:
        """The contact that is going on now, if any. This is no certified safety function."""
        monitor = self.core.monitor
        return Contact(monitor.joint, monitor.time) if monitor.touching else None

    @property
    def contacts(self) -> int:
        """How many contacts there have been. One that turns out to be a payload is taken off."""
        return self.core.monitor.contacts

    @property
    def watching(self) -> bool:
        """Whether a contact would be flagged: not early on, nor for 3 s after a lasting change."""
        return self.core.monitor.watching

    @property
    def dynamics(self) -> Dynamics:
        """A snapshot of the model as plain arrays."""
        return self._grower.dynamics

    @property
    def residual(self) -> np.ndarray:
        """Measured less predicted torque of the sample last learned, before it was learned."""
        return self.core.residual.copy()

    @property
    def reach(self) -> np.ndarray | None:
        """The largest size of each joint's position so far; None before any is learned."""
        screen, n = self.core.screen, self.n_joints
        return np.maximum(-screen.low[:n], screen.high[:n]) if screen.passed else None

    @property
    def has_robot(self) -> bool:
        """Whether the kinematics came from a robot file."""
        return self._grower.has_robot

    @property
    def uses_prior(self) -> bool:
        """Whether the model learned only what a prior torque leaves."""
        return bool(self._uses_prior)

    @property
    def memory(self) -> float | None:
        """Roughly how many seconds the online weights remember; None for all."""
        return self._memory

    @property
    def dtype(self) -> str:
        """The precision of the network and its covariance."""
        return self.core.dtype.name

    @property
    def frozen(self) -> bool:
        return self.core.frozen

    @property
    def samples(self) -> int:
        """How many samples have been used."""
        return self.core.rows_seen - self.skipped

    @property
    def skipped(self) -> int:
        """How many samples were not used because they were non-finite or absurd."""
        return self.core.unreadable + self.core.screen.skipped

    def __repr__(self) -> str:
        return f"<ArmModel: {self.n_joints} joints, {self.samples} samples>"

    def _dump(self) -> dict[str, Any]:
        return {
            "joint_names": self.joint_names,
            "uses_prior": self._uses_prior,
            "memory": self._memory,
            "dtype": self.dtype,
            **self._grower.dump(),
            "state": self.core.state(),
        }

    def _restore(self, content: dict[str, Any]) -> None:
        settings = {k: content[k] for k in ("memory", "dtype", "seed", "online", "has_robot")}
        self._start(Dynamics.from_dict(content["dynamics"]), **settings)
        self.joint_names, self._uses_prior = tuple(content["joint_names"]), content["uses_prior"]
        self.inputs, self.outputs = (Signal(""),) * 3 * self.n_joints, (Signal(""),) * self.n_joints
        self.core.restore(content["state"])
        self._grower.resume(content["job"])
