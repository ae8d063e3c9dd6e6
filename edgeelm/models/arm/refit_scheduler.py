"""Decide when an arm's network is grown anew, and swap the new one in."""

import logging
import math
import os
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from edgeelm.background import BackgroundCall
from edgeelm.errors import InputError
from edgeelm.kernels.arm import step as kernels
from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics
from edgeelm.kernels.arm.sample_buffer import CAPACITY
from edgeelm.kernels.arm.supervisor_state import Undo
from edgeelm.kernels.runtime.compiler import bind
from edgeelm.models.arm import refit_process
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.packing import pack
from edgeelm.models.arm.recording import check_speeds
from edgeelm.models.arm.rehoming import rehomed, shifted
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain

FEWEST_ROWS = 30
# In units of the store's progress, which is one to three a second for a moving arm.
# A network grown any sooner predicts new motion worse than the untrained one does.
_FIRST_REFIT, _LONG_WAIT = 12.0, 1000.0
_SOON, _LATER = 1.2, 2.0  # the next growth's progress over this one's, if it paid and if not
_PAYS = 0.8  # share of the squared error that a growth may leave and still have paid
_YOUNG = 30_000  # samples
_SWAP_DELAY = 2.0  # seconds of the stream from starting a growth to using it


class RefitScheduler:
    """Looks after one arm. Growth runs on the stream's clock, so a replay repeats exactly."""

    def __init__(
        self,
        core: ArmCore,
        dynamics: Dynamics,
        *,
        online: bool,
        robot: Chain | None,
        seed: int,
    ) -> None:
        self._core, self._dynamics = core, dynamics
        self.online, self.robot, self.seed = online, robot, seed
        self._job: refit_process.Draft | None = None
        self._retired: list[Any] = []  # for the worker to free, which takes twenty steps' time
        self._future: BackgroundCall | None = None
        self._launched = (0.0, 0.0)  # on the stream's clock, and on the wall's
        self.postpone: Callable[[bool], bool] | None = None
        self._bridge = bind(kernels.bridge, core)
        self._schedule()

    @property
    def dynamics(self) -> Dynamics:
        """A snapshot, with the weights as they are now."""
        network = self._dynamics.network.as_learned(self._core.dynamics.learner.network)
        return replace(self._dynamics, network=network)

    @property
    def chain(self) -> Chain | None:
        """The kinematics in use."""
        return self._dynamics.chain

    @property
    def stated(self) -> Dynamics:
        """The dynamics as the last refit left them, which is quicker than a snapshot."""
        return self._dynamics

    def forget_masses(self) -> None:
        """Before any sample: the user's prior torque takes the place of the robot file's."""
        if self._dynamics.physical:
            self.forget_fit()

    def _schedule(self, factor: float = _SOON) -> None:
        progress = self._core.sample_buffer.excitation
        due = max(_FIRST_REFIT, min(factor * progress, _SOON * progress + _LONG_WAIT))
        self._core.poll_at_excitation = due if self.online else math.inf
        self._core.poll_at_time, self._job, self._future = math.inf, None, None
        self._core.sample_buffer.lent = False

    def _draft(self, tracking: bool) -> refit_process.Draft:
        """Note what the next steps will change. Copying the rows takes a hundred steps' time."""
        core, buffer, stated = self._core, self._core.sample_buffer, self._dynamics
        slots, order, retired = buffer.slots, buffer.order[: buffer.count].copy(), self._retired
        packed, self._retired = core.dynamics.learner.network, []
        weights = [block.weights.astype(float) for block in packed.blocks]
        rest = self.robot, core.payload.active, core.payload.changes, tracking, core.memory

        def make() -> refit_process.RefitJob:
            retired.clear()
            blocks = map(lambda b, w: replace(b, weights=w), stated.network.blocks, weights)
            incumbent = replace(stated, network=replace(stated.network, blocks=tuple(blocks)))
            return refit_process.RefitJob(
                slots[order], incumbent, *rest, core.dtype.name, self.seed
            )

        return refit_process.Draft(make)

    def _new_job(self, tracking: bool) -> refit_process.RefitJob:
        return self._draft(tracking).job()

    def _prepare(
        self, growth: refit_process.Refit
    ) -> tuple[refit_process.Refit, PackedDynamics, Undo]:
        packed = pack(growth.dynamics, self._core.dtype)
        time.sleep(0)  # lets a waiting control loop have the GIL
        packed.restore(growth.state)
        return growth, packed, self._core.undo_for(packed)

    def _launch(self, draft: refit_process.Draft) -> BackgroundCall:
        core, window, n = self._core, self._core.window, self._core.n
        self._launched = core.poll_at_time - _SWAP_DELAY, time.monotonic()
        # A wrong unit is a mistake of set-up, so a mature stream is never stopped for one.
        checked = core.rows_seen < _YOUNG and window.has_speed and not window.has_acceleration
        latest = window.latest if checked else None

        def checked_job() -> refit_process.RefitJob:
            if latest is not None:
                check_speeds(latest[:, -1], latest[:, :n], latest[:, n : 2 * n])
            return draft.job()

        return refit_process.submit(checked_job, self._prepare)

    def poll(self) -> None:
        """Start a growth or finish one, as the step has asked."""
        core, buffer = self._core, self._core.sample_buffer
        if self._job and buffer.lent and buffer.count == CAPACITY:
            self._job.job()
            buffer.lent = False
            return None
        if core.rehomed:
            return self._fold_zeros()
        if self._job is None:
            if buffer.count < FEWEST_ROWS:
                return self._schedule()
            self._job, core.undos_at_launch = self._draft(tracking=True), core.supervisor.undos
            core.poll_at_time, core.poll_at_excitation = core.elapsed + _SWAP_DELAY, math.inf
            self._future, buffer.lent = self._launch(self._job), True
            return self.poll() if buffer.count == CAPACITY else None
        if core.supervisor.undos != core.undos_at_launch:
            return self._schedule(1.0)  # some of its rows were a fault's
        future = self._future or self._launch(self._job)
        stream, wall = core.elapsed - self._launched[0], time.monotonic() - self._launched[1]
        # Only a caller far ahead of the stream's own clock has time to wait.
        unready = not future.done()
        if self.postpone(unready) if self.postpone else unready and wall > stream / 2:
            core.poll_at_time = core.elapsed + 0.05
            return None
        if isinstance(error := future.exception(), InputError):
            self._schedule(1.0)
            raise error
        if error is not None:
            logging.getLogger("edgeelm").warning("Growth failed: %r", error)
        elif future.result() and not core.frozen:
            growth, packed, undo = future.result()
            same_chain = growth.same_chain and not growth.payload_refuted
            if core.payload.changes != self._job.job().payload_changes and not same_chain:
                self._job = None  # the new payload would mean nothing to this result, so ask again
                return self.poll()
            self._retired = [core.dynamics, core.undo, self._dynamics, self._job, future]
            self._adopt(growth, packed, undo, smoothly=True)
            return self._schedule(_SOON if growth.error_left < _PAYS else _LATER)
        return self._schedule(_LATER)

    def _fold_zeros(self) -> None:
        """Move re-homed encoders' zeros into the dynamics, where all that reads those sees them."""
        core, n = self._core, self._core.n
        zero, dynamics = core.zero.copy(), self.dynamics
        self._dynamics, self.robot = (
            rehomed(dynamics, zero),
            self.robot and shifted(self.robot, zero),
        )
        packed = pack(self._dynamics, core.dtype)
        packed.restore(
            {**core.dynamics.state(), "learner/network/centre": self._dynamics.network.centre}
        )
        core.adopt(packed)
        core.sample_buffer.rows[:, :n] += zero
        for track in core.measured, core.delayed, core.desired:
            track.signals[:n] += zero
        core.zero[...], core.rehomed = 0.0, False
        if self._job is not None:  # its rows have the old zeros
            self._schedule(1.0)

    def refit_now(self, tracking: bool, progress: Callable[[float], object] | None) -> None:
        """Grow on everything stored, and wait for it."""
        from edgeelm.models.arm.refit import grow

        if self._core.rehomed:
            self._fold_zeros()
        if self._core.sample_buffer.count >= FEWEST_ROWS:
            growth = grow(self._new_job(tracking), progress, threads=min(os.cpu_count() or 1, 4))
            if growth is not None:
                self._adopt(*self._prepare(growth), smoothly=False)
                if not tracking:  # the supervisor has seen none of these rows
                    self.expect_errors(growth)
        self._schedule()

    def forget_fit(self) -> None:
        """Let the next refit owe nothing to the dynamics in use."""
        self._dynamics = Dynamics.untrained(self._core.n, self.robot, masses=False)
        self._core.adopt(pack(self._dynamics, self._core.dtype))

    def expect_errors(self, refit: refit_process.Refit) -> None:
        """Start the supervisor from the held-out errors of a fit to the stored rows."""
        core = self._core
        core.supervisor = supervisor = core.supervisor.restarted()
        supervisor.statistics.expect(
            refit.variance, refit.lasting_variance, core.sample_buffer.excitation
        )
        rows = core.sample_buffer.rows[: core.sample_buffer.count]
        signals, torque, *_ = Signals(core.n).split_stored(rows)
        torque = np.abs(torque + signals[:, -core.n :])
        supervisor.statistics.expect_torques(np.quantile(torque, 0.999, axis=0))
        supervisor.drift_variance[...] = 0.5 * refit.lasting_variance
        core.expect_loads(core.payload.trial.scale)

    def _adopt(
        self, growth: refit_process.Refit, packed: PackedDynamics, undo: Undo, smoothly: bool
    ) -> None:
        core = self._core
        if growth.payload_refuted:
            core.payload.applied[...], core.payload.active = 0.0, False
            core.sample_buffer.slots[:, -1 - core.n : -1] = 0.0
        core.adopt(packed, undo)
        self._dynamics = growth.dynamics
        if smoothly:
            self._bridge()
        core.expect_loads(max(growth.typical_torque / 10, 1e-3))

    def dump(self) -> dict[str, Any]:
        """The settings, the dynamics, and any growth under way."""
        return {
            "online": self.online,
            "robot": self.robot and asdict(self.robot),
            "seed": self.seed,
            "dynamics": asdict(self._dynamics),
            "job": self._job and {**asdict(self._job.job()), "memory": None, "robot": None},
        }

    def resume(self, job: dict[str, Any] | None) -> None:
        """Take up a growth that was under way when the model was saved."""
        if job is not None:
            incumbent = Dynamics.from_dict(job["incumbent"])
            own = {"incumbent": incumbent, "memory": self._core.memory, "robot": self.robot}
            self._job = refit_process.Draft(partial(refit_process.RefitJob, **{**job, **own}))
