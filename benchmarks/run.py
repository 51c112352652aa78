"""Times spikeorder beside its peers: python benchmarks/run.py [NAME...] [--data FOLDER]"""

import argparse
from importlib import import_module
from pathlib import Path

from harness import HEADER

NAMES = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    arguments = parser.parse_args()
    print(HEADER)
    for name in arguments.names or NAMES:
        module = import_module(f"bench_{name}")
        if getattr(module, "NEEDS_DATA", False) and arguments.data is None:
            print(f"| {name} | not run | | | needs --data |")
            continue
        for row in module.rows(arguments.data and arguments.data.resolve()):
            print(row, flush=True)
