"""`edgeelm learn`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from edgeelm.cli import options, terminal
from edgeelm.errors import InputError


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def _lags(text: str | None) -> int | str | None:
    if text is None or text == "auto":
        return text
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"--lags takes auto or a whole number from 1 up, not {text!r}.")
    return int(text)


def learn(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help="Logs to learn from.")],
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
    inputs: Annotated[
        str | None, typer.Option(metavar="A,B", help="Input columns of a plant that is no arm.")
    ] = None,
    outputs: Annotated[str | None, typer.Option(metavar="C,D", help="Its output columns.")] = None,
    lags: Annotated[
        str | None,
        typer.Option(metavar="auto|N", help="Also read this many past inputs and outputs (NARX)."),
    ] = None,
    columns: options.Columns = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Learn an arm's torques, or any plant's outputs, from logs."""
    from edgeelm.cli import arms, plants
    from edgeelm.models.arm import ArmModel
    from edgeelm.models.base import load
    from edgeelm.models.scores import nmse, rmse

    options.check_output(output, model=True)
    if report is not None:
        options.check_output(report, *logs, test, robot)
        if report.resolve() == output.resolve():
            raise InputError("--report and --output name the same file. Choose two names.")
    for path in *logs, test:
        if path is not None and not path.exists():
            raise InputError(f"There is no log at {path}. Check the path.")
    model = None if start is None else load(start)
    if model is not None and (robot or lags):
        raise InputError("--from keeps that model's robot and lags. Leave --robot and --lags out.")
    is_arm = isinstance(model, ArmModel) or (model is None and not (inputs or outputs or lags))
    if (robot and not is_arm) or (is_arm and (inputs or outputs)):
        raise InputError("--inputs, --outputs and --lags are for plants that are not arms.")

    result: dict[str, Any] = {}
    before = (model.samples, model.skipped) if model is not None else (0, 0)
    with terminal.progress("Learning") as advance:
        if not is_arm:
            names = _names(inputs), _names(outputs)
            model = plants.learn(model, logs, *names, _lags(lags), columns, seed, advance)
        elif model is None:
            model = arms.learn(logs, robot, columns, seed, advance)
        else:
            result = arms.learn_more(model, logs, columns, advance)
    model.save(output)

    result = {"samples": model.samples - before[0], "skipped": model.skipped - before[1], **result}
    if test is not None:
        with terminal.progress("Testing"):
            predicted, measured = (arms if is_arm else plants).test(model, test, columns)
        names_out = [signal.name for signal in model.outputs]
        result["nmse"] = nmse(predicted, measured)
        result["rmse"] = dict(zip(names_out, rmse(predicted, measured).tolist(), strict=True))
    if report is not None:
        with terminal.progress("Writing the report"):
            (arms if is_arm else plants).report(model, report, logs, test, columns, bool(start))
        result["report"] = str(report)
    terminal.show({**result, "model": str(output)}, as_json)
