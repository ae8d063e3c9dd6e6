"""Fill in the templates. Numbers round-trip, and users' names stay text."""

import functools
import math
import re
import textwrap
from typing import Any

import jinja2
import numpy as np

from edgeelm.errors import ExportError

_WIDTH = 96
_LARGEST = float(np.finfo(np.float32).max)


_RESERVED = """alignas and asm auto bool break case catch char class const continue cos default
delete do double else emit enum errno exp explicit export extern float floor for friend goto if
inline int linux log long model mutable namespace new operator pow private protected public real
register restrict return short signals signed sin sizeof slots sqrt squared state static struct
switch template this throw truncated try typedef union unix unsigned using virtual void volatile"""


@functools.cache
def identifier(name: str) -> str:
    """A Python name that C, C++, Qt's macros and the generated code all leave free."""
    return name + "_" * (name in _RESERVED.split() or name == "_")


def literal(value: Any, real: str = "float") -> str:
    if isinstance(value, bool | int | np.integer):
        return str(value).lower()
    if not math.isfinite(value):
        name = "(double)" * (real == "double") + ("NAN" if math.isnan(value) else "INFINITY")
        return "-" * int(value < 0) + name
    if real == "double":
        return repr(float(value))
    if abs(value) > _LARGEST:
        raise ExportError("This model holds numbers too large for float32. Use larger units.")
    return f"{np.float32(value if abs(value) > 1e-37 else 0)!s}f"


def prose(text: str) -> str:
    """Our own words, inside a C comment."""
    return text.replace("*/", "* /").replace("/*", "/ *")


def block_comment(text: str, opening: str = "/*") -> str:
    lines = prose(text).splitlines()
    return "\n".join([f"{opening} {lines[0]}", *(f" * {x}".rstrip() for x in lines[1:])]) + " */"


def folded(line: str) -> str:
    indent = " " * (len(line) - len(line.lstrip()) + 8)
    options: Any = {"break_long_words": False, "break_on_hyphens": False}
    return (
        line if len(line) <= 100 else textwrap.fill(line, 100, subsequent_indent=indent, **options)
    )


def _string(text: str) -> str:
    """Octal escapes end after three digits, and leave no quote, trigraph or line break."""
    escaped = re.sub(rb"[^\w .,:/()\[\]^+-]", lambda m: b"\\%03o" % m[0][0], text.encode())
    return f'"{escaped.decode()}"'


def _comment(text: str) -> str:
    return re.sub(r"[^\w .,:/()\[\]^%+-]", "_", text[:120], flags=re.ASCII)


_LITERALS: dict[str, Any] = {
    "float": lambda value: literal(float(value)),
    "double": lambda value: literal(float(value), "double"),
    "int16_t": lambda value: str(int(value)),
    "text": str,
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
_TEMPLATES.filters.update(
    real=_LITERALS["float"], table=_table, comment=_comment, folded=folded, literal=literal
)


def render(template: str, **context: Any) -> bytes:
    return _TEMPLATES.get_template(f"{template}.j2").render(context).encode()
