"""VOC trees: with a list for each class and split, or with XML files alone."""

import posixpath
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from regionsvm.data.changes import remembered
from regionsvm.data.dataset import DIFFICULT, NEGATIVE, POSITIVE
from regionsvm.data.readers.listing import (
    Annotation,
    Entry,
    Listing,
    Object,
    Reading,
    check_size,
    class_name,
    left_out,
    number,
    read_bytes,
    read_text,
    some,
    tabulate,
)
from regionsvm.data.readers.paths import SPLIT_NAMES, find_photographs, match_names, split_above
from regionsvm.data.walk import find_files, subfolders, without_suffix
from regionsvm.errors import UserError

_LABELS = {"1": POSITIVE, "+1": POSITIVE, "0": DIFFICULT, "-1": NEGATIVE}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")

Lists = dict[tuple[str, str], Path]  # by class ("" for a plain list of images) and split


def is_tree(root: Path) -> bool:
    folders = subfolders(root)
    if "jpegimages" in folders:
        return "imagesets" in folders or "annotations" in folders
    return "annotations" in folders and any(find_files(folders["annotations"], {".xml"}))


def read_listing(root: Path, cache: Path, reading: Reading) -> Listing:
    files, lists = _photographs(root), _lists(root)
    if any(name for name, _ in lists):
        return _from_class_lists(root, lists, files)
    return _from_xml(root, lists, files, cache)


def annotation_files(root: Path) -> list[str]:
    folder = _xml_folder(root)
    return [f"{folder}/{name}" for name in find_files(folder, {".xml"})]


def read_annotations(
    root: Path, wanted: Collection[str], lenient: bool = False
) -> dict[str, Annotation]:
    """The objects of at least the `wanted` files. If `lenient`, other XML is passed over."""
    folder, files = _xml_folder(root), _photographs(root)
    names = list(find_files(folder, {".xml"}))
    own = match_names([name[:-4] for name in names], files)
    due = {
        name: read_xml(folder / name, lenient)
        for name, found in zip(names, own, strict=True)
        if len(found) != 1 or found[0] in wanted
    }
    stated = {name: due[name].file if name in due else "" for name in names}
    return {file: due[name] for name, file in _pair(stated, files).items() if name in due}


def labels_by_file(root: Path, cache: Path, lenient: bool) -> dict[str, dict[str, int]]:
    parsed = _parse_all(_xml_folder(root), cache, lenient)
    pairs = _pair({name: stated for name, (stated, _) in parsed.items()}, _photographs(root))
    return {file: parsed[name][1] for name, file in pairs.items()}


def read_xml(path: Path, lenient: bool = False) -> Annotation:
    content = read_bytes(path)
    if lenient and b"bndbox" not in content:
        return Annotation("", (0, 0), [])
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: not valid XML ({error})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag == "annotations":
        raise UserError(f"{path}: CVAT's own XML is not read. Export as COCO or PASCAL VOC.")
    if root.tag != "annotation":
        raise UserError(f"{path}: not a VOC annotation, which starts with <annotation>")
    try:
        shape = number(_text(root, "size/height") or 0), number(_text(root, "size/width") or 0)
        objects = [_object(element) for element in root.findall("object")]
    except ValueError as error:
        raise UserError(f"{path}: {error}") from error
    return Annotation(_text(root, "filename").replace("\\", "/"), shape, objects)


def _object(element: ElementTree.Element) -> Object:
    if not (name := class_name(_text(element, "name"))):
        raise ValueError("an <object> has no <name>")
    difficult = _text(element, "difficult").lower() in ("1", "1.0", "true", "yes")
    if (box := element.find("bndbox")) is None:
        return Object(name, difficult, None)
    try:
        left, top, right, bottom = (number(_text(box, corner)) for corner in _CORNERS)
    except ValueError as error:
        raise ValueError(f"the <bndbox> of a {name!r} needs four numbers ({error})") from error
    # VOC counts pixels from 1 and includes both ends.
    return Object(name, difficult, (left - 1, top - 1, right, bottom))


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _xml_folder(root: Path) -> Path:
    return subfolders(root).get("annotations", root)


def _photographs(root: Path) -> list[str]:
    if folder := subfolders(root).get("jpegimages"):
        return [f"{folder.name}/{file}" for file in find_photographs(folder)]
    return find_photographs(root)


def _parse_all(folder: Path, cache: Path, lenient: bool) -> dict[str, tuple[str, dict[str, int]]]:
    """The stated image and the labels of each XML file."""
    names = list(find_files(folder, {".xml"}))

    def parse() -> dict[str, tuple[str, dict[str, int]]]:
        annotations = ((name, read_xml(folder / name, lenient)) for name in names)
        return {name: (annotation.file, annotation.labels()) for name, annotation in annotations}

    return remembered(cache / "labels.json", folder, names, parse)


def _pair(stated: dict[str, str], files: list[str]) -> dict[str, str]:
    """The image of each XML file. Its own name counts first, as `<filename>` is often stale."""
    pairs, lost = {}, []
    own = match_names([name[:-4] for name in stated], files)
    for name, found in zip(stated, own, strict=True):
        if found:
            pairs[name] = _one_of(name, found, stated[name])
        elif stated[name]:
            lost.append(name)
    if lost:
        free = sorted({*files} - {*pairs.values()})
        paths = [posixpath.join(posixpath.dirname(name), stated[name]) for name in lost]
        for name, found in zip(lost, match_names(paths, free), strict=True):
            if found:
                pairs[name] = _one_of(name, found, stated[name])
    return pairs


