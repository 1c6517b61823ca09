"""Run the second paper's protocol on an experiment's bags."""

from pathlib import Path

from regionsvm.data.dataset import Dataset
from regionsvm.models.base import Metric
from regionsvm.records import Records
from regionsvm.regions.geometry import geometry_of
from regionsvm.studies.sampling import Sampling, run_protocol, write_pictures, write_tables


def write(
    output: Path,
    fit_table: str,
    fit_bags: str,
    test_table: str,
    test_bags: str,
    classes: list[str],
    repeats: int,
    metric: Metric,
    seed: int,
) -> None:
    test = Records.read(Path(test_bags))
    table, bags, named = Dataset.load(Path(test_table)), test.bags(), output.with_name
    settings = Sampling(classes or None, repeats, metric=metric, seed=seed)
    results = run_protocol(
        Dataset.load(Path(fit_table)), Records.read(Path(fit_bags)).bags(), table, bags, settings
    )
    write_tables(
        results,
        table.origin,
        metric,
        csv=output,
        markdown=named("table.md"),
        accuracies=named("accuracies.csv"),
    )
    geometries = [geometry_of(test.field("geometry", image)) for image in range(len(test))]
    write_pictures(
        results,
        table,
        bags,
        geometries,
        ribbons_png=named("ribbons.png"),
        ribbons_pdf=named("ribbons.pdf"),
        photographs=named("photographs"),
    )
