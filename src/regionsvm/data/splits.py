"""Splits and folds: those that are given are respected, and those that are made are kept."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from regionsvm.data.dataset import POSITIVE
from regionsvm.data.duplicates import components, equal_pairs
from regionsvm.data.readers.listing import Listing, counted, some
from regionsvm.data.stratify import TEST, TRAIN, UNPLACED, VAL, deal
from regionsvm.errors import UserError
from regionsvm.files import digest, read_json, write_json

SPLITS = np.array(["test", "val", "train"])  # indexed by TEST, VAL and TRAIN
LEFT_OUT = "left out"
MAX_IMAGES_FOR_FOLDS = 2_000
_MAX_FOLDS = 5


@dataclass(frozen=True)
class Recipe:
    seed: int
    val_share: float
    test_share: float
    keep_duplicates_together: bool

    def __post_init__(self) -> None:
        if not (self.val_share > 0 and self.test_share > 0 and self.train_share > 1e-9):
            raise UserError("val_share and test_share must be above 0, and together below 1")

    @property
    def train_share(self) -> float:
        return 1 - self.val_share - self.test_share

    def shares(self) -> list[float]:
        """Of test, val and the parts of train, which are about as large as val."""
        parts = min(max(round(self.train_share / self.val_share), 1), _MAX_FOLDS - 1)
        shares = [self.test_share, self.val_share, *[self.train_share / parts] * parts]
        return [round(share, 12) for share in shares]


@dataclass(frozen=True)
class Division:
    """A row an image. `units` is the first row of those that an image must stay with."""

    splits: np.ndarray
    folds: np.ndarray
    units: np.ndarray
    given: np.ndarray
    notes: list[str]


class Memory:
    """The part in which each image was put, by name and, for renamed ones, by content."""

    def __init__(self, folder: Path, recipe: Recipe, listing: Listing) -> None:
        given = sorted(set(listing.splits.tolist()) - {""})
        self._path = folder / f"splits-{digest(*vars(recipe).values(), given)[:12]}.json"
        self._stored = read_json(self._path) if self._path.exists() else {"name": {}, "hash": {}}

    def recall(self, images: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        by_name, by_hash = self._stored["name"], self._stored["hash"]
        pairs = zip(images.tolist(), hashes.tolist(), strict=True)
        return np.array([by_name.get(name, by_hash.get(hash_, UNPLACED)) for name, hash_ in pairs])

    def record(self, images: np.ndarray, hashes: np.ndarray, parts: np.ndarray) -> None:
        for key, column in ("name", images), ("hash", hashes):
            self._stored[key].update(zip(column.tolist(), parts.tolist(), strict=True))

    def save(self) -> None:
        write_json(self._path, self._stored)


def divide(
    listing: Listing, hashes: np.ndarray, duplicates: np.ndarray, recipe: Recipe, memory: Memory
) -> Division:
    """Give every image a split and a fold. `duplicates` is (m, 2) rows."""
    n, shares = len(listing), recipe.shares()
    allowed, notes = _allowed_parts(_splits_of_groups(listing), len(shares))
    units = components(n, [equal_pairs(listing.groups), duplicates])
    kept = np.ones(n, bool)
    if len(torn := np.flatnonzero(~_common(allowed, units).any(axis=1))):
        kept, units, note = _mend(listing, allowed, duplicates, torn)
        notes.append(note)
    parts = np.full(n, UNPLACED)
    before = memory.recall(listing.images, hashes)
    parts[kept] = _place(
        listing.labels[kept], hashes[kept], units[kept], allowed[kept], before[kept], recipe
    )
    memory.record(listing.images[kept], hashes[kept], parts[kept])
    split_of, drawn = np.minimum(parts, TRAIN), allowed[:, : TRAIN + 1].sum(axis=1) > 1
    moved = kept & drawn & (before != UNPLACED) & (np.minimum(before, TRAIN) != split_of)
    if moved.any():
        notes.append(
            f"Moved to the split of their group or duplicates: {counted(moved.sum(), 'image')} "
            f"({some(listing.images[moved].tolist())})."
        )
    several = allowed[drawn, VAL].any() and (parts > TEST).sum() <= MAX_IMAGES_FOR_FOLDS
    folds = np.full(n, -1)
    held_out = parts > TEST if several else parts == VAL
    folds[held_out] = np.unique(parts[held_out], return_inverse=True)[1]
    notes = [*_how(recipe, allowed[drawn], folds.max() + 1), *notes]
    if drawn.any() and len(duplicates):
        count = counted(len(np.unique(duplicates)), "image")
        notes.append(f"Duplicates and near-duplicates were kept together: {count}.")
    splits = np.where(kept, SPLITS[split_of], LEFT_OUT)
    return Division(splits, folds, units, ~drawn, notes)


def _allowed_parts(given: np.ndarray, n_parts: int) -> tuple[np.ndarray, list[str]]:
    """(n, n_parts): where each image may go. A missing split is drawn from the training images."""
    notes = []
    if "test" not in given and "val" in given:
        given = np.where(given == "val", "test", given)
        notes.append("No test split was given, so the given val split serves as test.")
    free = (given == "") | (given == "train")
    allowed = np.zeros((len(given), n_parts), bool)
    allowed[:, TRAIN:] = free[:, None]
    allowed[:, VAL] = given == "val" if "val" in given else free
    if "test" in given:
        allowed[:, TEST] = given == "test"
        if blank := int((given == "").sum()):
            notes.append(f"Given no split, and so used for training: {counted(blank, 'image')}.")
    else:
        allowed[:, TEST] = given == "" if "" in given else free
    return allowed, notes


def _common(allowed: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each image, the parts that its whole unit may go to."""
    common = np.ones_like(allowed)
    np.logical_and.at(common, units, allowed)
    return common[units]


