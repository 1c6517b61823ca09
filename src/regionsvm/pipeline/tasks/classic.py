"""Cross-validate the learners on files of bags."""

from pathlib import Path

from regionsvm.evaluation.classic import cross_validate
from regionsvm.figures.text import write_csv
from regionsvm.files import read_json, write_json


def validate(output: Path, file: str, learner: str, repeats: int, seed: int) -> None:
    write_json(output, cross_validate(Path(file), learner, repeats, seed))


def table(output: Path, rows: list[str]) -> None:
    found = [read_json(Path(row)) for row in rows]
    write_csv(output, list(found[0]), (row.values() for row in found))
