"""`edgeelm info`."""

from pathlib import Path
from typing import Annotated

import typer

from edgeelm.cli import options, terminal


def info(
    path: Annotated[Path, typer.Argument(metavar="MODEL|LOG", help="The file to describe.")],
    columns: options.Columns = None,
    as_json: options.Json = False,
) -> None:
    """Describe a model, or show what is understood of a log."""
    from edgeelm.logs import describe
    from edgeelm.models.file.archive import is_model

    if path.suffix == ".elm" or (path.is_file() and is_model(path)):
        from edgeelm.models.summary import describe_model

        terminal.show(describe_model(options.open_model(path), as_text=not as_json), as_json)
    else:
        terminal.show(describe(path, columns=columns), as_json)
