"""`edgeelm demo`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import options, terminal
from edgeelm.errors import InputError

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


def _run(progress: Callable[[float], None]) -> tuple[Any, Any, dict[str, str]]:
    """Run the learner and its rivals. Returns the model, its story and the figures."""
    import numpy as np

    import edgeelm_sim as sim
    from edgeelm.report.loop import Story

    simulation, logged = sim.Simulation("demo"), sim.Simulation("demo")
    load = next(event for event in simulation.scenario.events if isinstance(event, sim.Payload))
    push = next(event for event in simulation.scenario.events if isinstance(event, sim.Push))
    log = logged.run(sim.ComputedTorque(logged), load.at - _COMPARED)
    names, builders = zip(*sim.tuned_rivals(log), strict=True)
    twins = [sim.Simulation("demo") for _ in builders]
    rivals = [(twin, build(twin)) for twin, build in zip(twins, builders, strict=True)]
    learning, plant = sim.Learning(simulation, integral=_INTEGRAL), simulation.plant
    model: Any = learning.model
    frames, flagged = [], []

    def watched(measured: sim.Measurement, desired: sim.Desired) -> np.ndarray:
        torque = learning(measured, desired)
        if model.contact:
            flagged.append(desired.t)
        return torque

    count = round(simulation.scenario.ticks() * simulation.period / _FRAME)
    for frame in range(count):
        error = 1e3 * simulation.run(watched, _FRAME).rms_error(motor=True)
        others = [1e3 * twin.run(rival, _FRAME).rms_error(motor=True) for twin, rival in rivals]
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
    story = Story(names[best], t, skeleton, errors, rival_errors[:, best], *rest)
    weighed = story.weighed_kg[np.searchsorted(story.t, load.at + 2)]
    delays = [1e3 * (t - push.at) for t in flagged if 0 <= t - push.at < push.seconds]
    results |= {
        "payload": f"{weighed:.2f} kg weighed, 2 s after picking up {load.kg:g} kg",
        "push": f"flagged after {delays[0]:.0f} ms" if delays else "not flagged",
    }
    return model, story, results


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where to leave the results.")
    ] = Path("demo"),
) -> None:
    """Watch a simulated arm learn in closed loop, and export what it learned."""
    start = time.perf_counter()
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Give the name of a folder.")
    page, film, saved = (output / f"demo.{kind}" for kind in ("html", "gif", "elm"))
    for path in page, film, saved:
        options.check_output(path, model=path is saved)
    output.mkdir(parents=True, exist_ok=True)
    terminal.note(["Learning a simulated 6-joint arm at 1 kHz. The first run also compiles."])

    from edgeelm.atomic import replacing
    from edgeelm.report import loop
    from edgeelm.report.page import HtmlTable, Section, write_page
    from edgeelm_export import export

    with terminal.progress("Closing the loop") as advance:
        model, story, results = _run(advance)
    model.save(saved)
    with terminal.progress("Exporting"):
        difference = export(model, output / "onnx", to="onnx")
    results["onnx"] = f"matches the model to {difference:.1g} of a torque's standard deviation"
    with terminal.progress("Drawing"):
        animation = loop.animation(story)
        with replacing(film) as file:
            file.write(animation.content)
        table = HtmlTable(["", "result"], list(results.items()))
        sections = [
            Section("Learning in the loop", [_INTRODUCTION, animation, table]),
            Section("Trust, payload and contact", [_MONITOR, loop.timeline(story)]),
        ]
        write_page(page, "edgeelm demo", sections)
    terminal.show({**results, "report": page, "model": saved, "export": output / "onnx"})
    terminal.note([f"Took {time.perf_counter() - start:.0f} s. Open {page} in a browser."])
