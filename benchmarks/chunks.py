"""`partial_fit` on 100,000 rows beside hpelm and pyoselm, and its memory."""

import contextlib
import io
import time
import tracemalloc
import warnings

import hpelm
from pyoselm import OSELMRegressor
from threadpoolctl import threadpool_limits

import edgeelm
from edgeelm.timing import N_INPUTS, N_OUTPUTS, samples


def ours(X, Y, nodes):
    edgeelm.OSELM(N_INPUTS, N_OUTPUTS, nodes, direct_links=False).partial_fit(X, Y)


def with_hpelm(X, Y, nodes):
    with contextlib.redirect_stdout(io.StringIO()):
        model = hpelm.ELM(N_INPUTS, N_OUTPUTS, norm=1e-2)
        model.add_neurons(nodes, "tanh")
        model.train(X, Y, "r")


def with_pyoselm(X, Y, nodes):
    model = OSELMRegressor(n_hidden=nodes, activation_func="tanh")
    for start in range(0, len(X), 10_000):
        model.partial_fit(X[start : start + 10_000], Y[start : start + 10_000])


def best_time(job, *arguments, repeats=3):
    taken = []
    for _ in range(repeats):
        start = time.perf_counter()
        job(*arguments)
        taken.append(time.perf_counter() - start)
    return min(taken)


def main():
    warnings.simplefilter("ignore")
    X, Y = samples(100_000)
    print("| nodes | edgeelm | hpelm | pyoselm |\n|---|---|---|---|")
    for nodes in 64, 128, 256, 512, 1024:
        own = best_time(ours, X, Y, nodes)
        peers = best_time(with_hpelm, X, Y, nodes), best_time(with_pyoselm, X, Y, nodes, repeats=1)
        cells = " | ".join(f"{peer:.2f} s ({peer / own:.1f}x)" for peer in peers)
        print(f"| {nodes} | {own:.3f} s | {cells} |")
    for rows in 100_000, 1_000_000:
        X, Y = samples(rows)
        tracemalloc.start()
        ours(X, Y, 256)
        print(f"{rows} rows, 256 nodes: peak {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
