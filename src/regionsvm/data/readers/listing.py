"""What every reader returns: a data set as its annotations describe it, before any check."""

import math
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from regionsvm.data.dataset import DIFFICULT, NEGATIVE, POSITIVE
from regionsvm.errors import UserError

MAX_IMAGES = 1_000_000
MAX_CLASSES = 2_000

_NO_CLASS = ("other", "background", "none", "negative", "normal", "good", "empty")


@dataclass(frozen=True)
class Reading:
    """How to read labels that could mean several things. This is `labels:` in the settings.

    Parameters
    ----------
    columns : tuple of str
        The columns of a table that hold the labels. By default, the table decides.
    separator : str
        What stands between several labels in one cell: "space", "none" or the text itself.
        With "auto", each of `;`, `,` and `|` does.
    uncertain : {"stop", "absent", "present", "ignore"}
        What -1 or a missing value means in a column where 0 already says no. With "ignore", the
        image is neither a positive nor a negative of that class.
    missing : tuple of str
        The cells of a table, in any case, that say that a value is not known.
    no_class : tuple of str
        The class folders and a table's labels, in any case, that mean that no class is present.
    image_folder : str
        Where the images of a table or COCO file lie, relative to that file. By default, they
        are searched for.
    class_folders : {"auto", "outer", "inner"}
        Which folders are the classes, where the outer folders hold the same inner ones.
    """

    columns: tuple[str | int, ...] = ()
    separator: str = "auto"
    uncertain: Literal["stop", "absent", "present", "ignore"] = "stop"
    missing: tuple[str | int, ...] = ("NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "?")
    no_class: tuple[str | int, ...] = _NO_CLASS
    image_folder: str = ""
    class_folders: Literal["auto", "outer", "inner"] = "auto"

    def means_no_class(self, name: str) -> bool:
        return name.casefold() in (str(other).casefold() for other in self.no_class)


DEFAULT_READING = Reading()


class Object(NamedTuple):
    name: str
    difficult: bool
    corners: tuple[float, ...] | None  # left, top, right and bottom, from the top left corner


class Annotation(NamedTuple):
    """The objects in one image. `shape` is its height and width in the units of their corners.

    Zeros stand for a shape that is not stated, and then the corners are in pixels.
    """

    shape: tuple[float, float]
    objects: list[Object]

    def labels(self) -> dict[str, int]:
        """A class is difficult in an image if all its objects there are."""
        return {
            name: DIFFICULT if difficult else POSITIVE
            for name, difficult, _ in sorted(self.objects, key=lambda one: not one.difficult)
        }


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

    `annotations` is the path from which the boxes can be read again. `protocol` marks the splits
    of a published benchmark, which nothing may change.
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

    def __getitem__(self, rows: np.ndarray) -> Listing:
        columns = ("images", "files", "splits", "groups", "labels")
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})


def tabulate(
    source: Path,
    root: Path,
    entries: Iterable[Entry],
    notes: Iterable[str] = (),
    classes: Collection[str] = (),
) -> Listing:
    """Make the table. `classes` names any that count even if no image has them."""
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
        annotations=str(source),
        notes=tuple(notes),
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


def number(value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(result := float(value)):
            return result
    raise ValueError(f"{value!r} is not a number")


def read_bytes(path: Path | str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror})") from error


def read_text(path: Path) -> str:
    advice = "Save it as UTF-8, which spreadsheets call CSV UTF-8."
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text. {advice}") from error
    if "\0" in text:
        raise UserError(f"{path}: not UTF-8 text, as it holds zero bytes. {advice}")
    return text


def left_out(reason: str, images: Sequence[str]) -> list[str]:
    """A note on these images, if there are any."""
    return [f"Left out, as {reason}: {named(images)}."] if images else []


def named(images: Sequence[str]) -> str:
    """A phrase such as `5 images (a.jpg, b.jpg, c.jpg and 2 more)`."""
    return f"{counted(len(images), 'image')} ({some(images)})"


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few names, for a message."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
