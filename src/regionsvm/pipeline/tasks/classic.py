"""Cross-validate the learners on files of bags."""

from pathlib import Path

from regionsvm.files import read_json, write_json
from regionsvm.studies.classic import cross_validate, write_accuracies


def validate(output: Path, file: str, learner: str, repeats: int, seed: int) -> None:
    write_json(output, cross_validate(Path(file), learner, repeats, seed))


def table(output: Path, rows: list[str]) -> None:
    write_accuracies([read_json(Path(row)) for row in rows], csv=output)
