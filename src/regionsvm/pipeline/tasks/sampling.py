"""Run the second paper's protocol on an experiment's bags."""

from pathlib import Path

from regionsvm.data.dataset import Dataset
from regionsvm.records import Records
from regionsvm.regions.geometry import geometry_of
from regionsvm.studies.sampling import Sampling, write_protocol


def write(
    output: Path,
    fit_table: str,
    fit_bags: str,
    test_table: str,
    test_bags: str,
    classes: list[str],
    repeats: int,
    metric: str,
    seed: int,
) -> None:
    test = Records.read(Path(test_bags))
    write_protocol(
        Dataset.load(Path(fit_table)),
        Records.read(Path(fit_bags)).bags(),
        Dataset.load(Path(test_table)),
        test.bags(),
        [geometry_of(test.field("geometry", image)) for image in range(len(test))],
        Sampling(classes or None, repeats, metric=metric, seed=seed),
        output.parent,
    )
