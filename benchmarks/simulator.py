"""Tracking error and cost of the classical controllers, and the memory of a simulated hour."""

import resource
import time

import numpy as np

import edgeelm_sim as sim

ARMS = ("arm2", "arm6", "arm7")
CONTROLLERS = (sim.GravityPD, sim.ComputedTorque, sim.SlotineLi, sim.TrueModel)
SEEDS = range(5)


def track(robot: str, kind: type, seed: int) -> tuple[float, float]:
    """RMS error [mrad] and CPU time for each tick [us], over the second half of a minute."""
    simulation = sim.Simulation(robot, seed=seed)
    controller = kind(simulation)
    simulation.run(controller, 30)
    start = time.process_time()
    trace = simulation.run(controller, 30)
    return 1e3 * trace.rms_error(), 1e6 * (time.process_time() - start) / len(trace.t)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    # This comes first, while the peak is still its own.
    simulation = sim.Simulation("arm7")
    controller = sim.GravityPD(simulation)
    for seconds in (60, 3540):
        for _ in simulation.chunks(controller, seconds):
            pass
        print(f"peak memory after {simulation.desired.t:.0f} s: {peak_megabytes():.0f} MB")

    print(f"\n| controller | {' | '.join(ARMS)} | us a tick, {ARMS[-1]} |\n|---|---|---|---|---|")
    for kind in CONTROLLERS:
        runs = np.array([[track(robot, kind, seed) for seed in SEEDS] for robot in ARMS])
        errors = " | ".join(f"{error:.2f}" for error in runs[..., 0].mean(1))
        print(f"| `{kind.__name__}` | {errors} | {np.median(runs[-1, :, 1]):.0f} |")

    sim.excite("arm2", seconds=1)
    start = time.process_time()
    sim.excite("arm7")
    print(f"\noptimising 20 s of excitation for arm7: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    main()
