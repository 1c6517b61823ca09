"""The windows that are scored, and the choice among them.

The candidates are the likeliest windows of a fixed lattice. A window is a horizontal and a vertical
span of cells, and its prior is p(width, height) · p(left | width) · p(top | height).

Non-maximum suppression pools votes. Each box has some votes. The window that overlaps the most
votes is kept, the boxes that it overlaps are suppressed, and so on. Where votes are chances of
being an object's box, this is the greedy way to cover the most objects.
"""

from typing import NamedTuple

import numpy as np

from regionsvm.compiled import compiled

CELLS = 64
LENGTHS = np.array([2, 3, 4, 5, 7, 9, 12, 15, 19, 24, 30, 37, 45, 54, 64])
CANDIDATES = 32768
_STEPS_PER_LENGTH = 5
_PSEUDO_COUNT = 0.5
_BLOCK = 128


def _starts(length: int) -> np.ndarray:
    steps = np.ceil((CELLS - length) / max(1, length / _STEPS_PER_LENGTH))
    return np.rint(np.linspace(0, CELLS - length, int(steps) + 1))


SPANS = np.array([(s, s + length) for length in LENGTHS for s in _starts(length)], np.int32)
_LENGTH_OF_SPAN = np.searchsorted(LENGTHS, SPANS[:, 1] - SPANS[:, 0])


def lattice() -> np.ndarray:
    """Every window, as int32 (left, top, right, bottom) in cells."""
    across, down = np.divmod(np.arange(len(SPANS) ** 2), len(SPANS))
    return np.stack([SPANS[across], SPANS[down]], axis=2).reshape(-1, 4)


def with_mirror_images(corners: np.ndarray) -> np.ndarray:
    """Boxes in fractions, followed by their left-right reflections."""
    return np.vstack([corners, corners[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0)])


def fit_prior(corners: np.ndarray) -> dict[str, list]:
    """Count the sizes and spans of boxes that are given in fractions."""
    cells = with_mirror_images(corners) * CELLS
    across, down = _nearest_spans(cells[:, ::2]), _nearest_spans(cells[:, 1::2])
    sizes = np.zeros((len(LENGTHS), len(LENGTHS)), int)
    np.add.at(sizes, (_LENGTH_OF_SPAN[across], _LENGTH_OF_SPAN[down]), 1)
    return {
        "sizes": sizes.tolist(),
        "across": np.bincount(across, minlength=len(SPANS)).tolist(),
        "down": np.bincount(down, minlength=len(SPANS)).tolist(),
    }


def candidates(prior: dict[str, list]) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest windows in cells, and their prior probabilities."""
    sizes = np.array(prior["sizes"]) + _PSEUDO_COUNT
    chances = (sizes / sizes.sum())[np.ix_(_LENGTH_OF_SPAN, _LENGTH_OF_SPAN)]
    chances *= np.outer(_given_length(prior["across"]), _given_length(prior["down"]))
    kept = np.sort(np.argsort(-chances.ravel(), kind="stable")[:CANDIDATES])
    return lattice()[kept], chances.ravel()[kept]


def _nearest_spans(spans: np.ndarray) -> np.ndarray:
    starts, ends = spans[:, :1], spans[:, 1:]
    shared = np.minimum(ends, SPANS[:, 1]) - np.maximum(starts, SPANS[:, 0])
    hull = np.maximum(ends, SPANS[:, 1]) - np.minimum(starts, SPANS[:, 0])
    return (shared / hull).argmax(axis=1)


def _given_length(counts: list[int]) -> np.ndarray:
    smoothed = np.array(counts) + _PSEUDO_COUNT
    return smoothed / np.bincount(_LENGTH_OF_SPAN, smoothed)[_LENGTH_OF_SPAN]


class Overlaps(NamedTuple):
    """Window `i` overlaps the boxes `indices[offsets[i] : offsets[i + 1]]`."""

    offsets: np.ndarray
    indices: np.ndarray


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n_first, n_second) intersections over unions."""
    left, top, right, bottom = first.T[:, :, None]
    width = np.minimum(right, second[:, 2]) - np.maximum(left, second[:, 0])
    height = np.minimum(bottom, second[:, 3]) - np.maximum(top, second[:, 1])
    shared = width.clip(0) * height.clip(0)
    return shared / (areas(first)[:, None] + areas(second) - shared)


