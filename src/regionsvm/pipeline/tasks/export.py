"""Put an experiment's model file beside its tables."""

from pathlib import Path

from regionsvm.files import copy_file


def copy(output: Path, model: str) -> None:
    copy_file(Path(model), output)
