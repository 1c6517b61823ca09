"""What the names of folders say, which files hold labels, and which images these mean."""

import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from regionsvm.data.readers.listing import (
    MAX_IMAGES,
    Entry,
    Listing,
    Reading,
    check_size,
    some,
    tabulate,
)
from regionsvm.data.walk import (
    BAG_SUFFIXES,
    IMAGE_SUFFIXES,
    files_in,
    find_files,
    find_images,
    is_bag_file,
    remembered,
    stamp_files,
    subfolders,
    suffix_of,
    without_suffix,
)
from regionsvm.errors import UserError
from regionsvm.files import digest

MASK_NAMES = "class_names.txt"
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing", "evaluation", "holdout", "tst"), "test"),
}
# These words say that a folder holds files, and nothing about what the images show.
_CONTAINER = re.compile(
    r"(jpeg|jpg|png)?(image|img)s?|photo(graph)?s?|pictures|data(set)?|set|split|part|batch|fold"
    r"|annotations?|labels|xmls?"
)
_LABEL_FOLDERS = ("annotations", "labels", "meta", "metadata", "splits")
_SPLITS = ("train", "val", "test")
# Kaggle and COCO publish these beside the labels.
_NOT_LABELS = re.compile(r"submission|^captions_|^person_keypoints_|^image_info_|^dataset-", re.I)
_MASKS = re.compile(r"mask|truth|segment|trimap|label|annot|(?<![a-z])(gt|segs?)(?![a-z])", re.I)


class LabelFile(NamedTuple):
    """What one table or COCO file says. It has no entries if it holds no labels."""

    entries: Sequence[Entry] = ()
    classes: Sequence[str] = ()  # those that count even if no image has them
    columns: Sequence[str] = ()  # those of a table that the labels came from
    notes: Sequence[str] = ()


def words_of(name: str) -> list[str]:
    """The words of a name without its numbers: `trainImages_2` has train and images."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


@lru_cache(4096)
def is_container(name: str) -> bool:
    """Whether a folder's name is like `images` or `data_part_2`, and so is no class."""
    words = words_of(name)
    return bool(words) and all(map(_CONTAINER.fullmatch, words))


@lru_cache(4096)
def split_of(name: str) -> str:
    """The split of a name such as `test1` or `Training Set`, or "" for one such as `test tube`."""
    rest = "".join(word for word in words_of(name) if not _CONTAINER.fullmatch(word))
    return SPLIT_NAMES.get(re.sub("(set|data|images)$", "", rest), "")


def split_within(name: str) -> str:
    """The one split that a name such as `instances_val2017` mentions, or ""."""
    splits = {split_of(word) for word in words_of(name)} - {""}
    return split_of(name) or (splits.pop() if len(splits) == 1 else "")


def split_above(file: str, read: Callable[[str], str] = split_of) -> str:
    """The split of the first folder in a relative path that has one, or ""."""
    return next(filter(None, map(read, file.split("/")[:-1])), "")


def name_in_split(name: str, split: str) -> str:
    """The label files of two splits may use the same name for different images."""
    return f"{split}/{name}" if split and split != split_above(name) else name


def find_photographs(root: Path, mask_folders: list[str] | None = None) -> list[str]:
    """The images below `root`, outside any folders of masks, which are added to `mask_folders`."""

    def skip(folder: str) -> bool:
        if (masks := _holds_masks(Path(folder))) and mask_folders is not None:
            mask_folders.append(os.path.relpath(folder, root))
        return masks

    files = list(islice(find_files(root, IMAGE_SUFFIXES, skip), MAX_IMAGES + 1))
    check_size(root, max(len(files), 1), 0)
    return files


def _holds_masks(folder: Path) -> bool:
    """A name is not enough, as `masks` may be a class. The images must have few values too."""
    if not (_MASKS.search(folder.name) or os.path.exists(folder / MASK_NAMES)):  # noqa: PTH110
        return False
    from PIL import Image

    def is_flat(path: Path) -> bool:
        try:
            with Image.open(path) as image:
                counts = np.sort(image.convert("L").histogram())
                return counts[-16:].sum() > 0.9 * counts.sum()
        except Exception:  # A damaged image is reported later, along with the others.
            return False

    sample = list(islice(find_images(folder), 3))
    return bool(sample) and all(map(is_flat, sample))


