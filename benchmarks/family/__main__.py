"""Estimators and transfer: python benchmarks/family [PART...]. Needs EDGEELM_DATA."""

import argparse
import importlib

from threadpoolctl import threadpool_limits

PARTS = ("paper", "speed", "methods", "phases", "transfers", "transfer_speed", "networks")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
for part in parser.parse_args().parts or PARTS:
    if part not in PARTS:
        parser.error(f"there is no part named {part}")
    module = importlib.import_module(part)
    with threadpool_limits(1):
        module.main()
