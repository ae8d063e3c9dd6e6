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
_INTRODUCTION = (
    "A simulated 6-joint arm follows a random path under PD feedback at 1 kHz. edgeelm is given "
    "the arm's kinematics and nothing else. It learns the torques from the noisy samples, and its "
    "feed-forward fades in as it earns trust. The arm then picks up a load, is pushed, and puts "
    "the load down. Grey is the same path and gains with the robot file's gravity alone."
)
_MONITOR = (
    "A new load and a push both begin as a contact, during which nothing is learned. The push "
    "passes. The load lasts, and a mass at the tool explains it, so it becomes part of the model."
)


def _run(progress: Callable[[float], None]) -> tuple[Any, Any, dict[str, str]]:
    """Close the loop with and without the learner. Returns the model, its story and the figures."""
    import numpy as np

    import edgeelm_sim as sim
    from edgeelm.report.loop import Story

    simulation, plain = sim.Simulation("demo"), sim.Simulation("demo")
    learning, pd, plant = sim.Learning(simulation), sim.GravityPD(plain), simulation.plant
    model: Any = learning.model
    frames, flagged = [], []

    def watched(measured: sim.Measurement, desired: sim.Desired) -> np.ndarray:
        torque = learning(measured, desired)
        if model.contact:
            flagged.append(desired.t)
        return torque

    count = round(simulation.scenario.ticks() * simulation.period / _FRAME)
    for frame in range(count):
        errors = simulation.run(watched, _FRAME).rms_error(), plain.run(pd, _FRAME).rms_error()
        frames.append(
            (
                *(simulation.desired.t, plant.bodies.skeleton(plant.q), *np.multiply(errors, 1e3)),
                *(learning.compensator.trust, plant.payload_kg, model.payload.mass),
                *(plant.push.copy(), model.contact is not None),
            )
        )
        progress((frame + 1) / count)
    story = Story(*map(np.array, zip(*frames, strict=True)))

    load = next(event for event in simulation.scenario.events if isinstance(event, sim.Payload))
    push = next(event for event in simulation.scenario.events if isinstance(event, sim.Push))
    before = (load.at - _COMPARED < story.t) & (story.t < load.at)
    ours, theirs = (np.sqrt(np.mean(e[before] ** 2)) for e in (story.error, story.plain_error))
    weighed = story.weighed_kg[np.searchsorted(story.t, load.at + 2)]
    delays = [1e3 * (t - push.at) for t in flagged if 0 <= t - push.at < push.seconds]
    results = {
        "tracking": f"{ours:.2f} mrad RMS, {theirs / ours:.0f}x lower than PD and gravity alone",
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
    from edgeelm.report.page import Section, Table, write_page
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
        table = Table(["", "result"], list(results.items()))
        sections = [
            Section("Learning in the loop", [_INTRODUCTION, animation, table]),
            Section("Trust, payload and contact", [_MONITOR, loop.timeline(story)]),
        ]
        write_page(page, "edgeelm demo", sections)
    terminal.show({**results, "report": page, "model": saved, "export": output / "onnx"})
    terminal.note([f"Took {time.perf_counter() - start:.0f} s. Open {page} in a browser."])
