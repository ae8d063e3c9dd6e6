"""The model file: a zip of one JSON document and the .npy arrays that it refers to."""

import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.atomic import replacing
from edgeelm.errors import ModelFileError
from edgeelm.models.file.migration import VERSION, upgrade

MAX_BYTES = 2**31  # unpacked
_DOCUMENT = "edgeelm.json"


def write(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    """Save nested dicts, lists, strings, numbers and arrays, atomically."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, payload: bytes) -> None:
            # A bare ZipInfo has a fixed date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), payload, zipfile.ZIP_DEFLATED, 1)

        def refer(array: np.ndarray) -> dict[str, str]:
            name, buffer = f"{len(archive.filelist)}.npy", io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            add(name, buffer.getvalue())
            return {"npy": name}

        document = json.dumps({"version": VERSION, **content}, default=refer, indent=1)
        add(_DOCUMENT, document.encode())


def is_model(path: str | os.PathLike[str]) -> bool:
    """Whether the file begins as a model file does, even if it is cut short."""
    with Path(path).open("rb") as file:
        start = file.read(35)
    return start.startswith(b"PK\x03\x04") and start.endswith(b"0.npy")


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The inverse of `write`. Nothing in the file is ever executed."""
    try:
        if not is_model(path):
            raise ModelFileError(f"{path} is not an edgeelm model. Make one with `edgeelm learn`.")
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.filelist) > MAX_BYTES:
                raise ModelFileError(f"{path} unpacks to over 2 GiB, which no model does.")
            document = archive.read(_DOCUMENT)
            version = json.loads(document)["version"]
            if version not in range(1, VERSION + 1):
                raise ModelFileError(
                    f"{path} has format version {version}, and this edgeelm reads up to "
                    f"{VERSION}. Upgrade edgeelm."
                )
            unread = set(archive.namelist())

            def resolve(node: dict[str, Any]) -> Any:
                if set(node) != {"npy"}:
                    return node
                unread.remove(node["npy"])
                return np.load(io.BytesIO(archive.read(node["npy"])), allow_pickle=False)

            return upgrade(json.loads(document, object_hook=resolve))
    except ModelFileError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelFileError(f"Cannot open the model {path}: {error.strerror}.") from None
    except DAMAGE as error:
        raise damaged(path, error) from None


DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(LookupError, ValueError, TypeError, AttributeError, OverflowError),
)


def damaged(path: str | os.PathLike[str], error: Exception) -> ModelFileError:
    return ModelFileError(f"{path} is cut short or damaged ({error}). Copy or learn it again.")
