"""The copy of its robot file that a model keeps, from which a twin is written later."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypedDict
from xml.parsers.expat import ExpatError

import numpy as np

from edgeelm.robot.xml_text import XmlText


class RobotSource(TypedDict):
    """A file's bytes, with its includes filled in. `path` is whole only if it names other files."""

    path: str
    content: np.ndarray


def read_source(path: str | os.PathLike[str]) -> RobotSource | None:
    """For a file that has been opened as a robot. None if it is not in an ASCII-based encoding."""
    with suppress(ExpatError, OSError, AttributeError):
        whole = Path(path).resolve()
        content = _with_includes(whole, whole.parent).edited()
        keys = (key for element in XmlText(content).root.iter() for key in element.attrib)
        name = str(whole) if any(key.startswith("file") for key in keys) else whole.name
        return RobotSource(path=name, content=np.frombuffer(content, np.uint8))
    return None


def _with_includes(path: Path, main_folder: Path) -> XmlText:
    """MuJoCo looks for a file beside the main one, and then beside the one that names it."""
    text = XmlText(path.read_bytes())
    for element in text.root.iter() if text.root.tag != "robot" else ():
        for key, name in element.items():
            if not key.startswith("file"):
                continue
            found = main_folder / name if (main_folder / name).exists() else path.parent / name
            if element.tag == "include":
                included = XmlText(_with_includes(found, main_folder).edited())
                text.replace(element, included.inside(included.root).strip())
            elif found != main_folder / name and found.exists():
                text.set(element, **{key: str(found)})
    return text
