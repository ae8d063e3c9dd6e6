"""Read a LeRobot dataset's folder, of version 2 or 3: its measured joints and their actions."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from edgeelm.errors import LogError
from edgeelm.logs.table import Table, check_shape

FORMAT = "LeRobot"
_INFO, _MAX_INFO_BYTES = "meta/info.json", 10_000_000
_STATE, _ACTION = "observation.state", "action"


def is_dataset(folder: Path) -> bool:
    return (folder / _INFO).is_file()


def read_lerobot(folder: Path) -> Table:
    """Columns `t`, `q_NAME` and `target_q_NAME`. Time restarts at each episode."""
    import polars as pl

    with (folder / _INFO).open("rb") as file:
        info = json.loads(file.read(_MAX_INFO_BYTES))
    if not re.match(r"v?[23]\b", version := str(info.get("codebase_version"))):
        raise LogError(f"The dataset is of version {version[:20]}. Convert it to version 2 or 3.")
    state, action = (_names(info.get("features", {}), key) for key in (_STATE, _ACTION))
    joints = [name for name in action if name in state and not name.endswith(".vel")]
    if not joints or any(re.search(r"(^|[._])(ee|eef|x|y|z)($|[._])", name) for name in joints):
        raise LogError(
            f"The dataset's actions ({', '.join(action[:8])}) are not setpoints for the joints "
            f"that it measures ({', '.join(state[:8])}). Record joint positions for both."
        )
    if not (files := sorted(folder.glob("data/**/*.parquet"))):
        raise LogError("The dataset has no Parquet files under data/. Download them too.")
    wanted = [pl.col(name).cast(pl.Float64) for name in ("episode_index", "timestamp")]
    for prefix, key, names in ("q_", _STATE, state), ("target_q_", _ACTION, action):
        values = pl.col(key).cast(pl.List(pl.Float64)).list
        wanted += [
            values.get(names.index(name), null_on_oob=True).alias(
                prefix + name.removesuffix(".pos")
            )
            for name in joints
        ]
    scans = [pl.scan_parquet(file, glob=False) for file in files]
    check_shape(sum(scan.select(pl.len()).collect().item() for scan in scans), len(wanted))
    frame = pl.concat(scan.select(wanted) for scan in scans).sort("episode_index", "timestamp")
    _, *columns = (series.to_numpy() for series in frame.collect())
    names = ["t", *frame.collect_schema().names()[2:]]
    return Table(FORMAT, names, list(map(np.array, columns)), ["s"] + [""] * (len(names) - 1))


def _names(features: dict[str, Any], key: str) -> list[str]:
    """What each of a feature's values is called. Version 2 may nest the names, or have none."""
    if key not in features:
        raise LogError(f"The dataset has no {key}. Give one recorded with a follower arm.")
    names, (size, *_) = features[key].get("names"), features[key]["shape"]
    check_shape(1, size)
    if isinstance(names, dict):
        names = [name for group in names.values() if isinstance(group, list) for name in group]
    if not names or len(set(map(str, names))) != size:
        return [f"joint{number + 1}" for number in range(size)]
    return list(map(str, names))
