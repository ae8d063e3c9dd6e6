"""Find built-in arms and scenarios, and read scenario files."""

import difflib
import os
import sys
from collections.abc import Iterable
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from edgeelm.errors import InputError, RobotError
from edgeelm_sim import settings
from edgeelm_sim.settings import Scenario
from edgeelm_sim.variants import settings_of

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_FILE_BYTES = 1_000_000

_HERE = Path(__file__).parent
_TABLES = {"limits": settings.Limits, "physics": settings.Physics, "sensing": settings.Sensing}
_EVENTS = {
    "payload": settings.Payload,
    "push": settings.Push,
    "drift": settings.Drift,
    "brake": settings.Brake,
    "hard_stop": settings.HardStop,
    "fault": settings.Fault,
}


def robot_path(robot: str | os.PathLike[str]) -> Path:
    """The URDF of a built-in arm, given its name. The path of any other file passes through."""
    return _locate(robot, _built_in("arms/*.urdf"), Path())


def load_scenario(source: str | os.PathLike[str] | Scenario) -> Scenario:
    """The scenario that a built-in name, a robot file or a .toml file stands for."""
    if isinstance(source, Scenario):
        return source
    path = _locate(source, _built_in("arms/*.urdf") | _built_in("scenarios/*.toml"), Path())
    if path.suffix.lower() != ".toml":
        return Scenario(os.fspath(source))
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError("a scenario may be 1 MB at most. Repeat events with `every`.")
        return _scenario(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
    except InputError as error:
        raise InputError(f"In {path}, {error}") from None
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"Cannot read {path}: {error}. A scenario is TOML in UTF-8.") from None


def _built_in(pattern: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(_HERE.glob(pattern))}


def _locate(name: str | os.PathLike[str], built_in: dict[str, Path], folder: Path) -> Path:
    path = built_in.get(os.fspath(name), folder / name)
    if not path.exists():
        raise RobotError(f"There is no file {path}. Give one, or one of {', '.join(built_in)}.")
    return path


def _scenario(document: dict[str, Any], folder: Path) -> Scenario:
    known = [spec.name for spec in fields(Scenario) if spec.name != "events"]
    _refuse_unknown(document, [*known, "variant", *_EVENTS], "")
    if isinstance(robot := document.get("robot"), str) and robot not in _built_in("arms/*.urdf"):
        document["robot"] = str(_locate(robot, _built_in("arms/*.urdf"), folder))
    preset = settings_of(document.pop("variant")) if "variant" in document else {}
    for name, kind in _TABLES.items():
        table = document.get(name, {})
        table = preset.get(name, {}) | table if isinstance(table, dict) else table
        document[name] = _build(kind, table, f"[{name}]: ")
    if "motion" in document:
        document["motion"] = _build_all(settings.Motion, document, "motion")
    events = [event for name, kind in _EVENTS.items() for event in _build_all(kind, document, name)]
    return _build(Scenario, document | {"events": events}, "")


def _build_all(kind: type, document: dict[str, Any], name: str) -> list[Any]:
    found = document.pop(name, [])
    tables = found if isinstance(found, list) else [found]
    return [_build(kind, table, f"[[{name}]] {i}: ") for i, table in enumerate(tables, 1)]


def _build(kind: type, table: Any, where: str) -> Any:
    if not isinstance(table, dict):
        raise InputError(f"{where}expected a heading with `key = value` lines; got {table!r}.")
    _refuse_unknown(table, [spec.name for spec in fields(kind)], where)
    for spec in fields(kind):
        if spec.metadata and spec.default is MISSING and spec.name not in table:
            raise InputError(f"{where}{spec.name} is missing. Give {spec.metadata['expected']}.")
    try:
        return kind(**table)
    except InputError as error:
        raise InputError(f"{where}{error}") from None


def _refuse_unknown(keys: Iterable[str], known: list[str], where: str) -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, n=1)
            hint = f"Did you mean {close[0]}? " if close else ""
            raise InputError(f"{where}{key} is unknown. {hint}The keys are {', '.join(known)}.")
