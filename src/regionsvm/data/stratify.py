"""Dealing images into parts so that each part gets its share of every class.

This is iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011) on units, the sets of
images that must stay together. Units are dealt rarest class first, and each goes to the part
that has least of that class for its share.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

TEST, VAL, TRAIN = 0, 1, 2  # every part from TRAIN on belongs to the training split
UNPLACED = -1


def deal(
    positive: np.ndarray,
    units: np.ndarray,
    allowed: np.ndarray,
    placed: np.ndarray,
    shares: Sequence[float],
    lots: Sequence[str],
) -> np.ndarray:
    """The part of each unit.

    Parameters
    ----------
    positive : (n_images, n_classes) bool
    units : (n_images,) the unit of each image
    allowed : (n_units, n_parts) bool
    placed : (n_units,) the part that a unit already has, or UNPLACED
    shares : (n_parts,) the parts' relative sizes
    lots : (n_units,) random keys that settle the order
    """
    # Images without any class are dealt as one more class.
    rows, columns = np.nonzero(np.column_stack([positive, ~positive.any(axis=1)]))
    contents: list[Counter[int]] = [Counter() for _ in placed]
    for unit, column in zip(units[rows].tolist(), columns.tolist(), strict=True):
        contents[unit][column] += 1
    sizes = np.bincount(units).tolist()
    frequency = Counter(column for content in contents for column in content)
    undealt = frequency.copy()
    held = {column: [0] * len(shares) for column in frequency}
    totals = [0] * len(shares)
    rarest = [min(content, key=lambda c: (frequency[c], c)) for content in contents]
    parts = placed.tolist()

    def turn(unit: int) -> tuple[bool, int, int, str]:
        return parts[unit] == UNPLACED, frequency[rarest[unit]], -sizes[unit], lots[unit]

    def choose(unit: int) -> int:
        have, count = held[rarest[unit]], contents[unit][rarest[unit]]
        options = [part for part, free in enumerate(allowed[unit].tolist()) if free]
        lacking = [split for split, n in enumerate([*have[:TRAIN], sum(have[TRAIN:])]) if not n]
        if undealt[rarest[unit]] <= len(lacking):  # the last chances to be in every split
            options = [part for part in options if min(part, TRAIN) in lacking] or options
        return min(
            reversed(options),
            key=lambda part: (
                (have[part] + count / 2) / shares[part],
                (totals[part] + sizes[unit] / 2) / shares[part],
            ),
        )

    for unit in sorted(range(len(parts)), key=turn):
        if parts[unit] == UNPLACED:
            parts[unit] = choose(unit)
        totals[parts[unit]] += sizes[unit]
        for column, count in contents[unit].items():
            held[column][parts[unit]] += count
            undealt[column] -= 1
    return np.array(parts)
