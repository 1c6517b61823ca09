"""Splits and folds. Those that are given are respected, and those that are drawn are kept.

A cluster is a set of images that must stay together, because they share a group or are
near-copies. Each cluster goes to one part: test, val, or one of the folds that make up train.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from regionsvm.data.dataset import POSITIVE, Levels
from regionsvm.data.duplicates import components, equal_pairs
from regionsvm.data.readers.listing import Listing, counted, named, some
from regionsvm.errors import UserError
from regionsvm.files import digest, read_json, write_json

TEST, VAL, TRAIN = 0, 1, 2  # Every part from TRAIN on belongs to the training split.
UNPLACED = -1
SPLITS = np.array(["test", "val", "train"])
LEFT_OUT = "left out"
MAX_IMAGES_FOR_FOLDS = 2_000
_MAX_FOLDS = 5
_USEFUL_SIZE = 30
_TO_SEPARATE = "set splitting.keep_duplicates_together to false"


@dataclass(frozen=True)
class SplitSettings:
    """The values and their order name the file of the `History`, so neither may change."""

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
        """The shares of test, val and the parts of train, which are about as large as val."""
        parts = min(max(round(self.train_share / self.val_share), 1), _MAX_FOLDS - 1)
        shares = [self.test_share, self.val_share, *[self.train_share / parts] * parts]
        return [round(share, 12) for share in shares]


@dataclass(frozen=True)
class Assignment:
    """One row per image. `clusters` holds the first row of each image's cluster."""

    splits: np.ndarray
    folds: np.ndarray
    clusters: np.ndarray
    given: np.ndarray
    notes: list[str]


