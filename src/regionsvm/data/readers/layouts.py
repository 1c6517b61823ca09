"""Recognising how a data set is laid out, and handing it to that layout's module.

Each such module has `read_listing` for the labels, `read_annotations` for the boxes, and
`annotation_files` for the files that those come from.
"""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from regionsvm.data.readers import coco, folders, table, voc, yolo
from regionsvm.data.readers.listing import DEFAULT_READING, Listing, Reading, counted, some
from regionsvm.data.readers.paths import label_files, split_of
from regionsvm.data.walk import files_in, find_files, find_images, subfolders, suffix_of
from regionsvm.errors import UserError

READERS = {"voc": voc, "folders": folders, "table": table, "coco": coco, "yolo": yolo}

_SPREADSHEETS = (".xlsx", ".xls", ".xlsm", ".xlsb", ".ods", ".numbers")
_OTHER_TABLES = (".parquet", ".feather", ".pkl", ".mat", ".rds", ".jsonl", ".ndjson")
_REFUSALS = {
    **dict.fromkeys(_SPREADSHEETS, "Save the sheet as CSV UTF-8."),
    **dict.fromkeys(_OTHER_TABLES, "Export the labels as CSV."),
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), "Unpack the archive."),
    ".xml": "Give the folder of a VOC tree. In place of CVAT's own XML, export COCO or PASCAL VOC.",
}


class Source(NamedTuple):
    layout: Literal["voc", "folders", "table", "coco", "yolo"]
    path: Path


def recognise(path: Path) -> Source:
    """The layout, and one absolute path for all the ways of naming the same data set."""
    if path.is_file():
        # The file itself may be a link, and its paths are relative to where the link stands.
        return _file_source(path.parent.resolve() / path.name)
    if not path.is_dir():
        raise UserError(f"{path}: no such file or folder. `data` is voc2007, demo or a path.")
    path = path.resolve()
    if tree := _voc_tree(path):
        return Source("voc", tree.resolve())
    if yolo.is_tree(path):
        return Source("yolo", path)
    if folders.has_class_folders(path):
        return Source("folders", path)
    return _annotated_source(path) or _last_resort(path)


def read_listing(source: Source, cache: Path, reading: Reading = DEFAULT_READING) -> Listing:
    """The images and labels of a data set. `cache` is a folder for what is slow to parse."""
    listing = READERS[source.layout].read_listing(source.path, cache, reading)
    # Elsewhere a name belongs to an object that someone outlined, such as an empty shelf.
    if source.layout in ("folders", "table"):
        listing = _without_no_class(source, listing, reading)
    return listing


def _file_source(path: Path) -> Source:
    suffix = suffix_of(path.name)
    if suffix == ".json":
        return Source("coco", path)
    if suffix in (*table.SUFFIXES, ".txt"):
        return Source("table", path)
    if suffix in yolo.CONFIG_SUFFIXES:
        return Source("yolo", path)
    advice = _REFUSALS.get(suffix, folders.EXPECTED)
    raise UserError(f"{path}: labels are not read from a {suffix or 'bare'} file. {advice}")


def _voc_tree(folder: Path, depth: int = 2) -> Path | None:
    if voc.is_tree(folder):
        return folder
    below = [path for name, path in subfolders(folder).items() if depth and name.startswith("voc")]
    trees = [tree for child in below if (tree := _voc_tree(child, depth - 1))]
    if len(trees) > 1:
        trees = [tree for tree in trees if tree.name == "VOC2007"] or trees
    if len({tree.resolve() for tree in trees}) > 1:
        raise UserError(f"{folder}: name one of its VOC trees: {some(list(map(str, trees)))}")
    return trees[0] if trees else None


def _annotated_source(root: Path) -> Source | None:
    """The data set of the label files in `root`, or in the one folder that it holds."""
    inside = subfolders(root)
    if len(inside) == 1 and not files_in(root, (".json", ".xml", *table.SUFFIXES)):
        (only,) = inside.values()
        wraps = subfolders(only) and not (only.is_symlink() or split_of(only.name))
        if wraps and voc.is_tree(only):
            return Source("voc", only)
        if wraps and yolo.is_tree(only):
            return Source("yolo", only)
        if wraps and not folders.has_class_folders(only) and (source := _annotated_source(only)):
            return source
    # Tools write one XML file per image, so a single one is something else.
    if len(list(islice(find_files(root, {".xml"}), 2))) > 1:
        return Source("voc", root)
    tables, documents = label_files(root, table.SUFFIXES), label_files(root, {".json"})
    by_split = [files for files in (documents, tables) if any(files.values())]
    files = by_split[0] if len(by_split) == 1 else tables | documents
    if len(files) > 1 and not (len(by_split) == 1 and all(files.values())):
        names = [str(file.relative_to(root)) for file in files]
        raise UserError(f"{root}: name the file with the labels: {some(names)}")
    if not files:
        return None
    source = _file_source(next(iter(files)))
    return source if len(files) == 1 else source._replace(path=root)


def _last_resort(root: Path) -> Source:
    if not folders.has_class_folders(root):
        for name in islice(find_files(root, _REFUSALS), 1):
            _file_source(root / name)
        if not any(find_images(root)):
            raise UserError(f"{root}: found no images. {folders.EXPECTED}")
    return Source("folders", root)


def _without_no_class(source: Source, listing: Listing, reading: Reading) -> Listing:
    """The images of `other` and its kin stay, as negatives of every class."""
    dropped = np.array([reading.means_no_class(name) for name in listing.classes.tolist()], bool)
    # A table's only column of 0 and 1 is its class, whatever it is called.
    if not dropped.any() or len(dropped) == 1:
        return listing
    names = some(listing.classes[dropped].tolist(), 7)
    if dropped.all():
        raise UserError(
            f"{source.path}: each of {names} means that no class is present. "
            "Name only those that do in the setting labels.no_class."
        )
    count = counted(int((listing.labels[:, dropped] > 0).any(axis=1).sum()), "image")
    note = f"Taken to mean that no class is present: {names} ({count}). See labels.no_class."
    return replace(
        listing,
        classes=listing.classes[~dropped],
        labels=np.ascontiguousarray(listing.labels[:, ~dropped]),
        notes=(note, *listing.notes),
    )
