"""`edgeelm demo`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from edgeelm.cli import options, terminal
from edgeelm.errors import InputError


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where to leave the results.")
    ] = Path("demo"),
) -> None:
    """Watch a simulated arm learn in closed loop, and export its model and its twin."""
    start = time.perf_counter()
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Give the name of a folder.")
    page, film, saved = (output / f"demo.{kind}" for kind in ("html", "gif", "elm"))
    for path in page, film, saved:
        options.check_output(path, model=path is saved)
    output.mkdir(parents=True, exist_ok=True)
    terminal.note(["Learning a simulated 6-joint arm at 1 kHz. The first run also compiles."])

    from edgeelm.workflows.demo import run

    terminal.show({**run(page, film, saved, terminal.progress), "report": page, "model": saved})
    terminal.note([f"Took {time.perf_counter() - start:.0f} s. Open {page} in a browser."])
