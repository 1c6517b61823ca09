"""From the setting `data` to a checked `Dataset`. This runs before every DAG, so it caches."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from regionsvm.data import levels
from regionsvm.data.dataset import NEGATIVE, POSITIVE, Dataset, Levels
from regionsvm.data.duplicates import components, duplicate_pairs, equal_pairs, is_same_photograph
from regionsvm.data.readers.cells import yes_or_no
from regionsvm.data.readers.layouts import read_listing, recognise
from regionsvm.data.readers.listing import DEFAULT_READING, Listing, Reading, counted, named, some
from regionsvm.data.results_folder import (
    BUILT_IN,
    class_counts,
    locate,
    printable,
    report_unreadable,
    summarise,
    write_splits,
)
from regionsvm.data.scan import Scan, scan_images
from regionsvm.data.splits import LEFT_OUT, Assignment, History, SplitSettings, assign_splits
from regionsvm.data.walk import holds_bags, source_digest
from regionsvm.errors import UserError
from regionsvm.files import digest, write_text

__all__ = ["BUILT_IN", "describe", "is_of_bags", "locate", "prepare"]

INDEX = Path("work", "index")  # This holds the splits once made, so it is not a disposable stage.
_VOC2007_LABELS = "dec333c78fda9fc090a7fbed5dbbfa44"
_VOC2007_IMAGES = "d6fb43ff41756ef61020328cfe8c036c"
_MOST_COPIES = 4  # More near-copies than this are frames of one scene, not one photograph.


def prepare(
    data: str,
    folder: Path,
    *,
    seed: int = 0,
    val_share: float = 0.2,
    test_share: float = 0.2,
    skip_unreadable: bool = False,
    keep_duplicates_together: bool = True,
    may_download: bool = True,
    reading: Reading = DEFAULT_READING,
) -> Dataset:
    """Read, check and split a data set. `folder` comes from `locate`.

    A dry run passes `may_download=False`. It then writes only caches, and leaves the splits and
    the reports alone, because a real run with other settings may be using them.
    """
    settings = SplitSettings(seed, val_share, test_share, keep_duplicates_together)
    index, dry_run = folder / INDEX, not may_download
    try:
        listing = read_listing(recognise(_path_of(data, folder, may_download)), index, reading)
        listing = _without_class_no(listing) if holds_bags(listing.files) else listing
        scan, problems, official = _scan(listing, index / "images.npz")
        skipped = report_unreadable(listing, problems, skip_unreadable, None if dry_run else folder)
        listing = replace(listing, notes=(*listing.notes, *skipped))
        origin = "voc2007" if official else "demo" if data == "demo" else "user"
        key = digest(source_digest(), *vars(listing).values(), scan.hashes, settings, origin)
        table = index / f"dataset-{key}.npz"
        if (folder / "splits.csv").exists() and (folder / "splits.txt").exists():
            with suppress(FileNotFoundError):
                return Dataset.load(table)
        listing, scan = listing[scan.hashes != ""], scan[scan.hashes != ""]
        history = History(index, settings, listing)
        dataset, assignment = _build(listing, scan, origin, settings, history)
        if not dry_run:
            # The table is written last, so that it vouches for the reports.
            for outdated in index.glob("dataset*.npz"):
                outdated.unlink(missing_ok=True)
            history.save()
            write_splits(folder / "splits.csv", listing, assignment)
            write_text(folder / "splits.txt", summarise(dataset) + "\n")
            dataset.save(table)
    except OSError as error:
        where = error.filename or folder
        raise UserError(f"{where}: {error.strerror}. Fix that and run again.") from error
    return dataset


def is_of_bags(data: str, folder: Path, reading: Reading) -> bool:
    """Whether a data set holds bags of features. No image or bag's file is opened."""
    if data in BUILT_IN or (source := recognise(Path(data).expanduser())).layout != "table":
        return data not in BUILT_IN and source.layout == "bags"
    return holds_bags(read_listing(source, folder / INDEX, reading).files)