def _one_of(name: str, found: list[str], stated: str = "") -> str:
    named = [file for file in found if posixpath.basename(file) == posixpath.basename(stated)]
    if len(named or found) > 1:
        raise UserError(f"The image of {name} could be any of {some(found)}. Keep one of them.")
    return (named or found)[0]


def _lists(root: Path) -> Lists:
    """The files of ImageSets/Main, with those of trainval last."""
    folder, lists = root / "ImageSets" / "Main", {}
    for file in find_files(folder, {".txt"}) if folder.is_dir() else ():
        name, _, split = file[: -len(".txt")].rpartition("_")
        if split.lower() in SPLIT_NAMES:
            lists[name, split.lower()] = folder / file
    # trainval.txt repeats the other two, where both are there.
    return {
        (name, split): lists[name, split]
        for name, split in sorted(lists, key=lambda key: key[1] == "trainval")
        if split != "trainval" or not {(name, "train"), (name, "val")} <= lists.keys()
    }


def _assign(splits: dict[str, str], images: list[str], split: str, path: Path) -> None:
    for image in images:
        if splits.setdefault(image, SPLIT_NAMES[split]) != SPLIT_NAMES[split]:
            if split == "trainval" and splits[image] == "val":
                continue
            raise UserError(f"{path}: {image} is in the {splits[image]} split as well")


def _class_list(path: Path) -> tuple[list[str], list[int]]:
    images, labels = [], []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        if words := text.rsplit(None, 1):
            if len(words) < 2 or words[1] not in _LABELS:
                raise UserError(f"{path}, line {line}: expected an image, then 1, 0 or -1")
            images.append(words[0].lstrip())
            labels.append(_LABELS[words[1]])
    return images, labels


def _from_class_lists(root: Path, lists: Lists, files: list[str]) -> Listing:
    splits: dict[str, str] = {}
    columns: list[tuple[str, list[str], list[int]]] = []
    distinct: dict[str, list[str]] = {}
    for (name, split), path in lists.items():
        if name:
            listed, values = _class_list(path)
            if listed != distinct.get(split):  # Each class usually lists the same images.
                distinct[split] = listed
                _assign(splits, listed, split, path)
            columns.append((name, distinct[split], values))
    images, classes = sorted(splits), sorted({name for name, _, _ in columns})
    check_size(root, len(images), len(classes))
    row = {image: index for index, image in enumerate(images)}
    labels = np.full((len(classes), len(images)), NEGATIVE, np.int8)
    for name, listed, values in columns:
        # Some tools write one line per object, and any positive line makes the image positive.
        rows = np.array([row[image] for image in listed], int)
        np.maximum.at(labels[classes.index(name)], rows, np.array(values, np.int8))
    found = zip(images, match_names(images, files), strict=True)
    used = [_one_of(image, its) if its else _missing(image) for image, its in found]
    return Listing(
        root,
        classes=np.array(classes),
        images=np.array(images),
        files=np.array(used),
        splits=np.array([splits[image] for image in images]),
        groups=np.full(len(images), ""),
        labels=np.ascontiguousarray(labels.T),
        annotations=str(root),
        protocol=len(set(splits.values())) == 3,
        notes=(*_unused(files, used), *_without_image(root, files)),
    )


def _from_xml(root: Path, lists: Lists, files: list[str], cache: Path) -> Listing:
    folder = _xml_folder(root)
    parsed = _parse_all(folder, cache, lenient=False)
    pairs = _pair({name: stated for name, (stated, _) in parsed.items()}, files)
    splits: dict[str, str] = {}
    for (_, split), path in lists.items():
        lines = [line.strip().replace("\\", "/") for line in read_text(path).splitlines()]
        _assign(splits, [without_suffix(line) for line in lines if line], split, path)
    images = [name[: -len(".xml")] for name in parsed]
    given = {}
    for listed, found in zip(splits, match_names(list(splits), images), strict=True):
        if len(found) != 1:
            raise UserError(f"{folder}: no XML file for {listed}, listed in ImageSets/Main")
        given[found[0]] = splits[listed]
    entries = []
    for image, (name, (_, labels)) in zip(images, parsed.items(), strict=True):
        file = pairs.get(name) or _missing(image)
        entries.append(Entry(image, file, labels, given.get(image) or split_above(file)))
    return tabulate(root, root, entries, _unused(files, pairs.values()))


def _missing(image: str) -> str:
    """The name under which an image without a file is reported."""
    return f"{without_suffix(image)}.jpg" if image == without_suffix(image) else image


def _unused(files: list[str], used: Collection[str]) -> list[str]:
    return left_out("no annotation or list names them", sorted({*files} - {*used}))


def _without_image(root: Path, files: list[str]) -> Iterator[str]:
    names = [name[:-4] for name in find_files(_xml_folder(root), {".xml"})]
    if spare := [n for n, found in zip(names, match_names(names, files), strict=True) if not found]:
        yield f"No image has the name of these XML files: {some(spare)}."
