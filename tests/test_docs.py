"""Run the manual's examples, page by page and in order, as a reader would type them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import edgeelm
import edgeelm_sim
from edgeelm.cli import app
from edgeelm.logs import write_joints

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(.*?)\n(.*?)^```", re.M | re.S)
ARDUINO = ROOT / "tests/streams/arduino", ROOT / "firmware_export/boards/arduino/EdgeELM/src"
# What reads each kind of block on its standard input. Python blocks share one interpreter.
READERS = {
    "sh": ["bash", "-c", 'set -euo pipefail; eval "$(cat)"'],
    "c": ["cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", "-I.", "-xc", "-"],
    "cpp": ["c++", "-fsyntax-only", *(f"-I{folder}" for folder in ARDUINO), "-xc++", "-"],
    "toml": ["bash", "-c", "cat > s.toml && edgeelm simulate s.toml -o s.csv --seconds 1"],
}
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *kinds):
    return [(kind, code) for kind, code in FENCE.findall(page.read_text()) if kind in kinds]


@pytest.fixture(scope="session")
def readers_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    for seed, name in (1, "test"), (0, "train"):
        log = edgeelm_sim.simulate("arm2", seconds=15, seed=seed)
        write_joints(folder / f"{name}.csv", log.t, log.q, log.qd, None, log.tau)
    edgeelm.ArmModel(2).fit(log.t, log.q, log.tau, log.qd).save(folder / "arm.elm")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python", *READERS)], ids=lambda page: page.name
)
def test_examples_run(page, readers_files, tmp_path):
    if page.name != "tutorial.md":  # which starts in an empty folder
        shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True)
    script = ["import subprocess"]
    for kind, code in blocks(page, "python", *READERS):
        run = f"subprocess.run({READERS.get(kind)}, input={code!r}, text=True, check=True)"
        script.append(code if kind == "python" else run)
    (tmp_path / "page.py").write_text("\n".join(script))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path}
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@by_page
def test_every_block_is_run_or_says_why_not(page):
    """A `sh manual` block needs root, hardware, a network, a second terminal, or is this suite."""
    kinds = {kind for kind, _ in FENCE.findall(page.read_text())}
    assert kinds <= {"python", "sh manual", "text", "mermaid", *READERS}


@by_page
def test_manual_steps_are_valid_commands(page):
    commands = typer.main.get_command(app).commands
    for _, code in blocks(page, "sh manual"):
        assert subprocess.run(["bash", "-n"], input=code, text=True).returncode == 0
        for line in re.findall(r"^edgeelm (.*)", code, re.M):
            name, *arguments = shlex.split(line, comments=True)
            assert commands[name].make_context(name, arguments).params


@by_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_architecture_names_only_files_and_packages_that_exist():
    text, roots = (ROOT / "docs/architecture.md").read_text(), ["", "edgeelm", "edgeelm/logs"]
    paths = re.findall(r"`([\w./]+(?:\.py|\.h|/))`", text)
    paths += [name.replace(".", "/") for name in re.findall(r"`(edgeelm\.\w+)`", text)]
    assert len(paths) > 20
    places = [ROOT / root for root in (*roots, "firmware_export")]
    assert [path for path in paths if not any((place / path).exists() for place in places)] == []