def label_files(path: Path, suffixes: Collection[str]) -> dict[Path, str]:
    """The label files of a folder with their splits, train first. A file stands for itself.

    If one file is that of train, only the files of the splits count. Otherwise all are returned,
    with "" for their split.
    """
    if not path.is_dir():
        return {path: ""}
    places = [its for name, its in subfolders(path).items() if split_within(name)]
    places += [its for name, its in subfolders(path).items() if name in _LABEL_FOLDERS]
    files = [file for place in (path, *places) for file in files_in(place, suffixes)]
    files = [file for file in files if not _NOT_LABELS.search(file.name)]
    splits = {
        file: split_within(file.stem) or (file.parent != path and split_within(file.parent.name))
        for file in files
    }
    chosen = {file: split for split in _SPLITS for file in files if splits[file] == split}
    if "train" in chosen.values() and len(set(chosen.values())) == len(chosen):
        return chosen
    return dict.fromkeys(files, "")


def read_label_files(
    path: Path,
    suffixes: Collection[str],
    parse: Callable[[Path, Reading, list[str]], LabelFile],
    cache: Path,
    reading: Reading,
) -> Listing:
    """Join the `label_files`. `parse` also gets the columns that earlier files had labels in."""
    root = path if path.is_dir() else path.parent
    entries, classes, notes = [], set[str](), []
    columns: list[str] = []
    for file, split in label_files(path, suffixes).items():
        store = cache / f"labels-{digest(str(file), reading, columns)[:12]}.json"
        read = partial(parse, file, reading, columns)
        parsed = LabelFile(*remembered(store, file.parent, [file.name], read))
        if not (rows := list(map(Entry._make, parsed.entries))):
            notes.append(f"Left out, as it has no labels: {file.relative_to(root)}.")
        files = _locate_images(file, root, [row.image for row in rows], reading.image_folder)
        for (image, _, labels, own_split, group), found in zip(rows, files, strict=True):
            image = name_in_split(image, split)
            entries.append(Entry(image, found, labels, own_split or split, group))
        classes.update(parsed.classes)
        columns += parsed.columns
        notes += parsed.notes
    return tabulate(path, root, entries, dict.fromkeys(notes), classes)


