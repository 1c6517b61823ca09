"""uncertainty.csv: written with Table 1, and read back by the tables that span experiments."""

from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

from regionsvm.evaluation.uncertainty import Estimate
from regionsvm.figures.text import MISSING, read_csv
from regionsvm.files import write_csv

Estimates = dict[tuple[str, str], Estimate]  # by model and baseline, which is "" for an mAP

INTERVALS = "Parentheses hold 95% intervals from a paired bootstrap over the test images."


def write_estimates(estimates: list[Estimate], folder: Path) -> None:
    header = [field.name for field in fields(Estimate)]
    write_csv(folder / "uncertainty.csv", header, map(astuple, estimates))


def read_estimates(folder: Path) -> Estimates:
    estimates = {}
    for row in read_csv(folder / "uncertainty.csv"):
        names = row.pop("model"), row.pop("baseline")
        numbers: dict[str, Any] = {
            column: (int if column.startswith("classes") else float)(cell) if cell else None
            for column, cell in row.items()
        }
        estimates[names] = Estimate(*names, **numbers)
    return estimates


def with_interval(estimate: Estimate | None) -> str:
    """`42.3 (41.0, 43.6)` for an mAP, and the same with signs for a gain."""
    if estimate is None:
        return MISSING
    style = "+.1f" if estimate.baseline else ".1f"
    if estimate.low is None:
        return format(estimate.map, style)
    return f"{estimate.map:{style}} ({estimate.low:{style}}, {estimate.high:{style}})"


def classes_won(estimate: Estimate | None) -> str:
    if estimate is None or estimate.classes_won is None:
        return MISSING
    return f"{estimate.classes_won} of {estimate.classes}"