def _splits_of_groups(listing: Listing) -> np.ndarray:
    """The given splits, where an image without one takes that of its group."""
    first: dict[str, int] = {}
    groups, splits = listing.groups.tolist(), listing.splits.tolist()
    for row in np.flatnonzero((listing.groups != "") & (listing.splits != "")).tolist():
        if splits[other := first.setdefault(groups[row], row)] != splits[row]:
            places = " and ".join(f"{listing.images[r]} is in {splits[r]}" for r in (other, row))
            raise UserError(
                f"The group {groups[row]!r} straddles the given splits: {places}. "
                "Put the whole group in one split, or leave its splits empty."
            )
    return np.array([splits[first.get(group, row)] for row, group in enumerate(groups)])


def _mend(
    listing: Listing, allowed: np.ndarray, duplicates: np.ndarray, torn: np.ndarray
) -> tuple[np.ndarray, np.ndarray, str]:
    """The rows to keep and their units, where duplicates straddle the given splits."""
    n = len(listing)
    if listing.protocol:
        names = listing.images[torn].tolist()
        note = "The listed splits stand, though duplicates or near-duplicates straddle them"
        return np.ones(n, bool), np.arange(n), f"{note}: {some(names, 4)}."
    # Of each set of duplicates, those in the most held-out split stay.
    copies, first_part = components(n, [duplicates]), allowed.argmax(axis=1)
    target = np.full(n, TRAIN)
    np.minimum.at(target, copies, first_part)
    kept = _common(allowed, copies).any(axis=1) | allowed[np.arange(n), target[copies]]
    links = [equal_pairs(np.where(kept, key, "")) for key in (listing.groups, copies.astype(str))]
    units = components(n, links)
    note = (
        f"Left out, as duplicates of held-out images: {counted((~kept).sum(), 'image')} "
        f"({some(listing.images[~kept].tolist())}). "
        "To keep them, set splitting.keep_duplicates_together to false."
    )
    return kept, units, note


def _place(
    labels: np.ndarray,
    hashes: np.ndarray,
    units: np.ndarray,
    allowed: np.ndarray,
    before: np.ndarray,
    recipe: Recipe,
) -> np.ndarray:
    by_content = np.argsort(hashes, kind="stable")
    _, first = np.unique(units[by_content], return_index=True)
    leaders, units = by_content[first], np.unique(units, return_inverse=True)[1]
    allowed = _common(allowed, units)
    valid = (before != UNPLACED) & allowed[np.arange(len(units)), before]
    # Where a new image joins two units, the one nearer to training keeps its place.
    placed = np.full(len(leaders), UNPLACED)
    np.maximum.at(placed, units[valid], before[valid])
    options = allowed[leaders]
    placed = np.where(options.sum(axis=1) == 1, options.argmax(axis=1), placed)
    if UNPLACED in placed:
        lots = [digest(recipe.seed, content) for content in hashes[leaders].tolist()]
        placed = deal(labels == POSITIVE, units, options, placed, recipe.shares(), lots)
    return placed[units]


def _how(recipe: Recipe, allowed_when_drawn: np.ndarray, n_folds: int) -> list[str]:
    drawn = f"with seed {recipe.seed}, stratified by class"
    if allowed_when_drawn[:, TEST].any():
        test, val, train = recipe.test_share, recipe.val_share, recipe.train_share
        how = f"Splits were drawn {drawn}: {train:.0%} train, {val:.0%} val, {test:.0%} test."
    elif len(allowed_when_drawn):
        share = recipe.val_share / (1 - recipe.test_share)
        how = f"The test split is as given. Val is {share:.0%} of the rest, drawn {drawn}."
    else:
        how = "The splits are as given."
    if n_folds > 1:
        return [how, f"Settings are chosen by {n_folds}-fold cross-validation on train and val."]
    return [how]
