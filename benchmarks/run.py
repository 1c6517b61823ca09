"""Time regionsvm beside its peers, and print a table. docs/speed.md has the method."""

import argparse
import importlib
import tempfile
from pathlib import Path

from regionsvm.process import use_one_core

SUITES = ("pipeline", "training", "features", "mil", "commands", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--voc", type=Path, help="the VOC 2007 folder; default: the demo's images")
    parser.add_argument("--bag-files", type=Path, nargs="+", default=[], help="for `mil`")
    parser.add_argument("--cores", type=int, default=2, help="for whole commands")
    parser.add_argument("--small", action="store_true", help="only check that everything runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    use_one_core()
    from harness import HEADER, Options

    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = str(arguments.voc.resolve()) if arguments.voc else "demo"
        files = tuple(arguments.bag_files)
        options = Options(arguments.small, Path(scratch), data, files, arguments.cores)
        for suite in arguments.suites or SUITES:
            for comparison in importlib.import_module(suite).comparisons(options):
                print(comparison, flush=True)


if __name__ == "__main__":
    main()
