"""Recognising how a data set is laid out."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from regionsvm.data.readers.coco import read_coco
from regionsvm.data.readers.folders import has_class_folders, read_folders
from regionsvm.data.readers.listing import DEFAULT_READING, Listing, Reading, some
from regionsvm.data.readers.table import read_table
from regionsvm.data.readers.voc import is_voc_tree, read_voc
from regionsvm.data.walk import is_folder, suffix_of, visible_entries
from regionsvm.errors import UserError

_EXPECTED = "Give a folder with a folder for each class, a CSV file, a VOC tree or a COCO file."


class Source(NamedTuple):
    layout: Literal["voc", "folders", "table", "coco"]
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
    if has_class_folders(path):
        return Source("folders", path)
    files = _label_files(path) or _label_files(path / "annotations")
    if len(files) > 1:
        raise UserError(f"{path}: name the file with the labels: {some([f.name for f in files])}")
    if not files:
        raise UserError(f"{path}: found neither labels nor two folders of images. {_EXPECTED}")
    return _file_source(files[0])


def read_listing(source: Source, cache: Path, reading: Reading = DEFAULT_READING) -> Listing:
    match source.layout:
        case "voc":
            return read_voc(source.path, cache)
        case "coco":
            return read_coco(source.path, cache)
        case "table":
            return read_table(source.path, cache)
    listing = read_folders(source.path)
    if files := [file.name for file in _label_files(source.path)]:
        note = f"The folders give the classes. To use {some(files)} instead, name that file."
        return replace(listing, notes=(*listing.notes, note))
    return listing


def _file_source(path: Path) -> Source:
    if suffix_of(path.name) == ".json":
        return Source("coco", path)
    if suffix_of(path.name) in (".csv", ".tsv", ".txt"):
        return Source("table", path)
    raise UserError(f"{path}: not a .csv, .tsv, .txt or .json file. {_EXPECTED}")


def _voc_tree(folder: Path, depth: int = 2) -> Path | None:
    if is_voc_tree(folder):
        return folder
    entries = visible_entries(folder) if depth else []
    below = [Path(e.path) for e in entries if e.name.upper().startswith("VOC") and is_folder(e)]
    trees = [tree for child in below if (tree := _voc_tree(child, depth - 1))]
    if len(trees) > 1:
        trees = [tree for tree in trees if tree.name == "VOC2007"] or trees
    if len({tree.resolve() for tree in trees}) > 1:
        raise UserError(f"{folder}: name one of its VOC trees: {some(list(map(str, trees)))}")
    return trees[0] if trees else None


def _label_files(folder: Path) -> list[Path]:
    entries = visible_entries(folder) if folder.is_dir() else []
    return [Path(e.path) for e in entries if suffix_of(e.name) in (".csv", ".tsv", ".json")]
