"""Tables that compare finished experiments. Each is named by one of its result files."""

from pathlib import Path

from regionsvm.figures.ablations import write_ablations
from regionsvm.figures.summary import write_seeds, write_summary


def summary(output: Path, experiments: list[tuple[str, str, str]], origin: str) -> None:
    folders = {name: Path(table).parent for name, table, _ in experiments}
    write_summary(
        origin,
        uncertainty={name: path / "uncertainty.csv" for name, path in folders.items()},
        localisation={name: path / "localisation.csv" for name, path in folders.items()},
        segmentation={},
        csv=output.with_suffix(".csv"),
        markdown=output.with_suffix(".md"),
    )


def seeds(output: Path, runs: list[tuple[int, str]]) -> None:
    write_seeds(
        uncertainty={seed: Path(table).with_name("uncertainty.csv") for seed, table in runs},
        csv=output.with_suffix(".csv"),
        markdown=output.with_suffix(".md"),
    )


def ablations(output: Path, runs: list[tuple[str, str, str]], origin: str) -> None:
    files = [
        (group, label, Path(table).with_name("uncertainty.csv")) for group, label, table in runs
    ]
    write_ablations(
        origin,
        uncertainty=files,
        csv=output.with_suffix(".csv"),
        markdown=output.with_suffix(".md"),
        png=output.with_suffix(".png"),
    )
