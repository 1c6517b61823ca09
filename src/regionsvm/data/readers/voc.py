"""VOC trees: with a list for each class and split, or with XML files alone."""

import posixpath
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from regionsvm.data.dataset import DIFFICULT, NEGATIVE, POSITIVE
from regionsvm.data.readers.listing import (
    Annotation,
    Entry,
    Listing,
    Object,
    Reading,
    class_name,
    left_out,
    number,
    read_bytes,
    read_text,
    some,
    tabulate,
)
from regionsvm.data.readers.paths import SPLIT_NAMES, find_photographs, match_names, split_above
from regionsvm.data.walk import find_files, remembered, subfolders, without_suffix
from regionsvm.errors import UserError

_LABELS = {"1": POSITIVE, "+1": POSITIVE, "0": DIFFICULT, "-1": NEGATIVE}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")

type Lists = dict[tuple[str, str], Path]  # by class ("" for a plain list of images) and split


def is_tree(root: Path) -> bool:
    folders = subfolders(root)
    if "jpegimages" in folders:
        return "imagesets" in folders or "annotations" in folders
    return "annotations" in folders and any(find_files(folders["annotations"], {".xml"}))


def read_listing(root: Path, cache: Path, reading: Reading) -> Listing:
    files, lists = _photographs(root), _lists(root)
    pairs, notes = _pair(root, files), []
    if classes := {name for name, _ in lists if name}:
        entries = _from_class_lists(lists, files)
        if spare := [name for name, file in pairs.items() if not file]:
            notes.append(f"No image has the name of these XML files: {some(spare)}.")
    else:
        entries = _from_xml(root, lists, pairs, cache)
    unused = sorted({*files} - {entry.file for entry in entries})
    notes = [*left_out("no annotation or list names them", unused), *notes]
    listing = tabulate(root, root, entries, notes, classes)
    return replace(listing, protocol=bool(classes) and len({*listing.splits.tolist()}) == 3)


def annotation_files(root: Path) -> list[str]:
    folder = _xml_folder(root)
    return [f"{folder}/{name}" for name in find_files(folder, {".xml"})]


def read_annotations(
    root: Path, wanted: Collection[str], lenient: bool = False
) -> dict[str, Annotation]:
    """The objects of the `wanted` files. If `lenient`, other XML is passed over."""
    folder, pairs = _xml_folder(root), _pair(root, _photographs(root)).items()
    return {file: _annotation(folder / name, lenient) for name, file in pairs if file in wanted}


def labels_by_file(root: Path, cache: Path) -> dict[str, dict[str, int]]:
    """The labels of each image that has an XML file. Other XML is passed over."""
    pairs = {name: file for name, file in _pair(root, _photographs(root)).items() if file}
    return dict(zip(pairs.values(), _labels(root, list(pairs), cache, lenient=True), strict=True))


def _labels(root: Path, names: list[str], cache: Path, lenient: bool) -> list[dict[str, int]]:
    def parse() -> list[dict[str, int]]:
        return [_annotation(folder / name, lenient).labels() for name in names]

    folder = _xml_folder(root)
    return remembered(cache / "labels.json", folder, names, parse)


def _parse(path: Path) -> ElementTree.Element:
    content = read_bytes(path)
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: not valid XML ({error})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _annotation(path: Path, lenient: bool) -> Annotation:
    if lenient and b"bndbox" not in read_bytes(path):
        return Annotation((0, 0), [])
    if (root := _parse(path)).tag == "annotations":
        raise UserError(f"{path}: CVAT's own XML is not read. Export as COCO or PASCAL VOC.")
    if root.tag != "annotation":
        raise UserError(f"{path}: not a VOC annotation, which starts with <annotation>")
    try:
        shape = number(_text(root, "size/height") or 0), number(_text(root, "size/width") or 0)
        return Annotation(shape, [_object(element) for element in root.findall("object")])
    except ValueError as error:
        raise UserError(f"{path}: {error}") from error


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


def _pair(root: Path, files: list[str]) -> dict[str, str]:
    """The image of each XML file, or "". Its name counts first, as `<filename>` is often stale."""
    folder = _xml_folder(root)

    def stated(name: str) -> str:
        with suppress(UserError):  # A damaged file is reported once its objects are needed.
            return _text(_parse(folder / name), "filename").replace("\\", "/")
        return ""

    names = list(find_files(folder, {".xml"}))
    pairs = {
        name: _one_of(name, found, stated(name) if len(found) > 1 else "")
        for name, found in zip(names, match_names([n[:-4] for n in names], files), strict=True)
    }
    if free := sorted({*files} - {*pairs.values()}):
        lost = {name: its for name in names if not pairs[name] and (its := stated(name))}
        paths = [posixpath.join(posixpath.dirname(name), its) for name, its in lost.items()]
        for name, found in zip(lost, match_names(paths, free), strict=True):
            pairs[name] = _one_of(name, found, lost[name])
    return pairs


def _one_of(name: str, found: list[str], stated: str = "") -> str:
    """The only file that was found, or else the only one with the stated name. "" if none was."""
    if len(found) < 2:
        return "".join(found)
    named = [file for file in found if posixpath.basename(file) == posixpath.basename(stated)]
    if len(named) != 1:
        raise UserError(f"The image of {name} could be any of {some(found)}. Keep one of them.")
    return named[0]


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


def _assign(splits: dict[str, str], image: str, split: str, path: Path) -> None:
    earlier = splits.setdefault(image, SPLIT_NAMES[split])
    if earlier != SPLIT_NAMES[split] and (split, earlier) != ("trainval", "val"):
        raise UserError(f"{path}: {image} is in the {earlier} split as well")


def _from_class_lists(lists: Lists, files: list[str]) -> list[Entry]:
    splits: dict[str, str] = {}
    labels: dict[str, dict[str, int]] = defaultdict(dict)
    for (name, split), path in lists.items():
        for line, text in enumerate(read_text(path).splitlines() if name else (), 1):
            if not (words := text.strip().rsplit(None, 1)):
                continue
            if len(words) < 2 or words[1] not in _LABELS:
                raise UserError(f"{path}, line {line}: expected an image, then 1, 0 or -1")
            image, label = words[0], _LABELS[words[1]]
            _assign(splits, image, split, path)
            # Some tools write one line per object, and any positive line makes the image positive.
            if label != NEGATIVE:
                labels[image][name] = max(label, labels[image].get(name, label))
    return [
        Entry(image, _one_of(image, found) or _missing(image), labels[image], splits[image])
        for image, found in zip(splits, match_names(list(splits), files), strict=True)
    ]


def _from_xml(root: Path, lists: Lists, pairs: dict[str, str], cache: Path) -> list[Entry]:
    labels = _labels(root, list(pairs), cache, lenient=False)
    splits: dict[str, str] = {}
    for (_, split), path in lists.items():
        for line in filter(None, map(str.strip, read_text(path).splitlines())):
            _assign(splits, without_suffix(line.replace("\\", "/")), split, path)
    images, given = [name[: -len(".xml")] for name in pairs], {}
    for listed, found in zip(splits, match_names(list(splits), images), strict=True):
        if len(found) != 1:
            raise UserError(f"{root}: no XML file for {listed}, listed in ImageSets/Main")
        given[found[0]] = splits[listed]
    return [
        Entry(image, file or _missing(image), its, given.get(image) or split_above(file or image))
        for image, file, its in zip(images, pairs.values(), labels, strict=True)
    ]


def _missing(image: str) -> str:
    """The name under which an image without a file is reported."""
    return f"{image}.jpg" if image == without_suffix(image) else image
