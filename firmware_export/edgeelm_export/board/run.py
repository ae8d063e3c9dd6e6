"""Run an edgeelm export. Needs Python 3.6, numpy and onnxruntime.

python run.py LOG.csv -o OUT.csv                         predict for each row of a log
python run.py LOG.csv -o OUT.csv --learn learned.npz     and learn from it
python run.py --serial PORT [--learn learned.npz]        answer a microcontroller
python run.py --self-test
"""
# ruff: noqa: UP006, UP035, UP045, B905

import argparse
import array
import csv
import gzip
import itertools
import json
import os
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

import numpy as np
import onnxruntime

# RMS difference from the Python model, in standard deviations of an output.
TOLERANCES = {"frozen": 1e-3, "learning": 5e-3}
PROVIDERS = {"tensorrt": "Tensorrt", "cuda": "CUDA", "cpu": "CPU"}
Columns = Dict[str, np.ndarray]


class Mistake(Exception):
    """Its message names the cause and the fix."""


class Model:
    """The frozen model. `step` carries the hysteresis or the lags from one row to the next."""

    def __init__(self, folder: Any, provider: str = "auto", graph: str = "model.onnx") -> None:
        names = [PROVIDERS[provider]] if provider in PROVIDERS else PROVIDERS.values()
        available = onnxruntime.get_available_providers()
        chosen = [name + "ExecutionProvider" for name in names]
        chosen = [name for name in chosen if name in available]
        if not chosen:
            raise Mistake(f"This onnxruntime has no {provider} provider. Use --provider cpu.")
        path = Path(folder) / graph
        if not path.is_file():
            raise Mistake(f"There is no {path}. Copy the whole export folder.")
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # TF32 would keep only three digits
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        if graph != "model.onnx":  # some fused operators lack float64
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        self.session = onnxruntime.InferenceSession(str(path), options, providers=chosen)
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
        feed["x"][0] = x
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
        out = np.empty((len(X), self.n_outputs), np.float32)
        if self.state is None:
            for start in range(0, len(X), 1024):
                rows = X[start : start + 1024].astype(self._feed["x"].dtype)
                out[start : start + 1024] = self.session.run(None, {"x": rows})[0]
        else:
            for row in range(len(X)):
                out[row] = self.step(X[row], measured[row], weight)
        return out


class Learner(Model):
    """The model that learns `measured` when `weight` is 1, or for an arm the sample period [s].

    It runs on the CPU in float64, and goes on from the file `learned` if that exists.
    """

    _KEPT = ("weights", "root", "guards")

    def __init__(self, folder: Any, learned: Any = None) -> None:
        super().__init__(folder, "cpu", "learn.onnx")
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


def _number(cell: str) -> float:
    """NaN for a cell with no number, and -inf for a number that is spelled some other way."""
    try:
        return float(cell)
    except ValueError:
        return -np.inf if any(map(str.isdigit, cell)) else np.nan


def key(name: str) -> str:
    return name.strip().lstrip("'#").strip().lower()


def read_log(path: Path, first: str) -> Columns:
    """A CSV file's columns by lower-case name. Its header is the line that names `first`."""
    with path.open("rb") as raw:
        zipped = raw.peek(2)[:2] == b"\x1f\x8b"
    opener: Any = gzip.open if zipped else open
    with opener(str(path), "rt", encoding="utf-8-sig", errors="replace") as file:
        for line, mark in ((text, m) for text in itertools.islice(file, 100) for m in ",;\t| "):
            names = [key(name) for name in next(csv.reader([line.strip()], delimiter=mark), [])]
            if key(first) in names:
                break
        else:
            raise Mistake(f"{path} has no column {first}. Give a CSV log in UTF-8, with a header.")
        values, width = array.array("d"), len(names) - (not names[-1])
        for text in file:
            if not text.strip(',;|" \t\n') or text == line:
                continue
            text = text.replace('"', "") if mark != "," else text
            text = (
                text.replace(",", ".").strip("\n" if mark != " " else None) if mark != "," else text
            )
            cells = next(csv.reader([text], delimiter=mark, skipinitialspace=mark == " "))
            whole = len(cells) >= width and not "".join(cells[width:]).strip()
            if text.startswith("#") and not whole:
                continue
            values.extend(map(_number, cells[:width]) if whole else [np.nan] * width)
            if (
                len(values) == width
                and whole
                and "nan" not in text
                and not np.isfinite(values).any()
            ):
                raise Mistake(f"{path} has text under its header. Remove that row; use SI units.")
    if not values:
        raise Mistake(f"{path} has no rows. Check the file.")
    twice = [name for name in set(names) if name and names.count(name) > 1]
    if twice:
        raise Mistake(f"{path} has two columns called {twice[0]}. Remove or rename one.")
    table = np.frombuffer(values).reshape(-1, width)
    return {name: column for name, column in zip(names, table.T) if not np.isnan(column).all()}


