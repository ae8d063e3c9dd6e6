"""Write the API reference from the docstrings: `python docs/reference.py FOLDER`.

It fails on a public name that has no docstring, and on anything that pdoc cannot resolve.
"""

import importlib
import inspect
import sys
import warnings
from pathlib import Path

import pdoc

PUBLIC = (
    "edgeelm",
    "edgeelm.devices",
    "edgeelm.errors",
    "edgeelm.estimators",
    "edgeelm.logs",
    "edgeelm.logs.layout",
    "edgeelm.models.arm.estimates",
    "edgeelm.models.arm.twin",
    "edgeelm.models.transfer",
    "edgeelm.network.description",
    "edgeelm.robot.chain",
    "edgeelm.streams",
    "edgeelm.streams.frames",
    "edgeelm.streams.link",
    "edgeelm_export",
    "edgeelm_sim",
)

undocumented, bases = [], set()
for module in map(importlib.import_module, PUBLIC):
    for name in getattr(module, "__all__", ()):
        value = vars(module)[name] = getattr(module, name)  # pdoc would miss those loaded lazily
        if callable(value) and not inspect.getdoc(value):
            undocumented.append(f"{module.__name__}.{name}")
        bases |= {base.__module__ for base in getattr(value, "__mro__", ())[1:]}
if undocumented:
    sys.exit(f"These need a docstring: {', '.join(undocumented)}")

warnings.filterwarnings("error", module="pdoc")
pdoc.render.configure(docformat="google")
inherited = sorted(name for name in bases - set(PUBLIC) if name.startswith("edgeelm"))
pdoc.pdoc(*PUBLIC, *inherited, output_directory=Path(sys.argv[1]))