def _without_class_no(listing: Listing) -> Listing:
    """Bags labelled 0 and 1 have one class, since no instance makes a bag negative."""
    answers = list(map(yes_or_no, listing.classes.tolist()))
    if len(answers) != 2 or set(answers) not in ({0, 1}, {-1, 1}):
        return listing
    yes = answers.index(1)
    note = f"The label {listing.classes[1 - yes]} means that the class is absent."
    classes, labels = listing.classes[[yes]], listing.labels[:, [yes]]
    return replace(listing, classes=classes, labels=labels, notes=(*listing.notes, note))


def describe(dataset: Dataset, folder: Path) -> str:
    """The class counts by split, how the splits were made, and what was left out."""
    return (
        f"{summarise(dataset)}\nA run lists the splits in {printable(str(folder / 'splits.csv'))}."
    )


def _path_of(data: str, folder: Path, may_download: bool) -> Path:
    if data == "demo":
        if not (tree := folder / "work" / "demo" / source_digest("demo.py")[:12]).is_dir():
            from regionsvm.data.demo import write_demo

            write_demo(tree)
        return tree
    if data == "voc2007":
        from regionsvm.data.download import fetch_voc2007

        return fetch_voc2007(may_download)
    return Path(data).expanduser()


def _scan(listing: Listing, store: Path) -> tuple[Scan, dict[int, str], bool]:
    """The scan, its problems, and whether this is the official VOC 2007, which needs no check."""
    table = listing.classes, listing.images, listing.splits, listing.labels
    if digest(*table) == _VOC2007_LABELS:
        headers = store.with_stem("headers")
        scan, problems = scan_images(listing.root, listing.files, headers, decode=False)
        if digest(scan.hashes) == _VOC2007_IMAGES:
            return scan, problems, True
    return *scan_images(listing.root, listing.files, store, decode=True), False


def _build(
    listing: Listing, scan: Scan, origin: str, settings: SplitSettings, history: History
) -> tuple[Dataset, Assignment]:
    duplicates = no_duplicates = np.empty((0, 2), int)
    if origin == "user":
        duplicates = duplicate_pairs(scan.hashes, scan.thumbnails)
        if not listing.protocol:
            listing = share_labels(listing, scan, duplicates)
    together = duplicates if settings.keep_duplicates_together else no_duplicates
    assignment = assign_splits(listing, scan.hashes, together, settings, history)
    history.levels, level_notes = _levels(listing, scan, assignment.splits, history.levels)
    synthetic = ["These images are synthetic: cut-outs pasted into clutter."] * (origin == "demo")
    dataset = Dataset(
        root=listing.root,
        origin=origin,
        classes=listing.classes,
        images=listing.images,
        files=listing.files,
        hashes=scan.hashes,
        shapes=scan.shapes,
        splits=assignment.splits,
        folds=assignment.folds,
        labels=listing.labels,
        annotations=listing.annotations,
        levels=history.levels,
        notes=(*synthetic, *assignment.notes, *level_notes, *listing.notes),
    )[assignment.splits != LEFT_OUT]
    return _without_rare_classes(dataset, assignment), assignment


def share_labels(listing: Listing, scan: Scan, duplicates: np.ndarray) -> Listing:
    """Give each copy of a photograph the classes of all its copies."""
    links = [equal_pairs(scan.hashes), _resaved_pairs(listing, scan, duplicates)]
    photographs, labels = components(len(listing), links), listing.labels.copy()
    copies = np.flatnonzero(photographs != np.arange(len(listing)))
    np.maximum.at(labels, photographs[copies], labels[copies])
    labels[copies] = labels[photographs[copies]]
    if not (changed := listing.images[(labels != listing.labels).any(axis=1)].tolist()):
        return listing
    note = f"Given the classes of their copies too: {named(changed)}."
    return replace(listing, labels=labels, notes=(*listing.notes, note))


