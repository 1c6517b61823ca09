"""Lowe's SIFT at random places and scales, as in the paper's section 4.1.

The descriptors are OpenCV's, to within rounding. An upright patch's weights are a product of one
for the row and one for the column, and all patches of an octave share its gradients, so they take
a third of OpenCV's time.
"""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Interval

from regionsvm.compiled import compiled
from regionsvm.features.dense_sift import CELLS, ORIENTATIONS, gradients, normalised
from regionsvm.features.patches import Patches, random_for

CAMERA_BLUR = 0.5  # what Lowe takes an image to have already
NARROWEST = 12  # a patch is read from the smallest octave in which it has this many pixels


@dataclass(frozen=True)
class Sift:
    """Upright SIFT patches at random places.

    Parameters
    ----------
    patches : int
        The number of patches per image.
    smallest, largest : float
        The patches' widths are log-uniform between these numbers of pixels.
    blur : float
        The deviation of the Gaussian that smooths each octave, in pixels.
    seed : int
        Together with the pixels, it decides the places and widths.
    """

    patches: Annotated[int, Interval(ge=1, le=200_000)] = 1000
    smallest: Annotated[float, Interval(ge=4, le=1000)] = 16
    largest: Annotated[float, Interval(ge=4, le=1000)] = 45
    blur: Annotated[float, Interval(gt=0, le=10)] = 0.7
    seed: int = 0

    def describe(self, image: np.ndarray) -> Patches:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        random = random_for(grey, self.seed)
        widths = self.smallest * (self.largest / self.smallest) ** random.random(self.patches)
        shape = np.array(grey.shape[::-1])
        margins = np.minimum(widths[:, None], shape) / 2
        centres = margins + random.random((self.patches, 2)) * (shape - 2 * margins)
        descriptors = sift_at(grey, centres - 0.5, widths, self.blur)
        return Patches((centres / shape).astype(np.float32), descriptors)


def sift_at(grey: np.ndarray, centres: np.ndarray, widths: np.ndarray, blur: float) -> np.ndarray:
    """`centres` are (x, y), with the first pixel at (0, 0)."""
    octaves = np.log2(widths / NARROWEST).astype(int).clip(0, int(np.log2(min(grey.shape))))
    histograms = np.empty((len(widths), CELLS, CELLS, ORIENTATIONS), np.float32)
    missing_blur = max(blur**2 - CAMERA_BLUR**2, 0.01) ** 0.5
    pixels = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), missing_blur)
    for octave in range(octaves.max() + 1):
        if octave:
            half = pixels.shape[1] // 2, pixels.shape[0] // 2
            pixels = cv2.GaussianBlur(pixels, (0, 0), 3**0.5 * blur)
            pixels = cv2.resize(pixels, half, interpolation=cv2.INTER_NEAREST)
        chosen = np.flatnonzero(octaves == octave)
        chosen = chosen[np.argsort(centres[chosen, 1])]  # neighbours find their rows in the cache
        places = np.rint(centres / 2**octave).astype(np.int64)
        cells = widths / (CELLS * 2**octave)
        _pool(_votes(*gradients(pixels)), places, cells, chosen, histograms)
    return normalised(histograms)


@compiled
def _votes(magnitudes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """(rows, columns × 8): each gradient shared between two orientations, and none at the rim."""
    rows, columns = magnitudes.shape
    votes = np.empty((rows, columns * ORIENTATIONS), np.float32)
    for y in range(rows):
        line = votes[y]
        for entry in range(len(line)):
            line[entry] = 0
        for x in range(1, columns - 1 if 0 < y < rows - 1 else 0):
            position = angles[y, x] * np.float32(ORIENTATIONS / (2 * np.pi))
            lower, first = np.uint32(position), np.uint32(x * ORIENTATIONS)
            upper_share = magnitudes[y, x] * (position - np.float32(lower))
            line[first + np.uint32(lower & 7)] = magnitudes[y, x] - upper_share
            line[first + np.uint32((lower + 1) & 7)] = upper_share
    return votes


@compiled
def _share_out(votes: np.ndarray, offset: float, cells: np.ndarray) -> None:
    """Add votes that lie `offset` cells from the centre to the two nearest cells, under the
    Gaussian window. `cells` has a border of one."""
    place, window = offset + (CELLS + 1) / 2, np.exp(np.float32(-2 * (offset / CELLS) ** 2))
    cell = np.uint64(place)
    upper = window * np.float32(place - cell)
    for entry in range(cells.shape[1]):
        cells[cell, entry] += (window - upper) * votes[entry]
    for entry in range(cells.shape[1]):
        cells[cell + np.uint64(1), entry] += upper * votes[entry]


@compiled
def _pool(
    votes: np.ndarray, places: np.ndarray, cells: np.ndarray, chosen: np.ndarray, out: np.ndarray
) -> None:
    """Sum each chosen patch's rows into bands, and then the bands' columns into cells."""
    rows, columns = len(votes), votes.shape[1] // ORIENTATIONS
    strip = np.empty(CELLS * ORIENTATIONS, np.float32)
    for n in chosen:
        x, y, reach = places[n, 0], places[n, 1], int(cells[n] * (CELLS + 0.999) / 2)
        left, right = max(x - reach, 0), min(x + reach + 1, columns)
        bands = np.zeros((CELLS + 2, max(right - left, 0) * ORIENTATIONS), np.float32)
        for row in range(max(y - reach, 0), min(y + reach + 1, rows)):
            _share_out(votes[row, left * ORIENTATIONS :], (row - y) / cells[n], bands)
        sums = np.zeros((CELLS + 2, CELLS * ORIENTATIONS), np.float32)
        for column in range(right - left):
            for band in range(CELLS):
                for o in range(ORIENTATIONS):
                    strip[band * ORIENTATIONS + o] = bands[band + 1, column * ORIENTATIONS + o]
            _share_out(strip, (left + column - x) / cells[n], sums)
        for band in range(CELLS):
            for cell in range(CELLS):
                for o in range(ORIENTATIONS):
                    out[n, band, cell, o] = sums[cell + 1, band * ORIENTATIONS + o]
