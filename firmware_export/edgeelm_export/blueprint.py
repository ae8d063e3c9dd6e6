"""Any model as the plain arrays that a board needs: what both back ends read."""

import copy
import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from edgeelm.errors import ExportError
from edgeelm.kernels.arm import savitzky_golay
from edgeelm.kernels.rls import standstill
from edgeelm.kernels.rls.learner import Learner
from edgeelm.kernels.rls.outlier_gate import OutlierGate
from edgeelm.models.arm import ArmModel
from edgeelm.models.base import Signal
from edgeelm.models.narx.model import NARX
from edgeelm.models.online.model import OnlineModel
from edgeelm.models.servo import ServoModel
from edgeelm.network.description import Network
from edgeelm.robot.chain import Chain


@dataclass(frozen=True)
class Blueprint:
    """Reads a model, and never changes what it predicts.

    Attributes:
        kind: "static", "narx" or "arm".
        inputs: An arm's are q, qd, qdd and, if it uses one, the prior.
        learner: Holds the covariance factors and the state of the rest watch.
        screen: The range of the rows that the learner has seen.
        memory: In samples, or in seconds for an arm; infinite to forget nothing.
    """

    model: Any
    kind: str
    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]
    network: Network
    learner: Learner
    outlier_gate: OutlierGate
    memory: float

    @classmethod
    def of(cls, model: Any) -> "Blueprint":
        if isinstance(model, ServoModel):
            raise ExportError("A model of position servos has no budget, adopt or convert.")
        if not isinstance(model, ArmModel | NARX | OnlineModel):
            raise ExportError(f"Expected an edgeelm model, not a {type(model).__name__}.")
        inputs, outputs, memory = model.inputs, model.outputs, model.memory or math.inf
        if isinstance(model, ArmModel):
            if model.uses_prior:
                inputs += tuple(Signal(f"prior{j + 1}", s.unit) for j, s in enumerate(outputs))
            parts = model.dynamics.network, model.core.dynamics.learner, model.core.outlier_gate
            return cls(model, "arm", inputs, outputs, *parts, memory)
        kind, inner = ("narx", model.inner) if isinstance(model, NARX) else ("static", model)
        network = inner.network
        if inner.core.autoscaling and not network.scale.any():
            raise ExportError(
                "This model does not know its inputs' ranges yet, and a board does not rescale "
                "them. Let it learn some samples, or call calibrate(), before exporting."
            )
        return cls(
            model, kind, inputs, outputs, network, inner.core, inner.core.outlier_gate, memory
        )

    def copy(self) -> "Blueprint":
        """Of a copy of the model, whose input scaling stays as a board has it."""
        model = copy.deepcopy(self.model)
        if self.kind != "arm":
            (model.inner if self.kind == "narx" else model).spawn()  # which fixes it
        return Blueprint.of(model)

    @property
    def n_learned(self) -> list[int]:
        """How many of each block's nodes go on learning."""
        return [len(block.prior) for block in self.network.blocks]

    @property
    def input_type(self) -> type:
        """float32, unless an input varies so little about its centre that this would blur it."""
        offsets = np.abs(self.network.centre * self.network.scale)
        return np.float64 if self.kind == "static" and offsets.max() > 100 else np.float32

    @property
    def screened(self) -> slice:
        """The part of `screen` that a board fills: an arm may have no prior."""
        return slice(len(self.inputs) + len(self.outputs) if self.kind == "arm" else None)

    @property
    def forgets(self) -> bool:
        return self.memory < math.inf

    @property
    def watched(self) -> np.ndarray:
        """Which of the network's inputs and outputs tell whether a plant is at rest."""
        if self.kind == "arm" or not self.forgets:
            return np.zeros(0, int)
        return np.flatnonzero(self.learner.standstill.is_input + self.learner.standstill.is_output)

    @property
    def half_windows(self) -> list[float]:
        """How long half an arm's derivative window lasts [s], without and with measured speed."""
        window = self.model.core.window
        least = savitzky_golay.LEAST_WITHOUT, savitzky_golay.LEAST_WITH_SPEED
        return [max(least[has], window.smoothing * (window.has_speed == has)) for has in (0, 1)]

    @property
    def kinds(self) -> list[str]:
        """An arm's inputs and then its outputs are these, for each joint."""
        return ["q", "qd", "qdd", *["prior"] * self.model.uses_prior, "tau"]

    @property
    def legend(self) -> list[str]:
        """A line for each input and then each output: its place, name, unit and range so far."""
        n, signals = len(self.outputs), self.inputs + self.outputs
        places = [f"x[{i}]" for i in range(len(self.inputs))] + [f"y[{i}]" for i in range(n)]
        names, seen = [signal.name for signal in signals], np.r_[: len(self.inputs), -n:0]
        if self.kind == "arm":
            places = [f"{kind}[{j}]" for kind in self.kinds for j in range(n)]
            names = [f"joint {name}" for name in self.model.joint_names] * len(self.kinds)
            seen = np.r_[: 3 * n, 4 * n : len(self.inputs) + n, 3 * n : 4 * n]
        elif self.kind == "narx":  # whose network reads the last outputs, and predicts changes
            seen[-n:] = (self.model.lags + 1) * len(self.inputs) + np.arange(n)
        lines = []
        for place, name, signal, i in zip(places, names, signals, seen, strict=True):
            low, high, unit = self.outlier_gate.low[i], self.outlier_gate.high[i], signal.unit
            line = f"{place:8} {name.removesuffix(f' [{unit}]')[:40]}" + f" in {unit}" * bool(unit)
            lines.append(line + f", from {low:.4g} to {high:.4g}" * bool(low <= high))
        return lines

    @property
    def cautious(self) -> bool:
        """Whether an arm starts out under its supervisor, or else under its `guard`."""
        return self.kind == "arm" and bool(self.model.core.supervisor.armed)

    @property
    def simulates(self) -> bool:
        """Whether it is an arm that has forward dynamics."""
        return self.kind == "arm" and self.model.dynamics.physical and not self.model.uses_prior

    @property
    def usual_errors(self) -> np.ndarray:
        """(2, joints) an arm's mean squared error, and the part of it that is no sensor noise."""
        return self.model.core.supervisor.statistics.variance[[0, -1]].clip(1e-12, 1e18)

    @property
    def least_move(self) -> float:
        """How far a joint has to go to show that the arm is not parked [rad or m]."""
        spread = math.sqrt(self.learner.standstill.variance[: len(self.outputs)].max())
        return min(max(standstill.DRIFT * spread, 0.003), 0.05)

    @cached_property
    def lagged(self) -> np.ndarray:
        """For a NARX model's inputs and outputs: where a run begins, and their ranges."""
        return self.model.snapshot()["signals"]

    @cached_property
    def chain(self) -> Chain | None:
        return self.model.dynamics.chain if self.kind == "arm" else None

    @cached_property
    def bodies(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pairs of (links, 10) parameters and a gain for each joint; their torques add up."""
        if self.chain is None:
            return []
        dynamics = self.model.dynamics
        inertia = dynamics.inertia.reshape(-1, 10)
        payload = self.model.core.payload.by_link(self.chain.tool)
        if dynamics.physical:  # the first is then kept out of the load, but for its weight
            return [(inertia, dynamics.rigid), (payload, dynamics.rigid)][: 1 + bool(payload.any())]
        pairs = (inertia + payload, dynamics.rigid), (payload, 1.0 * (dynamics.rigid == 0))
        return [(parameters, mask) for parameters, mask in pairs if parameters.any() and mask.any()]

    @cached_property
    def fingerprint(self) -> int:
        """32 bits that stand for all that a board cannot change, so that its state finds home."""
        network = self.network
        arrays = [network.centre, network.scale, *(np.ravel(p) for p, _ in self.bodies)]
        arrays += [a for layer in network.layers for a in (layer.weights, layer.bias)]
        for block, size in zip(network.blocks, self.n_learned, strict=True):
            arrays += [block.nodes, block.prior, block.weights[:, size:]]
        digest = hashlib.sha256(b"".join(np.asarray(a, "<f8").tobytes() for a in arrays))
        return int.from_bytes(digest.digest()[:4], "little")
