"""`compare`: check a finished run's mAP against reference results."""

from argparse import Namespace

from regionsvm.errors import UserError
from regionsvm.figures.tables import read_estimates
from regionsvm.files import read_json
from regionsvm.stages.run import workflow_folder


def compare(options: Namespace) -> int:
    reference = options.reference or workflow_folder() / "results" / "reference"
    names = [path.parent.name for path in sorted(options.folder.glob("*/manifest.json"))]
    names = [name for name in names if (reference / name / "manifest.json").exists()]
    if not names:
        raise UserError(f"No experiment is finished in both {options.folder} and {reference}.")
    failures = 0
    print(f"{'experiment':<15} {'model':<17}{'reference':>10}{'this run':>10}")
    for name in names:
        folders = reference / name, options.folder / name
        if len({read_json(f / "manifest.json")["data"]["digest"] for f in folders}) > 1:
            raise UserError(f"{folders[1]} was made from other data than {folders[0]}.")
        expected, found = (read_estimates(folder / "uncertainty.csv") for folder in folders)
        for key, estimate in expected.items():
            if not estimate.baseline:
                value = found[key].map if key in found else float("nan")
                agrees = abs(value - estimate.map) <= options.tolerance
                failures += not agrees
                line = f"{name:<15} {estimate.model:<17}{estimate.map:>10.2f}{value:>10.2f}"
                print(line if agrees else f"{line}  differs")
    if failures:
        raise UserError(f"{failures} differ by more than {options.tolerance:g} points of mAP.")
    print(f"All agree within {options.tolerance:g} points of mAP.")
    return 0
