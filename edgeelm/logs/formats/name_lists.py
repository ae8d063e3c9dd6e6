"""Tables that number their joints, and list the names in one cell or in `name1`, `name2`.."""

import re
from collections import defaultdict

import numpy as np

from edgeelm.logs.columns.names import fold, read_name
from edgeelm.logs.table import Table

NAME_LIST = re.compile(r"(?:joints?|jointstates?|msg|field)?names?(\d*)|joints")


def split_names(text: str) -> list[str]:
    """The names in a list, however it is bracketed, quoted and split."""
    return re.findall(r"""[^\s,;|'"\[\](){}]+""", text)


def order_by_names(table: Table) -> None:
    """Set `table.joint_names`, and put every row's values in that order: ROS promises none."""
    found = {i: NAME_LIST.fullmatch(fold(table.names[i])) for i in table.labels}
    keys = sorted((int(match[1] or 0), i) for i, match in found.items() if match)
    if not keys or table.joint_names:
        return
    codes = np.nan_to_num(np.column_stack([table.columns[i] for _, i in keys]), nan=-1).astype(int)
    kinds, kind_of_row, counts = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
    lists = [
        split_names(" ".join(table.labels[i][code] for (_, i), code in cells if code >= 0))
        for cells in (zip(keys, kind, strict=True) for kind in kinds)
    ]
    numbered = defaultdict(list)
    for index, (name, unit) in enumerate(zip(table.names, table.units, strict=True)):
        if (meaning := read_name(name, unit)) and isinstance(meaning.joint, int):
            numbered[meaning.signal, meaning.rank, meaning.commanded].append((meaning.joint, index))
    widths = {len(columns) for (signal, *_), columns in numbered.items() if signal == "q"}
    # In a file with decimal commas, those in a list have become points too.
    lists = [x if len(x) in widths else split_names(" ".join(x).replace(".", " ")) for x in lists]
    fitting = [k for k, names in enumerate(lists) if len(set(names)) == len(names) in widths]
    if not fitting:
        return
    table.joint_names = usual = lists[max(fitting, key=counts.__getitem__)]
    groups = [[i for _, i in sorted(c)] for c in numbered.values() if len(c) == len(usual)]
    for kind, names in enumerate(lists):
        if not names or names == usual:
            continue
        rows = np.flatnonzero(kind_of_row.ravel() == kind)
        for group in groups:
            values = dict(zip(names, [table.columns[i][rows] for i in group], strict=False))
            for index, joint in zip(group, usual, strict=True):
                table.columns[index] = np.require(table.columns[index], requirements="W")
                table.columns[index][rows] = values.get(joint, np.nan)
