"""`edgeelm learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import export, options, terminal
from edgeelm.errors import InputError, LogError, MissingSignalError


def learn(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG", help="Logs to learn from.")],
    output: options.ModelOutput,
    robot: options.Robot = None,
    test: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Score the frozen model on this log.")
    ] = None,
    start: options.Start = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write a page of plots and errors."),
    ] = None,
    inputs: options.Inputs = None,
    outputs: options.Outputs = None,
    lags: options.Lags = None,
    columns: options.Columns = None,
    ram: export.Ram = None,
    instructions: export.Instructions = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Learn an arm's torques or setpoints, or any plant's outputs, from logs."""
    import numpy as np

    from edgeelm.models.base import load
    from edgeelm.models.scores import nmse, rmse
    from edgeelm.models.servo import ServoModel
    from edgeelm.models.transfer import Transfer
    from edgeelm.workflows import arm, plant, servo

    ram_bytes = export.parse_bytes(ram)
    options.check_output(output, model=True)
    if report is not None:
        options.check_output(report, *logs, test, robot)
        if report.resolve() == output.resolve():
            raise InputError("--report and --output name the same file. Choose two names.")
    for path in *logs, test:
        if path is not None and not path.exists():
            raise InputError(f"There is no log at {path}. Check the path.")
    model: Any = None if start is None else load(start)
    is_arm = options.is_arm(model, robot, inputs, outputs, lags)

    result: dict[str, Any] = {}
    is_new_arm = is_arm and model is None
    is_servo = isinstance(model, ServoModel) or (
        is_new_arm and servo.is_asked_for(logs[0], columns)
    )
    with terminal.progress("Learning") as advance:
        if is_servo:
            model = servo.learn(model, logs, robot, columns, seed, advance)
        elif not is_arm:
            names = options.names(inputs), options.names(outputs)
            model = plant.learn(model, logs, *names, options.lags(lags), columns, seed, advance)
        elif model is None:
            try:
                model = arm.learn(logs, robot, columns, seed, advance)
            except MissingSignalError:
                if not (is_servo := servo.has_setpoints(logs[0], columns)):
                    raise
                model = servo.learn(None, logs, robot, columns, seed, advance)
        else:
            model = arm.learn_more(model, logs, columns, advance)
    held_out = getattr(model, "held_out_nmse", None)
    if isinstance(model, Transfer):
        held_out = np.array([model.errors.get(model.case, np.nan)])
        model, result = model.model, model.summary()
    if ram or instructions:
        from edgeelm_export import cost, shrink

        model = shrink(model, ram_bytes=ram_bytes, instructions=instructions)
        result |= cost(model)
    model.save(output)

    result = {"samples": model.samples, "skipped": model.skipped, **result}
    trial = None
    if test is not None:
        with terminal.progress("Testing"):
            if is_servo:
                predicted, measured = servo.test(model, test, columns)
                result["unexplained"] = servo.unexplained(predicted, measured)
            elif is_arm:
                trial = arm.test(model, test, columns)
                predicted, measured = trial.predicted, np.asarray(trial.log.tau)
            else:
                predicted, measured = plant.test(model, test, columns)
        names_out = [signal.name for signal in model.outputs]
        result["nmse"] = nmse(predicted, measured)
        result["rmse"] = dict(zip(names_out, rmse(predicted, measured).tolist(), strict=True))
    if is_servo:
        verdict = servo.verdict(model, result.get("unexplained"))
    elif is_arm:
        verdict = arm.verdict(model, held_out, trial, logs, columns)
    else:
        verdict = plant.verdict(model, result.get("nmse"), held_out)
    if report is not None:
        with terminal.progress("Writing the report"):
            workflow = servo if is_servo else arm if is_arm else plant
            workflow.report(model, report, logs, test, columns, bool(start), verdict)
        result["report"] = str(report)
    result |= {"verdict": verdict.text, "usable": verdict.usable} if as_json else {}
    terminal.show({**result, "model": str(output)}, as_json)
    if verdict.failed:
        raise LogError(f"Do not use {output}: {verdict.text.removeprefix('Warning: ')}")
    terminal.note([verdict.text])
