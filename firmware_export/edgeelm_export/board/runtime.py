"""Step through an export's graphs."""
# ruff: noqa: UP006, UP035, UP045, B905

import json
import os
import zipfile
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

import numpy as np
import onnxruntime

# RMS difference from the Python model, in standard deviations of an output.
TOLERANCES = {"frozen": 1e-3, "learning": 5e-3}
PROVIDERS = {"tensorrt": "Tensorrt", "cuda": "CUDA", "cpu": "CPU"}
TRIAL_STEP = 0.002  # of forward.onnx in the self-test [s]
LESSON = 0.01  # an arm learns one sample in about this long, which stands for the others [s]
_BATCH = 256


class Mistake(Exception):
    """Its message names the cause and the fix."""


def wrapped(angle: np.ndarray, span: float = 2 * np.pi) -> np.ndarray:
    return angle - span * np.rint(angle / span)


def _folded(facts: Dict[str, Any], X: Any) -> Any:
    """Bring an arm's angles that have counted far back to what float32 resolves."""
    if facts["kind"] != "arm" or not np.ndim(X):
        return X
    X = np.array(X, float)
    q = X[..., : len(facts["output_names"])]
    far = (np.abs(q) > facts["fold"] / 2) & (np.abs(q) < facts["plausible"][0])
    q[far] = wrapped(q[far], facts["fold"])
    return X


def _open(path: Path, provider: str) -> Any:
    names = [PROVIDERS[provider]] if provider in PROVIDERS else PROVIDERS.values()
    available = onnxruntime.get_available_providers()
    chosen = [name + "ExecutionProvider" for name in names]
    chosen = [name for name in chosen if name in available]
    if not chosen:
        raise Mistake(f"This onnxruntime has no {provider} provider. Use --provider cpu.")
    if not path.is_file():
        raise Mistake(f"There is no {path}. Copy the whole export folder.")
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # TF32 would keep only three digits
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if path.name == "learn.onnx":  # some fused operators lack float64
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    return onnxruntime.InferenceSession(str(path), options, providers=chosen)


def _arm_states(facts: Dict[str, Any], X: np.ndarray, state: np.ndarray) -> np.ndarray:
    """The state before each of an arm's plausible rows, so that they can run as one batch.

    A state is a 1 once started, the last q, the hysteresis, and the last torque.
    """
    n, axes = len(facts["output_names"]), np.array(facts["axes"])
    states, kept = np.ones((len(X), state.size)), slice(1 + n, -n)
    states[0], states[1:, 1 : 1 + n] = state, X[:-1, :n]
    travel = wrapped(X[:, :n] - states[:, 1 : 1 + n])
    moves = np.hstack([travel @ axes / play for play in facts["plays"]])
    sliding = np.tile(X[:, n : 2 * n] @ axes / facts["sliding"], len(facts["plays"]))
    farthest = np.where(states[:, 0] > 0, np.abs(travel).max(axis=1), np.inf).tolist()
    z, finest = states[:, kept], np.arange(moves.shape[1]) % axes.shape[1]
    spinning = np.abs(sliding) > facts["spinning"] / facts["sliding"]
    moves[spinning] = sliding[spinning]  # saturates the states
    for row in range(len(X) - 1):
        moved = sliding[row] if farthest[row] > facts["leap"] else z[row] + moves[row]
        if not farthest[row]:
            turned = (np.abs(sliding[row]) > 1) & (sliding[row] * z[row, finest] <= 0)
            moved = np.where(turned, sliding[row], moved)
        np.minimum(np.maximum(moved, -1.0), 1.0, out=z[row + 1])
    return states.astype(np.float32)


