"""Predict + update for 21 inputs and 7 outputs: edgeelm, a BLAS loop, and four libraries."""

import sys
import time
import warnings

import numpy as np
import padasip
from pyoselm import OSELMRegressor
from reservoirpy.nodes import RLS
from river.linear_model import BayesianLinearRegression
from threadpoolctl import threadpool_limits

from edgeelm import timing
from edgeelm.kernels.runtime.compiler import kernel
from edgeelm.kernels.runtime.simd import VECTOR_BYTES, fma, pointer, splat, total


def reservoirpy_step(features):
    hidden, node = timing.numpy_features(features), RLS(alpha=1e-2)
    node.initialize(np.zeros(features), np.zeros(timing.N_OUTPUTS))
    # Its public partial_fit wraps this call in checks that cost more than the update.
    return lambda x, y: node._learning_step(hidden(x), y)


def river_step(features):
    hidden = timing.numpy_features(features)
    models = [BayesianLinearRegression() for _ in range(timing.N_OUTPUTS)]

    def step(x, y):
        h = dict(enumerate(hidden(x).tolist()))
        for model, target in zip(models, y, strict=True):
            model.predict_one(h)
            model.learn_one(h, target)

    return step


def padasip_step(features):
    hidden = timing.numpy_features(features)
    filters = [padasip.filters.FilterRLS(features, mu=1.0) for _ in range(timing.N_OUTPUTS)]

    def step(x, y):
        h = hidden(x)
        for rls, target in zip(filters, y, strict=True):
            rls.adapt(target, h)

    return step


def pyoselm_step(features):
    model = OSELMRegressor(n_hidden=features, activation_func="tanh", use_woodbury=True)
    model.fit(*timing.samples(2 * features))
    return lambda x, y: (model.predict(x[None]), model.partial_fit(x[None], y[None]))


@kernel
def fma_chains(like, turns):
    a = splat(pointer(like), like[0])
    b, c, d, e, f, g, h, i, j = a + 1, a + 2, a + 3, a + 4, a + 5, a + 6, a + 7, a + 8, a + 9
    k = a * 0.5
    for _ in range(turns):
        a, b, c, d, e = fma(k, k, a), fma(k, k, b), fma(k, k, c), fma(k, k, d), fma(k, k, e)
        f, g, h, i, j = fma(k, k, f), fma(k, k, g), fma(k, k, h), fma(k, k, i), fma(k, k, j)
    return total(a + b + c + d + e + f + g + h + i + j)


def peak_fmas_per_microsecond():
    turns, best = 10_000_000, np.inf
    for _ in range(5):
        start = time.perf_counter()
        fma_chains(np.ones(1), turns)
        best = min(best, time.perf_counter() - start)
    return 10 * turns * (VECTOR_BYTES // 8) / best / 1e6


def main(sizes):
    warnings.simplefilter("ignore")
    peak = peak_fmas_per_microsecond()
    print(f"Peak: {peak / 1e3:.1f} billion float64 FMAs a second. Times are in microseconds.\n")
    print(
        "| Features | p50 | p99.9 | max | float32 | BLAS loop | Fastest library "
        "| Share of peak FMA rate | `memory=1000`: p50, mean |\n" + "|---" * 9 + "|"
    )
    libraries = {
        "reservoirpy": reservoirpy_step,
        "river": river_step,
        "padasip": padasip_step,
        "pyoselm": pyoselm_step,
    }
    for features in sizes:
        steps = {
            "ours": timing.our_step(features),
            "memory": timing.our_step(features, memory=1000),
            "float32": timing.our_step(features, dtype="float32"),
            "blas": timing.blas_step(features),
            # padasip's update is cubic, and takes seconds a sample beyond this size.
            **{
                n: make(features)
                for n, make in libraries.items()
                if n != "padasip" or features < 999
            },
        }
        times = timing.time_steps(steps, seconds=max(0.5, features / 512))
        median = {name: np.median(taken) for name, taken in times.items()}
        ours, fastest = median["ours"], min(libraries.keys() & median, key=median.get)
        fmas = 1.5 * features**2 + features * (timing.N_INPUTS + 2 * timing.N_OUTPUTS)
        print(
            f"| {features:,} | {ours:.1f} | {np.percentile(times['ours'], 99.9):.0f} "
            f"| {times['ours'].max():.0f} | {median['float32']:.1f} "
            f"| {median['blas']:.1f} ({median['blas'] / ours:.1f}x) "
            f"| {median[fastest]:,.0f} ({median[fastest] / ours:.0f}x, {fastest}) "
            f"| {fmas / ours / peak:.0%} | {median['memory'] / ours - 1:+.0%}, "
            f"{times['memory'].mean() / times['ours'].mean() - 1:+.0%} |"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main([int(size) for size in sys.argv[1:]] or [64, 128, 256, 512, 1024, 2048])
