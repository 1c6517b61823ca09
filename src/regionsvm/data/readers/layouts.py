"""Recognising how a data set is laid out, and handing it to that layout's module.

Each such module has `read_listing` for the labels. Those of images also have `read_annotations`
for the boxes, and `annotation_files` for the files that those come from.
"""

import unicodedata
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from regionsvm.data.readers import bag_files, coco, folders, table, voc, yolo
from regionsvm.data.readers.cells import lists_instances
from regionsvm.data.readers.listing import (
    DEFAULT_READING,
    Listing,
    Reading,
    check_size,
    counted,
    left_out,
    some,
)
from regionsvm.data.readers.paths import label_files
from regionsvm.data.walk import (
    BAG_SUFFIXES,
    IMAGE_SUFFIXES,
    files_in,
    find_files,
    find_images,
    holds_bags,
    subfolders,
    suffix_of,
)
from regionsvm.errors import UserError

READERS = {
    "voc": voc,
    "folders": folders,
    "table": table,
    "coco": coco,
    "yolo": yolo,
    "bags": bag_files,
}

_SPREADSHEETS = (".xlsx", ".xls", ".xlsm", ".xlsb", ".ods", ".numbers")
_OTHER_TABLES = (".parquet", ".feather", ".pkl", ".mat", ".rds", ".jsonl", ".ndjson")
_REFUSALS = {
    **dict.fromkeys(_SPREADSHEETS, "Save the sheet as CSV UTF-8."),
    **dict.fromkeys(_OTHER_TABLES, "Export the labels as CSV."),
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), "Unpack the archive."),
    **dict.fromkeys(
        BAG_SUFFIXES, "Give a CSV file with the header `bag,label` that names each bag's file."
    ),
    ".xml": "Give the folder of a VOC tree. In place of CVAT's own XML, export COCO or PASCAL VOC.",
}


class Source(NamedTuple):
    layout: Literal["voc", "folders", "table", "coco", "yolo", "bags"]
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
    classes = folders.class_folders(path)
    if yolo.is_tree(path, has_class_folders=bool(classes)):
        return Source("yolo", path)
    if folders.are_surely_classes(classes):
        return Source("folders", path)
    # Tools write one XML file per image, so a single one is something else.
    if not classes and len(list(islice(find_files(path, {".xml"}), 2))) > 1:
        return _inner_source(path) or Source("voc", path)
    if source := _label_source(path) or _inner_source(path):
        return source
    has_images = any(find_images(path))
    refused = _REFUSALS.keys() - (BAG_SUFFIXES if has_images else set())
    if not classes and (other := next(find_files(path, refused), None)):
        raise _refusal(path / other)
    if not has_images:
        raise UserError(f"{path}: found no images. {folders.EXPECTED}")
    return Source("folders", path)


def read_listing(source: Source, cache: Path, reading: Reading = DEFAULT_READING) -> Listing:
    """The images and labels of a data set. `cache` is a folder for what is slow to parse."""
    listing = READERS[source.layout].read_listing(source.path, cache, reading)
    # In the other layouts a name belongs to an object that someone outlined, like an empty shelf.
    if source.layout in ("folders", "table", "bags"):
        listing = _without_unlabelled(_in_one_spelling(listing))
        check_size(source.path, len(listing), len(listing.classes))
        listing = _without_no_class(source, listing, reading)
    return replace(listing, annotations="") if holds_bags(listing.files) else listing


def _file_source(path: Path) -> Source:
    suffix = suffix_of(path.name)
    if suffix == ".json":
        return Source("coco", path)
    if suffix == ".arff":
        return Source("bags", path)
    if suffix in (*table.SUFFIXES, ".txt"):
        return Source("bags" if lists_instances(path) else "table", path)
    if suffix in yolo.CONFIG_SUFFIXES:
        return Source("yolo", path)
    raise _refusal(path)


def _refusal(path: Path) -> UserError:
    suffix = suffix_of(path.name)
    advice = _REFUSALS.get(suffix, folders.EXPECTED)
    return UserError(f"{path}: labels are not read from a {suffix or 'bare'} file. {advice}")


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


def _inner_source(root: Path) -> Source | None:
    """An archive often unpacks into one more folder, which then holds the label files."""
    inside = list(subfolders(root).values())
    if len(inside) != 1 or inside[0].is_symlink() or files_in(root, {".xml", *IMAGE_SUFFIXES}):
        return None
    source = recognise(inside[0])
    return None if source.layout == "folders" else source


def _label_source(root: Path) -> Source | None:
    """The one table or COCO file in `root`, or the folder itself if each split has its own."""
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


def _in_one_spelling(listing: Listing) -> Listing:
    """`Heron` and `heron` are one class, under the commoner spelling. `Aa` and `aa` are two."""
    names, labels = listing.classes.tolist(), listing.labels.copy()
    first: dict[str, int] = {}
    merged = []
    for column in np.argsort(-(labels > 0).sum(axis=0), kind="stable").tolist():
        name = names[column]
        key = unicodedata.normalize("NFKC", name).casefold() if len(name) > 2 else name
        if (kept := first.setdefault(key, column)) != column:
            labels[:, kept] = np.maximum(labels[:, kept], labels[:, column])
            merged.append(f"{name} as {names[kept]}")
    note = f"These differ only in case, and were read as one class: {some(merged)}."
    columns = np.isin(np.arange(len(names)), list(first.values()))
    return _with_classes(replace(listing, labels=labels), columns, [note] if merged else [])


def _with_classes(listing: Listing, kept: np.ndarray, notes: list[str]) -> Listing:
    classes, labels = listing.classes[kept], np.ascontiguousarray(listing.labels[:, kept])
    return replace(listing, classes=classes, labels=labels, notes=(*listing.notes, *notes))


def _without_unlabelled(listing: Listing) -> Listing:
    """Roboflow marks the images that nobody has labelled with a class `Unlabeled`."""
    marks = np.isin([name.lower() for name in listing.classes], ("unlabeled", "unlabelled"))
    positive = listing.labels > 0
    unlabelled = np.asarray(positive[:, marks].any(axis=1) & ~positive[:, ~marks].any(axis=1))
    notes = left_out("they are marked as unlabelled", listing.images[unlabelled].tolist())
    return _with_classes(listing[~unlabelled], ~marks, notes)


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
    return _with_classes(listing, ~dropped, [note])