def _resaved_pairs(listing: Listing, scan: Scan, duplicates: np.ndarray) -> np.ndarray:
    """The (m, 2) rows of different files with different labels that show one photograph."""
    near_copies, clusters = defaultdict(list), components(len(listing), [duplicates])
    # The class of a deep image may lie in a brightness that its preview does not show.
    for row in np.setdiff1d(duplicates, np.flatnonzero(scan.deep)).tolist():
        near_copies[clusters[row]].append(row)
    pairs = [
        (first, second)
        for rows in near_copies.values()
        if len(rows) <= _MOST_COPIES
        for first, second in combinations(rows, 2)
        if scan.hashes[first] != scan.hashes[second]
        and (listing.labels[first] != listing.labels[second]).any()
    ]
    # Where most images have such a twin, the slight difference is what the classes are about.
    if not pairs or len(np.unique(pairs)) > len(listing) / 2:
        return np.empty((0, 2), int)
    from regionsvm.data.images import read_image

    same = [
        is_same_photograph(*(read_image(listing.root / listing.files[row]) for row in pair))
        for pair in pairs
    ]
    return np.array(pairs)[same]


def _levels(
    listing: Listing, scan: Scan, splits: np.ndarray, previous: Levels | None
) -> tuple[Levels | None, list[str]]:
    """The levels of the deep images, which test images have no say in, and a note on them."""
    deep = scan.deep & (splits != LEFT_OUT)
    if not deep.any():
        return None, []
    names, scan, trainval = listing.images[deep], scan[deep], splits[deep] != "test"
    subject = "Images of more than 8 bits"
    if not trainval.any():
        return None, [f"{subject} are stretched one by one, as all of them are in test."]
    if not levels.share_a_scale(scan.spreads[trainval], scan.floating[trainval]):
        return None, [f"{subject} are stretched one by one, as they are on different scales."]
    if (odd := levels.odd_number_type(scan.spreads, scan.floating)).any():
        kinds = ("floats", "integers") if scan.floating[odd][0] else ("integers", "floats")
        raise UserError(
            f"Most deep images hold {kinds[1]}, but {odd.sum():,} of them hold {kinds[0]} on "
            f"another scale and would come out blank: {printable(some(names[odd].tolist()))}. "
            "Convert them to the scale of the others, or remove them."
        )
    black, white = levels.shared_levels(scan.spreads[trainval], previous)
    notes = [f"{subject} are all mapped alike: {black:g} is black and {white:g} is white."]
    if blank := names[levels.almost_blank(scan.spreads, (black, white))].tolist():
        notes.append(f"Almost blank at those levels: {named(blank)}.")
    return (black, white), notes


def _without_rare_classes(dataset: Dataset, assignment: Assignment) -> Dataset:
    """Keep the classes with positives and negatives to fit in every fold, validate on and test."""
    trainval = dataset.splits != "test"
    subsets = [~trainval, dataset.folds >= 0]
    subsets += [trainval & (dataset.folds != fold) for fold in range(dataset.folds.max() + 1)]
    usable = np.ones(len(dataset.classes), bool)
    for subset in subsets:
        labels = dataset.labels[subset]
        usable &= (labels == POSITIVE).any(axis=0) & (labels == NEGATIVE).any(axis=0)
    rare = class_counts(dataset, ~usable)
    if not usable.any():
        counts = some(rare, 5) or "no labels"
        lines = [
            f"No class has images with and without it in each of train, val and test: {counts}."
        ]
        if (clusters := len(np.unique(assignment.clusters))) < len(assignment.clusters):
            lines.append(
                "Groups and near-duplicates stay in one split, which leaves "
                f"{counted(clusters, 'set')} of images to share out. If they only look alike, set "
                "splitting.keep_duplicates_together to false."
            )
        raise UserError("\n".join(map(printable, [*lines, *dataset.notes])))
    notes = [f"Left out, with too few positives or negatives: {counts}." for counts in rare]
    return replace(
        dataset,
        classes=dataset.classes[usable],
        labels=np.ascontiguousarray(dataset.labels[:, usable]),
        notes=(*dataset.notes, *notes),
    )
