"""An identified arm as a plant: its mass matrix, forward dynamics, derivatives and rollouts."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeelm.errors import InputError
from edgeelm.kernels.arm import simulation_rows as kernels
from edgeelm.kernels.arm.forward_dynamics import LANES, ForwardDynamics
from edgeelm.kernels.runtime.compiler import bind
from edgeelm.kernels.runtime.objects import bind_buffers, copy_three
from edgeelm.models import checks
from edgeelm.models.arm.packing import node_slots
from edgeelm.models.arm.status import ArmStatus
from edgeelm.robot.pseudo_inertia import made_consistent

MAX_ROLLOUT_VALUES = 2**28  # in each of q and qd, which then take 2 GiB
_STEPS_A_THREAD = 5000  # fewer are done before a thread has started


class _Evaluator:
    """The compiled calls for one `PackedDynamics`, with room for a single state."""

    def __init__(self, model: "ArmSimulation") -> None:
        dynamics, n = model.dynamics, model.n_joints
        if model.uses_prior:
            raise InputError(
                "this model learned only what your prior torque leaves, so it is no whole arm; "
                "learn another without `prior` to simulate it"
            )
        if not dynamics.physical:
            raise InputError(
                "this model has no physical arm yet: give a robot file with masses, or fit() a "
                "log. If it has seen motion, or was saved by edgeelm 0.2 or earlier, call grow()"
            )
        self.packed, self._bare = model.core.dynamics, dynamics.inertia.reshape(n, 10)
        self._slots = node_slots(dynamics.network)
        self.simulation, self._carried = self.workspace(self._bare), b""
        state = np.zeros((1, 3 * n))
        self.take = bind_buffers(copy_three, (), tuple(state.reshape(3, n)))
        self.outputs = [np.zeros(shape) for shape in ((n, n), n, n, n, (3, n, n))]
        self.calls = [
            bind(kernels.evaluate_rows, self.simulation, quantity, state, out.reshape(1, -1))
            for quantity, out in enumerate(self.outputs)
        ]

    def workspace(self, inertia: np.ndarray) -> ForwardDynamics:
        return ForwardDynamics(self.packed, inertia.ravel(), self._slots)

    def carry(self, payload: Any) -> None:
        if (carried := payload.applied.tobytes() if payload.active else b"") != self._carried:
            self._carried = carried
            self.simulation.inertia[...] = _laden(self._bare, payload, self.packed.tool).ravel()


class ArmSimulation(ArmStatus):
    """The side of `ArmModel` that simulates. With g for `torque_gain`, it holds that

        tau / g = mass_matrix(q) qdd + C(q, qd) qd + gravity(q) + friction(q, qd).

    These calls keep no state, so friction has no history here. Each takes one state, or arrays of
    them with the joints last, and returns new arrays. They include any payload and all that has
    been learned online. The first compiles, for some seconds if it never has on this machine.

    They raise `InputError` while there is no physical arm, and for a model that uses a prior.
    """

    _evaluator: _Evaluator | None = None

    def _ready(self) -> _Evaluator:
        evaluator, core = self._evaluator, self.core
        if evaluator is None or evaluator.packed is not core.dynamics:
            evaluator = self._evaluator = _Evaluator(self)
        evaluator.carry(core.payload)
        return evaluator

    def _evaluate(self, quantity: int, q: Any, qd: Any, tau: Any) -> np.ndarray:
        evaluator = self._ready()
        if evaluator.take(q, qd, tau):
            evaluator.calls[quantity]()
            return evaluator.outputs[quantity].copy()
        n, shape = self.n_joints, evaluator.outputs[quantity].shape
        states = np.ascontiguousarray(np.stack(_by_joint(n, q=q, qd=qd, tau=tau), axis=-2), float)
        out = np.empty((*states.shape[:-2], *shape))
        rows = states.reshape(-1, 3 * n), out.reshape(-1, np.prod(shape))
        kernels.evaluate_rows(evaluator.simulation, quantity, *rows)
        return out

    def mass_matrix(self, q: ArrayLike) -> np.ndarray:
        """(n, n) the links' and rotors' inertia: always symmetric and positive definite."""
        return self._evaluate(kernels.MASS_MATRIX, q, self._zeros, self._zeros)

    def gravity(self, q: ArrayLike) -> np.ndarray:
        """(n,) the torque that holds a pose: gravity, and any springs, cables and offsets."""
        return self._evaluate(kernels.GRAVITY, q, self._zeros, self._zeros)

    def friction(self, q: ArrayLike, qd: ArrayLike) -> np.ndarray:
        """(n,) the torque that friction takes. It is zero at rest, and `friction @ qd` >= 0."""
        return self._evaluate(kernels.FRICTION, q, qd, self._zeros)

    def forward(self, q: ArrayLike, qd: ArrayLike, tau: ArrayLike) -> np.ndarray:
        """(n,) forward dynamics: the acceleration that a torque gives."""
        return self._evaluate(kernels.ACCELERATION, q, qd, tau)

    def linearize(
        self, q: ArrayLike, qd: ArrayLike, tau: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Three (n, n) matrices: the exact derivatives of `forward` by q, by qd and by tau."""
        stacked = self._evaluate(kernels.DERIVATIVES, q, qd, tau)
        if stacked.ndim > 3:
            stacked = np.moveaxis(stacked, -3, 0)
        return stacked[0], stacked[1], stacked[2]

    def rollout(
        self, q: ArrayLike, qd: ArrayLike, tau: ArrayLike, dt: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Apply torques open loop, by semi-implicit Euler with friction that sticks.

        A large batch uses all the cores that this process may.

        Args:
            q, qd: (n,) the start, or (batch, n).
            tau: (steps, n), or (batch, steps, n). Each is held for one step.
            dt: The length of a step [s].

        Returns:
            q and qd after each step, shaped like `tau`.
        """
        evaluator, n, dt = self._ready(), self.n_joints, checks.positive("dt", dt)
        start, (tau,) = np.concatenate(_by_joint(n, q=q, qd=qd), axis=-1), _by_joint(n, tau=tau)
        if tau.ndim < 2:
            raise InputError(f"tau must have shape (steps, {n}) or (batch, steps, {n})")
        try:
            batch = np.broadcast_shapes(start.shape[:-1], tau.shape[:-2])
        except ValueError:
            raise InputError(
                f"q and qd hold {start.shape[:-1]} states, and tau {tau.shape[:-2]}"
            ) from None
        count, shape = int(np.prod(batch)), tau.shape[-2:]
        if count * shape[0] * n > MAX_ROLLOUT_VALUES:
            raise InputError(
                f"a rollout gives at most {MAX_ROLLOUT_VALUES} values; split the batch"
            )
        starts = _rows(start, batch, (2 * n,))
        torques, (positions, speeds) = _rows(tau, batch, shape), np.empty((2, count, *shape))

        def run(simulation: ForwardDynamics, some: slice) -> None:
            kernels.roll_out(
                simulation, starts[some], torques[some], dt, positions[some], speeds[some]
            )

        threads = max(min(_cores(), count * shape[0] // _STEPS_A_THREAD, count // LANES), 1)
        each = -(-count // (threads * LANES)) * LANES
        with ThreadPoolExecutor(threads) as pool:
            others = [
                pool.submit(
                    run,
                    evaluator.workspace(evaluator.simulation.inertia),
                    slice(k * each, (k + 1) * each),
                )
                for k in range(1, threads)
            ]
            run(evaluator.simulation, slice(each))
        for other in others:
            other.result()
        return positions.reshape(*batch, *shape), speeds.reshape(*batch, *shape)

    @property
    def links(self) -> np.ndarray:
        """(n, 10) the inertial parameters of `dynamics.chain`'s links, with any payload."""
        bare = self.dynamics.inertia.reshape(-1, 10).copy()
        return _laden(bare, self.core.payload, self.core.dynamics.tool)

    @property
    def _zeros(self) -> np.ndarray:
        return np.zeros(self.n_joints)

    @property
    def torque_gain(self) -> np.ndarray:
        """(n,) the log's torque for each Nm: 1, unless it was found reversed or in other units."""
        return self._refit_scheduler.stated.gains

    @property
    def delay(self) -> float:
        """Seconds by which the motion follows the logged torque; 0 unless the log showed one."""
        return self._refit_scheduler.stated.delay

    @property
    def held_out_nmse(self) -> np.ndarray | None:
        """(n,) each joint's cross-validated error at the last refit; NaN if it never varied."""
        return self._refit_scheduler.stated.held_out_nmse


def _laden(links: np.ndarray, payload: Any, tool: int) -> np.ndarray:
    """The links with any payload, whose estimate is not bound to be a possible body."""
    return made_consistent(links + payload.by_link(tool), links) if payload.active else links


def _by_joint(n: int, **named: ArrayLike) -> list[np.ndarray]:
    """Arrays that end in the joints, broadcast to one shape."""
    arrays = [np.atleast_1d(checks.floats(name, values)) for name, values in named.items()]
    for name, array in zip(named, arrays, strict=True):
        if array.shape[-1] != n:
            raise InputError(f"{name} must end in {n} joints, but has shape {array.shape}")
    try:
        return list(np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise InputError(f"{', '.join(named)} must have matching shapes, not {shapes}") from None


def _rows(values: np.ndarray, batch: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    whole = (
        np.broadcast_to(values, (*batch, *shape)) if values.shape != (*batch, *shape) else values
    )
    return np.require(whole, float, ["C", "A", "W", "E"]).reshape(int(np.prod(batch)), *shape)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
