"""Draw the curves, and the page of each class's worst mistakes."""

from pathlib import Path

from regionsvm.figures.curves import write_curves
from regionsvm.figures.mistakes import write_mistakes
from regionsvm.pipeline.outcomes import Scored, load_outcome


def write(output: Path, scored: Scored, table: str, model: str) -> None:
    outcome = load_outcome(scored, table)
    write_curves(outcome, output.parent)
    write_mistakes(outcome, output.parent, model)
