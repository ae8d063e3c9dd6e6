"""`edgeelm stream`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import devices, options, terminal
from edgeelm.errors import InputError

_ALWAYS_SHOWN = ("samples", "skipped", "lost", "payload_kg")


def _check_output(output: Path, start: Path | None) -> None:
    options.check_output(output, model=True)
    resumes = start is not None and start.exists() and output.exists() and output.samefile(start)
    if output.is_file() and output.stat().st_size and not resumes:
        raise InputError(
            f"{output} holds an earlier model, which the first checkpoint would replace. Go on "
            f"from it with --from {output}, choose another name, or remove it first."
        )


def _model(
    start: Path | None,
    robot: str | None,
    inputs: list[str] | None,
    outputs: list[str] | None,
    lags: int | str | None,
    seed: int,
    of_servos: bool,
) -> Any:
    """The model to learn on, or a function that makes an arm's from the joints' names."""
    import edgeelm
    from edgeelm.streams.servo import NewServos
    from edgeelm.workflows import servo
    from edgeelm.workflows.arm import new_model
    from edgeelm.workflows.learning import is_arm

    model = None if start is None else edgeelm.load(start).unfreeze()
    if is_arm(model, robot, inputs, outputs, lags):
        if model is None and robot is not None:
            from edgeelm_sim import robot_path

            robot_path(robot)
        if model is None and of_servos:
            return NewServos(partial(servo.new_model, robot=robot, seed=seed))
        return model or partial(new_model, robot=robot, seed=seed)
    if model is not None:
        return model.label(inputs or model.inputs, outputs or model.outputs)
    if not inputs or not outputs:
        raise InputError("Name both --inputs and --outputs.")
    if set(inputs) & set(outputs):
        raise InputError("A channel is named twice. To predict from its own past, use --lags.")
    if lags is None:
        return edgeelm.OSELM(len(inputs), len(outputs), seed=seed).label(inputs, outputs)
    return edgeelm.NARX(len(inputs), len(outputs), lags, seed=seed).label(inputs, outputs)


def stream(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A serial port, a pyserial URL, udp://:PORT, - for standard input, a log, "
            "or a servo bus as feetech:PORT or dynamixel:PORT.",
        ),
    ],
    output: options.ModelOutput,
    start: options.Start = None,
    robot: options.Robot = None,
    record: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Keep the samples in this new CSV log.")
    ] = None,
    samples: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="End after this many samples.")
    ] = None,
    wait: Annotated[
        float | None, typer.Option(min=0, metavar="S", help="End after this long with no sample.")
    ] = None,
    baud: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="By default 115200, or 1000000 on a bus.")
    ] = None,
    reset: Annotated[
        bool, typer.Option(help="Whether opening the port may reset an Arduino.")
    ] = True,
    reply: Annotated[
        bool, typer.Option("--reply", help="Answer each sample with the model's torque.")
    ] = False,
    external: options.External = None,
    pace: Annotated[
        bool, typer.Option("--pace", help="Replay a log at its own speed, not flat out.")
    ] = False,
    every: Annotated[
        float, typer.Option(min=0, metavar="S", help="Most seconds between checkpoints.")
    ] = 30.0,
    priority: Annotated[
        int | None, typer.Option(min=1, max=99, metavar="1-99", help="Real-time priority (Linux).")
    ] = None,
    core: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Pin the loop to this core (Linux).")
    ] = None,
    inputs: options.Inputs = None,
    outputs: options.Outputs = None,
    lags: options.Lags = None,
    columns: options.Columns = None,
    servos: Annotated[
        bool, typer.Option("--servos", help="Learn position servos, from q and target_q.")
    ] = False,
    calibration: devices.Calibration = None,
    ids: devices.Ids = None,
    zeros: devices.Zeros = None,
    signs: devices.Signs = None,
    rate: devices.Rate = 50.0,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Learn from a live device or a replayed log, until it ends or you press Ctrl-C."""
    from edgeelm.devices.names import kind_of
    from edgeelm.streams.link import Link
    from edgeelm.streams.sources import is_log, is_pipe

    _check_output(output, start)
    replies_on_stdout = reply and is_pipe(source)
    if replies_on_stdout and as_json:
        raise InputError("Replies to a pipe go to standard output, as --json does. Choose one.")
    # The link is opened first, and holds what comes while the model loads.
    opened: Any = source
    if kind_of(source) and not is_log(source):
        if reply:
            raise InputError("A device is only read. Leave --reply out.")
        wiring = calibration, ids, zeros, signs
        opened, servos = Link(devices.source(source, robot, start, wiring, baud, rate)), True
    elif not is_log(source):
        opened = Link(source, baud or 115200, reset)
    elif not (servos or start or inputs or outputs or lags):
        from edgeelm.workflows.servo import has_only_setpoints

        servos = has_only_setpoints(Path(source), columns)

    from edgeelm.cli.live_view import watching
    from edgeelm.streams import Stream

    names = options.names(inputs), options.names(outputs)
    model = _model(start, robot, *names, options.lags(lags), seed, servos)
    running = Stream(
        opened,
        model,
        output=output,
        record=record,
        columns=columns,
        reply=reply,
        every=every,
        external=external,
    )
    with watching(running):
        status = running.run(samples=samples, wait=wait, pace=pace, priority=priority, core=core)
    result = {
        key: value
        for key, value in asdict(status).items()
        if value is not None and (as_json or key in _ALWAYS_SHOWN or (value and "error" not in key))
    }
    if not replies_on_stdout:
        terminal.show({**result, "model": str(output)}, as_json)