class History:
    """What earlier runs with the same settings chose: the part of each image, and the levels."""

    def __init__(self, folder: Path, settings: SplitSettings, listing: Listing) -> None:
        given = sorted(set(listing.splits.tolist()) - {""})
        self._path = folder / f"splits-{digest(*vars(settings).values(), given)[:12]}.json"
        self._stored = read_json(self._path) if self._path.exists() else {"name": {}, "hash": {}}
        self.levels: Levels | None = tuple(self._stored.get("levels") or ()) or None

    def recall(self, images: np.ndarray, hashes: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """The earlier part of each image, or UNPLACED.

        Content comes first, since files get renumbered. The name serves for an edited image, and
        for identical files that are not kept together.
        """
        by_name, by_hash = (
            np.array([self._stored[key].get(value, UNPLACED) for value in column.tolist()])
            for key, column in (("name", images), ("hash", hashes))
        )
        copies = equal_pairs(hashes)
        apart = np.isin(hashes, hashes[copies[clusters[copies[:, 0]] != clusters[copies[:, 1]], 0]])
        known = np.isin(clusters, clusters[by_hash != UNPLACED])
        return np.where(~known | (apart & (by_name != UNPLACED)), by_name, by_hash)

    def record(self, images: np.ndarray, hashes: np.ndarray, parts: np.ndarray) -> None:
        for key, column in ("name", images), ("hash", hashes):
            self._stored[key].update(zip(column.tolist(), parts.tolist(), strict=True))

    def save(self) -> None:
        write_json(self._path, {**self._stored, "levels": self.levels})


def assign_splits(
    listing: Listing,
    hashes: np.ndarray,
    duplicates: np.ndarray,
    settings: SplitSettings,
    history: History,
) -> Assignment:
    """Give every image a split and a fold. `duplicates` holds (m, 2) rows of near-copies."""
    n, shares = len(listing), settings.shares()
    allowed, notes = _allowed_parts(_splits_of_groups(listing), len(shares))
    clusters = components(n, [equal_pairs(listing.groups), duplicates])
    kept = np.ones(n, bool)
    if len(straddling := np.flatnonzero(~_common(allowed, clusters).any(axis=1))):
        kept, clusters, note = _separate_copies(listing, allowed, duplicates, straddling)
        notes.append(note)
    parts = np.full(n, UNPLACED)
    before = history.recall(listing.images, hashes, clusters)
    parts[kept] = _choose_parts(
        listing.labels[kept], hashes[kept], clusters[kept], allowed[kept], before[kept], settings
    )
    history.record(listing.images[kept], hashes[kept], parts[kept])
    split_of, drawn = np.minimum(parts, TRAIN), allowed[:, : TRAIN + 1].sum(axis=1) > 1
    moved = kept & drawn & (before != UNPLACED) & (np.minimum(before, TRAIN) != split_of)
    if moved.any():
        names = named(listing.images[moved].tolist())
        notes.append(f"Moved to the split of their group or duplicates: {names}.")
    several = allowed[drawn, VAL].any() and (parts > TEST).sum() <= MAX_IMAGES_FOR_FOLDS
    folds = np.full(n, -1)
    held_out = parts > TEST if several else parts == VAL
    folds[held_out] = np.unique(parts[held_out], return_inverse=True)[1]
    assignment = Assignment(np.where(kept, SPLITS[split_of], LEFT_OUT), folds, clusters, ~drawn, [])
    _check_sizes(listing, assignment, allowed, settings, moved)
    notes = [*_describe_method(settings, allowed[drawn], folds.max() + 1), *notes]
    if drawn.any() and len(duplicates):
        count = counted(len(np.unique(duplicates)), "image")
        notes.append(f"Duplicates and near-duplicates were kept together: {count}.")
    return replace(assignment, notes=notes)


def _check_sizes(
    listing: Listing,
    assignment: Assignment,
    allowed: np.ndarray,
    settings: SplitSettings,
    moved: np.ndarray,
) -> None:
    """Stop if keeping clusters together has left a split with too few images."""
    drawn = ~assignment.given & (assignment.splits != LEFT_OUT)
    sizes = np.bincount(assignment.clusters[drawn], minlength=1)
    for part, share, members in (
        (TEST, settings.test_share, assignment.splits == "test"),
        (VAL, settings.val_share, assignment.folds >= 0),
        (TRAIN, settings.train_share, assignment.splits == "train"),
    ):
        wanted, count = share * (drawn & allowed[:, part]).sum(), int(members.sum())
        if wanted < 4 or count >= min(wanted / 2, _USEFUL_SIZE):
            continue
        shortage = f"leaves {counted(count, 'image')} in {SPLITS[part]}, instead of {wanted:.0f}"
        if sizes.max() > max(min(wanted / 2, drawn.sum() / 8), 2):
            largest = listing[assignment.clusters == sizes.argmax()]
            names = named(largest.images.tolist())
            if largest.groups[0] and len(set(largest.groups)) == 1:
                raise UserError(
                    f"The group {str(largest.groups[0])!r} holds {names}. Keeping each group in "
                    f"one split {shortage}. Use smaller groups, or give the splits yourself."
                )
            raise UserError(
                f"{names} are near-duplicates, as the frames of a fixed camera are. Keeping them "
                f"in one split {shortage}. Add other scenes or, to test on scenes that training "
                f"has also seen, {_TO_SEPARATE}."
            )
        if moved.any():
            raise UserError(
                f"Moving images to the split of their group or duplicates {shortage}. "
                "To draw the splits afresh, change splitting.seed."
            )


def _allowed_parts(given: np.ndarray, n_parts: int) -> tuple[np.ndarray, list[str]]:
    """The (n, n_parts) parts where each image may go. A missing split is drawn from train."""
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


def _common(allowed: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """For each image, the parts that its whole cluster may go to."""
    common = np.ones_like(allowed)
    np.logical_and.at(common, clusters, allowed)
    return common[clusters]


def _splits_of_groups(listing: Listing) -> np.ndarray:
    """The given splits, where an image without one takes that of its group."""
    first: dict[str, int] = {}
    groups, splits = listing.groups.tolist(), listing.splits.tolist()
    for row in np.flatnonzero((listing.groups != "") & (listing.splits != "")).tolist():
        if splits[other := first.setdefault(groups[row], row)] != splits[row]:
            where = " and ".join(f"{listing.images[r]} is in {splits[r]}" for r in (other, row))
            raise UserError(
                f"The group {groups[row]!r} straddles the given splits: {where}. "
                "Put the whole group in one split, or leave its splits empty."
            )
    return np.array([splits[first.get(group, row)] for row, group in enumerate(groups)])


def _separate_copies(
    listing: Listing, allowed: np.ndarray, duplicates: np.ndarray, straddling: np.ndarray
) -> tuple[np.ndarray, np.ndarray, str]:
    """The rows to keep and their clusters, where duplicates straddle the given splits."""
    n = len(listing)
    if listing.protocol:
        names = listing.images[straddling].tolist()
        note = "The listed splits stand, though duplicates or near-duplicates straddle them"
        return np.ones(n, bool), np.arange(n), f"{note}: {some(names, 4)}."
    # Of each set of duplicates, those in the most held-out split stay.
    copies, first_part = components(n, [duplicates]), allowed.argmax(axis=1)
    target = np.full(n, TRAIN)
    np.minimum.at(target, copies, first_part)
    kept = _common(allowed, copies).any(axis=1) | allowed[np.arange(n), target[copies]]
    links = [equal_pairs(np.where(kept, key, "")) for key in (listing.groups, copies.astype(str))]
    clusters = components(n, links)
    names = named(listing.images[~kept].tolist())
    if kept[allowed[:, TRAIN]].sum() < allowed[:, TRAIN].sum() / 4:
        raise UserError(
            f"Most training images are near-duplicates of held-out ones, as the frames of a fixed "
            f"camera are: {names}. Give each scene to one split or, to keep them, {_TO_SEPARATE}."
        )
    note = f"Left out, as duplicates of held-out images: {names}. To keep them, {_TO_SEPARATE}."
    return kept, clusters, note


def _choose_parts(
    labels: np.ndarray,
    hashes: np.ndarray,
    clusters: np.ndarray,
    allowed: np.ndarray,
    before: np.ndarray,
    settings: SplitSettings,
) -> np.ndarray:
    by_content = np.argsort(hashes, kind="stable")
    _, first = np.unique(clusters[by_content], return_index=True)
    leaders, clusters = by_content[first], np.unique(clusters, return_inverse=True)[1]
    allowed = _common(allowed, clusters)
    valid = (before != UNPLACED) & allowed[np.arange(len(clusters)), before]
    # Where a new image joins two clusters, the one nearer to training keeps its place.
    placed = np.full(len(leaders), UNPLACED)
    np.maximum.at(placed, clusters[valid], before[valid])
    options = allowed[leaders]
    placed = np.where(options.sum(axis=1) == 1, options.argmax(axis=1), placed)
    if UNPLACED in placed:
        random_keys = [digest(settings.seed, content) for content in hashes[leaders].tolist()]
        placed = stratify(
            labels == POSITIVE, clusters, options, placed, settings.shares(), random_keys
        )
    return placed[clusters]


def _describe_method(
    settings: SplitSettings, allowed_when_drawn: np.ndarray, n_folds: int
) -> list[str]:
    drawn = f"with seed {settings.seed}, stratified by class"
    if allowed_when_drawn[:, TEST].any():
        test, val, train = settings.test_share, settings.val_share, settings.train_share
        how = f"Splits were drawn {drawn}: {train:.0%} train, {val:.0%} val, {test:.0%} test."
    elif len(allowed_when_drawn):
        share = settings.val_share / (1 - settings.test_share)
        how = f"The test split is as given. Val is {share:.0%} of the rest, drawn {drawn}."
    else:
        how = "The splits are as given."
    if n_folds > 1:
        return [how, f"Settings are chosen by {n_folds}-fold cross-validation on train and val."]
    return [how]


def stratify(
    positive: np.ndarray,
    clusters: np.ndarray,
    allowed: np.ndarray,
    placed: np.ndarray,
    shares: Sequence[float],
    random_keys: Sequence[str],
) -> np.ndarray:
    """Give each cluster a part, so that each part gets its share of every class.

    This is iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011). The clusters with
    the rarest class go first, each to the part that has least of that class for its share.

    Parameters
    ----------
    positive : (n_images, n_classes) bool
    clusters : (n_images,) the cluster of each image
    allowed : (n_clusters, n_parts) bool
    placed : (n_clusters,) the part that a cluster already has, or UNPLACED
    shares : (n_parts,) the parts' relative sizes
    random_keys : (n_clusters,) random keys that settle the order
    """
    # Images without any class count as one more class.
    rows, columns = np.nonzero(np.column_stack([positive, ~positive.any(axis=1)]))
    contents: list[Counter[int]] = [Counter() for _ in placed]
    for cluster, column in zip(clusters[rows].tolist(), columns.tolist(), strict=True):
        contents[cluster][column] += 1
    sizes = np.bincount(clusters).tolist()
    frequency = Counter(column for content in contents for column in content)
    remaining = frequency.copy()
    held = {column: [0] * len(shares) for column in frequency}
    totals = [0] * len(shares)
    rarest = [min(content, key=lambda c: (frequency[c], c)) for content in contents]
    parts = placed.tolist()

    def priority(cluster: int) -> tuple[bool, int, int, str]:
        return (
            parts[cluster] == UNPLACED,
            frequency[rarest[cluster]],
            -sizes[cluster],
            random_keys[cluster],
        )

    def choose(cluster: int) -> int:
        have, count = held[rarest[cluster]], contents[cluster][rarest[cluster]]
        options = [part for part, free in enumerate(allowed[cluster].tolist()) if free]
        lacking = [split for split, n in enumerate([*have[:TRAIN], sum(have[TRAIN:])]) if not n]
        if remaining[rarest[cluster]] <= len(lacking):  # These are its last chances.
            options = [part for part in options if min(part, TRAIN) in lacking] or options
        return min(
            reversed(options),
            key=lambda part: (
                (have[part] + count / 2) / shares[part],
                (totals[part] + sizes[cluster] / 2) / shares[part],
            ),
        )

    for cluster in sorted(range(len(parts)), key=priority):
        if parts[cluster] == UNPLACED:
            parts[cluster] = choose(cluster)
        totals[parts[cluster]] += sizes[cluster]
        for column, count in contents[cluster].items():
            held[column][parts[cluster]] += count
            remaining[column] -= 1
    return np.array(parts)
