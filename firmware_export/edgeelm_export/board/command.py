"""Run an edgeelm export. Needs Python 3.6, numpy and onnxruntime.

python run.py LOG.csv -o OUT.csv                         predict for each row of a log
python run.py LOG.csv -o OUT.csv --learn learned.npz     and learn from it
python run.py --serial PORT [--learn learned.npz]        answer a microcontroller
python run.py --self-test

In your own loop, import Model or Learner from run.py.
"""
# ruff: noqa: B905

import argparse
import csv
import sys
import zlib
from pathlib import Path

import numpy as np
import onnxruntime

from edgeelm_export.board.replay import replay
from edgeelm_export.board.runtime import PROVIDERS, TOLERANCES, Learner, Mistake, Model, differences
from edgeelm_export.board.serve import serve
from edgeelm_export.board.tables import Log, write_table


def _self_test(folder: Path, provider: str) -> None:
    for (mode, tolerance), error in zip(TOLERANCES.items(), differences(folder, provider)):
        print(f"{mode}: {error:.2e} of a standard deviation; {tolerance:g} is allowed")
        if not error <= tolerance:
            raise Mistake("The self-test failed. Try --provider cpu, or copy the folder again.")
    print(f"passed on onnxruntime {onnxruntime.__version__}")


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    add = parser.add_argument
    add("log", nargs="?", type=Path, help="a CSV log, plain or gzipped")
    add("-o", "--output", type=Path, metavar="OUT.csv", help="where to write the predictions")
    add("--free-run", type=int, default=0, metavar="N", help="true outputs that start a NARX run")
    add("--learn", type=Path, metavar="FILE", help="learn, going on from and saving to this file")
    add("--learned", type=Path, metavar="FILE", help="predict, frozen, with what --learn saved")
    add("--serial", metavar="PORT", help="serve this port; needs pyserial")
    add("--baud", type=int, default=115200, help="its speed (default: %(default)s)")
    add("--limit", type=float, nargs="+", metavar="X", help="largest replies: one, or one each")
    add("--provider", choices=["auto", *PROVIDERS], default="auto", help="where model.onnx runs")
    add("--self-test", action="store_true", help="compare with the Python model's answers")
    return parser


def _obey(folder: Path) -> None:
    parser = _parser()
    args = parser.parse_args()
    if args.self_test:
        return _self_test(folder, args.provider)
    if not (args.serial or (args.log and (args.output or args.learn))):
        parser.error("give LOG -o OUT.csv, --serial PORT or --self-test")
    if args.learned and (args.learn or not args.learned.is_file()):
        raise Mistake("--learned takes a file that --learn has saved, and goes without --learn.")
    saved = args.learn or args.learned
    model = Learner(folder, saved) if saved else Model(folder, args.provider)
    if args.free_run < 0 or (args.free_run and model.kind != "narx"):
        raise Mistake("--free-run takes a count of rows, for a NARX model only. Leave it out.")
    if args.serial:
        return serve(model, args.serial, args.baud, args.learn, args.limit)
    own = [path for kind in ("*.onnx", "**/*.py", "*.npz") for path in folder.glob(kind)]
    if args.output and args.output.resolve() in [p.resolve() for p in (args.log, saved, *own) if p]:
        raise Mistake(f"{args.output} is also an input. Choose another name for the output.")
    predicted = replay(model, Log(model.facts, args.log), args.free_run, bool(args.learn))
    if args.output:
        write_table(args.output, model.facts["output_names"], predicted)
    if args.learn and isinstance(model, Learner):
        model.save(args.learn)
        withheld = f", {model.withheld} withheld" * (model.kind == "arm")
        print("{} rows learned, {} skipped".format(*model.counts) + withheld, file=sys.stderr)
    return None


def main(folder: Path) -> None:
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            _obey(folder)
    except (Mistake, OSError, EOFError, zlib.error, csv.Error) as error:
        sys.exit(f"Error: {error}")
