"""One HTML file of text, tables and pictures. All text is escaped, and nothing is fetched."""

import base64
import math
import os
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from edgeelm.atomic import replacing


class HtmlTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str | float]]
    style: str = "numbers"  # which stand to the right; "text" stands to the left


class Picture(NamedTuple):
    description: str
    content: bytes
    media_type: str = "image/png"


class Section(NamedTuple):
    """A string among the parts is a paragraph."""

    heading: str
    parts: Sequence[str | HtmlTable | Picture]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if math.isfinite(value) else "-"
    return str(value)


def write_page(path: str | os.PathLike[str], title: str, sections: Sequence[Section]) -> None:
    """Write the page atomically."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters.update(cell=_cell, base64=lambda data: base64.b64encode(data).decode())
    template = environment.from_string(
        resources.files(__package__).joinpath("page.html").read_text()
    )
    with replacing(path) as file:
        file.write(template.render(title=title, sections=sections).encode())
