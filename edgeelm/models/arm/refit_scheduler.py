"""Decide when an arm's network is grown anew, and swap the new one in."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from edgeelm.background import BackgroundCall
from edgeelm.errors import InputError
from edgeelm.kernels.arm import handover as kernels
from edgeelm.kernels.arm.core import ArmCore
from edgeelm.kernels.arm.inverse_dynamics import PackedDynamics
from edgeelm.kernels.runtime.compiler import bind
from edgeelm.models.arm import refit_process
from edgeelm.models.arm.dynamics import Dynamics
from edgeelm.models.arm.packing import pack
from edgeelm.models.arm.recording import check_speeds
from edgeelm.models.arm.rehoming import rehomed, shifted
from edgeelm.models.arm.signals import Signals
from edgeelm.robot.chain import Chain

FEWEST_ROWS = kernels.FEWEST_ROWS
_PAYS = 0.8  # share of the squared error that a growth may leave and still have paid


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
        self._core, self._dynamics, self._grown = core, dynamics, dynamics
        self.online, self.robot, self.seed = online, robot, seed
        self._job: refit_process.Draft | None = None
        self._retired: Any = None  # for the worker to free, which takes twenty steps' time
        self._future: BackgroundCall | None = None
        self._launched = (0.0, 0.0)  # on the stream's clock, and on the wall's
        self._postpone: Callable[[bool], bool] | None = None
        self._handover = kernels.Handover(core, online)
        self._attend = bind(kernels.attend, self._handover)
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

    def postpone(self, decide: Callable[[bool], bool] | None) -> None:
        """See `ArmModel.postpone_growth`."""
        self._postpone, self._handover.cleared = decide, -1

    def pause(self) -> None:
        """Grow no more until `refit_now`."""
        self._schedule()
        self._core.poll_at_excitation = np.inf

    def _schedule(self, patience: float = kernels.SOON) -> None:
        kernels.schedule.py_func(self._handover, patience)
        self._job = self._future = None

    def _new_job(self, tracking: bool) -> refit_process.RefitJob:
        buffer, payload = self._core.sample_buffer, self._core.payload
        rows = buffer.slots[buffer.order[: buffer.count]]
        return self._job_of(rows, self.dynamics, payload.active, payload.changes, tracking)

    def _job_of(
        self, rows: np.ndarray, incumbent: Dynamics, carrying: bool, changes: int, tracking: bool
    ) -> refit_process.RefitJob:
        settings = self._core.memory, self._core.dtype.name, self.seed
        return refit_process.RefitJob(
            rows, incumbent, self.robot, carrying, changes, tracking, *settings
        )

    def _noted_job(self, slots: np.ndarray) -> refit_process.RefitJob:
        """What `_new_job` would have given at the step that took the notes."""
        core, noted, network = self._core, self._handover, self._dynamics.network
        blocks, weights = [], core.dynamics.lent_weights.astype(float)
        for block, packed in zip(network.blocks, core.dynamics.learner.network.blocks, strict=True):
            blocks.append(replace(block, weights=weights[None, : packed.size]))
            weights = weights[packed.stride :]
        incumbent = replace(self._dynamics, network=replace(network, blocks=tuple(blocks)))
        rows = slots[noted.order[: noted.count]]
        return self._job_of(rows, incumbent, noted.carrying, noted.payload_changes, True)

    def poll(self) -> None:
        """Do what a step has asked for. The first cases are those of every refit."""
        left, core, handover = self._attend(), self._core, self._handover
        if left == kernels.NOTHING:
            return
        if left == kernels.SWAP:
            self._retired = self._job, self._future, self._dynamics, core.dynamics, core.undo
            self._job, self._future, self._dynamics = None, None, self._grown
            core.adopt(handover.dynamics, handover.undo)
            self._attend()
        elif left == kernels.WAKE:
            (self._future or self._call()).start()
        elif left == kernels.CALL:
            self._call()
        elif left == kernels.NOTED:
            self._job = refit_process.Draft(self._noted_job, core.sample_buffer.slots)
        elif left == kernels.DROPPED:
            self._retired, self._job, self._future = (self._job, self._future), None, None
        elif left == kernels.DUE:
            self._wait_or_put_off()
        elif left == kernels.ROWS_WANTED and self._job:
            self._job.job()
            core.sample_buffer.lent = False
        elif left == kernels.REHOMED:
            self.fold_zeros()
        elif left == kernels.REFUTED:
            self._drop_payload()
            handover.refutes_payload = False
            self.poll()

    def _call(self) -> BackgroundCall:
        self._launched = self._core.elapsed, time.monotonic()
        finish = partial(self._hand_over, self._handover.number)
        self._future = refit_process.call(partial(self._checked, self._job), finish)
        return self._future

    def _checked(self, draft: Any) -> refit_process.RefitJob:
        """In the worker's thread, before the refit."""
        self._retired, n = None, self._core.n
        latest = self._handover.latest[: self._handover.n_latest]
        if len(latest):
            check_speeds(latest[:, -1], latest[:, :n], latest[:, n : 2 * n])
        return draft.job()

    def _hand_over(self, number: int, growth: refit_process.Refit | None) -> None:
        """In the worker's thread, after it. Refits end in their order, even those given up."""
        handover = self._handover
        handover.grown = growth is not None
        if growth is not None:
            handover.dynamics = packed = self._packed(growth)
            handover.undo, self._grown = self._core.undo_for(packed), growth.dynamics
            handover.same_chain = growth.same_chain and not growth.payload_refuted
            handover.refutes_payload, handover.kilograms = growth.payload_refuted, growth.kilograms
            handover.patience = kernels.SOON if growth.error_left < _PAYS else kernels.LATER
        if self._postpone is None:
            handover.cleared = number

    def _packed(self, growth: refit_process.Refit) -> PackedDynamics:
        packed = pack(growth.dynamics, self._core.dtype)
        time.sleep(0)  # lets a waiting control loop have the GIL
        packed.restore(growth.state)
        return packed

    def _wait_or_put_off(self) -> None:
        """A refit is due that is still running, has failed, or is the user's to decide on."""
        core, future = self._core, self._future
        if future is None:  # it was under way when the model was saved
            future = self._call()
            self._launched = core.elapsed - kernels.SWAP_DELAY, self._launched[1]
        stream, wall = core.elapsed - self._launched[0], time.monotonic() - self._launched[1]
        # Only a caller far ahead of the stream's own clock has time to wait.
        unready = not future.done()
        if self._postpone(unready) if self._postpone else unready and wall > stream / 2:
            core.poll_at_time = core.elapsed + 0.05
        elif (error := future.exception()) is None:
            self._handover.cleared = self._handover.number
            self.poll()
        elif isinstance(error, InputError):
            self._schedule(1.0)
            raise error
        else:
            logging.getLogger("edgeelm").warning("Growth failed: %r", error)
            self._schedule(kernels.LATER)

    def fold_zeros(self) -> None:
        """Move re-homed encoders' zeros into the dynamics, where all that reads those sees them."""
        core, n = self._core, self._core.n
        zero, packed = core.zero, core.dynamics
        self._dynamics = rehomed(self._dynamics, zero)
        self.robot = self.robot and shifted(self.robot, zero)
        # In place: packing anew would take longer than a tick at 1 kHz.
        network = packed.learner.network
        network.centre[:n] += zero
        network.n_scaled = max(network.n_scaled, n)
        if self.chain is not None:
            packed.links.placement[...] = self.chain.placement.ravel()
        for joint in np.flatnonzero(zero):
            core.sample_buffer.slots[:, joint] += zero[joint]
        for track in core.measured, core.delayed, core.desired:
            track.signals[:n] += zero
        core.zero[...], core.rehomed = 0.0, False
        if self._job is not None:  # its rows have the old zeros
            self._schedule(1.0)

    def refit_now(
        self, tracking: bool, progress: Callable[[float], object] | None, search: bool = True
    ) -> None:
        """Grow on everything stored, and wait for it. Without `search`, the kinematics stay."""
        from edgeelm.models.arm.refit import grow

        if self._core.rehomed:
            self.fold_zeros()
        if self._core.sample_buffer.count >= FEWEST_ROWS:
            job = self._new_job(tracking)
            job = job if search else job.keeping_chain()
            growth = grow(job, progress, threads=min(os.cpu_count() or 1, 4))
            if growth is not None:
                self.adopt(growth)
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

    def adopt(self, growth: refit_process.Refit) -> None:
        """Use a refit at once, with no fading from the outputs before it."""
        if growth.payload_refuted:
            self._drop_payload()
        self._core.adopt(self._packed(growth))
        self._core.expect_loads(growth.kilograms)
        self._dynamics = growth.dynamics

    def _drop_payload(self) -> None:
        core = self._core
        core.payload.applied[...], core.payload.active = 0.0, False
        core.sample_buffer.slots[:, -1 - core.n : -1] = 0.0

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
            self._handover.under_way = True
            self._handover.payload_changes = job["payload_changes"]