def overlaps(windows: np.ndarray, boxes: np.ndarray, threshold: float) -> Overlaps:
    """The pairs whose IoU is `threshold` or more, without the matrix of all pairs."""
    windows, boxes = windows.astype(float), boxes.astype(float)
    # Only boxes of a similar area can reach the threshold.
    order = np.argsort(areas(boxes), kind="stable")
    bounds = np.outer(areas(windows), [0.999 * threshold, 1.001 / threshold])
    ranges = np.searchsorted(areas(boxes)[order], bounds)
    sides = np.ascontiguousarray(boxes[order].T)
    offsets, found = _overlaps(windows, sides, ranges, threshold)
    return Overlaps(offsets, order.astype(np.uint32)[found])


def suppress(votes: np.ndarray, boxes_of: Overlaps, windows_of: Overlaps, count: int) -> np.ndarray:
    """Indices of `count` different windows, the best first. Ties go to the earlier window.

    `votes` are whole numbers, one per box, whose sum fits int32. `windows_of` is the transpose of
    `boxes_of`.
    """
    count = min(count, len(boxes_of.offsets) - 1)
    return _suppress(votes.astype(np.int32), *boxes_of, *windows_of, np.empty(count, np.intp))


@compiled
def _overlaps(
    windows: np.ndarray, sides: np.ndarray, ranges: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(windows) + 1, np.int64)
    hits = np.empty(sides.shape[1], np.bool_)
    found = []
    for i in range(len(windows)):
        left, top, right, bottom = windows[i, 0], windows[i, 1], windows[i, 2], windows[i, 3]
        first, last = ranges[i, 0], ranges[i, 1]
        lefts, tops = sides[0][first:last], sides[1][first:last]
        rights, bottoms = sides[2][first:last], sides[3][first:last]
        for j in range(last - first):
            width = max(0.0, min(right, rights[j]) - max(left, lefts[j]))
            shared = width * (min(bottom, bottoms[j]) - max(top, tops[j]))
            both = (right - left) * (bottom - top) + (rights[j] - lefts[j]) * (bottoms[j] - tops[j])
            hits[j] = shared / (both - shared) >= threshold
        for j in range(last - first):
            if hits[j]:
                found.append(np.uint32(first + j))
        offsets[i + 1] = len(found)
    return offsets, np.array(found)


@compiled
def _suppress(
    votes: np.ndarray,
    box_offsets: np.ndarray,
    boxes: np.ndarray,
    window_offsets: np.ndarray,
    windows: np.ndarray,
    kept: np.ndarray,
) -> np.ndarray:
    pooled = np.empty(len(box_offsets) - 1, np.int32)
    for window in range(len(pooled)):
        total = 0
        for box in boxes[box_offsets[window] : box_offsets[window + 1]]:
            total += votes[box]
        pooled[window] = total
    bounds = np.full(-(-len(pooled) // _BLOCK), 2**31 - 1, np.int32)
    for rank in range(len(kept)):
        best = _argmax_of_falling(pooled, bounds)
        kept[rank] = best
        for box in boxes[box_offsets[best] : box_offsets[best + 1]]:
            lost, votes[box] = votes[box], 0
            if lost:
                for window in windows[window_offsets[box] : window_offsets[box + 1]]:
                    pooled[window] -= lost
        pooled[best] = -1
    return kept


@compiled
def _argmax_of_falling(values: np.ndarray, bounds: np.ndarray) -> int:
    """Values only fall, so a block's last maximum bounds it, and most blocks are not searched."""
    while True:
        block = _argmax(bounds)
        best = block * _BLOCK + _argmax(values[block * _BLOCK : (block + 1) * _BLOCK])
        if values[best] == bounds[block]:
            return best
        bounds[block] = values[best]


@compiled
def _argmax(values: np.ndarray) -> int:
    # Two plain passes beat one that tracks the index, which is not vectorised.
    most = values[0]
    for i in range(len(values)):
        most = max(most, values[i])
    first = 0
    while values[first] != most:
        first += 1
    return first
