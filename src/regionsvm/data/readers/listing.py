"""What every reader returns: a data set as its annotations describe it, before any check."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from regionsvm.data.dataset import NEGATIVE
from regionsvm.errors import UserError

MAX_IMAGES = 1_000_000
MAX_CLASSES = 2_000

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Reading:
    """How to read labels that could mean several things. This is `labels:` in the settings.

    Parameters
    ----------
    columns : tuple of str
        The columns of a table that hold the labels. By default, the header decides.
    separator : str
        What stands between several labels in one cell: "space", "none" or the text itself.
        With "auto", each of `;`, `,` and `|` does.
    uncertain : {"stop", "absent", "present", "ignore"}
        What -1 or an empty cell means in a column where 0 already says no. With "ignore", the
        image is neither a positive nor a negative of that class.
    no_class : tuple of str
        The folders and labels, in any case, that mean that no class is present.
    """

    columns: tuple[str | int, ...] = ()
    separator: str = "auto"
    uncertain: Literal["stop", "absent", "present", "ignore"] = "stop"
    no_class: tuple[str | int, ...] = (
        "other",
        "background",
        "none",
        "negative",
        "normal",
        "good",
        "empty",
    )


DEFAULT_READING = Reading()


class Entry(NamedTuple):
    """One image. `labels` holds the classes that are not negative; "" means not given."""

    image: str
    file: str
    labels: Mapping[str, int]
    split: str = ""
    group: str = ""


@dataclass(frozen=True)
class Listing:
    """Columns as in `Dataset`, sorted by image, with "" for a split or group not given.

    `protocol` marks the splits of a published benchmark, which nothing may change.
    """

    root: Path
    classes: np.ndarray
    images: np.ndarray
    files: np.ndarray
    splits: np.ndarray
    groups: np.ndarray
    labels: np.ndarray
    annotations: str = ""
    protocol: bool = False
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray) -> "Listing":
        columns = ("images", "files", "splits", "groups", "labels")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})


def tabulate(
    source: Path, root: Path, entries: Iterable[Entry], classes: Collection[str] = ()
) -> Listing:
    """Make the table. `classes` adds those that no image may turn out to have."""
    rows = sorted(entries, key=lambda entry: entry.image)
    names = sorted({*classes, *(name for entry in rows for name in entry.labels)})
    check_size(source, len(rows), len(names))
    column = {name: index for index, name in enumerate(names)}
    labels = np.full((len(rows), len(names)), NEGATIVE, np.int8)
    for row, entry in enumerate(rows):
        for name, label in entry.labels.items():
            labels[row, column[name]] = label
    return Listing(
        root,
        classes=np.array(names, str),
        images=np.array([entry.image for entry in rows]),
        files=np.array([entry.file for entry in rows]),
        splits=np.array([entry.split for entry in rows]),
        groups=np.array([entry.group for entry in rows]),
        labels=labels,
    )


def class_name(text: str) -> str:
    """One spelling for names that differ only in what cannot be seen."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", "").split()))


def check_size(source: Path, n_images: int, n_classes: int) -> None:
    if n_images == 0:
        raise UserError(f"{source}: no labelled images")
    if n_images > MAX_IMAGES:
        raise UserError(f"{source}: more than the limit of {MAX_IMAGES:,} images")
    if n_classes > MAX_CLASSES:
        raise UserError(f"{source}: {n_classes:,} classes, and the limit is {MAX_CLASSES:,}")


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror})") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from error


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few names, for a message."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
