"""What one image says about which of its parts belong together: like tokens, and edges."""

import cv2
import numpy as np

from regionsvm.regions.pictures import require_contrib

_SHARPNESS = np.float32(10)  # affinity falls by a factor of e for each 0.1 of cosine
_EDGE = 4  # a step of this size in 8-bit Lab weakens the filter by a factor of e
_LEVELS = np.linspace(0.15, 0.7, 12, dtype=np.float32)


def affinities(tokens: np.ndarray) -> np.ndarray:
    """(n, n) from (n, d) centred tokens: 1 for equal directions, and near 0 for unlike ones."""
    unit = tokens / np.maximum(np.linalg.norm(tokens, axis=1, keepdims=True), 1e-6)
    exponents = unit @ (_SHARPNESS * unit.T) - _SHARPNESS
    return np.exp(exponents, out=exponents)


def diffuse(affinity: np.ndarray, maps: np.ndarray, steps: int) -> np.ndarray:
    """Replace each token's values (k, n) by their mean over the tokens that are like it."""
    degrees = affinity.sum(axis=0)
    for _ in range(steps):
        maps = maps @ affinity / degrees
    return maps


def cut_costs(affinity: np.ndarray, figures: np.ndarray) -> np.ndarray:
    """The logarithm of what it costs to cut out each of the figures (k, n) bool.

    The normalised cut (Shi and Malik, 2000) is like a perimeter divided by an area, and so favours
    large figures. Multiplied by the root of the area, it is the same for one shape at every size.
    """
    reach = figures.astype(np.float32) @ affinity
    severed, volume, total = (reach * ~figures).sum(axis=1), reach.sum(axis=1), affinity.sum()
    normalised = severed * total / np.maximum(volume * (total - volume), 1e-6)
    area = figures.mean(axis=1)
    return np.log(normalised + 1e-4) + np.log(area * (1 - area) + 1e-4) / 2


def cheapest_cuts(
    tokens: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For k scorers: their maps (k, n) from 0 to 1, the levels to cut them at, and the costs."""
    affinity = affinities(tokens)
    scores = diffuse(affinity, weights @ tokens.T, steps=2)
    # At least a quarter of an image is taken to be ground.
    maps = peaked(scores - np.sort(scores, axis=1)[:, len(tokens) // 4, None])
    costs = np.array([cut_costs(affinity, values > _LEVELS[:, None]) for values in maps])
    return maps, _LEVELS[costs.argmin(axis=1)], costs.min(axis=1)


def guide_of(image: np.ndarray, shape: tuple[int, ...], cell: int) -> np.ndarray:
    """An RGB image in Lab, with `cell` pixels along each side of a token of the lattice `shape`."""
    small = cv2.resize(image, (cell * shape[1], cell * shape[0]), interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_RGB2LAB)


def snap(maps: np.ndarray, guide: np.ndarray, reach: float) -> np.ndarray:
    """Enlarge maps (k, rows, columns) to the guide's size, and smooth them except across edges.

    This is the fast global smoother of Min and others (2014). Where the guide is flat, it spreads
    a value over about `reach` tokens. So a small peak survives only inside an outline.
    """
    cell = len(guide) // maps.shape[1]
    require_contrib()
    smoother = cv2.ximgproc.createFastGlobalSmootherFilter(guide, (reach * cell) ** 2, _EDGE)
    large = (cv2.resize(one, guide.shape[1::-1], interpolation=cv2.INTER_CUBIC) for one in maps)
    return np.stack([smoother.filter(one) for one in large])


def peaked(maps: np.ndarray) -> np.ndarray:
    """Each map without its negative values, and scaled to a peak of 1."""
    peaks = maps.max(axis=tuple(range(1, maps.ndim)), keepdims=True)
    return np.maximum(maps, 0) / np.maximum(peaks, 1e-30)
