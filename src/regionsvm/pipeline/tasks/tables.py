"""Write the test scores and Table 1."""

from pathlib import Path

from regionsvm.figures.tables import write_scores, write_table1
from regionsvm.pipeline.outcomes import Scored, load_outcome


def write(output: Path, scored: Scored, table: str, resamples: int, seed: int) -> None:
    outcome = load_outcome(scored, table)
    named = output.with_name
    write_scores(outcome, csv=named("scores.csv"), voc_results=named("voc_results"))
    write_table1(
        outcome,
        resamples,
        seed,
        csv=output,
        markdown=named("table1.md"),
        latex=named("table1.tex"),
        uncertainty=named("uncertainty.csv"),
        thresholds=named("thresholds.csv"),
    )