def _locate_images(label_file: Path, root: Path, names: list[str], image_folder: str) -> list[str]:
    """The images that a table or COCO file names, relative to `root`."""
    home = label_file.parent
    if image_folder:
        places = [home / Path(image_folder).expanduser()]
        if not places[0].is_dir():
            raise UserError(f"Setting labels.image_folder: {places[0]} is not a folder.")
    else:
        subset = label_file.stem.rpartition("_")[2]  # instances_val2017.json describes val2017/
        usual = ("", subset, f"images/{subset}", "images", "data")
        places = [parent / name for parent in (home, home.parent) for name in usual]
    sample = names[:: len(names) // 20 + 1]
    place = max(places, key=lambda place: (stamp_files(place, sample)[:, 0] >= 0).sum())
    if (missing := stamp_files(place, names)[:, 0] < 0).any():
        if missing.all() and not image_folder and _holds_only_labels(home):
            place = home.parent
        split = split_within(label_file.stem)
        matches = match_names(
            names, [] if is_bag_file(names[0]) else find_photographs(place), split
        )
        if not any(matches) and suffix_of(names[0]) not in IMAGE_SUFFIXES:
            matches = match_names(names, list(find_files(place, BAG_SUFFIXES)), split)
        names = [
            _only(label_file, name, files) if lost else name
            for name, files, lost in zip(names, matches, missing.tolist(), strict=True)
        ]
    prefix = os.path.relpath(place, root)
    return names if prefix == "." else [posixpath.join(prefix, name) for name in names]


def _holds_only_labels(folder: Path) -> bool:
    return folder.name.lower() in _LABEL_FOLDERS and not any(find_images(folder))


def _only(label_file: Path, name: str, files: list[str]) -> str:
    """A name without a file stays as it is, so that it is reported as missing."""
    if len(files) > 1:
        raise UserError(
            f"{label_file}: {name} could be any of {some(files)}. Write its path in full, "
            "or name the folder of the images in the setting labels.image_folder."
        )
    return files[0] if files else name


def match_names(names: Sequence[str], files: Collection[str], split: str = "") -> list[list[str]]:
    """For each name, the files that fit it best: one, none, or several that fit equally well.

    A name may lack its folders or its suffix, or come from another machine, so the files whose
    paths end most like it are taken. Among those, the folder of `split` is preferred.
    """
    # This is the quick way for the usual case, in which each name is the stem of one file.
    by_stem = {file.rpartition("/")[2].rpartition(".")[0]: file for file in files}
    if len(by_stem) == len(files) and by_stem.keys() >= set(names):
        return [[by_stem[name]] for name in names]
    by_ending = defaultdict(list)
    for file in files:
        for ending in _endings(file):
            by_ending[ending].append(file)
    # The remaining steps keep a missing image from being replaced by its namesake. First, the
    # names of one folder must all match to the same depth.
    endings = [_longest_ending(name, by_ending) for name in names]
    folders = [name.rpartition("/")[0] for name in names]
    depths: dict[str, int] = {}
    for folder, ending in zip(folders, endings, strict=True):
        depths[folder] = max(depths.get(folder, 0), len(ending))
    matches = []
    passed_over: set[tuple[str, str]] = set()
    for name, folder, ending in zip(names, folders, endings, strict=True):
        best = found = by_ending[ending] if len(ending) == depths[folder] else []
        if len(found) > 1:
            fits = [_fit(name, file, len(ending), split) for file in found]
            top = max(fits)
            best = [file for file, fit in zip(found, fits, strict=True) if fit == top]
            losers = {*map(posixpath.dirname, found)} - {*map(posixpath.dirname, best)}
            passed_over.update((folder, loser) for loser in losers)
        matches.append(best)
    # Second, no name takes a file from a folder that lost to another, or that a second name takes.
    claims = Counter(best[0] for best in matches if len(best) == 1)

    def is_doubtful(name: str, folder: str, file: str) -> bool:
        lost = (folder, file.rpartition("/")[0]) in passed_over
        return (lost or claims[file] > 1) and without_suffix(name) != without_suffix(file)

    return [
        [] if len(best) == 1 and is_doubtful(name, folder, best[0]) else best
        for name, folder, best in zip(names, folders, matches, strict=True)
    ]


def _endings(path: str) -> Iterator[tuple[str, ...]]:
    """The path's last parts in one spelling, from the longest ending to the file's name alone."""
    folder, _, name = path.rpartition("/")
    stem = _spelling(without_suffix(name))
    if whole := re.fullmatch(r"0*(\d+)(\.0)?", stem):  # Spreadsheets turn 007 into 7 or 7.0.
        stem = whole[1]
    parts = (*_telling_folders(folder), stem)
    return (parts[start:] for start in range(len(parts)))


@lru_cache(4096)
def _telling_folders(folder: str) -> tuple[str, ...]:
    names = (name for name in folder.split("/")[-8:] if name and not is_container(name))
    return tuple(split_of(name) or _spelling(name) for name in names)


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _longest_ending(name: str, known: Collection[tuple[str, ...]]) -> tuple[str, ...]:
    def spellings() -> Iterator[str]:
        yield name
        # Label Studio writes addresses, and puts eight digits before an uploaded file's name.
        yield (path := unquote(name.rpartition("?d=")[2].partition("?")[0]))
        yield re.sub(r"(^|/)[0-9a-f]{8}(-|__)(?=[^/]+$)", r"\1", path)

    endings = (ending for spelling in spellings() for ending in _endings(spelling))
    return next((ending for ending in endings if ending in known), ())


def _fit(name: str, file: str, depth: int, split: str) -> tuple[int, ...]:
    """A larger value is a better fit."""
    backwards = [without_suffix(path).split("/")[::-1] for path in (name, file)]
    own_split = split_above(file, split_within)
    return (
        sum(takewhile(bool, map(str.__eq__, *backwards, strict=False))),
        bool(split) and own_split == split,
        len(next(_endings(file))) == depth,
        own_split in ("", "train"),
        posixpath.basename(name) == posixpath.basename(file),
    )
