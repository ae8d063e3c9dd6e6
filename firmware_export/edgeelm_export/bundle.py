"""Join the modules of `board` into one run.py, with the few definitions that they borrow."""

import ast
import importlib
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable
from importlib import resources

_PARTS = ("runtime", "tables", "motion", "replay", "wires", "serve", "command")
_ENDING = 'if __name__ == "__main__":\n    main(Path(__file__).resolve().parent)\n'


def _defined(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name for alias in node.names}
    names = (n for n in ast.walk(node) if isinstance(n, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _borrowed(module: str, names: Iterable[str]) -> str:
    """These definitions and all that they need, without the annotations that 3.6 cannot read."""
    tree, needed = ast.parse(inspect.getsource(importlib.import_module(module))), set(names)
    for part in ast.walk(tree):
        if isinstance(part, ast.FunctionDef):
            part.returns = None
        elif isinstance(part, ast.arg):
            part.annotation = None
    kept: list[ast.stmt] = []
    while more := [node for node in tree.body if node not in kept and _defined(node) & needed]:
        kept += more
        needed |= {n.id for node in more for n in ast.walk(node) if isinstance(n, ast.Name)}
    source = ast.unparse(ast.Module([node for node in tree.body if node in kept], []))
    return re.sub(r"from edgeelm\.errors import (\w+)", r"\1 = ValueError", source)


def run_script() -> bytes:
    imports: defaultdict[str, set[str]] = defaultdict(set)
    sections, usage = [], ""
    for part in _PARTS:
        source = (resources.files("edgeelm_export.board") / f"{part}.py").read_text("utf-8")
        tree = ast.parse(source)
        heads = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        for node in heads:
            module = getattr(node, "module", "")
            if module.startswith("edgeelm."):
                names = (alias.name for alias in node.names)
                sections.append(f"# --- From {module}.\n\n{_borrowed(module, names)}")
            elif not module.startswith("edgeelm_export."):
                imports[module].update(map(ast.unparse, node.names))
        usage = ast.get_docstring(tree) or ""
        body = "\n".join(source.splitlines()[heads[-1].end_lineno :]).strip()
        sections.append(f"# --- {usage.splitlines()[0]}\n\n{body}")
    lines = [f"import {name}" for name in sorted(imports.pop(""))]
    lines += [f"from {module} import {', '.join(sorted(x))}" for module, x in imports.items()]
    head = f'"""{usage}\n"""\n\n' + "\n".join(lines)
    return "\n\n\n".join([head, *sections, _ENDING]).encode()
