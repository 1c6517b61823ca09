"""From the setting `data` to a checked `Dataset`. This runs before every DAG, so it caches."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from regionsvm.data.changes import source_digest
from regionsvm.data.dataset import Dataset
from regionsvm.data.duplicates import duplicate_pairs
from regionsvm.data.inventory import Inventory, take_inventory
from regionsvm.data.places import BUILT_IN, locate
from regionsvm.data.readers.layouts import read_listing, recognise
from regionsvm.data.readers.listing import DEFAULT_READING, Listing, Reading, counted, some
from regionsvm.data.splits import LEFT_OUT, Division, Memory, Recipe, divide
from regionsvm.data.summary import class_counts, printable, summarise, usable_classes
from regionsvm.errors import UserError
from regionsvm.files import digest, read_json, write_csv, write_json, write_text

__all__ = ["BUILT_IN", "describe", "locate", "prepare"]

INDEX = Path("work", "index")  # holds the splits once made, so it is not a disposable stage
_VOC2007_LABELS = "dec333c78fda9fc090a7fbed5dbbfa44"
_VOC2007_IMAGES = "d6fb43ff41756ef61020328cfe8c036c"
_MOST_PROBLEMS_SHOWN = 20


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
    """Read, check and split a data set. `folder` comes from `locate`."""
    recipe = Recipe(seed, val_share, test_share, keep_duplicates_together)
    cache = folder / INDEX
    try:
        listing = read_listing(recognise(_path_of(data, folder, may_download)), cache, reading)
        inventory, official = _examine(listing, cache / "images.npz")
        notes = [*listing.notes, *_report_problems(listing, inventory, folder, skip_unreadable)]
        origin = "voc2007" if official else "demo" if data == "demo" else "user"
        key = digest(
            source_digest(), *vars(listing).values(), inventory.hashes, recipe, origin, notes
        )
        state, table = cache / "state.json", cache / "dataset.npz"
        written = [state, table, folder / "splits.csv", folder / "splits.txt"]
        if all(path.exists() for path in written) and read_json(state)["key"] == key:
            return Dataset.load(table)
        state.unlink(missing_ok=True)
        dataset, notes = _build(listing, inventory, recipe, origin, notes, folder)
        dataset.save(table)
        write_text(folder / "splits.txt", summarise(dataset, notes) + "\n")
        write_json(state, {"key": key, "notes": notes})
    except OSError as error:
        where = error.filename or folder
        raise UserError(f"{where}: {error.strerror}. Mend that and run again.") from error
    return dataset


def describe(dataset: Dataset, folder: Path) -> str:
    """The class counts by split, how the splits were made, and what was left out."""
    return summarise(dataset, read_json(folder / INDEX / "state.json")["notes"])


def _path_of(data: str, folder: Path, may_download: bool) -> Path:
    if data == "demo":
        if not (tree := folder / "work" / "demo" / source_digest("demo*.py")[:12]).is_dir():
            from regionsvm.data.demo import write_demo

            write_demo(tree)
        return tree
    if data == "voc2007":
        from regionsvm.data.download import fetch_voc2007

        return fetch_voc2007(may_download)
    return Path(data).expanduser()


def _examine(listing: Listing, store: Path) -> tuple[Inventory, bool]:
    """The inventory, and whether this is the official VOC 2007, which is known to be sound."""
    table = listing.classes, listing.images, listing.splits, listing.labels
    if digest(*table) == _VOC2007_LABELS:
        inventory = take_inventory(listing.root, listing.files, store, decode=False)
        if digest(inventory.hashes) == _VOC2007_IMAGES:
            return inventory, True
    return take_inventory(listing.root, listing.files, store, decode=True), False


def _report_problems(listing: Listing, inventory: Inventory, folder: Path, skip: bool) -> list[str]:
    rows = [(printable(listing.files[row]), cause) for row, cause in inventory.problems.items()]
    skipped, unreadable = folder / "skipped.csv", folder / "unreadable.csv"
    skip = skip and len(rows) < len(listing)
    report, other = (skipped, unreadable) if skip else (unreadable, skipped)
    other.unlink(missing_ok=True)
    if not rows:
        report.unlink(missing_ok=True)
        return []
    write_csv(report, ("image", "cause"), rows)
    if skip:
        return [f"Skipped as unreadable: {counted(len(rows), 'image')}, listed in {report.name}."]
    lines = [f"Cannot read {len(rows):,} of {counted(len(listing), 'image')} in {listing.root}:"]
    lines += [f"  {file}: {cause}" for file, cause in rows[:_MOST_PROBLEMS_SHOWN]]
    if len(rows) > _MOST_PROBLEMS_SHOWN:
        lines.append(f"  The whole list is in {report}")
    if len(rows) < len(listing):
        lines.append("Mend them, or go on without them: --skip-unreadable (skip_unreadable=true).")
    raise UserError("\n".join(lines))


def _build(
    listing: Listing,
    inventory: Inventory,
    recipe: Recipe,
    origin: str,
    notes: list[str],
    folder: Path,
) -> tuple[Dataset, list[str]]:
    readable = inventory.hashes != ""
    listing, hashes = listing[readable], inventory.hashes[readable]
    duplicates = np.empty((0, 2), int)
    if recipe.keep_duplicates_together and origin == "user":
        duplicates = duplicate_pairs(hashes, inventory.thumbnails[readable])
    memory = Memory(folder / INDEX, recipe, listing)
    division = divide(listing, hashes, duplicates, recipe, memory)
    dataset = Dataset(
        root=listing.root,
        origin=origin,
        classes=listing.classes,
        images=listing.images,
        files=listing.files,
        hashes=hashes,
        shapes=inventory.shapes[readable],
        splits=division.splits,
        folds=division.folds,
        labels=listing.labels,
        annotations=listing.annotations,
    )[division.splits != LEFT_OUT]
    notes = [*division.notes, *notes]
    if origin == "demo":
        notes.insert(0, "These images are synthetic: cut-outs pasted into clutter.")
    usable = usable_classes(dataset)
    if not usable.any():
        raise UserError(_nothing_to_learn(dataset, division, notes))
    if rare := class_counts(dataset, ~usable):
        notes += [f"Left out, with too few positives or negatives: {counts}." for counts in rare]
    memory.save()
    _write_splits(folder / "splits.csv", listing, division)
    labels = np.ascontiguousarray(dataset.labels[:, usable])
    return replace(dataset, classes=dataset.classes[usable], labels=labels), notes


def _nothing_to_learn(dataset: Dataset, division: Division, notes: list[str]) -> str:
    counts = some(class_counts(dataset, np.ones(len(dataset.classes), bool)), 5) or "no labels"
    lines = [f"No class has images with and without it in each of train, val and test: {counts}."]
    if (units := len(np.unique(division.units))) < len(division.units):
        lines.append(
            f"Groups and near-duplicates stay in one split, which leaves {counted(units, 'set')} "
            "of images to share out. If they only look alike, set "
            "splitting.keep_duplicates_together to false."
        )
    return "\n".join(map(printable, [*lines, *notes]))


def _write_splits(path: Path, listing: Listing, division: Division) -> None:
    together = np.bincount(division.units)[division.units] > 1
    columns = {
        "image": listing.images,
        "split": division.splits,
        "fold": np.where(division.folds >= 0, division.folds.astype(str), ""),
        "how": np.select(
            [division.splits == LEFT_OUT, division.given], ["duplicate", "given"], "drawn"
        ),
        "kept_with": np.where(together, listing.images[division.units], ""),
    }
    write_csv(path, list(columns), zip(*(c.tolist() for c in columns.values()), strict=True))
