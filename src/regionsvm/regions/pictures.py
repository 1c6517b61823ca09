"""What regions take from an image's pixels: small Lab pictures, and the weights of their graph."""

from typing import Any

import cv2
import numpy as np

from regionsvm.errors import UserError
from regionsvm.regions.geometry import Geometry, lattice

SIDE, BINS = 60, 12  # colours are read from a 60×60 thumbnail, into 12 bins per channel
_POINTS = lattice(SIDE, SIDE)
_LOW, _HIGH = np.array([[0, -60, -60], [100, 90, 90]], np.float32)


def require_contrib() -> None:
    """All OpenCV wheels install into one folder, so a plain one can overwrite the one we need."""
    if not hasattr(getattr(cv2, "ximgproc", None), "createSuperpixelSLIC"):
        raise UserError(
            "This OpenCV lacks the contrib modules. Usually another package has installed plain "
            "OpenCV over them. To repair it, run:\n"
            "    pip uninstall -y opencv-python opencv-python-headless\n"
            "    pip install --force-reinstall --no-deps opencv-contrib-python-headless"
        )


class NeedsContrib:
    """A base for parts that use OpenCV's contrib modules, which checks for them before any job."""

    def pinned(self) -> dict[str, Any]:
        require_contrib()
        return {}


def shrink(image: np.ndarray, pixels: int) -> np.ndarray:
    """Scale an image down to about `pixels` pixels. Smaller ones stay as they are."""
    height, width = image.shape[:2]
    scale = min(1.0, (pixels / (height * width)) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def to_lab(image: np.ndarray) -> np.ndarray:
    """CIE Lab in its own units (L from 0 to 100), float32."""
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def colour_graph(image: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Edges between neighbours, and their weights p(xᵢ, xⱼ) from the paper's section 4.1.

    A weight is 1 / (1 + ‖hᵢ − hⱼ‖), where h is a region's LUV histogram.
    """
    thumbnail = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR)
    luv = cv2.cvtColor(thumbnail.astype(np.float32) / 255, cv2.COLOR_RGB2Luv).reshape(-1, 3).T
    bins = ((luv - _LOW[:, None]) * (BINS / (_HIGH - _LOW))[:, None]).astype(int).clip(0, BINS - 1)
    regions, pixels = geometry.members(_POINTS)
    places = (3 * regions + np.arange(3)[:, None]) * BINS + bins[:, pixels]
    counts = np.bincount(places.ravel(), None, len(geometry) * 3 * BINS).reshape(-1, 3 * BINS)
    histograms = counts / np.maximum(counts[:, :BINS].sum(axis=1, keepdims=True), 1)
    edges = geometry.neighbours()
    distances = np.linalg.norm(histograms[edges[:, 0]] - histograms[edges[:, 1]], axis=1)
    return edges.astype(np.int32), (1 / (1 + distances)).astype(np.float32)
