"""The folder of each data set among the results, and the reports on the data that it holds."""

import os
import re
import unicodedata
from pathlib import Path

import numpy as np

from regionsvm.data.dataset import POSITIVE, Dataset
from regionsvm.data.readers.layouts import Source, recognise
from regionsvm.data.readers.listing import Listing, counted
from regionsvm.data.splits import LEFT_OUT, Assignment
from regionsvm.data.walk import RESULTS_MARKER, holds_bags, new_folder
from regionsvm.errors import UserError
from regionsvm.files import digest, write_csv

BUILT_IN = ("voc2007", "demo")
_LONGEST_NAME = 40
_MOST_PROBLEMS_SHOWN = 20
_SPLITS = ("train", "val", "test")


def locate(data: str, results: Path) -> Path:
    """The folder `<results>/<name>` of "voc2007", "demo" or a path, which is made if need be.

    A marker in it names its data set, and keeps it from being read as data.
    """
    if data in BUILT_IN:
        owner, name = os.fsencode(data), data
    else:
        source = recognise(Path(data).expanduser())
        owner, name = os.fsencode(source.path), _folder_name(source)
    choices = [results / name, results / f"{name}-{digest(owner)[:8]}"]
    try:
        for folder in choices:
            if _owner(folder) == owner:
                return folder
        for folder in choices:
            with new_folder(folder) as partial:
                (partial / RESULTS_MARKER).write_bytes(owner)
            if _owner(folder) == owner:
                return folder
    except OSError as error:
        raise UserError(f"{results}: cannot hold the results ({error.strerror})") from error
    raise UserError(f"{choices[-1]} holds other files. Move it, or choose another results folder.")


def _folder_name(source: Source) -> str:
    name = source.path.name if source.path.is_dir() else source.path.stem
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    name = "-".join(re.findall("[a-z0-9_]+", letters))[:_LONGEST_NAME].strip("-") or "data"
    reserved = name in ("reference", "demo") or (name == "voc2007" and source.layout != "voc")
    return f"{name}-data" if reserved else name


def _owner(folder: Path) -> bytes | None:
    marker = folder / RESULTS_MARKER
    return marker.read_bytes() if marker.is_file() else None


def report_unreadable(
    listing: Listing, problems: dict[int, str], skip: bool, folder: Path | None
) -> list[str]:
    """Stop at unreadable images or, with `skip`, return a note. `folder` gets the full list."""
    rows = [(printable(listing.files[row]), cause) for row, cause in problems.items()]
    skip = skip and len(rows) < len(listing)
    report = "skipped.csv" if skip else "unreadable.csv"
    if folder:
        for name in "skipped.csv", "unreadable.csv":
            if rows and name == report:
                write_csv(folder / name, ("image", "cause"), rows)
            else:
                (folder / name).unlink(missing_ok=True)
    if not rows:
        return []
    noun = noun_for(listing.files)
    if skip:
        return [f"Skipped as unreadable: {counted(len(rows), noun)}, listed in {report}."]
    lines = [f"Cannot read {len(rows):,} of {counted(len(listing), noun)} in {listing.root}:"]
    lines += [f"  {file}: {cause}" for file, cause in rows[:_MOST_PROBLEMS_SHOWN]]
    if folder and len(rows) > _MOST_PROBLEMS_SHOWN:
        lines.append(f"  The whole list is in {folder / report}")
    if len(rows) < len(listing):
        lines.append("Fix them, or go on without them: --skip-unreadable (skip_unreadable=true).")
    raise UserError("\n".join(lines))


def write_splits(path: Path, listing: Listing, assignment: Assignment) -> None:
    splits, folds, clusters = assignment.splits, assignment.folds, assignment.clusters
    together = np.bincount(clusters)[clusters] > 1
    columns = {
        "image": listing.images,
        "split": splits,
        "fold": np.where(folds >= 0, folds.astype(str), ""),
        "how": np.select([splits == LEFT_OUT, assignment.given], ["duplicate", "given"], "drawn"),
        "kept_with": np.where(together, listing.images[clusters], ""),
    }
    write_csv(path, list(columns), zip(*(c.tolist() for c in columns.values()), strict=True))


def class_counts(dataset: Dataset, columns: np.ndarray) -> list[str]:
    """For each of those classes, a phrase such as `owl (2 of 60 train, 0 of 20 val, …)`."""
    positives, totals = _counts(dataset)
    phrases = []
    for name, counts in zip(dataset.classes[columns], positives[columns], strict=True):
        by_split = map("{:,} of {:,} {}".format, counts, totals, _SPLITS, strict=True)
        phrases.append(f"{name} ({', '.join(by_split)})")
    return phrases


def summarise(dataset: Dataset) -> str:
    """A table of the class counts by split, followed by the notes."""
    positives, totals = _counts(dataset)
    noun = noun_for(dataset.files)
    names = [printable(name) for name in [*dataset.classes.tolist(), f"all {noun}s"]]
    width = max(map(len, names))
    lines = [f"{counted(len(dataset), noun)} in {printable(str(dataset.root))}", ""]
    lines.append(f"{'class':<{width}}" + "".join(f"{split:>9}" for split in _SPLITS))
    for name, counts in zip(names, [*positives.tolist(), totals], strict=True):
        lines.append(f"{name:<{width}}" + "".join(f"{count:>9,}" for count in counts))
    return "\n".join([*lines, "", *map(printable, dataset.notes)])


def _counts(dataset: Dataset) -> tuple[np.ndarray, list[int]]:
    members = [dataset.splits == split for split in _SPLITS]
    positives = [(dataset.labels[rows] == POSITIVE).sum(axis=0) for rows in members]
    return np.column_stack(positives), [int(rows.sum()) for rows in members]


def noun_for(files: np.ndarray) -> str:
    return "bag" if holds_bags(files) else "image"


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
