"""Fit the objectness weights, and count the true objects that its windows cover."""

from pathlib import Path

import numpy as np

from regionsvm.data.dataset import Boxes, Dataset
from regionsvm.data.truth import read_boxes
from regionsvm.errors import UserError
from regionsvm.files import read_json, write_json
from regionsvm.regions.objectness.fitting import fit_objectness
from regionsvm.studies.coverage import control_windows, covered, write_coverage


def fit(output: Path, table: str) -> None:
    write_json(output, fit_objectness(*_with_boxes(Dataset.load(Path(table)))))


def control(output: Path, table: str) -> None:
    write_json(output, control_windows(*_with_boxes(Dataset.load(Path(table)))).tolist())


def cover(output: Path, table: str, control: str, images: list[str]) -> None:
    dataset = Dataset.load(Path(table))
    rows = dataset[np.isin(dataset.images, images)]
    write_json(output, covered(*_with_boxes(rows), np.array(read_json(Path(control)))))


def coverage(output: Path, counts: list[str]) -> None:
    write_coverage(
        [read_json(Path(shard)) for shard in counts], csv=output, markdown=output.with_suffix(".md")
    )


def _with_boxes(dataset: Dataset) -> tuple[Dataset, Boxes]:
    if (boxes := read_boxes(dataset)) is None:
        raise UserError("This target needs a data set with boxes.")
    return dataset, boxes
