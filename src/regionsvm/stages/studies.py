"""The second paper's side studies, and the fitting of the objectness measure."""

from pathlib import Path
from typing import Any

import numpy as np

from regionsvm.data.dataset import Boxes, Dataset
from regionsvm.data.truth import read_boxes
from regionsvm.errors import UserError
from regionsvm.files import read_json, write_csv, write_json
from regionsvm.records import Records
from regionsvm.regions.geometry import geometry_of
from regionsvm.studies.classic import cross_validate
from regionsvm.studies.objectness import control_windows, covered, fit_objectness, write_coverage
from regionsvm.studies.sampling import Sampling, run_protocol, write_pictures, write_tables


def sampling(
    trainval: Path,
    trainval_bags: Path,
    test: Path,
    test_bags: Path,
    csv: Path,
    markdown: Path,
    accuracies: Path,
    protocol: dict[str, Any],
    **pictures: Path,
) -> None:
    table, tested, settings = Dataset.load(test), Records.read(test_bags), Sampling(**protocol)
    fitted = Dataset.load(trainval), Records.read(trainval_bags).bags()
    results = run_protocol(*fitted, table, tested.bags(), settings)
    write_tables(
        results, table.origin, settings.metric, csv=csv, markdown=markdown, accuracies=accuracies
    )
    geometries = [geometry_of(tested.field("geometry", row)) for row in range(len(tested))]
    write_pictures(results, table, tested.bags(), geometries, **pictures)


def objectness(table: Path, weights: Path) -> None:
    write_json(weights, fit_objectness(*_with_boxes(Dataset.load(table))))


def control(table: Path, windows: Path) -> None:
    write_json(windows, control_windows(*_with_boxes(Dataset.load(table))).tolist())


def cover(table: Path, shard: Path, windows: Path, counts: Path) -> None:
    test = Dataset.load(table)
    rows = test[np.isin(test.hashes, read_json(shard)["hashes"])]
    write_json(counts, covered(*_with_boxes(rows), np.array(read_json(windows))))


def coverage(counts: list[Path], csv: Path, markdown: Path) -> None:
    write_coverage([read_json(shard) for shard in counts], csv=csv, markdown=markdown)


def validate(row: Path, file: str, learner: str, **settings: Any) -> None:
    path = Path(file)
    write_json(row, {"file": path.name, "learner": learner} | cross_validate(path, **settings))


def classic(rows: list[Path], csv: Path) -> None:
    table = [read_json(row) for row in rows]
    write_csv(csv, list(table[0]), (row.values() for row in table))


def _with_boxes(dataset: Dataset) -> tuple[Dataset, Boxes]:
    if (boxes := read_boxes(dataset)) is None:
        raise UserError("This target needs a data set with boxes.")
    return dataset, boxes
