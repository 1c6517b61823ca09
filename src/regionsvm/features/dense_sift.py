"""SIFT on a lattice, read from orientation maps that all patches of one scale share.

At each scale the image is resized so that a SIFT cell is four pixels wide. Every pixel votes once
into the map of cells, and a descriptor is then a 4×4 window of that map. Lowe's Gaussian window
has one value per cell, which is the approximation that VLFeat calls a flat window.
"""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Ge, Interval

from regionsvm.compiled import compiled
from regionsvm.features.patches import Patches, random_for

CELL, CELLS, ORIENTATIONS = 4, 4, 8
LENGTH = CELLS * CELLS * ORIENTATIONS
_FALL_OFF = np.exp(-((np.arange(CELLS) - 1.5) ** 2) / 8)
_WINDOW = np.outer(_FALL_OFF, _FALL_OFF).repeat(ORIENTATIONS).astype(np.float32)


@dataclass(frozen=True)
class DenseSift:
    """SIFT patches that lie a quarter of their width apart.

    Descriptors are whole numbers of norm 512, in OpenCV's layout.

    Parameters
    ----------
    patches : int
        An image with more patches than this keeps a random subset.
    smallest : float
        The width of the smallest patches, in pixels.
    scales : int
        The number of widths. Each is √2 times the one before.
    blur : float
        The deviation of the Gaussian that smooths each scale, in its own pixels.
    root : bool
        Whether to take square roots, as RootSIFT does.
    flat : float
        A patch whose mean gradient is under this many grey levels becomes zero.
    seed : int
        Together with the pixels, it decides the subset.
    """

    patches: Annotated[int, Interval(ge=1, le=200_000)] = 8000
    smallest: Annotated[float, Interval(ge=8, le=1000)] = 16
    scales: Annotated[int, Interval(ge=1, le=12)] = 4
    blur: Annotated[float, Interval(ge=0, le=10)] = 0.6
    root: bool = True
    flat: Annotated[float, Ge(0)] = 0.5
    seed: int = 0

    def describe(self, image: np.ndarray) -> Patches:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        widths = self.smallest * 2 ** (np.arange(self.scales) / 2)
        maps = [orientation_map(grey, width, self.blur) for width in widths]
        counts = [(cells.shape[0] - CELLS + 1) * (cells.shape[1] - CELLS + 1) for cells in maps]
        kept = np.zeros(sum(counts), bool)
        random = random_for(grey, self.seed)
        kept[random.choice(len(kept), min(self.patches, len(kept)), False, shuffle=False)] = True
        points = np.empty((kept.sum(), 2), np.float32)
        descriptors = np.empty((len(points), LENGTH), np.float32)
        floor = self.flat * CELL**2 * float(_WINDOW.sum()) / ORIENTATIONS
        done = 0
        for cells, chosen in zip(maps, np.split(kept, np.cumsum(counts)[:-1]), strict=True):
            places = np.flatnonzero(chosen)
            _read(cells, places, _WINDOW, floor, self.root, points[done:], descriptors[done:])
            done += len(places)
        return Patches(points, descriptors)


def orientation_map(grey: np.ndarray, width: float, blur: float) -> np.ndarray:
    """(rows, columns, 8) gradient histograms of the cells of patches `width` pixels wide."""
    rows, columns = (max(CELLS, round(side * CELLS / width)) for side in grey.shape)
    pixels: np.ndarray = grey.astype(np.float32)
    pixels = cv2.resize(pixels, (columns * CELL, rows * CELL), interpolation=cv2.INTER_AREA)
    if blur:
        pixels = cv2.GaussianBlur(pixels, (0, 0), blur)
    cells = np.zeros((rows + 2, ORIENTATIONS, columns), np.float32)
    _vote(*gradients(pixels), cells)
    return np.ascontiguousarray(cells[1:-1].transpose(0, 2, 1))


