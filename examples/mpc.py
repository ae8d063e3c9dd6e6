"""Model-predictive control on an identified arm: iterative LQR from `rollout` and `linearize`."""

import numpy as np

import edgeelm
import edgeelm_sim as sim

STEP, HORIZON = 0.005, 15  # seconds, and steps that the plan looks ahead
POSITION, SPEED, ACCELERATION = 1.0, 1e-4, 1e-7  # the costs of squared errors


class Planner:
    """Improves the last plan by one Gauss-Newton step each time that it is asked."""

    def __init__(self, arm, q):
        self.arm, self.n = arm, len(q)
        self.torques = np.tile(arm.gravity(q), (HORIZON, 1))

    def __call__(self, q, qd, goals):
        """The torque to apply now, for (HORIZON, 2 n) wanted positions and speeds."""
        arm, n, eye = self.arm, self.n, np.eye(self.n)
        states = np.hstack(arm.rollout(q, qd, self.torques, STEP))
        before = np.vstack([np.append(q, qd), states[:-1]])
        by_q, by_qd, by_tau = arm.linearize(before[:, :n], before[:, n:], self.torques)
        # Implicit in speed, as friction is stiff: qd' = qd + STEP qdd(q, qd'), q' = q + STEP qd'.
        damped = np.linalg.inv(eye - STEP * by_qd)
        speeds = np.concatenate([STEP * damped @ by_q, damped], axis=2)
        A = np.concatenate([np.eye(n, 2 * n) + STEP * speeds, speeds], axis=1)
        B = np.concatenate([STEP * eye, eye]) @ (STEP * damped @ by_tau)

        Q = np.diag(np.repeat([POSITION, SPEED], n))
        V, v, policy = 0 * Q, np.zeros(2 * n), []
        for k in reversed(range(HORIZON)):  # the Riccati recursion
            V, v = V + Q, v + Q @ (states[k] - goals[k])
            curvature = B[k].T @ V @ B[k] + ACCELERATION * by_tau[k].T @ by_tau[k]
            law = -np.linalg.solve(curvature, B[k].T @ np.column_stack([V @ A[k], v]))
            closed = A[k] + B[k] @ law[:, :-1]
            V, v = A[k].T @ V @ closed, closed.T @ v
            V = (V + V.T) / 2
            policy.insert(0, law)

        change, steps = np.zeros(2 * n), np.zeros_like(self.torques)
        for k, law in enumerate(policy):
            steps[k] = law @ np.append(change, 1)
            change = A[k] @ change + B[k] @ steps[k]
        # Friction bends the plan, so try several lengths of the step as one batch.
        plans = self.torques + 0.5 ** np.arange(8)[:, None, None] * steps
        errors = np.concatenate(arm.rollout(q, qd, plans, STEP), axis=2) - goals
        best = plans[(errors**2 @ Q.diagonal()).sum(axis=1).argmin()]
        self.torques = np.vstack([best[1:], best[-1:]])
        return best[0]


def track(arm, seconds=3.0):
    """RMS error [mrad] in following a sine from rest, with no other feedback than the planner."""
    simulation = sim.Simulation("arm6")  # stands in for your arm
    start, errors = simulation.measured.q.copy(), []
    planner = Planner(arm, start)
    for tick in range(round(seconds / STEP)):
        t = STEP * (tick + 1 + np.arange(HORIZON)[:, None])
        goals = np.hstack([start + 0.3 * (1 - np.cos(2 * t)), 0 * start + 0.6 * np.sin(2 * t)])
        torque = planner(simulation.measured.q, simulation.measured.qd, goals)
        for _ in range(round(STEP / simulation.period)):
            simulation.step(torque)
        errors.append(simulation.measured.q - goals[0, :6])
    return 1e3 * np.sqrt(np.mean(np.square(errors)))


if __name__ == "__main__":
    log, robot = sim.simulate("arm6", seconds=20), sim.robot_path("arm6")
    identified = edgeelm.ArmModel(6, robot).fit(log.t, log.q, log.tau, log.qd)
    print(f"RMS tracking error: {track(identified):.2f} mrad")
