"""The gate's own time and memory. It needs the `bench` extra, and Linux or macOS.

python benchmarks [PART ...] [--rounds N] [--cpu] [--outcomes FOLDER]
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import timing_compare
import timing_plugin
import timing_scaling
from timing import Stopwatch

TIMED = {
    "unused": timing_plugin.unused,
    "passing": timing_plugin.passing,
    "failing": timing_plugin.failing,
    "xdist": timing_plugin.under_xdist,
    "evalsig": timing_compare.against_evalsig,
    "million": timing_compare.against_parsing,
    "commands": timing_scaling.commands,
    "gate": timing_scaling.gate,
}
PARTS = (*TIMED, "calls")
_PACKAGES = ("pytest-evalgate", "pytest", "pytest-xdist", "pytest-evals", "evalsig")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {' '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=3, help="of which the best time counts")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    parser.add_argument("--outcomes", metavar="FOLDER", help="real outcomes for `calls` to replay")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"no part is named {unknown[0]}. Choose from {', '.join(PARTS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    except PackageNotFoundError as error:
        parser.error(f"{error.name} is missing. Run: pip install '.[bench]'")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {versions}", flush=True)

    for part in options.parts or PARTS:
        if part == "calls":
            outcomes = [options.outcomes] if options.outcomes else []
            calls = Path(__file__).with_name("calls.py")
            subprocess.run([sys.executable, calls, *outcomes], check=True)
        else:
            with tempfile.TemporaryDirectory() as folder:
                TIMED[part](Path(folder), Stopwatch(options.rounds, options.cpu))


if __name__ == "__main__":
    main()
