"""The stages that take the place of `encode` where the data holds bags, and instances' scores."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from regionsvm.bag_encoder import BagEncoder, fit_scaling
from regionsvm.bags import offsets_of
from regionsvm.data.arrays import Bag, BagError, read_bag
from regionsvm.data.dataset import Dataset
from regionsvm.errors import UserError
from regionsvm.files import read_json, write_csv
from regionsvm.instance_table import INSTANCE_COLUMNS, instance_rows
from regionsvm.records import Record, Records, load_arrays, save_arrays


def _bags_in(shard: Path) -> Iterator[tuple[Path, Bag]]:
    listed = read_json(shard)
    for file, expected in zip(listed["files"], listed["hashes"], strict=True):
        bag = read_bag(path := Path(listed["root"], file))
        # Otherwise the new features would be kept under the old ones' digest.
        if bag.hash() != expected:
            raise UserError(f"{path} changed during the run. Run the same command again.")
        yield path, bag


def scaling(sample: Path, vocabulary: Path, count: int, seed: int) -> None:
    """Fit the scaling on `count` instances, drawn evenly from the sample's bags."""
    per_bag = -(-count // len(read_json(sample)["files"]))
    save_arrays(vocabulary, fit_scaling((bag for _, bag in _bags_in(sample)), per_bag, seed))


def store(shard: Path, vocabulary: Path, bags: Path, standardise: bool) -> None:
    encoder = BagEncoder(standardise, load_arrays(vocabulary))

    def encoded() -> Iterator[Record]:
        for path, bag in _bags_in(shard):
            try:
                yield encoder.encode(bag)
            except UserError as error:
                raise BagError(path, str(error)) from None

    Records.write(bags, encoded())


def instances(table: Path, bags: Path, scores: Path, csv: Path) -> None:
    """One row for each test instance and class. A model of whole bags has none."""
    test, records, found = Dataset.load(table), Records.read(bags), load_arrays(scores)
    offsets, classes = offsets_of(records.sizes), test.classes.tolist()

    def rows() -> Iterator[list[object]]:
        for row in np.argsort(test.images, kind="stable").tolist():
            evidence = found["evidence"][offsets[row] : offsets[row + 1]]
            by_class = dict(zip(classes, evidence.T, strict=True))
            coordinates = records[row].get("coordinates")
            yield from instance_rows(str(test.images[row]), coordinates, by_class)

    write_csv(csv, INSTANCE_COLUMNS, rows() if "evidence" in found else [])
