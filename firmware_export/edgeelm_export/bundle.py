"""Copy the modules of `board`, and the few of edgeelm's that they import, into an export.

They become the package `edgeelm_board` beside run.py. Boards may have Python 3.6, which cannot
evaluate today's annotations, so edgeelm's own modules go without them.
"""

import ast
import importlib
import inspect
import re

_PACKAGE = "edgeelm_board"
_IMPORT = re.compile(r"^from (edgeelm(?:_export)?(?:\.\w+)*\.(\w+)) import", re.MULTILINE)


def _without_annotations(source: str) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return ast.unparse(tree) + "\n"


def runtime_files() -> dict[str, bytes]:
    files, wanted = {f"{_PACKAGE}/__init__.py": b""}, ["edgeelm_export.board.command"]
    for module in wanted:
        source = inspect.getsource(importlib.import_module(module))
        source = _without_annotations(source) if module.startswith("edgeelm.") else source
        wanted += sorted({name for name, _ in _IMPORT.findall(source)} - set(wanted))
        renamed = _IMPORT.sub(rf"from {_PACKAGE}.\2 import", source)
        files[f"{_PACKAGE}/{module.rpartition('.')[2]}.py"] = renamed.encode()
    return files
