"""A data set is one table, with one row per image that gives its split and its labels."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from regionsvm.files import atomic

POSITIVE, DIFFICULT, NEGATIVE = 1, 0, -1

Levels = tuple[float, float]  # These values of a deep image become black and white.


@dataclass(frozen=True)
class Dataset:
    """The checked table that all jobs read.

    Attributes
    ----------
    root : absolute folder that `files` are relative to
    origin : "voc2007" for the complete official data wherever it lies, "demo", or "user"
    classes : (n_classes,) str
    images : (n,) str, the VOC id or the user's relative path
    files : (n,) str
    hashes : (n,) str, hexadecimal digests of the files' bytes
    shapes : (n, 2) int, height and width of the upright image at full size, or a bag's numbers of
        instances and of features
    splits : (n,) str, "train", "val" or "test"
    folds : (n,) int, the fold of model selection in which an image is held out, or −1.
        Test images have −1. With one fold, val has 0 and train −1.
    labels : (n, n_classes) int8
    annotations : absolute path of the folder of XML files or the COCO file with true boxes, or ""
    levels : the values that become black and white in images of more than 8 bits per sample,
        or None if there are no such images
    notes : sentences on how the splits were made and what was left out
    """

    root: Path
    origin: str
    classes: np.ndarray
    images: np.ndarray
    files: np.ndarray
    hashes: np.ndarray
    shapes: np.ndarray
    splits: np.ndarray
    folds: np.ndarray
    labels: np.ndarray
    annotations: str = ""
    levels: Levels | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray) -> Dataset:
        columns = ("images", "files", "hashes", "shapes", "splits", "folds", "labels")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def path(self, row: int) -> Path:
        return self.root / str(self.files[row])

    def save(self, path: Path) -> None:
        fields = {**vars(self), "root": str(self.root), "levels": self.levels or ()}
        with atomic(path) as partial:
            np.savez_compressed(partial, **fields)

    @classmethod
    def load(cls, path: Path) -> Dataset:
        with np.load(path) as stored:
            fields = dict(stored)
        fields["annotations"] = str(fields["annotations"])
        fields["levels"] = tuple(fields["levels"].tolist()) or None
        fields["notes"] = tuple(fields["notes"].tolist())
        return cls(Path(str(fields.pop("root"))), str(fields.pop("origin")), **fields)


@dataclass(frozen=True)
class Boxes:
    """True objects, for scoring masks and windows. They never reach training.

    Attributes
    ----------
    images : (n_boxes,) str, as in `Dataset.images`
    classes : (n_boxes,) str
    corners : (n_boxes, 4) float: left, top, right, bottom in fractions of the upright image
    difficult : (n_boxes,) bool
    """

    images: np.ndarray
    classes: np.ndarray
    corners: np.ndarray
    difficult: np.ndarray
