"""Fill in the templates. Numbers round-trip, and users' names stay text."""

import math
import re
import textwrap
from typing import Any

import jinja2
import numpy as np

from edgeelm.errors import ExportError

_WIDTH = 96
_LARGEST = float(np.finfo(np.float32).max)


def _real(value: float) -> str:
    if math.isnan(value):
        return "NAN"
    if abs(value) > _LARGEST:
        raise ExportError("This model holds numbers too large for float32. Use larger units.")
    return f"{np.float32(value if abs(value) > 1e-37 else 0)!s}f"


def _string(text: str) -> str:
    """Octal escapes end after three digits, and leave no quote, trigraph or line break."""
    escaped = re.sub(rb"[^\w .,:/()\[\]^+-]", lambda m: b"\\%03o" % m[0][0], text.encode())
    return f'"{escaped.decode()}"'


def _comment(text: str) -> str:
    return re.sub(r"[^\w .,:/()\[\]^%+-]", "_", text[:120], flags=re.ASCII)


_LITERALS: dict[str, Any] = {
    "float": _real,
    "double": lambda value: repr(float(value)),
    "int": lambda value: str(int(value)),
    "string": _string,
}


def _table(values: Any, kind: str = "float") -> str:
    """A C initialiser, on one line if it is short."""
    if np.ndim(values) == 2:
        items = ["{" + ", ".join(map(_LITERALS[kind], row)) + "}" for row in values]
    else:
        items = list(map(_LITERALS[kind], values))
    if sum(map(len, items)) + 2 * len(items) < 60:
        return "{" + ", ".join(items) + "}"
    lines = [""]
    for item in items:
        if len(item) > _WIDTH and kind != "string":
            lines += [*textwrap.wrap(item + ",", _WIDTH - 2, subsequent_indent=" "), ""]
        elif len(lines[-1]) + len(item) < _WIDTH - 1:
            lines[-1] += f"{item}, "
        else:
            lines.append(f"{item}, ")
    return "{\n" + "".join(f"    {line.rstrip()}\n" for line in lines if line) + "}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("edgeelm_export"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(real=_real, table=_table, comment=_comment)


def render(template: str, **context: Any) -> bytes:
    return _TEMPLATES.get_template(f"{template}.j2").render(context).encode()
