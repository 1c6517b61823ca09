"""What one image says about which of its parts belong together: like tokens, and edges."""

import cv2
import numpy as np

_SHARPNESS = np.float32(10)  # affinity falls by a factor of e for each 0.1 of cosine
_EDGE = 8  # a step of this many grey levels weakens the filter by a factor of e


def affinities(tokens: np.ndarray) -> np.ndarray:
    """(n, n) from (n, d) centred tokens: 1 for equal directions, and near 0 for unlike ones."""
    unit = tokens / np.maximum(np.linalg.norm(tokens, axis=1, keepdims=True), 1e-6)
    exponents = unit @ (_SHARPNESS * unit.T) - _SHARPNESS
    return np.exp(exponents, out=exponents)


def diffuse(affinity: np.ndarray, values: np.ndarray, steps: int) -> np.ndarray:
    """Replace each token's values (k, n) by their mean over the tokens that are like it."""
    degrees = affinity.sum(axis=0)
    for _ in range(steps):
        values = values @ affinity / degrees
    return values


def normalised_cuts(affinity: np.ndarray, figures: np.ndarray) -> np.ndarray:
    """How much affinity each of the figures (k, n) bool severs (Shi and Malik, 2000)."""
    inside = figures.astype(np.float32)
    reach = inside @ affinity
    severed, volume = (reach * ~figures).sum(axis=1), reach.sum(axis=1)
    rest = affinity.sum() - volume
    return severed / np.maximum(volume, 1e-6) + severed / np.maximum(rest, 1e-6)


def snap(image: np.ndarray, maps: np.ndarray, cell: int, reach: float) -> np.ndarray:
    """Enlarge maps (k, rows, columns) `cell` times, and smooth them except across edges.

    This is the fast global smoother of Min and others (2014). Where the image is flat, it spreads
    a value over about `reach` tokens.
    """
    size = (cell * maps.shape[2], cell * maps.shape[1])
    guide = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    smoother = cv2.ximgproc.createFastGlobalSmootherFilter(guide, (reach * cell) ** 2, _EDGE)
    large = (cv2.resize(values, size, interpolation=cv2.INTER_CUBIC) for values in maps)
    return np.stack([smoother.filter(values) for values in large])
