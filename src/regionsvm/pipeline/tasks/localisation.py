"""Score the masks against true boxes."""

from pathlib import Path

from regionsvm.figures.localisation import write_localisation
from regionsvm.pipeline.outcomes import Scored, load_outcome


def write(output: Path, scored: Scored, table: str) -> None:
    write_localisation(
        load_outcome(scored, table),
        csv=output.with_suffix(".csv"),
        markdown=output.with_suffix(".md"),
    )
