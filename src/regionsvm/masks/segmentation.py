"""Which class each pixel of an image shows, and the connected pieces of each class."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from regionsvm.regions.geometry import Geometry, Partition

_STRIP_VALUES = 1 << 18  # Maps are enlarged a strip at a time, which stays in the CPU's cache.
_LONGEST_TRACED_SIDE = 4096


@dataclass(frozen=True)
class Piece:
    """Pixels of one class that touch at an edge or a corner.

    Attributes
    ----------
    class_number : int
        Counted from 0, so that its pixels have the label `1 + class_number`.
    score : float
        The mean strength of that class in the piece. `detection_score` ranks it among images.
    box : (left, top, right, bottom) int
        In pixels, with right and bottom just outside the piece.
    area : int
        The number of pixels.
    outline : list of (n, 2) int arrays
        Polygons of (x, y) along the pixels' edges, as a rule only one. A hole is joined to its
        polygon by a cut of no width, because COCO's polygons can have no holes.
    """

    class_number: int
    score: float
    box: tuple[int, int, int, int]
    area: int
    outline: list[np.ndarray]


@dataclass(frozen=True)
class Segmentation:
    """Maps that are stretched over the image, at any resolution. At a pixel the highest wins.

    Attributes
    ----------
    classes : (k,) int
        The numbers of the classes that may be painted.
    maps : (1 + k, height, width) float32
        The strength of ground and then of each of those classes, from about 0 to about 1.
    sharp : bool
        Whether the maps are stretched without interpolation, which keeps regions' corners.
    """

    classes: np.ndarray
    maps: np.ndarray
    sharp: bool = False

    def labels(self, height: int, width: int) -> np.ndarray:
        """(height, width) uint16: 0 for ground, and otherwise 1 + the class's number."""
        labels = np.zeros((height, width), np.uint16)
        if len(self.classes):
            for rows, (highest, *strengths) in self._strips(self.maps, height, width):
                for number, strength in zip(self.classes.tolist(), strengths, strict=True):
                    labels[rows][strength > highest] = 1 + number
                    np.maximum(highest, strength, out=highest)
        return labels

    def strength(self, class_number: int, height: int, width: int) -> np.ndarray:
        """(height, width) float32: the map of one of `classes`."""
        strips = self._strips(self._map_of(class_number), height, width)
        return np.vstack([strip[0] for _, strip in strips])

    def pieces(self, height: int, width: int) -> list[Piece]:
        """The connected pieces of `labels(height, width)`, the largest first."""
        labels = self.labels(height, width)
        pieces = [piece for k in self.classes.tolist() for piece in self._pieces_of(k, labels)]
        return sorted(pieces, key=lambda piece: -piece.area)

    def _pieces_of(self, class_number: int, labels: np.ndarray) -> Iterator[Piece]:
        count, owners, stats, _ = cv2.connectedComponentsWithStats(
            (labels == 1 + class_number).view(np.uint8)
        )
        totals = np.zeros(count)
        for rows, strip in self._strips(self._map_of(class_number), *labels.shape):
            totals += np.bincount(owners[rows].ravel(), strip.ravel(), count)
        # Outlines may be a pixel out, so that a staircase becomes one line.
        tolerance = max(1.0, max(labels.shape) / 2000)
        for piece, (left, top, width, height, area) in enumerate(stats[1:].tolist(), 1):
            right, bottom = left + width, top + height
            polygons = _trace(owners[top:bottom, left:right] == piece, tolerance)
            outline = [np.add(polygon, (left, top)) for polygon in polygons]
            score = float(totals[piece] / area)
            yield Piece(class_number, score, (left, top, right, bottom), area, outline)

    def _map_of(self, class_number: int) -> np.ndarray:
        return self.maps[1 + self.classes.tolist().index(class_number), None]

    def _strips(
        self, maps: np.ndarray, height: int, width: int
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The maps at a new size, as a few rows at a time: (n_maps, n_rows, width)."""
        _, old_height, old_width = maps.shape
        y = (np.arange(height) + 0.5) / height * old_height
        columns = ((np.arange(width) + 0.5) / width * old_width).astype(np.intp)
        step = max(1, _STRIP_VALUES // (len(maps) * width))
        for start in range(0, height, step):
            rows = slice(start, start + step)
            if self.sharp:
                yield rows, maps[:, y[rows].astype(np.intp)].take(columns, axis=2)
                continue
            weight, above = np.modf(np.clip(y[rows] - 0.5, 0, old_height - 1))
            pairs = np.minimum([above, above + 1], old_height - 1).astype(np.intp)
            upper, lower = maps[:, pairs[0]], maps[:, pairs[1]]
            narrow = upper + (lower - upper) * weight[:, None].astype(np.float32)
            yield rows, np.stack([cv2.resize(strip, (width, len(strip))) for strip in narrow])


def from_regions(
    geometry: Geometry,
    figure: np.ndarray,
    evidence: np.ndarray,
    present: np.ndarray,
    canvas: tuple[int, ...] = (600, 600),
) -> Segmentation:
    """The regions that a model takes for each present class. Shared ones go by their evidence.

    `figure` and `evidence` are one image's (n_regions, n_classes), and `present` is (n_classes,).
    Windows have no resolution of their own, and are painted at the height and width of `canvas`.
    """
    classes = np.flatnonzero(present)
    scale = np.abs(evidence[:, classes]).max(initial=0) or 1
    # Ground has ½ everywhere. A class has more than that in its figure, and less outside it.
    strengths = np.where(figure[:, classes], 0.75, 0.25) + np.tanh(evidence[:, classes] / scale) / 4
    shape = geometry.array.shape if isinstance(geometry, Partition) else canvas
    maps = [np.full(shape, 0.5), *(geometry.paint(values, *shape) for values in strengths.T)]
    return Segmentation(classes, np.array(maps, np.float32), sharp=True)


def detection_score(strength: float, margin: float) -> float:
    """A score from 0 to 1 that ranks the pieces of one class across images.

    `strength` is a piece's `score`, and `margin` is its class's score for the whole image, less
    the class's threshold.
    """
    return min(max(strength, 0.0), 1.0) * (1 + math.tanh(margin)) / 2


def _trace(mask: np.ndarray, tolerance: float) -> Iterator[np.ndarray]:
    # OpenCV traces through pixels' centres. At twice the size, those round to pixels' corners.
    size = np.array(mask.shape[::-1])
    canvas = np.minimum(2 * size, _LONGEST_TRACED_SIDE)
    doubled = cv2.resize(mask * np.uint8(255), canvas.tolist(), interpolation=cv2.INTER_AREA)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [_simplified(np.rint((c[:, 0] + 0.5) * size / canvas), tolerance) for c in contours]
    parents = hierarchy[0, :, 3]
    for outer in np.flatnonzero(parents < 0):
        yield _with_holes(rings[outer], [rings[n] for n in np.flatnonzero(parents == outer)])


def _simplified(ring: np.ndarray, tolerance: float) -> np.ndarray:
    ring = ring.astype(np.int32)
    tolerance = min(tolerance, cv2.arcLength(ring, closed=True) / 200)
    simple = cv2.approxPolyDP(ring, tolerance, closed=True)[:, 0]
    return simple if len(simple) >= 3 else ring


def _with_holes(polygon: np.ndarray, holes: list[np.ndarray]) -> np.ndarray:
    for hole in holes:
        nearest = np.abs(polygon - hole[0]).sum(axis=1).argmin()
        polygon = np.vstack([polygon[: nearest + 1], hole, hole[:1], polygon[nearest:]])
    return polygon
