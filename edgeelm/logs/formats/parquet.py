"""Read a Parquet file, spreading lists and structs over columns of their own."""

from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from edgeelm.logs.formats.stacked import as_codes, may_name_joints
from edgeelm.logs.table import Table, check_shape


def read_parquet(file: BinaryIO) -> Table:
    """Read every column that holds numbers or times."""
    scan = pl.scan_parquet(file)
    rows = scan.select(pl.len()).collect().item()
    stored = scan.collect_schema().names()
    check_shape(rows, len(stored))
    names: list[str] = []
    columns, units, unreadable = [], [], {}
    labels: dict[int, list[str]] = {}
    for number in range(len(stored)):
        for column in _flatten(scan.select(pl.nth(number)).collect().to_series()):
            check_shape(rows, len(names) + 1)
            is_time = isinstance(column.dtype, pl.Datetime | pl.Duration)
            if is_time:
                per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[column.dtype.time_unit]  # type: ignore[attr-defined]
                values = column.to_physical() / per_second
            elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.String):
                values = column.cast(pl.Float64, strict=False)
            else:
                values = column.clear(rows).is_null().cast(pl.Float64) * float("nan")
            if not values.is_finite().any() and not column.dtype.is_float() and column.count():
                unreadable[len(names)] = str(column.drop_nulls()[0])
                if may_name_joints(column.name):
                    texts = column.cast(pl.String)
                    values = pl.Series(as_codes(texts, labels.setdefault(len(names), [])))
            names.append(column.name)
            columns.append(values.to_numpy())
            units.append("s" if is_time else "")
    return Table("Parquet", names, columns, units, unreadable, labels=labels)


def _flatten(column: pl.Series) -> Iterator[pl.Series]:
    if isinstance(column.dtype, pl.Struct):
        for part in column.struct.unnest():
            yield from _flatten(part.rename(f"{column.name}.{part.name}"))
    elif isinstance(column.dtype, pl.List | pl.Array):
        lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        width = int(
            lists.list.len().to_numpy().clip(0).max(initial=0, where=lists.is_not_null().to_numpy())
        )
        check_shape(len(column), width)
        for place in range(width):
            part = lists.list.get(place, null_on_oob=True)
            yield from _flatten(part.rename(f"{column.name}_{place + 1}"))
    else:
        yield column
