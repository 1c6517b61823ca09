"""The weights of the region graph: p(xᵢ, xⱼ) of the paper's section 4.1."""

import cv2
import numpy as np

from regionsvm.regions.geometry import Geometry, lattice

SIDE, BINS = 60, 12  # colours are read from a 60×60 thumbnail, into 12 bins a channel
_POINTS = lattice(SIDE, SIDE)
_LOW, _HIGH = np.array([[0, -60, -60], [100, 90, 90]], np.float32)


def colour_graph(image: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Edges between neighbours, weighted 1 / (1 + ‖hᵢ − hⱼ‖) by their LUV histograms."""
    thumbnail = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_LINEAR)
    luv = cv2.cvtColor(thumbnail.astype(np.float32) / 255, cv2.COLOR_RGB2Luv).reshape(-1, 3).T
    bins = ((luv - _LOW[:, None]) * (BINS / (_HIGH - _LOW))[:, None]).astype(int).clip(0, BINS - 1)
    regions, pixels = geometry.members(_POINTS)
    counts = np.hstack(
        [
            np.bincount(regions * BINS + channel[pixels], None, len(geometry) * BINS).reshape(
                -1, BINS
            )
            for channel in bins
        ]
    )
    histograms = counts / np.maximum(counts[:, :BINS].sum(axis=1, keepdims=True), 1)
    edges = geometry.neighbours()
    distances = np.linalg.norm(histograms[edges[:, 0]] - histograms[edges[:, 1]], axis=1)
    return edges.astype(np.int32), (1 / (1 + distances)).astype(np.float32)
