"""One prediction of a 21 -> 128 -> 7 tanh network in our exports, onnxruntime and emlearn.

Needs emlearn and scikit-learn. Each figure is the least, over interleaved rounds, of the mean time
of a call. Both C programs are built with `cc -O2` and called from a C loop.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import emlearn
import numpy as np
import onnxruntime
from sklearn.neural_network import MLPRegressor

import edgeelm
from edgeelm_export import export
from edgeelm_export.graphs.builder import Graph

INPUTS, HIDDEN, OUTPUTS, ROUNDS, CALLS = 21, 128, 7, 15, 2000
PROGRAM = """
#include <stdio.h>
#include <time.h>
#include "%s"
int main(void) {
    float x[21], y[7];
    %s;
    clock_t start = clock();
    for (int call = 20000; call--;) {
        for (int i = 0; i < 21; i++) x[i] = 0.01f * (float)(i + call %% 64) - 0.4f;
        %s;
        __asm__ volatile("" : : "r"(y) : "memory");
    }
    printf("%%g %%g", (double)(clock() - start) / CLOCKS_PER_SEC / 20000, y[0]);
}
"""


def as_sklearn(model: edgeelm.OSELM, X: np.ndarray, Y: np.ndarray) -> MLPRegressor:
    """The same network, with the input scaling folded into its first layer."""
    network, peer = (
        model.network,
        MLPRegressor(hidden_layer_sizes=(HIDDEN,), activation="tanh").partial_fit(X, Y),
    )
    weights = network.scale[:, None] * network.layers[0].weights
    peer.coefs_ = [weights, network.blocks[0].weights.T]
    peer.intercepts_ = [network.layers[0].bias - network.centre @ weights, np.zeros(OUTPUTS)]
    return peer


def build(folder: Path, name: str, parts: tuple[str, str, str], *more: str) -> Path:
    (folder / f"{name}.c").write_text(PROGRAM % parts)
    command = ["cc", "-O2", "-w", "-o", name, f"{name}.c", *more, "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / name


def time_session(session: onnxruntime.InferenceSession, x: np.ndarray) -> float:
    feed, start = {"x": x}, time.process_time()
    for _ in range(CALLS):
        session.run(["y"], feed)
    return (time.process_time() - start) / CALLS


def main(folder: Path) -> None:
    X = np.random.default_rng(0).uniform(-1, 1, (2000, INPUTS))
    Y = np.sin(2 * X[:, :OUTPUTS])
    model = edgeelm.OSELM(INPUTS, OUTPUTS, HIDDEN, direct_links=False).partial_fit(X, Y)
    export(model, folder, "c")
    export(model, folder, "onnx")
    emlearn.convert(as_sklearn(model, X, Y), method="loadable").save("peer", str(folder / "peer.h"))
    ours = "model.h", "static model_state m; model_init(&m)", "model_predict(&m, x, y)"
    theirs = "peer.h", "", "eml_net_regress(&peer, x, 21, y, 7)"
    programs = {
        "our C": build(folder, "ours", ours, "model.c"),
        "emlearn": build(folder, "theirs", theirs, f"-I{emlearn.includedir}"),
    }
    empty, options = Graph("batch"), onnxruntime.SessionOptions()
    empty.output("y", empty.input("x", INPUTS).apply("Identity"), INPUTS)
    options.intra_op_num_threads = 1
    sessions = {
        "our graph in onnxruntime": onnxruntime.InferenceSession(folder / "model.onnx", options),
        "an empty graph": onnxruntime.InferenceSession(empty.finish({}), options),
    }
    times: dict[str, list[float]] = {name: [] for name in (*programs, *sessions)}
    for _ in range(ROUNDS):
        for name, program in programs.items():
            seconds, y = map(float, subprocess.check_output([program]).split())
            np.testing.assert_allclose(
                y, model.predict(0.01 * np.arange(INPUTS) - 0.4)[0], atol=1e-3
            )
            times[name].append(seconds)
        for name, session in sessions.items():
            times[name].append(time_session(session, X[:1].astype(np.float32)))
    print("| | time |\n|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {1e6 * min(seconds):.2f} µs |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # emlearn builds in the working folder
        main(Path(scratch))
