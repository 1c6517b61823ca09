"""Class counts: which classes have enough images, and a table to show before work starts."""

import numpy as np

from regionsvm.data.dataset import NEGATIVE, POSITIVE, Dataset
from regionsvm.data.readers.listing import counted

_SPLITS = ("train", "val", "test")


def usable_classes(dataset: Dataset) -> np.ndarray:
    """Those with positives and negatives to fit in every fold, to validate on, and to test."""
    trainval = dataset.splits != "test"
    subsets = [~trainval, dataset.folds >= 0]
    subsets += [trainval & (dataset.folds != fold) for fold in range(dataset.folds.max() + 1)]
    usable = np.ones(len(dataset.classes), bool)
    for subset in subsets:
        labels = dataset.labels[subset]
        usable &= (labels == POSITIVE).any(axis=0) & (labels == NEGATIVE).any(axis=0)
    return usable


def class_counts(dataset: Dataset, columns: np.ndarray) -> list[str]:
    """For each of those classes, a phrase such as `owl (2 of 60 train, 0 of 20 val, …)`."""
    positives, totals = _counts(dataset)
    return [
        f"{dataset.classes[column]} ("
        + ", ".join(
            f"{count:,} of {total:,} {split}"
            for count, total, split in zip(positives[column], totals, _SPLITS, strict=True)
        )
        + ")"
        for column in np.flatnonzero(columns)
    ]


def summarise(dataset: Dataset, notes: list[str]) -> str:
    positives, totals = _counts(dataset)
    names = [printable(name) for name in [*dataset.classes.tolist(), "all images"]]
    width = max(map(len, names))
    lines = [f"{counted(len(dataset), 'image')} in {printable(str(dataset.root))}", ""]
    lines.append(f"{'class':<{width}}" + "".join(f"{split:>9}" for split in _SPLITS))
    for name, counts in zip(names, [*positives.tolist(), totals], strict=True):
        lines.append(f"{name:<{width}}" + "".join(f"{count:>9,}" for count in counts))
    return "\n".join([*lines, "", *map(printable, notes)])


def _counts(dataset: Dataset) -> tuple[np.ndarray, list[int]]:
    members = [dataset.splits == split for split in _SPLITS]
    positives = [(dataset.labels[rows] == POSITIVE).sum(axis=0) for rows in members]
    return np.column_stack(positives), [int(rows.sum()) for rows in members]


def printable(text: str) -> str:
    """Names must not be able to steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
