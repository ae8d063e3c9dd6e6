"""Tell the user how their files were understood, through the `edgeelm` logger."""

import logging
from collections.abc import Iterable
from pathlib import Path


def note(texts: Iterable[str], about: Path | None = None) -> None:
    """Log each text at level INFO, under the name of the file that it is about."""
    for text in texts:
        logging.getLogger("edgeelm").info(f"{about.name}: {text}" if about else text)
