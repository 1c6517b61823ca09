"""The windows that are scored: the likeliest of a fixed lattice, under a prior fitted to boxes.

A window is a horizontal and a vertical span of cells. Its prior is
p(width, height) · p(left | width) · p(top | height).
"""

import numpy as np

CELLS = 64
LENGTHS = np.array([2, 3, 4, 5, 7, 9, 12, 15, 19, 24, 30, 37, 45, 54, 64])
CANDIDATES = 32768
_STEPS_A_LENGTH = 5
_PSEUDO_COUNT = 0.5


def _starts(length: int) -> np.ndarray:
    steps = np.ceil((CELLS - length) / max(1, length / _STEPS_A_LENGTH))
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
