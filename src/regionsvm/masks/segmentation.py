"""Which class each pixel of an image shows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Segmentation:
    """Maps that are stretched over the image, at any resolution. At a pixel the highest wins.

    Attributes
    ----------
    classes : (k,) int
        The numbers of the classes that may be painted.
    maps : (1 + k, height, width) float32
        The strength of ground and then of each of those classes, from about 0 to about 1.
    """

    classes: np.ndarray
    maps: np.ndarray
