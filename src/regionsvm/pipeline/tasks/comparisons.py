"""Tables that compare finished experiments. Each is named by one of its result files."""

from pathlib import Path

from regionsvm.figures.summary import write_ablations, write_seeds, write_summary


def summary(output: Path, experiments: list[tuple[str, str, str]], origin: str) -> None:
    folders = {name: Path(table).parent for name, table, _ in experiments}
    write_summary(folders, origin, output.parent)


def seeds(output: Path, runs: list[tuple[int, str]]) -> None:
    write_seeds({seed: Path(table).parent for seed, table in runs}, output.parent)


def ablations(output: Path, runs: list[tuple[str, str, str]], origin: str) -> None:
    folders = [(group, label, Path(table).parent) for group, label, table in runs]
    write_ablations(folders, origin, output.parent)