def gradients(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Magnitudes, and angles anticlockwise from the right."""
    right = cv2.Sobel(pixels, cv2.CV_32F, 1, 0, ksize=1, scale=0.5)
    up = cv2.Sobel(pixels, cv2.CV_32F, 0, 1, ksize=1, scale=-0.5)
    return cv2.cartToPolar(right, up)


def normalised(histograms: np.ndarray) -> np.ndarray:
    """Descriptors from (n, 4, 4, 8) histograms, read as one map of patches in a column."""
    count, cells = len(histograms), histograms.reshape(-1, CELLS, ORIENTATIONS)
    points, descriptors = np.empty((count, 2), np.float32), np.empty((count, LENGTH), np.float32)
    _read(cells, np.arange(count) * CELLS, np.ones_like(_WINDOW), 0.0, False, points, descriptors)
    return descriptors


@compiled
def _vote(magnitudes: np.ndarray, angles: np.ndarray, cells: np.ndarray) -> None:
    """Share each gradient between two orientations and four cells.

    `cells` is (rows + 2, 8, columns). Taking one orientation at a time lets every loop vectorise.
    """
    one, width = np.float32(1), magnitudes.shape[1]
    lowers, votes = np.zeros(width + CELL, np.int32), np.zeros(width + CELL, np.float32)
    lower_shares, upper_shares = np.zeros_like(votes), np.zeros_like(votes)
    for y in range(len(magnitudes)):
        for x in range(width):
            position = angles[y, x] * np.float32(ORIENTATIONS / (2 * np.pi))
            lower = np.int32(position)
            upper_share = magnitudes[y, x] * (position - np.float32(lower))
            lowers[x + CELL // 2] = lower & 7
            upper_shares[x + CELL // 2] = upper_share
            lower_shares[x + CELL // 2] = magnitudes[y, x] - upper_share
        place = np.float32((y + 0.5) / CELL + 0.5)
        row = np.uint64(place)
        share = place - np.float32(row)
        for o in range(ORIENTATIONS):
            own, previous = np.int32(o), np.int32((o - 1) & 7)
            for x in range(len(votes)):
                lower_share, upper_share = lower_shares[x], upper_shares[x]
                vote = upper_share if lowers[x] == previous else np.float32(0)
                votes[x] = lower_share if lowers[x] == own else vote
            for column in range(width // CELL):
                x = column * CELL
                line = (
                    np.float32(0.125) * (votes[x] + votes[x + 7])
                    + np.float32(0.375) * (votes[x + 1] + votes[x + 6])
                    + np.float32(0.625) * (votes[x + 2] + votes[x + 5])
                    + np.float32(0.875) * (votes[x + 3] + votes[x + 4])
                )
                cells[row, o, column] += (one - share) * line
                cells[row + np.uint64(1), o, column] += share * line


@compiled
def _read(
    cells: np.ndarray,
    places: np.ndarray,
    window: np.ndarray,
    floor: float,
    root: bool,
    points: np.ndarray,
    descriptors: np.ndarray,
) -> None:
    """Cut out the descriptors at `places`, and normalise, clip and normalise again as Lowe does."""
    rows, columns = cells.shape[:2]
    flat, run = cells.ravel(), CELLS * ORIENTATIONS
    out = np.empty(LENGTH, np.float32)
    for n in range(len(places)):
        top, left = divmod(places[n], columns - CELLS + 1)
        points[n, 0], points[n, 1] = (left + CELLS / 2) / columns, (top + CELLS / 2) / rows
        for row in range(CELLS):
            first = np.uint64(((top + row) * columns + left) * ORIENTATIONS)
            for k in range(run):
                out[row * run + k] = flat[first + np.uint64(k)]
        total = squares = np.float32(0)
        for k in range(len(window)):
            out[k] *= window[k]
            total += out[k]
            squares += out[k] * out[k]
        ceiling, norm = np.float32(0.2) * np.sqrt(squares), np.float32(0)
        for k in range(len(window)):
            value = out[k] if out[k] < ceiling else ceiling
            out[k] = np.sqrt(value) if root else value
            norm += out[k] * out[k]
        scale = np.float32(512) / np.sqrt(norm) if total > floor else np.float32(0)
        for k in range(len(window)):
            descriptors[n, k] = np.rint(out[k] * scale)
