"""One folder per class, with or without folders for the splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from regionsvm.data.dataset import POSITIVE
from regionsvm.data.readers import voc
from regionsvm.data.readers.listing import (
    Annotation,
    Entry,
    Listing,
    Reading,
    class_name,
    left_out,
    some,
    tabulate,
)
from regionsvm.data.readers.paths import (
    SPLIT_NAMES,
    find_photographs,
    is_container,
    split_of,
    split_within,
    words_of,
)
from regionsvm.data.walk import find_files
from regionsvm.errors import UserError

EXPECTED = "Give a folder of class folders, a CSV or COCO file, a VOC tree or a YOLO folder."
_UNLABELLED = re.compile(r"unlabell?ed.*|predict(ions?)?|inference", re.IGNORECASE)

# A tree maps each subfolder's name to its own tree, and "" to an empty one if it holds images.
type Tree = dict[str, Tree]
type Places = dict[str, tuple[str, str]]  # the class and split of the images below each path


def class_folders(root: Path) -> Places:
    """The folders that would be classes, if there are any."""
    try:
        places = _places(root, find_photographs(root), "outer")
    except UserError:
        return {}
    return {} if all(is_container(name) for name, _ in places.values()) else places


def are_surely_classes(places: Places) -> bool:
    """Whether these folders win over label files.

    They must lie right in the data set's folder, or in `train` and its kin. They must not be
    numbered parts, or folders of patients, which no two splits share.
    """
    tops = ((path.partition("/")[0], name) for path, (name, _) in places.items())
    at_top = any(class_name(top) == name or top.lower() in SPLIT_NAMES for top, name in tops)
    names = {name for name, _ in places.values()}
    words = {tuple(words_of(name)) for name in names}
    are_parts = len(words) == 1 and any(map(is_container, *words, strict=True))
    unshared = len({split for _, split in places.values()}) > 1 and len(names) == len(places)
    return at_top and not are_parts and not unshared


def read_listing(root: Path, cache: Path, reading: Reading) -> Listing:
    masks: list[str] = []
    files = find_photographs(root, masks)
    places = _places(root, files, reading.class_folders)
    entries, loose = [], []
    for file in files:
        folder = file.rpartition("/")[0]
        while folder and folder not in places:
            folder = folder.rpartition("/")[0]
        if folder:
            name, split = places[folder]
            entries.append(Entry(file, file, {name: POSITIVE}, split))
        else:
            loose.append(file)
    notes = left_out("they are in no class's folder", loose)
    if masks:
        notes.append(f"These folders hold masks, and are no class: {some(masks)}.")
    others = list(find_files(root, {".csv", ".tsv", ".json", ".txt", ".xml"}))
    if unread := [file for file in others if _may_hold_labels(file)]:
        notes.append(f"The folders give the classes, and these were not read: {some(unread)}.")
    if any(file.lower().endswith(".xml") for file in others):
        entries, more = _with_xml(entries, voc.labels_by_file(root, cache), reading)
        notes += more
    return tabulate(root, root, entries, notes)


def read_annotations(root: Path, wanted: Collection[str]) -> dict[str, Annotation]:
    return voc.read_annotations(root, wanted, lenient=True)


def annotation_files(root: Path) -> list[str]:
    return voc.annotation_files(root)


def _may_hold_labels(file: str) -> bool:
    return not re.search(r"\.xml$|readme|licen[cs]e|class_names\.txt$", file, re.IGNORECASE)


def _with_xml(
    entries: list[Entry], labels: dict[str, dict[str, int]], reading: Reading
) -> tuple[list[Entry], list[str]]:
    """Folders such as `monday` only hold files, if the objects in them are of various classes."""
    kinds = defaultdict(set)
    for entry in entries:
        if names := labels.get(entry.file):
            kinds[next(iter(entry.labels)).casefold()].add(frozenset(map(str.casefold, names)))
    if all(len(sets) == 1 for sets in kinds.values()) or any(
        folder in names for folder, sets in kinds.items() for names in sets
    ):
        return entries, []
    kept, unlabelled = [], []
    for entry in entries:
        if entry.file in labels or reading.means_no_class(next(iter(entry.labels))):
            kept.append(entry._replace(labels=labels.get(entry.file, entry.labels)))
        else:
            unlabelled.append(entry.file)
    note = "The XML files give the classes, as the folders are not named after their objects."
    return kept, [note, *left_out("they have no XML file", unlabelled)]


def _places(root: Path, files: Iterable[str], level: str) -> Places:
    """`level` is the setting labels.class_folders."""
    tree: Tree = {}
    for folder in dict.fromkeys(file.rpartition("/")[0] for file in files):
        branch = tree
        for name in [*filter(None, folder.split("/")), ""]:
            if _UNLABELLED.fullmatch(name):
                break
            branch = branch.setdefault(name, {})
    prefix = ""
    while len(names := _names(tree)) == 1 and not split_of(names[0]):  # an archive's folder
        prefix, tree = f"{prefix}{names[0]}/", tree[names[0]]
    splits = _splits(tree)
    if not splits and level == "inner":
        splits = {name: split_of(name) for name in names}
    if not splits and level == "auto" and len(inner := _in_most_folders(tree)) > 1:
        raise UserError(
            f"{root}: the classes may be {some(names)}, or the folders inside them: "
            f"{some(inner)}. If the outer folders are splits, call them train, val and test. "
            "Otherwise set labels.class_folders to outer or inner."
        )
    if splits:
        places = _classes_within_splits(root / prefix, tree, splits)
    else:
        places = {}
        for name in names:
            places[name] = class_name(name), ""
            for below, split in _splits(tree[name]).items():
                places[f"{name}/{below}"] = class_name(name), split
    if len({name for name, _ in places.values()}) < 2:
        raise UserError(f"{root}: found neither labels nor two class folders. {EXPECTED}")
    return {prefix + path: place for path, place in places.items()}


def _names(tree: Tree) -> list[str]:
    return [name for name in tree if name]


def _in_most_folders(tree: Tree) -> list[str]:
    """The subfolders that most folders have, except for those named like dates or splits."""
    counts = Counter(inner for name in _names(tree) for inner in _names(tree[name]))
    common = [name for name, count in counts.items() if count > max(len(_names(tree)) / 2, 1)]
    return [n for n in common if not (re.search(r"\d{4}", n) or is_container(n) or split_within(n))]


def _splits(tree: Tree) -> dict[str, str]:
    """The split of each folder that stands for one.

    One such name among others is a class, as a train is a vehicle too. So is `test tube`, unless
    it has a twin such as `train tube`, or the same subfolders as the folder of another split.
    """
    mentions = {name: split for name in _names(tree) if (split := split_within(name))}

    def rest(name: str) -> list[str]:
        return [word for word in words_of(name) if not split_of(word)]

    def has_twin(name: str) -> bool:
        inside = {below for below in tree[name] if words_of(below)}
        return any(
            rest(other) == rest(name) or len(inside & tree[other].keys()) > 1
            for other, split in mentions.items()
            if split != mentions[name]
        )

    splits = {name: split for name, split in mentions.items() if split_of(name) or has_twin(name)}
    if len(set(splits.values())) > 1 or len(splits) == len(_names(tree)):
        return splits
    divided = [name for name in _names(tree) if "" not in tree[name] and len(tree[name]) > 1]
    if divided == _names(tree) and all(map(is_container, divided)):  # fold_1, fold_2 and so on
        return dict.fromkeys(divided, "")
    # Beside one folder of loose images, whatever its name, only train has class folders.
    is_pair = len(_names(tree)) == 2 and [mentions.get(name) for name in divided] == ["train"]
    return mentions if is_pair else {}


def _classes_within_splits(root: Path, tree: Tree, splits: dict[str, str]) -> Places:
    others = [name for name in _names(tree) if name not in splits]
    # Other folders are unlabelled images, unless they may hold or be the classes.
    is_flat = not any(_names(tree[name]) for name in splits)
    if stray := [name for name in others if is_flat or len(_names(tree[name])) > 1]:
        raise UserError(
            f"{root}: beside the folders of the splits there are images in {some(stray)}. "
            "Move them into a split, or out of the data set."
        )
    folders = {}
    for top in splits:
        path, branch = top, tree[top]
        # Archives often repeat a folder, as in seg_train/seg_train/.
        while len(names := _names(branch)) == 1 and (
            is_container(names[0]) or split_within(names[0]) == (splits[top] or None)
        ):
            path, branch = f"{path}/{names[0]}", branch[names[0]]
        folders[path] = splits[top], names
    known = {name.lower() for _, names in folders.values() if len(names) > 1 for name in names}
    return {
        f"{path}/{name}": (class_name(name), split)
        for path, (split, names) in folders.items()
        for name in names
        # Unlabelled images are often put in one folder, such as test/unknown/.
        if name.lower() in known or split in ("train", "")
    }
