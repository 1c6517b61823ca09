"""Draw Figure 1."""

from pathlib import Path

from regionsvm.figures.figure1 import write_figure1
from regionsvm.pipeline.outcomes import Scored, load_outcome


def write(output: Path, scored: Scored, table: str, classes: list[str], images: list[str]) -> None:
    write_figure1(
        load_outcome(scored, table), classes, images, png=output, pdf=output.with_suffix(".pdf")
    )
