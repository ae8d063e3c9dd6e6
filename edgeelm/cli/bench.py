"""`edgeelm bench`."""

import typer

from edgeelm.cli import options, terminal

_SIZES = (64, 128, 256, 512)


def bench(as_json: options.Json = False) -> None:
    """Time the learning step on this machine, beside a hand-written BLAS loop."""
    import numpy as np
    from threadpoolctl import threadpool_limits

    from edgeelm import timing

    rows = []
    with terminal.progress("Timing") as advance, threadpool_limits(1):
        for done, features in enumerate(_SIZES):
            advance(done / len(_SIZES))
            steps = {"ours": timing.our_step(features), "blas": timing.blas_step(features)}
            times = timing.time_steps(steps, seconds=0.5)
            p50, p999, worst = np.percentile(times["ours"], [50, 99.9, 100]).tolist()
            blas = float(np.median(times["blas"]))
            row = {"features": features, "p50_us": p50, "p99.9_us": p999, "max_us": worst}
            rows.append(row | {"blas_p50_us": blas, "speedup": blas / p50})
    if as_json:
        return terminal.show({"step": rows}, as_json)
    typer.echo(f"OSELM.step, {timing.N_INPUTS} inputs and {timing.N_OUTPUTS} outputs, float64")
    typer.echo("".join(f"{key.replace('_', ' '):>13}" for key in rows[0]))
    for row in rows:
        typer.echo("".join(f"{round(value, 1):>13}" for value in row.values()))