def _pick(log: Columns, names: List[str]) -> np.ndarray:
    for name in names:
        if key(name) not in log:
            raise Mistake(f"The log has no numbers in a column {name}. Add them.")
        if np.isneginf(log[key(name)]).sum() > 1 + len(log[key(name)]) / 20:
            raise Mistake(f"Many numbers in the column {name} are unreadable. Write them as -1.5.")
    return np.column_stack([log[key(name)] for name in names])


def wrapped(angle: np.ndarray) -> np.ndarray:
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


def parabola(u: np.ndarray, change: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """Slope and curvature at u = 0, for times (rows, window) and values (rows, window, joints)."""

    def total(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1, keepdims=True)

    def inverse(values: np.ndarray, floor: Any) -> np.ndarray:
        return 1 / np.where(values > floor, values, np.inf)

    line = u - total(u) / u.shape[1]
    per_spread = inverse(total(line * line), 1e-18)
    tilt = total(u * u * line) * per_spread
    curve = u * u - total(u * u) / u.shape[1] - tilt * line
    curve *= inverse(total(curve * curve), 1e-6 * total(u**4) + 1e-36)
    weights = np.stack([line * per_spread - tilt * curve, 2 * curve], axis=1)
    slope, curvature = (weights @ change).swapaxes(0, 1)
    return slope, curvature


def breaks(t: np.ndarray, q: np.ndarray, period: float) -> np.ndarray:
    """Between each two rows: whether the clock restarted, rows went missing or a joint jumped."""
    dt, jump = np.diff(t), np.abs(wrapped(np.diff(q, axis=0))).max(axis=1)
    leapt = jump > 0.05 + 30 * np.maximum(dt, min(period, 1))
    return (dt < 0) | (dt > 5 * period + 0.02) | leapt


def reach_for(facts: Dict[str, Any], has_speed: bool, period: float) -> int:
    """How many rows half a window holds."""
    wanted = facts["half_windows"][has_speed] / max(period, 1e-9)
    return int(min(max(wanted, 2), facts["most_reach"]) + 0.5)


def _derive(t: np.ndarray, values: np.ndarray, reach: int, angles: bool) -> np.ndarray:
    """(2, rows, joints) derivatives along one unbroken run, from a window centred on each row."""
    count, out = min(2 * reach + 1, len(t)), np.empty((2, *values.shape))
    for start in range(0, len(t), 1024):
        rows = np.arange(start, min(start + 1024, len(t)))
        window = np.clip(rows - reach, 0, len(t) - count)[:, None] + np.arange(count)
        change = values[window] - values[rows, None]
        out[:, rows] = parabola(t[window] - t[rows, None], wrapped(change) if angles else change)
    return out


def arm_inputs(facts: Dict[str, Any], log: Columns) -> Tuple[np.ndarray, float]:
    """Rows of q, qd, qdd and any prior, NaN where unreadable, and the time between rows."""
    n = len(facts["output_names"])
    if "q0" in log or f"q{n + 1}" in log:
        raise Mistake(f"The model has the joints q1 to q{n}, and the log has others. Remove them.")
    kinds = ["q", "qd", "qdd", "prior"][: len(facts["input_names"]) // n]
    names = {kind: [f"{kind}{j + 1}" for j in range(n)] for kind in kinds}
    absent = [kind for kind in ("qd", "qdd") if not set(names[kind]) & set(log)]
    q = _pick(log, names["q"])
    X = np.hstack([np.zeros_like(q) if k in absent else _pick(log, names[k]) for k in kinds])
    t = _pick(log, ["t"])[:, 0] if absent or "t" in log else 0.01 * np.arange(len(q))
    steps, bounds = np.diff(t), np.repeat(facts["plausible"][: len(kinds)], n)
    period = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.01
    if absent and len(steps) >= 10 and (steps > 0).mean() < 0.4:
        raise Mistake(
            "The log's time t stands still or runs backwards. Sort it, or add qd and qdd."
        )
    X[~(np.abs(t) < 1e13) | ~(np.abs(X) < bounds).all(axis=1)] = np.nan
    usable, has_speed = np.flatnonzero(~np.isnan(X[:, 0])), "qd" not in absent
    if absent and len(usable):
        reach = reach_for(facts, has_speed, period)
        for run in np.split(usable, 1 + np.flatnonzero(breaks(t[usable], q[usable], period))):
            base = X[run, n : 2 * n] if has_speed else q[run]
            slope, curvature = _derive(t[run], base, reach, not has_speed)
            if not has_speed:
                X[run, n : 2 * n] = slope
            if "qdd" in absent:
                X[run, 2 * n : 3 * n] = slope if has_speed else curvature
        X[~(np.abs(X) < bounds).all(axis=1)] = np.nan
    return X, period


def replay(model: Model, log: Columns, free_run: int = 0, learn: bool = False) -> np.ndarray:
    """One row of outputs for each row of the log."""
    names, period = model.facts["output_names"], 1.0
    if model.kind == "arm":
        X, period = arm_inputs(model.facts, log)
        names = [f"tau{j + 1}" for j in range(len(names))]
    else:
        X = _pick(log, model.facts["input_names"])
    measured = _pick(log, names) if learn or free_run else np.full((len(X), len(names)), np.nan)
    if model.kind != "narx":
        out = model.run(X, measured, period * learn)
        out[~(np.abs(X) <= 1e15).all(axis=1)] = np.nan
        return out
    t = log.get("t", log.get("time", np.zeros(len(X))))
    timed, runs = np.flatnonzero(np.isfinite(t)), []
    for run in np.split(np.arange(len(X)), timed[1:][np.diff(t[timed]) < 0]):
        known = measured[run]
        known[len(run) if learn else free_run :] = np.nan
        out = model.run(X[run], known, period * learn)
        told = (np.abs(known) <= 1e15).all(axis=1, keepdims=True) & (not learn)
        runs.append(np.where(told, known, out))
    return np.concatenate(runs)


def _heading(name: str) -> str:
    """A spreadsheet would run some names as formulas."""
    return "'" * name.lstrip(" ").startswith(tuple("=+-@\t\r")) + name


def write_table(path: Path, names: List[str], table: np.ndarray) -> None:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    path.parent.mkdir(parents=True, exist_ok=True)
    with opener(str(path), "wt", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(map(_heading, names))
        np.savetxt(file, table, "%.9g", ",")


def differences(folder: Path, provider: str) -> List[float]:
    """On the test vectors, frozen and while learning: as `TOLERANCES` counts them."""
    with np.load(str(folder / "vectors.npz"), allow_pickle=False) as vectors:
        frozen = Model(folder, provider).run(vectors["x"], vectors["known"])
        learner = Learner(folder)
        learner.learn_everything()
        learning = learner.run(vectors["x"], vectors["measured"], vectors["weight"])
        errors = np.array([frozen - vectors["frozen"], learning - vectors["learning"]])
        return np.sqrt(((errors / vectors["spread"]) ** 2).mean(axis=1)).max(axis=1).tolist()


def self_test(folder: Path, provider: str) -> None:
    for (mode, tolerance), error in zip(TOLERANCES.items(), differences(folder, provider)):
        print(f"{mode}: {error:.2e} of a standard deviation; {tolerance:g} is allowed")
        if not error <= tolerance:
            raise Mistake("The self-test failed. Try --provider cpu, or copy the folder again.")
    print(f"passed on onnxruntime {onnxruntime.__version__}")


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    add = parser.add_argument
    add("log", nargs="?", type=Path, help="a CSV log, plain or gzipped")
    add("-o", "--output", type=Path, metavar="OUT.csv", help="where to write the predictions")
    add("--free-run", type=int, default=0, metavar="N", help="true outputs that start a NARX run")
    add("--learn", type=Path, metavar="FILE", help="learn, going on from and saving to this file")
    add("--learned", type=Path, metavar="FILE", help="predict, frozen, with what --learn saved")
    add("--serial", metavar="PORT", help="serve this port; needs pyserial")
    add("--baud", type=int, default=115200, help="its speed (default: %(default)s)")
    add("--provider", choices=["auto", *PROVIDERS], default="auto", help="where model.onnx runs")
    add("--self-test", action="store_true", help="compare with the Python model's answers")
    return parser


def main() -> None:
    parser, folder = _parser(), Path(__file__).resolve().parent
    args = parser.parse_args()
    if args.self_test:
        return self_test(folder, args.provider)
    if not (args.serial or (args.log and (args.output or args.learn))):
        parser.error("give LOG -o OUT.csv, --serial PORT or --self-test")
    if args.learned and (args.learn or not args.learned.is_file()):
        raise Mistake("--learned takes a file that --learn has saved, and goes without --learn.")
    saved = args.learn or args.learned
    model = Learner(folder, saved) if saved else Model(folder, args.provider)
    if args.free_run < 0 or (args.free_run and model.kind != "narx"):
        raise Mistake("--free-run takes a count of rows, for a NARX model only. Leave it out.")
    if args.serial:
        from serve import serve

        return serve(model, args.serial, args.baud, args.learn)
    own = [folder / name for name in ("model.onnx", "learn.onnx", "run.py", "start.npz")]
    if args.output and args.output.resolve() in [p.resolve() for p in (args.log, saved, *own) if p]:
        raise Mistake(f"{args.output} is also an input. Choose another name for the output.")
    log = read_log(args.log, "q1" if model.kind == "arm" else model.facts["input_names"][0])
    predicted = replay(model, log, args.free_run, bool(args.learn))
    if args.output:
        write_table(args.output, model.facts["output_names"], predicted)
    if args.learn and isinstance(model, Learner):
        model.save(args.learn)
        print("{} rows learned, {} skipped".format(*model.counts), file=sys.stderr)
    return None


if __name__ == "__main__":
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            sys.modules["run"] = sys.modules[__name__]  # so that serve.py shares these classes
            main()
    except (Mistake, OSError, EOFError, zlib.error, csv.Error) as error:
        sys.exit(f"Error: {error}")
