"""Results go to standard output; notes and progress go to standard error."""

import json
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import typer


def note(notes: Iterable[str]) -> None:
    for text in notes:
        typer.echo(_printable(text), err=True)


class _Notes(logging.Handler):
    """Prints each message once, since a file may be read several times."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self._shown:
            self._shown.add(text)
            note([text])


def show_notes(context: typer.Context) -> None:
    """Print what the library logs, for as long as a command runs."""
    logger, handler = logging.getLogger("edgeelm"), _Notes()
    context.call_on_close(partial(logger.setLevel, logger.level))
    context.call_on_close(partial(logger.removeHandler, handler))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)


@contextmanager
def progress(task: str) -> Iterator[Callable[[float], None]]:
    """A bar, on a terminal only. Yields a function to call with the share done."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = bars.add_task(escape(task), total=None)
        yield lambda share: bars.update(bar, completed=share, total=1.0)


def show(result: Mapping[str, Any], as_json: bool = False) -> None:
    """Print a result as JSON, or as aligned lines."""
    if as_json:
        typer.echo(json.dumps(_finite(result)))
        return
    result = {key: value for key, value in result.items() if value not in (None, [], {})}
    width = max(map(len, result)) + 2
    for key, value in result.items():
        for index, line in enumerate(_lines(value)):
            label = "" if index else key.replace("_", " ")
            typer.echo(_printable(label.ljust(width) + line))


def _lines(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}: {_lines(item)[0]}" for key, item in value.items()]
    if isinstance(value, list | tuple):
        items = [_lines(item)[0] for item in value]
        return items if any(item.endswith(".") for item in items) else [", ".join(items)]
    return [f"{value:.4g}" if isinstance(value, float) else str(value)]


def _printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(c if c.isprintable() else "?" for c in text)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
