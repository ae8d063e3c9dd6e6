"""The demo: learn a simulated arm in closed loop, then identify, export and draw it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

import edgeelm_sim as sim
from edgeelm.atomic import replacing
from edgeelm.models.arm.estimates import estimate_parameters
from edgeelm.report import loop
from edgeelm.report.page import HtmlTable, Section, write_page
from edgeelm.report.replay import replays
from edgeelm_export import export, export_twin
from edgeelm_sim.replay import as_stated, in_mujoco, stretches

_FRAME = 0.16  # simulated seconds in each frame of the animation
_COMPARED = 8.0  # the errors are compared over this long before the payload [s]
_INTEGRAL = 0.5  # see `edgeelm_sim.Feedback`
_INTRODUCTION = (
    "A simulated 6-joint arm follows a random path under PID feedback at 1 kHz. edgeelm is given "
    "the arm's robot file and nothing else. It learns the torques from the noisy samples, and its "
    "feed-forward fades in as it earns trust. The arm then picks up a load, is pushed, and puts "
    "the load down. Grey is the same path and PD gains with the best of five rivals: PID with "
    "gravity, and least-squares identification and Slotine-Li adaptive control, each with and "
    "without an integrator. Least squares is given its log of the first 16 s in advance."
)
_MONITOR = (
    "A new load and a push both begin as a contact, during which nothing is learned. The push "
    "passes. The load lasts, and a mass at the tool explains it, so it becomes part of the model."
)
_IDENTIFIED = (
    "The model is a physical arm. These are the values that the run determined best, in the joints "
    "that carry the most. `edgeelm info` lists them all."
)
_TWIN = (
    "Those values go back into the robot file. Here both files run in stock MuJoCo, on another "
    "path than the one learned: from a measured state, the measured torques are applied open loop "
    "for 0.3 s. The robot file knows nothing of rotors and friction."
)
_SHOWN = 3  # joints


def _close_the_loop(progress: Callable[[float], None]) -> tuple[Any, loop.Story, dict[str, str]]:
    """Run the learner and its rivals. Returns the model, its story and the figures."""
    simulation, logged = sim.Simulation("demo"), sim.Simulation("demo")
    load = next(event for event in simulation.scenario.events if isinstance(event, sim.Payload))
    push = next(event for event in simulation.scenario.events if isinstance(event, sim.Push))
    log = logged.run(sim.ComputedTorque(logged), load.at - _COMPARED)
    names, builders = zip(*sim.tuned_rivals(log), strict=True)
    copies = [sim.Simulation("demo") for _ in builders]
    rivals = [(copy, build(copy)) for copy, build in zip(copies, builders, strict=True)]
    learning, plant = sim.Learning(simulation, integral=_INTEGRAL), simulation.plant
    model: Any = learning.model
    model.postpone_growth(lambda running: False)  # so that a slow machine shows the same run
    frames, flagged = [], []

    def watched(measured: sim.Measurement, desired: sim.Desired) -> np.ndarray:
        torque = learning(measured, desired)
        if model.contact:
            flagged.append(desired.t)
        return torque

    count = round(simulation.scenario.ticks() * simulation.period / _FRAME)
    for frame in range(count):
        error = 1e3 * simulation.run(watched, _FRAME).rms_error(motor=True)
        others = [1e3 * copy.run(rival, _FRAME).rms_error(motor=True) for copy, rival in rivals]
        frames.append(
            (
                *(simulation.desired.t, plant.bodies.skeleton(plant.q), error, others),
                *(learning.compensator.trust, plant.payload_kg, model.payload.mass),
                *(plant.push.copy(), model.contact is not None),
            )
        )
        progress((frame + 1) / count)
    t, skeleton, errors, rival_errors, *rest = map(np.array, zip(*frames, strict=True))

    before, after = (t > load.at - _COMPARED) & (t < load.at), t > load.at
    results = {}
    for name, rows in ("tracking", before), ("disturbed", after):
        ours, theirs = (np.sqrt(np.mean(e[rows] ** 2, axis=0)) for e in (errors, rival_errors))
        best = int(theirs.argmin())
        results[name] = (
            f"{ours:.2f} mrad RMS, {ours / theirs[best]:.2f}x the error of the best rival "
            f"({names[best]})"
        )
    best = int((rival_errors[before] ** 2).sum(axis=0).argmin())
    story = loop.Story(names[best], t, skeleton, errors, rival_errors[:, best], *rest)
    weighed = story.weighed_kg[np.searchsorted(story.t, load.at + 2)]
    delays = [1e3 * (t - push.at) for t in flagged if 0 <= t - push.at < push.seconds]
    results |= {
        "payload": f"{weighed:.2f} kg weighed, 2 s after picking up {load.kg:g} kg",
        "push": f"flagged after {delays[0]:.0f} ms" if delays else "not flagged",
    }
    return model, story, results


def _identification(model: Any) -> tuple[Section, str]:
    estimates: Any = estimate_parameters(model)
    determined = [each for each in estimates.parameters if each.determined]
    rows = [
        [each.name, model.joint_names[each.joint], each.meaning, each.text(), each.unit]
        for each in determined
        if each.joint < _SHOWN and each.margin < 0.05 * abs(each.value)
    ]
    table = HtmlTable(["", "joint", "what", "value", "unit"], rows, "text")
    result = f"{len(determined)} of {len(estimates.parameters)} physical parameters determined"
    return Section("Identification", [_IDENTIFIED, table]), result


def _twin(model: Any, folder: Path) -> tuple[Section, str]:
    path, twin, _ = export_twin(model, folder)
    tests = stretches(sim.simulate(sim.Simulation("demo").scenario.robot, seconds=6, seed=1), 16)
    stated, ours = (
        in_mujoco(simulator, tests, twin.chain.names)
        for simulator in (as_stated(model.robot), mujoco.MjModel.from_xml_path(str(path)))
    )
    paths = {"replayed by the robot file": stated, "by the twin": ours}
    picture = replays(twin.chain.names[:_SHOWN], tests.t, tests.path, paths)
    result = f"{tests.error(ours):.1f} mrad off after 0.3 s; the file is {tests.error(stated):.0f}"
    return Section("The twin", [_TWIN, picture]), result


def run(page: Path, film: Path, saved: Path, progress: Callable[[str], Any]) -> dict[str, Any]:
    """Write the page, its film and the model, with the exports beside them. Returns the figures."""
    with progress("Closing the loop") as advance:
        model, story, results = _close_the_loop(advance)
    model.save(saved)
    with progress("Exporting"):
        identified, results["identified"] = _identification(model)
        twin, results["twin"] = _twin(model, page.parent / "twin")
        difference = export(model, page.parent / "onnx", to="onnx")
    results["onnx"] = f"matches the model to {difference:.1g} of a torque's standard deviation"
    with progress("Drawing"):
        animation = loop.animation(story)
        with replacing(film) as file:
            file.write(animation.content)
        table = HtmlTable(["", "result"], list(results.items()), "text")
        sections = [
            Section("Learning in the loop", [_INTRODUCTION, animation, table]),
            Section("Trust, payload and contact", [_MONITOR, loop.timeline(story)]),
        ]
        write_page(page, "edgeelm demo", [*sections, identified, twin])
    return results | {"exports": [str(page.parent / name) for name in ("twin", "onnx")]}
