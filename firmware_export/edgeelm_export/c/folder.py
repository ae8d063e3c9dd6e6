"""The files of a C export, and of the Arduino library around the same two."""

import os
import re
import shlex
import shutil
import subprocess
from ctypes import sizeof
from pathlib import Path
from typing import Any

from edgeelm.errors import ExportError
from edgeelm.kernels.arm import friction_hysteresis, savitzky_golay
from edgeelm.kernels.arm.savitzky_golay import Window
from edgeelm.kernels.arm.supervisor_state import STATES
from edgeelm.kernels.runtime.structs import Doubles, one_lane
from edgeelm.logs.write import header_line
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.board import flaws
from edgeelm_export.board.runtime import TOLERANCES
from edgeelm_export.board.tables import CONVERT
from edgeelm_export.c.arm_trial import with_trial
from edgeelm_export.c.avr import SKETCH_RAM
from edgeelm_export.c.build import Build, Target
from edgeelm_export.c.footprint import Footprint
from edgeelm_export.plain_log import columns_of
from edgeelm_export.text import block_comment, folded, render
from edgeelm_export.translator.layout import c_members
from edgeelm_export.translator.program import Given, Program
from edgeelm_export.vectors import Vectors


def _columns(plan: Blueprint) -> dict[str, Any]:
    """The columns that `replay` looks for in a log, and each spelling with its column's number."""
    log = columns_of(plan)
    strangers = ["q0", f"q{len(plan.outputs) + 1}"] * (plan.kind == "arm")
    names = [*log["inputs"], *log["outputs"], log["clock"], flaws.CHECKED, *strangers]
    pairs = [(x, i) for i, name in enumerate(names) for x in dict.fromkeys(log["spellings"][name])]
    spellings, meanings = zip(*pairs, strict=True)
    return log | {"names": names, "spellings": spellings, "meanings": meanings, "convert": CONVERT}


def _derive(
    window: Window, rows: Doubles, total: int, period: float, qd: bool, qdd: bool, smoothing: float
) -> None:
    window.has_speed, window.has_acceleration, window.smoothing = qd, qdd, smoothing
    savitzky_golay.derive(window, rows, total, period)


def _find_flaw(
    window: Window, values: Given, rows: int, width: int, inputs: int, clock: int, learning: bool
) -> int:
    return flaws.find_flaw((values, rows, width, clock), inputs, window.n, window.period, learning)


def _for_replay(plan: Blueprint) -> str:
    """The C with which `replay` checks a log and completes its motion, in double precision."""
    entries: Any = {"private_find_flaw": _find_flaw}
    entries |= {"private_derive": _derive} if plan.kind == "arm" else {}
    with one_lane():
        window = Window(len(plan.outputs) * (plan.kind == "arm"))
        program = Program(window, entries, "double", public=[(window, "period")])
    context = {"name": "replay", "real": "double", **program.parts()}
    code = b"\n".join(render(f"c/{part}.c", **context) for part in ("prelude", "program"))
    return f"typedef struct {{\n{c_members(program.members)}\n}} replay_state;\n\n{code.decode()}"


def header_context(program: Program, target: Target, wide: bool = False) -> dict[str, Any]:
    """What any model's headers are filled with. If `wide`, inputs are doubles."""
    name, prototypes, methods = target.name, [], []
    for entry, function in program.entries.items():
        call = entry.removeprefix("private_" if wide else f"{name}_")
        line = program.signature(function, f"{name}_{call}").replace("(state", f"({name}_state")
        line = line.replace("real *x", "double *x") if wide else line
        line = re.sub(r"\breal\b", target.real, line)
        prototypes.append(f"{block_comment(function.doc or '', '/**')}\n{folded(line)};")
        parameters = line[:-1].partition(", ")[2]
        methods.append((line.split()[0], call, parameters, re.findall(r"(\w+)(?:,|$)", parameters)))
    context = {"prototypes": prototypes, "methods": methods, "tolerances": TOLERANCES}
    return {"name": name, "NAME": name.upper(), "real": target.real, **context}


def rendered(templates: list[str], context: dict[str, Any]) -> dict[str, bytes]:
    """Their files, and those that every C export has."""
    templates = [*templates, "c/model.hpp", "c/Makefile", "c/CMakeLists.txt"]
    names = (Path(template).name.replace("model", context["name"]) for template in templates)
    return {name: render(path, **context) for name, path in zip(names, templates, strict=True)}


def _context(build: Build) -> dict[str, Any]:
    plan, target, members = build.plan, build.target, dict(build.program.members)
    avr_state = sizeof(build.state_type(avr=True))
    return {
        **header_context(build.program, target, build.wide),
        "input": "double" if build.wide else target.real,
        "plan": plan,
        "build": build,
        "size": Footprint(build),
        "calls": build.board.calls(),
        "arm": plan.kind == "arm",
        "narx": plan.kind == "narx",
        "prior": plan.kind == "arm" and plan.model.uses_prior,
        "n_outputs": len(plan.outputs),
        "legend": plan.legend,
        "states": STATES,
        "learned_members": c_members(members.pop("learned")),
        "members": f"    {target.name}_learned learned;\n"
        + c_members(members, build.board.describe()),
        "avr_need": avr_state + SKETCH_RAM // 2 + min(Footprint(build).stack, 300),
        **build.parts,
    }


def files(build: Build, vectors: Vectors) -> dict[str, bytes]:
    plan, context = build.plan, _context(build)
    context |= {
        "vectors": with_trial(build, vectors) if plan.kind == "arm" else vectors,
        "programs": ["replay", "self_test"],
        "columns": _columns(plan),
        "headings": [header_line([signal.name])[:-1].decode() for signal in plan.outputs],
        "translated": _for_replay(plan),
        "flaws": [f"{flaw} {CONVERT}" for flaw in flaws.FLAWS],
        "plausible": savitzky_golay.PLAUSIBLE,
        "fold": friction_hysteresis.FOLD,
    }
    paths = ["model.h", "model.c", "replay.c", "self_test.c", "README.md"]
    paths += ["torque_loop.hpp"] * ("compensate" in context["calls"])
    return rendered([f"c/{path}" for path in paths], context)


def as_library(build: Build, c_files: dict[str, bytes]) -> dict[str, bytes]:
    context, name = _context(build), build.target.name
    paths = "library.properties", "README.md", "examples/Learn/Learn.ino"
    library = {path: render(f"arduino/{Path(path).name}", **context) for path in paths}
    return library | {f"src/{name}.{kind}": c_files[f"{name}.{kind}"] for kind in ("h", "hpp", "c")}


def compiler() -> list[str]:
    """The command that builds C for this computer; empty if there is none."""
    installed = [command for command in ("cc", "gcc", "clang") if shutil.which(command)]
    named = shlex.split(os.environ.get("CC", ""))
    return [] if named == ["none"] else named or installed[:1]


def differences(folder: Path, name: str) -> list[float]:
    """Build and run the self-test in `folder`."""
    command = [*compiler(), "-std=c99", "-o", "self_test.exe", "self_test.c", f"{name}.c", "-lm"]
    try:
        subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        report = subprocess.run([folder / "self_test.exe"], capture_output=True, text=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        cause = (getattr(error, "stderr", "") or str(error)).strip().splitlines()[0]
        raise ExportError(
            f"A C export is built and checked before it is written, and that failed: {cause}. "
            "Name a compiler for this computer in the variable CC, or set CC=none to go without."
        ) from None
    found = dict(re.findall(r"(\w+): (\S+)", report))
    return [float(found.get(mode, "nan")) for mode in TOLERANCES]
