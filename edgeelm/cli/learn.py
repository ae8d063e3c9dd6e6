"""`edgeelm learn`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeelm.cli import export, options, terminal
from edgeelm.errors import InputError, LogError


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
    from edgeelm.workflows import learning
    from edgeelm.workflows.course import Request

    request = Request(
        logs,
        output,
        start=start,
        test=test,
        report=report,
        robot=robot,
        columns=columns,
        inputs=options.names(inputs),
        outputs=options.names(outputs),
        lags=options.lags(lags),
        ram_bytes=export.parse_bytes(ram),
        instructions=instructions,
        seed=seed,
    )
    options.check_output(output, model=True)
    if report is not None:
        options.check_output(report, *logs, test, robot)
        if report.resolve() == output.resolve():
            raise InputError("--report and --output name the same file. Choose two names.")
    figures, verdict = learning.learn(request, terminal.progress)
    figures |= {"verdict": verdict.text, "usable": verdict.usable} if as_json else {}
    terminal.show({**figures, "model": str(output)}, as_json)
    if verdict.failed:
        raise LogError(f"Do not use {output}: {verdict.text.removeprefix('Warning: ')}")
    terminal.note([verdict.text])
