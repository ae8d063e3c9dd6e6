"""Label free motion, contact and carrying in simulated runs, from what a frozen model misses."""

import numpy as np
import sets

import edgeelm
import edgeelm_sim as sim
from edgeelm.estimators import ELMClassifier, HierarchicalClassifier, StructuredPerceptron

SEEDS = range(3)
VIEWS = [slice(6), slice(6, 12)]


def run(model, seed):
    """40 s at 100 Hz: positions and torque residuals, and each row's phase."""
    rng, events = np.random.default_rng(seed), []
    for start in range(0, 40, 10):
        at = start + rng.uniform(0, 1, 4) + [0.5, 2.5, 4.5, 8.5]
        events += [sim.Push(at=t, force=rng.uniform(3, 10), seconds=0.8) for t in at[:2]]
        events += [sim.Payload(at=at[2], kg=rng.uniform(0.2, 0.6)), sim.Payload(at=at[3], kg=0)]
    simulation = sim.Simulation(sim.Scenario("arm6", events=events), seed=seed)
    trace = simulation.run(sim.ComputedTorque(simulation), seconds=40)
    t, (q, qd, tau) = trace.measured[trace.fresh, 0], np.hsplit(trace.measured[trace.fresh, 1:], 3)
    phases = np.where(trace.push.any(axis=1), 1, 2 * (trace.payload_kg > 0))[trace.fresh]
    return np.hstack([q, tau - model.predict(t, q, qd)])[::10], phases[::10]


def main():
    log = sim.simulate("arm6", seconds=60)
    model = edgeelm.ArmModel(6, sim.robot_path("arm6")).fit(log.t, log.q, log.tau, log.qd)
    runs = [run(model, seed) for seed in range(1, 13)]
    X, y = map(np.concatenate, zip(*runs[:8], strict=True))
    changes = sum(np.count_nonzero(np.diff(phases)) for _, phases in runs[8:])
    sets.heading("Labeller", "Accuracy", f"Changes of label ({changes} true)")
    for name, kind, settings, given in (
        ("Perceptron", StructuredPerceptron, {}, [[len(phases) for _, phases in runs[:8]]]),
        ("ELM, each row alone", ELMClassifier, {}, []),
        ("Hierarchical, each row alone", HierarchicalClassifier, {"views": VIEWS}, []),
    ):
        rows = []
        for seed in SEEDS:
            labeller = kind(random_state=seed, **settings).fit(X, y, *given)
            found = [labeller.predict(signals) for signals, _ in runs[8:]]
            right = sets.score(np.concatenate(found), np.concatenate([p for _, p in runs[8:]]))
            rows.append([right, sum(np.count_nonzero(np.diff(f)) for f in found)])
        right, changed = np.mean(rows, axis=0)
        sets.row(name, f"{right:.1f}", f"{changed:,.0f}")