class Model:
    """The frozen model. `step` carries the hysteresis or the lags from one row to the next."""

    def __init__(self, folder: Any, provider: str = "auto", graph: str = "model.onnx") -> None:
        self.session = _open(Path(folder) / graph, provider)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.facts = {name: json.loads(value) for name, value in metadata.items()}
        self.kind, self.n_outputs = self.facts["kind"], len(self.facts["output_names"])
        self._feed = {
            port.name: np.zeros([1, *port.shape[1:]], "f8" if "double" in port.type else "f4")
            for port in self.session.get_inputs()
        }
        self._outputs = [port.name for port in self.session.get_outputs()]
        self.state = self._feed.get("state")

    def step(self, x: Any, measured: Any = np.nan, weight: float = 0.0) -> np.ndarray:
        """Predict one row. A NARX model goes on from `measured`, or else from its prediction."""
        feed = self._feed
        feed["x"][0] = _folded(self.facts, x)
        if "measured" in feed:
            feed["measured"][0] = measured
        if "weight" in feed:
            feed["weight"][0] = weight
        if self.state is not None:
            feed["state"] = self.state
        results = dict(zip(self._outputs, self.session.run(self._outputs, feed)))
        y, self.state = results.pop("y"), results.pop("next_state", None)
        feed.update((name[len("next_") :], value) for name, value in results.items())
        return y[0]

    def new_run(self) -> None:
        """Say that the next row does not follow the last one."""
        self.state = None if self.state is None else np.zeros_like(self.state)

    def run(self, X: np.ndarray, measured: np.ndarray, weight: float = 0.0) -> np.ndarray:
        """`step` through one run of rows."""
        self.new_run()
        out = np.full((len(X), self.n_outputs), np.nan, np.float32)
        if self.state is not None and (self.kind != "arm" or weight):
            for row in range(len(X)):
                out[row] = self.step(X[row], measured[row], weight)
            return out
        usable = np.flatnonzero((np.abs(X) < self.facts.get("plausible", np.inf)).all(axis=1))
        for start in range(0, len(usable), _BATCH):
            rows = usable[start : start + _BATCH]
            batch = _folded(self.facts, X[rows])
            feed = {"x": batch.astype(self._feed["x"].dtype)}
            if self.state is not None:
                feed["state"] = _arm_states(self.facts, batch, self.state)
            out[rows], *state = self._predict(feed)
            self.state = state[0][-1:] if state else None
        return out

    def _predict(self, feed: Dict[str, np.ndarray]) -> List[np.ndarray]:
        return self.session.run(["y"] + ["next_state"] * ("state" in feed), feed)


