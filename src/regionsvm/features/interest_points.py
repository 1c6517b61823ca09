"""Descriptors at detected interest points: SURF, and KAZE where its patent is a concern."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Ge, Interval

from regionsvm.features.patches import Patches
from regionsvm.regions.pictures import NeedsContrib, require_contrib

_DIMENSIONS = 64
# Neither detector has room for its smallest descriptor in a narrower image.
_NARROWEST = 16


@dataclass(frozen=True)
class _InterestPoints:
    max_points: Annotated[int, Interval(ge=1, le=200_000)] = 1000

    def describe(self, image: np.ndarray) -> Patches:
        """Unit-length float32 descriptors of the strongest points, the strongest first."""
        height, width = image.shape[:2]
        if min(height, width) < _NARROWEST:
            return Patches(np.zeros((0, 2), np.float32), np.zeros((0, _DIMENSIONS), np.float32))
        pixels, descriptors = self._find(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
        points = (pixels + 0.5) / (width, height)
        return Patches(points.astype(np.float32), descriptors.astype(np.float32))

    def _find(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, 2) pixel positions as (x, y), and (n, 64) descriptors."""
        raise NotImplementedError


@dataclass(frozen=True)
class Surf(_InterestPoints):
    """SURF (Bay et al., 2008). Points too near the border for their descriptor are dropped.

    Parameters
    ----------
    max_points : int
        Only this many of the strongest points are kept.
    threshold : float
        The weakest response of the detector that counts as a point.
    """

    threshold: Annotated[float, Ge(0)] = 0.1

    def _find(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from mahotas.features.surf import surf

        # The columns are y, x, scale, score, sign of the Laplacian, angle, then the descriptor.
        found = surf(
            grey, nr_octaves=3, nr_scales=4, threshold=self.threshold, max_points=self.max_points
        )
        return found[:, [1, 0]], found[:, -_DIMENSIONS:]


@dataclass(frozen=True)
class Kaze(_InterestPoints, NeedsContrib):
    """Upright KAZE (Alcantarilla et al., 2012).

    Parameters
    ----------
    max_points : int
        Only this many of the strongest points are kept.
    threshold : float
        The weakest response of the detector that counts as a point.
    """

    threshold: Annotated[float, Ge(0)] = 1e-4

    def _find(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        require_contrib()
        kaze = cv2.xfeatures2d.KAZE.create(
            upright=True, threshold=self.threshold, nOctaves=3, nOctaveLayers=2
        )
        # Detecting and describing in separate calls would build the scale space twice.
        points, descriptors = kaze.detectAndCompute(grey, None)
        if not points:
            return np.zeros((0, 2)), np.zeros((0, _DIMENSIONS))
        strongest = np.argsort([-p.response for p in points], kind="stable")[: self.max_points]
        return np.array([p.pt for p in points])[strongest], descriptors[strongest]
