"""Write the test scores and Table 1."""

from pathlib import Path

from regionsvm.figures.scores import write_scores
from regionsvm.figures.table1 import write_table1
from regionsvm.pipeline.outcomes import Scored, load_outcome


def write(output: Path, scored: Scored, table: str, resamples: int, seed: int) -> None:
    outcome = load_outcome(scored, table)
    write_scores(outcome, output.parent)
    write_table1(outcome, output.parent, resamples, seed)