class Learner(Model):
    """The model that learns `measured` when `weight` is 1, or for an arm the sample period [s].

    It runs on the CPU in float64, and goes on from the file `learned` if that exists.
    """

    _KEPT = ("weights", "root", "guards")

    def __init__(self, folder: Any, learned: Any = None) -> None:
        super().__init__(folder, "cpu", "learn.onnx")
        self._frozen = _open(Path(folder) / "learned.onnx", "cpu") if self.kind == "arm" else None
        path = Path(learned if learned and Path(learned).exists() else Path(folder) / "start.npz")
        try:
            with np.load(str(path), allow_pickle=False) as saved:
                fits = saved["fingerprint"] == self.facts["fingerprint"]
                self._feed.update((name, saved[name]) for name in self._KEPT)
            with np.load(str(Path(folder) / "start.npz"), allow_pickle=False) as start:
                if start["guards"].shape != self._feed["guards"].shape:  # of an earlier export
                    self._feed["guards"] = start["guards"]
        except (ValueError, KeyError, EOFError, TypeError, AttributeError, zipfile.BadZipFile):
            fits = False
        if not fits:
            raise Mistake(f"{path} was not learned by this export. Give another name.")

    def step(self, x: Any, measured: Any = np.nan, weight: float = 0.0) -> np.ndarray:
        if weight or self._frozen is None:
            return super().step(x, measured, weight)
        self._feed["x"][0] = _folded(self.facts, x)
        y, self.state = self._predict({"x": self._feed["x"], "state": self.state})  # type: ignore[dict-item]
        return y[0]

    def run(self, X: np.ndarray, measured: np.ndarray, weight: float = 0.0) -> np.ndarray:
        """An arm learns each lesson's last sound row, and predicts it with the weights before."""
        size = int(LESSON / weight + 0.5) if weight and self.kind == "arm" else 1
        if size < 2:
            return super().run(X, measured, weight)
        self.new_run()
        out = np.full((len(X), self.n_outputs), np.nan, np.float32)
        usable = np.flatnonzero((np.abs(X) < self.facts["plausible"]).all(axis=1))
        sound, counts = (np.abs(measured) < 1e15).all(axis=1), self._feed["guards"][0, :3].copy()
        counts[1] += len(X) - sound[usable].sum()
        for start in range(0, len(usable), 32 * size):
            rows = usable[start : start + 32 * size]
            x = _folded(self.facts, X[rows])
            x, states = x.astype("f4"), _arm_states(self.facts, x, self.state)  # type: ignore[arg-type]
            weights = []
            for first in range(0, len(rows), size):
                lesson = rows[first : first + size]
                weights += [self._feed["weights"]] * len(lesson)
                taught = first + np.flatnonzero(sound[lesson])
                if len(taught):
                    self.state, before = states[taught[-1:]], self._feed["guards"][0, :3]
                    self.step(x[taught[-1]], measured[rows[taught[-1]]], len(taught) * weight)
                    counts += len(taught) * (self._feed["guards"][0, :3] - before)
            feed = {"x": x, "state": states, "weights": np.concatenate(weights)}
            out[rows], after = self._predict(feed)
            self.state = after[-1:]
        self._feed["guards"][0, :3] = counts
        return out

    def _predict(self, feed: Dict[str, np.ndarray]) -> List[np.ndarray]:
        """An arm has a graph that takes the weights and learns nothing, which is far quicker."""
        frozen: Any = self._frozen
        return frozen.run(["y", "next_state"], {"weights": self._feed["weights"], **feed})

    @property
    def withheld(self) -> int:
        """How many rows an arm took for a push, a fault or parking, and did not learn."""
        return int(self._feed["guards"][0, 2]) if self.kind == "arm" else 0

    @property
    def counts(self) -> Tuple[int, int]:
        """How many rows have been learned and skipped since the export."""
        learned, skipped = self._feed["guards"][0, :2]
        return int(learned), int(skipped)

    def learn_everything(self) -> None:
        """From now on, an arm also learns pushes, sensor faults and parking."""
        if self.kind == "arm":
            self._feed["guards"][0, 3] = 0

    def snapshot(self) -> Dict[str, Any]:
        """What `save` writes. Later steps do not change it."""
        return dict({k: self._feed[k] for k in self._KEPT}, fingerprint=self.facts["fingerprint"])

    def save(self, path: Any, snapshot: Optional[Dict[str, Any]] = None) -> None:
        """Write what has been learned, for the next start or for `edgeelm adopt`."""
        draft = Path(f"{path}.{os.getpid()}.tmp")
        with draft.open("wb") as file:
            np.savez(file, **(snapshot or self.snapshot()))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def differences(folder: Path, provider: str) -> List[float]:
    """On the test vectors, frozen and while learning: as `TOLERANCES` counts them."""
    with np.load(str(folder / "vectors.npz"), allow_pickle=False) as vectors:
        frozen = Model(folder, provider).run(vectors["x"], vectors["known"])
        learning = Learner(folder).run(vectors["path"], vectors["measured"], vectors["weight"])
        errors = np.array([frozen - vectors["frozen"], learning - vectors["learning"]])
        errors /= np.array([[vectors["spread"]], [vectors["learning_spread"]]])
        found = np.sqrt((errors**2).mean(axis=1)).max(axis=1)
        if "acceleration" in vectors:
            q, qd, _ = np.hsplit(vectors["x"], 3)
            given = {"q": q, "qd": qd, "tau": vectors["frozen"] / 2, "dt": [[TRIAL_STEP]]}
            feed = {name: np.array(values, "f4") for name, values in given.items()}
            after = _open(folder / "forward.onnx", provider).run(["next_qd"], feed)[0]
            error = (after - feed["qd"]) / TRIAL_STEP - vectors["acceleration"]
            error = np.sqrt((error**2).mean(axis=0)) / vectors["acceleration_spread"]
            found[0] = np.maximum(found[0], error.max())
        return found.tolist()
