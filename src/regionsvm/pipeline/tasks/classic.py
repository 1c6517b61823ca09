"""Cross-validate the learners on files of bags."""

from pathlib import Path

from regionsvm.files import read_json, write_csv, write_json
from regionsvm.studies.classic import cross_validate


def validate(output: Path, file: str, learner: str, repeats: int, seed: int) -> None:
    write_json(output, cross_validate(Path(file), learner, repeats, seed))


def table(output: Path, rows: list[str]) -> None:
    found = [read_json(Path(row)) for row in rows]
    write_csv(output, list(found[0]), (row.values() for row in found))
