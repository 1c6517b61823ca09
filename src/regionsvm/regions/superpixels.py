"""SLIC superpixels (Achanta et al.), merged to an exact number."""

from dataclasses import dataclass

import cv2
import numpy as np

from regionsvm.errors import UserError
from regionsvm.regions.geometry import Partition
from regionsvm.regions.merging import merge, region_means
from regionsvm.regions.pictures import shrink, to_lab

# A label map is stored for every image, so it is kept small.
MAP_PIXELS = 160 * 120
MAX_SUPERPIXELS = 1000
# Coarser pieces would cross edges that merging cannot bring back.
_FEWEST_PIECES = 50
_COMPACTNESS = 15.0
_ITERATIONS = 5


@dataclass(frozen=True)
class Superpixels:
    """Exactly `count` connected regions, or one a pixel if the image has fewer pixels."""

    count: int = 50

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_SUPERPIXELS:
            raise UserError(f"superpixels: count must be 1 to {MAX_SUPERPIXELS}, not {self.count}")

    def divide(self, image: np.ndarray) -> Partition:
        lab = to_lab(shrink(image, MAP_PIXELS))
        pieces = slic(lab, max(self.count, _FEWEST_PIECES))
        return merge(pieces, region_means(pieces, lab), self.count)


def slic(lab: np.ndarray, at_least: int) -> Partition:
    """Connected superpixels: somewhat more than `at_least`, or else single pixels."""
    height, width = lab.shape[:2]
    # SLIC loses some of its seeds, and OpenCV's crashes on a spacing wider than the image.
    widest = min(int((height * width / (1.3 * at_least)) ** 0.5), height, width)
    for spacing in range(widest, 1, -1):
        finder = cv2.ximgproc.createSuperpixelSLIC(lab, cv2.ximgproc.SLIC, spacing, _COMPACTNESS)
        finder.iterate(_ITERATIONS)
        finder.enforceLabelConnectivity(25)
        labels = finder.getLabels()
        if labels.max() + 1 >= at_least:
            return Partition(labels.astype(np.int16))
    return Partition(np.arange(height * width, dtype=np.int16).reshape(height, width))
