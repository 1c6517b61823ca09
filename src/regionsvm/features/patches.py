"""What every descriptor returns: local descriptors and where they were taken."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from regionsvm.regions.geometry import lattice

__all__ = ["Patches", "lattice", "random_for"]


@dataclass(frozen=True)
class Patches:
    """The local descriptors of one image.

    Attributes
    ----------
    points : (n, 2) float32
        Centres as (x, y), in fractions of the image's width and height.
    descriptors : (n, d)
        May have no rows, as for a blank image without interest points.
    context : (c,) float32
        Describes the image as a whole and belongs to no region, like a transformer's class token.
    """

    points: np.ndarray
    descriptors: np.ndarray
    context: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))


def random_for(image: np.ndarray, seed: int) -> np.random.Generator:
    """A generator that depends on the pixels, so that a renamed file gets the same patches."""
    return np.random.default_rng([seed, zlib.crc32(np.ascontiguousarray(image).data)])
