"""Put an export's files in place without harming anything else in the folder."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from edgeelm.atomic import replacing
from edgeelm.errors import ExportError

_MANIFEST = ".edgeelm-export"  # the digests of the files that exports have written here


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _known(folder: Path) -> set[str]:
    path = folder / _MANIFEST
    try:
        return set(json.loads(path.read_bytes())) if path.exists() else set()
    except (ValueError, TypeError):
        raise ExportError(f"{path} is damaged. Remove it, or choose another folder.") from None


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write them all, or none if one would replace a file that is not an unchanged export's."""
    if folder.exists() and not folder.is_dir():
        raise ExportError(f"{folder} is a file. Give the name of a folder.")
    known = _known(folder) | set(map(_digest, files.values()))
    for path in (folder / name for name in files):
        ours = path.is_file() and _digest(path.read_bytes()) in known
        if (path.exists() or path.is_symlink()) and not ours:
            raise ExportError(
                f"{path} is not from an earlier export, or has been edited since. "
                "Move it, or choose another folder."
            )
    # The manifest goes first, so that an interrupted export can be repeated.
    for name, content in {_MANIFEST: json.dumps(sorted(known), indent=0).encode(), **files}.items():
        with replacing(folder / name) as file:
            file.write(content)
