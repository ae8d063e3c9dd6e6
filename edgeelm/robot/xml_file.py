"""A robot file as an XML tree that is written back with every element on its own line number."""

import io
import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from edgeelm.errors import RobotError

MAX_FILE_BYTES = 20_000_000

COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)


class Tag(Element):
    """An element, with the line of the file on which it starts. One that we add has 0."""

    line = 0


def read_xml(path: Path, content: bytes | None = None) -> Tag:
    """The root of a URDF or MJCF file, or of `content` in its place. It holds no text."""
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise RobotError(
            f"Cannot open {path}: {error.strerror}. Give the path of a URDF or MJCF file."
        ) from None
    if len(text) > MAX_FILE_BYTES:
        raise RobotError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Give a URDF or MJCF file.")
    # TinyXML, which ROS and MuJoCo use, allows any text in a comment, and one above `<?xml`.
    text = COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), text)
    body = text.lstrip()
    above = text[: len(text) - len(body)].count(b"\n")
    # Plain expat ignores namespaces, which the Gazebo tags of many URDFs leave undeclared.
    builder, parser = TreeBuilder(Tag), expat.ParserCreate()

    def start(name: str, attributes: dict[str, str]) -> None:
        builder.start(name, attributes).line = above + parser.CurrentLineNumber  # type: ignore[attr-defined]

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    try:
        parser.Parse(body, True)
    except (expat.ExpatError, LookupError, ValueError):
        reason = f"{expat.ErrorString(parser.ErrorCode)}, line {above + parser.ErrorLineNumber}"
        raise RobotError(f"{path} is not valid XML ({reason}). Give a URDF or MJCF file.") from None
    root = builder.close()
    if root.tag not in ("robot", "mujoco"):
        raise RobotError(
            f"{path} starts with <{root.tag}>. Give a URDF (<robot>) or MJCF (<mujoco>) file."
        )
    return root  # type: ignore[return-value]


def write_xml(root: Element) -> str:
    """The tree as text in which MuJoCo's errors give the lines of the user's file."""
    parts, line = [], 1
    waiting: list[Element | str] = [root]
    while waiting:
        if isinstance(element := waiting.pop(), str):
            parts.append(element)
            continue
        gap = max(0, getattr(element, "line", 0) - line)
        line += gap
        attributes = "".join(f" {key}={quoteattr(value)}" for key, value in element.items())
        parts.append("\n" * gap + f"<{element.tag}{attributes}>")
        waiting += [f"</{element.tag}>", *reversed(element)]
    return "".join(parts)
