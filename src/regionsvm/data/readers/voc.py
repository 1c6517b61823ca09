"""VOC trees: with a list for each class and split, or with XML files alone."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from regionsvm.data.changes import remembered
from regionsvm.data.dataset import DIFFICULT, NEGATIVE, POSITIVE
from regionsvm.data.readers.annotations import image_labels, read_xml
from regionsvm.data.readers.listing import (
    SPLIT_NAMES,
    Entry,
    Listing,
    check_size,
    counted,
    read_text,
    some,
    tabulate,
)
from regionsvm.data.walk import (
    IMAGE_SUFFIXES,
    find_files,
    is_folder,
    visible_entries,
    without_suffix,
)
from regionsvm.errors import UserError

_LABELS = {"1": POSITIVE, "+1": POSITIVE, "0": DIFFICULT, "-1": NEGATIVE}


def is_voc_tree(root: Path) -> bool:
    folders = _folders(root)
    if "jpegimages" in folders:
        return "annotations" in folders or "imagesets" in folders
    if "annotations" in folders:
        return next(find_files(folders["annotations"], {".xml"}), None) is not None
    # Labelling tools also put each XML file beside its image.
    splits = [folder for name, folder in folders.items() if name in SPLIT_NAMES]
    return any(map(_has_xml_beside_image, [root, *splits]))


def read_voc(root: Path, cache: Path) -> Listing:
    folders = _folders(root)
    pictures = folders.get("jpegimages") or folders.get("images") or root
    prefix = "" if pictures == root else f"{pictures.name}/"
    files: dict[str, list[str]] = {}
    for name in find_files(pictures, IMAGE_SUFFIXES):
        files.setdefault(name.rpartition(".")[0], []).append(prefix + name)
    lists = _lists(root)
    if any(name for name, _ in lists):
        listing = _from_class_lists(root, lists, files, prefix)
    else:
        listing = _from_xml(root, lists, files, prefix, cache)
    used = set(listing.files.tolist())
    if unused := [file for same in files.values() for file in same if file not in used]:
        note = f"Left out, as no annotation or list names them: {counted(len(unused), 'image')}"
        listing = replace(listing, notes=(f"{note} ({some(unused)}).",))
    return listing


def _folders(parent: Path) -> dict[str, Path]:
    return {e.name.lower(): Path(e.path) for e in visible_entries(parent) if is_folder(e)}


def _has_xml_beside_image(folder: Path) -> bool:
    names = [entry.name.lower().rpartition(".") for entry in visible_entries(folder)]
    annotated = {stem for stem, _, suffix in names if suffix == "xml"}
    return any(stem in annotated and f".{suffix}" in IMAGE_SUFFIXES for stem, _, suffix in names)


def _lists(root: Path) -> dict[tuple[str, str], Path]:
    """The files of ImageSets/Main by class ("" for a plain list of images) and split."""
    folder, lists = root / "ImageSets" / "Main", {}
    for file in find_files(folder, {".txt"}) if folder.is_dir() else ():
        name, _, split = file[: -len(".txt")].rpartition("_")
        if split.lower() in SPLIT_NAMES:
            lists[name, split.lower()] = folder / file
    # trainval.txt repeats the other two, where both are there.
    return {
        (name, split): path
        for (name, split), path in lists.items()
        if split != "trainval" or not {(name, "train"), (name, "val")} <= lists.keys()
    }


def _assign(splits: dict[str, str], images: list[str], split: str, path: Path) -> None:
    for image in images:
        if splits.setdefault(image, SPLIT_NAMES[split]) != SPLIT_NAMES[split]:
            if split == "trainval" and splits[image] == "val":
                continue
            raise UserError(f"{path}: {image} is in the {splits[image]} split as well")


def _in_order(lists: dict[tuple[str, str], Path]) -> list[tuple[tuple[str, str], Path]]:
    return sorted(lists.items(), key=lambda item: item[0][1] == "trainval")


def _class_list(path: Path) -> tuple[list[str], list[int]]:
    images, labels = [], []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if words := line.rsplit(None, 1):
            if len(words) < 2 or words[1] not in _LABELS:
                raise UserError(f"{path}, line {number}: expected an image, then 1, 0 or -1")
            images.append(words[0].lstrip())
            labels.append(_LABELS[words[1]])
    return images, labels


def _from_class_lists(
    root: Path, lists: dict[tuple[str, str], Path], files: dict[str, list[str]], prefix: str
) -> Listing:
    splits: dict[str, str] = {}
    columns: list[tuple[str, list[str], list[int]]] = []
    distinct: dict[str, list[str]] = {}
    for (name, split), path in _in_order(lists):
        if name:
            listed, values = _class_list(path)
            if listed != distinct.get(split):  # each class usually lists the same images
                distinct[split] = listed
                _assign(splits, listed, split, path)
            columns.append((name, distinct[split], values))
    images, classes = sorted(splits), sorted({name for name, _, _ in columns})
    check_size(root, len(images), len(classes))
    row = {image: index for index, image in enumerate(images)}
    labels = np.full((len(images), len(classes)), NEGATIVE, np.int8)
    for name, listed, values in columns:
        labels[[row[image] for image in listed], classes.index(name)] = values
    return Listing(
        root,
        classes=np.array(classes),
        images=np.array(images),
        files=np.array([_file(image, "", files, prefix) for image in images]),
        splits=np.array([splits[image] for image in images]),
        groups=np.full(len(images), ""),
        labels=labels,
        annotations=str(_folders(root).get("annotations") or ""),
        protocol=len(set(splits.values())) == 3,
    )


def _from_xml(
    root: Path,
    lists: dict[tuple[str, str], Path],
    files: dict[str, list[str]],
    prefix: str,
    cache: Path,
) -> Listing:
    folder = _folders(root).get("annotations") or root
    names = list(find_files(folder, {".xml"}))
    check_size(folder, len(names), 0)

    def parse() -> list[tuple[str, dict[str, int]]]:
        annotations = (read_xml(folder / name) for name in names)
        return [(image.file, image_labels(image.objects)) for image in annotations]

    splits: dict[str, str] = {}
    for (_, split), path in _in_order(lists):
        lines = [line.strip() for line in read_text(path).splitlines()]
        _assign(splits, [without_suffix(line) for line in lines if line], split, path)
    entries = []
    parsed = remembered(cache / "labels.json", folder, names, parse)
    for name, (stated, labels) in zip(names, parsed, strict=True):
        image = name[: -len(".xml")]
        above = SPLIT_NAMES.get(image.partition("/")[0].lower(), "") if "/" in image else ""
        file = _file(image, stated, files, prefix)
        entries.append(Entry(image, file, labels, splits.pop(image, above)))
    if splits:
        raise UserError(f"{folder}: no XML file for {some(list(splits))}, listed in ImageSets/Main")
    return replace(tabulate(root, root, entries), annotations=str(folder))


def _file(image: str, stated: str, files: dict[str, list[str]], prefix: str) -> str:
    """The image with the annotation's own name: `<filename>` is often out of date."""
    stated = stated.rpartition("/")[2]
    found = files.get(image) or files.get(without_suffix(image))
    found = found or files.get(without_suffix(stated)) or [f"{prefix}{image}.jpg"]
    if len(found) > 1 and len(named := [f for f in found if Path(f).name == stated]) == 1:
        return named[0]
    if len(found) > 1:
        raise UserError(f"The image {image} could be {' or '.join(found)}: keep one of them")
    return found[0]
