"""The cost of the classical controllers, and the memory of a simulated hour."""

import resource
import time

import edgeelm_sim as sim

CONTROLLERS = (sim.GravityPD, sim.ComputedTorque, sim.SlotineLi, sim.TrueModel)


def microseconds_a_tick(kind: type) -> float:
    simulation = sim.Simulation("arm7")
    controller = kind(simulation)
    simulation.run(controller, 1)
    start = time.process_time()
    trace = simulation.run(controller, 30)
    return 1e6 * (time.process_time() - start) / len(trace.t)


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

    for kind in CONTROLLERS:
        print(f"{kind.__name__}: {microseconds_a_tick(kind):.0f} us a tick")

    sim.excite("arm2", seconds=1)
    start = time.process_time()
    sim.excite("arm7")
    print(f"\noptimising 20 s of excitation for arm7: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    main()
