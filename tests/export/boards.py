"""The exports on other compilers, processors and onnxruntimes. `.ci/boards` runs this file."""

import copy
import importlib.util
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import edgeelm
import edgeelm_sim
from edgeelm.logs import read_joints
from edgeelm.models.scores import nmse
from edgeelm_export import cost, export, shrink
from edgeelm_export.blueprint import Blueprint
from edgeelm_export.c.arm_trial import twin_of, with_trial
from edgeelm_export.c.build import Build, Target
from edgeelm_export.c.footprint import Footprint
from edgeelm_export.vectors import Vectors

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".venv-boards"
STRICT = "-std=c99 -O2 -Wall -Wextra -pedantic -Werror -Wshadow -Wdouble-promotion"
M4F = "-mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard"
SOME = ["rls", "sine", "rbf", "offset", "narx", "arm", "arm_tree"]


def run(command, *more, **options):
    done = subprocess.run([*command.split(), *more], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(case, exported, tmp_path):
    return shutil.copytree(exported(case.name, "c"), tmp_path / "c")


@pytest.fixture
def aarch64(need):
    root = TOOLS / "aarch64"
    need("qemu-aarch64", root / "usr/bin/python3.11")
    paths = f"PYTHONPATH={root / 'wheels'}:{ROOT}"
    options = ["-L", root, "-U", "OPENBLAS_CORETYPE", "-E", paths, root / "usr/bin/python3.11"]
    return lambda *script, **more: run("qemu-aarch64 -cpu cortex-a72", *options, *script, **more)


@pytest.fixture
def emulator(need):
    need("arm-none-eabi-gcc", "qemu-system-arm")
    path = ROOT / "firmware_export/boards/cortex_m4/emulator.py"
    spec = importlib.util.spec_from_file_location("emulator", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_numba_learns_correctly_with_neon(aarch64, tmp_path):
    script = Path(__file__).with_name("on_aarch64.py")
    report = json.loads(aarch64(script, env={"NUMBA_CACHE_DIR": tmp_path, "PATH": "/usr/bin"}))
    assert report["machine"] == "aarch64"
    assert report["difference"] < 1e-8
    assert report["neon"] >= 12  # the three multiply-adds for each of a panel's four columns


@pytest.mark.parametrize("name", ["sine", "narx", "arm_tree"])
def test_the_graphs_run_on_aarch64(name, aarch64, exported):
    assert "passed" in aarch64(exported(name, "onnx") / "run.py", "--self-test")


def test_the_graphs_run_on_old_onnxruntimes(case, exported, need):
    versions = {"1.15", "1.23"} | {path.name[12:] for path in TOOLS.glob("onnxruntime-*")}
    for version in versions:
        python = TOOLS / f"onnxruntime-{version}/bin/python"
        need(python)
        report = run("", python, exported(case.name, "onnx") / "run.py", "--self-test")
        assert f"passed on onnxruntime {version}" in report


@pytest.mark.parametrize("case", SOME, indirect=True)
@pytest.mark.parametrize(
    ("compiler", "qemu"),
    [
        ("gcc", ""),
        ("aarch64-linux-gnu-gcc", "qemu-aarch64"),
        ("arm-linux-gnueabihf-gcc", "qemu-arm"),
    ],
)
def test_c_builds_without_a_warning_and_passes(compiler, qemu, source, need):
    need(compiler, *qemu.split())
    run(f"{compiler} {STRICT} -c model.c replay.c self_test.c", cwd=source)
    run(f"{compiler} -static -o self_test self_test.o model.o -lm", cwd=source)
    assert "passed" in run(f"{qemu} ./self_test", cwd=source)


def test_checks_for_nan_survive_ofast_on_arm(exported, tmp_path, need):
    """An arm's self-test has a broken signal."""
    need(compiler := "arm-linux-gnueabihf-gcc", "qemu-arm")
    run(f"{compiler} -Ofast -c", exported("arm", "c") / "model.c", cwd=tmp_path)
    run(f"{compiler} -static", exported("arm", "c") / "self_test.c", "model.o", "-lm", cwd=tmp_path)
    assert "passed" in run("qemu-arm ./a.out", cwd=tmp_path)


def test_c_has_no_globals_and_is_as_large_as_it_states(case, source, need):
    need("arm-none-eabi-gcc", "g++")
    size = Footprint(Build(Blueprint.of(case.model), Target()))
    run(
        f"arm-none-eabi-gcc {M4F} {STRICT} -O3 -fno-math-errno -fstack-usage -c model.c", cwd=source
    )
    sections = re.findall(r"\.(\w+) +(\d+)", run("arm-none-eabi-size -A model.o", cwd=source))
    sections = {name: int(length) for name, length in sections}
    assert sections["data"] == sections["bss"] == 0
    assert sections["text"] <= size.code
    assert 0.7 * size.tables - 100 <= sections["rodata"] <= size.tables
    called = set(run("arm-none-eabi-nm -uj model.o", cwd=source).split())
    assert {name for name in called if "aeabi" not in name} <= {
        "memcpy",
        "memmove",
        "memset",
        *["atanf", "expf", "sinf", "cosf", "tanhf", "rintf", "powf", "fmodf"],
    }
    frames = re.findall(r":([a-z]\w+)\S*\t(\d+)", (source / "model.su").read_text())
    calls = [int(depth) for name, depth in frames if name.startswith("model_")]
    helpers = sorted(int(depth) for name, depth in frames if not name.startswith("model_"))
    assert max(calls) + sum(helpers[-2:]) <= size.stack

    (source / "user.cpp").write_text(
        '#include "model.h"\nstatic_assert(sizeof(model_state) - MODEL_RAM_BYTES == 0, "");\n'
        "int main() { static model_state model; model_init(&model); }\n"
    )
    run("g++ -Wall -Wextra -pedantic -Werror user.cpp -x c model.c", cwd=source)


@pytest.mark.parametrize("case", SOME, indirect=True)
def test_c_is_clean_under_the_sanitizers(case, source, write_log):
    flags = "CFLAGS=-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    run("make replay test", flags, cwd=source)
    rng, columns = np.random.default_rng(0), case.columns(2000)
    for values in columns.values():
        values[rng.integers(1, 2000, 12)] = [np.nan, np.inf, -1e39, 1e14, 9e5, 0] * 2
    log = write_log({name: values for name, values in columns.items() if "qd" not in name})
    text = log.read_text() + '1,2\n"unclosed\n' + "9" * 5000 + "\n" + "," * 500 + "x"
    assert run("./replay --learn learned", cwd=source, input=text).count("\n") == 2005
    assert np.isfinite(np.fromfile(source / "learned", "<f4")[1:]).all()


def test_two_models_share_a_program(zoo, tmp_path):
    export(zoo("arm").model, tmp_path, "c", name="left")
    export(zoo("narx").model, tmp_path, "c", name="oven")
    (tmp_path / "main.c").write_text(
        '#include "left.h"\n#include "oven.h"\nleft_state a;\noven_state b;\n'
        "int main(void) { left_init(&a); oven_init(&b); return 0; }\n"
    )
    assert not run(f"gcc {STRICT} main.c left.c oven.c -lm", cwd=tmp_path)


def build_sketch(folder, sketch, board):
    (folder / "build").mkdir(exist_ok=True)
    builder = (
        "arduino-builder -compile -hardware /usr/share/arduino/hardware -tools /usr/bin "
        f"-hardware /usr/share/arduino-builder -fqbn arduino:avr:{board} "
        "-prefs compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__ -libraries libraries"
    )
    return run(builder, "-build-path", folder / "build", sketch, cwd=folder)


CHECK = """#include <model.h>
#include <avr/sleep.h>
const float ROWS[][MODEL_INPUTS + MODEL_OUTPUTS] PROGMEM = ALL_ROWS;
model_state m;
float x[MODEL_INPUTS + MODEL_OUTPUTS], *const measured = x + MODEL_INPUTS, y[MODEL_OUTPUTS];
extern char __heap_start;
void setup() {
    uint32_t longest = 0;
    char *unused = &__heap_start;
    memset(unused, 0x5a, (char *)SP - unused - 16);
    Serial.begin(115200);
    model_init(&m);
    for (auto &row : ROWS) {
        memcpy_P(x, row, sizeof x);
        const uint32_t start = micros();
        STEP;
        longest = max(longest, micros() - start);
        Serial.print("y="), Serial.println(y[MODEL_OUTPUTS - 1], 6);
    }
    while (*unused == 0x5a) unused++;
    Serial.print("free="), Serial.println(unused - &__heap_start);
    Serial.print("us="), Serial.println(longest), Serial.flush();
    cli(); sleep_enable(); sleep_cpu();
}
void loop() {}
"""


@pytest.mark.parametrize(
    ("name", "board"),
    [("sine", "uno"), ("narx", "uno"), ("arm_one_joint", "uno"), ("arm_one_joint", "mega")],
)
def test_an_avr_holds_the_example_and_learns_as_python_does(name, board, zoo, tmp_path, need):
    need("arduino-builder", "simavr")
    model, library = shrink(zoo(name).model, board=board), tmp_path / "libraries/model"
    part, fqbn = {"uno": ("atmega328p", "uno"), "mega": ("atmega2560", "mega:cpu=atmega2560")}[
        board
    ]
    export(model, library, "arduino", board=board)
    build_sketch(tmp_path, library / "examples/Learn/Learn.ino", fqbn)

    vectors, step = Vectors.of(Blueprint.of(model)), "model_step(&m, x, measured, y)"
    if zoo(name).kind == "arm":
        motion = "x + MODEL_JOINTS, x + 2 * MODEL_JOINTS"
        vectors = with_trial(Build(Blueprint.of(model), Target(board=board)), vectors)
        step = f"model_learn(&m, {vectors.weight}, x, measured, x + MODEL_JOINTS, NULL); "
        step += f"model_torque(&m, x, {motion}, y); memcpy(y, m.predicted, sizeof y)"
    rows = str(np.hstack([vectors.path, vectors.measured])[:64].tolist()).translate(
        {91: "{", 93: "}"}
    )
    (tmp_path / "Check").mkdir()
    (tmp_path / "Check/Check.ino").write_text(CHECK.replace("ALL_ROWS", rows).replace("STEP", step))
    build_sketch(tmp_path, "Check/Check.ino", fqbn)
    command = ["simavr", "-m", part, "-f", "16000000", tmp_path / "build/Check.ino.elf"]
    shown = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, timeout=60)
    *y, free, longest = map(float, re.findall(r"(?:y|free|us)=(-?\d+(?:\.\d+)?)", shown))
    last = len(model.outputs) - 1
    np.testing.assert_allclose(y, vectors.learning[:64, last], 0, 2e-3 * vectors.spread[last])
    assert free > 50
    assert 0.4 < longest / cost(model, board=board)["step_us"] < 1.1


def test_a_model_too_large_for_an_uno_says_so_when_it_is_built(zoo, tmp_path, need):
    need("arduino-builder")
    export(zoo("arm_one_joint").model, tmp_path / "libraries/model", "arduino")
    with pytest.raises(AssertionError, match="Export it with --board"):
        build_sketch(tmp_path, "libraries/model/examples/Learn/Learn.ino", "uno")


def test_the_firmware_closes_the_loop_through_a_pick_and_a_push(emulator):
    arm, log = edgeelm_sim.Simulation("arm6").arm, edgeelm_sim.simulate("arm6", seconds=20)
    model = edgeelm.ArmModel(6, arm.path, joint_names=arm.names).fit(log.t, log.q, log.tau, log.qd)
    model = shrink(model, ram_bytes=31 * 1024, instructions=60_000)
    events = [edgeelm_sim.Payload(at=1.5, kg=2), edgeelm_sim.Push(at=3.5, force=40.0, seconds=0.3)]
    result = emulator.closed_loop(model, edgeelm_sim.Scenario("arm6", events=events), 5.5)
    assert 3 * result["firmware error [mrad]"] < result["PD error [mrad]"]
    assert (result["contacts"], result["payload [kg]"]) == (1, pytest.approx(2, abs=0.1))
    assert 0.75 < result["most instructions"] / cost(model)["instructions"] <= 1
    assert result["RAM [bytes]"] <= 32 * 1024


def test_a_cortex_m4_compensates_as_python_does(emulator, zoo, tmp_path):
    t, q, qd, qdd, tau = zoo("arm").rows(np.random.default_rng(7), 300)
    model = copy.deepcopy(zoo("arm").model)  # which has its supervisor on
    build, found, expected = Build(Blueprint.of(model), Target()), [], []
    twin = twin_of(build)
    compensator = edgeelm.Compensator(twin, build.board.limit)
    with emulator.Firmware(model, tmp_path) as firmware:
        for k, now in enumerate(t.round(6) - t[0].round(6) + 0.01):
            motion = q[k], qd[k], qdd[k]
            found.append(firmware.step(now, np.r_[q[k], qd[k], tau[k]], 0, np.r_[motion]))
            twin.step(now, q[k], tau[k], qd[k])
            expected.append(compensator.torque(now, *motion))
    assert compensator.trust.max() > 0.5
    assert np.abs(np.subtract(found, expected)).max() < 5e-3 * np.abs(expected).max()


def test_the_ur10e_fits_a_cortex_m4(emulator, data, tmp_path):
    train, test = (read_joints(data / f"ur10e/{name}.csv.gz") for name in ("train", "test"))
    model = edgeelm.ArmModel(6, data / "ur10e/robot.urdf")
    model.fit(train.t, train.q, train.tau, train.qd, train.qdd)
    model = shrink(model, ram_bytes=32 * 1024, instructions=100_000)
    with emulator.Firmware(model, tmp_path) as firmware:
        for k in range(1000, 1300):  # at 1 kHz, which fills the window of the derivatives
            q, qd = test.q[k], test.qd[k]
            firmware.step(k / 1000, np.r_[q, qd, test.tau[k]], 0, np.r_[q, qd, test.qdd[k]])
        assert max(firmware.instructions) <= cost(model)["instructions"]
    run("make", cwd=tmp_path)
    log = run("zcat", data / "ur10e/test.csv.gz")
    torque = np.loadtxt(run("./replay", cwd=tmp_path, input=log).splitlines()[1:], delimiter=",")
    assert nmse(torque, test.tau) <= 0.08
