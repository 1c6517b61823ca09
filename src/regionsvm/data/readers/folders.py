"""A folder a class, with or without train/, val/ and test/ above."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from regionsvm.data.dataset import POSITIVE
from regionsvm.data.readers.listing import (
    MAX_IMAGES,
    SPLIT_NAMES,
    Entry,
    Listing,
    class_name,
    counted,
    some,
    tabulate,
)
from regionsvm.data.walk import IMAGE_SUFFIXES, find_files, find_images, is_folder, visible_entries
from regionsvm.errors import UserError

__all__ = ["find_images", "has_class_folders", "read_folders"]


def has_class_folders(root: Path) -> bool:
    folders = _image_folders(root)
    if splits := [folder for folder in folders if folder.name.lower() in SPLIT_NAMES]:
        return any(len(_image_folders(split)) > 1 for split in splits) or (
            len(folders) - len(splits) > 1
        )
    return len(folders) > 1


def read_folders(root: Path) -> Listing:
    files = list(islice(find_files(root, IMAGE_SUFFIXES), MAX_IMAGES + 1))
    tops = sorted({file.partition("/")[0] for file in files if "/" in file})
    others = [top for top in tops if top.lower() not in SPLIT_NAMES]
    # One such name among the classes may be a class: a train is a vehicle, too.
    has_splits = len(tops) - len(others) > 1 or not others
    if has_splits and others:
        raise UserError(
            f"{root}: beside the folders of the splits there are images in {some(others)}. "
            "Move them into a split, or out of the data set."
        )
    entries, loose = [], []
    for file in files:
        folders = file.split("/")[:-1]
        split = SPLIT_NAMES[folders.pop(0).lower()] if has_splits and folders else ""
        if folders:
            name = class_name(folders[0])
            entries.append(Entry(file, file, {name: POSITIVE}, split))
        else:
            loose.append(file)
    listing = tabulate(root, root, entries)
    if not loose:
        return listing
    note = f"Left out, as they are in no class's folder: {counted(len(loose), 'image')}"
    return replace(listing, notes=(f"{note} ({some(loose)}).",))


def _image_folders(parent: Path) -> list[Path]:
    folders = (Path(entry.path) for entry in visible_entries(parent) if is_folder(entry))
    return [folder for folder in folders if next(find_images(folder), None)]
