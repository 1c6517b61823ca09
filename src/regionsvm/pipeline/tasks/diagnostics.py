"""Draw the curves, and the page of each class's worst mistakes."""

from pathlib import Path

from regionsvm.figures.diagnostics import write_curves, write_mistakes
from regionsvm.pipeline.outcomes import Scored, load_outcome


def write(output: Path, scored: Scored, table: str, model: str) -> None:
    outcome = load_outcome(scored, table)
    write_curves(
        outcome,
        precision_recall=output.with_name("precision_recall.png"),
        convergence=output.with_name("convergence.png"),
    )
    write_mistakes(outcome, model, page=output.with_name("mistakes.html"))
