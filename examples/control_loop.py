"""Add a learned feed-forward to a 1 kHz loop. For a real arm, replace the `simulation` lines."""

import edgeelm
import edgeelm_sim as sim

simulation = sim.Simulation(sim.Scenario("arm6", events=[sim.Push(at=27.5, force=10)]))
feedback = sim.Feedback(simulation)
gravity = sim.GravityPD(simulation).nominal.torque

arm = edgeelm.ArmModel(6, robot=simulation.arm.path)
compensator = edgeelm.Compensator(arm, limit=[30, 30, 20, 8, 8, 8])
touched = None

for tick in range(30_000):
    measured, desired = simulation.measured, simulation.desired
    if measured.fresh:
        arm.step(measured.t, measured.q, measured.tau, measured.qd)
    feed_forward = compensator.torque(
        desired.t, desired.q, desired.qd, desired.qdd, prior=gravity(desired.q)
    )
    simulation.step(feedback(measured, desired) + feed_forward)

    if arm.contact and arm.contact != touched:
        touched = arm.contact
        print(f"contact on joint {arm.joint_names[touched.joint]} at {touched.time:.3f} s")
    if tick % 3000 == 500:
        error = 1e3 * abs(feedback.error).max()
        print(f"{desired.t:4.1f} s  error {error:5.2f} mrad  trust {compensator.trust.min():.2f}")
