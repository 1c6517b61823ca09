"""YOLO's layout: one text file per image, with one line per object."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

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
from regionsvm.data.readers.paths import (
    SPLIT_NAMES,
    find_photographs,
    match_names,
    split_above,
    split_of,
    split_within,
)
from regionsvm.data.walk import files_in, find_files, remembered, subfolders
from regionsvm.errors import UserError

CONFIG_SUFFIXES = (".yaml", ".yml")
_FIRST_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+[-+.\de]+){4,}\s*(\n|$)")
_FRACTIONS = (1.0, 1.0)
# Darknet, CVAT, Label Studio, labelImg and Roboflow list the classes in these files.
_NAMES_FILES = (
    "*.names classes.txt */classes.txt */labels/classes.txt labels/*/classes.txt */_darknet.labels"
)


def is_tree(root: Path, has_class_folders: bool) -> bool:
    places = [root, *(folder for name, folder in subfolders(root).items() if split_of(name))]
    # Where text files only lie beside the images of class folders, the folders give the labels.
    beside = _names_files(root) and not has_class_folders
    if not (beside or _configs(root) or any("labels" in subfolders(place) for place in places)):
        return False
    sample = islice(find_files(root, {".txt"}), 200)
    return any(_FIRST_LINE.match(read_bytes(root / name)[:4096]) for name in sample)


def read_listing(path: Path, cache: Path, reading: Reading) -> Listing:
    root, config = _open(path)
    files = find_photographs(root)
    pairs, spare = _pair(root, files)

    def parse() -> dict[str, dict[str, int]]:
        return {file: its.labels() for file, its in read_annotations(path, pairs).items()}

    sources = [*map(str, annotation_files(path)), *pairs]
    labels = remembered(cache / "labels.json", root, sources, parse)
    splits = dict(reversed(list(_listed_splits(root, config, files))))
    # An image without a text file shows no object, unless nothing in its folder has labels.
    labelled = {file.rpartition("/")[0] for file in labels}
    entries, loose = [], []
    for file in files:
        folder = file.rpartition("/")[0]
        if folder in labelled or any(map(reading.means_no_class, folder.split("/"))):
            split = splits.get(file) or split_above(file, split_within)
            entries.append(Entry(file, file, labels.get(file, {}), split))
        else:
            loose.append(file)
    notes = left_out("no image in their folder has labels", loose)
    if spare:
        notes.append(f"No image has the name of these text files: {some(spare)}.")
    return tabulate(path, root, entries, notes)


def annotation_files(path: Path) -> list[Path]:
    root, _ = _open(path)
    labels = (root / name for name in find_files(root, {".txt"}))
    return [*(_configs(path) if path.is_dir() else [path]), *_names_files(root), *labels]


def read_annotations(path: Path, wanted: Collection[str]) -> dict[str, Annotation]:
    root, config = _open(path)
    names, has_keypoints = _class_names(root, config), "kpt_shape" in config
    return {
        file: Annotation(_FRACTIONS, _objects(root / name, names, has_keypoints))
        for file, name in _pair(root, find_photographs(root))[0].items()
        if file in wanted
    }


def _configs(root: Path) -> list[Path]:
    files = files_in(root, CONFIG_SUFFIXES)
    return [file for file in files if re.search(rb"(?m)^\W*names\W*:", read_bytes(file))]


def _names_files(root: Path) -> list[Path]:
    return [file for pattern in _NAMES_FILES.split() for file in sorted(root.glob(pattern))]


def _open(path: Path) -> tuple[Path, dict[str, Any]]:
    """The folder of the data, and Ultralytics' description of it, if there is one."""
    import yaml

    configs = _configs(path) if path.is_dir() else [path]
    if not configs:
        return path, {}
    if len(configs) > 1:
        raise UserError(f"{path}: name one of {some([config.name for config in configs])}")
    try:
        # This loader keeps all values as text, so that a class may be called `no`.
        config = yaml.load(read_text(configs[0]), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{configs[0]}: not valid YAML ({error})") from error
    if not (isinstance(config, dict) and isinstance(config.get("names"), list | dict)):
        raise UserError(f"{configs[0]}: not YOLO's data.yaml, as it has no list of `names`")
    # `path` is often stale, so it counts only if the user names this file and not its folder.
    home = configs[0].parent
    stated = home / str(config.get("path", ""))
    is_used = path.is_file() and os.path.isdir(stated)  # noqa: PTH112
    return (stated.resolve() if is_used else home), config


def _class_names(root: Path, config: dict[str, Any]) -> dict[str, str]:
    """The name of each class's number. Without any, the numbers serve as names."""
    names = config.get("names", [])
    if not names and (files := _names_files(root)):
        lists = [read_text(file).rstrip().splitlines() for file in files]
        names = max(lists, key=len)
        if any(its != names[: len(its)] for its in lists):
            raise UserError(f"{some(list(map(str, files)))} number the classes differently.")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {str(index): class_name(str(name)) for index, name in pairs}


def _pair(root: Path, files: list[str]) -> tuple[dict[str, str], list[str]]:
    """The text file of each image that has one, and the label files that have no image."""
    names = list(find_files(root, {".txt"}))
    pairs, spare = {}, []
    for name, found in zip(names, match_names([n[:-4] for n in names], files), strict=True):
        pairs.update(dict.fromkeys(found, name))
        if not found and _FIRST_LINE.match(read_bytes(root / name)[:4096]):
            spare.append(name)
    return pairs, spare


def _listed_splits(
    root: Path, config: dict[str, Any], files: list[str]
) -> Iterator[tuple[str, str]]:
    """Images and their splits, from the folders and lists in `config`, or from `train.txt`."""
    for key, split in SPLIT_NAMES.items():
        stated = config.get(key) or f"{key}.txt"
        for place in stated if isinstance(stated, list) else [stated]:
            # The start of the path may be stale, as in Roboflow's ../train/images.
            parts = [part for part in re.split(r"[/\\]", str(place)) if part.strip(".")]
            endings = ("/".join(parts[start:]) for start in range(len(parts)))
            found = next((end for end in endings if os.path.exists(root / end)), None)  # noqa: PTH110
            if found and (root / found).is_file():
                lines = read_text(root / found).replace("\\", "/").splitlines()
                matches = match_names([line.strip() for line in lines if line.strip()], files)
                yield from ((file, split) for its in matches for file in its)
            elif found:
                yield from ((file, split) for file in files if file.startswith(f"{found}/"))


def _objects(path: Path, names: dict[str, str], has_keypoints: bool) -> list[Object]:
    objects = []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        try:
            if values := [number(word) for word in text.split()]:
                objects.append(_object(values, names, has_keypoints))
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {error}") from error
    return objects


def _object(values: list[float], names: dict[str, str], has_keypoints: bool) -> Object:
    index, *values = values
    if not (name := names.get(f"{index:g}") if names else f"{index:g}"):
        raise ValueError(f"class {index:g} has no name in the list of {len(names)} classes")
    if len(values) < 4:
        raise ValueError("expected a class, then the centre, width and height of its box")
    if len(values) < 6 or has_keypoints:
        x, y, width, height = values[:4]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:  # an outline or a turned box, which a confidence may follow
        xs, ys = values[0 : len(values) - 1 : 2], values[1::2]
        corners = min(xs), min(ys), max(xs), max(ys)
    if max(map(abs, corners)) > 2:
        raise ValueError("positions must be fractions of the image, not pixels")
    return Object(name, False, corners)
