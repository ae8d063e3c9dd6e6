"""Read and write the CSV files of an export."""
# ruff: noqa: UP006, UP035, UP045

import array
import csv
import gzip
import itertools
import re
from pathlib import Path
from typing import Any, Dict, List, Optional, Sequence, Tuple

import numpy as np

from edgeelm_export.board.runtime import Mistake

CONVERT = "Rewrite the log with `edgeelm convert MODEL LOG -o NEW.csv`."
# A spreadsheet's #N/A or #DIV/0! opens a row, not a comment.
_COMMENT = re.compile(r"(?!#(N/A|[A-Z/0]+[!?]))\s*(#|%|//|```)")
Facts = Dict[str, Any]


def key(name: str) -> str:
    """The same for any letter case, spacing and kind of brackets."""
    return "".join(name.lower().split()).lstrip("'#").replace("(", "[").replace(")", "]")


def place_of(facts: Facts, column: str, names: Sequence[str]) -> Optional[int]:
    """Where the best spelling of one of the model's columns is among `names`."""
    keys = list(map(key, names))
    for spelling in map(key, facts["spellings"][column]):
        if keys.count(spelling) > 1:
            raise Mistake(f"There are two columns called {spelling}. Remove or rename one.")
        if spelling in keys:
            return keys.index(spelling)
    return None


def _number(cell: str) -> float:
    """NaN for a cell with no number, and -inf for a number that is spelled some other way."""
    try:
        return float(cell)
    except ValueError:
        return -np.inf if any(map(str.isdigit, cell)) else np.nan


def _header(facts: Facts, file: Any) -> Tuple[str, str, List[str]]:
    """The line that names the first input, its separator, and its names."""
    first = facts["inputs"][0]
    for line in itertools.islice(file, 100):
        for mark in ",;\t| ":
            names = next(csv.reader([line.strip()[:100_000]], delimiter=mark), [])
            if place_of(facts, first, names) is not None:
                return line, mark, names[: len(names) - (not names[-1].strip())]
    raise Mistake(f"The log has no column {first}. {CONVERT}")


def _cells(text: str, mark: str) -> List[str]:
    if mark != ",":
        text = text.replace('"', "").replace(",", ".").strip("\n" if mark != " " else None)
    if mark != " " and '"' not in text:
        return text.split(mark)
    return next(csv.reader([text], delimiter=mark, skipinitialspace=mark == " "))


def _rows(file: Any, header: str, mark: str, width: int) -> np.ndarray:
    values = array.array("d")
    for text in file:
        if not text.strip(',;|" \t\n') or text == header or _COMMENT.match(text):
            continue
        cells = _cells(text, mark)
        if len(cells) < width or "".join(cells[width:]).strip():
            values.extend([np.nan] * width)
            continue
        try:
            values.fromlist(list(map(float, cells[:width])))
        except ValueError:
            values.extend(map(_number, cells[:width]))
            if len(values) == width and "nan" not in text and not np.isfinite(values).any():
                raise Mistake(f"The log has text under its header. {CONVERT}") from None
    return np.frombuffer(values).reshape(-1, width) if values else np.zeros((0, width))


class Log:
    """A CSV file, plain or gzipped, with its columns under the model's own names.

    Attributes:
        headings: How the file spells each column that holds numbers.
        others: The keys of its other columns with numbers.
    """

    def __init__(self, facts: Facts, path: Path) -> None:
        if path.is_dir():
            raise Mistake(f"{path} is a folder, not a CSV file. {CONVERT}")
        with path.open("rb") as raw:
            opener: Any = gzip.open if raw.read(2) == b"\x1f\x8b" else open
        with opener(str(path), "rt", encoding="utf-8-sig", errors="replace") as file:
            header, mark, names = _header(facts, file)
            self._table = _rows(file, header, mark, len(names))
        if not len(self._table):
            raise Mistake("The log has no rows. Check the file.")
        filled = [i for i, column in enumerate(self._table.T) if not np.isnan(column).all()]
        places = {column: place_of(facts, column, names) for column in facts["spellings"]}
        self._places = {column: i for column, i in places.items() if i in filled}
        self.headings = {column: key(names[i]) for column, i in places.items() if i in filled}
        self.others = [key(names[i]) for i in filled if i not in places.values()]

    def __len__(self) -> int:
        return len(self._table)

    def __contains__(self, column: str) -> bool:
        return column in self._places

    def __getitem__(self, column: str) -> np.ndarray:
        if column not in self:
            raise Mistake(f"The log has no numbers in a column {column}. {CONVERT}")
        values = self._table[:, self._places[column]]
        if np.isneginf(values).sum() > 1 + len(values) / 20:
            raise Mistake(f"Many numbers in the column {column} are unreadable. {CONVERT}")
        return values

    def pick(self, columns: Sequence[str]) -> np.ndarray:
        return np.column_stack([self[column] for column in columns])


def _heading(name: str) -> str:
    """A spreadsheet would run some names as formulas."""
    return "'" * name.lstrip(" ").startswith(tuple("=+-@\t\r")) + name


def write_table(path: Path, names: List[str], table: np.ndarray) -> None:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    path.parent.mkdir(parents=True, exist_ok=True)
    with opener(str(path), "wt", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(map(_heading, names))
        np.savetxt(file, table, "%.9g", ",")
